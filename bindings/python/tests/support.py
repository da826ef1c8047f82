"""What the tests share: one real cell, and ways to wait for conditions and to run programs."""

import atexit
import contextlib
import functools
import os
import queue
import subprocess
import sys
import textwrap
import threading
import time
import unittest
from concurrent.futures import Future
from pathlib import Path

import chubby.testing

PROJECT = Path(__file__).resolve().parent.parent
CHECKOUT = PROJECT.parent.parent
PATIENCE = 30.0  # seconds; only a failing test waits this long


@functools.cache
def shared_cell():
    cell = chubby.testing.Cell()
    atexit.register(cell.close)
    return cell


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError("the condition did not come true")
        time.sleep(0.005)
    return result


def on_thread(function, *args):
    future = Future()

    def run():
        try:
            future.set_result(function(*args))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


class Program:
    """A running program whose output is read line by line."""

    def __init__(self, command, env, cwd=None):
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            command, env=env, cwd=cwd, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, text=True
        )
        self.lines = queue.Queue()
        self.reader = on_thread(self._read)

    def _read(self):
        with self.process.stdout:
            for line in self.process.stdout:
                self.lines.put(line.rstrip("\n"))
        self.lines.put(None)

    def line(self):
        return self.lines.get(timeout=PATIENCE)

    def finish(self):
        """Close its input, and return its exit status and the rest of its output."""
        self.process.stdin.close()
        output = "\n".join(iter(self.line, None))
        return self.process.wait(PATIENCE), output

    def kill(self):
        self.process.kill()
        self.process.wait()
        with contextlib.suppress(OSError):
            self.process.stdin.close()


class CellTest(unittest.TestCase):
    """Gives each test two sessions, `s` and `other`, and a path of its own."""

    def setUp(self):
        self.cell = self.make_cell()
        self.s, self.other = self.connect(), self.connect()
        self.path = "/" + self.id()

    def make_cell(self):
        return shared_cell()

    def connect(self, **options):
        session = self.cell.connect(**{"timeout": PATIENCE, **options})
        self.addCleanup(session.close)
        return session

    def wait_for_waiters(self, count):
        eventually(lambda: len(self.other.waiters(self.path)) == count)

    def start(self, *args):
        program = Program([sys.executable, *map(str, args)], {**os.environ, **self.cell.env})
        self.addCleanup(program.kill)
        return program

    def script(self, code):
        """Start a program that has the test's path as `path`."""
        return self.start(
            "-u", "-c", f"import chubby, os, sys\npath = {self.path!r}\n{textwrap.dedent(code)}"
        )


class OwnCellTest(CellTest):
    """For tests that stop the cell or use fixed paths."""

    def make_cell(self):
        cell = chubby.testing.Cell()
        self.addCleanup(cell.close)
        return cell
