"""Calibrate a scope from a clip or pictures of a board."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from prereglib.calibration.board import Board
from prereglib.calibration.corners import BoardView, find_corners, pair_corners, shows_twice, suggest_board
from prereglib.calibration.result import Calibration
from prereglib.calibration.solve import MIN_VIEWS, calibrate_views
from prereglib.errors import InputError
from prereglib.io.calibration import write_calibration
from prereglib.io.recording import Recording, open_video
from prereglib.progress import Progress, silent

_SEARCHED_FRAMES = 100
_RIVALS = 6
"""The neighbouring frames among which the sharpest is searched."""


def calibrate(
    left: Path | str,
    board: Board,
    *,
    right: Path | str | None = None,
    layout: str | None = None,
    swap_eyes: bool = False,
    output: Path | str | None = None,
    progress: Progress = silent,
) -> Calibration:
    """Calibrate one eye or two, and write the result to `output` if that is given.

    `left` and `right` are clips or folders of pictures; or `left` holds both eyes in a `layout`.
    Raises `InputError` if the views do not fix the camera, and then writes nothing.
    """
    with open_video(left, right, layout=layout or "single", swap_eyes=swap_eyes) as recording:
        views, searched = [], []
        for frame, greys in _sharpest_frames(recording, progress):
            searched.append(frame)
            if view := _view(frame, greys, board):
                views.append(view)
        progress("Calibrating", 0, 1)
        sampled = [view.frame for view in views] or searched
        samples = [_greys(recording.frame(frame))["left"] for frame in sampled[:: len(sampled) // 4 + 1]]
        if len(recording.eyes) == 1 and any(shows_twice(grey, board) for grey in samples):
            raise InputError(f"{left}: The pictures show the board twice, so they hold both eyes. Give their layout.")
        if len(views) < MIN_VIEWS and ((hint := suggest_board(samples, board)) or not views):
            raise InputError(
                f"{left}: The {board.columns}x{board.rows} board was found in {len(views)} of {len(searched)} frames."
                + (hint or " It must be sharp and in view of every eye, and a checkerboard must show whole.")
            )
        try:
            calibration = calibrate_views(views, board, recording.size)
        except InputError as error:
            raise InputError(f"{left}: {error}") from error
    progress("Calibrating", 1, 1)
    if output is not None:
        write_calibration(output, calibration.rig)
    return calibration


def _view(frame: int, greys: dict[str, np.ndarray], board: Board) -> BoardView | None:
    found = {}
    for eye, grey in greys.items():
        if (corners := find_corners(grey, board)) is None:
            return None
        found[eye] = corners
    return pair_corners(frame, found, board)


def _sharpest_frames(recording: Recording, progress: Progress) -> Iterator[tuple[int, dict[str, np.ndarray]]]:
    """One frame from each of a bounded number of stretches, so that a long clip takes no longer than a short one."""
    stretches = np.array_split(np.arange(len(recording)), min(len(recording), _SEARCHED_FRAMES))
    for done, frames in enumerate(stretches):
        progress("Finding the board", done, len(stretches))
        start = np.isin(frames, recording.quick_frames).argmax()  # The first, if none is quick to reach.
        rivals = frames[start : start + _RIVALS] if len(frames) > start + _RIVALS else frames[:_RIVALS]
        greys = ((frame, _greys(recording.frame(frame))) for frame in rivals.tolist())
        yield max(greys, key=lambda rival: _sharpness(rival[1]["left"]))


def _sharpness(grey: np.ndarray) -> float:
    return cv2.norm(cv2.Laplacian(cv2.pyrDown(grey), cv2.CV_16S))


def _greys(images: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {eye: cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for eye, image in images.items()}
