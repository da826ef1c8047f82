"""The calls whose results a Client keeps going from one session to the next, for both forms."""

from __future__ import annotations

import logging
from collections.abc import Callable
from ctypes import c_int, c_void_p
from typing import Any, Generic, TypeVar

from . import _args, _lock, _results
from ._call import NOTHING_TO_CLOSE, SESSION_TIMEOUT, Call, Resource, in_background
from ._campaign import BaseCampaign
from ._follow import BaseFollower, BaseLockFollower, BaseTreeFollower
from ._forms import opening, slow
from ._library import lib
from .values import Followed, FollowedLock, Tree

FollowerT = TypeVar("FollowerT", bound=BaseFollower)
LockFollowerT = TypeVar("LockFollowerT", bound=BaseLockFollower)
TreeFollowerT = TypeVar("TreeFollowerT", bound=BaseTreeFollower)
RegistrationT = TypeVar("RegistrationT", bound="BaseRegistration")
CampaignT = TypeVar("CampaignT", bound=BaseCampaign[Any])


class BaseRegistration(Resource):
    path: str
    """The file's path."""

    def __init__(self, session: Resource, path: _args.Path) -> None:
        super().__init__(session)
        self.path = str(path)

    def __repr__(self) -> str:
        return f"<Registration {self.path!r}{' listed' if self.listed else ''}>"

    def _open(self: RegistrationT, args: tuple[object, ...]) -> Call[RegistrationT]:
        def take(op: c_void_p) -> RegistrationT:
            _results.check(lib.op_take_registration(op, self._handle))
            if not self.listed:
                logging.getLogger("chubby").warning(
                    "%r is not listed yet, and will be once the cell answers", self.path
                )
            return self

        return Call(
            lib.register_start,
            args,
            take,
            undo=lambda: in_background(lib.registration_close_start, self._handle),
        )

    @property
    def listed(self) -> bool:
        """Whether the file is known to be there. Local and instant; false in an outage."""
        listed = c_int()
        lib.registration_listed(self._handle, listed)
        return bool(listed)

    @slow
    def set(self, data: _args.Data, *, timeout: float | None = None) -> Call[None]:
        """Change the contents. After OutcomeUnknown or AlreadyExists they are still written, later."""
        raw = _args.data("data", data)
        args = self._handle, raw, len(raw), _args.call_milliseconds(timeout)
        return Call(lib.registration_set_start, args, _results.take_nothing)

    @slow
    def close(self) -> Call[None]:
        """Delete the file for good. A second close does nothing."""
        args = self._handle, SESSION_TIMEOUT
        return Call(lib.registration_close_start, args, _results.take_nothing, NOTHING_TO_CLOSE)


class Lasting(Resource, Generic[FollowerT, LockFollowerT, TreeFollowerT, RegistrationT, CampaignT]):
    _follower_type: type[FollowerT]
    _lock_follower_type: type[LockFollowerT]
    _tree_follower_type: type[TreeFollowerT]
    _registration_type: type[RegistrationT]
    _campaign_type: type[CampaignT]

    _outlasts_fork = False
    _copies: dict[tuple[type, bytes], Any]  # by kind and path

    def _resume(self) -> None:
        """Start the callbacks again, if they were left behind in a parent process or a closed loop."""

    def _restart_followers(self) -> None:
        for copy in list(self._copies.values()):
            for follower, subscriber in copy.subscribers.copy().items():
                follower._start_reporting(subscriber)

    @opening
    def follow(
        self,
        path: _args.Path,
        *,
        on_change: Callable[[Followed], object] | None = None,
        timeout: float | None = None,
    ) -> Call[FollowerT]:
        """Return a Follower of a file, which need not exist.

        Each call gives a follower of its own, and closing one ends no other. Those of a path share one copy,
        which lasts until all are closed. So only the first call asks the cell: `follow(path).data` is cheap.

        `on_change` is called with the present value and then after changes, on a thread or task of its own.
        It is also called when the value has been stale for a second, and when that is over. If it is slow, it
        skips to the latest value. An exception is logged.

        If a Client cannot reach the cell in time, the follower keeps trying, and has no value until then.
        """
        return self._follower_type(self, path)._open(on_change, timeout)

    @opening
    def follow_lock(
        self,
        path: _args.Path,
        *,
        on_change: Callable[[FollowedLock], object] | None = None,
        timeout: float | None = None,
    ) -> Call[LockFollowerT]:
        """Return a LockFollower of a lock's holders and their notes, as `follow` does for a file."""
        return self._lock_follower_type(self, path)._open(on_change, timeout)

    @opening
    def follow_tree(
        self,
        path: _args.Path,
        *,
        on_change: Callable[[Tree], object] | None = None,
        timeout: float | None = None,
    ) -> Call[TreeFollowerT]:
        """Return a TreeFollower of a subtree, as `follow` does. It shows only whole transactions."""
        return self._tree_follower_type(self, path)._open(on_change, timeout)

    @opening
    def register(
        self, path: _args.Path, data: _args.Data = b"", *, timeout: float | None = None
    ) -> Call[RegistrationT]:
        """Create an ephemeral file that comes back after a delete, and for a Client after an expiry.

        It replaces an ephemeral file, and raises AlreadyExists for any other node. If another file later
        takes its place, it waits for that to go. If a Client cannot reach the cell in time, it keeps trying.
        """
        raw = _args.data("data", data)
        args = self._handle, _args.path(path), raw, len(raw), _args.call_milliseconds(timeout)
        return self._registration_type(self, path)._open(args)

    def campaign(
        self,
        path: _args.Path,
        *,
        shared: bool = False,
        limit: int | None = None,
        note: _args.Data = b"",
        lock_delay: float = 0.0,
        linger: bool = False,
    ) -> CampaignT:
        """Return a Campaign, which takes a lock again and again: one turn of a for loop for each term."""
        return self._campaign_type(self, path, _lock.options(shared, limit, note, lock_delay, linger))
