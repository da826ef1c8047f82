"""The asyncio form: the same calls as in `chubby`, awaited.

    async with chubby.aio.connect() as session, session.lock("/db/primary") as hold:
        await session.write("/db/config", b"...", sequencer=hold.sequencer)

A session belongs to the loop that opened it. A waiting task needs no thread, and cancelling it
leaves no waiter and no late grant.
"""

from __future__ import annotations

import asyncio
import collections
import functools
import inspect
import time
from collections.abc import Callable, Coroutine, Generator
from typing import Any, TypeVar, cast

from . import _args, _cache, _results, _session, _watch
from ._call import Resource
from ._forms import Definition, Form
from ._handle import BaseHandle
from ._library import lib
from ._lock import BaseHold, BaseLock
from ._pump import Pump
from ._transaction import BaseTransaction
from .errors import Closed
from .values import Event, State

__all__ = ["Follower", "Handle", "Hold", "Lock", "Opening", "Session", "Transaction", "Watch", "connect"]

T = TypeVar("T")
Callback = TypeVar("Callback", bound=Callable[[State], object])

_MAX_UNREPORTED_STATES = 64
_LONGEST_SLEEP_SECONDS = 3600.0


class _Closing:
    """Closes itself at the end of an async with block."""

    async def __aenter__(self: T) -> T:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()  # type: ignore[attr-defined]


class Opening(Coroutine[Any, Any, T]):
    """A call that opens something. Await it, or use it in `async with` to close that thing again."""

    def __init__(self, coroutine: Coroutine[Any, Any, T]) -> None:
        self._coroutine = coroutine

    def __await__(self) -> Generator[Any, None, T]:
        return self._coroutine.__await__()

    def send(self, value: Any) -> Any:
        return self._coroutine.send(value)

    def throw(self, *args: Any) -> Any:
        return self._coroutine.throw(*args)

    def close(self) -> None:
        self._coroutine.close()

    async def __aenter__(self) -> T:
        self._opened = await self._coroutine
        return self._opened

    async def __aexit__(self, *args: object) -> None:
        await cast(_Closing, self._opened).__aexit__(*args)


def _pump(resource: Resource) -> Pump:
    return cast(Session, resource._session)._pump


class AsyncForm(Form):
    """Its slow calls are awaited."""

    @staticmethod
    def _make_method(definition: Definition) -> Callable[..., object]:
        make_call = definition.make_call

        @functools.wraps(make_call)  # the name appears in "coroutine ... was never awaited"
        async def method(self: Resource, /, *args: Any, **kwargs: Any) -> Any:
            return await _pump(self).run(make_call(self, *args, **kwargs))

        def opening_method(self: Resource, /, *args: Any, **kwargs: Any) -> Opening[Any]:
            return Opening(method(self, *args, **kwargs))

        return opening_method if definition.opens else method


class Hold(BaseHold, AsyncForm):
    """One grant of a lock, as `chubby.Hold`."""


class Lock(BaseLock[Hold], AsyncForm):
    """A lock on a path, as `chubby.Lock`. Tasks can share it."""

    _hold_type = Hold

    async def __aenter__(self) -> Hold:
        return await _pump(self).run(self._enter_block())

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        await _pump(self).run(self._exit_block(error))

    def _owner(self) -> object:
        return asyncio.current_task()


class Handle(BaseHandle[Lock], AsyncForm, _Closing):
    """One instance of a node, as `chubby.Handle`."""

    _lock_type = Lock


