"""Campaigns, for both forms."""

from __future__ import annotations

import os
from ctypes import c_void_p
from typing import Generic

from . import _abi, _args, _results
from ._call import NOTHING_TO_CLOSE, SESSION_TIMEOUT, Call, Resource, already_done, in_background
from ._forms import slow
from ._library import lib
from ._lock import STILL_WAITING, Granting, HoldT
from .errors import Closed


class BaseCampaign(Granting[HoldT], Generic[HoldT]):
    """It is opened at its first use in each process, so one that is made before a fork works in the child."""

    def __init__(self, session: Resource, path: _args.Path, options: _abi.LockOptions) -> None:
        super().__init__(session, str(path))
        self._target, self._pid, self._closed = (session._handle, _args.path(path), options), 0, False

    def __repr__(self) -> str:
        return f"<Campaign {self.path!r}>"

    @slow
    def next(self, timeout: float | None = None) -> Call[HoldT | None]:
        """Release the last term's Hold, wait in line, and return the next.

        After `timeout` seconds it returns None, and keeps its place.
        """
        timeout_ms = _args.wait_milliseconds(timeout)
        if self._closed:
            raise Closed(f"the campaign for {self.path} is closed")
        if self._pid != os.getpid():
            _results.check(lib.campaign_open(*self._target, self._handle))
            self._pid = os.getpid()
        self._end_term()
        hold = self._hold_type(self)

        def take(op: c_void_p) -> HoldT | None:
            return self._take_hold(op, hold, None)

        args = self._handle, timeout_ms
        return Call(lib.campaign_next_start, args, take, STILL_WAITING, hold._release_in_background)

    def _end_term(self) -> None:
        for hold in self._holds.copy():
            hold._release_in_background()

    @slow
    def close(self) -> Call[None]:
        """Leave the queue, or end the present term. A loop over the campaign ends."""
        self._closed = True
        self._end_term()
        if not self._handle:
            return already_done(None)
        args = self._handle, SESSION_TIMEOUT
        return Call(lib.campaign_close_start, args, _results.take_nothing, NOTHING_TO_CLOSE)

    def _close_in_background(self) -> None:
        self._closed = True
        self._end_term()
        in_background(lib.campaign_close_start, self._handle)
