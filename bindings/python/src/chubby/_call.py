"""A slow call, defined once and then run by either the blocking or the asyncio form."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from ctypes import c_void_p
from typing import Generic, NoReturn, TypeVar

from . import _args, _results
from ._library import lib
from .errors import Closed, Error, Forked, SessionExpired

T = TypeVar("T")

SESSION_TIMEOUT = 0  # as a call's timeout: the one that the session was opened with
NOTHING_TO_CLOSE: dict[type[Error], None] = {Closed: None, Forked: None, SessionExpired: None}


class Call(Generic[T]):
    """One operation of the library.

    To run it: `begin`; if that is true, wait until `op` is done; then `finish`. After any
    exception on the way, KeyboardInterrupt and cancellation included, `abandon`.

    `start` is a chubby_*_start function and `args` are its arguments but the last. `take` makes
    the result. `on_error` maps the errors that this call does not raise to the results that it returns
    instead. `undo` is for an exception that comes after `take` has gained a resource: it gives that back.
    """

    __slots__ = ("_args", "_error", "_on_error", "_start", "_take", "_undo", "on_begin", "op")

    def __init__(
        self,
        start: Callable[..., int] | None,
        args: tuple[object, ...],
        take: Callable[[c_void_p], T],
        on_error: Mapping[type[Error], T] | None = None,
        undo: Callable[[], object] | None = None,
    ) -> None:
        self._start, self._args, self._take, self._on_error, self._undo = start, args, take, on_error, undo
        self._error: Error | None = None
        self.op = c_void_p()
        self.on_begin: Callable[[c_void_p], None] | None = None  # is given `op`, once that is running

    def unless(self, on_error: Mapping[type[Error], T]) -> Call[T]:
        self._on_error = on_error
        return self

    def begin(self) -> bool:
        if self._start is None:
            return False
        if status := self._start(*self._args, self.op):
            self._error = _results.error(status)
        elif self.on_begin:
            self.on_begin(self.op)
        return not status

    def finish(self) -> T:
        try:
            if self._error:
                raise self._error
            return self._take(self.op)
        except Error as error:
            if self._on_error and type(error) in self._on_error:
                return self._on_error[type(error)]
            raise

    def abandon(self) -> None:
        lib.op_free(self.op)
        if self._undo:
            self._undo()


def already_done(value: T) -> Call[T]:
    """Return a call whose result needs no operation."""
    return Call(None, (), lambda _: value)


def in_background(start: Callable[..., int], handle: c_void_p) -> None:
    """Start a release or a close without waiting for it. The library delivers it regardless."""
    op = c_void_p()
    start(handle, SESSION_TIMEOUT, op)
    lib.op_free(op)


class Resource:
    """Something that belongs to a session, and so to one process. Collecting it closes nothing."""

    def __init__(self, session: Resource) -> None:
        self._session = session
        self._handle = c_void_p()

    def _check_callback(self, name: str, callback: object) -> None:
        _args.callback(name, callback)

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            f"a {type(self).__name__} cannot be pickled or copied: connect in each process, "
            "and pass a hold on as its sequencer"
        )
