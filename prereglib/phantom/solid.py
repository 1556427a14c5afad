"""Shapes given by a formula, so that a mesh and a label map of one shape agree."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.spatial import ConvexHull

from prereglib.geometry.mesh import Mesh

Level = Callable[[np.ndarray], np.ndarray]
"""For points (..., 3), roughly the distance (...) from a surface in mm, negative inside."""


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def ellipsoid(centre_mm: np.ndarray, radii_mm: np.ndarray) -> Level:
    def level(points_mm: np.ndarray) -> np.ndarray:
        scaled = (points_mm - centre_mm) / radii_mm
        return (np.sqrt(np.einsum("...i,...i", scaled, scaled)) - 1) * np.min(radii_mm)

    return level


def waves(rng: np.random.Generator, wavelength_mm: float, count: int = 6) -> Level:
    """A smooth random function of position, with zero mean and unit variance."""
    frequencies = unit(rng.normal(size=(count, 3))).T * rng.uniform(0.7, 1.3, count) * 2 * np.pi / wavelength_mm
    phases, weights = rng.uniform(0, 2 * np.pi, count), np.full(count, np.sqrt(2 / count), np.float32)
    return lambda points_mm: np.sin((points_mm @ frequencies + phases).astype(np.float32)) @ weights


def union(first: np.ndarray, second: np.ndarray, fillet_mm: float) -> np.ndarray:
    """The smaller of two levels, with the crease between them rounded."""
    return np.minimum(first, second) - np.maximum(fillet_mm - np.abs(first - second), 0) ** 2 / (4 * fillet_mm)


def intersection(first: np.ndarray, second: np.ndarray, fillet_mm: float) -> np.ndarray:
    return -union(-first, -second, fillet_mm)


@cache
def sphere(vertex_count: int) -> Mesh:
    """The unit sphere, with evenly spread vertices on Fibonacci's spiral."""
    index = np.arange(vertex_count)
    z, turn = 1 - (2 * index + 1) / vertex_count, index * np.pi * (3 - np.sqrt(5))
    vertices = np.column_stack([np.sqrt(1 - z * z) * np.cos(turn), np.sqrt(1 - z * z) * np.sin(turn), z])
    faces = ConvexHull(vertices).simplices
    return Mesh(vertices, np.where(np.linalg.det(vertices[faces])[:, None] > 0, faces, faces[:, ::-1]).astype(np.int32))


@dataclass(frozen=True, eq=False)
class Solid:
    """A shape whose whole surface can be seen from its centre."""

    level: Level
    centre_mm: np.ndarray
    radii_mm: np.ndarray
    """Its rough half extent along each axis. Directions are stretched by this, which spreads vertices evenly."""

    def surface_mm(self, directions: np.ndarray) -> np.ndarray:
        """The points (..., 3) of the surface in the given directions from the centre."""
        rays_mm = unit(np.asarray(directions, float)) * self.radii_mm
        reach = np.ones((*rays_mm.shape[:-1], 1))
        for step in 0.5 ** np.arange(1, 15):
            reach -= step * np.sign(self.level(self.centre_mm + reach * rays_mm))[..., None]
        return self.centre_mm + reach * rays_mm

    def mesh(self, vertex_count: int) -> Mesh:
        return Mesh(self.surface_mm(sphere(vertex_count).vertices_mm), sphere(vertex_count).faces)
