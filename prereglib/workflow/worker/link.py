"""The worker's side of the conversation with `Worker`. Needs only the standard library."""

import copyreg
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
from prereglib.workflow.worker.mail import Events, Slot, plain_path

PROGRESS_INTERVAL_S = 0.05


class Cancelled(BaseException):
    """Unwinds a task. It is no `Exception`, so that nothing on the way takes it for a failure."""


class Link:
    """How one task reaches the application that started it, from any of its threads."""

    def __init__(self, folder: Path, number: int) -> None:
        self.shown, self._answers = Slot(folder / "shown"), Slot(folder / "answer")
        self._request, self._events = folder / f"task-{number}", Events(folder / f"events-{number}")
        self._sending = threading.Lock()
        self._answered = threading.Semaphore(0)
        self._stopped = False
        self._step, self._reported_s = "", 0.0

    def send(self, kind: str, content: object = None) -> None:
        with self._sending:
            self._events.append((kind, content))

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
        return self._answers.take()

    def hear(self, order: str) -> None:
        """Take an `answer` or a `cancel`."""
        self._stopped |= order == "cancel"
        self._answered.release()

    def run(self) -> None:
        try:
            self.send("done", self._call())
        except Cancelled:
            self.send("cancelled")
        except (InputError, OSError) as error:
            self.send("refused", str(error))
        except ImportError as error:
            self.send("refused", f"The worker's Python, {sys.executable}, lacks a package: {error}.")
        except Exception:
            self.send("failed", traceback.format_exc())

    def _call(self) -> object:
        try:
            with self._request.open("rb") as file:
                task, arguments = pickle.load(file)
            self._request.unlink()
            return pkgutil.resolve_name(task)(self, **arguments)
        finally:
            self.hear("cancel")  # No thread of the task may go on waiting for an answer.


def serve(folder: Path) -> None:
    """Run tasks until the application's end of standard input closes."""
    copyreg.pickle(type(folder), lambda path: (plain_path, (str(path),)))
    # On Windows, loading some libraries hangs while a thread is reading descriptor 0.
    orders = os.fdopen(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    links: SimpleQueue[Link] = SimpleQueue()
    threading.Thread(target=_listen, args=(orders, links, folder), daemon=True).start()
    while True:
        links.get().run()


def _listen(orders: IO[str], links: SimpleQueue[Link], folder: Path) -> None:
    for order in map(str.strip, orders):
        if order.isdigit():
            links.put(link := Link(folder, int(order)))
        else:
            link.hear(order)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)
