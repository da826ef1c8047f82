"""Runs the chubby command that came with this package."""

from __future__ import annotations

import os
import signal
import subprocess
import sys

from . import _locate


def main() -> None:
    """Become the command, so that its signals and exit status are its own."""
    command = _locate.command()
    if sys.platform == "win32":
        signal.signal(signal.SIGINT, lambda *_: None)  # the console sends Ctrl-C to the command too
        sys.exit(subprocess.call([command, *sys.argv[1:]]))
    else:
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execv(command, [command, *sys.argv[1:]])


if __name__ == "__main__":
    main()
