"""Finding a board's corners in a picture, and pairing them between the eyes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from prereglib.calibration.board import DICTIONARIES, Board, marker_dictionary

MIN_CORNERS = 9
_SEARCH_WIDTHS_PX = (800, 1600)
_REFINEMENT = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 40, 0.002)


@dataclass(frozen=True, eq=False)
class Corners:
    ids: np.ndarray
    """(N,): indices into the board's corners."""
    pixels: np.ndarray
    """(N, 2) float32."""
    blur_px: float = 0.0
    """How wide the squares' edges are."""


@dataclass(frozen=True, eq=False)
class BoardView:
    """The corners that every eye saw in one frame."""

    frame: int
    ids: np.ndarray
    pixels: dict[str, np.ndarray]
    blur_px: float = 0.0


def find_corners(grey: np.ndarray, board: Board) -> Corners | None:
    """A whole checkerboard, or whatever shows of a ChArUco board."""
    if board.marker_mm is None:
        grid_px = _find_grid(grey, board.grid)
        if grid_px is None or sorted(grid_px.shape[:2]) != sorted(board.grid):
            return None
        pixels = (grid_px if grid_px.shape[1] == board.columns else grid_px.transpose(1, 0, 2)).reshape(-1, 2)
        ids, clear_share = np.arange(len(pixels)), 0.4
    else:
        ids, pixels = max(
            (_find_charuco(grey, board.charuco(legacy)) for legacy in (False, True)[: 2 - board.rows % 2]),
            key=lambda found: len(found[0]),
        )
        clear_share = 0.5 * (1 - board.marker_mm / board.square_mm)
    if len(ids) < MIN_CORNERS:
        return None
    # The window must hold no edge but the two that cross at its corner.
    spacing_px = np.percentile(KDTree(pixels).query(pixels, 2)[0][:, 1], 10)
    half = int(np.clip(clear_share * spacing_px, 2, 15))
    pixels = cv2.cornerSubPix(grey, np.array(pixels, np.float32, order="C"), (half, half), (-1, -1), _REFINEMENT)
    return Corners(ids, pixels, _blur_px(grey, pixels, int(max(0.4 * spacing_px, 2))))


def pair_corners(frame: int, found: Mapping[str, Corners], board: Board) -> BoardView | None:
    """The corners common to all eyes, or None if they are too few or lie in a line."""
    left = next(iter(found.values()))
    if board.marker_mm is None:
        ids, pixels = left.ids, {eye: _ordered_like(left.pixels, seen.pixels, board) for eye, seen in found.items()}
    else:
        ids = np.array(sorted(set.intersection(*(set(seen.ids) for seen in found.values()))), int)
        pixels = {eye: seen.pixels[np.searchsorted(seen.ids, ids)] for eye, seen in found.items()}
    if len(ids) < MIN_CORNERS or np.linalg.eigvalsh(np.cov(board.corners_mm[ids, :2].T))[0] < 0.2 * board.square_mm**2:
        return None
    pixels = {eye: np.ascontiguousarray(points, np.float32) for eye, points in pixels.items()}
    return BoardView(frame, ids, pixels, max(seen.blur_px for seen in found.values()))


def shows_twice(grey: np.ndarray, board: Board) -> bool:
    """Whether each half of a picture holds the board, as when two eyes are packed into it.

    Halves of one ChArUco board hold different corners, and half a checkerboard is not found.
    """
    for axis in (0, 1):
        halves = [np.ascontiguousarray(half) for half in np.array_split(grey, 2, axis)]
        first = find_corners(halves[0], board)
        second = first and find_corners(halves[1], board)
        if first and second and len(np.intersect1d(first.ids, second.ids)) >= MIN_CORNERS:
            return True
    return False