class Watch(_watch.BaseWatch, _Closing):
    """An asynchronous iterator of events, as `chubby.Watch`. Cancelling a wait loses no event."""

    async def get(self, timeout: float | None = None) -> Event | None:
        """Return the next event, or None if none came within `timeout` seconds."""
        deadline = _watch.deadline(timeout)
        while (event := _results.get_event(lib.watch_next, self._handle, 0)) is None:
            if (left := deadline - time.monotonic()) <= 0:
                break
            await _pump(self).wait_for_event(self._handle, min(left, _LONGEST_SLEEP_SECONDS))
        return event

    async def close(self) -> None:
        """End the watch, and wake the tasks that wait on it."""
        self._close()
        _pump(self).wake_readers(self._handle.value)

    def __aiter__(self) -> Watch:
        return self

    async def __anext__(self) -> Event:
        try:
            event = await self.get()
        except Closed:
            raise StopAsyncIteration from None
        assert event is not None
        return event


class Follower(_watch.BaseFollower, _Closing):
    """The last known contents of a file, as `chubby.Follower`. Reading it needs no await."""

    async def close(self) -> None:
        """Stop following the file."""
        self._close()


class Transaction(BaseTransaction):
    """Checks, writes and deletes that apply together on leaving the async with block, or not at all."""

    async def __aenter__(self) -> Transaction:
        self._require_open()
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        await _pump(self).run(self._exit_block(error))


class Session(_session.BaseSession[Lock, Handle, Watch, Follower, Transaction], AsyncForm, _Closing):
    """A session with a cell, from `connect`."""

    _lock_type, _handle_type, _watch_type = Lock, Handle, Watch
    _follower_type, _transaction_type = Follower, Transaction

    def __init__(self) -> None:
        super().__init__()
        self._pump = Pump(self._handle, self._note_state)
        self._callbacks: list[Callable[[State], object]] = []
        self._states: collections.deque[State] = collections.deque(maxlen=_MAX_UNREPORTED_STATES)
        self._last_state = State.SAFE
        self._reporting: asyncio.Task[None] | None = None
        self._closing: asyncio.Task[None] | None = None

    async def read(self, path: _args.Path) -> bytes:
        """Return a file's contents. A repeated read comes from the cache, without suspending the task."""
        data = _cache.read(self._handle, path)
        return await self._pump.run(self._read(path)) if data is None else data

    async def close(self) -> None:
        """End the session, which frees its locks and ephemeral files and wakes every call on it."""
        # A forked child shares the loop's selector with its parent, and must leave the descriptor in it.
        if self._inherited():
            return
        self._closing = self._closing or asyncio.create_task(self._close())
        await asyncio.shield(self._closing)

    async def _close(self) -> None:
        await self._pump.run(self._close_in_cell())
        await self._pump.wait_for_operations()
        self._close_handle()
        self._note_state(State.CLOSED)

    def _close_handle(self) -> None:
        self._pump.stop()
        super()._close_handle()

    def on_state(self, callback: Callback) -> Callback:
        """Call `callback(state)` at each later change, in order, in a task; await its result if it has one.

        It may call the session, close it or sleep. An exception is logged. Works as a decorator.
        """
        self._require_callback(callback)
        self._callbacks.append(callback)
        return callback

    def _note_state(self, state: State) -> None:
        last, self._last_state = self._last_state, state
        if self._callbacks and state is not last:
            self._states.append(state)
            if self._reporting is None or self._reporting.done():
                self._reporting = asyncio.create_task(self._report_states())

    async def _report_states(self) -> None:
        while self._states:
            state = self._states.popleft()
            for callback in self._callbacks.copy():
                with _session.logging_errors(callback):
                    if inspect.isawaitable(result := callback(state)):
                        await result


def connect(
    cell: str | None = None,
    *,
    credentials: _args.FileName | None = None,
    lease: float = 12.0,
    timeout: float = 10.0,
    grace: float | None = None,
    cache: bool = True,
    witness: bool = True,
) -> Opening[Session]:
    """Open a session, with the arguments of `chubby.connect`. Await it, or use it in `async with`."""
    options = _session.options(cell, credentials, lease, timeout, grace, cache, witness)

    async def open_session() -> Session:
        session = Session()
        await session._pump.run(session._connect(options))
        return session

    return Opening(open_session())
