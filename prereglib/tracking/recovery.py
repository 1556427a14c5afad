"""Finding an organ anywhere in the picture, from features that a keyframe saw on it."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from prereglib.geometry.pose import invert, make_pose
from prereglib.tracking.eye import Eye
from prereglib.tracking.organ import Sight

_MIN_INLIERS = 8


@dataclass(frozen=True, eq=False)
class Features:
    descriptors: np.ndarray
    points_mm: np.ndarray
    """(N, 3) in the frame of the keyframe's left eye, so that they outlast corrections to the registration."""


def remember(sight: Sight, eye: Eye, mask: np.ndarray) -> Features | None:
    """The features within the organ's `surface_mask`, if there are enough to find it by."""
    pixels, descriptors = _detect(eye, 400, mask)
    points, depths_mm = sight.view.cast(pixels)
    hit = np.isfinite(depths_mm)
    return Features(descriptors[hit], points[hit].blend(sight.view.vertices_mm)) if hit.sum() >= _MIN_INLIERS else None


def relocate(eye: Eye, keyframes: Sequence[Features | None]) -> tuple[int, np.ndarray] | None:
    """The keyframe that this eye's picture resembles most, and the pose from its camera to the left eye."""
    known = [(index, features) for index, features in enumerate(keyframes) if features is not None]
    if not known:
        return None
    pixels, descriptors = _detect(eye, 800, None)
    if len(pixels) < _MIN_INLIERS:
        return None
    matcher = cv2.BFMatcher(cv2.NORM_HAMMING)
    candidates = []
    for index, features in known:
        pairs = matcher.knnMatch(features.descriptors, descriptors, 2)
        clear = [(best.queryIdx, best.trainIdx) for best, second in pairs if best.distance < 0.8 * second.distance]
        candidates.append((np.array(clear), index, features))
    pairs_found, index, features = max(candidates, key=lambda candidate: len(candidate[0]))
    if len(pairs_found) < _MIN_INLIERS:
        return None
    camera = eye.camera
    found, turn, shift_mm, inliers = cv2.solvePnPRansac(
        features.points_mm[pairs_found[:, 0]],
        camera.rays(pixels[pairs_found[:, 1]])[:, :2] * camera.focal_px,
        np.diag([camera.focal_px, camera.focal_px, 1]),
        np.zeros(4),
        iterationsCount=150,
        reprojectionError=camera.focal_px / 150,
        flags=cv2.SOLVEPNP_AP3P,
    )
    if not found or len(inliers) < _MIN_INLIERS or not np.isfinite([turn, shift_mm]).all():
        return None
    return index, invert(camera.left_to_eye) @ make_pose(turn, shift_mm)


def _detect(eye: Eye, count: int, mask: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    grey = eye.whole[0]
    detector = cv2.ORB.create(count, scaleFactor=1.3, nlevels=4, edgeThreshold=20, fastThreshold=8)
    points, descriptors = detector.detectAndCompute(grey.pixels, None if mask is None else mask * 255)
    if not points:
        return np.empty((0, 2)), np.empty((0, 32), np.uint8)
    return np.array([point.pt for point in points]) * grey.step + grey.origin_px, descriptors
