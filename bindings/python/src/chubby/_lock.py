"""Locks and holds, for both forms."""

from __future__ import annotations

from collections.abc import Callable
from ctypes import c_int, c_int64, c_uint64, c_void_p, sizeof
from typing import Any, Generic, TypeVar

from . import _abi, _args, _exit, _results
from ._call import SESSION_TIMEOUT, Call, Resource, already_done, in_background
from ._forms import opening, slow
from ._library import lib
from .errors import Cancelled, Closed, Error, Forked, LockBusy, LockLost, SessionExpired, Timeout, Unavailable

_INTERRUPTED_RELEASE_MS = 50
_GONE = (Closed, Forked, LockLost, SessionExpired)
STILL_WAITING: dict[type[Error], None] = dict.fromkeys((Timeout, LockBusy, Unavailable))


class BaseHold(Resource):
    path: str
    """The lock's path."""
    token: int
    """The fencing token, above that of every earlier grant in the cell."""
    sequencer: str
    """Names this hold, for guarded changes and `Session.check`."""

    def __init__(self, lock: Granting[Any]) -> None:
        super().__init__(lock._session)
        self._lock, self.path = lock, lock.path

    def __repr__(self) -> str:
        held = "valid" if self.valid else "lost" if self.lost else "in jeopardy"
        return f"<Hold {self.path!r} token={self.token} {held if self in self._lock._holds else 'released'}>"

    @property
    def valid(self) -> bool:
        """Whether the lock is certainly yours. Local and instant; false in jeopardy, true again after it."""
        return bool(lib.hold_valid(self._handle))

    @property
    def lost(self) -> bool:
        """Whether the hold is gone for good, by a release too."""
        return bool(lib.hold_lost(self._handle))

    @property
    def remaining(self) -> float:
        """The seconds for which the cell will surely grant no conflicting hold. Local and instant.

        A lost hold has none, unless it was taken with `linger`: then this is the time for stopping its work.
        """
        ms = c_int64()
        lib.hold_remaining(self._handle, ms)
        return ms.value / 1000

    @slow
    def wait_invalid(self, timeout: float | None = None) -> Call[bool]:
        """Return True as soon as `valid` is false, or False after `timeout` seconds."""
        args = self._handle, _args.wait_milliseconds(timeout)
        on_error = {Timeout: False, **dict.fromkeys(_GONE, True)}
        return Call(lib.hold_wait_invalid_start, args, _results.take_true, on_error)

    @slow
    def wait_valid(self, timeout: float | None = None) -> Call[bool]:
        """Return True as soon as `valid` is true; False after `timeout` seconds, or at once when `lost`."""
        args = self._handle, _args.wait_milliseconds(timeout)
        on_error = dict.fromkeys((Timeout, *_GONE), False)
        return Call(lib.hold_wait_valid_start, args, _results.take_true, on_error)

    @slow
    def set_note(self, note: _args.Data, *, timeout: float | None = None) -> Call[None]:
        """Replace the note that `Session.holders` shows."""
        data = _args.data("note", note)
        args = self._handle, data, len(data), _args.call_milliseconds(timeout)
        return Call(lib.hold_set_note_start, args, _results.take_nothing)

    @slow
    def release(self, *, timeout: float | None = None) -> Call[None]:
        """Free the lock, or raise LockLost if it had been lost. A second release does nothing.

        The hold is invalid at once. A release that the cell cannot confirm in time is delivered later.
        """
        return self._release(timeout)

    def _release(self, timeout: float | None = None) -> Call[None]:
        return self._release_within(_args.call_milliseconds(timeout), {Forked: None})

    def _release_within(self, timeout_ms: int, on_error: dict[type[Error], None]) -> Call[None]:
        if self._lock._holds.pop(self, None) is None:
            return already_done(None)
        if self._closed_with_session():
            return Call(None, (), self._raise_closed, on_error)
        args = self._handle, timeout_ms
        return Call(
            lib.hold_release_start, args, _results.take_nothing, on_error, self._release_in_background
        )

    def _closed_with_session(self) -> bool:
        return bool(self.lost and lib.hold_token(self._handle, c_uint64()) == Closed.status)

    def _raise_closed(self, _: c_void_p) -> None:
        _exit.end_thread_if_exiting()
        raise LockLost(f"the lock on {self.path} was lost when its session was closed")

    def _release_in_background(self) -> None:
        self._lock._holds.pop(self, None)
        self._lock._blocks.pop(self, None)
        in_background(lib.hold_release_start, self._handle)


