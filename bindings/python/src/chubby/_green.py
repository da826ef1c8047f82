"""Waits that let a thread's other greenlets run, under gevent and eventlet.

A thread that has no hub has no other greenlet that could run. So only the hub matters, and not whether
or when the program was monkey-patched.
"""

from __future__ import annotations

import _thread
import importlib
import os
import sys
import threading
from collections.abc import Callable
from ctypes import c_int, c_void_p
from typing import Any

from . import _results
from ._library import lib

_HUB_ATTRIBUTE = "_chubby_waiters"


def start_thread(function: Callable[..., object], *args: object) -> None:
    """Start a daemon thread, or in a monkey-patched program a greenlet.

    Thread.start would wait for it to run. Just after a fork, that would enter a hub which still shares its
    descriptors with the parent's. eventlet's never stops sharing them, so the child will replace it and lose
    its greenlets. Until it has, this starts a real thread.
    """
    hub, start = _eventlet_hub(), _thread.start_new_thread
    if getattr(getattr(hub, _HUB_ATTRIBUTE, None), "pid", os.getpid()) != os.getpid():
        start = sys.modules["eventlet.patcher"].original("_thread").start_new_thread
    start(function, args)


def _eventlet_hub() -> Any:
    hubs = sys.modules.get("eventlet.hubs")
    return getattr(hubs._threadlocal, "hub", None) if hubs else None


def current_owner() -> object:
    """Return the running greenlet, or the thread if it is that thread's first."""
    greenlet = sys.modules.get("greenlet")
    if greenlet and (current := greenlet.getcurrent()).parent is not None:
        return current
    return threading.current_thread()


def waiters() -> Waiters | None:
    """Return those of this thread's hub, or None if there is no hub to yield to."""
    greenlet = sys.modules.get("greenlet")
    if greenlet is None or sys.platform == "win32":  # whose hubs cannot wait for an event handle
        return None
    # Both packages' public functions would make a hub where there is none.
    kind: type[Waiters]
    if (gevent := sys.modules.get("gevent._hub_local")) and (hub := gevent.get_hub_if_exists()) is not None:
        kind, loop = _GeventWaiters, hub
    elif hub := _eventlet_hub():
        kind, loop = _EventletWaiters, hub.greenlet
    else:
        return None
    if greenlet.getcurrent() is loop:  # as in a signal handler; the hub cannot yield to itself
        return None
    found: Waiters | None = getattr(hub, _HUB_ATTRIBUTE, None)
    if found is None or found.pid != os.getpid():
        found = kind(hub)
        setattr(hub, _HUB_ATTRIBUTE, found)
    return found


class Waiters:
    """The greenlets of one hub that wait for operations. However many they are, they need one descriptor."""

    def __init__(self, hub: Any) -> None:
        self.pid, self._hub = os.getpid(), hub
        self._queue, self._descriptor = c_void_p(), c_int()
        self._wakers: dict[int | None, Callable[[], object]] = {}  # by operation
        self._stop_listening: Callable[[], object] | None = None
        self._close_queue = lib.queue_close  # at exit, the module may be gone before this object is
        _results.check(lib.queue_open(self._queue, self._descriptor))

    def __del__(self) -> None:
        self._close_queue(self._queue)

    def wait(self, op: c_void_p) -> None:
        """Return when the operation is done, or is a parent process's."""
        wait, self._wakers[op.value] = self._new_event()
        try:
            _results.check(lib.queue_add(self._queue, op))
            self._stop_listening = self._stop_listening or self._listen()
            wait()
        finally:
            self._wakers.pop(op.value, None)
            self._stop_if_idle()

    def _on_readable(self, *_: object) -> None:
        op = c_void_p()
        while not (inherited := lib.queue_next(self._queue, op)) and op:
            if wake := self._wakers.pop(op.value, None):
                wake()
        while inherited and self._wakers:  # the descriptor is the parent's, and would wake this hub for ever
            self._wakers.popitem()[1]()
        self._stop_if_idle()

    def _stop_if_idle(self) -> None:
        if self._stop_listening and not self._wakers:
            stop, self._stop_listening = self._stop_listening, None
            stop()

    def _new_event(self) -> tuple[Callable[[], object], Callable[[], object]]:
        """Return a function that waits, and one that ends the wait."""
        raise NotImplementedError

    def _listen(self) -> Callable[[], object]:
        """Have the hub call `_on_readable`, and return a function that stops that."""
        raise NotImplementedError


class _GeventWaiters(Waiters):
    def _new_event(self) -> tuple[Callable[[], object], Callable[[], object]]:
        event = importlib.import_module("gevent.event").Event()
        return event.wait, event.set

    def _listen(self) -> Callable[[], object]:
        watcher = self._hub.loop.io(self._descriptor.value, 1)  # for reading
        watcher.start(self._on_readable)

        def stop() -> None:
            watcher.stop()
            watcher.close()

        return stop


class _EventletWaiters(Waiters):
    def _new_event(self) -> tuple[Callable[[], object], Callable[[], object]]:
        event = importlib.import_module("eventlet.event").Event()
        return event.wait, event.send

    def _listen(self) -> Callable[[], object]:
        hub = self._hub
        listener = hub.add(
            hub.READ, self._descriptor.value, self._on_readable, self._on_readable, lambda: None
        )
        return lambda: hub.remove(listener)
