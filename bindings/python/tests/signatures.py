"""What a type checker must see of both forms. `make lint` checks this file; nothing runs it.

Each `type: ignore` marks a mistake that must be found, since strict mode reports one that is not needed.
"""

from __future__ import annotations

from typing_extensions import assert_type

import chubby
import chubby.aio


def blocking(s: chubby.Session) -> None:
    assert_type(s.write("/a", b"", if_generation=1), chubby.Stat)
    assert_type(chubby.Session.exists(s, "/a"), bool)
    assert_type(s.list("/"), list[str])
    assert_type(s.holders("/a"), list[chubby.Request])
    assert_type(s.open("/a"), chubby.Handle)
    assert_type(s.open("/a").lock().acquire(timeout=1), chubby.Hold)
    with s.watch("/a") as watch, s.lock("/a") as hold:
        assert_type(watch, chubby.Watch)
        assert_type(hold.wait_valid(), bool)
    assert_type(s.follow_tree("/a").wait(1), chubby.Tree | None)
    assert_type(s.lock("/a").request().wait(1), chubby.Hold | None)
    for hold in chubby.Client().campaign("/a"):
        assert_type(hold, chubby.Hold)
    assert_type(chubby.Client().follow("/a"), chubby.Follower)
    assert_type(chubby.Client().lock("/a"), chubby.Lock)
    s.write("/a")  # type: ignore[call-arg]
    s.write("/a", b"", if_generation="1")  # type: ignore[arg-type]


async def awaited(s: chubby.aio.Session) -> None:
    assert_type(await s.write("/a", b"", if_generation=1), chubby.Stat)
    assert_type(await chubby.aio.Session.exists(s, "/a"), bool)
    assert_type(await s.list("/"), list[str])
    assert_type(s.open("/a"), chubby.aio.Opening[chubby.aio.Handle])
    assert_type(await (await s.open("/a")).lock().acquire(timeout=1), chubby.aio.Hold)
    async with s.watch("/a") as watch, s.lock("/a") as hold:
        assert_type(watch, chubby.aio.Watch)
        assert_type(await hold.wait_valid(), bool)
    s.mkdir("/a")  # type: ignore[unused-coroutine]
    await s.write("/a", b"", if_generation="1")  # type: ignore[arg-type]
