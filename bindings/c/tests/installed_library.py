"""Installs into a temporary prefix and builds the election example there, as a user would."""

import os
import shlex
import shutil

from harness import BUILD, CC, ROOT, SOURCE, CellTest

CMAKE_LISTS = """
cmake_minimum_required(VERSION 3.13)
project(election C)
find_package(chubby REQUIRED)
add_executable(election election.c)
target_link_libraries(election chubby::chubby)
add_executable(election-static election.c)
target_link_libraries(election-static chubby::static)
"""


class Installed(CellTest):
    def setUp(self):
        super().setUp()
        self.prefix = self.folder / "prefix"
        make = os.environ.get("MAKE", "make")
        build = os.path.relpath(BUILD, ROOT)
        self.succeed(make, "-C", ROOT, "install", f"BUILD={build}", f"PREFIX={self.prefix}")
        self.source = shutil.copy(SOURCE / "examples/election.c", self.folder)

    def test_pkg_config(self):
        self.env["PKG_CONFIG_PATH"] = str(self.prefix / "lib/pkgconfig")
        self.env["LD_LIBRARY_PATH"] = str(self.prefix / "lib")
        flags = shlex.split(self.succeed("pkg-config", "--cflags", "--libs", "chubby"))
        self.succeed(*CC, self.source, *flags, "-o", self.folder / "election")
        self.check_election(self.folder / "election")

    def test_cmake(self):
        (self.folder / "CMakeLists.txt").write_text(CMAKE_LISTS)
        out = self.folder / "out"
        self.succeed("cmake", "-S", self.folder, "-B", out, f"-DCMAKE_PREFIX_PATH={self.prefix}")
        self.succeed("cmake", "--build", out)
        self.check_election(out / "election").kill()
        self.check_election(out / "election-static")
