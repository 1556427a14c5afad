"""A mask's edges and traced lines as evenly spaced points, each with the error that it is expected to have."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from prereglib.geometry.camera import Camera
from prereglib.registration.annotation import SILHOUETTE
from prereglib.registration.contours import line_normals, resample
from prereglib.registration.evidence import EyeEvidence

# Sizes in the picture are angles in radians, so that they hold at any resolution: 0.001 is about a pixel at 1080p.
SPACING = 0.02
MASK_ERROR, MASK_REACH = 0.0025, 0.1
"""A mask's error across its edge, and the length of edge that errs together."""
LINE_ERROR, LINE_REACH = 0.004, 0.2
LEAST_ERROR_PX = 0.5
MOST_POINTS = 400
HEIGHTS, OCCLUDED = (0.45, 0.85), (0.15, 0.9)
"""The chance that a mask's edge is an occluder's rises between these shares of the way down the mask.

Gas lies above an organ, while below it sinks into fat and bowel.
"""
OCCLUDED_BY_TOOL = 0.95
"""The same chance where something grey lies just outside the edge."""


@dataclass(frozen=True, eq=False)
class Trace:
    """All the points in one eye that bear one label."""

    label: str
    points_px: np.ndarray
    """(N, 2)."""
    normals: np.ndarray
    """(N, 2). They point off the organ for a mask, and to either side for a traced line."""
    sigma_px: float
    votes: float
    """The share of one independent measurement that each point is worth."""
    occluded: np.ndarray | None = None
    """For a mask, (N,): the chance that each point lies on an occluder's edge and not on the organ's."""


def traces_of(evidence: EyeEvidence, picture: np.ndarray | None) -> list[Trace]:
    camera, traces = evidence.camera, []
    if evidence.mask is not None and evidence.outlines:
        points_px, normals, spacing = _sample([outline.points_px for outline in evidence.outlines], camera)
        occluded = np.interp(points_px[:, 1], _rows_at(evidence.mask, HEIGHTS), OCCLUDED)
        if picture is not None:
            occluded[_beside_tool(picture, points_px, normals * camera.focal_px)] = OCCLUDED_BY_TOOL
        sigma_px = max(MASK_ERROR * camera.focal_px, LEAST_ERROR_PX)
        traces.append(Trace(SILHOUETTE, points_px, normals, sigma_px, min(spacing / MASK_REACH, 1), occluded))
    for label in sorted({line.label for line in evidence.lines}):
        points_px, normals, spacing = _sample(
            [line.points_px for line in evidence.lines if line.label == label], camera
        )
        sigma_px = max(LINE_ERROR * camera.focal_px, LEAST_ERROR_PX)
        traces.append(Trace(label, points_px, normals, sigma_px, min(spacing / LINE_REACH, 1)))
    return traces


def _rows_at(mask: np.ndarray, shares: tuple[float, ...]) -> np.ndarray:
    """The rows that lie these shares of the way from the mask's top to its bottom."""
    return np.quantile(np.flatnonzero(mask.any(axis=1)), shares)


def _sample(lines_px: list[np.ndarray], camera: Camera) -> tuple[np.ndarray, np.ndarray, float]:
    """Points and normals along the lines, and the angle between neighbours."""
    length_px = sum(np.linalg.norm(np.diff(line, axis=0), axis=1).sum() for line in lines_px)
    spacing_px = max(SPACING * camera.focal_px, length_px / MOST_POINTS)
    sampled = [resample(line, spacing_px) for line in lines_px]
    normals = [line_normals(gaussian_filter1d(line, 0.7, axis=0, mode="nearest")) for line in sampled]
    return np.vstack(sampled), np.vstack(normals), spacing_px / camera.focal_px


def _beside_tool(picture: np.ndarray, points_px: np.ndarray, normals_px: np.ndarray) -> np.ndarray:
    """Whether what lies just outside each point has far less colour than the organ. Tissue is never grey."""

    def saturation(angles: np.ndarray) -> np.ndarray:
        x, y = np.rint(points_px + angles[:, None, None] * normals_px).astype(int).transpose(2, 0, 1)
        colours = picture[y.clip(0, picture.shape[0] - 1), x.clip(0, picture.shape[1] - 1)].astype(float)
        return np.median(np.ptp(colours, axis=2) / (colours.max(axis=2) + 1), axis=0)

    outwards = np.linspace(0.006, 0.018, 5)
    return saturation(outwards) < np.median(saturation(-outwards)) / 3
