"""Zhang's calibration by OpenCV, and the checks that a low RMS error does not replace."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from prereglib.calibration.board import Board
from prereglib.calibration.choice import choose_views
from prereglib.calibration.corners import BoardView
from prereglib.calibration.result import Calibration, ViewError
from prereglib.errors import InputError
from prereglib.geometry.camera import Camera, Rig
from prereglib.geometry.pose import make_pose

MIN_VIEWS = 6
MIN_TILT_RANGE_DEG = 15
MIN_COVERAGE = 0.2
MAX_FOCAL_UNCERTAINTY = 0.02
MAX_RMS_SHARE = 0.001
"""Of the picture's diagonal, and never under a pixel."""
BASELINE_MM = 0.5, 300.0

_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 60, 1e-9)
_ADVICE = "Record the board again, moving it over the whole picture and tilting it by about 30° in each direction."


@dataclass(frozen=True, eq=False)
class _Fit:
    rig: Rig
    errors_px: np.ndarray
    """(views, eyes)."""
    board_to_left: list[np.ndarray]
    alone_px: float
    """The RMS error of the eyes, each fitted without the other."""
    focal_uncertainty: float


def calibrate_views(views: Sequence[BoardView], board: Board, size: tuple[int, int]) -> Calibration:
    """Calibrate from the sharp and varied ones among views of a board, in pictures of `size` (width, height)."""
    chosen = choose_views(views, board, size) if views else []
    if len(chosen) < MIN_VIEWS:
        raise InputError(
            f"The board was found in {len(views)} frames, which give {len(chosen)} sharp and different views. "
            f"At least {MIN_VIEWS} are needed. {_ADVICE}"
        )
    dropped: list[int] = []
    while True:
        fit = _fit(chosen, board, size)
        worst_px = fit.errors_px.max(axis=1)
        # One bad view bends the fit and so spoils others: only the worst go in each round.
        bad = worst_px > max(3 * np.median(worst_px), 0.6 * worst_px.max(), 0.3)
        if not bad.any() or len(chosen) - bad.sum() < MIN_VIEWS:
            break
        dropped += [view.frame for view, drop in zip(chosen, bad, strict=True) if drop]
        chosen = [view for view, drop in zip(chosen, bad, strict=True) if not drop]

    normals = np.array([pose[:3, 2] for pose in fit.board_to_left])
    calibration = Calibration(
        fit.rig,
        float(np.sqrt(np.average(np.mean(fit.errors_px**2, axis=1), weights=[len(view.ids) for view in chosen]))),
        [
            ViewError(view.frame, dict(zip(fit.rig, errors_px.tolist(), strict=True)))
            for view, errors_px in zip(chosen, fit.errors_px, strict=True)
        ],
        sorted(dropped),
        {eye: np.vstack([view.pixels[eye] for view in chosen]) for eye in fit.rig},
        float(np.degrees(np.arccos(min(np.abs(normals @ normals.T).min(), 1)))),
        fit.focal_uncertainty,
    )
    _check(calibration, fit.alone_px, max(MAX_RMS_SHARE * np.hypot(*size), 1.0))
    return calibration


def _fit(views: Sequence[BoardView], board: Board, size: tuple[int, int]) -> _Fit:
    points_mm = [board.corners_mm[view.ids] for view in views]
    pixels = {eye: [view.pixels[eye] for view in views] for eye in views[0].pixels}
    try:
        # The sixth-order term runs wild beyond the corners, so it is free only where the lens clearly needs it.
        plain, full = (
            {eye: _fit_eye(points_mm, seen, size, flags) for eye, seen in pixels.items()}
            for flags in (cv2.CALIB_FIX_K3, 0)
        )
        needs_k3 = any(full[eye].alone_px < 0.9 * plain[eye].alone_px for eye in pixels)
        eyes = full if needs_k3 else plain
        if len(eyes) == 1:
            return eyes["left"]
        lenses = [part.copy() for fit in eyes.values() for part in (fit.rig["left"].matrix, fit.rig["left"].distortion)]
        flags = cv2.CALIB_USE_INTRINSIC_GUESS | cv2.CALIB_USE_LU | (0 if needs_k3 else cv2.CALIB_FIX_K3)
        _, m1, d1, m2, d2, rotation, shift_mm, *_, errors_px = cv2.stereoCalibrateExtended(  # type: ignore[call-overload]
            points_mm, *pixels.values(), *lenses, size, np.eye(3), np.zeros((3, 1)), flags=flags, criteria=_STOP
        )
    except cv2.error as error:
        raise InputError(f"No camera fits these views of the board. {_ADVICE}") from error
    left_to_right = np.eye(4)
    left_to_right[:3] = np.hstack([rotation, shift_mm])
    return _Fit(
        {"left": Camera(*size, m1, d1.ravel()), "right": Camera(*size, m2, d2.ravel(), left_to_right)},
        errors_px,
        eyes["left"].board_to_left,
        max(fit.alone_px for fit in eyes.values()),
        max(fit.focal_uncertainty for fit in eyes.values()),
    )


