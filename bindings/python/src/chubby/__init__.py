"""Client of Chubby, a lock service for distributed systems.

    with chubby.connect() as session, session.lock("/db/primary") as hold:
        session.write("/db/address", "10.0.0.7:5432", sequencer=hold.sequencer)

`chubby.aio` has the same calls for asyncio, and `chubby.testing` starts a cell for tests.
"""

import importlib
from typing import TYPE_CHECKING

from . import _library
from ._blocking import (
    Campaign,
    Client,
    Follower,
    Handle,
    Hold,
    Lock,
    LockFollower,
    LockRequest,
    Registration,
    Session,
    Transaction,
    TreeFollower,
    Watch,
    connect,
)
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
    Transient,
    Unavailable,
)
from .values import ACL, Event, EventKind, Followed, FollowedLock, Request, Stat, State, Tree

__all__ = [
    "ACL",
    "AlreadyExists",
    "Campaign",
    "Cancelled",
    "Client",
    "Closed",
    "Conflict",
    "Error",
    "Event",
    "EventKind",
    "Followed",
    "FollowedLock",
    "Follower",
    "Forked",
    "Handle",
    "Hold",
    "InvalidArgument",
    "LimitExceeded",
    "Lock",
    "LockBusy",
    "LockFollower",
    "LockLost",
    "LockRequest",
    "NotEmpty",
    "NotFound",
    "OutcomeUnknown",
    "PermissionDenied",
    "Registration",
    "Request",
    "Session",
    "SessionExpired",
    "StaleSequencer",
    "Stat",
    "State",
    "Timeout",
    "Transaction",
    "Transient",
    "Tree",
    "TreeFollower",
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
