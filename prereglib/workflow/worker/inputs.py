"""A scene's inputs as plain data, and the job that the worker makes of them."""

from dataclasses import dataclass, replace

import numpy as np

from prereglib.io.recording import Recording
from prereglib.registration.nrivr.weights import NetworkWeights
from prereglib.workflow.job import Job
from prereglib.workflow.worker.footage import Footage
from prereglib.workflow.worker.link import Link

NEWEST = -1
"""Asked for in place of a frame's number: a live source's next pictures. The answer also has their time."""
_NAME = "The stereo pair"


@dataclass(frozen=True, eq=False)
class SceneInputs:
    job: Job
    """With no recording and no network, which cannot cross between processes."""
    footage: Footage
    times_s: np.ndarray | None
    """Of frames that are in the scene."""
    regions: dict[str, np.ndarray]
    """The valid region of each eye in which the user edited it."""
    reference_frame: int
    recording_key: str
    """The same for as long as the footage, the calibration, the regions and the reference frame are."""
    network: NetworkWeights | None
    check_stereo: bool
    video_is_missing: bool


class _OpenRecording:
    """Stays open from task to task, since seeking, finding the valid region and checking the eyes outlast a fit."""

    def __init__(self, link: Link, inputs: SceneInputs) -> None:
        self.link, self.key, self.checked = link, inputs.recording_key, False
        self.recording = inputs.footage.open(inputs.job.rig, lambda frame: self.link.ask(frame), inputs.times_s)
        self.recording.calibration, self.recording.regions = inputs.job.rig or None, inputs.regions
        self.recording.reference_frame = inputs.reference_frame


_open: list[_OpenRecording] = []
"""At most one."""


def open_recording(link: Link, inputs: SceneInputs) -> Recording:
    if _open and _open[0].key != inputs.recording_key:
        _open.pop().recording.close()
    if not _open:
        _open.append(_OpenRecording(link, inputs))
    _open[0].link = link
    return _open[0].recording


def open_job(link: Link, inputs: SceneInputs) -> Job:
    """With no recording if the frames are gone: those of a live source, or of a video that has moved."""
    gone = inputs.footage.kind == "live" or inputs.video_is_missing
    return inputs.job if gone else replace(inputs.job, recording=open_recording(link, inputs))


def job_to_fit(link: Link, inputs: SceneInputs) -> Job:
    """The job that `load_job` would give for the same inputs in a case."""
    from prereglib.io.eye_checks import check_eyes
    from prereglib.workflow.load import checked_job, with_networks
    from prereglib.workflow.network import bind_network

    recording = open_recording(link, inputs)
    if inputs.check_stereo and not _open[0].checked:
        check_eyes(recording, _NAME)
        _open[0].checked = True
    job = checked_job(replace(inputs.job, recording=recording), _NAME, check_stereo=inputs.check_stereo)
    if inputs.network is None:
        return with_networks(job, True, link.progress)
    return replace(job, network={name: bind_network(inputs.network, m) for name, m in job.anatomy.organs.items()})
