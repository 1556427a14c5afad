"""Matching a calibration to the size of a recording, as far as the case explains the difference."""

from dataclasses import replace

import numpy as np

from prereglib.errors import InputError
from prereglib.geometry.camera import Rig
from prereglib.io.calibration import StoredCalibration
from prereglib.io.frames import Recording
from prereglib.io.packing import Size, size_text

USUAL_SIZES = (
    (640, 480),
    (720, 480),
    (720, 576),
    (1024, 768),
    (1280, 720),
    (1280, 1024),
    (1920, 1080),
    (3840, 2160),
    (4096, 2160),
)
"""What scopes deliver before anyone crops it."""
USUAL_OFF_CENTRE = 0.06
"""As a share of each side. Few scopes have their principal point further from the middle."""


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
        check_unstated_size(stored, size, name)
        recording.notes.append(f"The calibration stores no picture size; its principal point suits {size_text(size)}.")
    whole = stored.rig(None if crop or resized else size)
    rig = {eye: whole[eye] for eye in recording.eyes}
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


def check_unstated_size(stored: StoredCalibration, size: Size, name: str) -> None:
    """Refuse pictures that may well be cut from the ones that were calibrated."""
    centre_px = np.mean([eye.matrix[:2, 2] for eye in stored.eyes.values()], axis=0)

    def off_centre(of: Size) -> float:
        return float(np.abs(centre_px / of - 0.5).max())

    start = f"{stored.source} does not store its picture's size, and its principal point "
    start += f"({centre_px[0]:.0f}, {centre_px[1]:.0f})"
    if not stored.suits(size):
        raise InputError(
            f"{start} is far from the middle of {name} ({size_text(size)}); set calibration_size under [camera]"
        )
    larger = [usual for usual in USUAL_SIZES if usual != size and usual[0] >= size[0] and usual[1] >= size[1]]
    whole = min(larger, key=off_centre, default=None)
    # A picture of a usual size is rarely a crop, so there the other size must fit much better.
    if whole and off_centre(whole) < (off_centre(size) / 3 if size in USUAL_SIZES else USUAL_OFF_CENTRE):
        raise InputError(
            f"{start} suits {size_text(whole)}, from which {name} ({size_text(size)}) may have been cut; set "
            f"calibration_size = {list(whole)} and crop under [camera] if so, or else calibration_size = {list(size)}"
        )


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
