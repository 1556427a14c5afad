"""The tasks that help the user to mark a picture."""

from dataclasses import replace
from typing import Any

import numpy as np

from prereglib.errors import InputError
from prereglib.workflow.worker.inputs import SceneInputs, open_recording
from prereglib.workflow.worker.link import Link


def outline(link: Link, inputs: SceneInputs, eye: str, **arguments: Any) -> np.ndarray:
    from prereglib.workflow.outlines import outline_mask

    link.progress("Outlining", 0, 0)
    mask = outline_mask(**arguments, valid=open_recording(link, inputs).valid[eye])
    if not mask.any():
        raise InputError("The outline is empty. Point further inside the organ.")
    return mask


def probabilities(link: Link, inputs: SceneInputs, frame: int) -> dict[str, dict[str, np.ndarray]]:
    """By eye and label, the forest's probabilities as pictures of 0 to 255."""
    from prereglib.workflow.colours import appearance_for

    link.progress("Learning the colours", 0, 0)
    recording = open_recording(link, inputs)
    appearance = appearance_for(replace(inputs.job, recording=recording, valid=recording.valid))
    levels = {}
    for eye, picture in recording.frame(frame).items():
        channels = np.rint(255 * appearance.probabilities(picture)).astype(np.uint8)
        levels[eye] = dict(zip(appearance.labels, np.moveaxis(channels, 2, 0), strict=True))
    return levels
