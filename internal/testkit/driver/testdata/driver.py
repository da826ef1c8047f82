"""The Python driver, for the blocking form (argument "python") and for "asyncio". See ../doc.go.

A call is the method or property of its name, and its arguments are that method's keywords. `perform`
has the exceptions.
"""

import asyncio
import contextlib
import functools
import inspect
import os
import queue
import sys
import threading
import time
import traceback
from urllib.parse import quote, unquote_to_bytes

import chubby
import chubby.aio

BLOCKING = sys.argv[1] == "python"
RELEASED = not hasattr(chubby, "Client")
objects, states, tasks = {}, {}, {}  # by the id of the request that made each
output = threading.Lock()

# The field for a plain result, where that is not the call's own name.
RESULT_NAMES = {
    "read": "data",
    "list": "names",
    "check": "token",
    "force_release": "count",
    "cancel": "in_time",
}
# The methods that the protocol has other names for.
METHODS = {"describe": "stat", "withdraw": "cancel"}
# What a reply says of an object that it opens, by its kind.
OPENED = {"hold": ["token", "sequencer"], "handle": ["instance"]}


def argument(word):
    """Return a key=value word as a keyword and its value."""
    key, _, encoded = word.partition("=")
    raw = unquote_to_bytes(encoded)
    text = raw.decode(errors="surrogateescape")
    if key in ("data", "note"):
        return key, raw
    if key in ("read", "write", "admin"):
        return key, text.replace(",", " ").split()
    if key.endswith("_ms"):
        return key.removesuffix("_ms"), int(raw) / 1000
    if key.startswith("no_"):
        return key.removeprefix("no_"), text != "true"
    return key, int(raw) if raw.isdigit() else {"true": True, "false": False}.get(text, text)


def parse(text):
    name, *words = text.split()
    return name, dict(map(argument, words))


async def done(result):
    return await result if inspect.isawaitable(result) else result


async def connect(number, args):
    args.pop("wait", None)
    session = await done((chubby if BLOCKING else chubby.aio).connect(**args))
    objects[number], states[number] = session, queue.SimpleQueue()
    session.on_state(states[number].put)
    return [("opened", "session"), ("session", session.id), ("principal", session.principal)]


def make_client(number, args):
    client = (chubby if BLOCKING else chubby.aio).Client(**args)
    objects[number], states[number] = client, queue.SimpleQueue()
    client.on_state(states[number].put)
    return [("opened", "session")]


async def commit(session, steps):
    transaction = session.transaction()
    async with contextlib.AsyncExitStack() as block:
        await done((block.enter_context if BLOCKING else block.enter_async_context)(transaction))
        for name, args in steps:
            getattr(transaction, name)(**args)
    return fields("transaction", transaction.results)


async def lock(target, args):
    if RELEASED:
        args.pop("linger", None)
    cancel, wait = args.pop("cancel", None), args.pop("wait", None)
    if cancel and not BLOCKING:
        asyncio.get_running_loop().call_later(cancel, asyncio.current_task().cancel)
    return await done(target.lock(**args).acquire(timeout=cancel if cancel and BLOCKING else wait))


@functools.cache
def takes_timeout(kind, verb):
    return "timeout" in inspect.signature(getattr(kind, verb)).parameters


async def invoke(target, verb, args):
    method, wait = getattr(target, verb), args.pop("wait", None)
    if wait is not None and takes_timeout(type(target), verb):
        args["timeout"] = wait
    return await done(method(**args) if callable(method) else method)


async def perform(number, on, call, args, steps):
    """Make a call, and return its fields."""
    target, verb = objects.get(on), call.partition(".")[2]
    if call == "connect":
        return await connect(number, args)
    if call == "client":
        return make_client(number, args)
    if call == "cancel":
        tasks[on].cancel()
        return []
    if call == "session.transaction":
        return await commit(target, steps)
    if call == "session.next_state":
        return [("state", states[on].get() if BLOCKING else await asyncio.to_thread(states[on].get))]
    if call == "hold.state":
        return [("valid", target.valid), ("lost", target.lost)] + (
            [] if RELEASED else [("remaining_ns", int(target.remaining * 1e9))]
        )
    if verb == "request":
        target, args = target.lock(**args), {}
    verb = METHODS.get(verb, verb)
    result = await (lock(target, args) if verb == "lock" else invoke(target, verb, args))

    # Where Python answers None or False, the other languages have a status.
    if result is None and call == "session.check":
        raise chubby.StaleSequencer("None")
    if (result is None and verb in ("get", "wait", "next")) or (
        result is False and call.startswith("hold.wait_")
    ):
        raise (chubby.LockLost if verb == "wait_valid" and target.lost else chubby.Timeout)(repr(result))

    if call == "follower.get":
        return [("exists", result.data is not None), ("stale", result.stale), *fields("data", result[:2])]
    if call == "lockfollower.get":
        return [("count", len(result.holders)), *fields("holders", result)]
    if call in ("session.read_tree", "treefollower.get"):
        files = [pair for path, data in result.files.items() for pair in (("path", path), ("data", data))]
        return [("revision", result.revision), ("nodes", len(result.stats)), ("stale", result.stale), *files]
    if call.endswith("follower.wait"):
        return []
    if call == "session.session":
        objects[number] = result
        return [("opened", "session"), ("session", result.id)]
    if verb == "read_with_stat":
        return fields("data", result)
    if type(result).__module__.startswith("chubby") and not isinstance(result, (tuple, str)):
        objects[number], kind = result, type(result).__name__.lower()
        return [("opened", kind), *((name, getattr(result, name)) for name in OPENED.get(kind, []))]
    count = [("count", len(result))] if isinstance(result, list) else []
    return count + fields(RESULT_NAMES.get(verb, verb), result)


def fields(name, value):
    """Flatten a result. A named tuple gives its own names, and a list repeats them for each item."""
    if hasattr(value, "_asdict"):
        items = ((key, 0 if item is None else item) for key, item in value._asdict().items())
        return [pair for key, item in items for pair in fields(key, item)]
    if isinstance(value, (list, tuple)):
        return [pair for item in value for pair in fields(name, item)]
    return [] if value is None else [(name, value)]


def encode(value):
    if isinstance(value, bool):
        return str(value).lower()
    if hasattr(value, "timestamp"):
        return str(int(value.timestamp()))
    return quote(value if isinstance(value, bytes) else str(value))


def now():
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME)


async def serve(line):
    try:
        number, on, rest = line.split(" ", 2)
        (call, args), *steps = map(parse, rest.split(" ; "))
        begin = now()
        status, results = 0, await perform(number, on, call, args, steps)
    except chubby.Error as error:
        status, results = error.status, [("detail", error)]
    except asyncio.CancelledError:
        status, results = chubby.Cancelled.status, [("detail", "CancelledError")]
    except Exception:
        traceback.print_exc()
        os._exit(1)
    words = [number, status, begin, now(), *(f"{key}={encode(value)}" for key, value in results)]
    with output:
        print(*words, flush=True)
    tasks.pop(number, None)


async def serve_in_tasks():
    while line := await asyncio.to_thread(sys.stdin.readline):
        tasks[line.partition(" ")[0]] = asyncio.create_task(serve(line))


def serve_blocking(line):
    """With the blocking form nothing is ever awaited, so one step runs the coroutine to its end."""
    with contextlib.suppress(StopIteration):
        serve(line).send(None)


if BLOCKING:
    for request in sys.stdin:
        threading.Thread(target=serve_blocking, args=(request,)).start()
else:
    asyncio.run(serve_in_tasks())
