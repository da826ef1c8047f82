"""Watches and followed files, for both forms."""

from __future__ import annotations

import math
import time
from ctypes import c_int, c_size_t, c_void_p
from typing import Any, TypeVar

from . import _abi, _args, _results
from ._call import SESSION_TIMEOUT, Call, Resource, already_done
from ._library import lib
from .errors import NotFound
from .values import Followed

WatchT = TypeVar("WatchT", bound="BaseWatch")
FollowerT = TypeVar("FollowerT", bound="BaseFollower")


def deadline(timeout: float | None) -> float:
    return math.inf if timeout is None else time.monotonic() + _args.milliseconds("timeout", timeout) / 1000


class BaseWatch(Resource):
    def __init__(self, session: Resource, path: _args.Path, recursive: bool) -> None:
        super().__init__(session)
        self.path, self.recursive = str(path), recursive

    def __repr__(self) -> str:
        return f"<Watch {self.path!r}{' recursive' if self.recursive else ''}>"

    def _open(self: WatchT, path: bytes) -> Call[WatchT]:
        def take(op: c_void_p) -> WatchT:
            _results.check(lib.op_take_watcher(op, self._handle))
            return self

        args = self._session._handle, path, _abi.RECURSIVE if self.recursive else 0, SESSION_TIMEOUT
        return Call(lib.watch_start, args, take, undo=self._close)

    def _close(self) -> None:
        lib.watch_close(self._handle)


class BaseFollower(Resource):
    def __init__(self, session: Resource, path: _args.Path, followers: dict[bytes, Any]) -> None:
        super().__init__(session)
        self.path, self._key, self._followers = str(path), _args.path(path), followers

    def __repr__(self) -> str:
        return f"<Follower {self.path!r}>"

    def _open(self: FollowerT) -> Call[FollowerT]:
        if self._key in self._followers:
            _results.check(lib.session_state(self._session._handle, c_int()))  # raises Closed or Forked
            return already_done(self._followers[self._key])

        def take(op: c_void_p) -> FollowerT:
            _results.check(lib.op_take_follower(op, self._handle))
            first: FollowerT = self._followers.setdefault(self._key, self)
            if first is not self:  # another thread or task followed the same path meanwhile
                self._close()
            return first

        return Call(
            lib.follow_start, (self._session._handle, self._key, SESSION_TIMEOUT), take, undo=self._close
        )

    def get(self) -> Followed:
        """Return the last known contents, their metadata and the stale flag, all of one moment."""
        data, length, metadata, stale = c_void_p(), c_size_t(), _abi.Metadata(), c_int()
        status = lib.follow_get(self._handle, data, length, metadata, stale)
        if status == NotFound.status:
            return Followed(None, None, bool(stale))
        _results.check(status)
        return Followed(_results.block(data, length.value), _results.stat(metadata), bool(stale))

    @property
    def data(self) -> bytes | None:
        """The last known contents, or None if the file did not exist."""
        return self.get().data

    @property
    def stale(self) -> bool:
        """Whether the contents may be out of date."""
        return self.get().stale

    def _close(self) -> None:
        if self._followers.get(self._key) is self:
            self._followers.pop(self._key, None)
        lib.follow_close(self._handle)
