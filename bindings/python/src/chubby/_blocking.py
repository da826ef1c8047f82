"""The blocking form."""

from __future__ import annotations

import contextlib
import inspect
import math
import os
import time
from collections.abc import Callable, Iterator
from ctypes import c_size_t
from typing import Any, TypeVar

from . import _abi, _args, _cache, _copy, _exit, _follow, _green, _results, _session, _watch
from ._call import Call
from ._campaign import BaseCampaign
from ._client import BaseClient
from ._forms import Definition, Form
from ._handle import BaseHandle
from ._lasting import BaseRegistration, Lasting
from ._library import lib, waiting_lib
from ._lock import BaseHold, BaseLock, BaseLockRequest
from ._transaction import BaseTransaction
from ._waiting import run, slice_ms
from .errors import Closed, Error, Timeout
from .values import Event, Followed, FollowedLock, State, Tree

T = TypeVar("T")
Callback = TypeVar("Callback", bound=Callable[[State], object])


class BlockingForm(Form):
    """Its slow calls return when they are done."""

    @staticmethod
    def _make_method(definition: Definition) -> Callable[..., object]:
        make_call = definition.make_call

        def method(*args: Any, **kwargs: Any) -> object:
            return run(make_call(*args, **kwargs))

        return method


def _never_awaited(callback: object) -> TypeError:
    return TypeError(f"nothing here would await {callback!r}: give a plain function, or use chubby.aio")


def _call_back(callback: Callable[[T], object], value: T) -> None:
    with _session.logging_errors(callback):
        if inspect.iscoroutine(result := callback(value)):  # as from a lambda, which no check can see through
            result.close()
            raise _never_awaited(callback)


class _Closing:
    """Closes itself at the end of a with block."""

    def __enter__(self: T) -> T:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()  # type: ignore[attr-defined]


class Hold(BaseHold, BlockingForm):
    """One grant of a lock. Check `valid` before each step of work, and fence with `token` or `sequencer`."""


class LockRequest(BaseLockRequest[Hold], BlockingForm):
    """A place in a lock's queue, from `Lock.request`. The end of a with block calls `cancel`."""

    def __enter__(self) -> LockRequest:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()


class Campaign(BaseCampaign[Hold], BlockingForm, _Closing):
    """An iterator of Holds, one for each term. Each turn releases the last; leaving the loop closes it."""

    _hold_type = Hold

    def __iter__(self) -> Iterator[Hold]:
        try:
            with contextlib.suppress(Closed):
                while True:
                    if hold := self.next():
                        yield hold
        finally:
            self._close_in_background()


class Lock(BaseLock[Hold, LockRequest], BlockingForm):
    """A lock on a path. `with` or `acquire` gives a Hold; leaving the block after a loss raises LockLost.

    Threads can share it as they would a `threading.Lock`. It is not reentrant.
    """

    _hold_type, _request_type = Hold, LockRequest

    def __enter__(self) -> Hold:
        return run(self._enter_block())

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        run(self._exit_block(error))

    def _owner(self) -> object:
        return _green.current_owner()


class Handle(BaseHandle[Lock], BlockingForm, _Closing):
    """One instance of a node. Once that is deleted or replaced, calls raise NotFound."""

    _lock_type = Lock


class Watch(_watch.BaseWatch, _Closing):
    """An iterator of events. It ends when it or its session is closed; expiry raises SessionExpired."""

    def get(self, timeout: float | None = None) -> Event | None:
        """Return the next event, or None if none came within `timeout` seconds."""
        deadline = _watch.deadline(timeout)
        event = _results.get_event(lib.watch_next, self._handle, 0)
        while event is None and (left := deadline - time.monotonic()) > 0:
            if _green.waiters():
                wait_ms = _args.milliseconds("timeout", left)
                run(
                    Call(
                        lib.watch_wait_start, (self._handle, wait_ms), _results.take_nothing, {Timeout: None}
                    )
                )
                wait_ms = 0
            else:
                wait_ms = math.ceil(min(left * 1000, slice_ms()))
            event = _results.get_event(waiting_lib.watch_next, self._handle, wait_ms)
        return event

    def close(self) -> None:
        """End the watch, and wake the threads that wait on it."""
        self._close()

    def __iter__(self) -> Watch:
        return self

    def __next__(self) -> Event:
        try:
            event = self.get()
        except Closed:
            raise StopIteration from None
        assert event is not None
        return event


class _Following(_follow.Following[_copy.Value], _Closing):
    def wait(self, timeout: float | None = None) -> _copy.Value | None:
        """Return the value once it differs from what the last wait gave, or None after `timeout` seconds."""
        if (change := self._wait(self._cursor, _watch.deadline(timeout))) is None:
            return None
        self._cursor, value = change
        return value

    def close(self) -> None:
        """End this follower, its callback and its waits. Other followers of the path go on."""
        self._close()

    def _wait(self, cursor: _copy.Cursor, deadline: float) -> tuple[_copy.Cursor, _copy.Value] | None:
        while True:
            with self._next(cursor, deadline) as call:
                change = run(call)
            if not change or change[0].identity != cursor.identity:
                return change
            cursor = change[0]

    def _start_reporting(self, subscriber: _follow.Subscriber) -> None:
        _green.start_thread(self._report, subscriber, os.getpid())

    def _report(self, subscriber: _follow.Subscriber, pid: int) -> None:
        while pid == os.getpid():  # a greenlet outlives a fork, and the child has started another
            try:
                next_look = time.monotonic() + _follow.LOOK_SECONDS
                change = self._news(subscriber, self._wait(subscriber.cursor, next_look))
            except Error as error:
                if not self._outlives(error):
                    if last := self._last_news(subscriber, error):
                        _call_back(subscriber.callback, last)
                    return
                time.sleep(_copy.RETRY_SECONDS)
                continue
            if change and pid == os.getpid():
                _call_back(subscriber.callback, change[1])
                subscriber.cursor = change[0]


