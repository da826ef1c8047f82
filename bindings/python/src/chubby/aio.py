"""The asyncio form: the same calls as in `chubby`, awaited.

    async with chubby.aio.connect() as session, session.lock("/db/primary") as hold:
        await session.write("/db/config", b"...", sequencer=hold.sequencer)

A session belongs to the loop that opened it. A waiting task needs no thread, and cancelling it
leaves no waiter and no late grant.
"""

from __future__ import annotations

import asyncio
import collections
import contextlib
import functools
import inspect
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Generator
from typing import Any, TypeVar, cast

from . import _args, _cache, _copy, _follow, _results, _session, _watch
from ._call import Resource
from ._campaign import BaseCampaign
from ._client import BaseClient
from ._forms import Definition, Form
from ._handle import BaseHandle
from ._lasting import BaseRegistration, Lasting
from ._library import lib
from ._lock import BaseHold, BaseLock, BaseLockRequest
from ._pump import Pump
from ._transaction import BaseTransaction
from .errors import Closed, Error
from .values import Event, Followed, FollowedLock, State, Tree

__all__ = [
    "Campaign",
    "Client",
    "Follower",
    "Handle",
    "Hold",
    "Lock",
    "LockFollower",
    "LockRequest",
    "Opening",
    "Registration",
    "Session",
    "Transaction",
    "TreeFollower",
    "Watch",
    "connect",
]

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
    return cast(Session, resource._session)._own_pump()


async def _call_back(callback: Callable[[T], object], value: T) -> None:
    with _session.logging_errors(callback):
        if inspect.isawaitable(result := callback(value)):
            await result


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


class LockRequest(BaseLockRequest[Hold], AsyncForm):
    """A place in a lock's queue, as `chubby.LockRequest`. `cancel` needs no await."""

    async def __aenter__(self) -> LockRequest:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.cancel()


class Campaign(BaseCampaign[Hold], AsyncForm, _Closing):
    """An asynchronous iterator of Holds, as `chubby.Campaign`."""

    _hold_type = Hold

    async def __aiter__(self) -> AsyncIterator[Hold]:
        try:
            with contextlib.suppress(Closed):
                while True:
                    if hold := await self.next():
                        yield hold
        finally:
            self._close_in_background()


class Lock(BaseLock[Hold, LockRequest], AsyncForm):
    """A lock on a path, as `chubby.Lock`. Tasks can share it."""

    _hold_type, _request_type = Hold, LockRequest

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


class _Following(_follow.Following[_copy.Value], _Closing):
    async def wait(self, timeout: float | None = None) -> _copy.Value | None:
        """Return the value once it differs from what the last wait gave, or None after `timeout` seconds."""
        if (change := await self._wait(self._cursor, _watch.deadline(timeout))) is None:
            return None
        self._cursor, value = change
        return value

    async def close(self) -> None:
        """End this follower, its callback and its waits. Other followers of the path go on."""
        self._close()

    async def _wait(self, cursor: _copy.Cursor, deadline: float) -> tuple[_copy.Cursor, _copy.Value] | None:
        while True:
            with self._next(cursor, deadline) as call:
                change = await _pump(self).run(call)
            if not change or change[0].identity != cursor.identity:
                return change
            cursor = change[0]

    def _start_reporting(self, subscriber: _follow.Subscriber) -> None:
        _pump(self).start_task(self._report(subscriber))

    async def _report(self, subscriber: _follow.Subscriber) -> None:
        while True:
            try:
                next_look = time.monotonic() + _follow.LOOK_SECONDS
                change = self._news(subscriber, await self._wait(subscriber.cursor, next_look))
            except Error as error:
                if not self._outlives(error):
                    if last := self._last_news(subscriber, error):
                        await _call_back(subscriber.callback, last)
                    return
                await asyncio.sleep(_copy.RETRY_SECONDS)
                continue
            if change:
                await _call_back(subscriber.callback, change[1])
                subscriber.cursor = change[0]


class Follower(_follow.BaseFollower, _Following[Followed]):
    """The last known contents of a file, kept up to date. Reading it needs no await, even in an outage."""


class LockFollower(_follow.BaseLockFollower, _Following[FollowedLock]):
    """The last known holders of a lock, kept up to date as a Follower is."""


