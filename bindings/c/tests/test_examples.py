"""Runs every example."""

import json
import time

from harness import BUILD, PATIENCE_S, CellTest

EXAMPLES = BUILD / "examples"


class Examples(CellTest):
    def wait_for_a_waiter(self, path):
        deadline = time.monotonic() + PATIENCE_S
        while not json.loads(self.chubby("holders", "--waiters", "--json", path)):
            self.assertLess(time.monotonic(), deadline)

    def test_election(self):
        primary = self.check_election(EXAMPLES / "election")
        third = self.start(EXAMPLES / "election", "c", "192.0.2.3:3")
        third.expect("c: following 192.0.2.2:2")
        self.wait_for_a_waiter("/demo/primary")
        self.chubby("unlock", "--force", "/demo/primary")
        primary.expect("b: lost the lock")
        third.expect(r"c: primary, token \d+")
        primary.expect("b: following 192.0.2.3:3")

    def test_workers_and_monitor(self):
        self.chubby("put", "/demo/workers/early", "idle")
        monitor = self.start(EXAMPLES / "monitor")
        monitor.expect("arrived early idle")
        self.chubby("put", "/demo/workers/early", "busy")
        monitor.expect("changed early busy")
        worker = self.start(EXAMPLES / "worker", "w1")
        monitor.expect("(arrived|changed) w1 ready")
        worker.kill()
        monitor.expect("gone w1")
        self.chubby("rm", "-r", "/demo")
        monitor.expect("gone early")

    def test_epoll(self):
        self.chubby("mkdir", "/inbox")
        first = self.start(EXAMPLES / "epoll", "/lock", "/unused")
        first.expect(r"holding /lock, token \d+")
        second = self.start(EXAMPLES / "epoll", "/lock", "/inbox")
        second.expect("watching /inbox")
        self.chubby("put", "/inbox/letter", "hello")
        second.expect("created /inbox/letter")
        first.process.terminate()
        self.assertEqual(first.process.wait(PATIENCE_S), 0)
        second.expect(r"holding /lock, token \d+")
