"""A worker that keeps its status in an ephemeral file, which goes when the worker does.

Usage: worker.py NAME
"""

import contextlib
import sys
import threading
import time

import chubby


def main(name: str) -> None:
    with chubby.connect() as session:
        expired = threading.Event()

        @session.on_state
        def notice_expiry(state: chubby.State) -> None:
            if state is chubby.State.EXPIRED:
                expired.set()

        # With replace, a restarted worker need not wait for its old session to end.
        status = session.create(f"/demo/workers/{name}", "starting", ephemeral=True, replace=True)
        time.sleep(0.2)  # a real worker loads its data here
        status.write("ready")
        expired.wait()  # and does its work here
    sys.exit(f"{name}: the session expired")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: worker.py NAME")
    with contextlib.suppress(KeyboardInterrupt):
        main(sys.argv[1])
