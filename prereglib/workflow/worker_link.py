"""The worker's side of the conversation with `Worker`. Needs only the standard library."""

import os
import pickle
import pkgutil
import shutil
import sys
import threading
import time
import traceback
from pathlib import Path
from queue import SimpleQueue
from typing import IO, Any

from prereglib.errors import InputError
from prereglib.workflow.worker import LENGTH_BYTES

PROGRESS_INTERVAL_S = 0.05


class Cancelled(BaseException):
    """Unwinds a task. It is no `Exception`, so that nothing on the way takes it for a failure."""


class Link:
    """How one task reaches the application that started it, from any of its threads."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._events = folder
        self._sending = threading.Lock()
        self._answered = threading.Semaphore(0)
        self._stopped = False
        self._step, self._reported_s = "", 0.0

    def send(self, kind: str, content: object = None) -> None:
        data = pickle.dumps((kind, content), protocol=5)
        with self._sending, self._events.open("ab") as events:
            events.write(len(data).to_bytes(LENGTH_BYTES))
            events.write(data)

    def progress(self, step: str, done: int, total: int) -> None:
        """The task's `Progress`. It is also where a cancel takes effect."""
        if self._stopped:
            raise Cancelled
        if step != self._step or done == total or time.monotonic() > self._reported_s + PROGRESS_INTERVAL_S:
            self._step, self._reported_s = step, time.monotonic()
            self.send("progress", (step, done, total))

    def ask(self, question: object) -> Any:
        """Wait for the application's answer. One thread asks at a time."""
        if not self._stopped:
            self.send("question", question)
            self._answered.acquire()
        if self._stopped:
            raise Cancelled
        return pickle.loads((self._folder / "answer").read_bytes())

    def hear(self, order: str) -> None:
        """Take an `answer` or a `cancel`."""
        self._stopped |= order == "cancel"
        self._answered.release()

    def run(self) -> None:
        request = self._folder / "run"
        events_name, task, packed = pickle.loads(request.read_bytes())
        request.unlink()
        self._events = self._folder / events_name
        try:
            try:
                # The arguments are unpacked only now, since that imports the packages that they need.
                value = pkgutil.resolve_name(task)(self, **pickle.loads(packed))
            finally:
                self.hear("cancel")  # No thread of the task may go on waiting for an answer.
            self.send("done", value)
        except Cancelled:
            self.send("cancelled")
        except (InputError, OSError) as error:
            self.send("refused", str(error))
        except ImportError as error:
            self.send("refused", f"The worker's Python, {sys.executable}, lacks a package: {error}.")
        except Exception:
            self.send("failed", traceback.format_exc())


def serve(folder: Path) -> None:
    """Run tasks until the application's end of standard input closes."""
    # On Windows, loading some libraries hangs while a thread is reading descriptor 0.
    orders = os.fdopen(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    links: SimpleQueue[Link] = SimpleQueue()
    threading.Thread(target=_listen, args=(orders, links, folder), daemon=True).start()
    while True:
        links.get().run()


def _listen(orders: IO[str], links: SimpleQueue[Link], folder: Path) -> None:
    for order in map(str.strip, orders):
        if order == "run":
            links.put(link := Link(folder))
        else:
            link.hear(order)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)
