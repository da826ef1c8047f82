import inspect
import math
import os
import pickle
import subprocess
import sys
import unittest

import chubby
import chubby.aio
from support import CellTest


class ArgumentTest(CellTest):
    def test_bad_values_are_refused_by_name_and_change_nothing(self):
        s, path = self.s, self.path
        watch, hold = s.watch(path), s.lock(path).acquire()
        cases = [
            ("NUL", lambda: s.write(path + "\0tail", "")),
            ("NUL", lambda: s.read("/\0")),
            ("NUL", lambda: s.lock(path + "\0")),
            ("NUL", lambda: s.check(hold.sequencer + "\0tail")),
            ("NUL", lambda: s.set_acl("/", read=["*\0"])),
            ("NUL", lambda: chubby.connect(self.cell.address + "\0")),
            ("NUL", lambda: chubby.connect(credentials=self.cell.credentials + "\0")),
            ("cell is empty", lambda: chubby.connect("", credentials=self.cell.credentials)),
            ("credentials is empty", lambda: chubby.connect(self.cell.address, credentials="")),
            ("UTF-8", lambda: s.read("/\udcff")),
            ("UTF-8", lambda: s.write(path, "\udcff")),
            ("relative", lambda: s.read("relative")),
            ("sequencer is empty", lambda: s.write(path, "", sequencer="")),
            ("sequencer is empty", lambda: s.delete(path, sequencer="\n")),
            ("sequencer is empty", lambda: s.transaction(sequencer="")),
            ("sequencer is empty", lambda: s.check("")),
            ("if_generation", lambda: s.write(path, "", if_generation=-1)),
            ("if_generation", lambda: s.write(path, "", if_generation=1 << 64)),
            ("limit", lambda: s.lock(path, limit=0)),
            ("lock_delay", lambda: s.lock(path, lock_delay=-1)),
            ("lease", lambda: chubby.connect(self.cell.address, lease=0)),
            ("timeout", lambda: chubby.connect(self.cell.address, timeout=0)),
        ]
        for bad in (-1, -0.0001, math.nan, -math.inf):
            for wait in (watch.get, hold.wait_invalid, s.lock(path).acquire):
                cases.append(("timeout", lambda wait=wait, bad=bad: wait(timeout=bad)))
        for word, call in cases:
            with self.subTest(word):
                self.assertRaisesRegex(chubby.InvalidArgument, word, call)
        self.assertFalse(s.exists(path))

    def test_wrong_types(self):
        s, path = self.s, self.path
        for word, call in [
            ("path", lambda: s.read(b"/a")),
            ("path", lambda: s.list(None)),
            ("data", lambda: s.write(path, 5)),
            ("data", lambda: s.create(path, None)),
            ("note", lambda: s.lock(path, note=[1])),
            ("timeout", lambda: s.lock(path, timeout="5")),
            ("if_generation", lambda: s.write(path, "", if_generation=1.0)),
            ("if_generation", lambda: s.write(path, "", if_generation=False)),
            ("sequencer", lambda: s.check(None)),
            ("read", lambda: s.set_acl(path, read="alice")),
            ("callback", lambda: s.on_state(None)),
            ("cannot be pickled", lambda: pickle.dumps(s)),
        ]:
            with self.subTest(word):
                self.assertRaisesRegex(TypeError, word, call)

    def test_huge_timeouts_do_not_wrap_around(self):
        for timeout in (math.inf, 2**64, 10**400):
            with self.connect(timeout=timeout).lock(self.path, timeout=timeout) as hold:
                self.assertTrue(hold.valid)

    def test_a_session_outlives_a_limit(self):
        self.assertRaises(chubby.LimitExceeded, self.s.write, self.path, bytes((1 << 20) + 1))
        self.assertEqual(self.s.write(self.path, "ok").size, 2)

    def test_values_can_be_pickled(self):
        watch = self.s.watch(self.path)
        values = [self.s.write(self.path, ""), next(watch), self.s.state, self.s.acl("/")]
        self.assertEqual(pickle.loads(pickle.dumps(values)), values)


class PackageTest(unittest.TestCase):
    def test_errors_can_be_pickled(self):
        for status, kind in chubby.errors._BY_STATUS.items():
            error = pickle.loads(pickle.dumps(chubby.errors.from_status(status, "why")))
            self.assertEqual((type(error), str(error)), (getattr(chubby, kind.__name__), "why"))

    def test_both_forms_have_the_same_documented_calls(self):
        for name in set(chubby.aio.__all__) - {"Opening", "connect"}:
            ours, theirs = getattr(chubby, name), getattr(chubby.aio, name)
            public = [each for each in dir(ours) if not each.startswith("_")]
            self.assertEqual(public, [each for each in dir(theirs) if not each.startswith("_")])
            for each in (each for each in public if callable(getattr(ours, each))):
                methods = getattr(ours, each), getattr(theirs, each)
                self.assertTrue(all(method.__doc__ for method in methods), each)
                self.assertEqual(*(inspect.signature(method).parameters for method in methods))
        self.assertEqual(*(inspect.signature(form.connect).parameters for form in (chubby, chubby.aio)))

    def test_the_library_is_loaded_on_first_use_from_where_the_environment_says(self):
        code = "import chubby; print('imported'); chubby.connect()"
        env = {**os.environ, "CHUBBY_LIBRARY": "/missing/libchubby.so"}
        result = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
        self.assertEqual(result.stdout, "imported\n")
        self.assertIn("Error: cannot use /missing/libchubby.so", result.stderr)
