"""The paper's baseline: try every pose on a grid, and keep the one whose outline lies nearest the observed one."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from prereglib.geometry.camera import Camera
from prereglib.geometry.mesh import Mesh
from prereglib.progress import Progress, silent
from prereglib.registration.contours import Outline
from prereglib.registration.nrivr.frames import Frames, Views, centre_and_size, unit
from prereglib.registration.nrivr.prior_set import build_prior_set, contour_of, view_grid
from prereglib.registration.nrivr.settings import TrainingSettings

_PX_PER_SIZE, _SIDE_PX = 200, 1024


class BruteForceSearch:
    """Covers the settings' range of views in their steps. Needs the whole outline, whose centre and size it matches.

    Matching those replaces three of the six nested loops, which would otherwise take hours.
    """

    def __init__(
        self, surface: Mesh, settings: TrainingSettings, distances: int = 5, progress: Progress = silent
    ) -> None:
        angles_deg, rng = view_grid(settings)[None], np.random.default_rng(0)
        clearances = np.geomspace(*settings.clearance, 2 * distances + 1)[1::2]
        sets = [
            build_prior_set(
                [surface],
                angles_deg,
                settings.model_copy(update={"clearance": (each, each)}),
                rng,
                progress,
                deform=False,
            )
            for each in clearances
        ]
        rays = np.concatenate([each.rays for each in sets])
        self._rotations = np.concatenate([each.views.rotations for each in sets])
        self._centres = np.concatenate([each.views.centres for each in sets])
        self._frames = Frames.around_contours(rays, np.ones(rays.shape[:2], bool))
        self._points_px = _flatten(rays[:, ::4], self._frames)
        steps = settings.view_range_deg[2] // settings.view_step_deg + 1
        self._rolls = np.radians(settings.view_step_deg) * np.arange(-steps, steps + 1)
        self._centre_mm, self._size_mm = centre_and_size(surface)

    def estimate(self, outlines: Sequence[Outline], camera: Camera) -> np.ndarray:
        """The best `ct_to_camera` on the grid."""
        pixels, joined = contour_of(outlines, camera)
        rays = unit(camera.rays(pixels))[None]
        frame = Frames.around_contours(rays, joined[None])
        blank = np.ones((_SIDE_PX, _SIDE_PX), np.uint8)
        cv2.polylines(blank, [np.rint(_flatten(rays, frame)[0] + _SIDE_PX / 2).astype(np.int32)], True, (0,))
        squares = cv2.distanceTransform(blank, cv2.DIST_L2, cv2.DIST_MASK_PRECISE) ** 2
        rolls, costs = Rotation.from_rotvec(np.outer(self._rolls, (0, 0, 1))).as_matrix(), []
        for roll in rolls:
            turned_px = self._points_px @ roll[:2, :2].T.astype(np.float32) + (_SIDE_PX + 1) / 2
            x, y = turned_px.clip(0, _SIDE_PX - 1).astype(np.int32).transpose(2, 0, 1)
            costs.append(squares[y, x].sum(axis=1))
        roll, view = np.unravel_index(np.argmin(costs), np.shape(costs))
        turn = frame.turns[0].T @ rolls[roll] @ self._frames.turns[view]
        centre = turn @ self._centres[view]
        centre += frame.turns[0, 2] * (frame.distances[0] - self._frames.distances[view])
        return Views((turn @ self._rotations[view])[None], centre[None]).poses(self._centre_mm, self._size_mm)[0]


def _flatten(rays: np.ndarray, frames: Frames) -> np.ndarray:
    """Contours (B, N, 3) as pixels (B, N, 2) about the centre of their frames."""
    turned = rays @ frames.turns.transpose(0, 2, 1)
    return (turned[:, :, :2] * frames.distances[:, None, None] * _PX_PER_SIZE).astype(np.float32)
