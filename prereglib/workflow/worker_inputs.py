"""A scene's inputs as plain data, which the application and its worker open in the same way."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from prereglib.errors import InputError
from prereglib.geometry.camera import Rig
from prereglib.io.recording import Images, Recording, open_video
from prereglib.registration.nrivr.weights import NetworkWeights
from prereglib.workflow.job import Job
from prereglib.workflow.worker_frames import FrameSlot

NEWEST = -1
"""Asked for in place of a frame's number: the next picture of a live source. The answer is its time."""


@dataclass(frozen=True)
class Footage:
    """Where pictures come from. Every field is a JSON value."""

    kind: Literal["video", "stills", "sequence", "live"]
    identity: Sequence[str]
    """Digests that recognise the pictures wherever they are stored: one for each still, or one for all frames."""
    count: int
    size: Sequence[int]
    """One eye's width and height."""
    eyes: Sequence[str]
    fps: float = 1.0
    paths: Sequence[str] = ()
    """A video's files, or its folders of pictures."""
    checksums: Sequence[str | None] = ()
    """Of each path's content. Empty in an exported scene."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The other keys of a case's `[video]`."""
    excluded: Sequence[Sequence[int]] = ()
    """A case's `exclude`."""
    blank: bool = False
    """The stills of a case that has annotations and no pictures."""

    def picture_key(self, frame: int) -> str:
        """Names a frame's picture, so that marks stay with it and return when it is opened again."""
        return f"{self.identity[frame if self.kind == 'stills' else 0]}/{frame}"

    @property
    def is_video(self) -> bool:
        return self.kind != "stills"


@dataclass(frozen=True, eq=False)
class SceneInputs:
    job: Job
    """With no recording and no network, which cannot cross between processes."""
    footage: Footage
    times_s: np.ndarray | None
    """Of frames that are in the scene."""
    regions: dict[str, np.ndarray]
    """The valid region of each eye in which the user edited it."""
    network: NetworkWeights | None
    check_stereo: bool
    video_is_missing: bool
    slot: FrameSlot
    """Where the application puts a frame that it is asked for."""


def open_files(paths: Sequence[str], options: Mapping[str, Any], rig: Rig | None) -> Recording:
    """A video, whether or not it suits the calibration. That only tells whether packed eyes were squeezed."""
    recording = open_video(*paths, **options)
    packing = recording.packing
    if packing and rig and "right" in rig and (rig["left"].width, rig["left"].height) == packing.frame_size:
        recording.close()
        return open_video(*paths, rig=rig, **options)
    return recording


def open_footage(
    footage: Footage, rig: Rig | None, read: Callable[[int], Images], times_s: np.ndarray | None
) -> Recording:
    """The recording, with the eyes in use. `read` and `times_s` serve frames that are in the scene."""
    if footage.kind == "video":
        return in_use(open_files(footage.paths, footage.options, rig), footage, rig)
    assert times_s is not None
    size, eyes = (footage.size[0], footage.size[1]), tuple(footage.eyes)
    return in_use(Recording(read, times_s, size, eyes, footage.is_video, has_pictures=not footage.blank), footage, rig)


def in_use(recording: Recording, footage: Footage, rig: Rig | None) -> Recording:
    """A recording without the eye that is not calibrated, and with the boxes that are excluded."""
    eyes, read_all = tuple(eye for eye in recording.eyes if not rig or eye in rig), recording.read
    return replace(
        recording,
        read=lambda frame: {eye: picture for eye, picture in read_all(frame).items() if eye in eyes},
        eyes=eyes,
        excluded=[(left, top, width, height) for left, top, width, height in footage.excluded],
    )


def open_job(inputs: SceneInputs, ask: Callable[[int], object]) -> Job:
    """In the worker: the job with its recording, as `load_job` would give it for the same inputs in a case."""

    def read(frame: int) -> Images:
        ask(frame)
        taken = inputs.slot.take()
        if taken is None:
            raise InputError(f"Frame {frame} is no longer in the scene.")
        return taken[1]

    job = inputs.job
    recording = open_footage(inputs.footage, job.rig, read, inputs.times_s)
    recording.calibration, recording.regions = job.rig or None, inputs.regions
    recording.reference_frame = min([*(a.frame for a in job.annotations), *job.starts], default=0)
    return replace(job, recording=recording)
