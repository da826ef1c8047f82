"""Client of Chubby, a lock service for distributed systems.

    with chubby.connect() as session, session.lock("/db/primary") as hold:
        session.write("/db/address", "10.0.0.7:5432", sequencer=hold.sequencer)

`chubby.aio` has the same calls for asyncio, and `chubby.testing` starts a cell for tests.
"""

import importlib
from typing import TYPE_CHECKING

from . import _library
from ._blocking import Follower, Handle, Hold, Lock, Session, Transaction, Watch, connect
from .errors import (
    AlreadyExists,
    Cancelled,
    Closed,
    Conflict,
    Error,
    Forked,
    InvalidArgument,
    LimitExceeded,
    LockBusy,
    LockLost,
    NotEmpty,
    NotFound,
    OutcomeUnknown,
    PermissionDenied,
    SessionExpired,
    StaleSequencer,
    Timeout,
    Unavailable,
)
from .values import ACL, Event, EventKind, Followed, Request, Stat, State

__all__ = [
    "ACL",
    "AlreadyExists",
    "Cancelled",
    "Closed",
    "Conflict",
    "Error",
    "Event",
    "EventKind",
    "Followed",
    "Follower",
    "Forked",
    "Handle",
    "Hold",
    "InvalidArgument",
    "LimitExceeded",
    "Lock",
    "LockBusy",
    "LockLost",
    "NotEmpty",
    "NotFound",
    "OutcomeUnknown",
    "PermissionDenied",
    "Request",
    "Session",
    "SessionExpired",
    "StaleSequencer",
    "Stat",
    "State",
    "Timeout",
    "Transaction",
    "Unavailable",
    "Watch",
    "connect",
]

if TYPE_CHECKING:
    from . import aio as aio
    from . import testing as testing

    __version__: str
else:

    def __getattr__(name: str) -> object:
        """Leave the library and the sub-modules, which are slow to load, until they are asked for."""
        if name == "__version__":
            return _library.lib.version().decode()
        if name in ("aio", "testing"):
            return importlib.import_module(f".{name}", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
