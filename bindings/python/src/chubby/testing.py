"""A throwaway cell for tests.

    with chubby.testing.Cell() as cell:
        session = cell.connect()
        cell.expire(session)

This module is also a pytest plug-in, with the fixtures `chubby_cell` and `chubby_session`.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _args, _locate
from ._blocking import Client, Session, connect
from .errors import Error, Timeout
from .values import State

if TYPE_CHECKING:
    from . import aio

__all__ = ["Cell"]

_START_SECONDS = 60.0
_STOP_SECONDS = 10.0
_EXPIRE_SECONDS = 90.0  # above the longest lease
_POLL_SECONDS = 0.005


class Cell:
    """A real cell on loopback, run by `chubby dev`. It is ready on return and ends with this process."""

    address: str
    """Its local socket, for `chubby.connect(cell.address)`."""
    credentials: str
    """An administrator's credentials file, for `chubby.connect(credentials=cell.credentials)`."""

    def __init__(self, replicas: int = 1) -> None:
        count = _args.integer("replicas", replicas, least=1)
        command = [_locate.command(), "dev", "--json", "--exit-with-stdin", f"--replicas={count}"]
        self._owner_pid = os.getpid()
        self._sessions: weakref.WeakSet[Session] = weakref.WeakSet()
        self._folder = Path(tempfile.mkdtemp(prefix="chubby-"))
        socket = self._folder.name if sys.platform == "win32" else str(self._folder / "socket")
        with open(self._folder / "log", "wb") as log:
            self._process = subprocess.Popen(
                # The data is in our folder, so that `close` can delete it even if the cell was killed.
                [*command, "--socket", socket, "--data", str(self._folder / "data")],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                # Ctrl-C must reach only the tests, which then close the cell. The first of these
                # options does that on Linux, and the second on Windows.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        try:
            ready = self._read_ready_line()
        except BaseException:
            self.close()
            raise
        self.address, self.credentials = ready["cell"], ready["credentials"]

    def __repr__(self) -> str:
        return f"<Cell {self.address!r} pid={self.pid}>"

    def __enter__(self) -> Cell:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def pid(self) -> int:
        """The process that runs the cell."""
        return self._process.pid

    @property
    def env(self) -> dict[str, str]:
        """The variables that point a program at this cell, to be added to its environment."""
        return {"CHUBBY_CELL": self.address, "CHUBBY_CREDENTIALS": ""}

    def connect(self, **options: Any) -> Session:
        """Open a session with the options of `chubby.connect`. It is closed with the cell."""
        session = connect(self.address, **options)
        self._sessions.add(session)
        return session

    def client(self, **options: Any) -> Client:
        """Return a Client with the options of `chubby.connect`. It is closed with the cell."""
        client = Client(self.address, **options)
        self._sessions.add(client)
        return client

    def expire(self, session: Session | aio.Session) -> None:
        """Expire a session, or a Client's latest, and return once it knows."""
        expiring = session.id
        with connect(self.address) as administrator:
            administrator.expire_session(expiring)
        deadline = time.monotonic() + _EXPIRE_SECONDS
        while session.state not in (State.EXPIRED, State.CLOSED) and session.id == expiring:
            if time.monotonic() > deadline:
                raise Timeout(f"{session!r} did not learn of its expiry")
            time.sleep(_POLL_SECONDS)

    if sys.platform != "win32":

        @contextlib.contextmanager
        def paused(self) -> Iterator[None]:
            """Freeze the cell for a block: sessions go into jeopardy when their leases run out."""
            self._process.send_signal(signal.SIGSTOP)
            try:
                os.waitid(os.P_PID, self.pid, os.WSTOPPED)
                yield
            finally:
                self._process.send_signal(signal.SIGCONT)

    def close(self) -> None:
        """Stop the cell and delete its data. In a forked child it does nothing."""
        if os.getpid() != self._owner_pid or not self._folder.exists():
            return
        for session in list(self._sessions):
            session.close()
        # The cell exits when its standard input closes, but a forked child may be keeping that open.
        if sys.platform != "win32":
            self._process.terminate()
        try:
            self._process.communicate(timeout=_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.communicate()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _read_ready_line(self) -> Any:
        assert self._process.stdout is not None
        watchdog = threading.Timer(_START_SECONDS, self._process.kill)
        watchdog.start()
        try:
            line = self._process.stdout.readline()
        finally:
            watchdog.cancel()
            watchdog.join()
        if not line:
            raise Error(
                "the cell did not start: " + (self._folder / "log").read_text("utf-8", "replace").strip()
            )
        return json.loads(line)


if "pytest" in sys.modules:
    import pytest

    @pytest.fixture
    def chubby_cell(monkeypatch: pytest.MonkeyPatch) -> Iterator[Cell]:
        """A fresh cell, which a plain `chubby.connect()` and child processes also find."""
        with Cell() as cell:
            for name, value in cell.env.items():
                monkeypatch.setenv(name, value)
            yield cell

    @pytest.fixture
    def chubby_session(chubby_cell: Cell) -> Session:
        """A session with `chubby_cell`."""
        return chubby_cell.connect()
