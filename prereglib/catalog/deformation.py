"""Deformation as a displacement field through an organ's volume, linear in a vector of weights."""

from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:  # That module loads numba, which a panel must not.
    from prereglib.geometry.view import SurfacePoints


@dataclass(frozen=True, eq=False)
class TissuePoints:
    """Points that move with the tissue. All positions are in the CT's frame."""

    mean_mm: np.ndarray
    """(N, 3) float64: the positions when every weight is zero."""
    modes_mm: np.ndarray
    """(N, 3, K) float32: the displacement for a unit of each weight."""

    def __len__(self) -> int:
        return len(self.mean_mm)

    def __getitem__(self, selection: np.ndarray | slice) -> "TissuePoints":
        return TissuePoints(self.mean_mm[selection], self.modes_mm[selection])

    def blended(self, points: "SurfacePoints") -> "TissuePoints":
        """Points on the mesh whose vertices these are."""
        return TissuePoints(points.blend(self.mean_mm), points.blend(self.modes_mm))

    def at(self, weights: np.ndarray) -> np.ndarray:
        """The deformed positions (N, 3)."""
        modes_mm = self.modes_mm.reshape(3 * len(self), len(weights))
        return self.mean_mm + (modes_mm @ weights.astype(np.float32)).reshape(-1, 3)


@dataclass(frozen=True, eq=False)
class GridModes:
    """A mean field and modes on a regular grid along the CT's axes. Each weight is in standard deviations."""

    origin_mm: np.ndarray
    """(3,): the position of node (0, 0, 0)."""
    spacing_mm: float
    mean_mm: np.ndarray
    """(X, Y, Z, 3) float32."""
    modes_mm: np.ndarray
    """(X, Y, Z, 3, K) float32."""

    @property
    def mode_count(self) -> int:
        return self.modes_mm.shape[-1]

    def embed(self, points_mm: np.ndarray) -> TissuePoints:
        """Attach CT points (N, 3) by trilinear interpolation. Outside the grid, its edge's values continue."""
        last = np.array(self.mean_mm.shape[:3]) - 1
        position = np.clip((points_mm - self.origin_mm) / self.spacing_mm, 0, last)
        cell = np.minimum(position.astype(int), last - 1)
        mean_mm = np.array(points_mm, float)
        modes_mm = np.zeros((len(points_mm), 3, self.mode_count), np.float32)
        for corner in product((0, 1), repeat=3):
            share = np.prod(1 - np.abs(position - cell - corner), axis=1, keepdims=True).astype(np.float32)
            node = tuple((cell + corner).T)
            mean_mm += share * self.mean_mm[node]
            modes_mm += share[:, :, None] * self.modes_mm[node]
        return TissuePoints(mean_mm, modes_mm)
