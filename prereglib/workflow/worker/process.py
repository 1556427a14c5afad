"""The worker's process, driven by an application that can only poll.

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
from typing import IO, Any, NamedTuple

from prereglib.errors import InputError
from prereglib.threads import thread_environment
from prereglib.workflow.worker.mail import Events, Slot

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
        self.shown, self._answers = Slot.made(self.folder / "shown"), Slot.made(self.folder / "answer")
        self._deadline: float | None = None
        self._task_count = 0
        self._events = Events(self.folder / "events-0")
        # Outside the folder, since Windows removes no file that the worker still has open.
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (`_end` closes it)
        try:
            self.process = subprocess.Popen(
                # -P keeps this folder's modules from hiding installed ones of the same name.
                [self.python, "-P", str(Path(__file__).with_name("main.py")), str(self.folder)],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=self._log,
                stderr=self._log,
                env={**(environment or os.environ), **thread_environment(None), "PYTHONIOENCODING": "utf-8"},
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except OSError as error:
            self._log.close()
            shutil.rmtree(self.folder)
            raise InputError(
                f"The worker's Python, {self.python}, could not be started: {error.strerror}. Choose another."
            ) from error
        self._end = weakref.finalize(self, _end, self.process, self._log, self.folder)

    @property
    def alive(self) -> bool:
        return self._end.alive and self.process.poll() is None

    def submit(self, task: str, **arguments: object) -> None:
        """Start `module:function`, which is called with a `Link` and the arguments."""
        if self.busy:
            raise RuntimeError("The worker is still running a task.")
        with contextlib.suppress(OSError):  # On Windows, the worker may not have closed it yet.
            self._events.path.unlink()
        self.shown.take()
        self._answers.take()
        self._events = self._enqueue(task, arguments)
        self._deadline, self.busy = None, True

    def prepare(self, task: str) -> None:
        """Run a task whose outcome nobody waits for. The next one starts when it has ended."""
        self._enqueue(task, {})

    def answer(self, content: object) -> None:
        """Reply to the task's `question`."""
        self._answers.put(content)
        self._order("answer")

    def cancel(self) -> None:
        """Ask the task to stop. Keep calling `next_event`, which ends it if it does not."""
        if self.busy and self._deadline is None:
            self._deadline = time.monotonic() + CANCEL_GRACE_S
            self._order("cancel")

    def next_event(self) -> Event | None:
        """The oldest event not yet seen, if there is one. Every task's last is one of `ENDINGS`."""
        if not self.busy:
            return None
        # Whether it is over is settled before reading, so that all it wrote by then is delivered.
        over = not self.alive or (self._deadline is not None and time.monotonic() > self._deadline)
        if (sent := self._events.next()) is not None:
            self.busy = sent[0] not in ENDINGS
            return Event(*sent)
        if not over:
            return None
        last = Event("cancelled") if self._deadline is not None else Event("refused", self._last_words())
        self.close()
        return last

    def close(self) -> None:
        """End the process now, and remove its folder."""
        self.busy = False
        self._end()

    def _enqueue(self, task: str, arguments: Mapping[str, object]) -> Events:
        self._task_count += 1
        with (self.folder / f"task-{self._task_count}").open("wb") as file:
            pickle.dump((task, arguments), file, protocol=5)
        self._order(str(self._task_count))
        return Events(self.folder / f"events-{self._task_count}")

    def _order(self, order: str) -> None:
        """`answer`, `cancel`, or the number of a task to run."""
        assert self.process.stdin is not None
        with contextlib.suppress(OSError):  # A worker that has died is reported by `next_event`.
            self.process.stdin.write(f"{order}\n".encode())

    def _last_words(self) -> str:
        self._log.seek(0)
        lines = self._log.read().decode("utf-8", "replace").strip().splitlines()
        return " ".join([f"The worker ({self.python}) stopped with code {self.process.returncode}.", *lines[-3:]])


def _end(process: subprocess.Popen, log: IO[bytes], folder: Path) -> None:
    # Slicer's Python is a launcher's child, which outlives a kill of the launcher but not the closing of its input.
    assert process.stdin is not None
    process.stdin.close()
    process.kill()
    process.wait()
    log.close()
    shutil.rmtree(folder, ignore_errors=True)
