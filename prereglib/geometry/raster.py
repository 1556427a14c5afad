"""Which triangle is nearest to the lens: at every pixel, or at chosen points.

Triangles come as their vertices' pixels (V, 2) and depths (V,). One that reaches behind the lens is left out.
"""

import numpy as np

from prereglib.compiled import kernel
from prereglib.geometry.camera import NEAR_MM

_BUCKETS = 64


def rasterise(
    pixels: np.ndarray, depths_mm: np.ndarray, faces: np.ndarray, width: int, height: int
) -> tuple[np.ndarray, np.ndarray]:
    """Pictures of the nearest face's index (-1 for none) and of its depth (infinite for none)."""
    nearest, nearness = np.full((height, width), -1, np.int32), np.zeros((height, width), np.float32)
    _rasterise(*_plain(pixels, depths_mm, faces), nearest, nearness)
    with np.errstate(divide="ignore"):
        return nearest, 1 / nearness


def first_hits(
    pixels: np.ndarray, depths_mm: np.ndarray, faces: np.ndarray, queries_px: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each query (N, 2): the nearest face (-1 for none), its corners' shares (N, 3) of the hit, and its depth."""
    count = len(queries_px)
    nearest, shares = np.full(count, -1, np.int32), np.zeros((count, 3))
    if count:
        low = queries_px.min(axis=0)
        scale = (_BUCKETS - 1) / max(float((queries_px - low).max()), 1e-9)
        queries = np.ascontiguousarray((queries_px - low) * scale)
        buckets = queries.astype(np.int64) @ (1, _BUCKETS)
        order = np.argsort(buckets)
        starts = np.searchsorted(buckets[order], np.arange(_BUCKETS**2 + 1))
        _first_hits(*_plain((pixels - low) * scale, depths_mm, faces), queries, order, starts, nearest, shares)
    nearness = shares.sum(axis=1)
    depth_mm = np.divide(1, nearness, out=np.full(count, np.inf), where=nearest >= 0)
    shares[nearest >= 0] *= depth_mm[nearest >= 0, None]
    return nearest, shares, depth_mm


def _plain(pixels: np.ndarray, depths_mm: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One layout for the kernels, so that each compiles once: rows of (u, v, 1 / depth), and int32 faces."""
    vertices = np.empty((len(pixels), 3))
    vertices[:, :2] = pixels
    vertices[:, 2] = (depths_mm > NEAR_MM) / np.maximum(depths_mm, NEAR_MM)
    return vertices, np.ascontiguousarray(faces, np.int32)


@kernel
def _bounds(vertices: np.ndarray, a: int, b: int, c: int) -> tuple[float, float, float, float]:
    """Left, right, top and bottom; off the picture for a triangle that reaches behind the lens."""
    if min(vertices[a, 2], vertices[b, 2], vertices[c, 2]) == 0:
        return -2.0, -2.0, -2.0, -2.0
    us, vs = (vertices[a, 0], vertices[b, 0], vertices[c, 0]), (vertices[a, 1], vertices[b, 1], vertices[c, 1])
    return min(us), max(us), min(vs), max(vs)


@kernel
def _shares(vertices: np.ndarray, a: int, b: int, c: int, u: float, v: float) -> tuple[float, float, float]:
    """The corners' shares of the point, each over its depth, so that they sum to 1 / depth. Zeros outside."""
    au, av, bu, bv = vertices[a, 0] - u, vertices[a, 1] - v, vertices[b, 0] - u, vertices[b, 1] - v
    cu, cv = vertices[c, 0] - u, vertices[c, 1] - v
    of_a, of_b, of_c = bu * cv - bv * cu, cu * av - cv * au, au * bv - av * bu
    area = of_a + of_b + of_c
    if area == 0 or min(of_a * area, of_b * area, of_c * area) < -1e-9 * area * area:
        return 0.0, 0.0, 0.0
    return of_a * vertices[a, 2] / area, of_b * vertices[b, 2] / area, of_c * vertices[c, 2] / area


@kernel
def _rasterise(vertices: np.ndarray, faces: np.ndarray, nearest: np.ndarray, nearness: np.ndarray) -> None:
    height, width = nearest.shape
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        left, right, top, bottom = _bounds(vertices, a, b, c)
        for v in range(max(int(np.ceil(top)), 0), min(int(np.floor(bottom)) + 1, height)):
            for u in range(max(int(np.ceil(left)), 0), min(int(np.floor(right)) + 1, width)):
                of_a, of_b, of_c = _shares(vertices, a, b, c, float(u), float(v))
                if of_a + of_b + of_c > nearness[v, u]:
                    nearest[v, u], nearness[v, u] = face, of_a + of_b + of_c


@kernel
def _first_hits(
    vertices: np.ndarray,
    faces: np.ndarray,
    queries: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    nearest: np.ndarray,
    shares: np.ndarray,
) -> None:
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        left, right, top, bottom = _bounds(vertices, a, b, c)
        if right < 0 or bottom < 0 or left >= _BUCKETS or top >= _BUCKETS:
            continue
        first, last = int(max(left, 0.0)), int(min(right, _BUCKETS - 1.0))
        for row in range(int(max(top, 0.0)), int(min(bottom, _BUCKETS - 1.0)) + 1):
            for slot in range(starts[row * _BUCKETS + first], starts[row * _BUCKETS + last + 1]):
                i = order[slot]
                of_a, of_b, of_c = _shares(vertices, a, b, c, queries[i, 0], queries[i, 1])
                if of_a + of_b + of_c > shares[i, 0] + shares[i, 1] + shares[i, 2]:
                    nearest[i], shares[i, 0], shares[i, 1], shares[i, 2] = face, of_a, of_b, of_c