def suggest_board(greys: Sequence[np.ndarray], board: Board) -> str:
    """A sentence on what pictures show, if that is not the given board; otherwise nothing."""
    # Each smaller dictionary is the start of the largest with its number of bits.
    names = [board.dictionary.upper(), *(name for name in DICTIONARIES if not name.endswith(("_50", "_100", "_250")))]
    detectors = {name: cv2.aruco.ArucoDetector(marker_dictionary(name)) for name in names}
    markers = {name: sum(len(each.detectMarkers(grey)[0]) for grey in greys) for name, each in detectors.items()}
    dictionary = max(markers, key=markers.__getitem__)
    if markers[dictionary] >= 2 * MIN_CORNERS:
        if board.marker_mm is None:
            return f" The pictures show a ChArUco board ({dictionary}): give its marker size, and count its squares."
        if markers[names[0]] < markers[dictionary] / 2:
            return f" The markers in the pictures are from {dictionary}, not {board.dictionary}."
        return " Its markers are there, so check the counts of squares: first across, then down."
    size = max(filter(None, (_largest_grid(grey, (3, 3)) for grey in greys)), key=math.prod, default=None)
    if size is None or (board.marker_mm is None and sorted(size) == sorted(board.grid)):
        return ""
    return f" The pictures show a plain checkerboard with {size[0]}x{size[1]} inner corners: give that size."


def _largest_grid(grey: np.ndarray, at_least: tuple[int, int]) -> tuple[int, int] | None:
    """The counts of a checkerboard of unknown size. The detector may stop short, so ask until it finds no more."""
    if (grid_px := _find_grid(grey, at_least)) is None:
        return None
    fewer, more = sorted(grid_px.shape[:2])
    if more * fewer < math.prod(at_least):
        return None
    return _largest_grid(grey, (more + 1, fewer)) or _largest_grid(grey, (more, fewer + 1)) or (more, fewer)


def _find_grid(grey: np.ndarray, at_least: tuple[int, int]) -> np.ndarray | None:
    """(rows, columns, 2): a checkerboard's whole grid. A part of it would not be the same part in both eyes."""
    for width_px in _SEARCH_WIDTHS_PX:
        scale = min(width_px / max(grey.shape), 1)
        small = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        found, pixels, layout = cv2.findChessboardCornersSBWithMeta(small, at_least, cv2.CALIB_CB_LARGER)
        if found:
            return (_trimmed(small, pixels.reshape(*layout.shape, 2)) + 0.5) / scale - 0.5
        if scale == 1:
            break
    return None


def _trimmed(grey: np.ndarray, grid_px: np.ndarray) -> np.ndarray:
    """A grid without the outer lines that the detector may add along the board's edge, where no squares cross."""
    down, across = np.gradient(grid_px, axis=(0, 1))
    a, b, c, d = (
        cv2.remap(grey, grid_px + 0.3 * diagonal, None, cv2.INTER_LINEAR).astype(float)  # type: ignore[call-overload]
        for diagonal in (down + across, down - across, -down - across, across - down)
    )
    crossed = (np.minimum(a, c) - np.maximum(b, d)).clip(0) + (np.minimum(b, d) - np.maximum(a, c)).clip(0)
    crossed = crossed > 0.25 * np.median(crossed)
    rows, columns = (np.flatnonzero(crossed.mean(axis=axis) > 0.5) for axis in (1, 0))
    return grid_px[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] if len(rows) and len(columns) else grid_px


def _find_charuco(grey: np.ndarray, board: cv2.aruco.CharucoBoard) -> tuple[np.ndarray, np.ndarray]:
    pixels, ids, _, _ = cv2.aruco.CharucoDetector(board).detectBoard(grey)
    if ids is None:
        return np.zeros(0, int), np.zeros((0, 2))
    order = np.argsort(ids.ravel())
    return ids.ravel()[order], pixels.reshape(-1, 2)[order]


def _ordered_like(reference_px: np.ndarray, pixels: np.ndarray, board: Board) -> np.ndarray:
    """A detector may start from any corner of a checkerboard. The eyes are nearly parallel, which settles it."""
    grid_px = pixels.reshape(board.rows, board.columns, 2)
    grids = [grid_px, grid_px.transpose(1, 0, 2)] if board.rows == board.columns else [grid_px]
    orders = [grid[::down, ::across].reshape(-1, 2) for grid in grids for down in (1, -1) for across in (1, -1)]
    return min(orders, key=lambda order: (order - reference_px).var(axis=0).sum())


def _blur_px(grey: np.ndarray, pixels: np.ndarray, half: int) -> float:
    """Contrast over the steepest slope near a typical corner, in the worse of the two axes."""
    windows = np.array([cv2.getRectSubPix(grey, (2 * half + 1,) * 2, pixel.tolist()) for pixel in pixels], np.float32)
    slopes = [np.abs(np.diff(windows, axis=axis)).max(axis=(1, 2)) for axis in (1, 2)]
    return float(np.median(np.ptp(windows, axis=(1, 2)) / np.maximum(np.minimum(*slopes), 1)))
