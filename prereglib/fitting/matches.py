"""The term behind all geometric evidence: tissue points that should lie on given planes.

A click is two planes through the lens, an outline point is one, and a stereo point is the plane that touches the
surface there. Landmarks, curves, outlines, texture and depth differ only in how they find their planes.
"""

from dataclasses import dataclass

import numpy as np

from prereglib.catalog.deformation import TissuePoints
from prereglib.compiled import kernel
from prereglib.fitting.solver import Equations, State
from prereglib.geometry.camera import NEAR_MM, Camera

IN_SPACE = np.array([0.0, 0.0, 0.0, 1.0])
"""The `depth` of residuals that are plain distances, with no perspective."""


@dataclass(frozen=True, eq=False)
class Matches:
    """A point at X in the left eye's frame has the residuals planes · (X, 1) / depth · (X, 1), in standard deviations.

    The loss is Cauchy's, on the length of each point's residuals.
    """

    tissue: TissuePoints
    planes: np.ndarray
    """(N, R, 4)."""
    depth: np.ndarray
    """(4,)."""
    view: int = 0
    inlier: tuple[float, float] = (2.5, 2.5)
    """The residual at which a point's weight halves, when its first residual is negative and when it is positive."""
    share: np.ndarray | float = 1.0
    """How much each point (N,) counts. Points that err together share one vote."""

    def __len__(self) -> int:
        return len(self.tissue)

    def residuals(self, state: State) -> np.ndarray:
        """(N, R) in standard deviations."""
        pose = state.poses[self.view]
        points_mm = self.tissue.at(state.weights) @ pose[:3, :3].T + pose[:3, 3]
        heights = np.einsum("nri,ni->nr", self.planes[:, :, :3], points_mm) + self.planes[:, :, 3]
        return heights / np.maximum(points_mm @ self.depth[:3] + self.depth[3], NEAR_MM)[:, None]

    def add_to(self, equations: Equations, state: State) -> None:
        system, cost = self.linearised(state)
        products = system.T @ system
        equations.add(self.view, products[:-1, :-1], products[-1, :-1], cost)

    def linearised(self, state: State) -> tuple[np.ndarray, float]:
        """Weighted rows (N · R, 7 + K), each a residual's derivatives and then the residual itself, and the loss."""
        count, rows = self.planes.shape[:2]
        system = np.empty((count * rows, 7 + len(state.weights)))
        cost = _weighted_rows(
            self.tissue.at(state.weights),
            np.ascontiguousarray(self.tissue.modes_mm, np.float32),
            np.ascontiguousarray(state.poses[self.view], float),
            np.ascontiguousarray(state.pivot_mm, float),
            np.ascontiguousarray(self.planes, float),
            np.array([*self.depth, *self.inlier], float),
            np.full(count, self.share, float),
            system,
        )
        return system, cost


def pixel_planes(
    camera: Camera, pixels: np.ndarray, sigma_px: np.ndarray | float, normals_px: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """`planes` and `depth` for points seen at pixels (N, 2): the residual is their projection minus that pixel.

    With unit normals (N, 2), only the distance along each counts, as for a point on a curve.
    """
    slopes = camera.project_jacobian(camera.rays(pixels))
    if normals_px is not None:
        slopes = normals_px[:, None] @ slopes
    return slopes @ camera.left_to_eye[:3] / np.reshape(sigma_px, (-1, 1, 1)), camera.left_to_eye[2]


def shift_planes(
    camera: Camera, points_mm: np.ndarray, slopes: np.ndarray, shifts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`planes` and `depth` for points (N, 3) in the eye's frame that were seen a little off their projections.

    `shifts` (N, R) says how far, and `slopes` (N, R, 3) how fast that changes as the point moves, in standard
    deviations. This needs no undistorting, so it suits evidence that is searched for around a prediction.
    """
    planes = slopes * points_mm[:, 2, None, None]
    planes[:, :, 2] -= shifts
    return planes @ camera.left_to_eye[:3], camera.left_to_eye[2]


def space_planes(
    points_mm: np.ndarray, normals: np.ndarray, sigma_mm: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """`planes` and `depth` for the distance along unit normals (N, 3) or (N, R, 3) from points (N, 3) in space."""
    normals = normals[:, None] if normals.ndim == 2 else normals
    planes = np.concatenate([normals, -normals @ points_mm[:, :, None]], axis=2)
    return planes / np.reshape(sigma_mm, (-1, 1, 1)), IN_SPACE


@kernel
def _weighted_rows(
    points_mm: np.ndarray,
    modes_mm: np.ndarray,
    pose: np.ndarray,
    pivot_mm: np.ndarray,
    planes: np.ndarray,
    depth_and_inlier: np.ndarray,
    shares: np.ndarray,
    system: np.ndarray,
) -> float:
    """Fill each row of `system` with a residual's Jacobian and then the residual, weighted. Returns the loss."""
    count, rows = planes.shape[:2]
    dx, dy, dz, dw, below, above = depth_and_inlier
    arm, point, along, residuals = np.empty(3), np.empty(3), np.empty(3), np.empty(rows)
    cost = 0.0
    for i in range(count):
        for a in range(3):
            arm[a], point[a] = 0.0, pose[a, 3]
            for b in range(3):
                arm[a] += pose[a, b] * (points_mm[i, b] - pivot_mm[b])
                point[a] += pose[a, b] * points_mm[i, b]
        x, y, z = point
        depth = max(dx * x + dy * y + dz * z + dw, NEAR_MM)
        square = 0.0
        for r in range(rows):
            residuals[r] = (planes[i, r, 0] * x + planes[i, r, 1] * y + planes[i, r, 2] * z + planes[i, r, 3]) / depth
            square += residuals[r] ** 2
        ratio = square / (below if residuals[0] < 0 else above) ** 2
        cost += shares[i] * square / 2 * (np.log1p(ratio) / ratio if ratio > 0 else 1.0)
        root = np.sqrt(shares[i] / (1 + ratio))
        for r in range(rows):
            row, residual = i * rows + r, residuals[r]
            gx = (planes[i, r, 0] - residual * dx) * root / depth
            gy = (planes[i, r, 1] - residual * dy) * root / depth
            gz = (planes[i, r, 2] - residual * dz) * root / depth
            system[row, 0] = arm[1] * gz - arm[2] * gy
            system[row, 1] = arm[2] * gx - arm[0] * gz
            system[row, 2] = arm[0] * gy - arm[1] * gx
            system[row, 3], system[row, 4], system[row, 5], system[row, -1] = gx, gy, gz, residual * root
            for a in range(3):
                along[a] = gx * pose[0, a] + gy * pose[1, a] + gz * pose[2, a]
            ax, ay, az = along
            by_weight = system[row, 6:]
            for k in range(modes_mm.shape[2]):
                by_weight[k] = ax * modes_mm[i, 0, k] + ay * modes_mm[i, 1, k] + az * modes_mm[i, 2, k]
    return cost
