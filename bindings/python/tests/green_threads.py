"""Under gevent and eventlet, every wait lets the other greenlets run. `make test-python-green` runs these."""

from support import CellTest

IMPORT = "import chubby\nc = chubby.Client(timeout=30)\nc.exists('/')\n"
GEVENT = "from gevent import sleep, spawn, Timeout\nfinish = lambda g: g.get()\n"
EVENTLET = (
    "import warnings\nwarnings.simplefilter('ignore')\n"
    "from eventlet import sleep, spawn, Timeout\nfinish = lambda g: g.wait()\n"
)
PATCH_GEVENT = "from gevent import monkey\nmonkey.patch_all()\n"
PATCH_EVENTLET = "import eventlet\neventlet.monkey_patch()\n"

# In each of these, a wait that kept the hub from running would never end.
WAITS = """
def until(condition):
    while not condition():
        sleep(0.005)

def beside(wait, end):
    waiting = spawn(wait)
    sleep(0.02)
    end()
    return finish(waiting)

def job():
    with lock as hold:
        inside.append(hold)
        sleep(0)
        assert inside.pop() is hold and not inside

lock, inside, descriptors = c.lock(path), [], len(os.listdir("/proc/self/fd"))
jobs = [spawn(job) for _ in range(100)]
sleep(0.01)
assert len(os.listdir("/proc/self/fd")) < descriptors + 10
for each in jobs:
    finish(each)

hold = lock.acquire()
try:
    with Timeout(0.02):
        lock.acquire()
except Timeout:
    assert c.waiters(path) == []
request = lock.request()
hold = beside(request.wait, hold.release)
campaign = c.campaign(path)
hold = beside(campaign.next, hold.release)
assert beside(hold.wait_invalid, campaign.close)

heard, states = [], []
watch, follower = c.watch(path), c.follow(path, on_change=lambda f: heard.append(f.data))
assert watch.get(0.01) is None
assert beside(watch.get, lambda: c.write(path, "1")).kind == "created"
until(lambda: follower.data == b"1")
follower.wait()
assert beside(follower.wait, lambda: c.write(path, "2")).data == b"2"
assert beside(lambda: list(watch), watch.close)
until(lambda: b"2" in heard)

c.on_state(states.append)
c.session.close()
until(lambda: states == ["expired", "safe"])

if child := os.fork():
    until(lambda: c.exists(path + "-done"))
else:
    import signal
    signal.alarm(30)  # so that a child that hangs does not outlive the test
    if "eventlet" in sys.modules:  # whose hub would share its epoll with the parent's
        sys.modules["eventlet.hubs"].use_hub()
    c.write(path, "3")
    until(lambda: follower.data == b"3" and b"3" in heard)
    assert heard.count(b"3") == 1
    c.write(path + "-done", "")
    os._exit(0)
print("done")
"""


class GreenTest(CellTest):
    def check(self, *setup):
        code = f"{''.join(setup)}import os, sys\npath = {self.path!r}\n{WAITS}"
        self.assertEqual(self.start("-u", "-c", code).finish(), (0, "done"))

    def test_gevent_patched_before_the_import(self):
        self.check(PATCH_GEVENT, GEVENT, IMPORT)

    def test_gevent_patched_after_connecting(self):
        self.check(IMPORT, PATCH_GEVENT, GEVENT)

    def test_gevent_not_patched(self):
        self.check(GEVENT, "import os, gevent.os\nos.fork = gevent.os.fork\n", IMPORT)

    def test_eventlet_patched_before_the_import(self):
        self.check(EVENTLET, PATCH_EVENTLET, IMPORT)

    def test_eventlet_patched_after_connecting(self):
        self.check(IMPORT, EVENTLET, PATCH_EVENTLET)
