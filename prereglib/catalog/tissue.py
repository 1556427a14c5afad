"""A clean organ laid out on the simulation's grid."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from prereglib.catalog.elasticity import CellBody
from prereglib.catalog.solid import CleanOrgan
from prereglib.catalog.volume import lattice_around

FULL_CELLS = 1100
"""The organ's volume, in cells."""
MOST_GRID_NODES = 20_000
MARGIN_CELLS = 2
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
    cells = tuple(size - 1 for size in grid.values.shape)

    def cells_of(points_mm: np.ndarray) -> np.ndarray:
        return np.ravel_multi_index(tuple(grid.indices(points_mm).astype(int).T), cells, mode="clip")

    inside = solid.values > 0.5
    cell_of_voxel = cells_of(solid.positions_mm(np.argwhere(inside)))

    def share_of(filled: np.ndarray) -> np.ndarray:
        voxels = np.bincount(cell_of_voxel, filled[inside], np.prod(cells))
        return voxels.reshape(cells) * solid.voxel_mm3 / spacing_mm**3

    fill = share_of(inside)
    used = fill > 0
    used.flat[cells_of(surface.vertices_mm)] = True
    # A cell joined by no face would swing freely and swallow all the variance.
    pieces = ndimage.label(used)[0]
    used = pieces == np.bincount(pieces.ravel(), fill.ravel())[1:].argmax() + 1
    body = CellBody(grid.index_to_ct[:3, 3], spacing_mm, np.where(used, np.maximum(fill, LEAST_FILL), 0))

    tumours = []
    for name in organ.tumours:
        lumps, count = ndimage.label(organ.masks[name] & inside)
        indices = np.argwhere(lumps)
        lump_of = lumps[lumps > 0]
        for lump in range(1, count + 1):
            own = indices[lump_of == lump]
            radius_mm = float(np.cbrt(len(own) * solid.voxel_mm3 * 3 / (4 * np.pi)))
            tumours.append((solid.positions_mm(own).mean(axis=0), radius_mm))
    centres_mm = surface.vertices_mm[surface.faces].mean(axis=1)
    return Tissue(
        organ,
        body,
        {name: share_of(filled) for name, filled in organ.masks.items()},
        body.lumped_mm3(fill),
        body.interpolation(centres_mm).T @ np.linalg.norm(surface.face_areas_mm2, axis=1),
        sorted(tumours, key=lambda tumour: -tumour[1])[:MOST_TUMOURS],
    )
