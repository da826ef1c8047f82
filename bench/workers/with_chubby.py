"""Times one kind of call through the Python package."""

import threading

from timing import ADDRESS, CACHE, DATA, OP, PATH, SIZE, STEP_DATA, repeat

import chubby


def connect() -> None:
    chubby.connect(ADDRESS).close()


def lock() -> None:
    with session.lock(PATH):
        pass


def write() -> None:
    session.write(PATH, DATA)


def read() -> None:
    assert len(session.read(PATH)) == SIZE


def transaction() -> None:
    with session.transaction() as steps:
        for i in range(SIZE):
            steps.write(f"{PATH}/{i}", STEP_DATA)


def listing() -> None:
    assert len(session.list(PATH)) == SIZE


def watch() -> None:
    write()
    assert next(events).kind == "changed"


def spin() -> None:
    while True:
        pass


with chubby.connect(ADDRESS, cache=CACHE) as session:
    if OP == "watch":
        events = session.watch(PATH)
    if OP == "busy-read":
        threading.Thread(target=spin, daemon=True).start()
    calls = {"fetch": read, "busy-read": read, "list": listing}
    repeat(calls.get(OP) or globals()[OP])
