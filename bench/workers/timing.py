"""The arguments and the timing loop of the Python workers, as bench/job.go describes them."""

import sys
import time
from collections.abc import Callable, Iterator

OP, ADDRESS, PATH = sys.argv[1:4]
SIZE, BATCH, SECONDS = int(sys.argv[4]), int(sys.argv[5]), float(sys.argv[6])
DATA = b"x" * SIZE
STEP_DATA = b"x" * 100
CACHE = OP not in ("fetch", "list")


def batches() -> Iterator[range]:
    """Yield batches until the time is up, then print how long the caller took over each."""
    yield range(BATCH)
    took: list[int] = []
    end = time.monotonic() + SECONDS
    while not took or time.monotonic() < end:
        began = time.perf_counter_ns()
        yield range(BATCH)
        took.append((time.perf_counter_ns() - began) // BATCH)
    print(*took, sep="\n")


def repeat(call: Callable[[], object]) -> None:
    for batch in batches():
        for _ in batch:
            call()
