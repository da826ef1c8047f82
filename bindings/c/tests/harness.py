"""A test case with a development cell of its own, and ways to run programs on it."""

import json
import os
import queue
import re
import shlex
import subprocess
import tempfile
import threading
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
SOURCE = ROOT / "bindings" / "c"
BUILD = Path(os.environ.get("BUILD", ROOT / "build"))
CC = shlex.split(os.environ.get("CC", "cc"))
PATIENCE_S = 180


class Program:
    """A running program whose lines of output can be awaited."""

    def __init__(self, command, env):
        self.process = subprocess.Popen(
            command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.lines = queue.Queue()
        self.reader = threading.Thread(target=self.read)
        self.reader.start()

    def read(self):
        for line in self.process.stdout:
            self.lines.put(line.rstrip("\n"))
        self.lines.put(None)

    def expect(self, pattern):
        """Skips to the next line that matches, and returns the match."""
        while (line := self.lines.get(timeout=PATIENCE_S)) is not None:
            if match := re.fullmatch(pattern, line):
                return match
        raise AssertionError(f"{self.process.args} ended without printing {pattern!r}")

    def kill(self):
        with self.process:
            self.process.kill()
            self.reader.join()


class CellTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="chubby-c-")
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("CHUBBY_")}
        self.cell = self.start(
            *(BUILD / "bin/chubby", "dev", "--json", "--exit-with-stdin"),
            *("--data", self.folder / "data", "--socket", self.folder / "socket"),
        )
        self.env["CHUBBY_CELL"] = json.loads(self.cell.expect("{.*}")[0])["cell"]

    def start(self, *command):
        program = Program(command, self.env)
        self.addCleanup(program.kill)
        return program

    def succeed(self, *command, quiet=False):
        """Runs a program to its end, and returns its output."""
        done = subprocess.run(
            command, env=self.env, capture_output=True, text=True, timeout=PATIENCE_S, check=False
        )
        self.assertEqual(done.returncode, 0, f"{command}\n{done.stdout}{done.stderr}")
        if quiet:
            self.assertEqual(done.stdout + done.stderr, "")
        return done.stdout

    def chubby(self, *arguments):
        return self.succeed(BUILD / "bin/chubby", *arguments)

    def check_election(self, election):
        first = self.start(election, "a", "192.0.2.1:1")
        token = int(first.expect(r"a: primary, token (\d+)")[1])
        second = self.start(election, "b", "192.0.2.2:2")
        second.expect("b: following 192.0.2.1:1")
        first.kill()
        self.assertGreater(int(second.expect(r"b: primary, token (\d+)")[1]), token)
        self.assertIn("192.0.2.2:2", self.chubby("holders", "/demo/primary"))
        return second
