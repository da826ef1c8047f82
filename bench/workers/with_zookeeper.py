"""Times reads or locks through kazoo."""

from kazoo.client import KazooClient  # type: ignore[import-not-found]
from timing import ADDRESS, OP, PATH, SIZE, repeat

session = KazooClient(ADDRESS, timeout=12)
session.start()
mutex = session.Lock(PATH)


def read() -> None:
    assert len(session.get(PATH)[0]) == SIZE


def lock() -> None:
    with mutex:
        pass


repeat({"read": read, "lock": lock}[OP])
session.stop()
