"""The tarball, run by the loader and the libraries of the oldest glibc that a release supports."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from harness import ROOT, SOURCE
from hosts import ELECTION, QEMU, HostTest, debian, package, release_compiler, run

LOADERS = {"amd64": "ld-linux-x86-64.so.2", "arm64": "ld-linux-aarch64.so.1"}


class Amd64(HostTest):
    arch = "amd64"
    launcher = ()

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        run("tar", "-xzf", package(f"*-linux-{cls.arch}.tar.gz"), "-C", cls.root, "--strip-components=1")
        cls.command = cls.root / "bin/chubby"

    def build(self, source, library="-lchubby", *flags):
        """Links a program so that the old loader starts it, and finds only the old libraries."""
        glibc, lib = Path(os.environ[f"SYSROOT_{self.arch}"], "lib64"), self.root / "lib"
        program = Path(self.scratch(), source.stem)
        run(
            *(*release_compiler(self.arch), *flags, f"-I{self.root}/include", source, "-o", program),
            *(f"-L{lib}", library, "-pthread", f"-Wl,--dynamic-linker={glibc / LOADERS[self.arch]}"),
            f"-Wl,--disable-new-dtags,-rpath={glibc}:{lib}",
        )
        return program

    def test_the_glibc_is_the_oldest(self):
        program = self.build(Path(__file__).with_name("glibc_version.c"))
        self.assertEqual(self.succeed(program), "2.28\n")

    def test_election(self):
        self.check_election(self.build(ELECTION))

    def test_fork(self):
        self.succeed(self.build(SOURCE / "tests/test_fork.c"), quiet=True)

    def test_fork_with_the_static_library(self):
        program = self.build(SOURCE / "tests/test_fork.c", "-l:libchubby.a", "-DCHUBBY_STATIC")
        self.succeed(program, quiet=True)

    def test_signals(self):
        self.succeed(self.build(SOURCE / "tests/test_signals.c"), quiet=True)

    def test_threads(self):
        self.succeed(self.build(SOURCE / "tests/test_threads.c"), quiet=True)


class Arm64(Amd64):
    arch = "arm64"
    launcher = (f"{debian(arch)}{QEMU}",)


class Check(unittest.TestCase):
    def test_a_program_that_needs_a_newer_glibc_is_refused(self):
        check = ROOT / "packaging/check-glibc.sh"
        with tempfile.TemporaryDirectory() as folder:
            source, program = Path(folder, "program.c"), Path(folder, "program")
            source.write_text("int memfd_create(); int main(void) { return memfd_create(); }")
            run(*release_compiler("amd64"), source, "-o", program)
            run(check, "2.27", program)
            refused = subprocess.run([check, "2.9", program], capture_output=True, text=True, check=False)
        self.assertEqual(refused.returncode, 1)
        self.assertIn("memfd_create@GLIBC_2.27", refused.stderr)
