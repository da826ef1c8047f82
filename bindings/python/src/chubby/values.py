"""The plain values that calls return. All are immutable and can be pickled."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple


class _Word(str, enum.Enum):
    """An enumeration whose members print as, and are equal to, their lower-case names."""

    def __str__(self) -> str:
        return str(self.value)

    def __repr__(self) -> str:
        return repr(self.value)


class State(_Word):
    """A session's state. In jeopardy its holds are invalid and its calls wait; it may yet be safe again."""

    SAFE = "safe"
    JEOPARDY = "jeopardy"
    EXPIRED = "expired"
    CLOSED = "closed"


class EventKind(_Word):
    """What an event tells. After a resync, changes may have been missed: read again."""

    CREATED = "created"
    CHANGED = "changed"
    DELETED = "deleted"
    LOCK = "lock"
    FAILOVER = "failover"
    JEOPARDY = "jeopardy"
    SAFE = "safe"
    RESYNC = "resync"


class Event(NamedTuple):
    """One event of a watch. A read after it is at least as new as it."""

    kind: EventKind
    path: str
    instance: int


class Stat(NamedTuple):
    """A node's metadata. `instance` differs between nodes that had the same path.

    `modified` and `modified_by` say when and by which principal a file was last written or a directory made.
    They are None if that was before the cell had version 2. `owner` is the id of an ephemeral file's session.
    """

    instance: int
    generation: int
    acl_generation: int
    size: int
    checksum: int
    is_dir: bool
    ephemeral: bool
    modified: datetime | None = None
    modified_by: str | None = None
    owner: int | None = None


class Request(NamedTuple):
    """A holder or a waiter. A waiter has no token; `broken` marks a hold that was released by force."""

    session: int
    token: int | None
    principal: str
    host: str
    pid: int
    note: bytes
    since: datetime
    shared: bool
    limit: int | None
    broken: bool


class ACL(NamedTuple):
    """Who may use a node: principals such as "alice@host", "alice@*" and "*"."""

    read: list[str]
    write: list[str]
    admin: list[str]


class Followed(NamedTuple):
    """The last known contents of a file, or None for a missing one, and whether they may be out of date."""

    data: bytes | None
    stat: Stat | None
    stale: bool


class FollowedLock(NamedTuple):
    """The last known holders of a lock that stand, and whether they may be out of date."""

    holders: list[Request]
    stale: bool


class Tree(NamedTuple):
    """A subtree at one instant: each file's contents and each node's metadata, in order of full path.

    `revision` rises with any change below, and is 0 if nothing is at the path.
    Only a follower's can be `stale`.
    """

    files: Mapping[str, bytes]
    stats: Mapping[str, Stat]
    revision: int
    stale: bool