HoldT = TypeVar("HoldT", bound=BaseHold)


class Granting(Resource, Generic[HoldT]):
    """What holds come from. A hold is released by whoever removes it from `_holds`."""

    _hold_type: type[HoldT]

    def __init__(self, session: Resource, path: str) -> None:
        super().__init__(session)
        self.path = path
        self._holds: dict[HoldT, object] = {}  # not yet released, oldest first
        self._blocks: dict[HoldT, object] = {}  # what each open `with` block will release

    def _take_hold(self, op: c_void_p, hold: HoldT, owner: object) -> HoldT:
        _results.check(lib.op_take_hold(op, hold._handle))
        hold.token = _results.get_number(lib.hold_token, hold._handle)
        hold.sequencer = _results.get_text(lib.hold_sequencer, hold._handle)
        self._holds[hold] = owner
        return hold


class BaseLockRequest(Resource, Generic[HoldT]):
    def __init__(self, lock: BaseLock[HoldT, Any]) -> None:
        super().__init__(lock._session)
        self._lock, self.path = lock, lock.path
        self._hold: HoldT | None = None
        self._cancelled = False

    def __repr__(self) -> str:
        stage = "cancelled" if self._cancelled else "granted" if self._hold else "waiting"
        return f"<LockRequest {self.path!r} {stage}>"

    @slow
    def wait(self, timeout: float | None = None) -> Call[HoldT | None]:
        """Return the Hold, or after `timeout` seconds None, and keep the place. It may raise Cancelled."""
        timeout_ms = _args.wait_milliseconds(timeout)
        if self._cancelled:
            raise Cancelled(f"the request for the lock {self.path} was cancelled")
        if self._hold:
            return already_done(self._hold)
        hold, owner = self._lock._hold_type(self._lock), self._lock._owner()

        def take(op: c_void_p) -> HoldT | None:
            if self._hold:  # another thread has waited too, and both must get the same object
                lib.op_take_hold(op, c_void_p())
            else:
                self._hold = self._lock._take_hold(op, hold, owner)
                lib.ticket_close(self._handle)
            return self._hold

        args = self._handle, timeout_ms
        return Call(lib.ticket_wait_start, args, take, STILL_WAITING, hold._release_in_background)

    def cancel(self) -> bool:
        """Leave the queue, from any thread and without waiting. Returns False if `wait` has got the Hold."""
        in_time = c_int()
        if not lib.ticket_cancel(self._handle, in_time) and in_time:
            self._cancelled = True
            lib.ticket_close(self._handle)
        return self._cancelled


RequestT = TypeVar("RequestT", bound=BaseLockRequest[Any])


