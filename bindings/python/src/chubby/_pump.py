"""Carries a session's notices from its descriptor to an asyncio loop."""

from __future__ import annotations

import asyncio
import contextlib
import os
import sys
import threading
from collections.abc import Callable, Coroutine, Iterator
from ctypes import c_int, c_size_t, c_void_p
from typing import Any, TypeVar

from . import _abi, _results
from ._call import Call
from ._library import lib, waiting_lib
from .values import State

T = TypeVar("T")

_NOTICES_PER_DRAIN = 64


def _wake(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


class Pump:
    """Wakes the tasks that wait for a session's operations and watches. It belongs to one loop."""

    def __init__(self, session: c_void_p, on_state: Callable[[State], None]) -> None:
        self._session, self._on_state = session, on_state
        self._loop = asyncio.get_running_loop()
        self._descriptor = _abi.Descriptor()
        self._listening = False
        self._notices, self._count = (_abi.Notice * _NOTICES_PER_DRAIN)(), c_size_t()
        self._operations: dict[int | None, asyncio.Future[None]] = {}
        self._readers: dict[int | None, set[asyncio.Future[None]]] = {}  # by watcher
        self._tasks: set[asyncio.Task[None]] = set()  # the loop keeps only weak references
        self._pid = os.getpid()

    def is_left_behind(self) -> bool:
        """Return whether its loop is closed, or a parent process's."""
        return self._loop.is_closed() or self._pid != os.getpid()

    def start_task(self, coroutine: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := self._loop.create_task(coroutine))
        task.add_done_callback(self._tasks.discard)

    async def run(self, call: Call[T]) -> T:
        try:
            self._require_own_loop()
            if call.begin():
                self.listen()
                done = self._operations[call.op.value] = self._loop.create_future()
                _results.check(lib.op_notify(call.op, None))
                await done
            return call.finish()
        except BaseException:
            self._operations.pop(call.op.value, None)
            call.abandon()
            raise

    async def wait_for_event(self, watcher: c_void_p, seconds: float) -> None:
        """Return when the watcher may have an event or an error, or after that time."""
        self._require_own_loop()
        _results.check(lib.watch_notify(watcher, None))
        with self._reading(watcher.value) as ready:
            timer = self._loop.call_later(seconds, _wake, ready)
            try:
                await ready
            finally:
                timer.cancel()

    def wake_readers(self, watcher: int | None) -> None:
        for ready in self._readers.get(watcher, ()):
            _wake(ready)

    async def wait_for_operations(self) -> None:
        """Wait for the operations of a session that has ended, so that each gets its own outcome."""
        while pending := [done for done in self._operations.values() if not done.done()]:
            await asyncio.wait(pending)

    def stop(self) -> None:
        """Call this before closing the session's handle, which closes the descriptor."""
        if self._listening and sys.platform != "win32":
            self._loop.remove_reader(self._descriptor.value)
        self._listening = False
        for watcher in self._readers:
            self.wake_readers(watcher)

    @contextlib.contextmanager
    def _reading(self, watcher: int | None) -> Iterator[asyncio.Future[None]]:
        ready, readers = self._loop.create_future(), self._readers.setdefault(watcher, set())
        readers.add(ready)
        try:
            yield ready
        finally:
            readers.remove(ready)
            if not readers:
                del self._readers[watcher]

    def _require_own_loop(self) -> None:
        # A session that is closed or inherited is let through, so that the call raises Closed or Forked.
        if asyncio.get_running_loop() is not self._loop and not lib.session_state(self._session, c_int()):
            raise RuntimeError("this session belongs to another event loop: connect once in each loop")

    def listen(self) -> None:
        if self._listening:
            return
        if sys.platform == "win32":  # where the loop cannot wait for an event handle
            threading.Thread(target=self._drain_on_thread, name="chubby-notices", daemon=True).start()
        else:
            _results.check(lib.session_descriptor(self._session, self._descriptor))
            self._loop.add_reader(self._descriptor.value, self._drain)
        self._listening = True

    def _drain(self) -> None:
        if lib.drain(self._session, 0, self._notices, _NOTICES_PER_DRAIN, self._count) == _abi.OK:
            self._deliver(self._notices[: self._count.value])

    def _drain_on_thread(self) -> None:
        with contextlib.suppress(RuntimeError):  # the loop was closed
            while not waiting_lib.drain(
                self._session, _abi.FOREVER, self._notices, _NOTICES_PER_DRAIN, self._count
            ):
                copies = [_abi.Notice.from_buffer_copy(each) for each in self._notices[: self._count.value]]
                self._loop.call_soon_threadsafe(self._deliver, copies)

    def _deliver(self, notices: list[_abi.Notice]) -> None:
        for notice in notices:
            if notice.kind == _abi.NOTICE_WATCH:
                self.wake_readers(notice.watcher)
            elif notice.kind == _abi.NOTICE_STATE:
                self._on_state(_results.STATES[notice.state])
            elif notice.kind == _abi.NOTICE_OP and (done := self._operations.pop(notice.op, None)):
                _wake(done)
