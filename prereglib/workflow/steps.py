"""Registering and tracking, as every interface runs them."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
from threadpoolctl import threadpool_limits

from prereglib.errors import InputError
from prereglib.fitting.fit import Estimate
from prereglib.io.frame_table import STATUSES
from prereglib.io.results import FrameResult, Result
from prereglib.progress import Progress, silent
from prereglib.tracking.appearance import Appearance
from prereglib.workflow.colours import appearance_for
from prereglib.workflow.follower import Follower
from prereglib.workflow.job import Job
from prereglib.workflow.locate import Locator
from prereglib.workflow.stills import add_notes, new_result, register_organ, require_marks
from prereglib.workflow.timing import note_frame_times, timed

__all__ = ["Follower", "appearance_for", "new_result", "register", "track"]

Finished = tuple[FrameResult, dict[str, np.ndarray]]
"""A frame's result, with the pictures that it came from."""


def register(job: Job, *, frame: int | None = None, progress: Progress = silent) -> Result:
    """Fit the organs to all of the job's stills together, or to one frame of its video: by default the first marked."""
    marked, result = require_marks(job), new_result(job)
    if job.is_video and frame is not None and frame not in marked:
        raise InputError(f"frame {frame} has no landmarks, mask or traced lines to register")
    frames = [marked[0] if frame is None else frame] if job.is_video else range(job.frame_count)
    images = {index: job.images(index) for index in frames if index in marked}
    estimates: dict[int, dict[str, Estimate]] = {index: {} for index in frames}
    with threadpool_limits(1, "blas"), timed(result.timing, "register_s"):
        models = {}
        for organ in job.anatomy.organs:
            registration, fitted = register_organ(job, result, organ, images, progress)
            models[organ] = registration.model
            for index, estimate in zip(fitted, registration.estimates, strict=True):
                estimates[index][organ] = estimate
            if unmarked := [str(index) for index in frames if index not in fitted]:
                add_notes(result, [f"The {organ} has no marks in frame {', '.join(unmarked)}, so it is lost there."])
        result = replace(result, anatomy=replace(result.anatomy, organs=models))
        locator = Locator(result.anatomy)
        for index in frames:
            time_s = 0.0 if job.recording is None else float(job.recording.times_s[index])
            result.frames.add(replace(locator.locate(index, time_s, estimates[index]), marked=index in marked))
    return result


def track(
    job: Job, result: Result, frames: range | None = None, *, redo: Collection[int] = (), progress: Progress = silent
) -> Iterator[Finished]:
    """Find what `result` lacks, within `frames` if given. Each frame is added to it and yielded as it finishes.

    Tracking runs forwards from each marked frame, and backwards from the first. A later marked frame is a
    correction: it also replaces the frames just before it, back to one that was good and agrees with it. To resume,
    call this again with the same result; `redo` lists marked frames whose marks have changed since. Smoothing
    yields every frame once more, without its pictures.
    """
    if not job.is_video:
        raise InputError("tracking needs a video")
    work, changed = _Tracking(job, result, frames or range(job.frame_count), progress), False
    with threadpool_limits(1, "blas"):
        for found, images in work.run(set(redo)):
            result.frames.add(found)
            changed = True
            yield found, images
            progress("Tracking", len(result.frames), job.frame_count)
        if job.tracking.smooth and (changed or "smooth_s" not in result.timing):
            progress("Smoothing", 0, 1)
            with timed(result.timing, "smooth_s"):
                work.smooth()
            yield from ((found, {}) for found in result.frames.values())
    note_frame_times(result)


