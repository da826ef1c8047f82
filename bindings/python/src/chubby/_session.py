"""A session's calls, for both forms."""

from __future__ import annotations

import builtins
import contextlib
import logging
import os
from collections.abc import Iterable, Iterator
from ctypes import c_int, c_void_p, sizeof
from typing import Any, Generic, TypeVar

from . import _abi, _args, _exit, _lock, _results, _tree
from ._call import Call, Resource, already_done
from ._forms import opening, slow
from ._handle import BaseHandle
from ._library import lib
from ._transaction import BaseTransaction
from ._watch import BaseWatch
from .errors import Closed, Forked, InvalidArgument, NotFound, StaleSequencer
from .values import ACL, Request, Stat, State, Tree

LockT = TypeVar("LockT", bound=_lock.BaseLock[Any, Any])
HandleT = TypeVar("HandleT", bound=BaseHandle[Any])
WatchT = TypeVar("WatchT", bound=BaseWatch)
TransactionT = TypeVar("TransactionT", bound=BaseTransaction)


def options(
    cell: str | None,
    credentials: _args.FileName | None,
    lease: float,
    timeout: float,
    grace: float | None,
    cache: bool,
    witness: bool,
) -> _abi.ConnectOptions:
    for name, value in ("cell", cell), ("credentials", credentials):
        if value == "":
            raise InvalidArgument(f"{name} is empty: give it a value, or None for the default")
    return _abi.ConnectOptions(
        sizeof(_abi.ConnectOptions),
        (0 if cache else _abi.NO_CACHE) | (0 if witness else _abi.NO_WITNESS),
        None if cell is None else _args.text("cell", cell),
        _args.file_name("credentials", credentials),
        _args.positive_milliseconds("lease", lease),
        _args.positive_milliseconds("timeout", timeout),
        0
        if grace is None
        else max(1, _args.milliseconds("grace", grace)),  # the library takes 0 for no limit
    )


@contextlib.contextmanager
def logging_errors(callback: object) -> Iterator[None]:
    """Keep a failing callback from stopping the others."""
    try:
        yield
    except Exception:
        logging.getLogger("chubby").exception("the callback %r failed", callback)


