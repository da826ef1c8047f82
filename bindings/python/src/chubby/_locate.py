"""Finds the library and the command: inside the installed package, or else in the checkout's build."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from .errors import Error

_PACKAGE = Path(__file__).resolve().parent


def library() -> str:
    """Return the path of the shared library. CHUBBY_LIBRARY overrides it."""
    name = "chubby.dll" if sys.platform == "win32" else "libchubby.so"
    return os.environ.get("CHUBBY_LIBRARY") or _find("lib", name)


def command() -> str:
    """Return the path of the chubby command."""
    return _find("bin", "chubby.exe" if sys.platform == "win32" else "chubby")


def _find(folder: str, name: str) -> str:
    for root in (_PACKAGE, _PACKAGE.parent.parent.parent.parent / "build"):
        if (root / folder / name).is_file():
            return str(root / folder / name)
    raise Error(f"{name} is not in {_PACKAGE / folder}: install the wheel, or run make in the checkout")
