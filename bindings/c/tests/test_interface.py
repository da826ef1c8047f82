"""Holds the libraries and the protocol against the header."""

import re
import subprocess
import unittest

from harness import BUILD, ROOT, SOURCE

HEADER = (SOURCE / "include/chubby.h").read_text()
DECLARED = set(re.findall(r"^CHUBBY_API [^(]*\b(chubby_\w+)\(", HEADER, re.MULTILINE))


def defined_symbols(*arguments):
    listing = subprocess.check_output(["nm", "--defined-only", *arguments], text=True)
    return set(re.findall(r"^\w+ [^A] (\S+)$", listing, re.MULTILINE))


class Interface(unittest.TestCase):
    def test_the_shared_library_exports_the_header(self):
        self.assertEqual(
            defined_symbols("--dynamic", BUILD / "lib/libchubby.so"),
            {f"{name}@@CHUBBY_1" for name in DECLARED} | {"chubby_private_runtime@@CHUBBY_PRIVATE"},
        )

    def test_the_static_library_exports_the_header(self):
        self.assertEqual(defined_symbols("--extern-only", BUILD / "lib/libchubby.a"), DECLARED)

    def test_the_soname(self):
        dynamic = subprocess.check_output(["readelf", "-d", BUILD / "lib/libchubby.so"], text=True)
        self.assertRegex(dynamic, r"SONAME.*\[libchubby\.so\.1\]")

    def test_statuses_have_the_numbers_of_the_protocol(self):
        protocol = (ROOT / "internal/wire/command.proto").read_text()
        codes = re.findall(r"(\w+) = (\d+);", re.search(r"enum Code {[^}]*", protocol)[0])
        enum = re.search(r"enum chubby_status {[^}]*", HEADER)[0]
        statuses = re.findall(r"CHUBBY_(\w+) = (\d+)", enum)
        self.assertEqual([s for s in statuses if int(s[1]) < 100], codes)
