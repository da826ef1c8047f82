"""The errors of this package. Each derives from `Error` and can be pickled."""

from __future__ import annotations


class Error(Exception):
    """The root of all errors. `status` is the number that the C library gives this kind."""

    status = 18


class Transient(Error):
    """The same call may succeed later: the base of Timeout, Unavailable and OutcomeUnknown.

    After the last, repeat only a change that does no harm if it is made twice.
    """


class NotFound(Error):
    """The node does not exist, or no longer as the instance that a handle is bound to."""

    status = 1


class AlreadyExists(Error):
    """A node is in the way."""

    status = 2


class NotEmpty(Error):
    """The directory has children, and the delete was not recursive."""

    status = 3


class Conflict(Error):
    """The node's generation is not the one that the call required. Nothing was changed."""

    status = 4


class Timeout(Transient, TimeoutError):
    """The time ran out. The call had no effect."""

    status = 5


class LockBusy(Timeout):
    """The lock was not granted in time. The caller neither holds it nor waits for it."""

    status = 6


class LockLost(Error):
    """The hold ended without a release: another may have had the lock since."""

    status = 7


class StaleSequencer(Error):
    """The hold that guards the call no longer stands. Nothing was changed."""

    status = 8


class SessionExpired(Error):
    """The session is gone, with its locks and ephemeral files. Connect again."""

    status = 9


class OutcomeUnknown(Transient):
    """A change was sent but not answered. It may have applied; a later read tells."""

    status = 10


class PermissionDenied(Error):
    """The credentials or the node's access lists do not allow the call."""

    status = 11


class LimitExceeded(Error):
    """The call is past a limit, which the message names. The session lives on."""

    status = 12


class InvalidArgument(Error, ValueError):
    """An argument has a value that the call cannot take."""

    status = 13


class Unavailable(Transient):
    """The cell cannot be reached, or has no quorum. The call had no effect."""

    status = 14


class Forked(Error):
    """The object belongs to the parent process. Connect again in the child."""

    status = 15


class Cancelled(Error):
    """The call was given up before it had any effect."""

    status = 16


class Closed(Error):
    """The session, handle or watch was closed."""

    status = 17


_BY_STATUS = {
    kind.status: kind
    for kind in [*Error.__subclasses__(), *Transient.__subclasses__(), LockBusy]
    if kind is not Transient
}


def from_status(status: int, message: str) -> Error:
    """Return the error for a status of the C library."""
    return _BY_STATUS.get(status, Error)(message)
