"""Which of a clip's many views of the board to calibrate from."""

from collections.abc import Sequence

import cv2
import numpy as np

from prereglib.calibration.board import Board
from prereglib.calibration.corners import BoardView

MAX_VIEWS = 30
_BLUR_RATIO = 2.0
_DISTINCT = 0.012
"""Views are alike unless the board moved by this share of the picture's diagonal, or tilted as much."""


def choose_views(views: Sequence[BoardView], board: Board, size: tuple[int, int]) -> list[BoardView]:
    """Sharp views that differ the most from each other, in frame order. Repeats would only feign certainty."""
    sharp_px = np.percentile([view.blur_px for view in views], 25)
    views = sorted((view for view in views if view.blur_px <= _BLUR_RATIO * sharp_px), key=lambda view: view.blur_px)
    places = np.array([_place(view, board, np.hypot(*size)) for view in views])
    chosen: list[BoardView] = []
    gaps = np.full(len(views), np.inf)
    while len(chosen) < MAX_VIEWS and gaps.max() > _DISTINCT:
        # Of the views that are nearly the most novel, the first is the sharpest.
        best = np.flatnonzero(gaps >= 0.8 * gaps.max())[0]
        chosen.append(views[best])
        gaps = np.minimum(gaps, np.linalg.norm(places - places[best], axis=1))
    return sorted(chosen, key=lambda view: view.frame)


def _place(view: BoardView, board: Board, diagonal_px: float) -> np.ndarray:
    """A view's position, extent and perspective in the picture, whichever corner was counted first."""
    points = view.pixels["left"] / diagonal_px
    centre = points.mean(axis=0)
    spreads, axes = np.linalg.eigh(np.cov(points.T))
    extent = axes * np.sqrt(spreads) @ axes.T
    to_board = cv2.findHomography(points - centre, board.corners_mm[view.ids, :2])[0]
    return np.concatenate([centre, extent.ravel(), 0.1 * to_board[2, :2] / to_board[2, 2]])
