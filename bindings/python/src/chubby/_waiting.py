"""How the blocking form waits."""

from __future__ import annotations

import threading
from typing import TypeVar

from . import _abi, _green
from ._call import Call
from ._library import waiting_lib

T = TypeVar("T")

_SIGNAL_CHECK_MS = 25
_BACKGROUND_WAIT_MS = 60_000


def slice_ms() -> int:
    """Return how long one wait in the library may last.

    Python runs signal handlers on the main thread, and only between calls. So that thread must return often,
    or Ctrl-C would have no effect until the wait was over.
    """
    return _SIGNAL_CHECK_MS if threading.current_thread() is threading.main_thread() else _BACKGROUND_WAIT_MS


def run(call: Call[T]) -> T:
    try:
        if not call.begin():
            pass
        elif waiters := _green.waiters():
            waiters.wait(call.op)
        else:
            wait_ms = _SIGNAL_CHECK_MS
            while waiting_lib.op_wait(call.op, wait_ms) == _abi.WOULD_BLOCK:
                wait_ms = slice_ms()
        return call.finish()
    except BaseException:
        call.abandon()
        raise
