"""Times one kind of call through a chubby.Client."""

import itertools
from collections.abc import Callable

from timing import ADDRESS, DATA, OP, PATH, SIZE, STEP_DATA, repeat

import chubby

CHILD = f"{PATH}/0"


def first_call() -> None:
    with chubby.Client(ADDRESS) as brief:
        brief.holders(PATH)


def read() -> None:
    assert len(c.read(PATH)) == SIZE


def cancel(_in_the_way: chubby.Hold) -> None:
    c.lock(PATH).request().cancel()
    assert not c.waiters(PATH)


def linger() -> None:
    with c.lock(PATH, linger=True) as hold:
        assert hold.remaining > 0


def tree() -> None:
    assert len(c.read_tree(PATH).files) == SIZE


def check_tree(revision: int) -> None:
    with c.transaction() as steps:
        steps.check_tree(PATH, if_revision=revision)


def follow(follower: chubby.Follower) -> None:
    assert c.write(PATH, DATA) == follower.wait().stat


def follow_lock(hold: chubby.Hold, follower: chubby.LockFollower) -> None:
    hold.set_note(note := b"%d" % next(numbers))
    assert follower.wait().holders[0].note == note


def follow_tree(follower: chubby.TreeFollower) -> None:
    assert c.write(CHILD, STEP_DATA) == follower.wait().stats[CHILD]


# Each operation's call, and what opens its arguments.
CALLS: dict[str, tuple[Callable[..., object], Callable[[], tuple[object, ...]]]] = {
    "open": (first_call, tuple),
    "read": (read, tuple),
    "request": (lambda: c.lock(PATH).request().wait().release(), tuple),
    "cancel": (cancel, lambda: (c.lock(PATH).acquire(),)),
    "linger": (linger, tuple),
    "campaign": (chubby.Campaign.next, lambda: (c.campaign(PATH),)),
    "register": (lambda: c.register(CHILD, DATA).close(), tuple),
    "set": (chubby.Registration.set, lambda: (c.register(CHILD), DATA)),
    "sequential": (lambda: c.create(CHILD, DATA, ephemeral=True, sequential=True).close(), tuple),
    "tree": (tree, tuple),
    "check-tree": (check_tree, lambda: (c.read_tree(PATH).revision,)),
    "follow": (follow, lambda: (c.follow(PATH),)),
    "follow-lock": (follow_lock, lambda: (c.lock(PATH).acquire(), c.follow_lock(PATH))),
    "follow-tree": (follow_tree, lambda: (c.follow_tree(PATH),)),
}

with chubby.Client(ADDRESS) as c:
    numbers, (call, open_arguments) = itertools.count(), CALLS[OP.removeprefix("client-")]
    arguments = open_arguments()
    repeat((lambda: call(*arguments)) if arguments else call)
