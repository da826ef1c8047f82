"""A client that speaks the line protocol of tests/faults/history, one request at a time.

Only a lock's wait has the request's timeout; other calls have the session's.
"""

import sys
import time
from types import SimpleNamespace

import chubby


class Worker:
    """Each method takes a request, and returns the reply's result, text and items, or None for none."""

    def connect(self, q):
        self.session = chubby.connect(lease=q.number / 1000, timeout=1.0)
        return self.session.id, "-"

    def close(self, q):
        self.session.close()

    def state(self, q):
        return 0, self.session.state.value

    def read(self, q):
        data, stat = self.session.read_with_stat(q.path)
        return stat.generation, data.decode()

    def write(self, q):
        generation = None if q.number < 0 else q.number
        stat = self.session.write(q.path, q.value, if_generation=generation, sequencer=q.sequencer)
        return stat.generation, "-"

    def delete(self, q):
        self.session.delete(q.path, recursive=True)

    def list(self, q):
        return 0, "-", *self.session.list(q.path)

    def lock(self, q):
        self.taken = self.session.lock(
            q.path,
            shared=q.limit != 0,
            limit=q.limit if q.limit > 0 else None,
            timeout=q.timeout,
            note=q.value.encode(),
            lock_delay=q.delay,
        )
        self.hold = self.taken.acquire()
        return self.hold.token, self.hold.sequencer

    def valid(self, q):
        if not self.hold.valid:
            raise chubby.LockLost

    def release(self, q):
        self.taken.release()

    def check(self, q):
        if self.session.check(q.sequencer) is None:
            raise chubby.StaleSequencer


def now():
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME)


worker = Worker()
for line in sys.stdin:
    tag, verb, timeout_ms, path, value, number, sequencer, limit, delay_ms = line.split()
    request = SimpleNamespace(
        timeout=int(timeout_ms) / 1000,
        path=path,
        value=value,
        number=int(number),
        sequencer=None if sequencer == "-" else sequencer,
        limit=int(limit),
        delay=int(delay_ms) / 1000,
    )
    begin = now()
    try:
        code, results = 0, getattr(worker, verb)(request)
    except chubby.Error as error:
        code, results = error.status, None
    print(tag, begin, now(), code, *(results or (0, "-")), flush=True)
