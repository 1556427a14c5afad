"""Whether a stereo recording's eyes are in step, and agree with their calibration."""

from prereglib.calibration.stereo_check import check_stereo
from prereglib.errors import InputError
from prereglib.io.frames import Images, Recording

LONGEST_LAG = 5
CLOSE_FIT_PX = 0.5


def check_eyes(recording: Recording, name: str) -> None:
    """Refuse eyes that would give a wrong depth, and add any lesser doubt to the recording's notes."""
    if "right" not in recording.eyes or not recording.has_pictures:
        return
    if recording.is_video and (lag := _find_lag(recording)):
        arrangement = recording.arrangement
        offset = arrangement.right_offset_frames + (-lag if arrangement.swap_eyes else lag)
        advice = "one_eye = true under [camera]" if recording.packing else f"right_offset_frames = {offset}"
        late = "right" if lag > 0 else "left"
        raise InputError(f"{name}: the {late} eye is late by {abs(lag)} frame{'s' * (abs(lag) > 1)}; set {advice}")
    verdict = check_stereo(recording.frame(recording.reference_frame), recording.rig, recording.valid)
    if verdict.fault:
        raise InputError(f"{name}, frame {recording.reference_frame}: {verdict.fault}")
    if verdict.doubt:
        recording.notes.append(verdict.doubt)


def _find_lag(recording: Recording) -> int:
    """How many frames later the right eye shows what the left one does; 0 if it is in step or that cannot be told.

    A late eye puts moving points off their epipolar lines. So does a poor calibration, which some lag may happen to
    cancel at one moment, but not at others too.
    """
    last = len(recording) - 1 - LONGEST_LAG
    moments = sorted({min(frame, last) for frame in recording.sample_frames()[:3]})
    if len(moments) < 2 or moments[0] < 0:
        return 0
    errors_px = {frame: _error_px(recording, [recording.frame(frame)], 0) for frame in moments}
    known = {frame: error for frame, error in errors_px.items() if error is not None}
    if len(known) < 2 or max(known.values()) < CLOSE_FIT_PX:
        return 0

    def run(start: int, length: int) -> list[Images]:
        return [recording.frame(start + step) for step in range(length + 1)]

    worst = max(known, key=known.__getitem__)
    frames = run(worst, LONGEST_LAG)
    tried = {lag: _error_px(recording, frames, lag) for lag in range(-LONGEST_LAG, LONGEST_LAG + 1) if lag}
    best_px, lag = min(((error, lag) for lag, error in tried.items() if error is not None), default=(0, 0))
    if best_px > known.pop(worst) / 2:
        return 0
    for frame, error_px in known.items():
        shifted_px = _error_px(recording, run(frame, abs(lag)), lag)
        if shifted_px is None or shifted_px > error_px + 0.05 or shifted_px > 1.3 * best_px + 0.2:
            return 0
    return lag


def _error_px(recording: Recording, frames: list[Images], lag: int) -> float | None:
    images = {"left": frames[max(-lag, 0)]["left"], "right": frames[max(lag, 0)]["right"]}
    return check_stereo(images, recording.rig, recording.valid).error_px
