"""A posed surface as one eye sees it: what is visible, what lies under a pixel, and where its outline runs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from prereglib.geometry.camera import Camera
from prereglib.geometry.mesh import Mesh
from prereglib.geometry.raster import first_hits


@dataclass(frozen=True, eq=False)
class SurfacePoints:
    """Points on a mesh, each a blend of a few vertices."""

    corners: np.ndarray
    """(N, C) vertex indices."""
    shares: np.ndarray
    """(N, C), each row summing to one."""

    def __len__(self) -> int:
        return len(self.corners)

    def __getitem__(self, selection: np.ndarray | slice) -> "SurfacePoints":
        return SurfacePoints(self.corners[selection], self.shares[selection])

    def blend(self, per_vertex: np.ndarray) -> np.ndarray:
        """Any values (V, ...) on the vertices, at these points (N, ...)."""
        return np.einsum("nc,nc...->n...", self.shares.astype(per_vertex.dtype), per_vertex.take(self.corners, axis=0))


def zero_crossings(mesh: Mesh, values: np.ndarray) -> SurfacePoints:
    """The points on a closed mesh's edges where values (V,) on its vertices change sign."""
    ends = mesh.edges[np.not_equal(*(values > 0)[mesh.edges.T])]
    first, second = values[ends.T]
    return SurfacePoints(ends, np.column_stack([second, -first]) / (second - first)[:, None])


@dataclass(frozen=True, eq=False)
class Outline:
    """Visible points, in no order, where the surface turns away from the eye."""

    points: SurfacePoints
    pixels: np.ndarray
    """(N, 2)."""
    normals_px: np.ndarray
    """(N, 2): unit vectors in the picture that point off the surface."""
    outer: np.ndarray
    """(N,) bool: on the silhouette, and not on a fold in front of the same surface."""


@dataclass(frozen=True, eq=False)
class SurfaceView:
    mesh: Mesh
    vertices_mm: np.ndarray
    """(V, 3): the mesh's vertices, deformed and in this eye's frame."""
    camera: Camera

    @cached_property
    def pixels(self) -> np.ndarray:
        return self.camera.project(self.vertices_mm)

    @cached_property
    def normals(self) -> np.ndarray:
        """(V, 3) outward unit vectors in the eye's frame."""
        return Mesh(self.vertices_mm, self.mesh.faces).vertex_normals

    def cast(self, pixels: np.ndarray) -> tuple[SurfacePoints, np.ndarray]:
        """The nearest surface point under each pixel (N, 2), and its depth, which is infinite where there is none."""
        face, shares, depth_mm = first_hits(self.pixels, self.vertices_mm[:, 2], self.mesh.faces, pixels)
        return SurfacePoints(self.mesh.faces[face], shares), depth_mm

    def shows(self, points_mm: np.ndarray, margin_mm: float = 2.0) -> np.ndarray:
        """Whether points (N, 3) in the eye's frame are in the picture and at most `margin_mm` behind the surface."""
        shown = self.camera.sees(points_mm)
        shown[shown] = self.cast(self.camera.project(points_mm[shown]))[1] > points_mm[shown, 2] - margin_mm
        return shown

    def across(self, points_mm: np.ndarray, tangents: np.ndarray) -> np.ndarray:
        """Unit normals (N, 2) in the picture of a curve with tangents (N, 3), a quarter turn clockwise from them."""
        along_px = np.einsum("nij,nj->ni", self.camera.project_jacobian(points_mm), tangents)
        return along_px[:, ::-1] * (-1, 1) / np.maximum(np.hypot(*along_px.T), 1e-12)[:, None]

    def outline(self, within_picture: bool = True) -> Outline:
        """The outline, with about one point for each edge of the mesh that it crosses."""
        points = zero_crossings(self.mesh, np.einsum("ij,ij->i", self.normals, self.vertices_mm))
        positions_mm = points.blend(self.vertices_mm)
        if within_picture:
            seen = self.camera.sees(positions_mm)
            points, positions_mm = points[seen], positions_mm[seen]
        pixels = self.camera.project(positions_mm)
        normals_px = self.across(positions_mm, np.cross(points.blend(self.normals), positions_mm))
        # The facets stand out from the smooth outline by up to a few hundredths of an edge's length.
        edge_mm = np.linalg.norm(np.subtract(*self.vertices_mm[points.corners.T]), axis=1)
        step_px = 0.08 * edge_mm * self.camera.focal_px / np.maximum(positions_mm[:, 2], 1)
        beyond_mm = self.cast(pixels + step_px[:, None] * normals_px)[1]
        kept = beyond_mm > positions_mm[:, 2] + 2 * edge_mm
        return Outline(points[kept], pixels[kept], normals_px[kept], np.isinf(beyond_mm[kept]))
