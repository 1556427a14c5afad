"""One lasting process for long work, driven by an application that can only poll.

Threads starve inside Slicer, and not every system can poll a pipe. So the two processes exchange pickles through
a private folder, and the worker's standard input carries only short orders. It closes when this process ends for
any reason, and the worker then ends too.
"""

import contextlib
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from prereglib.errors import InputError
from prereglib.threads import thread_environment

LENGTH_BYTES = 8
"""Each event is its pickle's length, then the pickle."""
CANCEL_GRACE_S = 1.2
"""A task that has not stopped this long after a cancel is ended with its process."""
ENDINGS = ("done", "cancelled", "refused", "failed")


class Event(NamedTuple):
    kind: str
    """`progress`, `question`, one of `ENDINGS`, or a kind of the task's own."""
    content: Any = None


class Worker:
    """Runs one task at a time. No call waits for the task."""

    def __init__(self, python: str | None = None, environment: Mapping[str, str] | None = None) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="prereg-worker-"))
        self.python = python or sys.executable
        self.busy = False
        self._deadline: float | None = None
        self._tasks = 0
        self._read_bytes = 0
        # -P keeps this folder's modules from hiding installed ones of the same name.
        command = [self.python, "-P", str(Path(__file__).with_name("worker_main.py")), str(self.folder)]
        try:
            with (self.folder / "log").open("wb") as log:
                self.process = subprocess.Popen(
                    command,
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    env={**(environment or os.environ), **thread_environment(None), "PYTHONIOENCODING": "utf-8"},
                    start_new_session=True,
                    creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
                )
        except OSError as error:
            shutil.rmtree(self.folder)
            raise InputError(
                f"The worker's Python, {self.python}, could not be started: {error.strerror}. Choose another."
            ) from error
        self._end = weakref.finalize(self, _end, self.process, self.folder)

    @property
    def alive(self) -> bool:
        return self._end.alive and self.process.poll() is None

    def submit(self, task: str, **arguments: object) -> None:
        """Start `module:function`, which is called with a `Link` and the arguments."""
        if self.busy:
            raise RuntimeError("The worker is still running a task.")
        with contextlib.suppress(OSError):  # On Windows, the worker may not have closed it yet.
            self._events_path.unlink()
        self._tasks += 1
        self._read_bytes, self._deadline, self.busy = 0, None, True
        self._events_path.touch()
        self._order("run", (self._events_path.name, task, pickle.dumps(arguments, protocol=5)))

    def answer(self, content: object) -> None:
        """Reply to the task's `question`."""
        self._order("answer", content)

    def cancel(self) -> None:
        """Ask the task to stop. Keep calling `next_event`, which ends it if it does not."""
        if self.busy and self._deadline is None:
            self._deadline = time.monotonic() + CANCEL_GRACE_S
            self._order("cancel", None)

    def next_event(self) -> Event | None:
        """The oldest event not yet seen, if there is one. Every task's last is one of `ENDINGS`."""
        if not self.busy:
            return None
        # Whether it is over is settled before reading, so that all it wrote by then is delivered.
        over = not self.alive or (self._deadline is not None and time.monotonic() > self._deadline)
        event = self._read()
        if event is None and over:
            event = Event("cancelled") if self._deadline is not None else Event("refused", self._last_words())
            self.close()
        if event is not None and event.kind in ENDINGS:
            self.busy = False
        return event

    def close(self) -> None:
        """End the process now, and remove its folder."""
        self.busy = False
        self._end()

    @property
    def _events_path(self) -> Path:
        return self.folder / f"events-{self._tasks}"

    def _order(self, order: str, content: object) -> None:
        with (self.folder / order).open("wb") as file:
            pickle.dump(content, file, protocol=5)
        assert self.process.stdin is not None
        with contextlib.suppress(OSError):  # A worker that has died is reported by `next_event`.
            self.process.stdin.write(f"{order}\n".encode())

    def _read(self) -> Event | None:
        with self._events_path.open("rb") as file:
            written = file.seek(0, os.SEEK_END)
            file.seek(self._read_bytes)
            end = self._read_bytes + LENGTH_BYTES + int.from_bytes(file.read(LENGTH_BYTES))
            if written < end:
                return None
            self._read_bytes = end
            return Event(*pickle.load(file))

    def _last_words(self) -> str:
        lines = (self.folder / "log").read_text("utf-8", "replace").strip().splitlines()
        return " ".join([f"The worker ({self.python}) stopped with code {self.process.returncode}.", *lines[-3:]])


def _end(process: subprocess.Popen, folder: Path) -> None:
    # Slicer's Python is a launcher's child, which outlives a kill of the launcher but not the closing of its input.
    assert process.stdin is not None
    process.stdin.close()
    process.kill()
    process.wait()
    shutil.rmtree(folder, ignore_errors=True)
