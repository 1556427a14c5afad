"""The tasks that register and track."""

from dataclasses import replace
from importlib import import_module
from itertools import pairwise

from prereglib.io.results import Result
from prereglib.workflow.worker.inputs import NEWEST, SceneInputs, job_to_fit
from prereglib.workflow.worker.link import Link


def warm_up(link: Link) -> None:
    """Import the methods while the user is still marking."""
    for module in ("prereglib.workflow.steps", "prereglib.workflow.load"):
        import_module(module)


def register(link: Link, inputs: SceneInputs, frame: int) -> Result:
    link.progress("Registering", 0, 0)
    from prereglib.workflow import steps

    without_log = replace(inputs, job=replace(inputs.job, camera_poses=None))  # Bringing it in step takes a while.
    return steps.register(job_to_fit(link, without_log), frame=frame, progress=link.progress)


def track(link: Link, inputs: SceneInputs, earlier: Result | None, frames: range, redo: list[int]) -> Result:
    """Sends a `row` for each frame, and the whole `result` when a marked frame has displaced earlier ones."""
    link.progress("Registering", 0, 0)
    from prereglib.workflow import steps

    job = job_to_fit(link, inputs)
    result = steps.new_result(job) if earlier is None else earlier
    _discard_outside(result, frames, redo, job.marked_frames)
    sent = earlier is not None
    for found, images in steps.track(job, result, frames, redo=redo, progress=link.progress):
        if not images:  # Smoothed frames arrive with the whole result.
            continue
        if found.marked or not sent:
            link.send("result", (result, found))
            sent = True
        else:
            link.send("row", found)
        link.shown.put((found.frame, images))
    return result


def follow(link: Link, inputs: SceneInputs) -> None:
    """Track a live source from its marked frame until cancelled, always taking its newest picture."""
    link.progress("Registering", 0, 0)
    from prereglib.workflow import steps

    job = job_to_fit(link, inputs)
    result = steps.new_result(job)
    follower = steps.Follower(job, result, 0, job.images(0), 0.0, progress=link.progress)
    result.frames.add(follower.first)
    link.send("result", (result, follower.first))
    while True:
        link.progress("Tracking live", result.frame_count, 0)
        time_s, images = link.ask(NEWEST)
        link.send("row", follower.step(result.frame_count, images, time_s))
        link.shown.put((result.frame_count, images))
        result.frame_count += 1


def _discard_outside(result: Result, frames: range, redo: list[int], marked: list[int]) -> None:
    """What was tracked from a frame whose marks have changed goes, even on the side that is not tracked now."""
    for key, following in pairwise([*marked, result.frame_count]):
        if key in redo and key in frames:
            result.frames.discard(range(max(frames.stop, key + 1), following))
            result.frames.discard(range(min(frames.start, key) if key == marked[0] else 0))
