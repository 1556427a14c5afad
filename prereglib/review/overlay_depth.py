"""How deep a structure lies under the visible surface, on a coarse grid of sight lines and without compiled code."""

import numpy as np

from prereglib.geometry.camera import NEAR_MM


def nearest_range_mm(
    corners: np.ndarray, vertices_mm: np.ndarray, cells: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    """The distance from the eye to a mesh at each node of a grid (rows, columns), or infinity.

    `corners` (3, F) are the faces transposed, `vertices_mm` (V, 3) are in the eye's frame, and `cells` (2, V) are
    their column and row on the grid.
    """
    rows, columns = shape
    u, v = cells
    # A face whose corners all lie beyond one side of the grid misses it. Most do, and this test is cheap.
    side = np.zeros(len(u), np.uint8)
    for bit, beyond in enumerate((u < 0, u > columns - 1, v < 0, v > rows - 1, vertices_mm[:, 2] < NEAR_MM)):
        side |= beyond.view(np.uint8) << bit
    a, b, c = side.take(corners)
    corners = corners.compress(((a & b & c) == 0) & ((a | b | c) < 16), axis=1)
    x, y = u.take(corners), v.take(corners)
    area = (x[1] - x[0]) * (y[2] - y[0]) - (y[1] - y[0]) * (x[2] - x[0])
    left, top = np.ceil(np.maximum(x.min(axis=0), 0)), np.ceil(np.maximum(y.min(axis=0), 0))
    widths = np.floor(np.minimum(x.max(axis=0), columns - 1)) - left + 1
    heights = np.floor(np.minimum(y.max(axis=0), rows - 1)) - top + 1
    counts = (widths * heights * (area < 0)).astype(int)

    face = np.repeat(np.arange(len(counts)), counts)
    place, width = np.arange(len(face)) - (np.cumsum(counts) - counts)[face], widths[face]
    row = np.floor(place / width)
    row, column = row + top[face], place - row * width + left[face]
    dx, dy = x.take(face, axis=1) - column, y.take(face, axis=1) - row
    shares = np.array([dx[i - 2] * dy[i - 1] - dy[i - 2] * dx[i - 1] for i in range(3)]) / area[face]
    inside = np.flatnonzero(shares.min(axis=0) >= 0)
    ranges_mm = np.sqrt(np.square(vertices_mm) @ np.ones(3)).take(corners.take(face[inside], axis=1))
    nearest = np.full(rows * columns, np.inf)
    node = (row * columns + column)[inside].astype(int)
    np.minimum.at(nearest, node, 1 / (shares.take(inside, axis=1) / ranges_mm).sum(axis=0))
    return nearest.reshape(shape)
