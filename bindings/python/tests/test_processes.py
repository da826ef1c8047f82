"""Exit, fork and multiprocessing. Each runs in a program of its own."""

import tempfile
import textwrap
from pathlib import Path

from support import CellTest, eventually

# With this lease and no witness, only the program's own close frees a lock while a test waits.
CONNECT = "s = chubby.connect(lease=60, witness=False)"


class ExitTest(CellTest):
    def test_exit_frees_locks_and_ends_daemon_threads_silently(self):
        program = self.script(f"""
            import threading
            {CONNECT}
            s.on_state(lambda state: None)
            s.create(path, ephemeral=True)
            hold, watch = s.lock(path).acquire(), s.watch(path + "/quiet")
            def write_on():
                while True:
                    s.write(path, "x")
            for wait in (s.lock(path).acquire, hold.wait_invalid, watch.get, write_on):
                threading.Thread(target=wait, daemon=True).start()
            sys.stdin.read()
        """)
        self.wait_for_waiters(1)
        self.assertEqual(program.finish(), (0, ""))
        self.assertEqual((self.s.holders(self.path), self.s.exists(self.path)), ([], False))

    def test_threads_and_exit_functions_keep_the_session(self):
        program = self.script(f"""
            import atexit, threading
            atexit.register(lambda: print(hold.valid))
            {CONNECT}
            hold = s.lock(path).acquire()
            threading.Thread(target=lambda: (threading.main_thread().join(), print(hold.valid))).start()
        """)
        self.assertEqual(program.finish(), (0, "True\nTrue"))

    def test_exit_closes_an_asyncio_session(self):
        program = self.script("""
            import asyncio
            async def main():
                s = await chubby.aio.connect(lease=60, witness=False)
                await s.lock(path).acquire()
            asyncio.run(main())
        """)
        self.assertEqual((program.finish(), self.s.holders(self.path)), ((0, ""), []))


class ForkTest(CellTest):
    def test_a_child_leaves_its_parents_session_alone_and_can_connect(self):
        program = self.script(f"""
            import warnings
            warnings.simplefilter("ignore", DeprecationWarning)
            {CONNECT}
            s.on_state(lambda state: None)
            handle, watch, follower = s.create(path, "x", ephemeral=True), s.watch(path), s.follow(path)
            s.read(path)
            with s.lock(path) as hold:
                if os.fork() == 0:
                    print(hold.valid, hold.wait_invalid(), "inherited" in repr(s))
                    calls = lambda: s.read(path), s.lock(path).acquire, handle.read, watch.get, follower.get
                    for call in calls:
                        try:
                            call()
                        except chubby.Forked:
                            print("forked", end=" ")
                    for inherited in (handle, watch, follower, s):
                        inherited.close()
                    hold.release()
                    print(chubby.connect().read(path))
                    sys.exit()
                print(os.wait()[1], hold.valid, s.check(hold.sequencer) == hold.token, handle.read())
        """)
        expected = "False True True\nforked forked forked forked forked b'x'\n0 True True b'x'"
        self.assertEqual(program.finish(), (0, expected))

    def test_a_child_leaves_its_parents_event_loop_alone(self):
        program = self.script("""
            import asyncio, warnings
            warnings.simplefilter("ignore", DeprecationWarning)
            async def child(inherited):
                await inherited.close()
                async with chubby.aio.connect() as s:
                    await s.write(path, "child")
            async def main():
                async with chubby.aio.connect() as s:
                    if os.fork() == 0:
                        asyncio.run(child(s))
                        os._exit(0)
                    print(os.wait()[1], await s.read(path))
            asyncio.run(main())
        """)
        self.assertEqual(program.finish(), (0, "0 b'child'"))

    def test_a_child_does_not_keep_its_dead_parents_lock(self):
        program = self.script("""
            import warnings
            warnings.simplefilter("ignore", DeprecationWarning)
            chubby.connect(lease=1, witness=False).lock(path).acquire()
            if os.fork() == 0:
                print("child")
                sys.stdin.read()
            os._exit(0)
        """)
        self.assertEqual(program.line(), "child")
        eventually(lambda: not self.s.holders(self.path))
        self.assertEqual(program.finish(), (0, ""))

    def test_multiprocessing_before_and_after_use(self):
        code = f"""
            import multiprocessing, sys, warnings
            import chubby

            def add(path):
                {CONNECT}
                s.lock(path).acquire()  # left for the exit to free
                s.write(path, str(int(s.read(path)) + 1))

            def run(method):
                context = multiprocessing.get_context(method)
                workers = [context.Process(target=add, args=sys.argv[1:]) for _ in range(3)]
                for worker in workers:
                    worker.start()
                for worker in workers:
                    worker.join()

            if __name__ == "__main__":
                warnings.simplefilter("ignore", DeprecationWarning)
                run("fork")
                with chubby.connect().lock(sys.argv[1] + "/parent"):
                    for method in ("fork", "spawn", "forkserver"):
                        run(method)
        """
        self.s.write(self.path, "0")
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "main.py").write_text(textwrap.dedent(code))
            self.assertEqual(self.start(Path(folder, "main.py"), self.path).finish(), (0, ""))
        self.assertEqual(self.s.read(self.path), b"12")
