"""What this package uses of chubby.h, declared for ctypes. A test holds it against the header."""

from __future__ import annotations

import ctypes
import sys
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_uint8, c_uint32, c_uint64, c_void_p
from typing import Any

from . import _locate
from .errors import Error

OK = 0
WOULD_BLOCK = 100
BUFFER_TOO_SMALL = 101
FOREVER = -1

IF_GENERATION = 0x01
RECURSIVE = 0x02
EPHEMERAL = 0x04
REPLACE = 0x08
SHARED = 0x10
EXCLUSIVE = 0x20
NO_CACHE = 0x40
NO_WITNESS = 0x80

STEP_CHECK = 1
STEP_WRITE = 2
STEP_DELETE = 3

NOTICE_OP = 1
NOTICE_WATCH = 2
NOTICE_STATE = 3


class ConnectOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("flags", c_uint32),
        ("cell", c_char_p),
        ("credentials", c_char_p),
        ("lease_ms", c_int64),
        ("timeout_ms", c_int64),
        ("grace_ms", c_int64),
    )


class Metadata(ctypes.Structure):
    _fields_ = (
        ("instance", c_uint64),
        ("generation", c_uint64),
        ("acl_generation", c_uint64),
        ("size", c_uint64),
        ("checksum", c_uint32),
        ("is_dir", c_uint8),
        ("ephemeral", c_uint8),
    )


class ChangeOptions(ctypes.Structure):
    _fields_ = (("size", c_uint32), ("flags", c_uint32), ("if_generation", c_uint64), ("sequencer", c_char_p))


class Step(ctypes.Structure):
    _fields_ = (
        ("kind", c_int),
        ("path", c_char_p),
        ("data", c_char_p),
        ("length", c_size_t),
        ("options", POINTER(ChangeOptions)),
    )


class AclLists(ctypes.Structure):
    _fields_ = (("read", POINTER(c_char_p)), ("write", POINTER(c_char_p)), ("admin", POINTER(c_char_p)))


class LockOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("flags", c_uint32),
        ("note", c_char_p),
        ("note_length", c_size_t),
        ("lock_delay_ms", c_int64),
        ("limit", c_int64),
    )


class Request(ctypes.Structure):
    _fields_ = (
        ("session", c_uint64),
        ("token", c_uint64),
        ("principal", c_char_p),
        ("host", c_char_p),
        ("note", c_void_p),
        ("note_length", c_size_t),
        ("since_unix_ms", c_int64),
        ("pid", c_uint32),
        ("limit", c_uint32),
        ("shared", c_uint8),
        ("broken", c_uint8),
    )


class Event(ctypes.Structure):
    _fields_ = (("kind", c_int), ("path", c_char_p), ("instance", c_uint64))


class Notice(ctypes.Structure):
    _fields_ = (("kind", c_int), ("state", c_int), ("op", c_void_p), ("watcher", c_void_p), ("tag", c_void_p))


Descriptor: Any = c_void_p if sys.platform == "win32" else c_int

_HANDLE, _TEXT, _FLAGS, _MS = c_void_p, c_char_p, c_uint32, c_int64
_OUT, _COUNT, _NUMBER, _METADATA = POINTER(c_void_p), POINTER(c_size_t), POINTER(c_uint64), POINTER(Metadata)
_BYTES = (c_char_p, c_size_t)
_CHANGE, _LOCK = POINTER(ChangeOptions), POINTER(LockOptions)

