"""The logic of PreopIntraopSeg: following the registered organs through a video."""

from typing import Any

import numpy as np

from prereglib.errors import InputError
from prereglib.io.frame_table import STATUSES
from prereglib.scene import anatomy, display, inputs, marks, picking, results, settings, source, state, videos, volumes
from prereglib.scene.jobs import runner
from prereglib.scene.logic.calls import idle, needs
from prereglib.scene.logic.results import ResultLogic
from prereglib.scene.names import require_among
from prereglib.scene.tracking import Tracking


def _video() -> None:
    if not source.required().is_video:
        raise InputError("Open a video: these pictures are stills.")
    videos.require_files()
    if source.required().kind == "live":
        volumes.live_volumes()


def _started() -> None:
    if not inputs.marked_frames():
        raise InputError("Mark one frame in Contour Registration to start from.")


def _sampled() -> None:
    if not any(node.GetNumberOfDefinedControlPoints() for _, node in marks.find(kind="patches")):
        raise InputError("Mark patches of the organ and of the background.")


def _tracked() -> None:
    if results.tracked.get() is None or source.required().kind == "live":
        raise InputError("Track a video first.")


class PreopIntraopSegLogic(ResultLogic):
    @needs(idle, anatomy.anatomy, videos.require_files, source.required_rig, _sampled)
    def previewProbabilities(self, wait: bool = True) -> Any:
        """Tint the frame shown by the forest's probability of the label `preview`. Returns the forest's labels."""
        key = source.required().picture_key(self.frame())

        def done(levels: dict[str, dict[str, np.ndarray]]) -> list[str]:
            display.set_probabilities(key, levels)
            if settings.get().preview not in levels["left"]:
                settings.change(preview=anatomy.organ_name())
            display.draw()
            return list(levels["left"])

        task = inputs.task(inputs.gather(), "marking:probabilities", {"frame": self.frame()}, done=done)
        return runner.start("previewProbabilities", task, wait)

    def clearPreview(self) -> None:
        with state.changing():
            display.set_probabilities(None, {})
            display.draw()

    @needs(idle, picking.require_up_to_date, _video, source.required_rig, _started)
    def track(
        self, direction: str = "both", frames: range | None = None, restart: bool = False, wait: bool = True
    ) -> Any:
        """Track from the marked frames, `forwards`, `backwards` or `both` ways, within `frames` if given.

        Only what is missing or was corrected is done, unless settings have changed or `restart` is given. A live
        source is followed until the job is cancelled. Returns the library's `Result`.
        """
        if wait and self.source() == "live":
            raise InputError("Live tracking runs until it is cancelled. Pass wait=False, and poll the job.")
        span = _span(direction, range(self.frameCount()) if frames is None else frames)
        return runner.start("track", Tracking(span, restart, seen=not wait).task(), wait)

    def trackedFrames(self) -> int:
        return len(result.frames) if (result := results.tracked.get()) else 0

    def describeTracking(self) -> str:
        if (result := results.tracked.get()) is None:
            return ""
        counts = np.bincount(results.tracked.columns("status")[0].max(axis=1), minlength=len(STATUSES))
        shares = ", ".join(f"{count} {status}" for status, count in zip(STATUSES, counts, strict=True))
        return f"{len(result.frames)} of {result.frame_count} frames: {shares}."

    @needs(_tracked)
    def jumpToDoubtful(self, step: int = 1) -> int | None:
        """Show the start of the next stretch that is not good, or with -1 of the last. None if there is none."""
        frames, statuses = results.tracked.columns("frame", "status")
        unsure = statuses.max(axis=1) > 0
        starts = frames[unsure & np.append(True, ~unsure[:-1])]
        beyond = starts[starts > self.frame()] if step > 0 else starts[starts < self.frame()][::-1]
        if not len(beyond):
            return None
        self.showFrame(int(beyond[0]))
        return self.frame()


def _span(direction: str, within: range) -> range:
    """Forwards and backwards are from the marked frame that the one shown was tracked from."""
    marked = [frame for frame in inputs.marked_frames() if frame in within]
    if not (isinstance(within, range) and within.step == 1 and marked):
        raise InputError("Give the frames as a range, in steps of one, that holds a marked frame.")
    anchor = max((frame for frame in marked if frame <= state.value("frame")), default=marked[0])
    spans = {"both": within, "forwards": range(anchor, within.stop), "backwards": range(within.start, anchor + 1)}
    require_among(direction, "direction", spans)
    return spans[direction]
