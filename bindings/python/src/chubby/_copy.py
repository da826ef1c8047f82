"""The library's copy of a file, a lock or a tree, which all of a session's followers of that path share."""

from __future__ import annotations

import contextlib
import logging
import math
import os
import time
from _thread import RLock  # which gevent and eventlet leave alone
from collections.abc import Callable
from ctypes import POINTER, c_int, c_size_t, c_void_p
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar, cast

from . import _abi, _green, _results, _tree, _waiting
from ._call import Call, Resource
from ._library import lib
from .errors import Closed, Error, Forked, NotFound, Timeout, Unavailable
from .values import Followed, FollowedLock, Tree

if TYPE_CHECKING:
    from ._follow import Following, Subscriber
    from ._lasting import Lasting

T = TypeVar("T")
Value = TypeVar("Value", Followed, FollowedLock, Tree)

RETRY_SECONDS = 1.0
_FIRST_GET_IN_CHILD_MS = 1000

_locks: dict[int, RLock] = {}  # by process, since a fork may come while another thread holds one


def sharing() -> RLock:
    """Return the lock of each session's table of copies, and of their `followers`. Nothing waits in it."""
    return _locks.get(pid := os.getpid()) or _locks.setdefault(pid, RLock())


class Cursor(NamedTuple):
    """The value that a waiter saw last."""

    handle: int | None  # of the follower that numbered it; a forked child has another
    version: int
    identity: object  # equal for values that differ at most in being stale


BEFORE_ANY = Cursor(None, 0, object())


class Copy(Resource, Generic[Value]):
    """It lasts until each follower that was given it has been closed.

    A follower that is just dropped, as in `follow(path).data`, therefore keeps it for the next call.

    A Client's copy goes on in a forked child, where the library has lost it. It is opened again there at its
    first use. Until that has succeeded, it gives the value that it had at the fork, as stale.
    """

    _session: Lasting[Any, Any, Any, Any, Any]
    _start: str  # the library's function that opens it
    last: Value

    def __init__(self, session: Lasting[Any, Any, Any, Any, Any], path: bytes) -> None:
        super().__init__(session)
        self._path = path
        self._pid, self._closed = os.getpid(), False
        self.followers = 0  # that have not been closed
        self.subscribers: dict[Following[Value], Subscriber] = {}
        self._successors: dict[int | None, c_void_p] = {}  # of inherited handles
        self._retrying_pid = 0

    def _fetch(self) -> Value:
        raise NotImplementedError

    def identity(self, value: Value) -> object:
        raise NotImplementedError

    def open(self, timeout_ms: int, then: Callable[[], T], undo: Callable[[], object]) -> Call[T]:
        def take(op: c_void_p) -> T:
            _results.check(lib.op_take_follower(op, self._handle))
            try:
                self.get()
            except Unavailable as error:
                logging.getLogger("chubby").warning("%s", error)
            return then()

        return Call(getattr(lib, self._start), self._start_args(timeout_ms), take, undo=undo)

    def _start_args(self, timeout_ms: int) -> tuple[object, ...]:
        return self._session._handle, self._path, timeout_ms

    def get(self) -> Value:
        try:
            value = self.last = self._fetch()
        except Forked:
            if not self._session._outlasts_fork:
                raise
            return self._get_in_child()
        except Unavailable as error:
            return self._inherited_value(error)
        return value

    def _inherited_value(self, why_no_other: Error) -> Value:
        if not hasattr(self, "last"):
            raise why_no_other
        return self.last._replace(stale=True)

    def cursor(self) -> Cursor:
        """Return the cursor of the present value. It never waits, not even in a child."""
        self.refresh()
        return Cursor(None, 0, self.identity(self.last)) if hasattr(self, "last") else BEFORE_ANY

    def next(self, cursor: Cursor, deadline: float) -> Call[tuple[Cursor, Value] | None]:
        """Wait for a version after the cursor's. Its value may be one that was seen before its number was."""
        left = deadline - time.monotonic()
        timeout_ms = _abi.FOREVER if left == math.inf else math.ceil(max(0, left) * 1000)

        def advance(handle: c_void_p, version: int) -> tuple[Cursor, Value]:
            try:
                value = self.get()
            except Unavailable:  # in a child, when the parent had no value either: the wait goes on
                return Cursor(handle.value, 0, cursor.identity), cast(Value, None)
            return Cursor(handle.value, version, self.identity(value)), value

        call: Call[tuple[Cursor, Value] | None]
        if self._pid != os.getpid() and self._session._outlasts_fork:
            call = self._reopen(timeout_ms or 1, lambda: advance(self._handle, 0))
        else:
            handle = self._handle
            args = handle, cursor.version if cursor.handle == handle.value else 0, timeout_ms
            call = Call(lib.follow_wait_start, args, lambda op: advance(handle, _results.take_number(op)))
        return call.unless({Timeout: None})

    def refresh(self) -> None:
        with contextlib.suppress(Error):
            self.last = self._fetch()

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
            Unavailable(f"the follower of {self._path.decode()!r} has no value yet, and keeps trying")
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
                self.close()
            return then()

        return Call(getattr(lib, self._start), self._start_args(timeout_ms), take)

    def _require_open(self) -> None:
        if self._closed:
            raise Closed("the follower is closed")

    def close(self) -> None:
        self._closed = True
        lib.follow_close(self._handle)


class FileCopy(Copy[Followed]):
    _start = "follow_start"

    def _fetch(self) -> Followed:
        data, details, stale = c_void_p(), _abi.Details(), c_int()
        status = lib.follow_describe(self._handle, data, details, stale)
        if status == NotFound.status:
            return Followed(None, None, bool(stale))
        _results.check(status)
        return Followed(*_results.file(data, details), bool(stale))

    def identity(self, value: Followed) -> object:
        return value.stat


class LockCopy(Copy[FollowedLock]):
    _start = "follow_lock_start"

    def _fetch(self) -> FollowedLock:
        requests, count, stale = POINTER(_abi.Request)(), c_size_t(), c_int()
        _results.check(lib.follow_holders(self._handle, requests, count, stale))
        return FollowedLock(_results.requests(requests, count.value), bool(stale))

    def identity(self, value: FollowedLock) -> object:
        return [(holder.token, holder.note) for holder in value.holders]


class TreeCopy(Copy[Tree]):
    _start = "follow_tree_start"

    def _fetch(self) -> Tree:
        last, pointer, stale = getattr(self, "last", None), POINTER(_abi.Tree)(), c_int()
        _results.check(lib.follow_nodes(self._handle, last.revision if last else 0, pointer, stale))
        return _tree.updated(last, pointer, bool(stale))

    def identity(self, value: Tree) -> object:
        return value.revision
