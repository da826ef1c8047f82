"""Followers of files, locks and trees, for both forms."""

from __future__ import annotations

import contextlib
import logging
import math
import os
import time
from collections.abc import Callable, Mapping
from ctypes import POINTER, c_int, c_size_t, c_void_p
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar, cast

from . import _abi, _args, _green, _results, _tree, _waiting
from ._call import Call, Resource, already_done
from ._library import lib
from .errors import Closed, Error, Forked, NotFound, SessionExpired, Timeout, Unavailable
from .values import Followed, FollowedLock, Request, Stat, Tree

if TYPE_CHECKING:
    from ._lasting import Lasting

T = TypeVar("T")
Value = TypeVar("Value", Followed, FollowedLock, Tree)
FollowerT = TypeVar("FollowerT", bound="Following[Any]")

RETRY_SECONDS = 1.0
LOOK_SECONDS = 0.5  # between two looks at whether a value is stale, for `on_change`
_FIRST_GET_IN_CHILD_MS = 1000


class Cursor(NamedTuple):
    """The value that a waiter saw last."""

    handle: int | None  # of the follower that numbered it; a forked child has another
    version: int
    identity: object  # equal for values that differ at most in being stale


BEFORE_ANY = Cursor(None, 0, object())


class Subscriber:
    """An `on_change` callback."""

    def __init__(self, callback: Callable[[Any], object]) -> None:
        self.callback, self.cursor = callback, BEFORE_ANY
        self.stale = False  # as the callback last heard
        self.stale_looks = 0  # in a row


class Following(Resource, Generic[Value]):
    """A Client's follower goes on in a forked child, where the library has lost it.

    It is opened again there at its first use. Until that has succeeded, it gives the value that it had at the
    fork, as stale.
    """

    _session: Lasting[Any, Any, Any, Any, Any]
    _start: str  # the library's function that opens it
    _last: Value
    _cursor: Cursor  # of `wait`

    def __init__(self, session: Lasting[Any, Any, Any, Any, Any], path: _args.Path) -> None:
        super().__init__(session)
        self.path, self._key = str(path), (self._start, _args.path(path))
        self._pid, self._closed = os.getpid(), False
        self._subscribers: list[Subscriber] = []
        self._successors: dict[int | None, c_void_p] = {}  # of inherited handles
        self._retrying_pid = 0

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.path!r}>"

    def _fetch(self) -> Value:
        raise NotImplementedError

    def _identity(self, value: Value) -> object:
        raise NotImplementedError

    def _start_reporting(self, subscriber: Subscriber) -> None:
        raise NotImplementedError

    def _open(
        self: FollowerT, on_change: Callable[[Any], object] | None, timeout: float | None
    ) -> Call[FollowerT]:
        followers, timeout_ms = self._session._followers, _args.call_milliseconds(timeout)
        if on_change is not None:
            self._session._check_callback("on_change", on_change)
        if known := followers.get(self._key):
            _results.check(lib.session_state(self._session._handle, c_int()))  # raises Closed or Forked
            return already_done(known._subscribe(on_change))

        def take(op: c_void_p) -> FollowerT:
            _results.check(lib.op_take_follower(op, self._handle))
            try:
                self._cursor = Cursor(self._handle.value, 1, self._identity(self.get()))
            except Unavailable as error:
                self._cursor = BEFORE_ANY
                logging.getLogger("chubby").warning("%s", error)
            first: FollowerT = followers.setdefault(self._key, self)
            if first is not self:  # another thread or task followed the same path meanwhile
                self._close()
            return first._subscribe(on_change)

        return Call(getattr(lib, self._start), self._start_args(timeout_ms), take, undo=self._close)

    def _start_args(self, timeout_ms: int) -> tuple[object, ...]:
        return self._session._handle, self._key[1], timeout_ms

    def _subscribe(self: FollowerT, callback: Callable[[Any], object] | None) -> FollowerT:
        if callback is not None:
            self._session._resume()
            self._subscribers.append(subscriber := Subscriber(callback))
            self._start_reporting(subscriber)
        return self

    def get(self) -> Value:
        """Return the last known value, and whether it is stale, all of one moment.

        Raises Unavailable if the follower was opened in an outage, and has no value yet.
        """
        try:
            value = self._last = self._fetch()
        except Forked:
            if not self._session._outlasts_fork:
                raise
            return self._get_in_child()
        except Unavailable as error:
            return self._inherited_value(error)
        return value

    def _inherited_value(self, why_no_other: Error) -> Value:
        if not hasattr(self, "_last"):
            raise why_no_other
        return self._last._replace(stale=True)

    @property
    def stale(self) -> bool:
        """Whether the value may be out of date, or there is none yet."""
        try:
            return self.get().stale
        except Unavailable:
            return True

    def _next(self, cursor: Cursor, deadline: float) -> Call[tuple[Cursor, Value] | None]:
        """Wait for a version after the cursor's. Its value may be one that was seen before its number was."""
        left = deadline - time.monotonic()
        timeout_ms = _abi.FOREVER if left == math.inf else math.ceil(max(0, left) * 1000)

        def advance(handle: c_void_p, version: int) -> tuple[Cursor, Value]:
            try:
                value = self.get()
            except Unavailable:  # in a child, when the parent had no value either: the wait goes on
                return Cursor(handle.value, 0, cursor.identity), cast(Value, None)
            return Cursor(handle.value, version, self._identity(value)), value

        call: Call[tuple[Cursor, Value] | None]
        if self._pid != os.getpid() and self._session._outlasts_fork:
            call = self._reopen(timeout_ms or 1, lambda: advance(self._handle, 0))
        else:
            handle = self._handle
            args = handle, cursor.version if cursor.handle == handle.value else 0, timeout_ms
            call = Call(lib.follow_wait_start, args, lambda op: advance(handle, _results.take_number(op)))
        return call.unless({Timeout: None})

    def _news(
        self, subscriber: Subscriber, change: tuple[Cursor, Value] | None
    ) -> tuple[Cursor, Value] | None:
        """Return what a callback is to hear after a wait: the change, or else that `stale` has changed.

        A value must be stale at two looks in a row, so that a fail-over calls nobody.
        """
        if change is None and subscriber.cursor is not BEFORE_ANY:
            value = self.get()
            subscriber.stale_looks = subscriber.stale_looks + 1 if value.stale else 0
            if value.stale != subscriber.stale and subscriber.stale_looks != 1:
                change = subscriber.cursor._replace(identity=self._identity(value)), value
        if change:
            subscriber.stale = change[1].stale
        return change

    def _last_news(self, subscriber: Subscriber, error: Error) -> Value | None:
        """Return what a callback is to hear when an error has ended the follower."""
        due = isinstance(error, SessionExpired) and not subscriber.stale
        return self._last._replace(stale=True) if due else None

    def _outlives(self, error: Error) -> bool:
        """Return whether callbacks should wait again after an error, as when a child cannot connect."""
        return self._session._outlasts_fork and not isinstance(error, Closed)

    def _before_fork(self) -> None:
        with contextlib.suppress(Error):
            self._last = self._fetch()

    def _get_in_child(self) -> Value:
        self._require_open()
        if self._retrying_pid != os.getpid():
            self._session._resume()
            try:
                return _waiting.run(self._reopen(_FIRST_GET_IN_CHILD_MS, self.get))
            except Closed:
                raise
            except Error:
                if self._retrying_pid != (pid := os.getpid()):
                    self._retrying_pid = pid
                    _green.start_thread(self._retry_reopening)
        _results.check(lib.session_state(self._session._handle, c_int()))  # raises Closed
        return self._inherited_value(
            Unavailable(f"the follower of {self.path!r} has no value yet, and keeps trying")
        )

    def _retry_reopening(self) -> None:
        while self._pid != os.getpid():
            try:
                _waiting.run(self._reopen(_abi.FOREVER, lambda: None))
            except Closed:
                return
            except Error:
                time.sleep(RETRY_SECONDS)

    def _reopen(self, timeout_ms: int, then: Callable[[], T]) -> Call[T]:
        """Several threads may do this at once. The first to finish wins."""
        self._require_open()
        inherited, handle = self._handle.value, c_void_p()

        def take(op: c_void_p) -> T:
            _results.check(lib.op_take_follower(op, handle))
            if self._pid == os.getpid() or self._successors.setdefault(inherited, handle) is not handle:
                lib.follow_close(handle)
            self._handle, self._pid = self._successors.get(inherited, self._handle), os.getpid()
            if self._closed:
                self._close()
            return then()

        return Call(getattr(lib, self._start), self._start_args(timeout_ms), take)

    def _require_open(self) -> None:
        if self._closed:
            raise Closed("the follower is closed")

    def _close(self) -> None:
        self._closed = True
        if self._session._followers.get(self._key) is self:
            self._session._followers.pop(self._key, None)
        lib.follow_close(self._handle)


