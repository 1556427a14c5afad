"""The region term: an organ's outline and its tumours' rims should run where the picture's colours change."""

from dataclasses import dataclass

import numpy as np

from prereglib.catalog.deformation import TissuePoints
from prereglib.fitting.matches import Matches, shift_planes
from prereglib.geometry.camera import Camera
from prereglib.geometry.view import SurfacePoints, zero_crossings
from prereglib.registration.annotation import TOOL
from prereglib.tracking.colours import ColourTable
from prereglib.tracking.eye import Eye
from prereglib.tracking.lines import find_edges
from prereglib.tracking.organ import Organ, Sight

_OUTLINE_MM = 0.55
"""How far a well-fitted model's outline still lies from the true one."""
_RIM_MM = 1.5
"""The same for a tumour's rim, which a CT shows less clearly."""
_CORRELATION_MM = 10.0
"""The length of boundary over which those errors are alike."""


@dataclass(frozen=True, eq=False)
class Projection:
    """Tissue points as one eye sees them."""

    camera: Camera
    points_mm: np.ndarray
    """(N, 3) in the eye's frame."""
    pixels: np.ndarray
    slopes: np.ndarray
    """(N, 2, 3): pixels for each millimetre that a point moves."""

    def __getitem__(self, selection: np.ndarray | slice) -> "Projection":
        return Projection(self.camera, self.points_mm[selection], self.pixels[selection], self.slopes[selection])


def project(camera: Camera, points_mm: np.ndarray) -> Projection:
    return Projection(camera, points_mm, camera.project(points_mm), camera.project_jacobian(points_mm))


@dataclass(frozen=True, eq=False)
class Boundary:
    """Points on the visible lines between labels. They hold while the view turns by a few degrees."""

    tissue: TissuePoints
    normals_px: np.ndarray
    sides: np.ndarray
    """(N, 2): the sets of labels behind and ahead of each point along its normal."""
    sigma_mm: np.ndarray
    outer: np.ndarray
    """(N,) bool: on the organ's silhouette."""
    share: np.ndarray

    def matches(self, eye: Eye, table: ColourTable, seen: Projection, step_px: float) -> Matches:
        """Search along each normal in steps of `step_px`, and keep the points where an edge was found."""
        offsets_px, sigmas_px = find_edges(eye, table, seen.pixels, self.normals_px, self.sides, step_px)
        found = np.flatnonzero(np.isfinite(sigmas_px))
        model_px = self.sigma_mm[found] * eye.camera.focal_px / seen.points_mm[found, 2]
        sigmas_px = np.hypot(sigmas_px[found], np.maximum(model_px, step_px))
        # Fat or a tool can hide the organ's edge, so an edge inside the outline is less believed than one outside.
        return self.shifted(found, seen, offsets_px[found], sigmas_px, inlier=(3.0, 1.5))

    def shifted(
        self,
        chosen: np.ndarray,
        seen: Projection,
        by_px: np.ndarray,
        sigmas_px: np.ndarray,
        inlier: tuple[float, float],
    ) -> Matches:
        """The evidence that the chosen points lie further along their normals."""
        slopes = (self.normals_px[chosen] / sigmas_px[:, None])[:, None] @ seen.slopes[chosen]
        planes = shift_planes(seen.camera, seen.points_mm[chosen], slopes, (by_px / sigmas_px)[:, None])
        return Matches(self.tissue[chosen], *planes, inlier=inlier, share=self.share[chosen])


def find_boundary(organ: Organ, sight: Sight, table: ColourTable, sparse: bool) -> Boundary:
    """A point on each of the mesh's edges that a boundary crosses, or a `sparse` choice of about 70 of them."""
    view, own = sight.view, table.bits(organ.labels)
    bits = np.array([table.bits([label]) for label in organ.labels])
    outline = view.outline()
    behind = np.where(outline.outer, own, bits[organ.labels_at(outline.points)])
    ahead = np.full(len(behind), table.bits(set(table.labels) - {TOOL}) & ~own)
    fold = ~outline.outer
    if fold.any():
        ahead[fold] = bits[organ.labels_at(view.cast(outline.pixels[fold] + 8 * outline.normals_px[fold])[0])]
    parts = [(outline.points, outline.normals_px, behind, ahead, _OUTLINE_MM)]
    for label, (exposure_mm, tangents) in organ.rims.items():
        rim = zero_crossings(view.mesh, exposure_mm)
        rim_mm = rim.blend(view.vertices_mm)
        facing = -np.einsum("ij,ij->i", rim.blend(view.normals), rim_mm) > 0.3 * np.linalg.norm(rim_mm, axis=1)
        shown = facing & view.shows(rim_mm, 0.5)
        normals_px = view.across(rim_mm[shown], rim[shown].blend(tangents) @ sight.ct_to_eye[:3, :3].T)
        same = np.ones(len(normals_px), int)
        parts.append((rim[shown], normals_px, same * table.bits([label]), same * bits[0], _RIM_MM))

    points = SurfacePoints(np.vstack([p[0].corners for p in parts]), np.vstack([p[0].shares for p in parts]))
    sides = np.vstack([np.column_stack(p[2:4]) for p in parts])
    points_mm = points.blend(view.vertices_mm)
    real = (sides[:, 0] != sides[:, 1]) & ~organ.model.touches_cut(points.corners)
    kept = np.flatnonzero(real & sight.unhidden(points_mm))
    # Cells are fixed in the CT, so that a slight change of pose changes few of the points chosen.
    places_mm = view.mesh.vertices_mm[points.corners[:, 0]]
    if sparse:
        kept = kept[np.unique(_cells(places_mm[kept], organ.model.surface.radius_mm / 7), return_index=True)[1]]
    _, cell, crowd = np.unique(_cells(places_mm[kept], _CORRELATION_MM), return_inverse=True, return_counts=True)
    return Boundary(
        organ.vertices.blended(points[kept]),
        np.vstack([p[1] for p in parts])[kept],
        sides[kept],
        np.concatenate([np.full(len(p[0]), p[4]) for p in parts])[kept],
        sides[kept, 1] & own == 0,
        1 / crowd[cell],
    )


def _cells(points_mm: np.ndarray, size_mm: float) -> np.ndarray:
    """A number (N,) for the cube of a grid that holds each point."""
    return np.floor(points_mm / size_mm) @ (1, 1e4, 1e8)
