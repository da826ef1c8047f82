"""Checks arguments and turns them into C values, which ctypes would truncate or wrap in silence."""

from __future__ import annotations

import math
import numbers
import operator
import os
from collections.abc import Iterable
from ctypes import Array, c_char_p, sizeof
from pathlib import PurePosixPath
from typing import Union

from . import _abi
from .errors import InvalidArgument

Path = Union[str, PurePosixPath]
Data = Union[bytes, bytearray, memoryview, str]
FileName = Union[str, "os.PathLike[str]"]

_CENTURY_SECONDS = 100 * 365 * 86400
_CHANGE_OPTIONS_BYTES = sizeof(_abi.ChangeOptions)


def _wrong_type(name: str, wanted: str, value: object) -> TypeError:
    return TypeError(f"{name} must be {wanted}, not {type(value).__name__}")


def _utf8(name: str, value: str) -> bytes:
    try:
        return value.encode()
    except UnicodeEncodeError as cause:
        raise InvalidArgument(f"{name} cannot be encoded as UTF-8: {cause}") from None


def text(name: str, value: str) -> bytes:
    if not isinstance(value, str):
        raise _wrong_type(name, "a str", value)
    if "\0" in value:
        raise InvalidArgument(f"{name} must not contain a NUL character: {value[:200]!r}")
    return _utf8(name, value)


def path(value: Path) -> bytes:
    return text("path", str(value) if isinstance(value, PurePosixPath) else value)


def file_name(name: str, value: FileName | None) -> bytes | None:
    if value is None:
        return None
    if not isinstance(value, (str, os.PathLike)):
        raise _wrong_type(name, "a str or a path", value)
    encoded = os.fsencode(value)
    if 0 in encoded:
        raise InvalidArgument(f"{name} must not contain a NUL character: {value!r}")
    return encoded


def data(name: str, value: Data) -> bytes:
    if isinstance(value, (bytes, bytearray, memoryview)):
        return bytes(value)
    if isinstance(value, str):
        return _utf8(name, value)
    raise _wrong_type(name, "bytes or a str", value)


def sequencer(value: str) -> bytes:
    encoded = text("sequencer", value)
    if not encoded.strip():
        raise InvalidArgument("sequencer is empty: pass a hold's sequencer")
    return encoded


def integer(name: str, value: int, least: int = 0, bits: int = 64) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise _wrong_type(name, "an int", value)
    if not least <= operator.index(value) < 1 << bits:
        raise InvalidArgument(f"{name} must be at least {least} and below 2**{bits}, not {value}")
    return operator.index(value)


def milliseconds(name: str, seconds: float) -> int:
    """Round up: the library gives 0 a meaning of its own, which a very short time must not get."""
    if isinstance(seconds, bool) or not isinstance(seconds, (int, float, numbers.Real)):
        raise _wrong_type(name, "a number of seconds", seconds)
    if not seconds >= 0:  # true of NaN too
        raise InvalidArgument(f"{name} must be 0 or more seconds, not {seconds}")
    return math.ceil(min(seconds, _CENTURY_SECONDS) * 1000)


def positive_milliseconds(name: str, seconds: float) -> int:
    if result := milliseconds(name, seconds):
        return result
    raise InvalidArgument(f"{name} must be more than 0 seconds")


def wait_milliseconds(timeout: float | None) -> int:
    return _abi.FOREVER if timeout is None else milliseconds("timeout", timeout)


def call_milliseconds(timeout: float | None) -> int:
    """For a call that asks the cell. The library takes 0 for the session's timeout."""
    return 0 if timeout is None else positive_milliseconds("timeout", timeout)


def callback(name: str, value: object) -> None:
    if not callable(value):
        raise _wrong_type(name, "callable", value)


def change(if_generation: int | None, guard: str | None, recursive: bool = False) -> _abi.ChangeOptions:
    options = _abi.ChangeOptions(_CHANGE_OPTIONS_BYTES, _abi.RECURSIVE if recursive else 0)
    if if_generation is not None:
        options.flags |= _abi.IF_GENERATION
        options.if_generation = integer("if_generation", if_generation)
    if guard is not None:
        options.sequencer = sequencer(guard)
    return options


def principals(name: str, values: Iterable[str] | None) -> Array[c_char_p] | None:
    if values is None:
        return None
    if isinstance(values, (str, bytes)) or not isinstance(values, Iterable):
        raise _wrong_type(name, "a list of principals", values)
    encoded = [text(f"a principal in {name}", value) for value in values]
    return (c_char_p * (len(encoded) + 1))(*encoded)
