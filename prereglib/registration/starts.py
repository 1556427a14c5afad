"""Poses to start from: the usual laparoscopic view, and perspective-n-point on landmarks."""

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from prereglib.geometry.camera import NEAR_MM, Camera
from prereglib.geometry.pose import make_pose, transform

FRONTAL = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])
"""From LPS to a camera that looks at the patient's front, with the head at the top of its picture."""


def view_rotation(angles_deg: np.ndarray) -> np.ndarray:
    """The CT-to-camera rotations (..., 3, 3) that turn the frontal view about the picture's x, then y, then z."""
    turns = Rotation.from_euler("xyz", np.reshape(angles_deg, (-1, 3)), degrees=True).as_matrix()
    return (turns @ FRONTAL).reshape(*np.shape(angles_deg), 3)


def view_angles_deg(rotation: np.ndarray) -> np.ndarray:
    """The inverse of `view_rotation`."""
    turn = rotation @ FRONTAL.T
    about_x = np.arctan2(turn[..., 2, 1], turn[..., 2, 2])
    about_y = -np.arcsin(turn[..., 2, 0].clip(-1, 1))
    about_z = np.arctan2(turn[..., 1, 0], turn[..., 0, 0])
    return np.degrees(np.stack([about_x, about_y, about_z], axis=-1))


def pnp_poses(points_mm: np.ndarray, pixels: np.ndarray, camera: Camera) -> list[np.ndarray]:
    """The poses, in this eye's frame and best first, that put three or more points (N, 3) on their pixels (N, 2).

    Three points allow up to four poses. None is returned for points on a line.
    """
    centre_mm = points_mm.mean(axis=0)
    centred_mm, ideal = points_mm - centre_mm, np.ascontiguousarray(camera.rays(pixels)[:, :2])
    try:
        if len(points_mm) == 3:
            _, turns, shifts = cv2.solveP3P(centred_mm, ideal, np.eye(3), np.zeros(4), cv2.SOLVEPNP_AP3P)
        else:
            _, turns, shifts, _ = cv2.solvePnPGeneric(
                centred_mm, ideal, np.eye(3), np.zeros(4), flags=cv2.SOLVEPNP_SQPNP
            )
    except cv2.error:  # SQPnP asserts that the points and their pixels are spread out.
        return []
    poses = []
    for turn, shift in zip(turns, shifts, strict=True):
        if not np.isfinite([turn, shift]).all():
            continue
        pose = make_pose(*cv2.solvePnPRefineLM(centred_mm, ideal, np.eye(3), np.zeros(4), turn, shift))
        pose[:3, 3] -= pose[:3, :3] @ centre_mm
        if (transform(pose, points_mm)[:, 2] > NEAR_MM).all():
            poses.append(pose)
    return sorted(poses, key=lambda pose: np.square(camera.project(transform(pose, points_mm)) - pixels).sum())