class BaseLock(Granting[HoldT], Generic[HoldT, RequestT]):
    """Threads or tasks can share a Lock, so it notes each hold's owner, and `release` frees the caller's.

    It has no mutex, since a signal handler or a forked child could find that taken and wait for ever.
    Instead, a hold is released by whoever removes it from `_holds`, which is one atomic step.
    """

    _request_type: type[RequestT]

    def __init__(
        self,
        session: Resource,
        path: str,
        starts: tuple[Callable[..., int], Callable[..., int]],
        target: tuple[object, ...],
        options: _abi.LockOptions,
        timeout: float | None,
    ) -> None:
        super().__init__(session, path)
        (self._start, self._start_request), self._target, self._options = starts, target, options
        self._timeout_ms = _args.wait_milliseconds(timeout)

    def __repr__(self) -> str:
        mode = "shared" if self._options.flags & _abi.SHARED else "exclusive"
        limit = f" limit={self._options.limit}" if self._options.limit else ""
        return f"<Lock {self.path!r} {mode}{limit} holds={len(self._holds)}>"

    def _owner(self) -> object:
        raise NotImplementedError

    @slow
    def acquire(self, *, timeout: float | None = None) -> Call[HoldT]:
        """Wait in line and return the Hold, or raise LockBusy. `timeout` replaces the lock's own.

        In the minute after a restore the cell grants no lock, and running out of time raises Unavailable.
        """
        return self._request(self._timeout_ms if timeout is None else _args.wait_milliseconds(timeout), False)

    @opening
    def request(self, *, timeout: float | None = None) -> Call[RequestT]:
        """Join the queue, and return a LockRequest without waiting. `timeout` is for connecting."""
        request = self._request_type(self)

        def take(op: c_void_p) -> RequestT:
            _results.check(lib.op_take_ticket(op, request._handle))
            return request

        args = *self._target, self._options, _args.call_milliseconds(timeout)
        return Call(self._start_request, args, take, undo=request.cancel)

    def _enter_block(self) -> Call[HoldT]:
        return self._request(self._timeout_ms, True)

    def _request(self, timeout_ms: int, for_block: bool) -> Call[HoldT]:
        hold, owner = self._hold_type(self), self._owner()

        def take(op: c_void_p) -> HoldT:
            self._take_hold(op, hold, owner)
            if for_block or self._resumes_block(owner):
                self._blocks[hold] = owner
            return hold

        return Call(
            self._start, (*self._target, self._options, timeout_ms), take, undo=hold._release_in_background
        )

    def _resumes_block(self, owner: object) -> bool:
        """Return whether the owner is in a `with` block whose hold it has released by hand.

        If it acquires the lock again there, the end of the block must release the new hold. So the old one
        is forgotten here.
        """
        for hold, its_owner in self._blocks.copy().items():
            if its_owner is owner and hold not in self._holds:
                return self._blocks.pop(hold, None) is not None
        return False

    @slow
    def release(self) -> Call[None]:
        """Release the caller's newest hold; if it has none, the oldest that this object granted."""
        hold = self._choose(self._holds)
        if hold is None:
            raise RuntimeError(f"the lock on {self.path} is not held through this object")
        return hold._release()

    def _exit_block(self, error: BaseException | None) -> Call[None]:
        """Release the hold of a `with` block.

        If an exception is leaving the block, LockLost is not raised in its place. If that is Ctrl-C or a
        cancellation, the release is awaited only briefly, and then goes on in the background.
        """
        hold = self._choose(self._blocks)
        if hold is None:
            raise RuntimeError(f"the lock on {self.path} was not entered")
        self._blocks.pop(hold, None)
        if error is None:
            return hold._release()
        timeout_ms = SESSION_TIMEOUT if isinstance(error, Exception) else _INTERRUPTED_RELEASE_MS
        return hold._release_within(timeout_ms, dict.fromkeys(_GONE))

    def _choose(self, owners: dict[HoldT, object]) -> HoldT | None:
        """Return the caller's newest hold, or else the oldest of all."""
        owner, owners = self._owner(), owners.copy()
        for hold in reversed(owners):
            if owners[hold] is owner:
                return hold
        return next(iter(owners), None)


def options(
    shared: bool, limit: int | None, note: _args.Data, lock_delay: float, linger: bool
) -> _abi.LockOptions:
    data = _args.data("note", note)
    return _abi.LockOptions(
        sizeof(_abi.LockOptions),
        (_abi.SHARED if shared or limit is not None else 0) | (_abi.LINGER if linger else 0),
        data,
        len(data),
        _args.milliseconds("lock_delay", lock_delay),
        0 if limit is None else _args.integer("limit", limit, least=1, bits=31),
    )
