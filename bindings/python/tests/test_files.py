import gc
import os
import sys
from pathlib import PurePosixPath

import chubby
from support import PATIENCE, CellTest, eventually, on_thread


class FileTest(CellTest):
    def test_contents_come_back_exactly_from_the_cell_and_from_the_cache(self):
        for data in (b"", b"a\0b\xff", os.urandom(4096), os.urandom(4097), os.urandom(1 << 20), b"short"):
            stat = self.other.write(self.path, data)
            self.assertEqual((stat.size, stat.is_dir, stat.ephemeral), (len(data), False, False))
            for _ in range(3):
                self.assertEqual(self.s.read(self.path), data)
                self.assertEqual(self.s.read_with_stat(self.path), (data, stat))
                self.assertEqual(self.s.stat(self.path), stat)

    def test_a_repeated_read_is_a_cache_hit(self):
        self.s.write(self.path, "x")
        eventually(lambda: self.s.read(self.path) == chubby._cache.read(self.s._handle, self.path))

    def test_text_buffers_and_path_objects(self):
        for data in ("é", bytearray("é".encode()), memoryview("é".encode())):
            self.s.write(PurePosixPath(self.path) / "名前", data)
            self.assertEqual(self.s.read(self.path + "/名前"), "é".encode())

    def test_threads_do_not_see_each_others_cached_reads(self):
        def read(name):
            return {self.s.read(f"{self.path}/{name}") for _ in range(5000)}

        self.addCleanup(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(1e-6)
        for name in "abcd":
            self.s.write(f"{self.path}/{name}", name * 50)
        for name, seen in [(name, on_thread(read, name)) for name in "abcd"]:
            self.assertEqual(seen.result(PATIENCE), {name.encode() * 50})

    def test_absence(self):
        for _ in range(3):
            self.assertFalse(self.s.exists(self.path))
            self.assertRaisesRegex(chubby.NotFound, "test_absence", self.s.read, self.path)
            self.assertRaises(chubby.NotFound, self.s.stat, self.path)
        self.other.write(self.path, "")
        self.assertTrue(self.s.exists(self.path))

    def test_generations(self):
        first = self.s.write(self.path, "a", if_generation=0)
        self.assertRaises(chubby.Conflict, self.s.write, self.path, "b", if_generation=0)
        self.s.write(self.path, "c", if_generation=first.generation)
        self.assertRaises(chubby.Conflict, self.s.delete, self.path, if_generation=first.generation)
        self.assertEqual(self.s.read(self.path), b"c")

    def test_directories(self):
        self.s.mkdir(self.path + "/b")
        self.s.write(self.path + "/a", "")
        self.assertEqual((self.s.list(self.path), self.s.list(self.path + "/b")), (["a", "b"], []))
        self.assertRaises(chubby.NotEmpty, self.s.delete, self.path)
        self.s.delete(self.path, recursive=True)
        self.assertFalse(self.s.exists(self.path))

    def test_acl(self):
        self.s.mkdir(self.path)
        admin = self.s.acl(self.path).admin
        self.s.set_acl(self.path, read=["alice@*", "bob"], write=[])
        self.assertEqual(self.s.acl(self.path), (["alice@*", "bob"], [], admin))


class HandleTest(CellTest):
    def test_an_ephemeral_file_goes_with_its_handle(self):
        with self.s.create(self.path, "starting", ephemeral=True) as handle:
            stat = handle.write("ready")
            self.assertEqual(handle.read_with_stat(), (b"ready", stat))
            self.assertEqual((stat.ephemeral, stat.instance), (True, handle.instance))
            self.assertRaises(chubby.AlreadyExists, self.other.create, self.path)
        self.assertFalse(self.other.exists(self.path))
        handle.close()
        self.assertRaises(chubby.Closed, handle.read)

    def test_a_handle_is_bound_to_its_instance(self):
        old = self.s.create(self.path, "old", ephemeral=True)
        self.other.create(self.path, "new", ephemeral=True, replace=True)
        self.assertRaises(chubby.NotFound, old.write, "late")
        self.assertRaises(chubby.NotFound, old.lock().acquire)
        old.close()
        with self.s.open(self.path) as new, new.lock(note="n") as hold:
            self.assertEqual(new.read(), b"new")
            self.assertEqual(self.other.check(hold.sequencer, path=self.path), hold.token)

    def test_garbage_collection_closes_and_releases_nothing(self):
        session = chubby.connect(self.cell.address)
        session.create(self.path, ephemeral=True)
        session.lock(self.path).acquire()
        self.addCleanup(self.other.expire_session, session.id)
        del session
        gc.collect()
        self.assertRaises(chubby.LockBusy, self.other.lock(self.path, timeout=0.1).acquire)
        self.assertTrue(self.other.exists(self.path))


class TransactionTest(CellTest):
    def test_steps_apply_together(self):
        stat = self.s.write(self.path + "/a", "1")
        with self.s.transaction() as t:
            t.check(self.path + "/a", if_generation=stat.generation)
            t.write(self.path + "/b", b"2\0" * 500)
            t.delete(self.path + "/a")
            gc.collect()
            self.assertEqual(self.other.list(self.path), ["a"])
        self.assertEqual(self.other.list(self.path), ["b"])
        self.assertEqual(self.other.read_with_stat(self.path + "/b"), (b"2\0" * 500, t.results[1]))
        self.assertRaises(chubby.Closed, t.write, self.path, "late")

    def test_a_failed_check_or_an_exception_applies_nothing(self):
        with self.assertRaises(chubby.Conflict), self.s.transaction() as t:
            t.write(self.path, "x")
            t.check("/", if_generation=0)
        with self.assertRaises(KeyError), self.s.transaction() as t:
            t.write(self.path, "x")
            raise KeyError
        self.assertFalse(self.s.exists(self.path))

    def test_every_sequencer_guards(self):
        with self.s.lock(self.path) as stale:
            pass
        with self.s.lock(self.path) as hold:
            good, bad = hold.sequencer, stale.sequencer
            for whole, step in ((bad, None), (None, bad), (bad, good), (good, bad)):
                with self.assertRaises(chubby.StaleSequencer), self.s.transaction(sequencer=whole) as t:
                    t.write(self.path, "x", sequencer=step)
            self.assertFalse(self.s.exists(self.path))
            with self.s.transaction(sequencer=good) as t:
                t.write(self.path, "x", sequencer=good)
        self.assertEqual(t.results, [self.s.stat(self.path)])


class WatchTest(CellTest):
    def test_events(self):
        self.s.mkdir(self.path)
        child = self.path + "/a"
        with self.s.watch(self.path) as watch:
            self.assertIsNone(watch.get(0))
            self.assertIsNone(watch.get(0.05))
            instance = self.other.write(child, "1").instance
            self.assertEqual(watch.get(PATIENCE), ("created", child, instance))
            self.other.write(child, "2")
            self.assertEqual(next(watch), ("changed", child, instance))
            self.other.delete(child)
            self.assertEqual(f"{watch.get(PATIENCE).kind}", "deleted")

    def test_recursive(self):
        self.s.write(self.path + "/a/b/c", "")
        watch = self.s.watch(self.path, recursive=True)
        self.other.write(self.path + "/a/b/c", "")
        self.assertEqual(watch.get(PATIENCE).path, self.path + "/a/b/c")

    def test_closing_ends_iteration_and_expiry_raises(self):
        closed, expired = self.s.watch(self.path), self.other.watch(self.path)
        ended, raised = on_thread(list, closed), on_thread(list, expired)
        closed.close()
        self.assertEqual(ended.result(PATIENCE), [])
        self.cell.expire(self.other)
        self.assertIsInstance(raised.exception(PATIENCE), chubby.SessionExpired)

    def test_follow(self):
        with self.s.follow(self.path) as follower:
            self.assertEqual(follower.get(), (None, None, False))
            stat = self.other.write(self.path, "1")
            eventually(lambda: follower.get() == (b"1", stat, False))
            self.assertEqual(self.s.follow(self.path).data, b"1")
        self.assertRaises(chubby.Closed, follower.get)
        self.assertEqual(self.s.follow(self.path).data, b"1")
