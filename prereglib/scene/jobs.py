"""Long work in the one worker process, seen from the application's main thread."""

import logging
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from prereglib.errors import InputError
from prereglib.scene import state
from prereglib.scene.state import Node
from prereglib.workflow.worker.process import ENDINGS, Worker

POLL_BUDGET_S = 0.02
"""A poll starts no new piece of work after this long."""
_TASKS = "prereglib.workflow.worker"

Handler = Callable[[Any], Any]
"""Takes an event's content. One with much to do is a generator, and is carried on over several polls."""


@dataclass(eq=False)
class Task:
    """What to run in the worker, and what to do in the scene with all that it sends."""

    function: str
    """A function of `prereglib.workflow.worker`, named as `module:function`."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    handlers: Mapping[str, Handler] = field(default_factory=dict)
    """By kind of event. What the one for `done` returns is the job's value; `ended` follows every kind of end."""
    inputs: Sequence[Node | None] = ()
    """Deleting one of these nodes stops the job."""
    idle: Callable[[], None] = lambda: None
    """Called by each poll that has caught up with the worker."""


class Job:
    """A task under way. Nothing happens in the scene except within `poll`."""

    def __init__(self, action: str, task: Task, worker: Worker) -> None:
        self.action = action
        self.running, self.cancelled, self.error = True, False, ""
        self.step, self.done, self.total = "Starting", 0, 0
        self.value: Any = None
        self._task, self._worker = task, worker
        self._unfinished: tuple[str, Generator] | None = None
        self._polling, self._crashed = False, False
        self._step_start = time.monotonic(), 0
        worker.submit(f"{_TASKS}.{task.function}", **task.arguments)

    def __repr__(self) -> str:
        ending = "cancelled" if self.cancelled else self.error or "done"
        return f"<Job {self.action}: {f'{self.step}, {self.done} of {self.total}' if self.running else ending}>"

    @property
    def secondsLeft(self) -> float | None:
        """For the current step, once its pace is known."""
        start_s, start_done = self._step_start
        if not self.running or not start_done < self.done <= self.total:
            return None
        return (time.monotonic() - start_s) * (self.total - self.done) / (self.done - start_done)

    def poll(self) -> bool:
        """Bring the scene up to date with the worker. Returns whether the job is still running."""
        if self._polling:  # The panels' observers may spin the event loop.
            return self.running
        self._polling, deadline = True, time.monotonic() + POLL_BUDGET_S
        try:
            while self.running and time.monotonic() < deadline:
                if not self._advance():
                    self._task.idle()
                    break
        except InputError as error:
            self.stop(str(error))
        except BaseException as error:
            self.stop(repr(error))
            raise
        finally:
            self._polling = False
        return self.running

    def cancel(self) -> None:
        """Stop, and keep what is finished. Go on polling until the job has ended."""
        self._worker.cancel()

    def wait(self) -> Any:
        """Poll to the end, and return the value or raise the error. Ctrl+C cancels."""
        try:
            while self.poll():
                time.sleep(0.004)
        except KeyboardInterrupt:
            self.cancel()
            self.wait()
            raise
        if self.error:
            raise (RuntimeError if self._crashed else InputError)(self.error)
        return self.value

    def stop(self, error: str = "") -> None:
        """End at once, along with the worker's process if that is still busy."""
        if not self.running:
            return
        if self._worker.busy:
            self._worker.close()
        self.error, self.cancelled, self._unfinished = error, not error, None
        self._end()

    @property
    def inputs(self) -> Sequence[Node | None]:
        return self._task.inputs

    def _advance(self) -> bool:
        """Do the next small piece of work, if there is any."""
        if self._unfinished is not None:
            kind, steps = self._unfinished
            try:
                next(steps)
            except StopIteration as finished:
                self._unfinished = None
                self._handled(kind, finished.value)
            return True
        event = self._worker.next_event()
        if event is not None:
            self._handle(*event)
        return event is not None

    def _handle(self, kind: str, content: Any) -> None:
        if kind == "progress":
            if content[0] != self.step or content[1] < self.done:
                self._step_start = time.monotonic(), content[1]
            self.step, self.done, self.total = content
        elif kind == "failed":
            logging.getLogger(__name__).error(content)
            self.error, self._crashed = f"The worker failed: {content.strip().splitlines()[-1]}", True
        elif kind == "refused":
            self.error = content
        self.cancelled = kind == "cancelled"
        outcome = self._task.handlers.get(kind, lambda same: same)(content)
        if isinstance(outcome, Generator):
            self._unfinished = kind, outcome
        else:
            self._handled(kind, outcome)

    def _handled(self, kind: str, outcome: Any) -> None:
        if kind == "done":
            self.value = outcome
        if kind in ENDINGS:
            self._end()

    def _end(self) -> None:
        ended, self._task = self._task.handlers.get("ended"), Task("")
        with state.changing():
            self.running = False
            if ended:
                ended(None)


class Runner:
    """Starts the worker when it is first needed, and again after it was ended."""

    def __init__(self) -> None:
        self.job: Job | None = None
        self._worker: Worker | None = None
        self._warm = False
        self._python: tuple[str | None, Mapping[str, str] | None] = None, None

    @property
    def busy(self) -> bool:
        return self.job is not None and self.job.running

    @property
    def worker(self) -> Worker:
        if self._worker is None or not (self.busy or self._worker.alive):
            self.shutdown()
            self._worker, self._warm = Worker(*self._python), False
        return self._worker

    def use_python(self, python: str | None, environment: Mapping[str, str] | None) -> None:
        if (python or None, environment) != self._python:
            self.shutdown()
            self._python = python or None, environment

    def start(self, action: str, task: Task, wait: bool) -> Any:
        with state.changing():
            job = self.job = Job(action, task, self.worker)
        return job.wait() if wait else job

    def warm_up(self) -> None:
        """Have an idle worker import the methods, once."""
        if self.busy:
            return
        worker = self.worker
        if not self._warm:
            worker.prepare(f"{_TASKS}.fitting:warm_up")
        self._warm = True

    def shutdown(self) -> None:
        if self.job is not None:
            self.job.stop()
        if self._worker is not None:
            self._worker.close()
        self._worker = None


runner = Runner()
