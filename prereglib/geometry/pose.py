"""Rigid transforms as 4×4 matrices, named `source_to_destination`."""

import cv2
import numpy as np


def make_pose(rotation_vector: np.ndarray, translation_mm: np.ndarray) -> np.ndarray:
    """The pose that turns about the origin by a rotation vector in radians, then translates."""
    pose = np.eye(4)
    pose[:3, :3] = cv2.Rodrigues(np.asarray(rotation_vector, float))[0]
    pose[:3, 3] = np.ravel(translation_mm)
    return pose


def invert(pose: np.ndarray) -> np.ndarray:
    inverse = np.eye(4)
    inverse[:3, :3] = pose[:3, :3].T
    inverse[:3, 3] = -pose[:3, 3] @ pose[:3, :3]
    return inverse


def transform(pose: np.ndarray, points_mm: np.ndarray) -> np.ndarray:
    """Move points (..., 3) from the pose's source frame to its destination."""
    return points_mm @ pose[:3, :3].T + pose[:3, 3]


def nudge(pose: np.ndarray, step: np.ndarray, pivot_mm: np.ndarray) -> np.ndarray:
    """Turn by `step[:3]` about a source point, then shift by `step[3:]`, both along the destination's axes.

    With the pivot inside the organ, turning and shifting are nearly independent wherever the CT's origin lies.
    """
    moved = make_pose(step[:3], transform(pose, pivot_mm) + step[3:])
    moved[:3, :3] = moved[:3, :3] @ pose[:3, :3]
    moved[:3, 3] -= moved[:3, :3] @ pivot_mm
    return moved


def step_between(start: np.ndarray, end: np.ndarray, pivot_mm: np.ndarray) -> np.ndarray:
    """The step (6,) with which `nudge` takes one pose to another."""
    turn = end[:3, :3] @ start[:3, :3].T
    # OpenCV's inverse of Rodrigues' formula rounds the small turns between frames to zero.
    vector = np.array([turn[2, 1] - turn[1, 2], turn[0, 2] - turn[2, 0], turn[1, 0] - turn[0, 1]]) / 2
    sine, cosine = np.sqrt(vector @ vector), (turn.trace() - 1) / 2
    if cosine < 0:
        vector = cv2.Rodrigues(turn)[0].ravel()
    elif sine > 0:
        vector *= np.arctan2(sine, cosine) / sine
    return np.concatenate([vector, transform(end, pivot_mm) - transform(start, pivot_mm)])


def look_at(eye_mm: np.ndarray, target_mm: np.ndarray, up: np.ndarray) -> np.ndarray:
    """`world_to_camera` for a camera at `eye_mm` that faces `target_mm`, with `up` at the top of its picture."""
    forward = np.subtract(target_mm, eye_mm, dtype=float)
    right = np.cross(forward, up)
    axes = np.array([right, np.cross(forward, right), forward])
    pose = np.eye(4)
    pose[:3, :3] = axes / np.linalg.norm(axes, axis=1, keepdims=True)
    pose[:3, 3] = -pose[:3, :3] @ eye_mm
    return pose
