"""What is particular to Python in a Client: callbacks, loops and forks."""

import asyncio
import pickle
import queue
import random
import unittest
import weakref

import chubby
import chubby.aio
from chubby import _tree
from support import PATIENCE, CellTest, OwnCellTest, eventually, on_thread


class ClientTest(CellTest):
    def setUp(self):
        super().setUp()
        self.c = self.cell.client(timeout=PATIENCE)
        self.addCleanup(self.c.close)

    def test_callbacks_go_on_after_an_expiry_and_an_exception(self):
        heard, heard_first = queue.Queue(), []

        def on_change(followed):
            if followed.data is None and heard_first:
                return  # that it was stale, on a slow machine
            heard.put(followed.data)
            if followed.data is None:
                heard_first.append(True)
                raise ValueError("a bug of the program's")

        with self.assertLogs("chubby"):
            self.c.follow(self.path, on_change=on_change)
            self.assertIsNone(heard.get(timeout=PATIENCE))
            old = self.c.session
            self.assertIs(self.c.session, old)
            self.cell.expire(self.c)
            self.other.write(self.path, "new")
            self.assertEqual(heard.get(timeout=PATIENCE), b"new")
        self.assertEqual((old.state, self.c.session.state), ("expired", "safe"))

    def test_a_sessions_callback_hears_that_its_value_is_stale_for_good(self):
        heard = []
        self.s.follow(self.path, on_change=lambda followed: heard.append(followed.stale))
        eventually(lambda: heard[-1:] == [False])
        self.cell.expire(self.s)
        eventually(lambda: heard[-1])

    def test_a_coroutine_function_is_refused_as_a_callback(self):
        async def callback(_):
            pass

        self.assertRaisesRegex(TypeError, "chubby.aio", self.c.follow, self.path, on_change=callback)
        self.assertRaisesRegex(TypeError, "chubby.aio", self.s.on_state, callback)
        with self.assertLogs("chubby") as logs:
            self.c.follow(self.path, on_change=lambda value: callback(value))
            eventually(lambda: logs.output)
        self.assertIn("chubby.aio", logs.output[0])

    def test_every_thread_that_waits_gets_the_change(self):
        follower = self.c.follow(self.path)
        self.assertIsNone(follower.wait(0))
        cursor = follower._cursor
        waits = [on_thread(follower._wait, cursor, float("inf")) for _ in range(3)]
        self.other.write(self.path, "new")
        self.assertEqual([each.result(PATIENCE)[1].data for each in waits], [b"new"] * 3)

    def test_closing_a_follower_ends_no_other(self):
        def change(data):
            self.other.write(self.path, data)
            hold.set_note(data)

        hold = self.other.lock(self.path).acquire()
        for follow in self.c.follow, self.c.follow_lock, self.c.follow_tree, self.s.follow:
            change("old")
            heard, heard_by_closed = [], []
            kept = follow(self.path, on_change=heard.append)
            with follow(self.path, on_change=heard_by_closed.append) as closed:
                waiting = on_thread(closed.wait)
                eventually(lambda: len(closed._waits) == 2)
            closed.close()
            self.assertRaises(chubby.Closed, waiting.result, PATIENCE)
            self.assertRaises(chubby.Closed, closed.get)
            with follow(self.path) as third:
                change("new")
                new = kept.wait(PATIENCE)
                self.assertEqual(third.wait(PATIENCE), new)  # one's wait takes nothing from another's
            eventually(lambda: new in heard)  # noqa: B023
            self.assertNotIn(new, heard_by_closed)
            kept.close()
            self.assertRaises(chubby.Closed, kept._copy.get)

    def test_closing_an_asyncio_follower_ends_only_its_waits(self):
        async def main():
            async with chubby.aio.Client(self.cell.address, timeout=PATIENCE) as c:
                closed, kept = await asyncio.gather(c.follow(self.path), c.follow(self.path))
                ended, goes_on = asyncio.create_task(closed.wait()), asyncio.create_task(kept.wait())
                await asyncio.sleep(0)
                await closed.close()
                with self.assertRaises(chubby.Closed):
                    await ended
                await c.write(self.path, "new")
                self.assertEqual((await goes_on).data, b"new")

        asyncio.run(asyncio.wait_for(main(), PATIENCE))

    def test_leaving_a_campaigns_loop_frees_the_lock(self):
        holds = []
        for hold in self.c.campaign(self.path):
            self.assertFalse(any(each.valid for each in holds))
            holds.append(hold)
            if len(holds) == 1:
                self.cell.expire(self.c)
            elif len(holds) == 3:
                break
        self.assertEqual(self.c.holders(self.path), [])
        self.assertEqual(len({hold.token for hold in holds}), 3)

    def test_closing_a_campaign_ends_its_loop(self):
        campaign = self.c.campaign(self.path)
        with self.other.lock(self.path):
            terms = on_thread(list, campaign)
            self.wait_for_waiters(1)
            campaign.close()
            self.assertEqual(terms.result(PATIENCE), [])

    def test_a_with_block_cancels_a_request_but_leaves_its_hold(self):
        lock = self.c.lock(self.path)
        with lock.request() as granted, lock.request() as waiting:
            hold = granted.wait()
            self.assertIs(granted.wait(0), hold)
        self.assertRaises(chubby.Cancelled, waiting.wait)
        self.assertTrue(hold.valid)
        lock.release()
        self.assertEqual(self.c.holders(self.path), [])

    def test_a_tree_is_never_torn_and_an_old_one_never_changes(self):
        def put(number):
            with self.other.transaction() as t:
                t.write(f"{self.path}/cert", str(number))
                t.write(f"{self.path}/key", str(number))

        put(0)
        follower = self.c.follow_tree(self.path)
        first = follower.get()
        writer = on_thread(lambda: [put(number) for number in range(1, 51)])
        while follower.files[f"{self.path}/key"] != b"50":
            for tree in follower.get(), self.c.read_tree(self.path):
                self.assertEqual(len(set(tree.files.values())), 1)
        writer.result(PATIENCE)
        self.assertEqual(list(first.files.values()), [b"0", b"0"])
        self.assertEqual(pickle.loads(pickle.dumps(follower.get())), self.c.read_tree(self.path))

    def test_a_module_level_client_works_in_forked_children(self):
        self.s.write(self.path, "old")
        program = self.script(
            """
            import queue
            c, heard = chubby.Client(timeout=30), queue.SimpleQueue()
            config = c.follow(path, on_change=lambda value: heard.put((os.getpid(), value.data)))
            tree, lock = c.follow_tree(path), c.lock(path + "-lock")
            listing, hold, parent = c.register(path + "-listed"), c.lock(path).acquire(), c.id
            heard.get()
            for generation in range(2):
                if child := os.fork():
                    assert os.waitpid(child, 0)[1] == 0
                    break
                assert not hold.valid and not listing.listed
                listing.close()
                with lock:
                    c.write(path, str(generation))
                while heard.get() != (os.getpid(), b"%d" % generation):
                    pass
                while tree.files[path] != b"%d" % generation:
                    tree.wait()
                assert c.id != parent and c.session.id == c.id
            if generation == 0:
                print(hold.valid, c.exists(path + "-listed"), c.id == parent)
            """
        )
        self.assertEqual(program.finish(), (0, "True True True"))

    def test_a_pools_workers_close_their_sessions(self):
        program = self.script(
            """
            import multiprocessing
            c = chubby.Client(witness=False, lease=60)
            worker = multiprocessing.get_context("fork").Process(target=c.lock(path).acquire)
            worker.start()
            worker.join()
            print(worker.exitcode, c.holders(path))
            """
        )
        self.assertEqual(program.finish(), (0, "0 []"))

    def test_an_asyncio_client_serves_one_loop_after_another(self):
        c, heard = chubby.aio.Client(self.cell.address, timeout=PATIENCE), []

        async def on_change(followed):
            heard.append(followed.data)

        async def write(data):
            await c.write(self.path, data)
            while data not in heard:  # noqa: ASYNC110 (an Event belongs to one loop)
                await asyncio.sleep(0.005)

        async def first():
            await c.follow(self.path, on_change=on_change)
            await write(b"first")

        async def second():
            async with c:
                await write(b"second")
                async with c.campaign(self.path) as campaign:
                    async for hold in campaign:
                        self.assertEqual((await c.holders(self.path))[0].token, hold.token)
                        break
                self.assertEqual(await (await c.session).holders(self.path), [])

        for main in first, second:
            asyncio.run(asyncio.wait_for(main(), PATIENCE))


