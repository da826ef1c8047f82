"""The interpreter for the blocking form (argument "python") and for "asyncio". See ../doc_test.go."""

import asyncio
import inspect
import os
import queue
import sys
import threading
import traceback
from urllib.parse import quote, unquote_to_bytes

import chubby
import chubby.aio

BLOCKING = sys.argv[1] == "python"
objects, states, tasks = {}, {}, {}  # by the id of the request that made each
output = threading.Lock()


def text(raw):
    return raw.decode(errors="surrogateescape")


def seconds(raw):
    return int(raw) / 1000


# How to read each argument, and the keywords that differ from the script's.
READERS = {
    **dict.fromkeys(["data", "note"], bytes),
    **dict.fromkeys(["if_generation", "limit", "session"], int),
    **dict.fromkeys(["shared", "exclusive", "recursive", "ephemeral", "replace"], b"true".__eq__),
    **dict.fromkeys(["wait_ms", "lease_ms", "timeout_ms", "grace_ms", "lock_delay_ms"], seconds),
    **dict.fromkeys(["read", "write", "admin"], lambda raw: text(raw).replace(",", " ").split()),
    "no_cache": b"true".__ne__,
}
KEYWORDS = {"wait_ms": "timeout", "no_cache": "cache"}


def parse(part):
    pairs = (word.split("=", 1) for word in part.split())
    return {
        KEYWORDS.get(key, key.removesuffix("_ms")): READERS.get(key, text)(unquote_to_bytes(value))
        for key, value in pairs
    }


async def done(result):
    return await result if inspect.isawaitable(result) else result


async def connect(number, args):
    session = await done((chubby if BLOCKING else chubby.aio).connect(**args))
    states[session] = queue.SimpleQueue()
    session.on_state(states[session].put)
    objects[number] = session
    return [("session", session.id), ("principal", session.principal)]


async def commit(session, steps):
    transaction = session.transaction()

    def add_steps():
        for step in steps:
            getattr(transaction, step.pop("do"))(**step)

    if BLOCKING:
        with transaction:
            add_steps()
    else:
        async with transaction:
            add_steps()
    return rows(transaction.results)


def rows(values):
    return [pair for value in values for pair in value._asdict().items()]


async def perform(number, do, on, args, steps):
    """Make the calls that are not simply the method of that name."""
    target, verb = objects.get(on), do.partition(".")[2]
    if do == "connect":
        return await connect(number, args)
    if do == "session.transaction":
        return await commit(target, steps)
    if do == "session.state":
        return [("state", target.state)]
    if do == "session.next_state":
        return [("state", await asyncio.to_thread(states[target].get))]
    if do == "session.expire":
        return await done(target.expire_session(args["session"])) or []
    if do == "hold.state":
        return [("valid", target.valid), ("lost", target.lost)]
    if do == "hold.cancel":
        tasks[on].cancel()
        return []
    result = await done(getattr(target, verb)(**args))
    if verb == "lock":
        result = await done(result.acquire())
    objects[number] = result
    return describe(do, verb, target, result)


def describe(do, verb, target, result):
    """Return a result's fields. Where Python answers None or False, the other languages have a status."""
    if result is None and verb == "check":
        raise chubby.StaleSequencer("None")
    if (result is None and do == "watch.get") or (result is False and verb.startswith("wait_")):
        raise (chubby.LockLost if verb == "wait_valid" and target.lost else chubby.Timeout)(repr(result))
    if do == "follower.get":
        known = [] if result.data is None else [("data", result.data), *rows([result.stat])]
        return [("exists", result.data is not None), ("stale", result.stale), *known]
    return FIELDS.get(verb, lambda _: [])(result)


FIELDS = {
    "read": lambda data: [("data", data)],
    "read_with_stat": lambda both: [("data", both[0]), *rows([both[1]])],
    "exists": lambda exists: [("exists", exists)],
    "list": lambda names: [("names", name) for name in names],
    "acl": lambda acl: [(key, name) for key, names in rows([acl]) for name in names],
    "lock": lambda hold: [("token", hold.token), ("sequencer", hold.sequencer)],
    "check": lambda token: [("token", token)],
    "force_release": lambda count: [("count", count)],
    **dict.fromkeys(["stat", "write", "get"], lambda value: rows([value])),
    **dict.fromkeys(["create", "open"], lambda handle: [("instance", handle.instance)]),
    **dict.fromkeys(["holders", "waiters"], lambda requests: [("count", len(requests)), *rows(requests)]),
}


def encode(value):
    if isinstance(value, bool):
        return str(value).lower()
    if hasattr(value, "timestamp"):
        return str(int(value.timestamp()))
    return quote(value if isinstance(value, bytes) else str(0 if value is None else value))


async def serve(line):
    args, *steps = map(parse, line.split(" ; "))
    number = args.pop("id")
    tasks[number] = asyncio.current_task()
    try:
        fields = [("status", 0), *await perform(number, args.pop("do"), args.pop("on", None), args, steps)]
    except chubby.Error as error:
        fields = [("status", error.status), ("detail", error)]
    except asyncio.CancelledError:
        fields = [("status", chubby.errors.Cancelled.status), ("detail", "CancelledError")]
    except Exception:
        traceback.print_exc()
        os._exit(1)
    with output:
        print(f"id={number}", *(f"{key}={encode(value)}" for key, value in fields), flush=True)


async def serve_in_tasks():
    running = []
    while line := await asyncio.to_thread(sys.stdin.readline):
        running.append(asyncio.create_task(serve(line)))


def serve_in_threads():
    for line in sys.stdin:
        threading.Thread(target=asyncio.run, args=(serve(line),)).start()


if BLOCKING:
    serve_in_threads()
else:
    asyncio.run(serve_in_tasks())
