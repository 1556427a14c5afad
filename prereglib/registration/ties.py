"""Ties between stills: the same spot of texture found in two of them, which gives the surface's shape by parallax."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from prereglib.fitting.matches import Matches, pixel_planes
from prereglib.fitting.solver import Equations, State
from prereglib.geometry.camera import Camera
from prereglib.geometry.view import SurfacePoints
from prereglib.registration.noise import TAIL, weigh
from prereglib.registration.sighting import Sighting
from prereglib.registration.stereo import local_contrast
from prereglib.registration.surface import PosedSurface

# Sizes in the picture are angles in radians.
SAMPLE, TIE_ERROR = 0.0015, 0.0015
PATCH = 16
"""Half a patch's width, in samples."""
LEAST_FACING, LEAST_LIKENESS = 0.35, 0.65
FEWEST_TIES = 20
NEIGHBOURS = 2
"""Each still is tied to this many of those that follow it."""
_VOTES = 0.1
"""Neighbouring ties share the mesh's own errors, so about ten of them make one measurement."""
_STRAY = 0.003


@dataclass(frozen=True)
class Effort:
    spacing: float
    """The angle between patches."""
    reach: int
    """How far each is sought, in samples."""


EFFORTS = (Effort(0.05, 24), Effort(0.035, 12))
"""A few ties sought far and wide bring the fit near enough to find many close by."""


@dataclass(frozen=True, eq=False)
class TieTerm:
    """The surface under a pixel of one view appears at its tied pixel in another. Both are the left eye's."""

    surface: PosedSurface
    camera: Camera
    views: tuple[int, int]
    pixels: tuple[np.ndarray, np.ndarray]
    """(N, 2) in each view."""

    def add_to(self, equations: Equations, state: State) -> None:
        second = self.surface.seen(state, self.views[1], self.camera)
        hits, usable, tangents = _shared_surface(self.surface, self.camera, self.pixels[0], state, self.views)
        sigma_px = max(TIE_ERROR * self.camera.focal_px, 0.5)
        hits, residuals = hits[usable], np.full(len(usable), np.inf)
        offsets_px = self.camera.project(hits.blend(second.vertices_mm)) - self.pixels[1][usable]
        residuals[usable] = np.hypot(*offsets_px.T) / sigma_px
        noise = weigh(residuals / np.sqrt(2), 2 * _VOTES, _STRAY)
        equations.cost += noise.cost
        if not usable.any():
            return

        # A tie does not say which point of the tissue it is, so the point slides over the surface to stay under the
        # first pixel. `carry` turns that slide, in the first picture, into its effect in the second.
        carry = tangents[1][usable] @ np.linalg.inv(tangents[0][usable])
        shares = _VOTES * noise.trust[usable] / (1 + np.square(residuals[usable] / noise.scale / TAIL))
        tissue, rows = self.surface.tissue_at(hits, state), np.zeros((2 * len(hits), state.size + 1))
        for view, pixels, factor in zip(self.views, self.pixels, (-carry, np.eye(2)), strict=True):
            planes, depth = pixel_planes(self.camera, pixels[usable], sigma_px * noise.scale)
            matches = Matches(tissue, factor @ planes, depth, view, (np.inf, np.inf), shares)
            rows[:, np.append(state.unknowns(view), state.size)] += matches.linearised(state)[0]
        products = rows.T @ rows
        equations.hessian += products[:-1, :-1]
        equations.gradient += products[-1, :-1]


def textures_of(sightings: Sequence[Sighting]) -> dict[int, np.ndarray]:
    """The fine texture (H, W) in the left eye, for each view that has a picture."""
    focal_px, textures = sightings[0].rig["left"].focal_px, {}
    for view, sighting in enumerate(sightings):
        if "left" in sighting.still.images:
            grey = cv2.cvtColor(sighting.still.images["left"], cv2.COLOR_RGB2GRAY).astype(np.float32)
            soft = cv2.GaussianBlur(grey, (0, 0), max(SAMPLE * focal_px, 1) / 2)
            textures[view] = local_contrast(soft, 1 + 2 * round(0.012 * focal_px)).clip(-20, 20)
    return textures


