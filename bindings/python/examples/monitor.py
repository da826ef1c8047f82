"""Prints the arrivals, changes and deaths of workers (see worker.py), from events alone.

Usage: monitor.py
"""

from __future__ import annotations

import contextlib
import posixpath

import chubby

WORKERS = "/demo/workers"
NODE_EVENTS = (chubby.EventKind.CREATED, chubby.EventKind.CHANGED, chubby.EventKind.DELETED)


class Monitor:
    def __init__(self, session: chubby.Session) -> None:
        self.session = session
        self.known: dict[str, tuple[int, str]] = {}  # each worker's instance and status

    def run(self) -> None:
        with self.session.watch(WORKERS) as watch:  # before the first listing, so that nothing is missed
            in_step = self.catch_up(None)
            for event in watch:
                folder, name = posixpath.split(event.path)
                if not in_step or event.kind is chubby.EventKind.RESYNC:
                    in_step = self.catch_up(None)
                elif event.kind in NODE_EVENTS:
                    in_step = self.catch_up(name if folder == WORKERS else None)

    def catch_up(self, name: str | None) -> bool:
        """Look at one worker, or at all. Return False in an outage, whose end brings an event."""
        try:
            for each in [name] if name else sorted({*self.known, *self.listing()}):
                self.look_at(each)
        except (chubby.Timeout, chubby.Unavailable):
            return False
        return True

    def listing(self) -> list[str]:
        try:
            return self.session.list(WORKERS)
        except chubby.NotFound:
            return []

    def look_at(self, name: str) -> None:
        try:
            data, stat = self.session.read_with_stat(f"{WORKERS}/{name}")
        except chubby.NotFound:
            if self.known.pop(name, None):
                print("gone", name, flush=True)
            return
        before, status = self.known.get(name), data.decode(errors="replace")
        self.known[name] = stat.instance, status
        if before is None:
            print("arrived", name, status, flush=True)
        elif before[0] != stat.instance:  # a restarted worker has taken the name over
            print(f"gone {name}\narrived {name} {status}", flush=True)
        elif before[1] != status:
            print("changed", name, status, flush=True)


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt), chubby.connect() as session:
        Monitor(session).run()
