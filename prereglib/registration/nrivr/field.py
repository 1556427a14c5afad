"""NRIVR's deformation field: each point moves by a weighted average of the displacements of a few nodes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist, pdist
from scipy.special import softmax

from prereglib.catalog.deformation import GridModes
from prereglib.geometry.mesh import Mesh


@dataclass(frozen=True, eq=False)
class NodeField:
    """The unknowns are the nodes' displacements in millimetres: x, y and z of the first node, then of the next."""

    nodes_mm: np.ndarray
    """(M, 3), in the CT's frame."""
    spacing_mm: float
    """No surface point is further than this from a node."""

    @classmethod
    def over(cls, surface: Mesh, count: int) -> Self:
        """Nodes spread evenly over a surface, each the vertex furthest from those before it."""
        vertices_mm = surface.vertices_mm
        chosen = [int(np.argmax(np.linalg.norm(vertices_mm - vertices_mm.mean(axis=0), axis=1)))]
        distances_mm = np.linalg.norm(vertices_mm - vertices_mm[chosen[0]], axis=1)
        while len(chosen) < min(count, len(vertices_mm) - 1):
            chosen.append(int(np.argmax(distances_mm)))
            distances_mm = np.minimum(distances_mm, np.linalg.norm(vertices_mm - vertices_mm[chosen[-1]], axis=1))
        return cls(vertices_mm[chosen], float(distances_mm.max()))

    def shares(self, points_mm: np.ndarray) -> np.ndarray:
        """(N, M): each node's part in each point's displacement. Gaussian in distance; every row sums to one."""
        return softmax(-cdist(points_mm, self.nodes_mm, "sqeuclidean") / (2 * self.spacing_mm**2), axis=1)

    def incidence(self) -> np.ndarray:
        """The node-arc incidence matrix (E, M): an arc runs from each node to every later one nearby."""
        first, second = np.triu_indices(len(self.nodes_mm), 1)
        # Nodes whose patches of surface touch are at most two spacings apart, so the graph is connected.
        near = pdist(self.nodes_mm) <= 2.2 * self.spacing_mm
        unit = np.eye(len(self.nodes_mm))
        return unit[second[near]] - unit[first[near]]

    def stiffness(self, strain: float) -> np.ndarray:
        """The matrix (3M, 3M) of the stiffness term |(incidence ⊗ I) D|², for a typical strain between neighbours."""
        arcs = self.incidence() / (strain * self.spacing_mm)
        # Moving every node alike is the pose's business, so the nodes' mean displacement is held at zero.
        return np.kron(arcs.T @ arcs + 1 / len(self.nodes_mm), np.eye(3))

    def on_grid(self, like: GridModes) -> GridModes:
        """This field as an organ model's modes, on the grid of `like`."""
        shape = like.mean_mm.shape[:3]
        positions_mm = like.origin_mm + like.spacing_mm * np.indices(shape).reshape(3, -1).T
        shares = self.shares(positions_mm).astype(np.float32)
        modes_mm = shares[:, None, :, None] * np.eye(3, dtype=np.float32)[:, None]
        return GridModes(like.origin_mm, like.spacing_mm, np.zeros_like(like.mean_mm), modes_mm.reshape(*shape, 3, -1))