def find_ties(
    sightings: Sequence[Sighting], textures: dict[int, np.ndarray], state: State, effort: Effort
) -> list[TieTerm]:
    """Ties between the views that have textures, sought around where a fit to all of them expects."""
    surface, camera = sightings[0].surface, sightings[0].rig["left"]
    terms, step = [], max(round(effort.spacing * camera.focal_px), PATCH)
    for first, texture in textures.items():
        region = sightings[first].region(replace(state, poses=(state.poses[first],)), -0.01)
        pixels = step * np.argwhere(region[::step, ::step])[:, ::-1].astype(float)
        for second in (view for view in textures if first < view <= first + NEIGHBOURS):
            hits, usable, tangents = _shared_surface(surface, camera, pixels, state, (first, second))
            seen = surface.seen(state, second, camera)
            points_mm = hits.blend(seen.vertices_mm)
            expected_px, tied = camera.project(points_mm), []
            for i in np.flatnonzero(usable & seen.shows(points_mm)):
                sample_mm = max(SAMPLE, 1 / camera.focal_px) * points_mm[i, 2]
                patch = _unfold(texture, pixels[i], sample_mm * tangents[0][i], PATCH)
                around = _unfold(textures[second], expected_px[i], sample_mm * tangents[1][i], PATCH + effort.reach)
                if (shift := _best_shift(patch, around)) is not None:
                    tied.append([pixels[i], expected_px[i] + sample_mm * tangents[1][i] @ shift])
            if len(tied) >= FEWEST_TIES:
                here_px, there_px = np.array(tied).transpose(1, 0, 2)
                terms.append(TieTerm(surface, camera, (first, second), (here_px, there_px)))
    return terms


def _shared_surface(
    surface: PosedSurface, camera: Camera, pixels: np.ndarray, state: State, views: tuple[int, int]
) -> tuple[SurfacePoints, np.ndarray, list[np.ndarray]]:
    """The points under the first view's pixels, whether they face both views, and their tangents in each picture.

    The tangents (N, 2, 2) have a column of px/mm for each of two directions along the surface.
    """
    first, second = (surface.seen(state, view, camera) for view in views)
    hits, depth_mm = surface.cast(first, pixels)
    normals = hits.blend(first.normals)
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-9)
    across = np.cross(normals, [0, 1, 0])
    across /= np.maximum(np.linalg.norm(across, axis=1, keepdims=True), 1e-9)
    axes = np.stack([across, np.cross(normals, across), normals], axis=2)
    usable, tangents = np.isfinite(depth_mm) & across.any(axis=1), []
    for seen, view in zip((first, second), views, strict=True):
        points_mm = hits.blend(seen.vertices_mm)
        turned = state.poses[view][:3, :3] @ state.poses[views[0]][:3, :3].T @ axes
        usable &= -np.sum(turned[:, :, 2] * points_mm, axis=1) > LEAST_FACING * np.linalg.norm(points_mm, axis=1)
        tangents.append(seen.camera.project_jacobian(points_mm) @ turned[:, :, :2])
    return hits, usable, tangents


def _unfold(texture: np.ndarray, centre_px: np.ndarray, axes_px: np.ndarray, half: int) -> np.ndarray:
    """The texture around a pixel as seen square on, given the step (2, 2) in pixels for a sample along each axis."""
    warp = np.column_stack([axes_px, centre_px - axes_px @ (half, half)])
    return cv2.warpAffine(texture, warp, (2 * half + 1,) * 2, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)


def _best_shift(patch: np.ndarray, around: np.ndarray) -> np.ndarray | None:
    """How far (2,) from the middle of `around` the patch lies, if it is clearly there."""
    likeness = cv2.matchTemplate(around, patch, cv2.TM_CCOEFF_NORMED)
    _, best, _, (x, y) = cv2.minMaxLoc(likeness)
    reach = len(likeness) // 2
    if best < LEAST_LIKENESS or not (0 < x < 2 * reach and 0 < y < 2 * reach):
        return None
    before, after = likeness[[y, y - 1], [x - 1, x]], likeness[[y, y + 1], [x + 1, x]]
    return np.array([x, y]) - reach + (after - before) / np.maximum(2 * (2 * best - before - after), 1e-9)
