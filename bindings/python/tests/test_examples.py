import signal

from support import PROJECT, OwnCellTest, eventually

EXAMPLES = PROJECT / "examples"


class ExampleTest(OwnCellTest):
    def token(self, program, name):
        line = program.line()
        self.assertRegex(line, rf"^{name}: primary, token \d+$")
        return int(line.split()[-1])

    def test_election(self):
        self.path = "/demo/primary"
        a = self.start(EXAMPLES / "election.py", "a", "a:1")
        first = self.token(a, "a")
        b = self.start(EXAMPLES / "election.py", "b", "b:2")
        self.assertEqual(b.line(), "b: following a:1")
        self.wait_for_waiters(1)

        self.s.force_release(self.path)
        second = self.token(b, "b")
        self.assertEqual({a.line(), a.line()}, {"a: lost the lock", "a: following b:2"})
        b.kill()
        self.assertTrue(first < second < self.token(a, "a"))
        self.assertEqual(self.s.holders(self.path)[0].note, b"a:1")

    def test_workers_and_monitor(self):
        early = self.s.create("/demo/workers/early", "starting", ephemeral=True)
        monitor = self.start(EXAMPLES / "monitor.py")
        self.assertEqual(monitor.line(), "arrived early starting")
        early.write("ready")
        self.assertEqual(monitor.line(), "changed early ready")

        worker = self.start(EXAMPLES / "worker.py", "early")
        self.assertEqual(monitor.line(), "gone early")
        arrival = monitor.line()
        if arrival != "arrived early ready":  # a slow monitor sees the two as one
            self.assertEqual((arrival, monitor.line()), ("arrived early starting", "changed early ready"))
        worker.process.send_signal(signal.SIGKILL)
        self.assertEqual(monitor.line(), "gone early")
        eventually(lambda: self.s.list("/demo/workers") == [])
