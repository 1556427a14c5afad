"""The process that `prereg` and `python -m prereglib` start."""

import io
import signal
import sys

from prereglib.cli.main import main
from prereglib.memory import collect_seldom, keep_freed_memory


def start() -> None:
    # A scheduler's or the system's request to stop gets the same clean ending as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Windows writes to a pipe or a file in the local code page, which lacks most of what names and paths may hold.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    keep_freed_memory()
    collect_seldom()
    main()


if __name__ == "__main__":
    start()