class _Tracking:
    """The passes over a recording. The caller adds each frame that is yielded to the result before asking for more."""

    def __init__(self, job: Job, result: Result, span: range, progress: Progress) -> None:
        assert job.recording is not None
        self._job, self._recording, self._result, self._progress = job, job.recording, result, progress
        self._frames, self._keys = result.frames, require_marks(job)
        self._start, self._stop = max(span.start, 0), min(span.stop, job.frame_count)
        self._locator = Locator(result.anatomy)
        self._appearance: Appearance | None = None
        for organ in job.anatomy.organs:
            if not any(organ in job.marked_organs(key) for key in self._keys):
                add_notes(result, [f"The {organ} has no marks in any frame, so it is lost throughout."])

    def run(self, redo: set[int]) -> Iterator[Finished]:
        for key, following in pairwise([*self._keys, self._job.frame_count]):
            first = key == self._keys[0]
            if following <= self._start or (key >= self._stop and not first):
                continue
            # Tracking goes on into the next marked frame, for the organs that are not marked there.
            ahead, follower = range(key + 1, min(following + 1, self._stop)), None
            # A lone frame may come from `register`, which has not refined it against the colours.
            if key in redo or not self._is_marked(key) or len(self._frames) == 1:
                if not first and self._is_marked(key) and key - 1 in self._frames:
                    self._unmark(key)
                follower, images = self._follower(key)
                covered = set(self._job.marked_organs(key)) <= set(self._job.marked_organs(following))
                self._frames.discard(ahead[:-1] if following in ahead and covered else ahead)
                if first:
                    self._frames.discard(range(self._start, key))
                else:
                    yield from self._mend(key)
                yield follower.first, images
            yield from self._fill(key, ahead, follower)
            if first:
                yield from self._fill(key, range(key - 1, self._start - 1, -1))

    def smooth(self) -> None:
        from prereglib.tracking.smoothing import smooth

        # A correction is a jump, and so is a gap. Neither is smoothed over.
        done = np.array(list(self._frames))
        for stretch in np.split(done, np.flatnonzero((np.diff(done) > 1) | np.isin(done[1:], self._keys[1:])) + 1):
            times_s = self._recording.times_s[stretch]
            for organ, model in self._result.anatomy.organs.items():
                fits = smooth([self._frames[frame].fits[organ] for frame in stretch.tolist()], times_s, model)
                for frame, fit in zip(stretch.tolist(), fits, strict=True):
                    self._frames.add(self._locator.moved(self._frames[frame], organ, fit))

    def _is_marked(self, frame: int) -> bool:
        return frame in self._frames and self._frames[frame].marked

    def _unmark(self, key: int) -> None:
        """Track into a corrected frame again, so that its old marks have no say in the new result."""
        for found, _ in self._follow(self._follower(key - 1)[0], range(key, key + 1)):
            self._frames.add(found)

    def _follower(self, frame: int) -> tuple[Follower, dict[str, np.ndarray]]:
        images, time_s = self._job.images(frame), float(self._recording.times_s[frame])
        follower = Follower(
            self._job, self._result, frame, images, time_s, self._appearance, self._progress, recorded=True
        )
        self._appearance = follower.appearance
        return follower, images

    def _follow(self, follower: Follower, frames: range) -> Iterator[Finished]:
        if frames:
            low, high = sorted((frames[0], frames[-1]))
            for frame, images in self._recording.frames(low, high + 1, backwards=frames.step < 0):
                yield follower.step(frame, images, float(self._recording.times_s[frame])), images

    def _fill(self, key: int, frames: range, follower: Follower | None = None) -> Iterator[Finished]:
        """Track those of `frames`, which lead away from a marked frame, that have no result."""
        missing = [index for index, frame in enumerate(frames) if frame not in self._frames]
        if not missing:
            return
        done = 0
        if follower is None:
            # Start again from the last frame that can be trusted.
            organs = [organ for organ, fit in self._frames[key].fits.items() if fit.status != "lost"]
            done = missing[0]
            while done and any(_rank(self._frames[frames[done - 1]], organ) for organ in organs):
                done -= 1
            follower, _ = self._follower(frames[done - 1] if done else key)
        yield from self._follow(follower, frames[done : missing[-1] + 1])

    def _mend(self, key: int) -> Iterator[Finished]:
        """Track backwards from a correction for as long as that improves on what was there."""
        organs, behind = self._job.marked_organs(key), range(key - 1, self._start - 1, -1)
        for found, images in self._follow(self._follower(key)[0], behind):
            old = self._frames.get(found.frame)
            if found.frame in self._keys:
                organs = [organ for organ in organs if organ not in self._job.marked_organs(found.frame)]
            if old is not None:
                organs = [organ for organ in organs if not self._holds(old, found, organ)]
            if not organs:
                return
            if old is None:
                yield found, images
            elif better := [organ for organ in organs if _rank(found, organ) <= _rank(old, organ)]:
                yield self._locator.merged(old, found, better), images

    def _holds(self, old: FrameResult, new: FrameResult, organ: str) -> bool:
        """Whether an earlier result is good, and the way back from a correction gives no cause to doubt it."""
        return _rank(old, organ) == 0 and (_rank(new, organ) > 0 or self._locator.agree(old, new, organ))


def _rank(found: FrameResult, organ: str) -> int:
    return STATUSES.index(found.fits[organ].status)
