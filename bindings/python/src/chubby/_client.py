"""What a Client has beyond a session's calls, for both forms."""

from __future__ import annotations

import os
import sys
import weakref
from ctypes import c_void_p
from typing import Any, Generic, TypeVar

from . import _abi, _exit, _results, _session
from ._call import SESSION_TIMEOUT, Call, already_done
from ._lasting import Lasting
from ._library import lib
from .values import State

SessionT = TypeVar("SessionT", bound=_session.BaseSession[Any, Any, Any, Any])

_clients: weakref.WeakSet[BaseClient[Any]] = weakref.WeakSet()


class BaseClient(
    _session.BaseSession[Any, Any, Any, Any], Lasting[Any, Any, Any, Any, Any], Generic[SessionT]
):
    _session_type: type[SessionT]
    _outlasts_fork = True

    def _open_client(self, options: _abi.ConnectOptions) -> None:
        self._sessions: list[SessionT] = []  # that `session` has given
        if options.credentials:  # which is read at each connect, perhaps after a change of directory
            options.credentials = os.path.abspath(options.credentials)
        options.flags |= _abi.START_OFFLINE
        _results.check(lib.client_open(options, self._handle))
        _exit.remember_client(self._handle)
        _clients.add(self)

    def __repr__(self) -> str:
        return f"<Client {self.state}>"

    def _inherited(self) -> bool:
        return False

    @property
    def id(self) -> int:
        """The number of the latest session. Raises Unavailable before the first."""
        return _results.get_number(lib.session_id, self._handle)

    @property
    def principal(self) -> str:
        """The principal of the latest session. Raises Unavailable before the first."""
        return _results.get_text(lib.session_principal, self._handle)

    def _known_session(self) -> SessionT | None:
        for session in self._sessions[-1:]:
            if not session._inherited() and session.state in (State.SAFE, State.JEOPARDY):
                return session
        return None

    def _current_session(self) -> Call[SessionT]:
        if known := self._known_session():
            return already_done(known)

        def take(op: c_void_p) -> SessionT:
            if known := self._known_session():  # another thread or task has asked meanwhile
                lib.op_free(op)
                return known
            session = self._session_type()
            _results.check(lib.op_take_session(op, session._handle))
            session._on_connect()
            self._sessions.append(session)
            return session

        return Call(lib.client_session_start, (self._handle, SESSION_TIMEOUT), take)

    def _close_handle(self) -> None:
        super()._close_handle()
        self._copies.clear()
        for session in self._sessions:
            if not session._inherited():
                session._close_handle()

    def _after_fork(self) -> None:
        """Called in the child."""


def _before_fork() -> None:
    for client in list(_clients):
        for copy in list(client._copies.values()):
            copy.refresh()


def _after_fork() -> None:
    for client in list(_clients):
        client._after_fork()


if sys.platform != "win32":
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
