"""Following the organs from one frame, with pictures from any source."""

import time
from dataclasses import replace

import numpy as np

from prereglib.io.results import FrameResult, Result
from prereglib.progress import Progress, silent
from prereglib.registration.result import Registration
from prereglib.tracking.appearance import Appearance
from prereglib.tracking.tracker import Tracker
from prereglib.workflow.colours import appearance_for, tool_colours
from prereglib.workflow.job import Job
from prereglib.workflow.locate import Locator
from prereglib.workflow.stills import forget_residuals, register_organ
from prereglib.workflow.timing import timed


class Follower:
    """Starts on one frame: organs that are marked there are registered, and the others go on from `result`.

    It notes residuals and timings in `result`, but leaves adding frames to the caller.
    """

    def __init__(
        self,
        job: Job,
        result: Result,
        frame: int,
        images: dict[str, np.ndarray],
        time_s: float,
        appearance: Appearance | None = None,
        progress: Progress = silent,
    ) -> None:
        self._job, self._locator = job, Locator(result.anatomy)
        earlier, marked = result.frames.get(frame), job.marked_organs(frame)
        # Only the first registration is `register_s`; later ones are corrections.
        clock = "register_s" if result.timing.get("register_s") is None else "corrections_s"
        forget_residuals(result, frame)
        registrations = []
        with timed(result.timing, clock):
            for organ, model in job.anatomy.organs.items():
                # An organ that was never found has the identity for its pose.
                known = earlier if earlier and earlier.fits[organ].ct_to_camera[:3, 3].any() else None
                if organ in marked:
                    # The first marks must give the same pose each time, whatever they gave before.
                    afresh = known is None or (known.marked and frame == job.marked_frames[0])
                    tracked = known.fits[organ].ct_to_camera if known and not afresh else None
                    registrations.append(register_organ(job, result, organ, {frame: images}, progress, tracked)[0])
                elif known and known.fits[organ].status != "lost":
                    registrations.append(Registration(model, [self._locator.recalled(known, organ)]))
        fits = {registration.model.name: registration.estimates[0] for registration in registrations}
        if appearance is None or not set(fits) <= set(appearance.labels):
            progress("Learning the colours", 0, 1)
            with timed(result.timing, "appearance_s"):
                appearance = appearance_for(job, result, frame, images, fits)
                result.tool_colours = tool_colours(appearance)
        self.appearance = appearance
        with timed(result.timing, clock):
            self._tracker = Tracker(
                registrations,
                job.rig,
                appearance,
                images,
                time_s,
                job.tracking,
                valid=result.valid or None,
                camera_to_base=self._camera_to_base(time_s),
            )
            self.first = replace(self._locator.locate(frame, time_s, self._tracker.estimates), marked=bool(marked))

    def step(self, frame: int, images: dict[str, np.ndarray], time_s: float) -> FrameResult:
        """The result for the next pictures. Time may run backwards, and frames may be dropped."""
        start = time.perf_counter()
        found = self._locator.locate(frame, time_s, self._tracker.step(images, time_s, self._camera_to_base(time_s)))
        return replace(found, elapsed_ms=1000 * (time.perf_counter() - start))

    def _camera_to_base(self, time_s: float) -> np.ndarray | None:
        return None if self._job.camera_poses is None else self._job.camera_poses.at(time_s)
