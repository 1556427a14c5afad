"""Tasks that the worker's tests run."""

import os
import sys
import time
from pathlib import Path

from prereglib.errors import InputError


def count(link, total):
    for done in range(total):
        link.send("number", done)
        link.progress("Counting", done + 1, total)
        time.sleep(0.001)
    return os.getpid()


def ignore_cancel(link):
    link.send("number", 0)
    time.sleep(60)


def fail(link, how):
    if how == "input":
        raise InputError("Fälle 肝臓: no such organ")
    if how == "import":
        import a_package_that_is_absent  # noqa: F401
    if how == "crash":
        sys.stderr.buffer.write("Zugriff verweigert: Gerät".encode("cp1252"))
        sys.stderr.flush()
        os._exit(3)
    return 1 / 0


def invert_frame(link):
    frame, picture = link.ask("a frame, please")
    link.shown.put((frame + 1, 255 - picture))
    link.shown.put((frame + 2, picture))


def where(link):
    return Path("Fälle") / "case.toml"