class BaseFollower(Following[Followed]):
    _start = "follow_start"

    def _fetch(self) -> Followed:
        data, details, stale = c_void_p(), _abi.Details(), c_int()
        status = lib.follow_describe(self._handle, data, details, stale)
        if status == NotFound.status:
            return Followed(None, None, bool(stale))
        _results.check(status)
        return Followed(*_results.file(data, details), bool(stale))

    def _identity(self, value: Followed) -> object:
        return value.stat

    @property
    def data(self) -> bytes | None:
        """The last known contents, or None if the file did not exist."""
        return self.get().data


class BaseLockFollower(Following[FollowedLock]):
    _start = "follow_lock_start"

    def _fetch(self) -> FollowedLock:
        requests, count, stale = POINTER(_abi.Request)(), c_size_t(), c_int()
        _results.check(lib.follow_holders(self._handle, requests, count, stale))
        return FollowedLock(_results.requests(requests, count.value), bool(stale))

    def _identity(self, value: FollowedLock) -> object:
        return [(holder.token, holder.note) for holder in value.holders]

    @property
    def holders(self) -> list[Request]:
        """The last known holders that stand, in order of grant."""
        return self.get().holders


class BaseTreeFollower(Following[Tree]):
    _start = "follow_tree_start"

    def _fetch(self) -> Tree:
        last, pointer, stale = getattr(self, "_last", None), POINTER(_abi.Tree)(), c_int()
        _results.check(lib.follow_nodes(self._handle, last.revision if last else 0, pointer, stale))
        return _tree.updated(last, pointer, bool(stale))

    def _identity(self, value: Tree) -> object:
        return value.revision

    @property
    def files(self) -> Mapping[str, bytes]:
        """The last known contents of each file, by full path. The mapping never changes."""
        return self.get().files

    @property
    def stats(self) -> Mapping[str, Stat]:
        """The last known metadata of each file and directory."""
        return self.get().stats

    @property
    def revision(self) -> int:
        """The last known revision. To have it with the files that it belongs to, use `get`."""
        return self.get().revision
