"""A tracking job as the scene sees it: frames arrive one by one, and are kept and shown as they do."""

import time
from collections.abc import Generator
from dataclasses import replace

from prereglib.io.recording import Images
from prereglib.io.results import FrameResult, Result
from prereglib.scene import basis, display, inputs, results, settings, source, state, timeline, volumes, watching
from prereglib.scene.jobs import Handler, Task, runner
from prereglib.workflow.worker.inputs import NEWEST

_PLOT_INTERVAL_S = 1.0
_WATCH_INTERVAL_S = 0.15
"""Drawing a video's frames as they finish would take as much of the computer as tracking them."""


class Tracking:
    def __init__(self, span: range, restart: bool, seen: bool) -> None:
        """Unless the job is `seen`, as one is that a panel polls, no frame is drawn before it has ended."""
        self._inputs, self._span, self._seen = inputs.gather(), span, seen
        self._live = self._inputs.footage.kind == "live"
        self._wanted = basis.of(self._inputs)
        results.tracked.unshare()
        self._earlier, self._redo = (None, []) if restart or self._live else self._resumable()
        # A corrected frame counts as done only once its result has arrived.
        self._basis = results.tracked.basis if self._earlier else replace(self._wanted, marks={}, placements={})
        self._plotted_s, self._start_s, self._fresh = 0.0, time.monotonic(), False
        self._watched_s = 0.0
        self._taken: tuple[int, Images] | None = None
        self._asked, self._live_stamps = False, dict.fromkeys(source.EYES, 0)

    def task(self) -> Task:
        function, arguments = "fitting:track", {"earlier": self._earlier, "frames": self._span, "redo": self._redo}
        if self._live:
            function, arguments = "fitting:follow", {}
        handlers: dict[str, Handler] = {"question": self._answer, "result": self._on_result, "row": self._on_row}
        task = inputs.task(self._inputs, function, arguments, **handlers, done=self._on_done, ended=self._on_end)
        return replace(task, idle=self._idle) if self._seen else task

    def _resumable(self) -> tuple[Result | None, list[int]]:
        """The earlier result and the marked frames to do again, unless more has changed than those."""
        earlier, was, marked = results.tracked.get(), results.tracked.basis, self._inputs.job.marked_frames
        if earlier is None or was.settings != self._wanted.settings:
            return None, []
        changed = {int(frame) for frame, _ in was.marks.items() ^ self._wanted.marks.items()}
        smoothed_unasked = "smooth_s" in earlier.timing and not self._inputs.job.tracking.smooth
        if smoothed_unasked or not changed <= set(marked):
            return None, []
        return earlier, sorted(changed)

    def _answer(self, frame: int) -> None:
        if frame == NEWEST:
            self._asked = True
        else:
            inputs.answer_with_frame(frame)

    def _on_result(self, content: tuple[Result, FrameResult]) -> Generator:
        result, found = content
        self._basis = self._with_done([found.frame] if found.marked else [])
        yield from self._replace(result)

    def _on_row(self, found: FrameResult) -> None:
        results.tracked.add(found)
        self._fresh = True
        if not self._live and (result := results.tracked.get()) is not None:
            timeline.add(result, found)

    def _on_done(self, result: Result) -> Generator[None, None, Result]:
        self._basis = self._with_done([frame for frame in self._inputs.job.marked_frames if frame in self._span])
        yield from self._replace(result)
        return result

    def _on_end(self, _: None) -> None:
        if (result := results.tracked.get()) is not None and result.frames:
            timeline.plot_status()
        watching.refresh()

    def _with_done(self, frames: list[int]) -> basis.Basis:
        """The basis once these marked frames have been registered. Patches elsewhere were used from the start."""
        pending = {str(frame) for frame in self._inputs.job.marked_frames if frame not in frames}

        def merged(old: dict[str, str], new: dict[str, str]) -> dict[str, str]:
            kept = {key: each for key, each in old.items() if key.partition("/")[0] in pending}
            return kept | {key: each for key, each in new.items() if key.partition("/")[0] not in pending}

        marks, placements = (
            merged(self._basis.marks, self._wanted.marks),
            merged(self._basis.placements, self._wanted.placements),
        )
        return replace(self._wanted, marks=marks, placements=placements)

    def _replace(self, result: Result) -> Generator:
        old = results.tracked.get()
        results.tracked.set(result, self._basis)
        self._fresh = True
        yield
        if self._live:
            timeline.clear()
        else:
            yield from timeline.update(old, result, self._inputs.footage.fps)
        watching.observe_nodes()
        display.pose_organs()

    def _idle(self) -> None:
        """Give the worker a live frame if it waits for one. Then plot, or else show the last frame finished."""
        if self._asked:
            self._offer_live_frame()
        if self._live or (time.monotonic() > self._watched_s + _WATCH_INTERVAL_S and settings.get().watch):
            self._taken = runner.worker.shown.take() or self._taken
        result = results.tracked.get()
        if result is None:
            return
        if self._fresh and time.monotonic() > self._plotted_s + _PLOT_INTERVAL_S:
            self._plotted_s, self._fresh = time.monotonic(), False
            with state.changing():
                timeline.plot_status()
                display.pose_organs()  # The browser moves the organs as its sequences grow.
        elif self._taken is not None and self._taken[0] in result.frames:
            taken, self._taken = self._taken, None
            display.show(*taken)
            self._watched_s = time.monotonic()

    def _offer_live_frame(self) -> None:
        """Only a picture that is new in every eye. Those that came and went while the worker was busy are dropped."""
        stamps = {
            eye: node.GetImageData().GetMTime() if node.GetImageData() else 0
            for eye, node in volumes.live_volumes().items()
        }
        if all(stamps[eye] > self._live_stamps[eye] for eye in source.eyes()):
            self._asked, self._live_stamps = False, stamps
            runner.worker.answer((time.monotonic() - self._start_s, volumes.live_images()))
