"""What the panels ask of the worker. Each task imports what it needs, so that the first one starts soon."""

from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from prereglib.errors import InputError
from prereglib.geometry.mesh import Mesh
from prereglib.io.model_file import ModelFile, models_from_arrays, models_to_arrays
from prereglib.io.results import Result
from prereglib.registration.nrivr.settings import TrainingSettings
from prereglib.registration.nrivr.weights import NetworkWeights
from prereglib.workflow.job import Job
from prereglib.workflow.worker_frames import FrameSlot
from prereglib.workflow.worker_inputs import NEWEST, SceneInputs, open_job
from prereglib.workflow.worker_link import Link

if TYPE_CHECKING:
    from prereglib.calibration.result import Calibration


def build_catalog(link: Link, **arguments: Any) -> ModelFile:
    from prereglib.catalog.build import build_organs

    record = {name: arguments[name] for name in ("preset", "seed")}
    record |= {"settings": arguments["settings"].model_dump(mode="json"), "held_mm": arguments["held_mm"].tolist()}
    # As it will be once stored, so that a saved scene or case repeats the result to the last digit.
    return models_from_arrays(models_to_arrays(ModelFile(*build_organs(**arguments, progress=link.progress), record)))


def calibrate(link: Link, **arguments: Any) -> "Calibration":
    from prereglib.workflow.calibrate import calibrate

    return calibrate(**arguments, progress=link.progress)


def train_network(link: Link, surfaces: dict[str, Mesh], settings: TrainingSettings) -> NetworkWeights:
    from prereglib.workflow.network import train_network

    return train_network(surfaces, settings, progress=link.progress)


_valid: dict[tuple, dict[str, np.ndarray]] = {}


def outline(link: Link, inputs: SceneInputs, frame: int, eye: str, **arguments: Any) -> np.ndarray:
    from prereglib.workflow.outlines import outline_mask

    link.progress("Outlining", 0, 0)
    # Finding the valid region takes longer than answering a click, so it is kept from one click to the next.
    key = inputs.footage.picture_key(frame), len(inputs.job.rig)
    if key not in _valid:
        with open_job(replace(inputs, regions={}), link.ask) as job:
            assert job.recording is not None
            job.recording.reference_frame = frame
            _valid.clear()
            _valid[key] = job.recording.valid
    mask = outline_mask(**arguments, valid=inputs.regions.get(eye, _valid[key][eye]))
    if not mask.any():
        raise InputError("The outline is empty. Point further inside the organ.")
    return mask


def probabilities(link: Link, inputs: SceneInputs, frame: int) -> dict[str, dict[str, np.ndarray]]:
    """By eye and label, the forest's probabilities as pictures of 0 to 255."""
    from prereglib.workflow.steps import appearance_for

    link.progress("Learning the colours", 0, 0)
    with open_job(inputs, link.ask) as job:
        assert job.recording is not None
        appearance = appearance_for(replace(job, valid=job.recording.valid))
        levels = {eye: np.rint(255 * appearance.probabilities(picture)) for eye, picture in job.images(frame).items()}
    return {
        eye: {label: each[..., index].astype(np.uint8) for index, label in enumerate(appearance.labels)}
        for eye, each in levels.items()
    }


def register(link: Link, inputs: SceneInputs, frame: int) -> Result:
    link.progress("Registering", 0, 0)
    from prereglib.workflow import steps

    with open_job(inputs, link.ask) as job:
        return steps.register(ready_to_fit(link, inputs, job), frame=frame, progress=link.progress)


def track(
    link: Link, inputs: SceneInputs, earlier: Result | None, frames: range, redo: list[int], shown: FrameSlot
) -> Result:
    """Sends a `row` for each frame, and the whole `result` when a marked frame has displaced earlier ones."""
    link.progress("Registering", 0, 0)
    from prereglib.workflow import steps

    with open_job(inputs, link.ask) as opened:
        job = ready_to_fit(link, inputs, opened)
        result = steps.new_result(job) if earlier is None else earlier
        _discard_outside(result, frames, redo, job.marked_frames)
        for found, images in steps.track(job, result, frames, redo=redo, progress=link.progress):
            if images and (found.marked or earlier is None):
                link.send("result", (result, found))
                earlier = result
            else:
                link.send("row", found)
            if images:
                shown.put(found.frame, images)
    return result


def follow(link: Link, inputs: SceneInputs, shown: FrameSlot) -> None:
    """Track a live source from its marked frame until cancelled, always taking its newest picture."""
    link.progress("Registering", 0, 0)
    from prereglib.workflow import steps

    with open_job(inputs, link.ask) as opened:
        job = ready_to_fit(link, inputs, opened)
        result = steps.new_result(job)
        follower = steps.Follower(job, result, 0, job.images(0), 0.0, progress=link.progress)
    result.frames.add(follower.first)
    link.send("result", (result, follower.first))
    while True:
        link.progress("Tracking live", result.frame_count, 0)
        time_s = link.ask(NEWEST)
        taken = inputs.slot.take()
        assert taken is not None
        images = {eye: taken[1][eye] for eye in job.rig}
        link.send("row", follower.step(result.frame_count, images, time_s))
        shown.put(result.frame_count, images)
        result.frame_count += 1


def _discard_outside(result: Result, frames: range, redo: list[int], marked: list[int]) -> None:
    """What was tracked from a frame whose marks have changed goes, even on the side that is not tracked now."""
    for key, following in pairwise([*marked, result.frame_count]):
        if key in redo and key in frames:
            result.frames.discard(range(max(frames.stop, key + 1), following))
            result.frames.discard(range(min(frames.start, key) if key == marked[0] else 0))


def ready_to_fit(link: Link, inputs: SceneInputs, job: Job) -> Job:
    """The job with its networks, once its calibration has been checked against its pictures."""
    from prereglib.calibration.stereo_check import check_stereo
    from prereglib.io.eye_lag import find_lag
    from prereglib.workflow.check_marks import check_eye_order, doubts_about_marks
    from prereglib.workflow.load import with_networks
    from prereglib.workflow.network import bind_network

    recording, options = job.recording, inputs.footage.options
    assert recording is not None
    notes = [*job.anatomy.notes, *doubts_about_marks(job)]
    if inputs.check_stereo and "right" in job.rig and recording.has_pictures:
        if inputs.footage.kind == "video" and (lag := find_lag(recording)):
            offset = options.get("right_offset_frames", 0) + (-lag if options.get("swap_eyes") else lag)
            advice = "Use one eye." if recording.packing else f"Open the video with rightOffsetFrames={offset}."
            raise InputError(f"The {'right' if lag > 0 else 'left'} eye is late by {abs(lag)} frames. {advice}")
        verdict = check_stereo(recording.frame(recording.reference_frame), job.rig, recording.valid)
        if verdict.fault:
            raise InputError(f"Frame {recording.reference_frame}: {verdict.fault}")
        check_eye_order(job, "The stereo pair")
        notes += [verdict.doubt] if verdict.doubt else []
    job = replace(job, anatomy=replace(job.anatomy, notes=notes))
    if inputs.network is None:
        return with_networks(job, True, link.progress)
    return replace(job, network={name: bind_network(inputs.network, m) for name, m in job.anatomy.organs.items()})
