"""Elects a primary. Start several, and stop the one that wins.

Usage: election.py NAME ADDRESS
"""

import contextlib
import sys
import threading

import chubby

LOCK = "/demo/primary"
ADDRESS_FILE = "/demo/address"


def say(name: str, text: str) -> None:
    print(f"{name}: {text}\n", end="", flush=True)  # one write, since two threads print


def follow(session: chubby.Session, name: str, own_address: str) -> None:
    """Learn of each new primary by event. The watch comes before the first read, so none is missed."""
    known = None
    with contextlib.suppress(chubby.Closed, chubby.SessionExpired), session.watch(ADDRESS_FILE) as watch:
        while True:
            # After an outage the watch has an event, so a read that failed is made again.
            with contextlib.suppress(chubby.NotFound, chubby.Timeout, chubby.Unavailable):
                address = session.read(ADDRESS_FILE).decode()
                if address not in (known, own_address):
                    say(name, f"following {address}")
                known = address
            watch.get()


def serve_one_term(session: chubby.Session, name: str, address: str) -> None:
    """Wait in line, and be the primary for as long as the lock is certainly ours."""
    deposed = (chubby.LockLost, chubby.StaleSequencer)
    unanswered = (chubby.Timeout, chubby.Unavailable, chubby.OutcomeUnknown)
    with contextlib.suppress(*deposed, *unanswered), session.lock(LOCK, note=address) as hold:
        # The sequencer keeps a primary that was deposed meanwhile from overwriting its successor.
        session.write(ADDRESS_FILE, address, sequencer=hold.sequencer)
        say(name, f"primary, token {hold.token}")
        hold.wait_invalid()  # a real service does its work here, while hold.valid
        say(name, "lost the lock")


def main(name: str, address: str) -> None:
    while True:
        with contextlib.suppress(chubby.SessionExpired), chubby.connect() as session:
            threading.Thread(target=follow, args=(session, name, address), daemon=True).start()
            while True:
                serve_one_term(session, name, address)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: election.py NAME ADDRESS")
    with contextlib.suppress(KeyboardInterrupt):
        main(*sys.argv[1:])
