"""Turns one definition of a slow call into a blocking method and an asyncio method.

A base class, such as BaseSession, defines the call as a method that returns a Call:

    @slow
    def mkdir(self, path: _args.Path) -> Call[None]: ...

A subclass that also derives from BlockingForm gets a method `mkdir` that runs the Call and returns
its result. One that derives from AsyncForm gets a coroutine function. Both have the definition's
parameters and docstring. `@opening` is `@slow` for a call whose result must be closed: with asyncio
it can also stand in `async with`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

from ._call import Call


class Definition:
    """What `@slow` and `@opening` leave in a base class."""

    def __init__(self, make_call: Callable[..., Call[Any]], opens: bool) -> None:
        self.make_call, self.opens = make_call, opens
        # help() must show what the method returns: T, where the definition says Call[T].
        result = make_call.__annotations__["return"].removeprefix("Call[").removesuffix("]")
        make_call.__annotations__["return"] = result.removeprefix("builtins.")


class Form:
    """Replaces each Definition that a subclass inherits with a method."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name in dir(cls):
            if isinstance(definition := getattr(cls, name, None), Definition):
                method = functools.wraps(definition.make_call)(cls._make_method(definition))
                method.__module__, method.__qualname__ = cls.__module__, f"{cls.__name__}.{name}"
                setattr(cls, name, method)

    @staticmethod
    def _make_method(definition: Definition) -> Callable[..., object]:
        raise NotImplementedError


if TYPE_CHECKING:
    # A type checker cannot follow __init_subclass__. It is shown descriptors that give the same methods.
    from typing_extensions import Concatenate, ParamSpec

    from ._blocking import BlockingForm
    from .aio import AsyncForm, Opening

    P = ParamSpec("P")
    T = TypeVar("T")
    Awaited = TypeVar("Awaited")

    class Method(Generic[P, T, Awaited]):
        @overload
        def __get__(self, instance: BlockingForm, owner: object) -> Callable[P, T]: ...
        @overload
        def __get__(self, instance: AsyncForm, owner: object) -> Callable[P, Awaited]: ...
        @overload
        def __get__(self, instance: None, owner: type[BlockingForm]) -> Callable[Concatenate[Any, P], T]: ...
        @overload
        def __get__(
            self, instance: None, owner: type[AsyncForm]
        ) -> Callable[Concatenate[Any, P], Awaited]: ...
        def __get__(self, instance: object, owner: object) -> object: ...

    def slow(make_call: Callable[Concatenate[Any, P], Call[T]]) -> Method[P, T, Coroutine[Any, Any, T]]: ...
    def opening(make_call: Callable[Concatenate[Any, P], Call[T]]) -> Method[P, T, Opening[T]]: ...

else:
    slow = functools.partial(Definition, opens=False)
    opening = functools.partial(Definition, opens=True)
