"""The contour prior set: an organ's outlines from a grid of viewpoints, at rest and deformed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from prereglib.geometry.camera import Camera
from prereglib.geometry.mesh import Mesh
from prereglib.geometry.silhouette import silhouette
from prereglib.progress import Progress, silent
from prereglib.registration.contours import Outline, mask_outlines
from prereglib.registration.nrivr.field import NodeField
from prereglib.registration.nrivr.frames import Views, centre_and_size, unit
from prereglib.registration.nrivr.settings import TrainingSettings
from prereglib.registration.starts import view_rotation

POINTS = 240
"""The points in a contour, as in the paper."""
_PICTURE_PX = 400
_DEFORMATION = 0.12
"""The largest RMS deformation, in organ sizes."""


@dataclass(frozen=True, eq=False)
class PriorSet:
    """Each camera faces the organ's centre. Turning it about itself gives every other roll and aim, exactly."""

    rays: np.ndarray
    """(B, 240, 3) float32 unit vectors, in order around the closed outline."""
    views: Views
    deformed: np.ndarray
    """(B,): the RMS deformation in organ sizes."""


def contour_of(outlines: Sequence[Outline], camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """240 evenly spaced pixels (240, 2) on any number of outlines, and whether each is joined to the next (240,)."""
    pieces = [np.vstack([each.points_px, each.points_px[:1]]) if each.closed else each.points_px for each in outlines]
    pixels = np.concatenate(pieces)
    piece = np.repeat(np.arange(len(pieces)), [len(each) for each in pieces])
    angles = np.linalg.norm(np.diff(unit(camera.rays(pixels)), axis=0), axis=1)
    along = np.append(0, np.cumsum(np.where(np.diff(piece) == 0, angles, 1e-9)))
    wanted = (np.arange(POINTS) + 0.5) / POINTS * along[-1]
    piece = piece[np.searchsorted(along, wanted)]
    joined = np.append(np.diff(piece) == 0, len(outlines) == 1 and outlines[0].closed)
    return np.column_stack([np.interp(wanted, along, coordinate) for coordinate in pixels.T]), joined


def outline_rays(surface: Mesh, vertices: np.ndarray) -> np.ndarray:
    """Unit rays (240, 3) around the silhouette of a surface whose vertices (V, 3) are all in front of the camera."""
    slopes = vertices[:, :2] / vertices[:, 2:]
    low, extent = slopes.min(axis=0), np.ptp(slopes, axis=0)
    focal_px, margin_px = _PICTURE_PX / extent.max(), 6
    matrix = np.diag([focal_px, focal_px, 1])
    matrix[:2, 2] = margin_px - focal_px * low
    width, height = (focal_px * extent).astype(int) + 2 * margin_px
    camera = Camera(width, height, matrix)
    pixels, _ = contour_of(mask_outlines(silhouette(surface, vertices, camera))[:1], camera)
    return unit(camera.rays(pixels))


def view_grid(settings: TrainingSettings) -> np.ndarray:
    """The angles (G, 3) of the viewpoints, in degrees. A tilt beyond 90° about y would repeat others."""
    about_x, about_y, _ = settings.view_range_deg
    step = settings.view_step_deg
    xs, ys = (step * np.arange(-(limit // step), limit // step + 1) for limit in (about_x, min(about_y, 90)))
    return np.stack(np.meshgrid(xs, ys, 0), axis=-1).reshape(-1, 3)


def build_prior_set(
    surfaces: Sequence[Mesh],
    angles_deg: np.ndarray,
    settings: TrainingSettings,
    rng: np.random.Generator,
    progress: Progress = silent,
    deform: bool = True,
) -> PriorSet:
    """An outline of each surface for each row of angles (S, B, 3), at a random distance. Half are deformed."""
    rotations = view_rotation(angles_deg)
    rays = np.empty((*angles_deg.shape[:2], POINTS, 3), np.float32)
    centres = np.zeros(angles_deg.shape)
    deformed = deform * rng.uniform(-_DEFORMATION, _DEFORMATION, angles_deg.shape[:2]).clip(min=0)
    for s, surface in enumerate(surfaces):
        centre_mm, size_mm = centre_and_size(surface)
        rest = (surface.vertices_mm - centre_mm) / size_mm
        bends = _bends(surface, rest)
        for b, rotation in enumerate(rotations[s]):
            if b % 100 == 0:
                progress("Outlining the organ", s * rays.shape[1] + b, deformed.size)
            bend = bends @ rng.standard_normal(bends.shape[1])
            vertices = (rest + deformed[s, b] * np.sqrt(len(rest)) * unit(bend).reshape(-1, 3)) @ rotation.T
            centres[s, b, 2] = rng.uniform(*settings.clearance) - vertices[:, 2].min()
            rays[s, b] = outline_rays(surface, size_mm * (vertices + centres[s, b]))
    progress("Outlining the organ", deformed.size, deformed.size)
    views = Views(rotations.reshape(-1, 3, 3), centres.reshape(-1, 3))
    return PriorSet(rays.reshape(-1, POINTS, 3), views, deformed.ravel())


def _bends(surface: Mesh, rest: np.ndarray) -> np.ndarray:
    """(3V, K): a coarse node field's displacements of the vertices, less any rigid motion, which is pose."""
    bends = np.kron(NodeField.over(surface, 14).shares(surface.vertices_mm), np.eye(3))
    turns = np.cross(rest[:, None], np.eye(3)).reshape(-1, 3)
    rigid = np.column_stack([turns, np.tile(np.eye(3), (len(rest), 1))])
    return bends - rigid @ np.linalg.lstsq(rigid, bends)[0]
