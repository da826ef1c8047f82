"""Loads libchubby."""

from __future__ import annotations

import ctypes
from typing import Any

from . import _abi, _locate
from .errors import Error


class Library:
    """The functions of libchubby, without their prefix.

    The library is loaded when one is first used, so a process that only imports the package can
    fork freely.
    """

    def __init__(self, loader: type[ctypes.CDLL]) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        if name not in _abi.FUNCTIONS:
            raise AttributeError(name)
        path = _locate.library()
        try:
            library = self._loader(path)
            functions = {each: library["chubby_" + each] for each in _abi.FUNCTIONS}
        except (OSError, AttributeError) as cause:
            raise Error(f"cannot use {path} as the Chubby library: {cause}") from cause
        for each, function in functions.items():
            function.restype, *function.argtypes = _abi.FUNCTIONS[each]
        vars(self).update(functions)
        return functions[name]


# A thread that gives up the GIL while another is busy takes milliseconds to get it back. So a call
# that cannot block goes through `lib`, which keeps the GIL, and only a wait goes through `waiting_lib`.
lib = Library(ctypes.PyDLL)
waiting_lib = Library(ctypes.CDLL)