# Each function's arguments. It returns an int, unless RESULTS says otherwise.
RESULTS: dict[str, Any] = {"version": c_char_p, "error_detail": c_char_p, "free": None}
ARGUMENTS: dict[str, tuple[Any, ...]] = {
    "version": (),
    "error_detail": (),
    "free": (c_void_p,),
    "connect_start": (POINTER(ConnectOptions), _MS, _OUT, _OUT),
    "close": (_HANDLE,),
    "close_start": (_HANDLE, _OUT),
    "session_state": (_HANDLE, POINTER(c_int)),
    "session_id": (_HANDLE, _NUMBER),
    "session_principal": (_HANDLE, _OUT),
    "expire_session_start": (_HANDLE, c_uint64, _MS, _OUT),
    "read_start": (_HANDLE, _TEXT, _MS, _OUT),
    "read_cached": (_HANDLE, _TEXT, c_void_p, c_size_t, _METADATA),
    "stat_start": (_HANDLE, _TEXT, _MS, _OUT),
    "stat_cached": (_HANDLE, _TEXT, _METADATA),
    "exists_start": (_HANDLE, _TEXT, _MS, _OUT),
    "write_start": (_HANDLE, _TEXT, *_BYTES, _CHANGE, _MS, _OUT),
    "list_start": (_HANDLE, _TEXT, _MS, _OUT),
    "mkdir_start": (_HANDLE, _TEXT, _MS, _OUT),
    "delete_start": (_HANDLE, _TEXT, _CHANGE, _MS, _OUT),
    "transaction_start": (_HANDLE, POINTER(Step), c_size_t, _MS, _OUT),
    "acl_start": (_HANDLE, _TEXT, _MS, _OUT),
    "set_acl_start": (_HANDLE, _TEXT, POINTER(AclLists), _MS, _OUT),
    "lock_acquire_start": (_HANDLE, _TEXT, _LOCK, _MS, _OUT),
    "hold_valid": (_HANDLE,),
    "hold_lost": (_HANDLE,),
    "hold_token": (_HANDLE, _NUMBER),
    "hold_sequencer": (_HANDLE, _OUT),
    "hold_wait_invalid_start": (_HANDLE, _MS, _OUT),
    "hold_wait_valid_start": (_HANDLE, _MS, _OUT),
    "hold_set_note_start": (_HANDLE, *_BYTES, _MS, _OUT),
    "hold_release_start": (_HANDLE, _MS, _OUT),
    "holders_start": (_HANDLE, _TEXT, _MS, _OUT),
    "waiters_start": (_HANDLE, _TEXT, _MS, _OUT),
    "check_start": (_HANDLE, _TEXT, _TEXT, _FLAGS, _MS, _OUT),
    "force_release_start": (_HANDLE, _TEXT, _MS, _OUT),
    "create_start": (_HANDLE, _TEXT, *_BYTES, _FLAGS, _MS, _OUT),
    "open_start": (_HANDLE, _TEXT, _MS, _OUT),
    "handle_instance": (_HANDLE, _NUMBER),
    "handle_read_start": (_HANDLE, _MS, _OUT),
    "handle_write_start": (_HANDLE, *_BYTES, _CHANGE, _MS, _OUT),
    "handle_lock_start": (_HANDLE, _LOCK, _MS, _OUT),
    "handle_close_start": (_HANDLE, _MS, _OUT),
    "watch_start": (_HANDLE, _TEXT, _FLAGS, _MS, _OUT),
    "watch_next": (_HANDLE, _MS, POINTER(POINTER(Event))),
    "watch_close": (_HANDLE,),
    "follow_start": (_HANDLE, _TEXT, _MS, _OUT),
    "follow_get": (_HANDLE, _OUT, _COUNT, _METADATA, POINTER(c_int)),
    "follow_close": (_HANDLE,),
    "op_wait": (_HANDLE, _MS),
    "op_free": (_HANDLE,),
    "op_take": (_HANDLE,),
    "op_take_number": (_HANDLE, _NUMBER),
    "op_take_data": (_HANDLE, _OUT, _COUNT, _METADATA),
    "op_take_metadata": (_HANDLE, _METADATA, c_size_t),
    "op_take_names": (_HANDLE, POINTER(POINTER(c_char_p)), _COUNT),
    "op_take_acl": (_HANDLE, POINTER(POINTER(AclLists))),
    "op_take_requests": (_HANDLE, POINTER(POINTER(Request)), _COUNT),
    "op_take_hold": (_HANDLE, _OUT),
    "op_take_handle": (_HANDLE, _OUT),
    "op_take_watcher": (_HANDLE, _OUT),
    "op_take_follower": (_HANDLE, _OUT),
    "session_descriptor": (_HANDLE, POINTER(Descriptor)),
    "op_notify": (_HANDLE, c_void_p),
    "watch_notify": (_HANDLE, c_void_p),
    "drain": (_HANDLE, _MS, POINTER(Notice), c_size_t, _COUNT),
}


class Library:
    """The functions of libchubby, without their prefix.

    The library is loaded when one is first used, so a process that only imports the package can
    fork freely.
    """

    def __init__(self, loader: type[ctypes.CDLL]) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        if name not in ARGUMENTS:
            raise AttributeError(name)
        path = _locate.library()
        try:
            library = self._loader(path)
            functions = {each: library["chubby_" + each] for each in ARGUMENTS}
        except (OSError, AttributeError) as cause:
            raise Error(f"cannot use {path} as the Chubby library: {cause}") from cause
        for each, function in functions.items():
            function.argtypes, function.restype = ARGUMENTS[each], RESULTS.get(each, c_int)
        vars(self).update(functions)
        return functions[name]


# Beside a busy thread it takes milliseconds to get the GIL back, so only waits give it up.
lib = Library(ctypes.PyDLL)
waiting_lib = Library(ctypes.CDLL)