class BaseSession(Resource, Generic[LockT, HandleT, WatchT, TransactionT]):
    _lock_type: type[LockT]
    _handle_type: type[HandleT]
    _watch_type: type[WatchT]
    _transaction_type: type[TransactionT]

    def __init__(self) -> None:
        super().__init__(self)
        self._pid = os.getpid()
        self._id, self._principal = 0, ""
        self._copies: dict[tuple[type, bytes], Any] = {}

    @property
    def id(self) -> int:
        """The session's number in the cell."""
        return self._id

    @property
    def principal(self) -> str:
        """Who the cell takes this session for, as access lists name it."""
        return self._principal

    def __repr__(self) -> str:
        return f"<Session {self.id} {self.principal!r} {'inherited' if self._inherited() else self.state}>"

    def _inherited(self) -> bool:
        return self._pid != os.getpid()

    @property
    def state(self) -> State:
        """Safe, jeopardy, expired or closed. Local and instant."""
        state = c_int()
        status = lib.session_state(self._handle, state)
        if status == Closed.status:
            return State.CLOSED
        _results.check(status)
        return _results.STATES[state.value]

    def _require_callback(self, callback: object) -> None:
        self._check_callback("callback", callback)
        _results.check(lib.session_state(self._handle, c_int()))

    def _connect(self, options: _abi.ConnectOptions) -> Call[None]:
        def take(op: c_void_p) -> None:
            _results.take_nothing(op)
            self._on_connect()

        return Call(
            lib.connect_start, (options, options.timeout_ms, self._handle), take, undo=self._close_handle
        )

    def _on_connect(self) -> None:
        _exit.remember(self._handle)
        self._id = _results.get_number(lib.session_id, self._handle)
        self._principal = _results.get_text(lib.session_principal, self._handle)

    def _close_in_cell(self) -> Call[None]:
        """End the session in the cell, after which `_close_handle` has nothing to wait for."""
        return Call(lib.close_start, (self._handle,), _results.take_nothing, {Closed: None, Forked: None})

    def _close_handle(self) -> None:
        _exit.close(self._handle)

    def _path_args(self, timeout: float | None, path: _args.Path, *args: object) -> tuple[object, ...]:
        """Return the arguments of a function that takes a session, a path, `args` and a timeout."""
        return self._handle, _args.path(path), *args, _args.call_milliseconds(timeout)

    def _read(self, path: _args.Path, timeout: float | None) -> Call[bytes]:
        """The slow half of `read`. Each form has its own `read`, so that a cache hit makes no Call."""
        return Call(lib.read_start, self._path_args(timeout, path), _results.take_data)

    @slow
    def read_with_stat(self, path: _args.Path, *, timeout: float | None = None) -> Call[tuple[bytes, Stat]]:
        """Return a file's contents and the metadata that goes with them."""
        data, details = c_void_p(), _abi.Details()
        if (status := lib.describe_cached(self._handle, _args.path(path), data, details)) != _abi.WOULD_BLOCK:
            _results.check(status)
            return already_done(_results.file(data, details))
        return Call(lib.read_start, self._path_args(timeout, path), _results.take_data_with_stat)

    @slow
    def stat(self, path: _args.Path, *, timeout: float | None = None) -> Call[Stat]:
        """Return a node's metadata."""
        details = _abi.Details()
        status = lib.describe_cached(self._handle, _args.path(path), None, details)
        if status == _abi.WOULD_BLOCK:
            return Call(lib.stat_start, self._path_args(timeout, path), _results.take_stat)
        _results.check(status)
        return already_done(_results.stat(details))

    @slow
    def exists(self, path: _args.Path, *, timeout: float | None = None) -> Call[bool]:
        """Return whether a node exists."""
        status = lib.stat_cached(self._handle, _args.path(path), _abi.Metadata())
        if status in (_abi.OK, NotFound.status):
            return already_done(status == _abi.OK)
        return Call(lib.exists_start, self._path_args(timeout, path), _results.take_flag)

    @slow
    def write(
        self,
        path: _args.Path,
        data: _args.Data,
        *,
        if_generation: int | None = None,
        sequencer: str | None = None,
        timeout: float | None = None,
    ) -> Call[Stat]:
        """Write a whole file, creating it and its parents. A str is written as UTF-8.

        Raises Conflict unless the file has `if_generation`, where 0 means that it must not exist,
        and StaleSequencer unless the hold that `sequencer` names still stands.
        """
        raw = _args.data("data", data)
        args = self._path_args(timeout, path, raw, len(raw), _args.change(if_generation, sequencer))
        return Call(lib.write_start, args, _results.take_stat)

    @slow
    def list(self, path: _args.Path, *, timeout: float | None = None) -> Call[builtins.list[str]]:
        """Return the sorted names in a directory."""
        return Call(lib.list_start, self._path_args(timeout, path), _results.take_names)

    @slow
    def read_tree(self, path: _args.Path, *, timeout: float | None = None) -> Call[Tree]:
        """Return all that is at or under a path and may be read, as it was at one instant."""
        return Call(lib.read_tree_start, self._path_args(timeout, path), _tree.take)

    @slow
    def mkdir(self, path: _args.Path, *, timeout: float | None = None) -> Call[None]:
        """Make a directory and its parents. One that exists is no error."""
        return Call(lib.mkdir_start, self._path_args(timeout, path), _results.take_nothing)

    @slow
    def delete(
        self,
        path: _args.Path,
        *,
        recursive: bool = False,
        if_generation: int | None = None,
        sequencer: str | None = None,
        timeout: float | None = None,
    ) -> Call[None]:
        """Delete a node, under the same conditions as `write`. One with children needs `recursive`."""
        args = self._path_args(timeout, path, _args.change(if_generation, sequencer, recursive))
        return Call(lib.delete_start, args, _results.take_nothing)

    def transaction(self, *, sequencer: str | None = None, timeout: float | None = None) -> TransactionT:
        """Return a Transaction, for a with block. It applies only while the hold of `sequencer` stands."""
        return self._transaction_type(self, sequencer, timeout)

    @opening
    def create(
        self,
        path: _args.Path,
        data: _args.Data = b"",
        *,
        ephemeral: bool = False,
        replace: bool = False,
        sequential: bool = False,
        timeout: float | None = None,
    ) -> Call[HandleT]:
        """Create a file and return its Handle. Raises AlreadyExists unless `replace` takes the name over.

        An ephemeral file is deleted when the handle is closed or the session ends. `sequential` adds digits
        to the name, so that it sorts after those made with that path before; the handle's `path` has them.
        """
        raw = _args.data("data", data)
        flags = (_abi.EPHEMERAL if ephemeral else 0) | (_abi.REPLACE if replace else 0)
        flags |= _abi.SEQUENTIAL if sequential else 0
        args = self._path_args(timeout, path, raw, len(raw), flags)
        return self._handle_type(self, path)._open_with(lib.create_start, args, sequential)

    @opening
    def open(self, path: _args.Path, *, timeout: float | None = None) -> Call[HandleT]:
        """Return a Handle that is bound to the node's present instance."""
        return self._handle_type(self, path)._open_with(lib.open_start, self._path_args(timeout, path))

    @slow
    def acl(self, path: _args.Path, *, timeout: float | None = None) -> Call[ACL]:
        """Return a node's access lists."""
        return Call(lib.acl_start, self._path_args(timeout, path), _results.take_acl)

    @slow
    def set_acl(
        self,
        path: _args.Path,
        *,
        read: Iterable[str] | None = None,
        write: Iterable[str] | None = None,
        admin: Iterable[str] | None = None,
        timeout: float | None = None,
    ) -> Call[None]:
        """Replace the lists that are given. They govern the path and all below it without its own."""
        lists = _abi.AclLists(
            _args.principals("read", read), _args.principals("write", write), _args.principals("admin", admin)
        )
        return Call(lib.set_acl_start, self._path_args(timeout, path, lists), _results.take_nothing)

    def lock(
        self,
        path: _args.Path,
        *,
        shared: bool = False,
        limit: int | None = None,
        timeout: float | None = None,
        note: _args.Data = b"",
        lock_delay: float = 0.0,
        linger: bool = False,
    ) -> LockT:
        """Return a Lock on any path, not yet acquired.

        `limit` shares it with at most that many holders. `timeout` bounds the wait: None waits for
        ever and 0 tries once. Others see `note` while the request holds or waits. After the holder
        fails, the lock stays taken for `lock_delay` seconds. With `linger`, a hold that is lost to force or
        to an administrator keeps others out until it is released or `remaining` is over.
        """
        target, options = (
            (self._handle, _args.path(path)),
            _lock.options(shared, limit, note, lock_delay, linger),
        )
        starts = lib.lock_acquire_start, lib.lock_request_start
        return self._lock_type(self, str(path), starts, target, options, timeout)

    @slow
    def holders(self, path: _args.Path, *, timeout: float | None = None) -> Call[builtins.list[Request]]:
        """Return a lock's holders, in order."""
        return Call(lib.holders_start, self._path_args(timeout, path), _results.take_requests)

    @slow
    def waiters(self, path: _args.Path, *, timeout: float | None = None) -> Call[builtins.list[Request]]:
        """Return a lock's waiters, first in line first."""
        return Call(lib.waiters_start, self._path_args(timeout, path), _results.take_requests)

    @slow
    def check(
        self,
        sequencer: str,
        *,
        path: _args.Path | None = None,
        exclusive: bool = False,
        timeout: float | None = None,
    ) -> Call[int | None]:
        """Return the token if that hold stands, on `path` and exclusively if asked; else None."""
        where, flags = None if path is None else _args.path(path), _abi.EXCLUSIVE if exclusive else 0
        args = self._handle, _args.sequencer(sequencer), where, flags, _args.call_milliseconds(timeout)
        return Call(lib.check_start, args, _results.take_number, {StaleSequencer: None})

    @slow
    def force_release(self, path: _args.Path, *, timeout: float | None = None) -> Call[int]:
        """Take a lock from its holders and return their number. The next grant waits until they know."""
        return Call(lib.force_release_start, self._path_args(timeout, path), _results.take_number)

    @slow
    def expire_session(self, id: int, *, timeout: float | None = None) -> Call[None]:
        """Order the end of any session. For the cell's administrators."""
        args = self._handle, _args.integer("id", id), _args.call_milliseconds(timeout)
        return Call(lib.expire_session_start, args, _results.take_nothing)

    @opening
    def watch(
        self, path: _args.Path, *, recursive: bool = False, timeout: float | None = None
    ) -> Call[WatchT]:
        """Return an active Watch on a path, which need not exist, and its children or its whole subtree."""
        return self._watch_type(self, path, recursive)._open(
            _args.path(path), _args.call_milliseconds(timeout)
        )
