"""Holds the ctypes declarations against chubby.h."""

import ctypes
import os
import re
import shlex
import subprocess
import tempfile
import unittest

from chubby import _abi, _results, errors
from support import CHECKOUT

HEADER = CHECKOUT / "bindings" / "c" / "include" / "chubby.h"
TEXT = re.sub(r"/\*.*?\*/", "", HEADER.read_text(), flags=re.DOTALL)
OPAQUE = re.findall(r"typedef struct (\w+) \1;", TEXT)
SCALARS = {
    "int": ctypes.c_int,
    "size_t": ctypes.c_size_t,
    "int64_t": ctypes.c_int64,
    "uint8_t": ctypes.c_uint8,
    "uint32_t": ctypes.c_uint32,
    "uint64_t": ctypes.c_uint64,
    "chubby_descriptor": _abi.Descriptor,
    **dict.fromkeys(re.findall(r"typedef enum (\w+)", TEXT), ctypes.c_int),
}


def upper_snake(name):
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).upper()


STRUCTS = {
    "chubby_" + upper_snake(name).lower(): value
    for name, value in vars(_abi).items()
    if isinstance(value, type) and issubclass(value, ctypes.Structure)
}


def parse(declaration):
    """Return the base type, the number of stars and the name."""
    words = [word for word in re.findall(r"\w+", declaration) if word != "const"]
    return words[0], declaration.count("*"), words[-1]


def spellings(base, stars):
    """Return the ctypes types that may stand for a C type."""
    if stars == 0:
        return [None] if base == "void" else [{**SCALARS, **STRUCTS}[base]]
    if stars == 1 and base in OPAQUE:
        return [ctypes.c_void_p]
    if stars == 1 and base in ("void", "char"):
        return [ctypes.c_void_p, ctypes.c_char_p]
    return [ctypes.POINTER(each) for each in spellings(base, stars - 1)]


def evaluate(expressions):
    """Return what the C compiler makes of each expression."""
    lines = "".join(f'printf("%lld\\n", (long long)({each}));' for each in expressions)
    source = f'#include <stdio.h>\n#include "{HEADER}"\nint main(void) {{ {lines} }}'
    with tempfile.TemporaryDirectory() as folder:
        program, compiler = os.path.join(folder, "values"), shlex.split(os.environ.get("CC", "cc"))
        subprocess.run([*compiler, "-x", "c", "-o", program, "-"], input=source, text=True, check=True)
        return dict(zip(expressions, map(int, subprocess.check_output(program).split())))


class HeaderTest(unittest.TestCase):
    def test_functions(self):
        declared = dict(re.findall(r"CHUBBY_API ([\w *]+)\(([^)]*)\);", TEXT))
        prototypes = {parse(head)[2]: (head, arguments) for head, arguments in declared.items()}
        for name, (result, *types) in _abi.FUNCTIONS.items():
            with self.subTest(name):
                head, arguments = prototypes["chubby_" + name]
                self.assertIn(result, spellings(*parse(head)[:2]))
                arguments = [] if arguments == "void" else arguments.split(",")
                self.assertEqual(len(types), len(arguments))
                for ours, theirs in zip(types, arguments):
                    self.assertIn(ours, spellings(*parse(theirs)[:2]), theirs)

    def test_structs(self):
        bodies, layout = dict(re.findall(r"typedef struct (\w+) \{(.*?);\s*\}", TEXT, re.DOTALL)), {}
        self.assertEqual(set(bodies), set(STRUCTS))
        for name, struct in STRUCTS.items():
            fields = [parse(each) for each in bodies[name].split(";")]
            self.assertEqual([field for field, _ in struct._fields_], [field for _, _, field in fields])
            layout[f"sizeof({name})"] = ctypes.sizeof(struct)
            for (field, ours), (base, stars, _) in zip(struct._fields_, fields):
                self.assertIn(ours, spellings(base, stars), f"{name}.{field}")
                layout[f"offsetof({name}, {field})"] = getattr(struct, field).offset
        self.assertEqual(evaluate(list(layout)), layout)

    def test_constants(self):
        ours = {name: value for name, value in vars(_abi).items() if name.isupper() and type(value) is int}
        ours.update({upper_snake(kind.__name__): status for status, kind in errors._BY_STATUS.items()})
        ours.update({f"STATE_{state.name}": number for number, state in _results.STATES.items()})
        ours.update({f"EVENT_{kind.name}": number for number, kind in _results.EVENT_KINDS.items()})
        ours = {f"CHUBBY_{name}": value for name, value in {**ours, "INTERNAL": errors.Error.status}.items()}
        self.assertEqual(evaluate(list(ours)), ours)
        self.assertLessEqual(set(re.findall(r"(CHUBBY_\w+) = \d", TEXT)), set(ours))
