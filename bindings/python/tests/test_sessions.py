"""States, callbacks, interrupts, and cells that vanish."""

import os
import queue
import signal
import sys
import time
import unittest

import chubby
import chubby.testing
from support import PATIENCE, CellTest, OwnCellTest, eventually, on_thread


class StateTest(CellTest):
    def test_credentials_are_enough(self):
        with chubby.connect(credentials=self.cell.credentials, cache=False, witness=False) as session:
            session.write(self.path, "x")
        self.assertEqual((self.s.read(self.path), session.state), (b"x", "closed"))
        self.assertRaises(chubby.Closed, session.read, self.path)

    def test_a_callback_may_fail_call_and_close(self):
        seen = queue.Queue()
        self.s.on_state(lambda state: 1 / 0)

        @self.s.on_state
        def react(state):
            try:
                self.s.read(self.path)
            except chubby.Error as error:
                self.s.close()
                seen.put((state, type(error)))

        with self.assertLogs("chubby") as logs:
            self.cell.expire(self.s)
            self.assertEqual(seen.get(timeout=PATIENCE), ("expired", chubby.SessionExpired))
            self.assertEqual(seen.get(timeout=PATIENCE), ("closed", chubby.Closed))
        self.assertIn("ZeroDivisionError", logs.output[0])


class OutageTest(OwnCellTest):
    def test_jeopardy_passes_while_a_callback_sleeps(self):
        session, seen = self.connect(lease=1), queue.Queue()
        hold, follower = session.lock(self.path).acquire(), session.follow(self.path)
        self.other.write(self.path, "config")
        eventually(lambda: follower.data)

        @session.on_state
        def sleep_for_two_leases(state):
            if state == "jeopardy":
                session.write(self.path + "-callback", "called")
                time.sleep(2)
            seen.put(state)

        with self.cell.paused():
            self.assertTrue(hold.wait_invalid(PATIENCE))
            eventually(lambda: session.state == "jeopardy" and follower.stale)
            self.assertEqual((hold.lost, session.follow(self.path).data), (False, b"config"))
        self.assertEqual([seen.get(timeout=PATIENCE) for _ in range(2)], ["jeopardy", "safe"])
        self.assertTrue(hold.wait_valid(PATIENCE))
        self.assertEqual(self.other.check(hold.sequencer), hold.token)
        self.assertEqual(self.other.read(self.path + "-callback"), b"called")

    def test_calls_end_when_the_cell_vanishes_and_when_another_thread_closes(self):
        session = self.connect(lease=1, timeout=1)
        hold, watch = session.lock(self.path).acquire(), session.watch("/quiet")

        def write_on():
            while True:
                session.write(self.path, "x")

        writers = [on_thread(write_on) for _ in range(4)]
        waiter, reader = on_thread(session.lock(self.path).acquire), on_thread(list, watch)
        self.wait_for_waiters(1)
        self.s.close()
        self.other.close()
        os.kill(self.cell.pid, signal.SIGKILL)
        for writer in writers:
            self.assertIsInstance(writer.exception(PATIENCE), (chubby.Unavailable, chubby.OutcomeUnknown))
        self.assertTrue(hold.wait_invalid(PATIENCE))
        self.assertRaises(chubby.Unavailable, chubby.connect, self.cell.address, timeout=0.1)
        for closer in [on_thread(session.close) for _ in range(2)]:
            closer.result(PATIENCE)
        self.assertIsInstance(waiter.exception(PATIENCE), chubby.Closed)
        self.assertIsNone(reader.exception(PATIENCE))


class InterruptTest(CellTest):
    def test_ctrl_c_ends_each_kind_of_wait_and_leaves_no_waiter(self):
        hold = self.other.lock(self.path).acquire()
        program = self.script("""
            import signal, threading
            signal.signal(signal.SIGINT, signal.default_int_handler)
            s = chubby.connect()
            try:
                s.lock(path).acquire()
            except KeyboardInterrupt:
                print(len(s.waiters(path)), "waiters")
            for wait in (s.watch("/quiet").get, s.lock(path + "/own").acquire().wait_invalid):
                try:
                    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
                    wait()
                except KeyboardInterrupt:
                    print("interrupted")
            sys.stdin.read()
        """)
        self.wait_for_waiters(1)
        program.process.send_signal(signal.SIGINT)
        self.assertEqual([program.line() for _ in range(3)], ["0 waiters", "interrupted", "interrupted"])
        hold.release()
        self.assertEqual(self.other.holders(self.path), [])
        self.assertEqual(program.finish(), (0, ""))

    def test_a_handler_may_call_the_session_and_the_wait_goes_on(self):
        first = self.other.lock(self.path).acquire()

        def handle(*_):
            self.s.write(self.path, "handled")
            first.release()

        self.addCleanup(signal.signal, signal.SIGUSR1, signal.signal(signal.SIGUSR1, handle))
        on_thread(lambda: (self.wait_for_waiters(1), os.kill(os.getpid(), signal.SIGUSR1)))
        with self.s.lock(self.path, timeout=PATIENCE):
            self.assertEqual(self.s.read(self.path), b"handled")

    def test_an_interrupt_at_any_line_of_an_acquire_leaves_no_grant(self):
        """Raises KeyboardInterrupt at the first line that is run, then at the second, and so on."""
        lock = self.s.lock(self.path, timeout=PATIENCE)
        for lines in range(1, 1000):
            sys.settrace(interrupt_after(lines))
            try:
                lock.acquire()
                break
            except KeyboardInterrupt:
                self.assertEqual(self.s.holders(self.path), [], f"after {lines} lines")
            finally:
                sys.settrace(None)
        self.assertGreater(lines, 20)
        self.assertEqual(len(self.s.holders(self.path)), 1)


def interrupt_after(lines):
    def trace(frame, event, _):
        nonlocal lines
        lines -= event == "line"
        if lines == 0:
            raise KeyboardInterrupt
        return trace

    return trace


class ThrowawayCellTest(unittest.TestCase):
    def test_close_deletes_the_data_of_a_killed_cell(self):
        with chubby.testing.Cell() as cell:
            data = os.path.dirname(cell.credentials)
            self.assertIn("dev1", os.listdir(data))
            os.kill(cell.pid, signal.SIGKILL)
        self.assertFalse(os.path.exists(data))
