"""The clicks, patches, masks and lines of a careful but imperfect user."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree

from prereglib.geometry.pose import transform
from prereglib.phantom.render import Shot
from prereglib.registration.annotation import BACKGROUND, SILHOUETTE, TOOL, Annotation, Line, Patch

if TYPE_CHECKING:
    from prereglib.phantom.truth import Phantom

_HIDDEN_MM = 4.0
"""A point this far behind the surface that its pixel shows is hidden."""


def mark_frame(phantom: "Phantom", frame: int, eye: str) -> Annotation:
    settings, shot, rng = phantom.settings, phantom.shot(frame, eye), phantom.rng(f"marks {frame} {eye}")
    clicks_px: dict[str, np.ndarray] = {}
    if "landmarks" in settings.evidence if settings.stills else frame == 0:
        for organ in phantom.stage.organs.values():
            pixels, seen = _sight(phantom, frame, shot, organ.name, np.array(list(organ.landmarks_mm.values())))
            pixels += rng.normal(0, settings.click_error_px, pixels.shape)
            clicks_px |= {name: pixels[index] for index, name in enumerate(organ.landmarks_mm) if seen[index]}
    if not settings.stills:
        return Annotation(frame, eye, clicks_px=clicks_px, patches=tuple(_patches(phantom, shot, rng)))
    name = phantom.organs[0]
    mask = phantom.renderer.shows(shot, name) if eye == "left" and "mask" in settings.evidence else None
    lines = tuple(_lines(phantom, frame, shot, rng)) if eye == "left" and "curves" in settings.evidence else ()
    return Annotation(frame, eye, name if lines or mask is not None else None, clicks_px, mask, lines)


def _sight(
    phantom: "Phantom", frame: int, shot: Shot, organ: str, points_ct_mm: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The pixels of points on an organ's surface, and whether each can be seen."""
    camera = phantom.rig[shot.eye]
    points_mm = transform(camera.left_to_eye, phantom.locate(frame, points_ct_mm, organ))
    pixels, seen = camera.project(points_mm), camera.sees(points_mm)
    columns, rows = pixels[seen].round().astype(int).T
    unhidden = points_mm[seen, 2] < shot.depth_mm[rows, columns] + _HIDDEN_MM
    seen[seen] = unhidden & phantom.renderer.field(shot.eye)[rows, columns]
    return pixels, seen


def _patches(phantom: "Phantom", shot: Shot, rng: np.random.Generator) -> Iterator[Patch]:
    shows = phantom.renderer.shows
    regions = [(name, shows(shot, name, name), 5) for name in phantom.organs]
    regions += [("tumour", shows(shot, "kidney", "tumour"), 3), (BACKGROUND, shows(shot, BACKGROUND), 10)]
    regions += [(TOOL, shows(shot, TOOL, "sheath"), 2), (TOOL, shows(shot, TOOL, "steel"), 1)]
    for label, region, count in regions:
        half = max(round(region.shape[1] / (160 if label == TOOL else 64)), 2)
        room = cv2.erode(region.astype(np.uint8), np.ones((2 * half + 3,) * 2, np.uint8), borderValue=(0,))
        centres = np.argwhere(room)
        for row, column in rng.choice(centres, count).tolist() if len(centres) else ():
            yield Patch(label, column - half, row - half, column + half, row + half)


def _lines(phantom: "Phantom", frame: int, shot: Shot, rng: np.random.Generator) -> Iterator[Line]:
    """The visible stretches of each curve, and of the outline where it is not the ridge."""
    name = phantom.organs[0]
    traces = {label: _sight(phantom, frame, shot, name, points) for label, points in phantom.curves_ct_mm.items()}
    whole = phantom.silhouette(frame, shot.eye, name)
    outline = max(cv2.findContours(whole.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=len)[:, 0]
    spacing = max(whole.shape[1] // 100, 2)
    columns, rows = outline[::spacing].T
    inside = cv2.erode(phantom.renderer.field(shot.eye).astype(np.uint8), np.ones((5, 5), np.uint8), borderValue=(0,))
    seen = (phantom.renderer.shows(shot, name) & (inside > 0))[rows, columns]
    off_ridge = KDTree(traces["ridge"][0]).query(outline[::spacing])[0] > 4 * spacing
    traces[SILHOUETTE] = outline[::spacing].astype(float), seen & off_ridge
    for label, (pixels, seen) in traces.items():
        # A hand strays slowly: neighbouring points share most of their error.
        slips_px = gaussian_filter1d(rng.normal(size=pixels.shape), 2, axis=0)
        pixels = pixels + slips_px * phantom.settings.click_error_px / slips_px.std()
        for start, end in np.flatnonzero(np.diff(seen, prepend=False, append=False)).reshape(-1, 2):
            if end - start >= 4:
                yield Line(label, pixels[start:end])
