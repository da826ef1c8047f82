"""The blocking form."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from ctypes import c_size_t
from typing import Any, TypeVar

from . import _abi, _args, _cache, _exit, _results, _session, _watch
from ._call import Call
from ._forms import Definition, Form
from ._handle import BaseHandle
from ._library import lib, waiting_lib
from ._lock import BaseHold, BaseLock
from ._transaction import BaseTransaction
from .errors import Closed
from .values import Event, State

T = TypeVar("T")
Callback = TypeVar("Callback", bound=Callable[[State], object])

_SIGNAL_CHECK_MS = 25
_BACKGROUND_WAIT_MS = 60_000


def _slice_ms() -> int:
    """Return how long one wait in the library may last.

    Python runs signal handlers on the main thread, and only between calls. So that thread must return often,
    or Ctrl-C would have no effect until the wait was over.
    """
    return _SIGNAL_CHECK_MS if threading.current_thread() is threading.main_thread() else _BACKGROUND_WAIT_MS


def _run(call: Call[T]) -> T:
    try:
        if call.begin():
            wait_ms = _SIGNAL_CHECK_MS
            while waiting_lib.op_wait(call.op, wait_ms) == _abi.WOULD_BLOCK:
                wait_ms = _slice_ms()
        return call.finish()
    except BaseException:
        call.abandon()
        raise


class BlockingForm(Form):
    """Its slow calls return when they are done."""

    @staticmethod
    def _make_method(definition: Definition) -> Callable[..., object]:
        make_call = definition.make_call

        def method(*args: Any, **kwargs: Any) -> object:
            return _run(make_call(*args, **kwargs))

        return method


class _Closing:
    """Closes itself at the end of a with block."""

    def __enter__(self: T) -> T:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()  # type: ignore[attr-defined]


class Hold(BaseHold, BlockingForm):
    """One grant of a lock. Check `valid` before each step of work, and fence with `token` or `sequencer`."""


class Lock(BaseLock[Hold], BlockingForm):
    """A lock on a path. `with` or `acquire` gives a Hold; leaving the block after a loss raises LockLost.

    Threads can share it as they would a `threading.Lock`. It is not reentrant.
    """

    _hold_type = Hold

    def __enter__(self) -> Hold:
        return _run(self._enter_block())

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        _run(self._exit_block(error))

    def _owner(self) -> object:
        return threading.current_thread()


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
            wait_ms = math.ceil(min(left * 1000, _slice_ms()))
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


class Follower(_watch.BaseFollower, _Closing):
    """The last known contents of a file, kept up to date. Reading it never blocks, even in an outage."""

    def close(self) -> None:
        """Stop following the file."""
        self._close()


class Transaction(BaseTransaction):
    """Checks, writes and deletes that apply together on leaving the with block, or not at all."""

    def __enter__(self) -> Transaction:
        self._require_open()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        _run(self._exit_block(error))


class Session(_session.BaseSession[Lock, Handle, Watch, Follower, Transaction], BlockingForm, _Closing):
    """A session with a cell, from `connect`. Any thread may use it."""

    _lock_type, _handle_type, _watch_type = Lock, Handle, Watch
    _follower_type, _transaction_type = Follower, Transaction

    def __init__(self) -> None:
        super().__init__()
        self._callbacks: list[Callable[[State], object]] = []
        self._first_callback = threading.Lock()  # never released: whoever gets it starts the thread

    def read(self, path: _args.Path) -> bytes:
        """Return a file's contents. A repeated read comes from the cache, and is never stale."""
        data = _cache.read(self._handle, path)
        return _run(self._read(path)) if data is None else data

    def close(self) -> None:
        """End the session, which frees its locks and ephemeral files and wakes every call on it."""
        _run(self._close_in_cell())
        self._close_handle()

    def on_state(self, callback: Callback) -> Callback:
        """Call `callback(state)` at each later change, in order, on a thread of the session's own.

        It may call the session, close it or sleep. An exception is logged. Works as a decorator.
        """
        self._require_callback(callback)
        self._callbacks.append(callback)
        if self._first_callback.acquire(blocking=False):
            notice, count = _abi.Notice(), c_size_t()
            while lib.drain(self._handle, 0, notice, 1, count) == _abi.OK and count.value:
                pass  # drop the changes that came before there was a callback
            threading.Thread(target=self._report_states, name="chubby-states", daemon=True).start()
        return callback

    def _report_states(self) -> None:
        notice, count, state = _abi.Notice(), c_size_t(), State.SAFE
        while state is not State.CLOSED:
            status = waiting_lib.drain(self._handle, _abi.FOREVER, notice, 1, count)
            _exit.end_thread_if_exiting()
            if status or count.value:
                state = State.CLOSED if status else _results.STATES[notice.state]
                for callback in self._callbacks.copy():
                    with _session.logging_errors(callback):
                        callback(state)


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
    _run(session._connect(_session.options(cell, credentials, lease, timeout, grace, cache, witness)))
    return session
