"""Rendered pictures of a calibration board."""

import cv2
import numpy as np

from prereglib.calibration.board import Board
from prereglib.geometry.camera import Camera
from prereglib.geometry.pose import invert, make_pose, transform

_SQUARE_PX = 60


def board_poses(board: Board, camera: Camera, count: int, rng: np.random.Generator, tilt_deg: float = 30) -> np.ndarray:
    """`board_to_left` (count, 4, 4) for a board that is moved around the picture, tilted and turned right round."""
    centre_mm, poses = board.corners_mm.mean(axis=0), []
    for _ in range(count):
        tilt = make_pose(np.radians([*rng.uniform(-tilt_deg, tilt_deg, 2), 0]), np.zeros(3))
        pose = tilt @ make_pose(np.array([0, 0, rng.uniform(-np.pi, np.pi)]), np.zeros(3))
        depth_mm = 2 * np.linalg.norm(centre_mm) * camera.focal_px / camera.height * rng.uniform(1.3, 1.7)
        aim_px = rng.uniform([0.27, 0.35], [0.73, 0.65]) * [camera.width, camera.height]
        pose[:3, 3] = depth_mm * camera.rays(aim_px[None])[0] - transform(pose, centre_mm)
        poses.append(pose)
    return np.array(poses)


class BoardRenderer:
    """A printed board on white paper through one eye, with uneven light, a soft lens and noise."""

    def __init__(self, board: Board, camera: Camera, legacy: bool = False) -> None:
        self._camera, self._px_per_mm = camera, _SQUARE_PX / board.square_mm
        across, down = np.add(board.grid, 1).tolist()
        if board.marker_mm is None:
            squares = np.indices((down, across)).sum(axis=0) % 2 * 255
            pattern = np.kron(squares, np.ones((_SQUARE_PX, _SQUARE_PX))).astype(np.uint8)
        else:
            pattern = np.asarray(
                board.charuco(legacy).generateImage((across * _SQUARE_PX, down * _SQUARE_PX)), np.uint8
            )
        self._pattern = cv2.GaussianBlur(np.pad(pattern, _SQUARE_PX, constant_values=255), (0, 0), 1.0)
        rows, columns = np.indices((camera.height, camera.width)).reshape(2, -1)
        self._rays = camera.rays(np.column_stack([columns, rows])).reshape(camera.height, -1, 3).astype(np.float32)
        self._light = 0.8 / np.square(self._rays).sum(axis=2)

    def picture(self, board_to_left: np.ndarray, rng: np.random.Generator, blur_px: float = 0.8) -> np.ndarray:
        """(H, W, 3) uint8."""
        eye_to_board = invert(self._camera.left_to_eye @ board_to_left).astype(np.float32)
        rays, origin_mm = cv2.transform(self._rays, eye_to_board[:3, :3]), eye_to_board[:3, 3]
        reach = -origin_mm[2] / rays[..., 2]
        x, y = ((origin_mm[k] + reach * rays[..., k]) * self._px_per_mm + (_SQUARE_PX - 0.5) for k in (0, 1))
        grey = cv2.GaussianBlur(cv2.remap(self._pattern, x, y, cv2.INTER_LINEAR, borderValue=(90,)), (0, 0), blur_px)
        grey = (grey * self._light + 20 + 2 * rng.standard_normal(grey.shape, np.float32)).clip(0, 255)
        return cv2.cvtColor(grey.astype(np.uint8), cv2.COLOR_GRAY2RGB)
