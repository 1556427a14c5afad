"""The part of a picture that shows the scene.

Darkness alone never excludes a pixel, since shadowed tissue is as dark as any border. A border must also have a
border's shape: a circle, or a straight edge along a row or column.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from prereglib.calibration.graphics import find_graphics
from prereglib.geometry.camera import Camera

WORKING_SIDE_PX = 480
BRIGHTEST_BORDER = 40
EDGE_TOLERANCE_PX = 1.2
MARGIN_PX = 1.5
"""At the working size. A field stop's edge is out of focus, and compression smears every border."""


def find_valid_region(pictures: Sequence[np.ndarray], camera: Camera | None = None) -> np.ndarray:
    """The pixels (H, W) inside the field stop and side bars, clear of console graphics and within the lens model.

    Pictures after the first, from other moments, show which graphics stay put and whether the field stop shifts.
    """
    height, width = pictures[0].shape[:2]
    step = max(round(max(height, width) / WORKING_SIDE_PX), 1)
    small = [_shrink(picture, step) for picture in pictures]
    lit = _brighter_than_border(_brightness(small[0]))
    # Positions of the full picture's columns and rows, in the small one's pixels.
    x, y = (((np.arange(count, dtype=np.float32) + 0.5) / step - 0.5) for count in (width, height))

    left, top, right, bottom = bounds = _bars(lit)
    valid = ((y > top) & (y < bottom))[:, None] & ((x > left) & (x < right))
    for centre_x, centre_y, radius in _field_stops(small, bounds):
        valid &= (x - centre_x) ** 2 < ((radius - MARGIN_PX) ** 2 - (y - centre_y) ** 2)[:, None]
    inner = valid[step // 2 :: step, step // 2 :: step][: lit.shape[0], : lit.shape[1]]
    for left, top, right, bottom in find_graphics(pictures, small, inner):
        valid[
            np.ix_((y > top - MARGIN_PX) & (y < bottom + MARGIN_PX), (x > left - MARGIN_PX) & (x < right + MARGIN_PX))
        ] = False
    return valid if camera is None else valid & within_lens(camera)


def within_lens(camera: Camera) -> np.ndarray:
    """The pixels (H, W) nearer the axis than where the distortion polynomial folds back."""
    centre, focal = camera.matrix[:2, 2], camera.matrix.diagonal()[:2]
    rim_mm = 100 * np.array([[1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0]]) * camera.max_radius + [0, 0, 100]
    radius = np.linalg.norm((camera.project(rim_mm) - centre) / focal, axis=1).min()
    x, y = (np.arange(camera.width) - centre[0]) / focal[0], (np.arange(camera.height) - centre[1]) / focal[1]
    return x**2 < (radius**2 - y**2)[:, None]


def is_lit(picture: np.ndarray) -> bool:
    """Whether the light is on, so that the picture can show where its border is."""
    return bool((_brightness(picture[::16, ::16]) > BRIGHTEST_BORDER).mean() > 0.05)


def _shrink(picture: np.ndarray, step: int) -> np.ndarray:
    height, width = (max(side // step, 1) for side in picture.shape[:2])
    return cv2.resize(picture[: height * step, : width * step], (width, height), interpolation=cv2.INTER_AREA)


def _brightness(picture: np.ndarray) -> np.ndarray:
    return np.maximum(np.maximum(picture[..., 0], picture[..., 1]), picture[..., 2])


def _brighter_than_border(brightness: np.ndarray) -> np.ndarray:
    """Pixels clearly above the level of the dark part of the picture's rim, without specks and thin text."""
    rim = np.concatenate([brightness[[0, -1]].ravel(), brightness[:, [0, -1]].ravel()])
    dark = rim[rim <= BRIGHTEST_BORDER]
    if len(dark) < 0.02 * len(rim):
        return np.ones(brightness.shape, bool)
    low, level = np.percentile(dark, [10, 50])
    lit = brightness > level + 6 + min(2 * (level - low), 6)
    return cv2.morphologyEx(lit.view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8)) > 0


def _entries(lit: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Coming from the left, top, right and bottom: the rows or columns that meet light, and how deep they meet it."""
    views = lit, lit.T, lit[:, ::-1], lit.T[:, ::-1]
    return [(lines := np.flatnonzero(view.any(axis=1)), view[lines].argmax(axis=1)) for view in views]


def _bars(lit: np.ndarray) -> tuple[float, float, float, float]:
    """The left, top, right and bottom limits set by dark bars with straight edges."""
    insets = []
    for side, (_, depths) in enumerate(_entries(lit)):
        length, inset = lit.shape[side % 2], -2.0
        if len(depths):
            counts = np.bincount(depths)
            edge = int(counts.argmax())
            # Next to nothing shows in the bar itself; a logo may.
            if edge and counts[edge] > 0.3 * length and counts[: edge - 1].sum() < 0.2 * length:
                inset = edge - 0.5 + MARGIN_PX
        insets.append(inset)
    return insets[0], insets[1], lit.shape[1] - 1 - insets[2], lit.shape[0] - 1 - insets[3]


def _field_stops(pictures: Sequence[np.ndarray], bounds: tuple[float, ...]) -> list[np.ndarray]:
    """The first picture's circle, and any other to which the scope has slipped in its coupler."""
    circles: list[np.ndarray] = []
    for picture in pictures:
        circle = _field_stop(_brightness(picture), bounds)
        if circle is not None and all(np.abs(circle - other).max() > MARGIN_PX for other in circles):
            circles.append(circle.astype(np.float32))
        if not circles:
            break
    return circles


def _field_stop(brightness: np.ndarray, bounds: tuple[float, ...]) -> np.ndarray | None:
    """The centre x, y and radius of a circle that the light ends at, if there is one."""
    lit, (height, width) = _brighter_than_border(brightness), brightness.shape
    (rows, left), (columns, top), (_, right), (_, bottom) = _entries(lit)
    edges = [(left - 0.5, rows), (width - 0.5 - right, rows), (columns, top - 0.5), (columns, height - 0.5 - bottom)]
    points = np.vstack([np.column_stack(edge) for edge in edges])
    points = points[
        ((points > np.maximum(bounds[:2], 0)) & (points < np.minimum(bounds[2:], (width - 1, height - 1)))).all(axis=1)
    ]
    if len(points) < 30:
        return None

    design, squares = np.column_stack([2 * points, np.ones(len(points))]), (points**2).sum(axis=1)
    triples = np.random.default_rng(0).integers(len(points), size=(300, 3))
    triples = triples[np.abs(np.linalg.det(design[triples])) > 1]
    circles = _circles(np.linalg.solve(design[triples], squares[triples, None])[..., 0])
    central = (np.abs(circles[:, :2] / (width, height) - 0.5) < 0.2).all(axis=1)
    circles = circles[central & (circles[:, 2] > 0.3 * min(height, width))]
    if not len(circles):
        return None
    circle = circles[(np.abs(_beyond(points, circles)) < EDGE_TOLERANCE_PX).sum(axis=1).argmax()]
    for _ in range(3):
        on_circle = np.abs(_beyond(points, circle[None])[0]) < EDGE_TOLERANCE_PX
        circle = _circles(np.linalg.lstsq(design[on_circle], squares[on_circle])[0][None])[0]

    y, x = np.ogrid[:height, :width]
    beyond = np.hypot(x - circle[0], y - circle[1]) - circle[2]
    framed = (x > bounds[0]) & (y > bounds[1]) & (x < bounds[2]) & (y < bounds[3])
    outside, rim = framed & (beyond > 3), framed & (beyond > -4) & (beyond < -2)
    if not outside.any() or not rim.any():
        return None
    dark_outside = lit[outside].mean() < 0.15 and np.ptp(np.percentile(brightness[outside], [10, 80])) < 10
    return circle if dark_outside and lit[rim].mean() > 0.4 and on_circle.mean() > 0.35 else None


def _circles(solutions: np.ndarray) -> np.ndarray:
    """Centres and radii (N, 3) from the solutions of 2ax + 2by + c = x² + y²."""
    centres = solutions[:, :2]
    return np.column_stack([centres, np.sqrt(np.maximum(solutions[:, 2] + (centres**2).sum(axis=1), 0))])


def _beyond(points: np.ndarray, circles: np.ndarray) -> np.ndarray:
    return np.hypot(points[:, 0] - circles[:, :1], points[:, 1] - circles[:, 1:2]) - circles[:, 2:]
