"""Following the organs from one frame, with pictures from any source."""

import time
from dataclasses import replace

import numpy as np
from threadpoolctl import ThreadpoolController

from prereglib.io.frame_table import STATUSES
from prereglib.io.results import FrameResult, Result
from prereglib.progress import Progress, silent
from prereglib.registration.result import Registration
from prereglib.tracking.appearance import Appearance
from prereglib.tracking.correction import reconcile
from prereglib.tracking.tracker import Tracker
from prereglib.workflow.colours import appearance_for, tool_colours
from prereglib.workflow.job import Job
from prereglib.workflow.locate import Locator
from prereglib.workflow.stills import forget_residuals, register_organ
from prereglib.workflow.timing import timed

_BLAS = ThreadpoolController().select(user_api="blas")
"""Held to one thread while following. Waking its pool for such small solves stalls a keyframe for 80 ms."""


class Follower:
    """Starts on one frame: organs that are marked there are registered, and the others go on from `result`.

    It notes residuals and timings in `result`, but leaves adding frames to the caller. If `result` came from the job's
    own recording, say so by `recorded`: an organ that is out of sight is then known by its last good frame.
    """

    @_BLAS.wrap(limits=1)
    def __init__(
        self,
        job: Job,
        result: Result,
        frame: int,
        images: dict[str, np.ndarray],
        time_s: float,
        appearance: Appearance | None = None,
        progress: Progress = silent,
        *,
        recorded: bool = False,
    ) -> None:
        self._job, self._result, self._locator = job, result, Locator(result.anatomy)
        # Only the first registration is `register_s`; later ones are corrections.
        clock = "register_s" if result.timing.get("register_s") is None else "corrections_s"
        forget_residuals(result, frame)
        with timed(result.timing, clock):
            marked = [self._registered(organ, frame, images, progress) for organ in job.marked_organs(frame)]
        unmarked = [organ for organ in job.anatomy.organs if organ not in job.marked_organs(frame)]
        since = 0 if recorded and job.tracking.preset != "paper" else frame  # That method finds no organ again.
        last_seen = {organ: seen for organ in unmarked if (seen := self._last_seen(organ, since, frame))}
        here = marked + [self._recalled(organ, seen) for organ, seen in last_seen.items() if seen.frame == frame]
        fits = {registration.model.name: registration.estimates[0] for registration in here}
        if appearance is None or not set(fits) <= set(appearance.labels):
            progress("Learning the colours", 0, 1)
            with timed(result.timing, "appearance_s"):
                appearance = appearance_for(job, result, frame, images, fits)
                result.tool_colours = tool_colours(appearance)
        self.appearance = appearance
        with timed(result.timing, clock):
            camera_to_base, valid = self._camera_to_base(time_s), result.valid or None
            self._tracker = Tracker(here, job.rig, appearance, images, time_s, job.tracking, valid, camera_to_base)
            for organ, seen in last_seen.items():
                if seen.frame != frame and organ in appearance.labels:
                    earlier = job.images(seen.frame), seen.time_s, self._camera_to_base(seen.time_s)
                    self._tracker.start([self._recalled(organ, seen)], *earlier)
                    self._tracker.step(images, time_s, camera_to_base)
            self.first = replace(self._locator.locate(frame, time_s, self._tracker.estimates), marked=bool(marked))

    @_BLAS.wrap(limits=1)
    def step(self, frame: int, images: dict[str, np.ndarray], time_s: float) -> FrameResult:
        """The result for the next pictures. Time may run backwards, and frames may be dropped."""
        start = time.perf_counter()
        found = self._locator.locate(frame, time_s, self._tracker.step(images, time_s, self._camera_to_base(time_s)))
        return replace(found, elapsed_ms=1000 * (time.perf_counter() - start))

    def _registered(self, organ: str, frame: int, images: dict[str, np.ndarray], progress: Progress) -> Registration:
        """The organ as the frame's marks place it, with what tracking had found there if they agree."""
        job, result, known = self._job, self._result, self._result.frames.get(frame)
        # The first marks must give the same pose each time, whatever they gave before.
        first = not any(organ in job.marked_organs(key) for key in job.marked_frames if key < frame)
        # An organ that was never found has the identity for its pose.
        if known is None or (known.marked and first) or not known.fits[organ].ct_to_camera[:3, 3].any():
            return register_organ(job, result, organ, {frame: images}, progress)[0]
        marked = register_organ(job, result, organ, {frame: images}, progress, known.fits[organ].ct_to_camera)[0]
        return reconcile(self._locator.recalled(known, organ), marked)

    def _last_seen(self, organ: str, since: int, frame: int) -> FrameResult | None:
        """The last result in a range of frames, ends included, in which the organ is good, or else doubtful."""
        records = self._result.frames.records[::-1]
        records = records[(since <= records["frame"]) & (records["frame"] <= frame)]
        ranks = records["status"][:, list(self._job.anatomy.organs).index(organ)]
        if (ranks == STATUSES.index("lost")).all():
            return None
        return self._result.frames[int(records["frame"][ranks.argmin()])]

    def _recalled(self, organ: str, found: FrameResult) -> Registration:
        # Whatever kept it from being good is not stored, so nothing may clear that doubt.
        estimate = self._locator.recalled(found, organ)
        return Registration(self._job.anatomy.organs[organ], [estimate], contradicted=estimate.status != "good")

    def _camera_to_base(self, time_s: float) -> np.ndarray | None:
        return None if self._job.camera_poses is None else self._job.camera_poses.at(time_s)