class Follower(_follow.BaseFollower, _Following[Followed]):
    """The last known contents of a file, kept up to date. Reading it never blocks, even in an outage."""


class LockFollower(_follow.BaseLockFollower, _Following[FollowedLock]):
    """The last known holders of a lock, kept up to date as a Follower is."""


class TreeFollower(_follow.BaseTreeFollower, _Following[Tree]):
    """The last known state of a subtree, kept up to date. A change costs only its own size."""


class Registration(BaseRegistration, BlockingForm, _Closing):
    """An ephemeral file that comes back, from `register`."""


class Transaction(BaseTransaction):
    """Checks, writes and deletes that apply together on leaving the with block, or not at all."""

    def __enter__(self) -> Transaction:
        self._require_open()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        run(self._exit_block(error))


class Session(
    _session.BaseSession[Lock, Handle, Watch, Transaction],
    Lasting[Follower, LockFollower, TreeFollower, Registration, Campaign],
    BlockingForm,
    _Closing,
):
    """A session with a cell, from `connect`. Any thread may use it."""

    _lock_type, _handle_type, _watch_type = Lock, Handle, Watch
    _transaction_type, _registration_type, _campaign_type = Transaction, Registration, Campaign
    _follower_type, _lock_follower_type, _tree_follower_type = Follower, LockFollower, TreeFollower

    def __init__(self) -> None:
        super().__init__()
        self._callbacks: list[Callable[[State], object]] = []
        self._reporters: dict[int, object] = {}  # by process: whoever adds one starts the thread

    def read(self, path: _args.Path, *, timeout: float | None = None) -> bytes:
        """Return a file's contents. A repeated read comes from the cache, and is never stale."""
        data = _cache.read(self._handle, path)
        return run(self._read(path, timeout)) if data is None else data

    def close(self) -> None:
        """End the session, which frees its locks and ephemeral files and wakes every call on it."""
        run(self._close_in_cell())
        self._close_handle()

    def on_state(self, callback: Callback) -> Callback:
        """Call `callback(state)` at each later change, in order, on a thread of the session's own.

        It may call the session, close it or sleep. An exception is logged. Works as a decorator.
        """
        self._require_callback(callback)
        self._callbacks.append(callback)
        if self._claim_reporting():
            notice, count = _abi.Notice(), c_size_t()
            while lib.drain(self._handle, 0, notice, 1, count) == _abi.OK and count.value:
                pass  # drop the changes that came before there was a callback
            _green.start_thread(self._report_states, os.getpid())
        return callback

    def _check_callback(self, name: str, callback: object) -> None:
        super()._check_callback(name, callback)
        if inspect.iscoroutinefunction(callback):
            raise _never_awaited(callback)

    def _claim_reporting(self) -> bool:
        return self._reporters.setdefault(os.getpid(), claim := object()) is claim

    def _report_states(self, pid: int) -> None:
        notice, count, state = _abi.Notice(), c_size_t(), State.SAFE
        while state is not State.CLOSED:
            with contextlib.suppress(Error):  # which the drain meets too
                run(Call(lib.drain_wait_start, (self._handle, _abi.FOREVER), _results.take_nothing))
            if pid != os.getpid():  # a greenlet outlives a fork
                return
            status = lib.drain(self._handle, 0, notice, 1, count)
            _exit.end_thread_if_exiting()
            if status or count.value:
                state = State.CLOSED if status else _results.STATES[notice.state]
                for callback in self._callbacks.copy():
                    _call_back(callback, state)


class Client(Session, BaseClient[Session]):
    """A session's calls, from an object that outlives its session and a fork.

    It takes the arguments of `connect`, and connects at first use in each process and after an expiry.
    Followers, registrations, campaigns and lock requests go on in the next session; holds, handles and
    watches do not. So a write can succeed after a hold was lost: guard it with the hold's sequencer.
    In a forked child, followers and callbacks go on.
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
    def session(self) -> Session:
        """The current session. It connects if there is none."""
        return run(self._current_session())

    def _after_fork(self) -> None:
        self._resume()

    def _resume(self) -> None:
        if self._pid != (pid := os.getpid()):
            self._pid = pid
            self._restart_followers()
            if self._callbacks and self._claim_reporting():
                _green.start_thread(self._report_states, pid)


def connect(
    cell: str | None = None,
    *,
    credentials: _args.FileName | None = None,
    lease: float = 12.0,
    timeout: float = 10.0,
    grace: float | None = None,
    cache: bool = True,
    witness: bool = True,
) -> Session:
    """Open a session. All times are in seconds.

    `cell` is "unix:PATH" or "host[:port],...", and `credentials` names a credentials file. They default
    to CHUBBY_CELL and CHUBBY_CREDENTIALS, and then to this host's daemon. The session's locks outlast a
    silent process by `lease`. `timeout` bounds every call but a lock's wait. After `grace` in jeopardy
    the session gives up; with None it never does. With `witness`, the local daemon ends the session as
    soon as this process dies.
    """
    session = Session()
    run(session._connect(_session.options(cell, credentials, lease, timeout, grace, cache, witness)))
    return session
