"""A clean organ laid out on the simulation's grid."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from prereglib.catalog.elasticity import CellBody
from prereglib.catalog.solid import CleanOrgan
from prereglib.catalog.volume import Volume, lattice_around

FULL_CELLS = 1100
"""The organ's volume, in cells."""
MOST_GRID_NODES = 20_000
MARGIN_CELLS = 2
FAINTEST_FILL = 0.01
"""Less than this is only the blur around the organ, unless the surface passes through the cell."""
LEAST_FILL = 0.05
"""A cell that holds any tissue counts as this full, so that slivers cannot flap."""
MOST_TUMOURS = 8
"""So many of the largest tumours get shapes of their own."""


@dataclass(frozen=True, eq=False)
class Tissue:
    organ: CleanOrgan
    body: CellBody
    shares: dict[str, np.ndarray]
    """The share of each of the grid's cells that each structure takes up."""
    volumes_mm3: np.ndarray
    """(N,): the tissue that falls to each node."""
    areas_mm2: np.ndarray
    """(N,): the surface that falls to each node."""
    tumours: list[tuple[np.ndarray, float]]
    """Each separate tumour's centre (3,) and radius, in millimetres."""

    @property
    def size_mm(self) -> float:
        """The side of a cube of the organ's volume."""
        return float(np.cbrt(self.organ.surface.volume_mm3))

    @property
    def importance(self) -> np.ndarray:
        """(N,), summing to one: how much each node counts in the PCA.

        The surface is what a camera sees and the tumours are what is asked for, so both count beyond their volume.
        """
        weights = 0.6 * self.volumes_mm3 / self.volumes_mm3.sum() + 0.3 * self.areas_mm2 / self.areas_mm2.sum()
        in_tumours = sum(self.body.lumped_mm3(self.shares[name]) for name in self.organ.tumours)
        if np.any(in_tumours):
            weights += 0.1 * in_tumours / np.sum(in_tumours)
        return weights / weights.sum()


def lay_out(organ: CleanOrgan) -> Tissue:
    surface, solid = organ.surface, organ.solid
    box_mm3 = np.ptp(surface.vertices_mm, axis=0).prod()
    spacing_mm = float(np.cbrt(max(surface.volume_mm3 / FULL_CELLS, box_mm3 / MOST_GRID_NODES)))
    grid = lattice_around(surface.vertices_mm, spacing_mm, MARGIN_CELLS)
    fill = _cell_shares(solid, grid)
    used = fill > FAINTEST_FILL
    used[tuple(grid.indices(surface.vertices_mm).astype(int).T)] = True
    # A cell joined by no face would swing freely and swallow all the variance.
    pieces = ndimage.label(used)[0]
    used = pieces == np.bincount(pieces.ravel(), fill.ravel())[1:].argmax() + 1
    body = CellBody(grid.index_to_ct[:3, 3], spacing_mm, np.where(used, np.maximum(fill, LEAST_FILL), 0))
    centres_mm = surface.vertices_mm[surface.faces].mean(axis=1)
    return Tissue(
        organ,
        body,
        {name: _cell_shares(solid.holding(solid.values * mask), grid) for name, mask in organ.masks.items()},
        body.lumped_mm3(fill),
        body.interpolation(centres_mm).T @ np.linalg.norm(surface.face_areas_mm2, axis=1),
        sorted(_tumour_balls(organ), key=lambda tumour: -tumour[1])[:MOST_TUMOURS],
    )


def _cell_shares(filled: Volume, grid: Volume) -> np.ndarray:
    """How full each cell between the grid's nodes is. Both lattices run along the CT's axes.

    A voxel is shared out between the cells that it overlaps. Giving it to one would let a rounding error move a
    whole plane of voxels, and so change every mode.
    """
    shares = filled.values
    low, high = grid.indices(filled.corners_mm[[0, -1]])
    for axis in range(3):
        edges = np.linspace(low[axis], high[axis], filled.values.shape[axis] + 1)
        overlaps = np.diff(np.clip(edges[:, None] - np.arange(grid.values.shape[axis] - 1), 0, 1), axis=0)
        shares = np.tensordot(shares, overlaps, axes=(0, 0))
    return shares


def _tumour_balls(organ: CleanOrgan) -> Iterator[tuple[np.ndarray, float]]:
    """Each separate tumour's centre (3,), and the radius of a ball of its volume."""
    solid = organ.solid
    for name in organ.tumours:
        lumps = ndimage.label(organ.masks[name] & (solid.values > 0.5))[0]
        for indices in ndimage.value_indices(lumps, ignore_value=0).values():
            points_mm = solid.positions_mm(np.column_stack(indices))
            yield points_mm.mean(axis=0), float(np.cbrt(len(points_mm) * solid.voxel_mm3 * 3 / (4 * np.pi)))