class TreeFollower(_follow.BaseTreeFollower, _Following[Tree]):
    """The last known state of a subtree, kept up to date. A change costs only its own size."""


class Registration(BaseRegistration, AsyncForm, _Closing):
    """An ephemeral file that comes back, from `register`."""


class Transaction(BaseTransaction):
    """Checks, writes and deletes that apply together on leaving the async with block, or not at all."""

    async def __aenter__(self) -> Transaction:
        self._require_open()
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        await _pump(self).run(self._exit_block(error))


class Session(
    _session.BaseSession[Lock, Handle, Watch, Transaction],
    Lasting[Follower, LockFollower, TreeFollower, Registration, Campaign],
    AsyncForm,
    _Closing,
):
    """A session with a cell, from `connect`."""

    _lock_type, _handle_type, _watch_type = Lock, Handle, Watch
    _transaction_type, _registration_type, _campaign_type = Transaction, Registration, Campaign
    _follower_type, _lock_follower_type, _tree_follower_type = Follower, LockFollower, TreeFollower

    def __init__(self) -> None:
        super().__init__()
        self._pump: Pump | None = None
        self._callbacks: list[Callable[[State], object]] = []
        self._states: collections.deque[State] = collections.deque(maxlen=_MAX_UNREPORTED_STATES)
        self._last_state = State.SAFE
        self._reporting: asyncio.Task[None] | None = None
        self._closing: asyncio.Task[None] | None = None

    def _own_pump(self) -> Pump:
        self._pump = self._pump or Pump(self._handle, self._note_state)
        return self._pump

    async def read(self, path: _args.Path, *, timeout: float | None = None) -> bytes:
        """Return a file's contents. A repeated read comes from the cache, without suspending the task."""
        data = _cache.read(self._handle, path)
        return await _pump(self).run(self._read(path, timeout)) if data is None else data

    async def close(self) -> None:
        """End the session, which frees its locks and ephemeral files and wakes every call on it."""
        # A forked child shares the loop's selector with its parent, and must leave the descriptor in it.
        if self._inherited():
            return
        self._closing = self._closing or asyncio.create_task(self._close())
        await asyncio.shield(self._closing)

    async def _close(self) -> None:
        await _pump(self).run(self._close_in_cell())
        await _pump(self).wait_for_operations()
        self._close_handle()
        self._note_state(State.CLOSED)

    def _close_handle(self) -> None:
        if self._pump:
            self._pump.stop()
        super()._close_handle()

    def on_state(self, callback: Callback) -> Callback:
        """Call `callback(state)` at each later change, in order, in a task; await its result if it has one.

        It may call the session, close it or sleep. An exception is logged. Works as a decorator.
        """
        self._require_callback(callback)
        self._callbacks.append(callback)
        if self._id:  # a Client's session may have made no call yet
            _pump(self).listen()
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
                await _call_back(callback, state)


class Client(Session, BaseClient[Session]):
    """A session's calls, from an object that outlives its session and a fork, as `chubby.Client`.

    It can be made where there is no loop. It belongs to the loop that uses it, until that is closed.
    """

    _session_type = Session

    def __init__(
        self,
        cell: str | None = None,
        *,
        credentials: _args.FileName | None = None,
        lease: float = 12.0,
        timeout: float = 10.0,
        grace: float | None = None,
        cache: bool = True,
        witness: bool = True,
    ) -> None:
        super().__init__()
        self._open_client(_session.options(cell, credentials, lease, timeout, grace, cache, witness))

    @property
    def session(self) -> Awaitable[Session]:
        """The current session, once awaited. It connects if there is none."""
        return _pump(self).run(self._current_session())

    def _resume(self) -> None:
        with contextlib.suppress(RuntimeError):  # there is no running loop
            self._own_pump()

    def _own_pump(self) -> Pump:
        if self._pump and self._pump.is_left_behind():
            self._pump, self._reporting = Pump(self._handle, self._note_state), None
            for session in self._sessions:
                session._pump = None
            self._restart_followers()
        return super()._own_pump()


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
        await _pump(session).run(session._connect(options))
        return session

    return Opening(open_session())
