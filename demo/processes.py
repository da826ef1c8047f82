"""Child processes whose output is shown as it comes, and which never outlive the demo."""

from __future__ import annotations

import ctypes
import os
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

PATIENCE_SECONDS = 30.0
PR_SET_PDEATHSIG = 1

_prctl = ctypes.CDLL(None).prctl


def say(text: str) -> None:
    """Print a line in one write, so that lines from several threads do not mix."""
    sys.stdout.write(text + "\n")
    sys.stdout.flush()


class Processes:
    """Starts programs by name, waits for what they print, and kills them all on exit."""

    def __init__(self, logs: Path) -> None:
        self._logs = logs
        self._running: dict[str, subprocess.Popen[str]] = {}
        self._lines: list[tuple[float, str]] = []
        self._printed = threading.Condition()

    def __enter__(self) -> Processes:
        return self

    def __exit__(self, *_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        for name in reversed(list(self._running)):
            self.kill(name)

    def start(self, name: str, command: list[str], **env: str) -> None:
        with (self._logs / f"{name}.log").open("a") as log:
            process = subprocess.Popen(
                command,
                env={**os.environ, **env},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                start_new_session=True,
                preexec_fn=lambda: _prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL)),
            )
        self._running[name] = process
        threading.Thread(target=self._show, args=(process,), daemon=True).start()

    def _show(self, process: subprocess.Popen[str]) -> None:
        for line in process.stdout or ():
            with self._printed:
                self._lines.append((time.monotonic(), line.rstrip()))
                say(f"    | {line.rstrip()}")
                self._printed.notify_all()

    def kill(self, name: str) -> float:
        """Kill a program with SIGKILL, and return when that was."""
        process, when = self._running.pop(name), time.monotonic()
        process.kill()
        process.wait()
        return when

    def expect(self, pattern: str, since: float = 0.0) -> tuple[re.Match[str], float]:
        """Wait for a line printed after a time. Return it, and the milliseconds that it took."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        with self._printed:
            while True:
                for when, line in self._lines:
                    if when >= since and (match := re.fullmatch(pattern, line)):
                        return match, (when - since) * 1000
                if not self._printed.wait(deadline - time.monotonic()):
                    logs = "".join(path.read_text() for path in sorted(self._logs.glob("*.log")))
                    raise SystemExit(f"{logs}demo: nobody printed {pattern!r}")
