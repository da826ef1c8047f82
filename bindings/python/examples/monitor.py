"""Prints the arrivals, changes and deaths of workers (see worker.py), without polling."""

import contextlib

import chubby


def report(old: chubby.Tree, new: chubby.Tree) -> None:
    for path in sorted({*old.files, *new.files}):
        name, status = path.removeprefix("/demo/workers/"), new.files.get(path, b"").decode(errors="replace")
        before, now = old.stats.get(path), new.stats.get(path)
        same = before and now and before.instance == now.instance  # a restarted worker is another
        if before and not same:
            print("gone", name, flush=True)
        if now and now != before:
            print("changed" if same else "arrived", name, status, flush=True)


with contextlib.suppress(KeyboardInterrupt), chubby.Client() as client:
    workers = client.follow_tree("/demo/workers")
    old, new = chubby.Tree({}, {}, 0, False), workers.get()
    while True:
        report(old, new)
        old, new = new, workers.wait() or new
