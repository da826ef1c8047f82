"""Watches, for both forms."""

from __future__ import annotations

import math
import time
from ctypes import c_void_p
from typing import TypeVar

from . import _abi, _args, _results
from ._call import Call, Resource
from ._library import lib

WatchT = TypeVar("WatchT", bound="BaseWatch")


def deadline(timeout: float | None) -> float:
    return math.inf if timeout is None else time.monotonic() + _args.milliseconds("timeout", timeout) / 1000


class BaseWatch(Resource):
    def __init__(self, session: Resource, path: _args.Path, recursive: bool) -> None:
        super().__init__(session)
        self.path, self.recursive = str(path), recursive

    def __repr__(self) -> str:
        return f"<Watch {self.path!r}{' recursive' if self.recursive else ''}>"

    def _open(self: WatchT, path: bytes, timeout_ms: int) -> Call[WatchT]:
        def take(op: c_void_p) -> WatchT:
            _results.check(lib.op_take_watcher(op, self._handle))
            return self

        args = self._session._handle, path, _abi.RECURSIVE if self.recursive else 0, timeout_ms
        return Call(lib.watch_start, args, take, undo=self._close)

    def _close(self) -> None:
        lib.watch_close(self._handle)
