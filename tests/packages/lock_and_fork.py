"""Takes a lock with the installed wheel, and hands it to a forked child."""

import os
import platform
import time

import chubby

client = chubby.Client()
with client.lock("/job") as hold:
    child = os.fork()
    if child == 0:
        assert not hold.valid, "the child has its parent's hold"
        with client.lock("/job") as own:
            client.write("/token", str(own.token))
        os._exit(0)
    deadline = time.monotonic() + 60
    while not client.waiters("/job"):
        assert time.monotonic() < deadline, "the child has not joined the queue"
        time.sleep(0.05)
    assert hold.valid, "the fork cost the parent its hold"

assert os.waitpid(child, 0)[1] == 0, "the child failed"
assert int(client.read("/token")) > hold.token
print(platform.machine(), os.confstr("CS_GNU_LIBC_VERSION"))
