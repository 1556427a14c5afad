"""How deep a structure lies under the visible surface, on a coarse grid of sight lines and without compiled code."""

import numpy as np

from prereglib.geometry.camera import NEAR_MM


def nearest_range_mm(
    faces: np.ndarray, vertices_mm: np.ndarray, cells: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    """The distance from the eye to a mesh at each node of a grid (rows, columns), or infinity.

    `vertices_mm` (V, 3) are in the eye's frame, and `cells` (V, 2) are their column and row on the grid.
    """
    rows, columns = shape
    u, v = cells.T
    # A face whose corners all lie beyond one side of the grid misses it. Most do, and this test is cheap.
    side = (u < 0) * 1 | (u > columns - 1) * 2 | (v < 0) * 4 | (v > rows - 1) * 8 | (vertices_mm[:, 2] < NEAR_MM) * 16
    a, b, c = side.astype(np.uint8)[faces.T]
    corners = faces[((a & b & c) == 0) & ((a | b | c) < 16)].T
    x, y = u[corners], v[corners]
    area = (x[1] - x[0]) * (y[2] - y[0]) - (y[1] - y[0]) * (x[2] - x[0])
    left, top = np.ceil(x.min(axis=0)).clip(0).astype(int), np.ceil(y.min(axis=0)).clip(0).astype(int)
    widths = np.floor(x.max(axis=0)).clip(max=columns - 1).astype(int) - left + 1
    heights = np.floor(y.max(axis=0)).clip(max=rows - 1).astype(int) - top + 1
    counts = widths * heights * (area < 0)

    face = np.repeat(np.arange(len(counts)), counts)
    row, column = np.divmod(np.arange(len(face)) - (np.cumsum(counts) - counts)[face], widths[face])
    row, column = row + top[face], column + left[face]
    dx, dy = x[:, face] - column, y[:, face] - row
    shares = (dx[[1, 2, 0]] * dy[[2, 0, 1]] - dy[[1, 2, 0]] * dx[[2, 0, 1]]) / area[face]
    inside = shares.min(axis=0) >= 0
    ranges_mm = np.sqrt(np.einsum("ij,ij->i", vertices_mm, vertices_mm))[corners[:, face[inside]]]
    nearest = np.full(rows * columns, np.inf)
    np.minimum.at(nearest, (row * columns + column)[inside], 1 / (shares[:, inside] / ranges_mm).sum(axis=0))
    return nearest.reshape(shape)
