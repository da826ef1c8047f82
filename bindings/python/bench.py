"""Measures the Python client against a throwaway cell of three replicas, and prints medians."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import statistics
import threading
import time
import timeit
from collections.abc import Awaitable, Callable, Iterator

import chubby
import chubby.aio
import chubby.testing

VALUE = b"x" * 100
ROUNDS = 15
READS_A_ROUND = 50_000
CHANGES_A_ROUND = 100


def report(name: str, rounds: list[float], calls: int) -> None:
    print(f"{name:<44}{statistics.median(rounds) / calls * 1e6:10.2f} us", flush=True)


def measure(name: str, call: Callable[[], object], calls: int, timer: Callable[[], float]) -> None:
    report(name, timeit.repeat(call, timer=timer, repeat=ROUNDS, number=calls), calls)


async def measure_awaited(name: str, call: Callable[[], Awaitable[object]], calls: int) -> None:
    rounds = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        for _ in range(calls):
            await call()
        rounds.append(time.perf_counter() - start)
    report(name, rounds, calls)


@contextlib.contextmanager
def busy_thread() -> Iterator[None]:
    stop = threading.Event()

    def spin() -> None:
        while not stop.is_set():
            pass

    thread = threading.Thread(target=spin)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def blocking(session: chubby.Session) -> None:
    read = functools.partial(session.read, "/bench/file")

    def cycle() -> None:
        with session.lock("/bench/lock"):
            pass

    clock = time.perf_counter
    measure("write", lambda: session.write("/bench/file", VALUE), CHANGES_A_ROUND, clock)
    measure("lock and release", cycle, CHANGES_A_ROUND, clock)
    measure("cached read", read, READS_A_ROUND, clock)
    with busy_thread():  # which has the interpreter for half of the elapsed time
        measure("cached read beside a busy thread, elapsed", read, READS_A_ROUND, clock)
        measure("cached read beside a busy thread, own time", read, READS_A_ROUND, time.thread_time)


async def awaited(address: str) -> None:
    async with chubby.aio.connect(address) as session:

        async def cycle() -> None:
            async with session.lock("/bench/lock"):
                pass

        await measure_awaited("asyncio write", lambda: session.write("/bench/file", VALUE), CHANGES_A_ROUND)
        await measure_awaited("asyncio lock and release", cycle, CHANGES_A_ROUND)
        await measure_awaited("asyncio cached read", lambda: session.read("/bench/file"), READS_A_ROUND)


if __name__ == "__main__":
    with chubby.testing.Cell(replicas=3) as cell:
        with cell.connect() as session:
            blocking(session)
        asyncio.run(awaited(cell.address))
