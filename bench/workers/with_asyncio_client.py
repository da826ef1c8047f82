"""Times one kind of call through a chubby.aio.Client."""

import asyncio
import itertools

from timing import ADDRESS, DATA, OP, PATH, SIZE, STEP_DATA, batches

import chubby.aio

CHILD = f"{PATH}/0"
NAME = OP.removeprefix("client-").replace("-", "_")


async def measure(c: chubby.aio.Client) -> None:
    async def first_call() -> None:
        async with chubby.aio.Client(ADDRESS) as brief:
            await brief.holders(PATH)

    async def read() -> None:
        assert len(await c.read(PATH)) == SIZE

    async def request() -> None:
        await (await (await c.lock(PATH).request()).wait()).release()

    async def cancel() -> None:
        (await c.lock(PATH).request()).cancel()
        assert not await c.waiters(PATH)

    async def linger() -> None:
        async with c.lock(PATH, linger=True) as hold:
            assert hold.remaining > 0

    async def register() -> None:
        await (await c.register(CHILD, DATA)).close()

    async def set_registration() -> None:
        await opened.set(DATA)

    async def sequential() -> None:
        await (await c.create(CHILD, DATA, ephemeral=True, sequential=True)).close()

    async def tree() -> None:
        assert len((await c.read_tree(PATH)).files) == SIZE

    async def check_tree() -> None:
        async with c.transaction() as steps:
            steps.check_tree(PATH, if_revision=opened.revision)

    async def follow() -> None:
        assert await c.write(PATH, DATA) == (await opened.wait()).stat

    async def follow_lock() -> None:
        await hold.set_note(note := b"%d" % next(numbers))
        assert (await opened.wait()).holders[0].note == note

    async def follow_tree() -> None:
        assert await c.write(CHILD, STEP_DATA) == (await opened.wait()).stats[CHILD]

    if NAME in ("follow_lock", "cancel"):
        hold, numbers = await c.lock(PATH).acquire(), itertools.count()
    if NAME.startswith("follow"):
        opened = await getattr(c, NAME)(PATH)
    elif NAME in ("set", "check_tree"):
        opened = await (c.register(CHILD) if NAME == "set" else c.read_tree(PATH))
    others = {"open": first_call, "set": set_registration, "campaign": c.campaign(PATH).next}
    call = others.get(NAME) or locals()[NAME]
    for batch in batches():
        for _ in batch:
            await call()


async def main() -> None:
    async with chubby.aio.Client(ADDRESS) as c:
        await measure(c)


asyncio.run(main())
