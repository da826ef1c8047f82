"""A worker that keeps its status in a file, which goes when the worker does. Usage: worker.py NAME"""

import contextlib
import sys
import time

import chubby

with contextlib.suppress(KeyboardInterrupt), chubby.Client() as client:
    status = client.register(f"/demo/workers/{sys.argv[1]}", "starting")
    time.sleep(0.2)  # a real worker loads its data here
    status.set("ready")
    while True:
        time.sleep(60)  # and does its work here
