import asyncio
import threading
import unittest
from unittest import mock

import chubby
import chubby.aio
from support import PATIENCE, shared_cell


async def soon(awaitable):
    return await asyncio.wait_for(awaitable, PATIENCE)


class AioTest(unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self):
        asyncio.get_running_loop().slow_callback_duration = PATIENCE
        self.cell, self.path = shared_cell(), "/" + self.id()
        self.s = await asyncio.create_task(chubby.aio.connect(self.cell.address, timeout=PATIENCE))
        self.addAsyncCleanup(self.s.close)

    async def wait_for_waiters(self, count):
        async def poll():
            while len(await self.s.waiters(self.path)) != count:
                pass

        await soon(poll())

    async def test_cancelling_one_wait_leaves_the_hold_that_another_has_got(self):
        first = await self.s.lock(self.path).acquire()
        request = await self.s.lock(self.path).request()

        async def wait_and_cancel_the_other(other):
            hold = await request.wait()
            waits[other].cancel()
            return hold

        waits = [asyncio.create_task(wait_and_cancel_the_other(other)) for other in (1, 0)]
        await self.wait_for_waiters(1)
        await first.release()
        results = await soon(asyncio.gather(*waits, return_exceptions=True))
        (hold,) = [each for each in results if isinstance(each, chubby.aio.Hold)]
        self.assertEqual([each.token for each in await self.s.holders(self.path)], [hold.token])
        self.assertTrue(hold.valid)

    async def test_files(self):
        s, file = self.s, self.path + "/file"
        await s.mkdir(self.path)
        async with s.create(file, "1", ephemeral=True) as handle, handle.lock() as hold:
            stat = await handle.write("2", sequencer=hold.sequencer)
            self.assertEqual([await s.read(file), await s.read(file), await handle.read()], [b"2"] * 3)
            self.assertEqual((await s.read_with_stat(file), await s.stat(file)), ((b"2", stat), stat))
        self.assertFalse(await s.exists(file))
        async with s.transaction() as t:
            t.write(file, "3", if_generation=0)
        with self.assertRaises(chubby.Conflict):
            await s.write(file, "4", if_generation=0)
        async with s.follow(file) as follower:
            self.assertEqual((await s.list(self.path), follower.data), (["file"], b"3"))

    async def test_many_waiters_need_no_threads_and_go_in_order(self):
        lock, tokens, threads = self.s.lock(self.path), [], set(threading.enumerate())

        async def work():
            async with lock as hold:
                tokens.append(hold.token)
                await asyncio.sleep(0)
                self.assertEqual((hold.valid, tokens[-1]), (True, hold.token))

        async with lock:
            tasks = asyncio.gather(*(work() for _ in range(300)))
            await self.wait_for_waiters(300)
            self.assertLessEqual(set(threading.enumerate()), threads)
        await soon(tasks)
        self.assertEqual((len(tokens), tokens), (300, sorted(tokens)))

    async def test_cancelling_leaves_no_waiter(self):
        async with self.s.lock(self.path):
            waiter = asyncio.create_task(self.s.lock(self.path).acquire())
            await self.wait_for_waiters(1)
            waiter.cancel()
            await asyncio.wait([waiter])
            self.assertEqual(await self.s.waiters(self.path), [])
        self.assertEqual(await self.s.holders(self.path), [])

    async def test_cancelling_gives_back_a_grant_that_the_task_has_not_seen(self):
        with self.cell.connect() as other:
            first = other.lock(self.path).acquire()
            waiter = asyncio.create_task(self.s.lock(self.path).acquire())
            await self.wait_for_waiters(1)
            first.release()  # the loop does not run from here to the cancel
            self.assertEqual(other.holders(self.path)[0].session, self.s.id)
            waiter.cancel()
            await asyncio.wait([waiter])
        self.assertEqual(await self.s.holders(self.path), [])

    async def test_cancelling_at_any_moment_leaves_no_lock_or_file(self):
        async def work():
            async with self.s.lock(self.path), self.s.create(self.path, ephemeral=True):
                await asyncio.Event().wait()

        for turns in range(0, 300, 5):
            task = asyncio.create_task(work())
            for _ in range(turns):
                await asyncio.sleep(0)
            task.cancel()
            await soon(asyncio.wait([task]))
            self.assertTrue(task.cancelled())
            async with self.s.lock(self.path, timeout=PATIENCE):
                self.assertFalse(await self.s.exists(self.path))

    async def test_watch(self):
        async with self.s.watch(self.path) as watch:
            self.assertIsNone(await watch.get(0.01))
            cancelled = asyncio.create_task(watch.get())
            readers = asyncio.gather(watch.get(), watch.get())
            await asyncio.sleep(0)
            cancelled.cancel()
            await self.s.write(self.path, "")
            await self.s.delete(self.path)
            self.assertEqual({event.kind for event in await soon(readers)}, {"created", "deleted"})

    async def test_closing_wakes_every_task(self):
        async def events(watch):
            return [event async for event in watch]

        hold, watch = await self.s.lock(self.path).acquire(), await self.s.watch("/quiet")
        first = asyncio.create_task(events(watch))
        waits = events(await self.s.watch("/quiet")), hold.wait_invalid(), self.s.lock(self.path).acquire()
        tasks = asyncio.gather(*waits, return_exceptions=True)
        await self.wait_for_waiters(1)
        await watch.close()
        self.assertEqual(await soon(first), [])
        await soon(asyncio.gather(self.s.close(), self.s.close()))
        seen, invalid, error = await soon(tasks)
        self.assertEqual((seen, invalid, type(error), self.s.state), ([], True, chubby.Closed, "closed"))

    async def test_a_callback_may_sleep_and_close(self):
        seen = asyncio.Queue()

        @self.s.on_state
        async def react(state):
            await asyncio.sleep(0.01)
            await self.s.close()
            seen.put_nowait(state)

        with self.assertRaises(chubby.LockLost):
            async with self.s.lock(self.path):
                self.cell.expire(self.s)
        self.assertEqual([await soon(seen.get()), await soon(seen.get())], ["expired", "closed"])

    async def test_another_loop_is_refused(self):
        with self.assertRaisesRegex(RuntimeError, "another event loop"):
            await asyncio.to_thread(asyncio.run, self.s.write(self.path, ""))
        self.assertFalse(await self.s.exists(self.path))

    async def test_a_failed_connect(self):
        with self.assertRaises(chubby.Unavailable):
            await chubby.aio.connect(self.cell.address + "-missing", timeout=0.05)
        async with chubby.aio.connect(self.cell.address) as session:
            self.assertEqual(session.state, "safe")


class NoticesByThreadTest(AioTest):
    """The same, with notices carried as on Windows."""

    def setUp(self):
        patch = mock.patch("chubby._pump.sys", platform="win32")
        patch.start()
        self.addCleanup(patch.stop)
