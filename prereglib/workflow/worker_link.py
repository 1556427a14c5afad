"""The worker's side of the conversation with `Worker`. Needs only the standard library."""

import os
import pickle
import pkgutil
import queue
import shutil
import sys
import threading
import time
import traceback
from pathlib import Path
from typing import IO, Any

from prereglib.errors import InputError
from prereglib.workflow.worker import LENGTH_BYTES

PROGRESS_INTERVAL_S = 0.05


class Cancelled(BaseException):
    """Unwinds a task. It is no `Exception`, so that nothing on the way takes it for a failure."""


class Link:
    """How a task reaches the application that started it."""

    def __init__(self, folder: Path, events: IO[bytes], orders: queue.Queue[str]) -> None:
        self.folder = folder
        self._events = events
        self._orders = orders
        self._step = ""
        self._reported_s = 0.0

    def send(self, kind: str, content: object = None) -> None:
        data = pickle.dumps((kind, content), protocol=5)
        self._events.write(len(data).to_bytes(LENGTH_BYTES))
        self._events.write(data)
        self._events.flush()

    def progress(self, step: str, done: int, total: int) -> None:
        """The task's `Progress`. It is also where a cancel takes effect."""
        if not self._orders.empty():  # Only a cancel comes unasked.
            raise Cancelled
        if step != self._step or done == total or time.monotonic() > self._reported_s + PROGRESS_INTERVAL_S:
            self._step, self._reported_s = step, time.monotonic()
            self.send("progress", (step, done, total))

    def ask(self, question: object) -> Any:
        """Wait for the application's answer."""
        self.send("question", question)
        if self._orders.get() == "cancel":
            raise Cancelled
        return pickle.loads((self.folder / "answer").read_bytes())


def serve(folder: Path) -> None:
    """Run tasks until the application's end of standard input closes."""
    # On Windows, loading some libraries hangs while a thread is reading descriptor 0.
    source = os.fdopen(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    orders: queue.Queue[str] = queue.Queue()
    threading.Thread(target=_listen, args=(source, orders, folder), daemon=True).start()
    while True:
        if orders.get() == "run":  # Anything else came too late for the last task.
            _run(folder, orders)


def _listen(source: IO[str], orders: queue.Queue[str], folder: Path) -> None:
    for line in source:
        orders.put(line.strip())
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


def _run(folder: Path, orders: queue.Queue[str]) -> None:
    request = folder / "run"
    events_name, task, arguments = pickle.loads(request.read_bytes())
    request.unlink()
    with (folder / events_name).open("ab") as events:
        link = Link(folder, events, orders)
        try:
            link.send("done", pkgutil.resolve_name(task)(link, **arguments))
        except Cancelled:
            link.send("cancelled")
        except (InputError, OSError) as error:
            link.send("refused", str(error))
        except ImportError as error:
            link.send("refused", f"The worker's Python, {sys.executable}, lacks a package: {error}.")
        except Exception:
            link.send("failed", traceback.format_exc())
