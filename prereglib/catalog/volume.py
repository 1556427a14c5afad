"""Values on a lattice of voxels: a CT, or one structure's mask."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from prereglib.geometry.mesh import Mesh
from prereglib.geometry.pose import transform


@dataclass(frozen=True, eq=False)
class Volume:
    values: np.ndarray
    """(X, Y, Z), indexed i, j, k."""
    index_to_ct: np.ndarray
    """(4, 4): from a voxel's index to its centre, in LPS millimetres. The axes may be oblique or mirrored."""

    @property
    def spacing_mm(self) -> np.ndarray:
        return np.linalg.norm(self.index_to_ct[:3, :3], axis=0)

    @property
    def voxel_mm3(self) -> float:
        return abs(float(np.linalg.det(self.index_to_ct[:3, :3])))

    @property
    def corners_mm(self) -> np.ndarray:
        """(8, 3): the outer corners of the corner voxels."""
        return self.positions_mm(np.array(list(product(*((-0.5, size - 0.5) for size in self.values.shape)))))

    def positions_mm(self, indices: np.ndarray) -> np.ndarray:
        """The CT points (N, 3) at indices (N, 3), which need not be whole."""
        return transform(self.index_to_ct, indices)

    def indices(self, points_mm: np.ndarray) -> np.ndarray:
        """The fractional indices (N, 3) of CT points (N, 3)."""
        return transform(np.linalg.inv(self.index_to_ct), points_mm)

    def holding(self, values: np.ndarray, start: np.ndarray | tuple[int, ...] = (0, 0, 0)) -> "Volume":
        """Other values on this lattice, the first of them at the index `start`."""
        index_to_ct = self.index_to_ct.copy()
        index_to_ct[:3, 3] = self.positions_mm(np.array([start], float))[0]
        return Volume(values, index_to_ct)

    def cropped(self) -> "Volume":
        """A copy of the smallest box that holds every non-zero value, of which there must be one.

        Its first axis runs fastest in memory, as in image files, which spares a large volume a slow transposition.
        """
        used = [np.flatnonzero(self.values.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
        box = tuple(slice(along[0], along[-1] + 1) for along in used)
        return self.holding(self.values[box].copy(order="F"), tuple(along[0] for along in used))

    def padded(self, voxels: int) -> "Volume":
        """A copy with a border of zeros."""
        return self.holding(np.pad(self.values, voxels), (-voxels,) * 3)


Shape = Mesh | Volume
"""A structure as it was segmented: a surface, or a mask whose non-zero voxels are inside."""


def lattice_around(points_mm: np.ndarray, spacing_mm: float, margin: int) -> Volume:
    """Zeros on a cubic lattice along the CT's axes, centred on the points with `margin` voxels to spare."""
    low, high = points_mm.min(axis=0), points_mm.max(axis=0)
    size = np.ceil((high - low) / spacing_mm).astype(int) + 1 + 2 * margin
    index_to_ct = np.diag([spacing_mm, spacing_mm, spacing_mm, 1.0])
    index_to_ct[:3, 3] = (low + high - (size - 1) * spacing_mm) / 2
    return Volume(np.zeros(size, np.float32), index_to_ct)
