"""Matching a calibration to the size of a recording, as far as the case explains the difference."""

from dataclasses import replace

import numpy as np

from prereglib.errors import InputError
from prereglib.geometry.camera import Rig
from prereglib.io.calibration import StoredCalibration
from prereglib.io.frames import Recording
from prereglib.io.packing import Size, size_text


def fit_rig(
    stored: StoredCalibration, recording: Recording, name: str, crop: tuple[int, int, int, int] | None, resized: bool
) -> Rig:
    """The calibration of the recording's eyes, in the recording's pixels."""
    size = recording.size
    if len(recording.eyes) > len(stored.eyes):
        raise InputError(
            f"{stored.source} calibrates one eye, but {name} has two; "
            "give a stereo calibration, or set one_eye = true under [camera]"
        )
    if stored.size is None and not (crop or resized):
        if not stored.suits(size):
            cx, cy = stored.eyes["left"].matrix[:2, 2]
            raise InputError(
                f"{stored.source} does not store its picture's size, and its principal point ({cx:.0f}, {cy:.0f}) is "
                f"far from the middle of {name} ({size_text(size)}); set calibration_size under [camera]"
            )
        recording.notes.append(f"The calibration stores no picture size; its principal point suits {size_text(size)}.")
    rig = {eye: stored.rig(None if crop or resized else size)[eye] for eye in recording.eyes}
    if crop:
        shift = np.array([[0, 0, crop[0]], [0, 0, crop[1]], [0, 0, 0]])
        rig = {eye: replace(c, width=crop[2], height=crop[3], matrix=c.matrix - shift) for eye, c in rig.items()}
    calibrated = rig["left"].width, rig["left"].height
    if calibrated != size and not resized:
        advice = _size_advice(calibrated, size, stereo="right" in stored.eyes and len(recording.eyes) == 1)
        raise InputError(
            f"{stored.source} is for {size_text(calibrated)} pictures, but {name} has {size_text(size)}; {advice}"
        )
    return rig if calibrated == size else {eye: camera.scaled(*size) for eye, camera in rig.items()}


def _size_advice(calibrated: Size, size: Size, stereo: bool) -> str:
    if calibrated == size[::-1]:
        return "one of them is turned by 90°; see ignore_rotation under [video]"
    if size in ((2 * calibrated[0], calibrated[1]), (calibrated[0], 2 * calibrated[1])):
        return 'if each frame holds both eyes, set layout = "side-by-side", "top-bottom" or "interleaved"'
    if abs(calibrated[0] * size[1] / (calibrated[1] * size[0]) - 1) < 0.005:
        return "if the whole picture was scaled, set resized = true under [camera]"
    centred = [(calibrated[0] - size[0]) // 2, (calibrated[1] - size[1]) // 2, *size]
    return (
        f"under [camera], set crop = [left, top, width, height] if it was cut or padded ({centred} if evenly), "
        "or resized = true if it was squeezed" + ("; if each frame holds both eyes, set layout" if stereo else "")
    )
