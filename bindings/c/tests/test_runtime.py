"""The library writes to Go's signal table only if it knows the layout."""

import subprocess
import tempfile
import unittest
from pathlib import Path

from harness import CC, ROOT, SOURCE

CHANGES = "NONE", "ADDED_FIELD", "SWAPPED_FIELDS", "MOVED_ENTRIES", "SHARED_FLAG", "LOST_FLAG", "OTHER_NAME"


class SignalTable(unittest.TestCase):
    def test_an_unknown_table_is_left_alone_and_connect_says_why(self):
        compiler = [
            *CC,
            "-I",
            SOURCE / "include",
            "-I",
            ROOT / "cabi",
            '-DCHUBBY_VERSION="0"',
            '-DCHUBBY_LAYOUT=""',
            "-DCHUBBY_STATIC",
        ]
        sources = [each for each in (SOURCE / "src").glob("*.c") if each.name != "windows.c"]
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([*compiler, "-c", *sources], cwd=folder, check=True)
            program, objects = Path(folder, "program"), list(Path(folder).glob("*.o"))
            for change in CHANGES:
                with self.subTest(change):
                    runtime = f"-DCHANGE={change}", SOURCE / "tests/other_runtime.c"
                    subprocess.run([*compiler, *runtime, *objects, "-pthread", "-o", program], check=True)
                    subprocess.run([program], check=True)
