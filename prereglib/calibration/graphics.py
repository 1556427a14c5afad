"""Toolbars, inset pictures and text that a console draws over the scene."""

from collections.abc import Sequence

import cv2
import numpy as np

Box = tuple[int, int, int, int]
"""Left, top, right and bottom, inclusive."""

STRAIGHT_CONTRAST = 12
TEXT_CONTRAST = 70
LARGEST_SHARE = 0.3


def find_graphics(pictures: Sequence[np.ndarray], inner: np.ndarray) -> list[Box]:
    """Boxes around the graphics in RGB pictures about 480 px wide, where `inner` is clear of their border."""
    if min(inner.shape) < 32 or not inner.any():
        return []
    searched = cv2.erode(inner.astype(np.uint8), np.ones((5, 5), np.uint8)) > 0
    boxes = [_to_edges(box, inner) for box in _panels(pictures, searched)] + _lettering(pictures, searched)
    return [box for box in boxes if (box[2] - box[0]) * (box[3] - box[1]) < LARGEST_SHARE * inner.size]


def _panels(pictures: Sequence[np.ndarray], searched: np.ndarray) -> list[Box]:
    """Tissue has no long edges that keep exactly to a row or column, and no tool has two that meet squarely."""
    across, down = (_straight_edges(pictures, searched, axis) for axis in (0, 1))
    boxes = []
    for left, top, right, bottom in _boxes(across | down, gap_px=9):
        window = np.s_[top : bottom + 1, left : right + 1]
        row = searched[(top + bottom) // 2]
        near_rim = min(top, len(searched) - bottom) < 0.2 * len(searched)
        if (across[window].any() and down[window].any()) or (near_rim and right - left > 0.8 * row.sum()):
            boxes.append((left, top, right, bottom))
    return boxes


def _straight_edges(pictures: Sequence[np.ndarray], searched: np.ndarray, axis: int) -> np.ndarray:
    """Long runs of sharp steps from one row (axis 0) or column to the next, in most of the pictures."""
    votes = np.zeros(searched.shape, np.uint8)
    for picture in pictures:
        red, green, blue = cv2.split(cv2.absdiff(np.roll(picture, 1, axis), np.roll(picture, -1, axis)))
        step = np.maximum(np.maximum(red, green), blue)
        around = np.maximum(np.roll(step, 2, axis), np.roll(step, -2, axis))
        votes += (step > STRAIGHT_CONTRAST) & (step // 2 > around)
    edges = ((2 * votes > len(pictures)) & searched).view(np.uint8)
    edges[[0, 1, -2, -1]] = edges[:, [0, 1, -2, -1]] = 0
    run = (31, 1) if axis == 0 else (1, 31)
    dense = cv2.blur(edges * np.uint8(255), run) > 0.8 * 255
    return cv2.dilate(dense.view(np.uint8), np.ones(run[::-1], np.uint8)) > 0


def _lettering(pictures: Sequence[np.ndarray], searched: np.ndarray) -> list[Box]:
    """Strong edges that stay exactly in place while the scene moves."""
    if len(pictures) < 2:
        return []
    greys = [cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in pictures]
    slopes = np.array([cv2.spatialGradient(grey) for grey in greys], np.float32) / 4
    strength, drift = np.abs(slopes).sum(axis=1), np.abs(slopes - slopes[0]).sum(axis=1).max(axis=0)
    fixed = drift < 0.4 * strength[0]
    scene = searched & (strength[0] > 8) & (strength[0] < TEXT_CONTRAST)
    if not scene.any() or fixed[scene].mean() > 0.25:
        return []
    strokes = searched & fixed & (strength.min(axis=0) > TEXT_CONTRAST)
    boxes = _boxes(strokes, gap_px=7)
    return [(a - 1, b - 1, c + 1, d + 1) for a, b, c, d in boxes if strokes[b : d + 1, a : c + 1].sum() >= 25]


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