def _fit_eye(points_mm: list[np.ndarray], pixels: list[np.ndarray], size: tuple[int, int], flags: int) -> _Fit:
    rms_px, matrix, distortion, turns, shifts_mm, _, _, errors_px = cv2.calibrateCameraExtended(  # type: ignore[call-overload]
        points_mm, pixels, size, None, None, flags=flags | cv2.CALIB_USE_LU, criteria=_STOP
    )
    normals, gradients = [], []
    for corners_mm, seen_px, turn, shift_mm in zip(points_mm, pixels, turns, shifts_mm, strict=True):
        projected_px, jacobian = cv2.projectPoints(corners_mm.astype(float), turn, shift_mm, matrix, distortion)
        by_pose, by_lens = jacobian[:, :6], jacobian[:, 6 : 14 if flags & cv2.CALIB_FIX_K3 else 15]
        by_lens = by_lens - by_pose @ np.linalg.lstsq(by_pose, by_lens)[0]  # What the view's own pose cannot absorb.
        normals.append(by_lens.T @ by_lens)
        gradients.append(by_lens.T @ (seen_px - projected_px[:, 0]).ravel())
    # Corners err together when a board is bent or moving, which only leaving out whole views reveals.
    normal = np.sum(normals, axis=0) + 1e-12 * np.eye(len(normals[0]))
    left_out = np.linalg.solve(normal - normals, np.array(gradients)[..., None])[:, :2, 0]
    variances = np.maximum(
        np.linalg.inv(normal).diagonal()[:2] * rms_px**2 / 2, left_out.var(axis=0) * (len(pixels) - 1)
    )
    return _Fit(
        {"left": Camera(*size, matrix, distortion.ravel())},
        errors_px,
        [make_pose(turn, shift_mm) for turn, shift_mm in zip(turns, shifts_mm, strict=True)],
        rms_px,
        float(np.max(np.sqrt(variances) / np.abs(matrix.diagonal()[:2]))),
    )


def _check(calibration: Calibration, alone_px: float, max_rms_px: float) -> None:
    """Each test is written so that a figure that is not a number fails it."""
    if not alone_px <= max_rms_px:
        raise InputError(
            f"The corners lie {alone_px:.1f} px (RMS) from the best camera's, and the limit is {max_rms_px:.1f}. "
            "Check the board's size, that it is flat, and that zoom and focus stayed the same."
        )
    if not calibration.tilt_range_deg >= MIN_TILT_RANGE_DEG:
        raise InputError(
            f"The board's tilt varies by only {calibration.tilt_range_deg:.0f}°, which leaves the focal length "
            f"unknown. At least {MIN_TILT_RANGE_DEG}° is needed. {_ADVICE}"
        )
    if not calibration.focal_uncertainty <= MAX_FOCAL_UNCERTAINTY:
        raise InputError(
            f"These views fix the focal length only to ±{calibration.focal_uncertainty:.1%}, and the limit is "
            f"±{MAX_FOCAL_UNCERTAINTY:.1%}. {_ADVICE}"
        )
    if (coverage := min(calibration.coverage.values())) < MIN_COVERAGE:
        raise InputError(
            f"The corners cover only {coverage:.0%} of the picture, which leaves its distortion unknown. "
            f"At least {MIN_COVERAGE:.0%} is needed. {_ADVICE}"
        )
    if calibration.baseline_mm is None:
        return
    if not calibration.rms_px <= min(2 * alone_px + 0.15, max_rms_px):
        raise InputError(
            f"Each eye fits to {alone_px:.2f} px alone, but together only to {calibration.rms_px:.2f} px, so they "
            "do not show the same moments. Synchronise the recordings, or hold the board still in each position."
        )
    if not BASELINE_MM[0] <= calibration.baseline_mm <= BASELINE_MM[1]:
        raise InputError(
            f"The eyes come out {calibration.baseline_mm:.3g} mm apart. Check that they are two different eyes, "
            "and that the squares' size is in mm."
        )
    if calibration.rig["right"].left_to_eye[0, 3] > 0:
        raise InputError(
            f"The right eye comes out {calibration.baseline_mm:.1f} mm to the left of the left one. Swap the eyes."
        )
