"""The asyncio form: the same calls as in `chubby`, awaited.

    async with chubby.aio.connect() as session, session.lock("/db/primary") as hold:
        await session.write("/db/config", b"...", sequencer=hold.sequencer)

A session belongs to the loop that opened it. A waiting task needs no thread, and cancelling it
leaves no waiter and no late grant.
"""

from __future__ import annotations

import asyncio
import collections
import inspect
import time
from collections.abc import Callable, Coroutine, Generator
from typing import TYPE_CHECKING, Any, TypeVar, cast

from . import _args, _cache, _results, _session, _watch
from ._abi import lib
from ._call import Call, Resource, published
from ._handle import BaseHandle
from ._lock import BaseHold, BaseLock
from ._pump import Pump
from ._transaction import BaseTransaction
from .errors import Closed
from .values import Event, State

if TYPE_CHECKING:
    from typing_extensions import Concatenate, ParamSpec

    P = ParamSpec("P")

__all__ = ["Follower", "Handle", "Hold", "Lock", "Opening", "Session", "Transaction", "Watch", "connect"]

T = TypeVar("T")
R = TypeVar("R", bound=Resource)
C = TypeVar("C", bound="_Closing")
Callback = TypeVar("Callback", bound=Callable[[State], object])

_MAX_UNREPORTED_STATES = 64
_LONGEST_SLEEP_SECONDS = 3600.0


class _Closing:
    """Closes itself at the end of an async with block."""

    async def __aenter__(self: T) -> T:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()  # type: ignore[attr-defined]


class Opening(Coroutine[Any, Any, C]):
    """A call that opens something. Await it, or use it in `async with` to close that thing again."""

    def __init__(self, coroutine: Coroutine[Any, Any, C]) -> None:
        self._coroutine = coroutine

    def __await__(self) -> Generator[Any, None, C]:
        return self._coroutine.__await__()

    def send(self, value: Any) -> Any:
        return self._coroutine.send(value)

    def throw(self, *args: Any) -> Any:
        return self._coroutine.throw(*args)

    def close(self) -> None:
        self._coroutine.close()

    async def __aenter__(self) -> C:
        self._opened = await self._coroutine
        return self._opened

    async def __aexit__(self, *args: object) -> None:
        await self._opened.__aexit__(*args)


def _pump(resource: Resource) -> Pump:
    return cast(Session, resource._session)._pump


def _awaited(
    describe: Callable[Concatenate[R, P], Call[T]],
) -> Callable[Concatenate[R, P], Coroutine[Any, Any, T]]:
    async def method(self: R, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await _pump(self).run(describe(self, *args, **kwargs))

    return published(describe, method)


def _opening(describe: Callable[Concatenate[R, P], Call[C]]) -> Callable[Concatenate[R, P], Opening[C]]:
    run = _awaited(describe)

    def method(self: R, /, *args: P.args, **kwargs: P.kwargs) -> Opening[C]:
        return Opening(run(self, *args, **kwargs))

    return published(describe, method)


class Hold(BaseHold):
    """One grant of a lock, as `chubby.Hold`."""

    wait_invalid = _awaited(BaseHold._wait_invalid)
    wait_valid = _awaited(BaseHold._wait_valid)
    set_note = _awaited(BaseHold._set_note)
    release = _awaited(BaseHold._release)


class Lock(BaseLock[Hold]):
    """A lock on a path, as `chubby.Lock`. Tasks can share it."""

    _hold_type = Hold

    acquire = _awaited(BaseLock[Hold]._acquire)
    release = _awaited(BaseLock[Hold]._release)

    async def __aenter__(self) -> Hold:
        return await _pump(self).run(self._enter())

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        await _pump(self).run(self._leave(error))

    def _owner(self) -> object:
        return asyncio.current_task()


class Handle(BaseHandle[Lock], _Closing):
    """One instance of a node, as `chubby.Handle`."""

    _lock_type = Lock

    read = _awaited(BaseHandle[Lock]._read)
    read_with_stat = _awaited(BaseHandle[Lock]._read_with_stat)
    write = _awaited(BaseHandle[Lock]._write)
    close = _awaited(BaseHandle[Lock]._close)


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
        await _pump(self).run(self._leave(error))


_Base = _session.BaseSession[Lock, Handle, Watch, Follower, Transaction]


class Session(_Base, _Closing):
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

    read_with_stat = _awaited(_Base._read_with_stat)
    stat = _awaited(_Base._stat)
    exists = _awaited(_Base._exists)
    write = _awaited(_Base._write)
    mkdir = _awaited(_Base._mkdir)
    delete = _awaited(_Base._delete)
    create = _opening(_Base._create)
    open = _opening(_Base._open)
    acl = _awaited(_Base._acl)
    set_acl = _awaited(_Base._set_acl)
    holders = _awaited(_Base._holders)
    waiters = _awaited(_Base._waiters)
    check = _awaited(_Base._check)
    force_release = _awaited(_Base._force_release)
    expire_session = _awaited(_Base._expire_session)
    watch = _opening(_Base._watch)
    follow = _opening(_Base._follow)
    list = _awaited(_Base._list)

    async def close(self) -> None:
        """End the session, which frees its locks and ephemeral files and wakes every call on it."""
        if self._inherited():  # the loop's selector is still the parent's too
            return
        self._closing = self._closing or asyncio.create_task(self._close())
        await asyncio.shield(self._closing)

    async def _close(self) -> None:
        await self._pump.run(self._end())
        await self._pump.settle()
        self._dispose()
        self._note_state(State.CLOSED)

    def _dispose(self) -> None:
        self._pump.stop()
        super()._dispose()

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
