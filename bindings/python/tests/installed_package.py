"""Installs the package as users do, and uses it outside the checkout."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
import zipfile
from pathlib import Path

from support import CHECKOUT, PROJECT, Program

ENV = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "CHUBBY", "MAKE"))}

FIXTURE_TESTS = """
import chubby

def test_session(chubby_cell, chubby_session):
    hold = chubby_session.lock("/a").acquire()
    with chubby.connect() as found:
        assert found.check(hold.sequencer) == hold.token
        found.write("/a", "x")
    chubby_cell.expire(chubby_session)
    assert hold.lost

def test_each_test_has_a_fresh_cell(chubby_session):
    assert not chubby_session.exists("/a")
"""


class InstalledTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="chubby installed ")
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.bin = self.folder / "venv" / "bin"

    def run_command(self, *command, **env):
        result = subprocess.run(command, cwd=self.folder, env={**ENV, **env}, capture_output=True, text=True)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return result.stdout

    def make_wheel(self, *arguments):
        self.run_command("make", "-C", CHECKOUT, *arguments, f"WHEEL_DIR={self.folder}")
        (wheel,) = self.folder.glob("*.whl")
        return wheel

    def install(self, *what):
        self.run_command(sys.executable, "-m", "venv", "venv")
        self.run_command(self.bin / "python", "-m", "pip", "install", "--no-index", "--no-cache-dir", *what)

    def start(self, *command, **env):
        program = Program(command, {**ENV, **env}, self.folder)
        self.addCleanup(program.kill)
        return program

    def hold_an_election(self):
        socket = self.folder / "socket"
        dev = self.start(self.bin / "chubby", "dev", "--json", "--exit-with-stdin", "--socket", socket)
        self.addCleanup(dev.finish)
        cell = json.loads(next(line for line in iter(dev.line, None) if line.startswith("{")))["cell"]
        election = self.folder / "election.py"
        election.write_bytes((PROJECT / "examples" / "election.py").read_bytes())
        a = self.start(self.bin / "python", election, "a", "a:1", CHUBBY_CELL=cell)
        self.assertRegex(a.line(), "^a: primary")
        b = self.start(self.bin / "python", election, "b", "b:2", CHUBBY_CELL=cell)
        self.assertEqual(b.line(), "b: following a:1")
        a.kill()
        self.assertRegex(b.line(), "^b: primary")
        self.assertIn(
            "b:2", self.run_command(self.bin / "chubby", "holders", "/demo/primary", CHUBBY_CELL=cell)
        )

    def test_wheel(self):
        self.install(self.make_wheel("wheel"))
        self.hold_an_election()

        (self.folder / "test_fixture.py").write_text(FIXTURE_TESTS)
        (packages,) = self.folder.glob("venv/lib/python*/site-packages")
        self.assertTrue((packages / "chubby" / "py.typed").exists())
        self.assertIn("2 passed", self.run_command("pytest", "test_fixture.py", PYTHONPATH=str(packages)))

    def test_git_url(self):
        self.install(f"git+{CHECKOUT.as_uri()}#subdirectory=bindings/python")
        self.hold_an_election()

    def test_windows_wheel_from_prebuilt_files(self):
        with tempfile.TemporaryDirectory() as prebuilt:
            library, command = Path(prebuilt, "a.dll"), Path(prebuilt, "b.exe")
            library.write_bytes(b"library")
            command.write_bytes(b"command")
            files = f"WINDOWS_LIBRARY={library}", f"WINDOWS_COMMAND={command}"
            wheel = self.make_wheel("wheel-windows", "VERSION=1.2.0-rc1-3-gabc", *files)
        self.assertEqual(wheel.name, "chubby-1.2.0rc1+3.gabc-py3-none-win_amd64.whl")
        with zipfile.ZipFile(wheel) as archive:
            self.assertEqual(archive.read("chubby/lib/chubby.dll"), b"library")
            self.assertEqual(archive.read("chubby/bin/chubby.exe"), b"command")
