"""A tracking job as the scene sees it: frames arrive one by one, and are kept and shown as they do."""

import time
from collections.abc import Generator
from dataclasses import replace

from prereglib.io.recording import Images
from prereglib.io.results import FrameResult, Result
from prereglib.scene import display, inputs, results, source, state, timeline, watching
from prereglib.scene.jobs import Handler, Task, runner
from prereglib.workflow.worker_inputs import NEWEST

_PLOT_INTERVAL_S = 1.0


class Tracking:
    def __init__(self, direction: str, restart: bool) -> None:
        self._inputs = inputs.gather()
        self._live = self._inputs.footage.kind == "live"
        self._wanted = inputs.basis(self._inputs)
        self._shown, self._serve = inputs.frame_slot("shown"), inputs.frame_server(self._inputs)
        results.tracked.unshare()
        self._earlier, self._redo = (None, []) if restart or self._live else self._resumable()
        # A corrected frame counts as done only once its result has arrived.
        self._basis = results.tracked.basis if self._earlier else replace(self._wanted, marks={}, placements={})
        self._frames = self._span(direction)
        self._plotted_s, self._start_s, self._fresh = 0.0, time.monotonic(), False
        self._taken: tuple[int, Images] | None = None
        self._asked, self._live_stamps = False, dict.fromkeys(source.EYES, 0)

    def task(self) -> Task:
        handlers: dict[str, Handler] = {"question": self._answer, "result": self._on_result, "row": self._on_row}
        handlers |= {"done": self._on_done, "ended": self._on_end}
        arguments = {"inputs": self._inputs, "shown": self._shown}
        if not self._live:
            arguments |= {"earlier": self._earlier, "frames": self._frames, "redo": self._redo}
        function = "worker_tasks:follow" if self._live else "worker_tasks:track"
        return Task(function, arguments, handlers, self._idle, inputs.used_nodes())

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

    def _span(self, direction: str) -> range:
        """Forwards and backwards are from the marked frame that the one shown was tracked from."""
        marked, count = self._inputs.job.marked_frames, self._inputs.footage.count
        anchor = max((frame for frame in marked if frame <= state.value("frame")), default=marked[0])
        return {"both": range(count), "forwards": range(anchor, count), "backwards": range(anchor + 1)}[direction]

    def _answer(self, frame: int) -> None:
        if frame == NEWEST:
            self._asked = True
        else:
            self._serve(frame)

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
        self._basis = self._with_done([frame for frame in self._inputs.job.marked_frames if frame in self._frames])
        yield from self._replace(result)
        return result

    def _on_end(self, _: None) -> None:
        if (result := results.tracked.get()) is not None and result.frames:
            timeline.plot_status()
        watching.refresh()

    def _with_done(self, frames: list[int]) -> results.Basis:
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
        self._taken = self._shown.take() or self._taken
        result = results.tracked.get()
        if result is None:
            return
        if self._fresh and time.monotonic() > self._plotted_s + _PLOT_INTERVAL_S:
            self._plotted_s, self._fresh = time.monotonic(), False
            with state.changing():
                timeline.plot_status()
        elif self._taken is not None and self._taken[0] in result.frames:
            taken, self._taken = self._taken, None
            if state.value("watch") or self._live:
                display.show(*taken)
            else:
                display.pose_organs()  # The browser moves the organs as its sequences grow.

    def _offer_live_frame(self) -> None:
        """Only a picture that is new in every eye. Those that came and went while the worker was busy are dropped."""
        stamps = {
            eye: node.GetImageData().GetMTime() if node.GetImageData() else 0
            for eye, node in source.live_volumes().items()
        }
        if all(stamps[eye] > self._live_stamps[eye] for eye in source.eyes()):
            self._asked, self._live_stamps = False, stamps
            self._inputs.slot.put(NEWEST, source.live_images())
            runner.worker.answer(time.monotonic() - self._start_s)
