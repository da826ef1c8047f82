"""Handles, for both forms."""

from __future__ import annotations

from collections.abc import Callable
from ctypes import c_void_p
from typing import Any, Generic, TypeVar

from . import _args, _lock, _results
from ._call import NOTHING_TO_CLOSE, SESSION_TIMEOUT, Call, Resource, in_background
from ._forms import slow
from ._library import lib
from .values import Stat

LockT = TypeVar("LockT", bound=_lock.BaseLock[Any, Any])
HandleT = TypeVar("HandleT", bound="BaseHandle[Any]")


class BaseHandle(Resource, Generic[LockT]):
    _lock_type: type[LockT]

    path: str
    """The node's path."""
    instance: int
    """The instance of the node that this handle is bound to."""

    def __init__(self, session: Resource, path: _args.Path) -> None:
        super().__init__(session)
        self.path = str(path)

    def __repr__(self) -> str:
        return f"<Handle {self.path!r} instance={self.instance}>"

    def _open_with(
        self: HandleT, start: Callable[..., int], args: tuple[object, ...], sequential: bool = False
    ) -> Call[HandleT]:
        def take(op: c_void_p) -> HandleT:
            _results.check(lib.op_take_handle(op, self._handle))
            self.instance = _results.get_number(lib.handle_instance, self._handle)
            self.path = _results.get_text(lib.handle_path, self._handle) if sequential else self.path
            return self

        return Call(start, args, take, undo=lambda: in_background(lib.handle_close_start, self._handle))

    @slow
    def read(self, *, timeout: float | None = None) -> Call[bytes]:
        """Return the file's contents."""
        return Call(
            lib.handle_read_start, (self._handle, _args.call_milliseconds(timeout)), _results.take_data
        )

    @slow
    def read_with_stat(self, *, timeout: float | None = None) -> Call[tuple[bytes, Stat]]:
        """Return the file's contents and the metadata that goes with them."""
        return Call(
            lib.handle_read_start,
            (self._handle, _args.call_milliseconds(timeout)),
            _results.take_data_with_stat,
        )

    @slow
    def write(
        self,
        data: _args.Data,
        *,
        if_generation: int | None = None,
        sequencer: str | None = None,
        timeout: float | None = None,
    ) -> Call[Stat]:
        """Replace the file's contents, as `Session.write` does."""
        raw = _args.data("data", data)
        args = (
            self._handle,
            raw,
            len(raw),
            _args.change(if_generation, sequencer),
            _args.call_milliseconds(timeout),
        )
        return Call(lib.handle_write_start, args, _results.take_stat)

    def lock(
        self,
        *,
        shared: bool = False,
        limit: int | None = None,
        timeout: float | None = None,
        note: _args.Data = b"",
        lock_delay: float = 0.0,
        linger: bool = False,
    ) -> LockT:
        """Return a Lock as `Session.lock` does, which can be acquired only while this instance exists."""
        options = _lock.options(shared, limit, note, lock_delay, linger)
        starts, target = (lib.handle_lock_start, lib.handle_request_start), (self._handle,)
        return self._lock_type(self._session, self.path, starts, target, options, timeout)

    @slow
    def close(self) -> Call[None]:
        """Close the handle, and delete the ephemeral file that it created. A second close does nothing."""
        args = self._handle, SESSION_TIMEOUT
        return Call(lib.handle_close_start, args, _results.take_nothing, NOTHING_TO_CLOSE)
