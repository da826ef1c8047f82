"""Times one kind of call through chubby.aio."""

import asyncio

from timing import ADDRESS, CACHE, DATA, OP, PATH, SIZE, STEP_DATA, batches

import chubby.aio


async def measure(session: chubby.aio.Session) -> None:
    async def connect() -> None:
        async with chubby.aio.connect(ADDRESS):
            pass

    async def lock() -> None:
        async with session.lock(PATH):
            pass

    async def write() -> None:
        await session.write(PATH, DATA)

    async def read() -> None:
        assert len(await session.read(PATH)) == SIZE

    async def transaction() -> None:
        async with session.transaction() as steps:
            for i in range(SIZE):
                steps.write(f"{PATH}/{i}", STEP_DATA)

    async def listing() -> None:
        assert len(await session.list(PATH)) == SIZE

    async def watch() -> None:
        await write()
        assert (await events.__anext__()).kind == "changed"

    if OP == "watch":
        events = await session.watch(PATH)
    call = {"fetch": read, "list": listing}.get(OP) or locals()[OP]
    for batch in batches():
        for _ in batch:
            await call()


async def main() -> None:
    async with chubby.aio.connect(ADDRESS, cache=CACHE) as session:
        await measure(session)


asyncio.run(main())
