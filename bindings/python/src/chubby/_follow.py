"""Followers of files, locks and trees, for both forms."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping
from ctypes import c_int, c_void_p
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from . import _args, _results
from ._call import Call, Resource, already_done
from ._copy import BEFORE_ANY, Copy, Cursor, FileCopy, LockCopy, TreeCopy, Value, sharing
from ._library import lib
from .errors import Cancelled, Closed, Error, SessionExpired, Unavailable
from .values import Followed, FollowedLock, Request, Stat, Tree

if TYPE_CHECKING:
    from ._lasting import Lasting

FollowerT = TypeVar("FollowerT", bound="Following[Any]")

LOOK_SECONDS = 0.5  # between two looks at whether a value is stale, for `on_change`


class Subscriber:
    """An `on_change` callback."""

    def __init__(self, callback: Callable[[Any], object]) -> None:
        self.callback, self.cursor = callback, BEFORE_ANY
        self.stale = False  # as the callback last heard
        self.stale_looks = 0  # in a row


class Following(Resource, Generic[Value]):
    """One caller's use of a Copy. Its callback, its waits and its close concern no other caller."""

    _session: Lasting[Any, Any, Any, Any, Any]
    _copy_type: type[Copy[Value]]
    _copy: Copy[Value]
    _cursor: Cursor  # of `wait`

    def __init__(self, session: Lasting[Any, Any, Any, Any, Any], path: _args.Path) -> None:
        super().__init__(session)
        self.path = str(path)
        self._key: tuple[type, bytes] = self._copy_type, _args.path(path)
        self._is_open = False
        self._waits: set[Call[Any]] = set()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.path!r}>"

    def _start_reporting(self, subscriber: Subscriber) -> None:
        raise NotImplementedError

    def _open(
        self: FollowerT, on_change: Callable[[Any], object] | None, timeout: float | None
    ) -> Call[FollowerT]:
        timeout_ms = _args.call_milliseconds(timeout)
        if on_change is not None:
            self._session._check_callback("on_change", on_change)
        if self._key in self._session._copies:
            _results.check(lib.session_state(self._session._handle, c_int()))  # raises Closed or Forked
            if self._share(None):
                return already_done(self._begin(on_change))
        new = self._copy_type(self._session, self._key[1])

        def opened() -> FollowerT:
            self._share(new)
            if self._copy is not new:  # another thread or task followed the same path meanwhile
                new.close()
            return self._begin(on_change)

        def undo() -> None:
            self._close()
            if not new.followers:
                new.close()

        return new.open(timeout_ms, opened, undo)

    def _share(self, new: Copy[Value] | None) -> bool:
        """Use the session's copy, or else the new one. Return whether there was any."""
        with sharing():
            if copy := self._session._copies.get(self._key, new):
                copy.followers += 1
                self._session._copies[self._key] = self._copy = copy
                self._is_open = True
        return self._is_open

    def _begin(self: FollowerT, callback: Callable[[Any], object] | None) -> FollowerT:
        self._cursor = self._copy.cursor()
        if callback is not None:
            self._session._resume()
            self._copy.subscribers[self] = subscriber = Subscriber(callback)
            self._start_reporting(subscriber)
        return self

    def get(self) -> Value:
        """Return the last known value, and whether it is stale, all of one moment.

        Raises Unavailable if the follower was opened in an outage, and has no value yet.
        """
        self._require_open()
        return self._copy.get()

    @property
    def stale(self) -> bool:
        """Whether the value may be out of date, or there is none yet."""
        try:
            return self.get().stale
        except Unavailable:
            return True

    @contextlib.contextmanager
    def _next(self, cursor: Cursor, deadline: float) -> Iterator[Call[tuple[Cursor, Value] | None]]:
        """Give the call that waits for a version after the cursor's. A close ends it with Closed."""
        self._require_open()
        call = self._copy.next(cursor, deadline)
        call.on_begin = self._cancel_if_closed  # for a close that came before there was an operation
        self._waits.add(call)
        try:
            yield call
        except Cancelled:
            self._require_open()
            raise
        finally:
            self._waits.discard(call)
        self._require_open()

    def _cancel_if_closed(self, op: c_void_p) -> None:
        if not self._is_open:
            lib.op_cancel(op)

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
                change = subscriber.cursor._replace(identity=self._copy.identity(value)), value
        if change:
            subscriber.stale = change[1].stale
        return change

    def _last_news(self, subscriber: Subscriber, error: Error) -> Value | None:
        """Return what a callback is to hear when an error has ended the follower."""
        due = isinstance(error, SessionExpired) and not subscriber.stale
        return self._copy.last._replace(stale=True) if due else None

    def _outlives(self, error: Error) -> bool:
        """Return whether callbacks should wait again after an error, as when a child cannot connect."""
        return self._session._outlasts_fork and not isinstance(error, Closed)

    def _require_open(self) -> None:
        if not self._is_open:
            raise Closed("the follower is closed")

    def _close(self) -> None:
        with sharing():
            if not self._is_open or (self._copy._pid != os.getpid() and not self._session._outlasts_fork):
                return
            self._is_open = False
            self._copy.subscribers.pop(self, None)
            self._copy.followers -= 1
            if was_last := not self._copy.followers:
                self._session._copies.pop(self._key, None)
        for call in self._waits.copy():
            lib.op_cancel(call.op)
        if was_last:
            self._copy.close()


class BaseFollower(Following[Followed]):
    _copy_type = FileCopy

    @property
    def data(self) -> bytes | None:
        """The last known contents, or None if the file did not exist."""
        return self.get().data


class BaseLockFollower(Following[FollowedLock]):
    _copy_type = LockCopy

    @property
    def holders(self) -> list[Request]:
        """The last known holders that stand, in order of grant."""
        return self.get().holders


class BaseTreeFollower(Following[Tree]):
    _copy_type = TreeCopy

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
