"""Reads from the library's consistent cache: one call into it, without giving up the GIL."""

from __future__ import annotations

from ctypes import byref, c_size_t, c_void_p, cast, create_string_buffer
from typing import Any

from . import _abi, _args, _results
from ._library import lib

_FIRST_BUFFER_BYTES = 4096
_MAX_SPARE_BUFFERS = 8

# Buffers for reads. Another thread or a signal handler may start a read in the middle of one, so each
# read takes its buffer off the list while it uses it.
_spare: list[tuple[Any, ...]] = []


def _new_buffer(capacity: int) -> tuple[Any, ...]:
    # This copy of the function has no argtypes, whose conversions would double the cost of a hit.
    function = type(lib.read_cached)(cast(lib.read_cached, c_void_p).value)
    metadata = _abi.Metadata()
    return function, create_string_buffer(capacity), c_size_t(capacity), byref(metadata), metadata


def read(session: c_void_p, path: _args.Path) -> bytes | None:
    """Return the contents, or None on a miss."""
    raw = path.encode() if type(path) is str and path.isascii() and "\0" not in path else _args.path(path)
    try:
        scratch = _spare.pop()
    except IndexError:
        scratch = _new_buffer(_FIRST_BUFFER_BYTES)
    function, buffer, capacity, reference, metadata = scratch
    status = function(session, raw, buffer, capacity, reference)
    data: bytes | None = None
    if not status:
        data = buffer[: metadata.size]
    elif status == _abi.BUFFER_TOO_SMALL:
        _spare.append(_new_buffer(1 << (metadata.size - 1).bit_length()))
        return read(session, path)
    if len(_spare) < _MAX_SPARE_BUFFERS:
        _spare.append(scratch)
    if status and status != _abi.WOULD_BLOCK:
        raise _results.error(status)
    return data
