"""A calibrated eye of the scope, with OpenCV's lens model."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

NEAR_MM = 1.0
"""Nothing closer to the lens than this is seen."""


@dataclass(frozen=True, eq=False)
class Camera:
    """Pixel (0, 0) is the centre of the top-left pixel of the frame as recorded, distortion included.

    Methods take points in this eye's own frame; `left_to_eye` brings them there from the left eye's.
    """

    width: int
    height: int
    matrix: np.ndarray
    """(3, 3), without skew."""
    distortion: np.ndarray = field(default_factory=lambda: np.zeros(5))
    """k1, k2, p1, p2 and optionally k3 to k6."""
    left_to_eye: np.ndarray = field(default_factory=lambda: np.eye(4))

    @property
    def focal_px(self) -> float:
        return float(self.matrix[0, 0] + self.matrix[1, 1]) / 2

    @property
    def max_radius(self) -> float:
        """The tangent of the widest angle off axis at which the lens model holds."""
        return float(self._radial_table[0][-1])

    def project(self, points_mm: np.ndarray) -> np.ndarray:
        """Pixels (N, 2) of points (N, 3).

        A distortion polynomial folds back beyond `max_radius`, which would draw far-off points in mid-picture.
        There the distortion is held at its last value instead. `sees` says which pixels to trust.
        """
        depth = np.maximum(points_mm[:, 2], NEAR_MM)
        return self._to_pixels(points_mm[:, 0] / depth, points_mm[:, 1] / depth)

    def project_jacobian(self, points_mm: np.ndarray) -> np.ndarray:
        """The derivative (N, 2, 3) of `project` by the point, in px/mm. Exact within `max_radius`."""
        inverse_depth = 1 / np.maximum(points_mm[:, 2], NEAR_MM)
        x, y = points_mm[:, 0] * inverse_depth, points_mm[:, 1] * inverse_depth
        xx, xy, yy = self._lens_derivative(x, y)
        scale_x, scale_y = self.matrix[0, 0] * inverse_depth, self.matrix[1, 1] * inverse_depth
        jacobian = np.empty((len(x), 2, 3))
        jacobian[:, 0, 0], jacobian[:, 0, 1] = xx * scale_x, xy * scale_x
        jacobian[:, 1, 0], jacobian[:, 1, 1] = xy * scale_y, yy * scale_y
        jacobian[:, :, 2] = -jacobian[:, :, 0] * x[:, None] - jacobian[:, :, 1] * y[:, None]
        return jacobian

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """The points (N, 3) at unit depth that project to pixels (N, 2)."""
        centre, focal = self.matrix[:2, 2], self.matrix.diagonal()[:2]
        x, y = ((pixels - centre) / focal).T
        radii, distorted = self._radial_table
        scale = np.interp(np.hypot(x, y), distorted[1:], radii[1:] / distorted[1:])
        x, y = x * scale, y * scale
        for _ in range(4):  # Newton's method adds the tangential part.
            dx, dy = ((pixels - self._to_pixels(x, y)) / focal).T
            xx, xy, yy = self._lens_derivative(x, y)
            determinant = xx * yy - xy * xy
            x, y = x + (yy * dx - xy * dy) / determinant, y + (xx * dy - xy * dx) / determinant
        return np.column_stack([x, y, np.ones_like(x)])

    def sees(self, points_mm: np.ndarray) -> np.ndarray:
        """Whether points (N, 3) lie in front of the lens, within its model and inside the picture."""
        x, y, depth = points_mm.T
        within_lens = (depth > NEAR_MM) & (np.hypot(x, y) < self.max_radius * depth)
        u, v = self.project(points_mm).T
        return within_lens & (u >= 0) & (u <= self.width - 1) & (v >= 0) & (v <= self.height - 1)

    def scaled(self, width: int, height: int) -> "Camera":
        """This camera for its picture resized to another size."""
        factor = np.array([width / self.width, height / self.height])
        matrix = self.matrix.astype(float)
        matrix[:2] *= factor[:, None]
        matrix[:2, 2] += (factor - 1) / 2
        return Camera(width, height, matrix, self.distortion, self.left_to_eye)

    @cached_property
    def _coefficients(self) -> list[float]:
        return [*map(float, self.distortion), *[0.0] * (8 - len(self.distortion))]

    def _radial(self, r2: np.ndarray) -> np.ndarray:
        k1, k2, _, _, k3, k4, k5, k6 = self._coefficients
        factor = 1 + r2 * (k1 + r2 * (k2 + r2 * k3))
        return factor / (1 + r2 * (k4 + r2 * (k5 + r2 * k6))) if k4 or k5 or k6 else factor

    @cached_property
    def _radial_table(self) -> tuple[np.ndarray, np.ndarray]:
        """Ideal and distorted radii, out to where the lens model is about to fold back."""
        radii = np.tan(np.radians(np.linspace(0, 80, 1601)))
        distorted = radii * self._radial(radii**2)
        flat = np.flatnonzero(np.diff(distorted) < 0.05 * np.diff(radii))
        count = max(flat[0] + 1, 2) if len(flat) else len(radii)
        return radii[:count], distorted[:count]

    def _to_pixels(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        r2 = x * x + y * y
        radial = self._radial(np.minimum(r2, self.max_radius**2))
        p1, p2 = self._coefficients[2:4]
        u, v = x * radial, y * radial
        if p1 or p2:
            held = self.max_radius / np.maximum(np.sqrt(r2), self.max_radius)
            u += held * (2 * p1 * x * y + p2 * (r2 + 2 * x * x))
            v += held * (2 * p2 * x * y + p1 * (r2 + 2 * y * y))
        pixels = np.empty((len(x), 2))
        pixels[:, 0] = u * self.matrix[0, 0] + self.matrix[0, 2]
        pixels[:, 1] = v * self.matrix[1, 1] + self.matrix[1, 2]
        return pixels

    def _lens_derivative(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The xx, xy and yy entries of the distortion's symmetric derivative."""
        r2 = x * x + y * y
        held_r2, step = np.minimum(r2, self.max_radius**2), 1e-7
        radial = self._radial(held_r2)
        slope = (self._radial(held_r2 + step) - radial) * (r2 == held_r2) * (2 / step)
        xx, xy, yy = radial + slope * x * x, slope * x * y, radial + slope * y * y
        p1, p2 = self._coefficients[2:4]
        if p1 or p2:
            return xx + 2 * p1 * y + 6 * p2 * x, xy + 2 * (p1 * x + p2 * y), yy + 6 * p1 * y + 2 * p2 * x
        return xx, xy, yy


Rig = dict[str, Camera]
"""A scope's eyes by name. The first is `left`, and poses are given in its frame."""
