import os
import threading
import time
from datetime import datetime, timedelta, timezone

import chubby
from support import PATIENCE, CellTest, on_thread


class LockTest(CellTest):
    def test_hold(self):
        with self.s.lock(self.path, note=b"a\0b") as hold:
            self.assertEqual((hold.valid, hold.lost), (True, False))
            self.assertEqual(
                (hold.wait_valid(0), hold.wait_invalid(0), hold.wait_invalid(0.01)), (True, False, False)
            )
            (holder,) = self.other.holders(self.path)
            self.assertEqual((holder.note, holder.token, holder.pid), (b"a\0b", hold.token, os.getpid()))
            self.assertEqual((holder.session, holder.principal), (self.s.id, self.s.principal))
            self.assertLess(abs(datetime.now(timezone.utc) - holder.since), timedelta(hours=1))
            hold.set_note("ready")
            self.assertEqual(self.other.holders(self.path)[0].note, b"ready")
            self.assertEqual(repr(hold), f"<Hold {self.path!r} token={hold.token} valid>")
        self.assertEqual((hold.valid, hold.wait_invalid(), hold.wait_valid()), (False, True, False))
        self.assertEqual(self.other.holders(self.path), [])
        hold.release()

    def test_a_busy_lock_leaves_no_waiter(self):
        self.other.lock(self.path).acquire()
        for timeout in (0, 1e-9, 0.05):
            self.assertRaises(chubby.LockBusy, self.s.lock(self.path, timeout=timeout).acquire)
            self.assertRaises(TimeoutError, self.s.lock(self.path).acquire, timeout=timeout)
        self.assertEqual(self.s.waiters(self.path), [])

    def test_a_wait_outlasts_the_sessions_timeout(self):
        first = self.other.lock(self.path).acquire()
        second = on_thread(self.connect(timeout=1).lock(self.path, note="next").acquire)
        self.wait_for_waiters(1)
        time.sleep(1.1)
        self.assertEqual(
            [(each.note, each.token) for each in self.other.waiters(self.path)], [(b"next", None)]
        )
        first.release()
        self.assertGreater(second.result(PATIENCE).token, first.token)

    def test_shared_and_limited(self):
        for path, options in ((self.path + "/shared", {"shared": True}), (self.path, {"limit": 2})):
            lock = self.s.lock(path, timeout=0, **options)
            first, second = lock.acquire(), lock.acquire()
            self.assertEqual(self.s.check(second.sequencer), second.token)
            self.assertIsNone(self.s.check(first.sequencer, exclusive=True))
        self.assertRaises(chubby.LockBusy, lock.acquire)

    def test_sequencers(self):
        with self.s.lock(self.path) as hold:
            self.assertEqual(
                self.other.check(hold.sequencer + "\n", path=self.path, exclusive=True), hold.token
            )
            self.assertIsNone(self.other.check(hold.sequencer, path="/elsewhere"))
            self.other.write(self.path, "in time", sequencer=hold.sequencer)
        self.assertIsNone(self.other.check(hold.sequencer))
        self.assertRaises(chubby.StaleSequencer, self.s.write, self.path, "late", sequencer=hold.sequencer)
        self.assertRaises(chubby.StaleSequencer, self.s.delete, self.path, sequencer=hold.sequencer)

    def test_lock_delay(self):
        self.s.lock(self.path, lock_delay=60).acquire()
        self.cell.expire(self.s)
        self.assertRaises(chubby.LockBusy, self.other.lock(self.path, timeout=0.2).acquire)

    def test_leaving_the_block_after_a_loss_raises(self):
        for lose in (lambda s: self.other.force_release(self.path), self.cell.expire, chubby.Session.close):
            session = self.connect(lease=2)
            with self.assertRaises(chubby.LockLost), session.lock(self.path) as hold:
                lose(session)
                self.assertTrue(hold.wait_invalid(PATIENCE))
            self.assertTrue(hold.lost)

    def test_a_loss_hides_no_other_exception(self):
        with self.assertRaises(KeyError), self.s.lock(self.path) as hold:
            self.assertEqual(self.other.force_release(self.path), 1)
            hold.wait_invalid(PATIENCE)
            raise KeyError


class SharedObjectTest(CellTest):
    def test_threads_exclude_each_other(self):
        lock, inside, tokens = self.s.lock(self.path), threading.Lock(), []

        def work():
            for _ in range(20):
                with lock as hold:
                    self.assertTrue(inside.acquire(blocking=False) and hold.valid)
                    tokens.append(hold.token)
                    time.sleep(0)
                    inside.release()

        for worker in [on_thread(work) for _ in range(6)]:
            worker.result(PATIENCE)
        self.assertEqual((len(tokens), tokens), (120, sorted(set(tokens))))

    def test_another_thread_may_release(self):
        lock = self.s.lock(self.path)
        hold = lock.acquire()
        on_thread(lock.release).result(PATIENCE)
        self.assertFalse(hold.valid)
        self.assertRaises(RuntimeError, lock.release)

    def test_a_thread_that_lost_the_lock_does_not_release_its_successor(self):
        lock = self.s.lock(self.path)
        with self.assertRaises(chubby.LockLost), lock:
            self.other.force_release(self.path)
            successor = on_thread(lock.acquire).result(PATIENCE)
        self.assertTrue(successor.valid)

    def test_a_block_that_released_early_does_not_release_its_successor(self):
        lock = self.s.lock(self.path)
        with lock as hold:
            hold.release()
            successor = on_thread(lock.acquire).result(PATIENCE)
        self.assertTrue(successor.valid)

    def test_each_sharer_releases_its_own_hold(self):
        lock = self.s.lock(self.path, shared=True)
        earlier = on_thread(lock.acquire).result(PATIENCE)
        mine = lock.acquire()
        later = on_thread(lock.acquire).result(PATIENCE)
        lock.release()
        self.assertEqual((earlier.valid, mine.valid, later.valid), (True, False, True))

    def test_a_block_may_release_and_acquire_again(self):
        lock = self.s.lock(self.path)
        with lock:
            lock.release()
            lock.acquire()
        self.assertEqual(self.s.holders(self.path), [])
