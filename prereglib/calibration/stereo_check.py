"""Whether a stereo calibration agrees with what the two eyes really saw."""

from dataclasses import dataclass

import cv2
import numpy as np

from prereglib.geometry.camera import Rig

WORKING_SIDE_PX = 640
FEWEST_MATCHES = 30
DOUBTFUL_RAD = 1.2e-3
FAULTY_RAD = 3e-3
"""Median distances from the epipolar line, as angles: about 1.2 and 3 px for a focal length of 1000 px."""


@dataclass(frozen=True)
class StereoVerdict:
    matches: int
    error_px: float | None = None
    """The matches' median distance from their epipolar lines, if there are enough."""
    fault: str = ""
    """Why depth from this pair would be wrong."""
    doubt: str = ""


def check_stereo(images: dict[str, np.ndarray], rig: Rig, valid: dict[str, np.ndarray] | None = None) -> StereoVerdict:
    """Match the eyes without the calibration, then see whether it explains the matches."""
    left_px, right_px = match_pictures(images["left"], images["right"], valid["left"] if valid else None)
    count, focal_px = len(left_px), rig["left"].focal_px
    if count < FEWEST_MATCHES:
        return StereoVerdict(count, doubt=f"The eyes share only {count} features, too few to check the calibration.")
    if np.percentile(np.linalg.norm(left_px - right_px, axis=1), 90) < 0.3:
        return StereoVerdict(count, fault="both eyes show the same picture; give the right eye's own, or only the left")

    error, behind = _agreement(left_px, right_px, rig)
    swapped_error, _ = _agreement(right_px, left_px, rig)
    error_px, fault, doubt = error * focal_px, "", ""
    measured = f"matching points lie {error_px:.1f} px off their epipolar lines"
    fits_worse = behind > 0.5 or error > max(3 * swapped_error, DOUBTFUL_RAD / 2)
    if fits_worse and fits_swapped(left_px, right_px, rig):
        sign = f"{behind:.0%} of the scene would be behind the camera" if behind > 0.5 else measured
        fault = f"the eyes look swapped: {sign}, and the other way round they fit; change swap_eyes"
    elif error > FAULTY_RAD or behind > 0.5:
        sign = measured if error > FAULTY_RAD else f"{behind:.0%} of the scene would be behind the camera"
        fault = (
            f"the stereo calibration does not fit the recording: {sign}; calibrate again, "
            "set right_offset_frames if one eye is late, or set one_eye = true under [camera]"
        )
    elif error > DOUBTFUL_RAD:
        doubt = f"The stereo calibration fits the recording loosely: {measured}."
    return StereoVerdict(count, error_px, fault, doubt)


def fits_swapped(left_px: np.ndarray, right_px: np.ndarray, rig: Rig) -> bool:
    """Whether the calibration would explain matches (N, 2) if each were in the other eye."""
    if len(left_px) < FEWEST_MATCHES:
        return False
    error, behind = _agreement(right_px, left_px, rig)
    return behind < 0.1 and error < FAULTY_RAD


def match_pictures(
    first: np.ndarray, second: np.ndarray, valid: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The pixels (N, 2) of the same features in two RGB pictures that differ mostly by a shift."""
    height, width = first.shape[:2]
    step = max(round(max(height, width) / WORKING_SIDE_PX), 1)
    one, other = (_detail(picture, step) for picture in (first, second))
    mask: np.ndarray | None = None
    if valid is not None:
        mask = valid[::step, ::step][: one.shape[0], : one.shape[1]].astype(np.uint8)
        mask = cv2.erode(mask, np.ones((21, 21), np.uint8))
    corners = cv2.goodFeaturesToTrack(one, 250, 0.02, 12, mask=mask)
    if corners is None or min(one.shape) < 32:
        return np.empty((0, 2)), np.empty((0, 2))

    coarse = [cv2.resize(p, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA) for p in (one, other)]
    rows, columns = (side // 4 for side in coarse[0].shape)
    scores = cv2.matchTemplate(coarse[1], coarse[0][rows:-rows, columns:-columns], cv2.TM_CCOEFF_NORMED)
    shift = 4 * (np.array(cv2.minMaxLoc(scores)[3], np.float32) - np.array([columns, rows], np.float32))
    there, found, difference = _follow(one, other, corners, corners + shift)
    back, returned, _ = _follow(other, one, there, there - shift)
    good = (found & returned).ravel().astype(bool) & (np.linalg.norm(back - corners, axis=2).ravel() < 0.3)
    good &= difference.ravel() < 14
    return (corners[good, 0] + 0.5) * step - 0.5, (there[good, 0] + 0.5) * step - 0.5


def _detail(picture: np.ndarray, step: int) -> np.ndarray:
    """Texture at even contrast, since two eyes differ in brightness."""
    height, width = (max(side // step, 1) for side in picture.shape[:2])
    grey = cv2.cvtColor(picture[: height * step, : width * step], cv2.COLOR_RGB2GRAY)
    level = cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA).astype(np.float32)
    level -= cv2.blur(level, (31, 31))
    return np.clip(128 + 30 * level / (cv2.blur(np.abs(level), (31, 31)) + 1), 0, 255).astype(np.uint8)


def _follow(one: np.ndarray, other: np.ndarray, points: np.ndarray, guess: np.ndarray) -> tuple[np.ndarray, ...]:
    return cv2.calcOpticalFlowPyrLK(
        one, other, points, guess, winSize=(15, 15), maxLevel=3, flags=cv2.OPTFLOW_USE_INITIAL_FLOW
    )


def depths_mm(left_px: np.ndarray, right_px: np.ndarray, rig: Rig) -> np.ndarray:
    """The depth (N,) in the left eye at which each pair of rays comes closest; negative behind the camera."""
    left, right, baseline_mm = _rays(left_px, right_px, rig)
    crossing = np.cross(left, right)
    return (crossing * np.cross(right, baseline_mm)).sum(axis=1) / np.maximum((crossing**2).sum(axis=1), 1e-18)


def _agreement(left_px: np.ndarray, right_px: np.ndarray, rig: Rig) -> tuple[float, float]:
    """The median angle by which pairs of rays miss each other, and the share that meet behind the camera."""
    left, right, baseline_mm = _rays(left_px, right_px, rig)
    normals = np.cross(baseline_mm, left)
    error = np.abs((normals * right).sum(axis=1)) / np.maximum(np.hypot(normals[:, 0], normals[:, 1]), 1e-12)
    return float(np.median(error)), float((depths_mm(left_px, right_px, rig) < 0).mean())


def _rays(left_px: np.ndarray, right_px: np.ndarray, rig: Rig) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Both eyes' rays and the left eye's centre, in the right eye's frame."""
    pose = rig["right"].left_to_eye
    return rig["left"].rays(left_px) @ pose[:3, :3].T, rig["right"].rays(right_px), pose[:3, 3]
