"""Toolbars, inset pictures and text that a console draws over the scene."""

from collections.abc import Sequence

import cv2
import numpy as np

Box = tuple[int, int, int, int]
"""Left, top, right and bottom, inclusive."""

STRAIGHT_CONTRAST = 10
TEXT_CONTRAST = 45
SHORTEST_EDGE_PX = 31
LARGEST_SHARE = 0.3


def find_graphics(pictures: Sequence[np.ndarray], small: Sequence[np.ndarray], inner: np.ndarray) -> list[Box]:
    """Boxes around the graphics in RGB pictures, in the pixels of their `small` copies about 480 px wide.

    `inner` marks the small pixels that are clear of the border.
    """
    if min(inner.shape) < 32 or not inner.any():
        return []
    searched = cv2.erode(inner.astype(np.uint8), np.ones((5, 5), np.uint8)) > 0
    boxes = [_to_edges(box, inner) for box in _panels(pictures, small, searched)] + _lettering(small, searched)
    return [box for box in boxes if (box[2] - box[0]) * (box[3] - box[1]) < LARGEST_SHARE * inner.size]


def _panels(pictures: Sequence[np.ndarray], small: Sequence[np.ndarray], searched: np.ndarray) -> list[Box]:
    """Tissue has no long edges that keep exactly to a row or column, and no tool has two that meet squarely."""
    across = _level_edges(pictures, small, searched)
    turned = [[picture.swapaxes(0, 1) for picture in group] for group in (pictures, small)]
    down = _level_edges(turned[0], turned[1], searched.T).T
    boxes = []
    for left, top, right, bottom in _boxes(across | down, gap_px=15):
        window = np.s_[top : bottom + 1, left : right + 1]
        if across[window].any() and down[window].any():
            boxes.append((left, top, right, bottom))
    # A see-through toolbar's edge fades wherever the scene has its colour, so add up its pieces.
    for row in np.flatnonzero(across.sum(axis=1) > np.maximum(0.6 * searched.sum(axis=1), 0.3 * searched.shape[1])):
        if min(row, len(searched) - row) < 0.2 * len(searched):
            boxes.append((0, int(row), searched.shape[1], int(row)))
    return boxes


def _level_edges(pictures: Sequence[np.ndarray], small: Sequence[np.ndarray], searched: np.ndarray) -> np.ndarray:
    """Long runs of sharp steps from one row to the next, in most of the pictures."""
    votes = np.zeros(searched.shape, np.uint8)
    for picture in small:
        step = np.maximum.reduce(cv2.split(cv2.absdiff(picture[2:], picture[:-2])))
        votes[3:-3] += (step[2:-2] > STRAIGHT_CONTRAST) & (step[2:-2] // 2 > np.maximum(step[:-4], step[4:]))
    edges = ((2 * votes > len(small)) & searched) * np.uint8(255)
    dense = cv2.blur(edges, (SHORTEST_EDGE_PX, 1)) > 0.8 * 255
    runs = cv2.dilate(dense.view(np.uint8), np.ones((1, SHORTEST_EDGE_PX), np.uint8)) > 0
    scale = pictures[0].shape[0] // len(searched)
    for left, top, right, bottom in _boxes(runs, gap_px=1):
        # Shrinking straightens tissue's edges too, but at full size they wander from row to row.
        strip = pictures[0][max(top - 1, 0) * scale : (bottom + 2) * scale, left * scale : right * scale]
        rises = np.abs(np.diff(strip.mean(axis=1), axis=0)).sum(axis=1)
        if rises.max() < 0.45 * rises.sum():
            runs[top : bottom + 1, left : right + 1] = False
    return runs & (cv2.dilate(edges, np.ones((1, 5), np.uint8)) > 0)


def _lettering(pictures: Sequence[np.ndarray], searched: np.ndarray) -> list[Box]:
    """Strong edges that stay exactly in place while the scene moves."""
    if len(pictures) < 2:
        return []
    greys = [cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in pictures]
    slopes = np.array([cv2.spatialGradient(grey) for grey in greys], np.float32) / 4
    strength = np.sqrt((slopes**2).sum(axis=1))
    fixed = ((slopes[1:] * slopes[0]).sum(axis=1) > 0.95 * strength[1:] * strength[0]).all(axis=0)
    scene = searched & (strength[0] > 8) & (strength[0] < TEXT_CONTRAST)
    if not scene.any() or fixed[scene].mean() > 0.2:
        return []
    strokes = searched & fixed & (strength.min(axis=0) > TEXT_CONTRAST)
    boxes = []
    for left, top, right, bottom in _boxes(strokes, gap_px=7):
        box = strokes[top : bottom + 1, left : right + 1]
        if box.sum() >= (60 if len(pictures) == 2 else 30) and box.mean() > 0.15:
            # An organ's edge also stays put while it slides along itself, but letters have strokes in all directions.
            directions = slopes[0, :, top : bottom + 1, left : right + 1][:, box]
            least, most = np.linalg.eigvalsh(directions @ directions.T)
            if least > 0.25 * most:
                boxes.append((left - 1, top - 1, right + 1, bottom + 1))
    return boxes


def _boxes(marks: np.ndarray, gap_px: int) -> list[Box]:
    """The box around each group of marks that lie within a gap of one another."""
    grown = cv2.dilate(marks.view(np.uint8), np.ones((gap_px, gap_px), np.uint8))
    boxes = []
    for contour in cv2.findContours(grown, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, width, height = cv2.boundingRect(contour)
        left, top, width, height = cv2.boundingRect(marks[y : y + height, x : x + width].astype(np.uint8))
        boxes.append((x + left, y + top, x + left + width - 1, y + top + height - 1))
    return boxes


def _to_edges(box: Box, inner: np.ndarray) -> Box:
    """A panel that lies against the scene's edge shows no outline there, so carry it on to that edge."""
    left, top, right, bottom = box
    x, y, width, height = cv2.boundingRect(inner.astype(np.uint8))
    reach = 0.2 * height if bottom - top < 8 else 8
    return (
        0 if left - x < 8 else left,
        0 if top - y < reach else top,
        inner.shape[1] if x + width - right < 8 else right,
        inner.shape[0] if y + height - bottom < reach else bottom,
    )
