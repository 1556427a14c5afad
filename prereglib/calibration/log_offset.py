"""Whether a robot's log of the camera keeps time with the video, found by comparing how each moves the picture.

Both motions are expressed as the paths of four probes: points that stand around the axis, in focal lengths.
"""

from collections.abc import Iterable
from itertools import pairwise

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.interpolate import make_interp_spline

from prereglib.geometry.camera import Camera

PROBES = 0.25 * np.array([[-1.0, -1], [1, -1], [-1, 1], [1, 1]])
DEPTHS_MM = np.geomspace(30, 240, 6)
"""The scene's depth is unknown, so each of these is tried."""
WORKING_SIDE_PX = 320
FEWEST_FEATURES = 15
SMOOTHING_S = 0.25
"""A log's noise rivals the motion from one frame to the next."""
TOO_FAST = 0.05
"""A step from which on the picture may be beyond following."""
STILL_PER_S = 0.02
"""Motion that breathing alone causes."""


def picture_steps(pictures: Iterable[np.ndarray], camera: Camera, valid: np.ndarray) -> np.ndarray:
    """How far the probes move (N - 1, 4, 2) between RGB pictures; NaN where that cannot be seen."""
    step = max(round(max(valid.shape) / WORKING_SIDE_PX), 1)
    inner = cv2.erode(_shrunk(valid * np.uint8(255), step) // 255, np.ones((15, 15), np.uint8))
    greys = (_shrunk(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), step) for picture in pictures)
    return np.array([_picture_step(before, after, inner, camera, step) for before, after in pairwise(greys)])


def logged_steps(camera_to_base: np.ndarray, depth_mm: float) -> np.ndarray:
    """How far the probes move (N - 1, 4, 2) between poses (N, 4, 4), in a scene that stands still."""
    before_to_after = np.linalg.solve(camera_to_base[1:], camera_to_base[:-1])
    probes_mm = np.column_stack([depth_mm * PROBES, np.full(4, depth_mm), np.ones(4)])
    moved_mm = probes_mm @ before_to_after.transpose(0, 2, 1)
    return moved_mm[..., :2] / np.maximum(moved_mm[..., 2:3], 1) - PROBES


def mismatches(
    times_s: np.ndarray, steps: np.ndarray, log_times_s: np.ndarray, camera_to_base: np.ndarray, offsets_s: np.ndarray
) -> np.ndarray:
    """For each offset, how badly the log, read so much later, explains the `picture_steps` of frames at `times_s`.

    The result is 0 where it explains all, and 0.7 or more where nothing. A step that could not be seen is explained
    by a swing in the log.
    """
    frame_s = np.median(np.diff(times_s))
    weights = np.hanning(np.clip(round(SMOOTHING_S / frame_s), 1, len(steps)) + 2)[1:-1]
    weights /= weights.sum()
    seen = sliding_window_view(steps, len(weights), axis=0) @ weights
    by_depth = []
    for depth_mm in DEPTHS_MM:
        path = make_interp_spline(log_times_s[1:], logged_steps(camera_to_base, depth_mm).cumsum(axis=0), k=1)
        raw = np.diff(path(times_s + offsets_s[:, None]), axis=1)
        logged = sliding_window_view(raw, len(weights), axis=1) @ weights
        swings = sliding_window_view(_length(raw) > TOO_FAST, len(weights), axis=1).any(axis=-1)
        misses = _length(seen - logged) / (_length(seen) + _length(logged) + STILL_PER_S * frame_s)
        by_depth.append(np.where(np.isnan(misses), ~swings, misses).mean(axis=1))
    return np.min(by_depth, axis=0)


def _length(steps: np.ndarray) -> np.ndarray:
    """The probes' RMS distance."""
    return np.sqrt(np.einsum("...pc,...pc->...", steps, steps) / len(PROBES))


def _shrunk(grey: np.ndarray, step: int) -> np.ndarray:
    return cv2.resize(grey, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA)


def _picture_step(before: np.ndarray, after: np.ndarray, inner: np.ndarray, camera: Camera, step: int) -> np.ndarray:
    unknown = np.full(PROBES.shape, np.nan)
    starts = cv2.goodFeaturesToTrack(before, 80, 0.01, 12, mask=inner)
    if starts is None:
        return unknown
    ends, found, _ = cv2.calcOpticalFlowPyrLK(before, after, starts, starts.copy(), winSize=(15, 15))
    if found.sum() < FEWEST_FEATURES:
        return unknown
    rays = [camera.rays((small[found == 1] + 0.5) * step - 0.5)[:, :2].astype(np.float32) for small in (starts, ends)]
    similarity, agreeing = cv2.estimateAffinePartial2D(
        rays[0], rays[1], ransacReprojThreshold=2 * step / camera.focal_px
    )
    if agreeing.sum() < max(FEWEST_FEATURES, len(starts) / 2):
        return unknown
    return PROBES @ similarity[:, :2].T + similarity[:, 2] - PROBES
