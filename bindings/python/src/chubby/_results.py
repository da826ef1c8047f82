"""Takes results from the library: copies them into Python values and frees its memory."""

from __future__ import annotations

import functools
import struct
from ctypes import POINTER, c_char_p, c_size_t, c_uint64, c_void_p, string_at
from datetime import datetime, timezone
from itertools import takewhile
from typing import Any

from . import _abi, _exit, errors
from ._library import lib
from .values import ACL, Event, EventKind, Request, Stat, State

STATES = dict(enumerate(State))
EVENT_KINDS = dict(enumerate(EventKind, 1))
DETAILS = struct.Struct("4QI??qPQ")  # chubby_details


def error(status: int) -> errors.Error:
    """Return the error of the call that has just failed on this thread."""
    _exit.end_thread_if_exiting()
    return errors.from_status(status, lib.error_detail().decode(errors="replace"))


def check(status: int) -> None:
    if status:
        raise error(status)


def _time(unix_ms: int) -> datetime:
    return datetime.fromtimestamp(unix_ms / 1000, timezone.utc)


@functools.lru_cache(maxsize=1024)
def _static_text(address: int) -> str | None:
    return string_at(address).decode(errors="replace") or None


def stat(details: Any) -> Stat:
    """Convert a chubby_details, or its bytes. Unpacking them is much faster than reading each field."""
    instance, generation, acl, size, checksum, is_dir, ephemeral, ms, by, owner = DETAILS.unpack(details)
    modified = _time(ms) if ms else None
    return Stat(
        instance,
        generation,
        acl,
        size,
        checksum,
        is_dir,
        ephemeral,
        modified,
        _static_text(by),
        owner or None,
    )


def file(data: c_void_p, details: _abi.Details) -> tuple[bytes, Stat]:
    metadata = stat(details)
    return block(data, metadata.size), metadata


def block(pointer: c_void_p, length: int = -1) -> bytes:
    """Copy and free a block; without a length it ends at its NUL."""
    try:
        return string_at(pointer, length)
    finally:
        lib.free(pointer)


def get_number(function: Any, handle: c_void_p) -> int:
    number = c_uint64()
    check(function(handle, number))
    return number.value


def get_text(function: Any, handle: c_void_p) -> str:
    pointer = c_void_p()
    check(function(handle, pointer))
    return block(pointer).decode()


def get_event(function: Any, watcher: c_void_p, timeout_ms: int) -> Event | None:
    pointer = POINTER(_abi.Event)()
    status = function(watcher, timeout_ms, pointer)
    if status == errors.Timeout.status:
        return None
    check(status)
    try:
        event = pointer[0]
        return Event(EVENT_KINDS[event.kind], event.path.decode(), event.instance)
    finally:
        lib.free(pointer)


def take_nothing(op: c_void_p) -> None:
    check(lib.op_take(op))


def take_true(op: c_void_p) -> bool:
    take_nothing(op)
    return True


def take_number(op: c_void_p) -> int:
    return get_number(lib.op_take_number, op)


def take_flag(op: c_void_p) -> bool:
    return take_number(op) != 0


def take_data_with_stat(op: c_void_p) -> tuple[bytes, Stat]:
    pointer, details = c_void_p(), _abi.Details()
    check(lib.op_take_details(op, pointer, details, 1))
    return file(pointer, details)


def take_data(op: c_void_p) -> bytes:
    pointer, length = c_void_p(), c_size_t()
    check(lib.op_take_data(op, pointer, length, None))
    return block(pointer, length.value)


def take_stat(op: c_void_p) -> Stat:
    details = _abi.Details()
    check(lib.op_take_details(op, None, details, 1))
    return stat(details)


def take_stats(op: c_void_p, count: int) -> list[Stat]:
    details = (_abi.Details * count)()
    check(lib.op_take_details(op, None, details, count))
    return [stat(each) for each in details]


def take_names(op: c_void_p) -> list[str]:
    names = POINTER(c_char_p)()
    check(lib.op_take_names(op, names, None))
    try:
        return _strings(names)
    finally:
        lib.free(names)


def take_acl(op: c_void_p) -> ACL:
    lists = POINTER(_abi.AclLists)()
    check(lib.op_take_acl(op, lists))
    try:
        return ACL(_strings(lists[0].read), _strings(lists[0].write), _strings(lists[0].admin))
    finally:
        lib.free(lists)


def take_requests(op: c_void_p) -> list[Request]:
    pointer, count = POINTER(_abi.Request)(), c_size_t()
    check(lib.op_take_requests(op, pointer, count))
    return requests(pointer, count.value)


def requests(pointer: Any, count: int) -> list[Request]:
    try:
        return [_request(pointer[i]) for i in range(count)]
    finally:
        lib.free(pointer)


def _strings(until_null: Any) -> list[str]:
    return [each.decode() for each in takewhile(lambda each: each is not None, until_null)]


def _request(r: _abi.Request) -> Request:
    return Request(
        session=r.session,
        token=r.token or None,
        principal=r.principal.decode(errors="replace"),
        host=r.host.decode(errors="replace"),
        pid=r.pid,
        note=string_at(r.note, r.note_length),
        since=_time(r.since_unix_ms),
        shared=bool(r.shared),
        limit=r.limit or None,
        broken=bool(r.broken),
    )
