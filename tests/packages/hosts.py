"""The packages that `make test-packages` has built, and the old hosts to try them on."""

import json
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

from harness import SOURCE, CellTest

MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}
PACKAGES = Path(os.environ["PACKAGES_DIR"])
QEMU = "/usr/bin/qemu-aarch64-static"
ELECTION = SOURCE / "examples/election.c"


def package(pattern):
    (found,) = PACKAGES.glob(pattern)
    return found


def debian(arch):
    return Path(f"{os.environ['DEBIAN']}-{arch}")


def release_compiler(arch):
    return shlex.split(os.environ[f"CC_{arch}"])


def run(*command):
    """Runs a program of this host, and returns its output."""
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise AssertionError(f"{command} gave {done.returncode}\n{done.stdout}{done.stderr}")
    return done.stdout


class HostTest(CellTest):
    """A test whose programs, and whose cell on loopback, run on another kind of host."""

    arch: str
    launcher: tuple  # what to put before a command, to run it there
    command: str  # where chubby is there

    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory(prefix="chubby-packages-")
        cls.addClassCleanup(folder.cleanup)
        cls.root = Path(folder.name)

    def scratch(self):
        """Makes a folder, and returns its name on that host."""
        return tempfile.mkdtemp(dir=self.root)

    def setUp(self):
        # QEMU 7 allocates through GLib, whose own allocator can hang in the child of a fork.
        self.env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root", "G_SLICE": "always-malloc"}
        folder = self.scratch()
        self.cell = self.start(
            *(self.command, "dev", "--json", "--exit-with-stdin"),
            *("--data", f"{folder}/data", "--socket", f"{folder}/socket"),
        )
        ready = json.loads(self.cell.expect("{.*}")[0])
        self.env["CHUBBY_CELL"], self.credentials = ready["cell"], ready["credentials"]

    def start(self, *command):
        return super().start(*self.launcher, *command)

    def succeed(self, *command, quiet=False):
        return super().succeed(*self.launcher, *command, quiet=quiet)

    def chubby(self, *arguments):
        return self.succeed(self.command, *arguments)


class DebianTest(HostTest):
    """Its host is a copy of a Debian 11, with the tests' programs and the packages in /work."""

    command = "/usr/bin/chubby"

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        run("cp", "-aT", "--reflink=auto", debian(cls.arch), cls.root)
        run("mount", "-t", "proc", "proc", cls.root / "proc")
        cls.addClassCleanup(run, "umount", cls.root / "proc")
        deb, wheel = package(f"*_{cls.arch}.deb"), package(f"*_{MACHINES[cls.arch]}.whl")
        script = Path(__file__).with_name("lock_and_fork.py")
        run("install", "-D", "-t", cls.root / "work", deb, wheel, script, ELECTION)
        cls.deb, cls.wheel = f"/work/{deb.name}", f"/work/{wheel.name}"
        cls.launcher = ("chroot", cls.root, *([QEMU] if cls.arch == "arm64" else []))

    def scratch(self):
        return "/tmp/" + Path(tempfile.mkdtemp(dir=self.root / "tmp")).name

    def check_python(self, python):
        """Runs the program through the local socket, and then over TLS."""
        expected = f"{MACHINES[self.arch]} glibc 2.31\n"
        self.assertEqual(self.succeed(python, "/work/lock_and_fork.py"), expected)
        del self.env["CHUBBY_CELL"]
        self.env["CHUBBY_CREDENTIALS"] = self.credentials
        self.assertEqual(self.succeed(python, "/work/lock_and_fork.py"), expected)
