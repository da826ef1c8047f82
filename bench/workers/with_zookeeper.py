"""Times reads or locks through kazoo."""

import os

from kazoo.client import KazooClient  # type: ignore[import-not-found]
from timing import ADDRESS, OP, PATH, SIZE, repeat

# These are set under -tls: see bench/tls.go.
authority, identity = os.getenv("BENCH_AUTHORITY"), os.getenv("BENCH_IDENTITY")
session = KazooClient(
    ADDRESS, timeout=12, use_ssl=bool(authority), ca=authority, certfile=identity, keyfile=identity
)
session.start()
mutex = session.Lock(PATH)


def read() -> None:
    assert len(session.get(PATH)[0]) == SIZE


def lock() -> None:
    with mutex:
        pass


repeat({"read": read, "lock": lock}[OP])
session.stop()
