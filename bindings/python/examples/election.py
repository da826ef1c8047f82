"""Elects a primary. Start several, as `election.py NAME ADDRESS`, and stop the one that wins."""

import contextlib
import sys

import chubby

name, address = sys.argv[1:]


def say(text: str) -> None:
    print(f"{name}: {text}\n", end="", flush=True)  # one write, since two threads print


def follow(lock: chubby.FollowedLock) -> None:
    if lock.holders and (primary := lock.holders[0].note.decode()) != address:
        say(f"following {primary}")


with contextlib.suppress(KeyboardInterrupt), chubby.Client() as client:
    client.follow_lock("/demo/primary", on_change=follow)
    for hold in client.campaign("/demo/primary", note=address):
        say(f"primary, token {hold.token}")
        hold.wait_invalid()  # a real service does its work here, while hold.valid
        say("lost the lock")