class OutageTest(OwnCellTest):
    def test_one_call_has_its_own_timeout(self):
        with self.cell.paused():
            self.assertRaises(chubby.Transient, self.s.read, "/f", timeout=0.05)
            self.assertRaises(chubby.OutcomeUnknown, self.other.write, "/f", "x", timeout=0.05)
        self.assertRaises(chubby.InvalidArgument, self.s.list, "/", timeout=0)

    def test_a_follower_that_is_dropped_is_freed_and_leaves_its_copy(self):
        self.s.write(self.path, "value")
        dropped = weakref.ref(self.s.follow(self.path))
        self.assertIsNone(dropped())
        self.s.follow(self.path).close()
        with self.cell.paused():
            self.assertEqual(self.s.follow(self.path, timeout=0.05).data, b"value")

    def test_callbacks_hear_of_an_outage_and_of_its_end(self):
        c, heard, heard_by_task = self.cell.client(lease=1), [], []
        c.follow_lock("/l", on_change=lambda value: heard.append(value.stale))

        async def main():
            async with chubby.aio.Client(self.cell.address, lease=1) as a:
                await a.follow_tree("/t", on_change=lambda value: heard_by_task.append(value.stale))
                await asyncio.to_thread(outage)

        def await_both(stale):
            eventually(lambda: heard[-1:] == heard_by_task[-1:] == [stale])

        def outage():
            await_both(False)
            with self.cell.paused():
                await_both(True)
            await_both(False)

        asyncio.run(main())

    def test_a_program_starts_and_forks_in_an_outage(self):
        self.s.write(self.path, "value")
        with self.cell.paused():
            program = self.script(
                """
                import logging, queue
                logging.basicConfig(format="%(levelname)s")
                c, heard = chubby.Client(), queue.SimpleQueue()
                config = c.follow(path, on_change=heard.put, timeout=0.1)
                tree = c.follow_tree("/none", timeout=0.1)
                listing = c.register("/listed", "here", timeout=0.1)
                child = os.fork()
                try:
                    print(config.data)
                except chubby.Unavailable:
                    assert config.stale and config.wait(0.01) is None and heard.empty() and not listing.listed
                    os.write(1, b"no value\\n")
                assert heard.get().data == config.data == b"value" and not tree.wait().files
                if child:
                    assert os.waitpid(child, 0)[1] == 0
                    input()
                """
            )
            self.assertEqual([program.line() for _ in range(5)], ["WARNING"] * 3 + ["no value"] * 2)
        eventually(lambda: self.s.exists("/listed"))
        print(file=program.process.stdin, flush=True)
        self.assertEqual(program.finish(), (0, ""))

    def test_a_child_that_is_forked_in_an_outage_has_the_parents_value(self):
        program = self.script(
            """
            c = chubby.Client(timeout=30)
            config = c.follow(path)
            c.write(path, "at the fork")
            while config._copy._fetch().data is None:  # unlike get, it remembers nothing
                pass
            print("following")
            input()
            if os.fork() == 0:
                print(config.data, config.stale)
                while config.data != b"later":
                    config.wait(0.05)
                print(config.stale)
                os._exit(0)
            os.wait()
            """
        )
        self.assertEqual(program.line(), "following")
        with self.cell.paused():
            print(file=program.process.stdin, flush=True)
            self.assertEqual(program.line(), "b'at the fork' True")
        self.s.write(self.path, "later")
        self.assertEqual(program.finish(), (0, "False"))

    def test_a_kill_9_unlists_a_registration_and_passes_on_the_lock(self):
        program = self.script(
            """
            c = chubby.Client()
            c.register(path)
            for hold in c.campaign(path):
                print("primary")
                input()
            """
        )
        self.assertEqual(program.line(), "primary")
        with self.s.lock(self.path).request() as request:
            program.kill()
            self.assertTrue(request.wait(PATIENCE).valid)
        eventually(lambda: not self.s.exists(self.path))


class LayersTest(unittest.TestCase):
    def test_they_equal_a_dict_and_stay_few(self):
        chance, model, layers = random.Random(1), {}, _tree.Layers((), 0)
        for step in range(3000):
            change = {
                str(chance.randrange(500)): chance.choice([None, step]) for _ in range(chance.randrange(4))
            }
            old, old_model, layers = layers, model, layers.changed(change)
            model = {key: value for key, value in {**model, **change}.items() if value is not None}
            self.assertEqual(len(layers), len(model))
            self.assertLessEqual(len(layers._layers), 10)
            if step % 50 == 0:
                self.assertEqual((list(layers.items()), dict(old)), (sorted(model.items()), old_model))
