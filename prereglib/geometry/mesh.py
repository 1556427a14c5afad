"""Triangle surfaces."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Mesh:
    vertices_mm: np.ndarray
    """(V, 3) float64."""
    faces: np.ndarray
    """(F, 3) int32, anticlockwise seen from outside."""

    @cached_property
    def neighbours(self) -> np.ndarray:
        """(F, 3): the face across the edge from corner i to corner i + 1, or -1.

        Faces pair off one to one, and only where they run along the edge in opposite directions.
        """
        starts, ends = self.faces.ravel().astype(np.int64), np.roll(self.faces, -1, axis=1).ravel().astype(np.int64)
        keys, twins = starts * len(self.vertices_mm) + ends, ends * len(self.vertices_mm) + starts
        order = np.argsort(keys, kind="stable")
        found = order[np.minimum(np.searchsorted(keys[order], twins), len(keys) - 1)]
        mutual = (keys[found] == twins) & (found[found] == np.arange(len(keys)))
        return np.where(mutual, found // 3, -1).reshape(-1, 3).astype(np.int32)

    @cached_property
    def edges(self) -> np.ndarray:
        """(E, 2): each edge's vertices, once, the lower index first."""
        ends = np.sort(np.stack([self.faces.ravel(), np.roll(self.faces, -1, axis=1).ravel()]), axis=0).astype(np.int64)
        return np.column_stack(np.divmod(np.unique(ends[0] * len(self.vertices_mm) + ends[1]), len(self.vertices_mm)))

    @cached_property
    def face_areas_mm2(self) -> np.ndarray:
        """(F, 3): each face's outward normal times its area."""
        a, b, c = self.vertices_mm[self.faces.T]
        return np.cross(b - a, c - a) / 2

    @cached_property
    def vertex_normals(self) -> np.ndarray:
        """(V, 3) outward unit vectors."""
        corners, count = self.faces.ravel(), len(self.vertices_mm)
        normals = np.column_stack([np.bincount(corners, axis.repeat(3), count) for axis in self.face_areas_mm2.T])
        return normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-12)

    @cached_property
    def radius_mm(self) -> float:
        """The root mean square distance of the vertices from their mean."""
        return float(np.linalg.norm(self.vertices_mm.std(axis=0)))

    @property
    def volume_mm3(self) -> float:
        """The enclosed volume, negative if the faces point inwards."""
        corners = self.vertices_mm[self.faces[:, 0]] - self.vertices_mm.mean(axis=0)
        return float(np.sum(corners * self.face_areas_mm2)) / 3
