"""Ordered outline points from a mask or a traced line."""

from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

BORDER_SHARE = 0.005
"""An edge this near the picture's border or the field stop, as a share of the picture's width, is theirs."""
SPECK_SHARE = 0.01
"""Parts of a mask smaller than this share of its largest are ignored."""
SMOOTHING_PX = 2.0


@dataclass(frozen=True, eq=False)
class Outline:
    """An unbroken stretch of a mask's edge, running clockwise around the organ as seen in the picture."""

    points_px: np.ndarray
    """(N, 2)."""
    normals: np.ndarray
    """(N, 2) unit vectors that point out of the mask."""
    closed: bool


def resample(points: np.ndarray, spacing: float) -> np.ndarray:
    """Evenly spaced points (M, D) along a polyline (N, D), both ends included."""
    along = np.append(0, np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1)))
    wanted = np.linspace(0, along[-1], max(round(along[-1] / spacing), 1) + 1)
    return np.column_stack([np.interp(wanted, along, coordinate) for coordinate in points.T])


def line_normals(points_px: np.ndarray) -> np.ndarray:
    """Unit vectors (N, 2) to the left of a polyline's direction, as seen in the picture."""
    dx, dy = np.gradient(points_px, axis=0).T
    return np.column_stack([dy, -dx]) / np.maximum(np.hypot(dx, dy), 1e-12)[:, None]


def mask_outlines(mask: np.ndarray, valid: np.ndarray | None = None, spacing_px: float = 4.0) -> list[Outline]:
    """A mask's outer edges, longest first, without what lies on the picture's border or the edge of `valid`.

    Holes are left out: they are highlights or instruments far more often than gaps in the organ.
    """
    rings = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    areas = [cv2.contourArea(ring) for ring in rings]
    smallest = max(SPECK_SHARE * max(areas, default=0), 4 * spacing_px**2)
    outlines = []
    for ring, area in zip(rings, areas, strict=True):
        if area < smallest:
            continue
        smooth = gaussian_filter1d(ring[::-1, 0].astype(float), SMOOTHING_PX, axis=0, mode="wrap")
        points_px = resample(np.vstack([smooth, smooth[:1]]), spacing_px)[:-1]
        normals = line_normals(np.vstack([points_px[-1:], points_px, points_px[:1]]))[1:-1]
        # The traced pixels are the outermost inside the mask, and the edge lies half a pixel beyond them.
        points_px += normals / 2
        keep = _clear_of_border(points_px, mask.shape, valid)
        outlines += [Outline(points_px[run], normals[run], bool(keep.all())) for run in _runs(keep) if len(run) > 2]
    return sorted(outlines, key=lambda outline: -len(outline.points_px))


def _clear_of_border(points_px: np.ndarray, shape: tuple[int, ...], valid: np.ndarray | None) -> np.ndarray:
    margin = max(BORDER_SHARE * shape[1], 2)
    offsets = margin * np.array(list(product((-1, 0, 1), repeat=2)))
    x, y = np.rint(points_px[:, None] + offsets).astype(int).T
    clear = (x >= 0) & (x < shape[1]) & (y >= 0) & (y < shape[0])
    if valid is not None:
        clear[clear] = valid[y[clear], x[clear]]
    return clear.all(axis=0)


def _runs(keep: np.ndarray) -> list[np.ndarray]:
    """The indices of each unbroken run of kept points on a ring."""
    order = np.roll(np.arange(len(keep)), -int(np.argmin(keep)))
    return [run[keep[run]] for run in np.split(order, np.flatnonzero(~keep[order]))]
