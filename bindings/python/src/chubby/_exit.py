"""Closes the sessions that are still open when the program ends, which frees their locks at once."""

from __future__ import annotations

import atexit
import os
import sys
import threading
from ctypes import c_void_p

from ._library import lib, waiting_lib

_open: set[int | None] = set()
_clients: set[int | None] = set()  # which, unlike sessions, a forked child may use
_exiting_thread: threading.Thread | None = None
_hooked_pid = 0
_hooks_children = False


def remember(session: c_void_p) -> None:
    _open.add(session.value)
    _hook_multiprocessing()


def remember_client(client: c_void_p) -> None:
    _clients.add(client.value)
    _hook_multiprocessing()


def close(session: c_void_p) -> None:
    """Close a session for good. It waits only if the session's closing operation has not finished."""
    waiting_lib.close(session)
    _open.discard(session.value)
    _clients.discard(session.value)


def end_thread_if_exiting() -> None:
    """Raise SystemExit on any thread but the one that is closing the sessions at the program's exit.

    A daemon thread that waits in a call would otherwise get Closed, and print a traceback.
    """
    if _exiting_thread not in (None, threading.current_thread()):
        raise SystemExit


def _close_all() -> None:
    global _exiting_thread
    _exiting_thread = threading.current_thread()
    sessions = [c_void_p(each) for each in _open.copy()]
    for session in sessions:  # start all first, or with the cell down each would wait in turn
        lib.close_start(session, c_void_p())
    # A client is only closed. Starting to close one that this process has not used would start the library.
    for session in sessions + [c_void_p(each) for each in _clients.copy()]:
        close(session)


def _hook_multiprocessing() -> None:
    """A process forked by multiprocessing runs no atexit function, so close its sessions in a finalizer."""
    global _hooked_pid
    util = sys.modules.get("multiprocessing.util")
    if util and _hooked_pid != os.getpid() and sys.modules["multiprocessing"].parent_process():
        _hooked_pid = os.getpid()
        util.Finalize(None, _close_all_if_last_thread, exitpriority=-100)


def _before_fork() -> None:
    """A child may use an inherited client, so it needs the finalizer too, once it has cleared its own."""
    global _hooks_children
    if _clients and not _hooks_children and (util := sys.modules.get("multiprocessing.util")):
        _hooks_children = True
        util.register_after_fork(_hook_multiprocessing, lambda hook: hook())


def _close_all_if_last_thread() -> None:
    """Finalizers run before other threads are joined. If one is still working, it must keep its locks."""
    others = set(threading.enumerate()) - {threading.current_thread(), threading.main_thread()}
    if all(thread.daemon for thread in others):
        _close_all()


# Registered on import, so that it runs after the functions of programs that use the package.
atexit.register(_close_all)
if sys.platform != "win32":
    os.register_at_fork(before=_before_fork, after_in_child=_open.clear)
