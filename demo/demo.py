"""`make demo`: three real daemons, an election between C and Python, and a process monitor."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from processes import PATIENCE_SECONDS, Processes, say

ROOT = Path(__file__).resolve().parent.parent
MEMBERS = ("ash", "birch", "cedar")
LOCK = "/demo/primary"


def chubby(*args: str) -> str:
    command = [str(ROOT / "build/bin/chubby"), *args]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(f"demo: chubby {args[0]} failed: {done.stderr}")
    return done.stdout


def until(what: str, condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit(f"demo: gave up waiting for {what}")
        time.sleep(0.02)


def since(start: float) -> str:
    return f"{(time.monotonic() - start) * 1000:.0f} ms"


class Demo:
    def __init__(self, folder: Path, processes: Processes) -> None:
        self.folder = folder
        self.processes = processes
        self.master = ""
        self.followers = list(MEMBERS)

    def socket(self, member: str) -> str:
        return f"unix:{self.folder / member / 'chubby.sock'}"

    def ask(self, *args: str) -> str:
        return chubby("--cell", self.socket(self.followers[0]), *args)

    def status(self) -> Any:
        return json.loads(self.ask("status", "--wait", "--json"))

    def example(self, language: str, program: str, *args: str) -> None:
        """Run an example beside one of the followers: it needs only that daemon's socket."""
        command = [str(ROOT / "build/examples" / program)]
        if language == "python":
            command = [sys.executable, str(ROOT / f"bindings/python/examples/{program}.py")]
        self.processes.start(
            args[0] if args else program,
            [*command, *args],
            CHUBBY_CELL=self.socket(self.followers[language == "python"]),
            PYTHONPATH=str(ROOT / "bindings/python/src"),
        )

    def form_cell(self) -> None:
        say("1. Three daemons form a cell on loopback: one init, two invitations.")
        start = time.monotonic()
        for name in MEMBERS:
            data = ["--data", str(self.folder / name)]
            first = name == MEMBERS[0]
            enrol = ["init"] if first else ["join", self.ask("invite", "replica").strip()]
            chubby(*enrol, *data, "--name", name, "--listen", "127.0.0.1:0")
            self.processes.start(name, [str(ROOT / "build/bin/chubby"), "serve", *data])
        until(
            "three voters",
            lambda: [m["role"] for m in self.status()["members"] if m["alive"]] == ["voter"] * 3,
        )
        took = since(start)
        self.master = self.status()["master"]
        self.followers.remove(self.master)
        for line in self.ask("status").splitlines():
            say(f"    | {line}")
        say(f"   That took {took}.")

    def elect(self) -> int:
        say(f"\n2. Candidates in C and Python compete for {LOCK}.")
        self.example("c", "election", "c-1", "192.0.2.1:5432")
        token = int(self.processes.expect(r"c-1: primary, token (\d+)")[0][1])
        for waiters, (language, name) in enumerate((("python", "python-2"), ("c", "c-3")), 1):
            self.example(language, "election", name, f"192.0.2.{name[-1]}:5432")
            self.processes.expect(f"{name}: following 192.0.2.1:5432")
            self.await_waiters(waiters)
        return token

    def await_waiters(self, count: int) -> None:
        def queued() -> bool:
            locks = json.loads(self.ask("locks", "--json"))
            return any(lock["waiter_count"] == count for lock in locks)

        until("the candidates to queue", queued)

    def kill_primary(self, old_token: int) -> int:
        say("\n3. kill -9 the primary. Its daemon sees it die, so nobody waits for its 12 s lease.")
        killed = self.processes.kill("c-1")
        match, took = self.processes.expect(r"python-2: primary, token (\d+)", killed)
        self.processes.expect("c-3: following 192.0.2.2:5432", killed)
        token = int(match[1])
        if token <= old_token:
            raise SystemExit("demo: the token did not rise")
        say(f"   The next in line took over in {took:.1f} ms, with token {token} > {old_token}.")
        return token

    def kill_master(self, token: int) -> None:
        say(f"\n4. kill -9 the master, {self.master}.")
        killed = self.processes.kill(self.master)
        self.ask("put", "/demo/note", "still here")
        took = since(killed)
        holders = json.loads(self.ask("holders", LOCK, "--json"))
        if [holder["token"] for holder in holders] != [token]:
            raise SystemExit(f"demo: the primary lost its lock: {holders}")
        say(f"   {self.status()['master']} is master, and took a write {took} after the kill.")
        say(f"   The primary keeps its lock, with token {token}.")

    def monitor(self) -> None:
        say("\n5. Workers keep their status in ephemeral files; a monitor prints the events.")
        for watcher, language, worker in (("python", "c", "worker-1"), ("c", "python", "worker-2")):
            say(f"   A {watcher.title()} monitor and a {language.title()} worker:")
            self.example(watcher, "monitor")
            self.example(language, "worker", worker)
            self.processes.expect(f"(arrived|changed) {worker} ready")
            _, took = self.processes.expect(f"gone {worker}", self.processes.kill(worker))
            say(f"   kill -9 of {worker} was reported in {took:.1f} ms.")
            self.processes.kill("monitor")


def main() -> None:
    for name in [name for name in os.environ if name.startswith("CHUBBY_")]:
        del os.environ[name]
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    temporary = tempfile.TemporaryDirectory(prefix="chubby-demo-")
    with temporary as folder, Processes(Path(folder)) as processes:
        demo = Demo(Path(folder), processes)
        demo.form_cell()
        demo.kill_master(demo.kill_primary(demo.elect()))
        demo.monitor()
    say("\nDone. Nothing is left running.")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        say("\nStopped. Nothing is left running.")
        sys.exit(130)
