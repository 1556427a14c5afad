"""The logic of PreopIntraopSeg: following the registered organs through a video."""

from typing import Any

import numpy as np

from prereglib.errors import InputError
from prereglib.io.frame_table import STATUSES
from prereglib.registration.annotation import Patch
from prereglib.scene import anatomy, display, inputs, marks, observers, results, source, state, watching
from prereglib.scene.jobs import runner
from prereglib.scene.logic import idle
from prereglib.scene.result_logic import ResultLogic
from prereglib.scene.tracking import Tracking

_DIRECTIONS = ("both", "forwards", "backwards")


def _video() -> None:
    if not source.required().is_video:
        raise InputError("Open a video: these pictures are stills.")
    source.require_files()
    if source.required().kind == "live":
        source.live_volumes()


def _started() -> None:
    if not inputs.marked_frames():
        raise InputError("Mark one frame in ContourRegistration to start from.")


def _sampled() -> None:
    if not any(node.GetNumberOfDefinedControlPoints() for _, node in marks.find(kind="patches")):
        raise InputError("Mark patches of the organ and of the background.")


def _tracked() -> None:
    if results.tracked.get() is None or source.required().kind == "live":
        raise InputError("Track a video first.")


class PreopIntraopSegLogic(ResultLogic):
    module = "PreopIntraopSeg"
    needs = ResultLogic.needs | {
        "track": (idle, anatomy.up_to_date, _video, inputs.require_calibration, _started),
        "previewProbabilities": (idle, anatomy.anatomy, source.require_files, inputs.require_calibration, _sampled),
        "jumpToDoubtful": (_tracked,),
    }

    def addPatch(
        self, label: str, left: float, top: float, right: float, bottom: float, eye: str | None = None
    ) -> None:
        """A colour sample on the frame shown: columns `left` to `right - 1` and rows `top` to `bottom - 1`."""
        width, height = source.required().size
        if not (0 <= left < right <= width and 0 <= top < bottom <= height):
            raise InputError(
                f"The patch ({left}, {top}, {right}, {bottom}) is not a box in the {width}×{height} picture."
            )
        with state.changing(), observers.quietly():
            watching.history.append(self.marks("patches", label, eye))
            patch = Patch(label, round(left), round(top), round(right), round(bottom))
            marks.add_patch(self.frame(), eye or state.value("eye"), patch)
            display.draw()

    def previewProbabilities(self, wait: bool = True) -> Any:
        """Tint the frame shown by the forest's probability of the label `preview`. Returns the forest's labels."""
        self._require("previewProbabilities")
        key = source.required().picture_key(self.frame())

        def done(levels: dict[str, dict[str, np.ndarray]]) -> list[str]:
            display.set_probabilities(key, levels)
            if state.value("preview") not in levels["left"]:
                state.set_value("preview", anatomy.organ_name())
            display.draw()
            return list(levels["left"])

        return self._start("previewProbabilities", "worker_tasks:probabilities", {"frame": self.frame()}, wait, done)

    def clearPreview(self) -> None:
        with state.changing():
            display.set_probabilities(None, {})
            display.draw()

    def track(self, direction: str = "both", restart: bool = False, wait: bool = True) -> Any:
        """Track from the marked frames, `forwards`, `backwards` or `both` ways. Returns the library's `Result`.

        Only what is missing or was corrected is done, unless settings have changed or `restart` is given. A live
        source is followed until the job is cancelled.
        """
        self._require("track")
        if direction not in _DIRECTIONS:
            raise InputError(f"The direction {direction!r} is not one of {', '.join(_DIRECTIONS)}.")
        if wait and self.source() == "live":
            raise InputError("Live tracking runs until it is cancelled. Pass wait=False, and poll the job.")
        return runner.start("track", Tracking(direction, restart).task(), wait)

    def trackedFrames(self) -> int:
        return len(result.frames) if (result := results.tracked.get()) else 0

    def describeTracking(self) -> str:
        if (result := results.tracked.get()) is None:
            return ""
        counts = np.bincount(results.tracked.columns("status")[0].max(axis=1), minlength=len(STATUSES))
        shares = ", ".join(f"{count} {status}" for status, count in zip(STATUSES, counts, strict=True))
        return f"{len(result.frames)} of {result.frame_count} frames: {shares}."

    def jumpToDoubtful(self, step: int = 1) -> int | None:
        """Show the start of the next stretch that is not good, or with -1 of the last. None if there is none."""
        self._require("jumpToDoubtful")
        frames, statuses = results.tracked.columns("frame", "status")
        unsure = statuses.max(axis=1) > 0
        starts = frames[unsure & np.append(True, ~unsure[:-1])]
        beyond = starts[starts > self.frame()] if step > 0 else starts[starts < self.frame()][::-1]
        if not len(beyond):
            return None
        self.showFrame(int(beyond[0]))
        return self.frame()
