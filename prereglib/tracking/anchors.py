"""Patches cut from keyframes and anchored in the tissue. They never change, so they cannot drift."""

from typing import NamedTuple

import cv2
import numpy as np

from prereglib.catalog.deformation import TissuePoints
from prereglib.geometry.silhouette import silhouette
from prereglib.tracking.boundaries import Projection, project
from prereglib.tracking.colours import ColourTable
from prereglib.tracking.eye import LEVELS, Eye
from prereglib.tracking.organ import Organ, Sight
from prereglib.tracking.patches import SIDE, TEMPLATE_SIZE, cut_templates, find_templates

IN_VIEW = 130
"""How many anchors one eye should have."""
_CAPACITY = 400
_FLOOR = 0.08
"""A found patch's least error, in its level's pixels."""
CROSS = np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]]) * SIDE / 2


class Sighting(NamedTuple):
    """The anchors that one eye found in one frame."""

    which: np.ndarray
    """(M,): their positions among those sought."""
    pixels: np.ndarray
    rows: np.ndarray
    """(M, 2, 4): two equations for how far each is from its prediction, in standard deviations and the left eye's
    frame. The last column is their right-hand side."""


class Anchors:
    """A fixed number of slots, so that memory does not grow with the recording."""

    def __init__(self, mode_count: int) -> None:
        self.tissue = TissuePoints(np.zeros((_CAPACITY, 3)), np.zeros((_CAPACITY, 3, mode_count), np.float32))
        self.axes_mm = np.zeros((_CAPACITY, 3, 2))
        """The steps in the CT from one of the finest patch's samples to the next, across and down."""
        self.labels = np.zeros(_CAPACITY, int)
        self.last_found = np.full(_CAPACITY, -1)
        """The count of frames at which each was last found, or -1 for a free slot."""
        self._templates = np.zeros((LEVELS, _CAPACITY, TEMPLATE_SIZE), np.float32)

    @property
    def slots(self) -> np.ndarray:
        return np.flatnonzero(self.last_found >= 0)

    def find(
        self, eye: Eye, level: int, slots: np.ndarray, which: np.ndarray, seen: Projection, pose: np.ndarray
    ) -> Sighting:
        """Search for the anchors `slots[which]` around where they should be seen."""
        if not len(which):
            return Sighting(which, seen.pixels, np.empty((0, 2, 4)))
        grey = (eye.whole if level else eye.pyramid(seen.pixels, SIDE))[level]
        slopes = (seen.slopes.reshape(-1, 3) @ eye.camera.left_to_eye[:3, :3]).reshape(-1, 2, 3)
        found, shifts_px, rows = find_templates(
            grey,
            eye.valid,
            self._templates[level],
            self.axes_mm,
            slots[which],
            seen.pixels,
            slopes,
            pose,
            eye.step,
            _FLOOR,
        )
        return Sighting(which[found], (seen.pixels + shifts_px)[found], rows[found])

    def add(self, organ: Organ, sight: Sight, eye: Eye, table: ColourTable, pixels: np.ndarray, now: int) -> np.ndarray:
        """Anchor new patches at pixels (N, 2), in place of those unseen for longest. Returns their slots."""
        view, grey = sight.view, eye.whole[0]
        cross_px = pixels[:, None] + CROSS * grey.step
        points, depths_mm = view.cast(cross_px.reshape(-1, 2))
        cross_mm = points.blend(view.vertices_mm).reshape(-1, len(CROSS), 3)
        centres_mm, axes_mm = cross_mm[:, 0], (cross_mm[:, [2, 4]] - cross_mm[:, [1, 3]]).transpose(0, 2, 1) / SIDE
        sample_mm = centres_mm[:, 2] * grey.step / eye.camera.focal_px
        colours = eye.picture[cross_px[..., 1].astype(int), cross_px[..., 0].astype(int)].reshape(-1, 3)
        kept = (
            np.isfinite(depths_mm).reshape(-1, len(CROSS)).all(axis=1)
            & (np.linalg.norm(axes_mm, axis=(1, 2)) < 3.2 * sample_mm)  # Not seen from aslant, nor across a fold.
            & (table.probability(colours, table.bits(organ.labels)).reshape(-1, len(CROSS)).mean(axis=1) > 0.3)
            & sight.unhidden(centres_mm)
            & ~organ.model.touches_cut(points.corners[:: len(CROSS)])
        )
        points, seen, axes_mm = points[:: len(CROSS)][kept], project(eye.camera, centres_mm[kept]), axes_mm[kept]
        slots = np.argsort(self.last_found, kind="stable")[: len(points)]
        tissue = organ.vertices.blended(points)
        self.tissue.mean_mm[slots], self.tissue.modes_mm[slots] = tissue.mean_mm, tissue.modes_mm
        self.axes_mm[slots] = sight.ct_to_eye[:3, :3].T @ axes_mm
        self.labels[slots], self.last_found[slots] = organ.labels_at(points), now
        for level in range(LEVELS):
            self._templates[level, slots] = cut_templates(
                eye.whole[level], seen.pixels, seen.slopes @ axes_mm / grey.step
            )
        return slots


def surface_mask(sight: Sight, eye: Eye) -> np.ndarray:
    """Where, on the finest grey level, a patch would hold only the organ, and no highlight."""
    grey, view = eye.whole[0], sight.view
    height, width = grey.pixels.shape
    small = eye.camera.scaled(eye.camera.width // grey.step, eye.camera.height // grey.step)
    clear = silhouette(view.mesh, view.vertices_mm, small)[:height, :width]
    clear &= eye.valid[:: grey.step, :: grey.step][:height, :width]
    peaks = cv2.morphologyEx(grey.pixels, cv2.MORPH_TOPHAT, np.ones((SIDE + 1, SIDE + 1), np.uint8))
    clear &= (peaks < 50) | (grey.pixels < 190)
    window = np.ones((SIDE + 5, SIDE + 5), np.uint8)
    return cv2.erode(clear.view(np.uint8), window, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))


def best_corners(eye: Eye, mask: np.ndarray, taken_px: np.ndarray) -> np.ndarray:
    """The best-textured pixels (N, 2) in a `surface_mask`, spread so that it holds `IN_VIEW` with those taken."""
    grey, mask = eye.whole[0], mask.copy()
    spacing = max(round(0.75 * np.sqrt(np.count_nonzero(mask) / IN_VIEW)), SIDE * 2 // 3)
    for centre in np.rint((taken_px - grey.origin_px) / grey.step).astype(int).tolist():
        cv2.circle(mask, centre, spacing, (0,), cv2.FILLED)
    left, top, width, height = cv2.boundingRect(mask)
    box = np.s_[top : top + height, left : left + width]
    corners = None
    if min(width, height) > 2:
        corners = cv2.goodFeaturesToTrack(grey.pixels[box], IN_VIEW, 0.005, spacing, mask=mask[box], blockSize=SIDE - 1)
    return np.empty((0, 2)) if corners is None else (corners[:, 0] + (left, top)) * grey.step + grey.origin_px
