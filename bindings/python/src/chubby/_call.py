"""A slow call, described once and then run by either the blocking or the asyncio form."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from ctypes import c_void_p
from typing import Any, Generic, NoReturn, TypeVar

from . import _results
from ._abi import lib
from .errors import Error

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

SESSION_TIMEOUT = 0  # as a call's timeout: the one that the session was opened with


class Call(Generic[T]):
    """One operation of the library.

    To run it: `begin`; if that is true, wait until `op` is done; then `finish`. After any
    exception on the way, KeyboardInterrupt and cancellation included, `abandon`.

    `start` is a chubby_*_start function and `args` are its arguments but the last. `take` makes
    the result. `answers` gives the result for errors that are none to this call. `undo` gives back
    what `take` had already taken from the library.
    """

    __slots__ = ("_answers", "_args", "_error", "_start", "_take", "_undo", "op")

    def __init__(
        self,
        start: Callable[..., int] | None,
        args: tuple[object, ...],
        take: Callable[[c_void_p], T],
        answers: Mapping[type[Error], T] | None = None,
        undo: Callable[[], object] | None = None,
    ) -> None:
        self._start, self._args, self._take, self._answers, self._undo = start, args, take, answers, undo
        self._error: Error | None = None
        self.op = c_void_p()

    def begin(self) -> bool:
        if self._start is None:
            return False
        if status := self._start(*self._args, self.op):
            self._error = _results.error(status)
        return not status

    def finish(self) -> T:
        try:
            if self._error:
                raise self._error
            return self._take(self.op)
        except Error as error:
            if self._answers and type(error) in self._answers:
                return self._answers[type(error)]
            raise

    def abandon(self) -> None:
        lib.op_free(self.op)
        if self._undo:
            self._undo()


def known(value: T) -> Call[T]:
    """Return a call whose result needs no operation."""
    return Call(None, (), lambda _: value)


def in_background(start: Callable[..., int], handle: c_void_p) -> None:
    """Start a release or a close without waiting for it. The library delivers it regardless."""
    op = c_void_p()
    start(handle, SESSION_TIMEOUT, op)
    lib.op_free(op)


def published(describe: Callable[..., object], method: F) -> F:
    """Give a public method the name, signature and docstring of the private one that describes its call."""
    result = describe.__annotations__["return"]
    if result.startswith("Call["):
        describe.__annotations__["return"] = result[len("Call[") : -1]
    functools.update_wrapper(method, describe, ("__doc__", "__annotations__"))
    method.__name__ = method.__qualname__ = describe.__name__.lstrip("_")
    return method


class Resource:
    """Something that belongs to a session, and so to one process. Collecting it closes nothing."""

    def __init__(self, session: Resource) -> None:
        self._session = session
        self._handle = c_void_p()

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            f"a {type(self).__name__} cannot be pickled or copied: connect in each process, "
            "and pass a hold on as its sequencer"
        )
