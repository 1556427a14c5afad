"""Bringing a robot's pose log into step with the video."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from prereglib.calibration.log_offset import logged_steps, mismatches, picture_steps
from prereglib.io.camera_poses import CameraPoses
from prereglib.io.frames import Recording

RESOLUTION_S = 0.01
OFFSETS_S = RESOLUTION_S * np.arange(-1000, 1001)
SCAN_STEP_S = 0.25
STRETCH_STEPS = 6
USUAL_DEPTH_MM = 80.0
LIVELY, UNMISTAKABLE = 0.005, 0.025
"""In focal lengths: how much the logged motion must change from one scan step to the next to tell the time by, and
to outweigh the organs' own motion."""
FEWEST_FRAMES = 8
MATCHING, UNRELATED = 0.3, 0.55
"""Limits on `mismatches`."""
MISMATCH_PER_S = 0.02
"""Of offsets that fit alike, as in a motion that repeats, the smallest is taken."""
GUESSES_S = (1.25, -1.25, 2.5, -2.5, 3.75, -3.75, 5.0, -5.0)
"""Where else to look for a logged move that the video does not show at its time."""


class _Offset(NamedTuple):
    late_s: float
    mismatch: float
    """What is left once the log is moved; NaN where the video cannot tell."""


def log_in_step(poses: CameraPoses, recording: Recording) -> tuple[CameraPoses | None, list[str]]:
    """The log on the video's clock, or None if it is not this camera's; and notes that say what was done."""
    offset: _Offset | None = _offset_near(0.0, poses, recording)
    if offset and offset.mismatch > UNRELATED:
        others = (_offset_near(guess_s, poses, recording) for guess_s in GUESSES_S)
        offset = next((other for other in others if other.mismatch < MATCHING), None)
    if offset is None:
        return None, [
            "The pose log does not match the picture's own motion, and is not used. Check poses_offset_s and "
            "hand_eye, and that it gives the camera's pose in the base and not the reverse."
        ]
    late_s = offset.late_s
    if abs(late_s) < 0.5 / recording.fps:
        return poses, []
    return poses.earlier_by(late_s), [
        f"The pose log is {abs(late_s):.2f} s {'late' if late_s > 0 else 'early'} against the picture's own "
        f"motion, so {late_s:+.2f} is added to poses_offset_s."
    ]


def _offset_near(guess_s: float, poses: CameraPoses, recording: Recording) -> _Offset:
    """A large offset puts the log's telling move in another stretch of the video, so it is measured again there."""
    for _ in range(3):
        late_s, mismatch = _measure(poses.earlier_by(guess_s), recording)
        guess_s += late_s
        if abs(late_s) <= SCAN_STEP_S:
            return _Offset(guess_s, mismatch)
    return _Offset(guess_s, 1.0)


def _measure(poses: CameraPoses, recording: Recording) -> _Offset:
    """The offset is 0 unless another is clearly better."""
    frames, liveliness = _liveliest_frames(poses, recording.times_s)
    if len(frames) < FEWEST_FRAMES or liveliness < LIVELY:
        return _Offset(0.0, np.nan)
    pictures = (recording.picture(frame, "left") for frame in frames)
    steps = picture_steps(pictures, recording.rig["left"], recording.valid["left"])
    if np.isnan(steps).mean() > 0.4:
        return _Offset(0.0, np.nan)
    times_s = recording.times_s[frames]
    log_times_s = np.arange(times_s[0] + OFFSETS_S[0] - 1, times_s[-1] + OFFSETS_S[-1] + 1, RESOLUTION_S)
    mismatch = mismatches(times_s, steps, log_times_s, poses.along(log_times_s)[0], OFFSETS_S)
    best, as_given = np.argmin(mismatch + MISMATCH_PER_S * np.abs(OFFSETS_S)), mismatch[len(OFFSETS_S) // 2]
    if mismatch[best] < MATCHING and as_given > 1.4 * mismatch[best] + 0.005:
        return _Offset(float(OFFSETS_S[best]), float(mismatch[best]))
    return _Offset(0.0, float(as_given) if liveliness > UNMISTAKABLE else np.nan)


def _liveliest_frames(poses: CameraPoses, times_s: np.ndarray) -> tuple[np.ndarray, float]:
    """The stretch in which the logged speed changes most, and by how much. A steady motion fits at any offset."""
    scan_s = np.arange(0, times_s[-1], SCAN_STEP_S)
    if len(scan_s) <= STRETCH_STEPS:
        return np.zeros(0, int), 0.0
    camera_to_base, known = poses.along(scan_s)
    changes = np.abs(np.diff(logged_steps(camera_to_base, USUAL_DEPTH_MM), axis=0)).mean(axis=(1, 2))
    weights = np.hanning(STRETCH_STEPS + 1)[1:-1]
    liveliness = np.convolve(changes, weights / weights.sum(), "valid")
    liveliness *= sliding_window_view(known, STRETCH_STEPS + 1).all(axis=1)
    start = liveliness.argmax()
    within = (times_s >= scan_s[start]) & (times_s <= scan_s[start + STRETCH_STEPS])
    return np.flatnonzero(within), float(liveliness[start])
