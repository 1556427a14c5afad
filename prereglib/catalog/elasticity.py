"""Linear elasticity on a grid of cubic cells, which needs no volume mesher and no perfect surface."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy import sparse
from scipy.linalg import cholesky, solve_triangular

CORNERS = np.array(list(product((0, 1), repeat=3)))


def shape_gradients(position: np.ndarray) -> np.ndarray:
    """(8, 3): the gradient of each corner's trilinear weight, at a position (3,) in the unit cell."""
    weights = np.where(CORNERS, position, 1 - position)
    return (2 * CORNERS - 1) * np.roll(weights, 1, axis=1) * np.roll(weights, 2, axis=1)


def cell_stiffness(poisson_ratio: float) -> np.ndarray:
    """(24, 24): the stiffness of a unit cell with unit Young's modulus.

    Change of volume is measured at the centre alone, or nearly incompressible tissue would lock.
    """
    shear = 1 / (2 * (1 + poisson_ratio))
    lame = 2 * shear * poisson_ratio / (1 - 2 * poisson_ratio)
    divergence = shape_gradients(np.full(3, 0.5)).ravel()
    stiffness = lame * np.outer(divergence, divergence)
    for gauss_point in 0.5 + (CORNERS - 0.5) / np.sqrt(3):
        gradient = np.einsum("aj,ik->ijak", shape_gradients(gauss_point), np.eye(3))
        strain = ((gradient + gradient.transpose(1, 0, 2, 3)) / 2).reshape(9, 24)
        stiffness += 2 * shear * strain.T @ strain / 8
    return stiffness


@dataclass(frozen=True, eq=False)
class CellBody:
    """The cells of a regular grid that hold tissue. Its N nodes are their corners, in the grid's order."""

    origin_mm: np.ndarray
    """(3,): the position of grid node (0, 0, 0)."""
    spacing_mm: float
    fill: np.ndarray
    """(X - 1, Y - 1, Z - 1): how full each cell of the grid is. Those above zero must join face to face."""

    @property
    def grid_shape(self) -> tuple[int, ...]:
        return tuple(size + 1 for size in self.fill.shape)

    @cached_property
    def _numbering(self) -> tuple[np.ndarray, np.ndarray]:
        corners = np.argwhere(self.fill > 0)[:, None] + CORNERS
        flat = np.ravel_multi_index(tuple(corners.reshape(-1, 3).T), self.grid_shape)
        return np.unique(flat, return_inverse=True)

    @cached_property
    def nodes(self) -> np.ndarray:
        """(N, 3): each node's index in the grid."""
        return np.column_stack(np.unravel_index(self._numbering[0], self.grid_shape))

    @property
    def cell_nodes(self) -> np.ndarray:
        """(C, 8): the nodes at each filled cell's `CORNERS`."""
        return self._numbering[1].reshape(-1, 8)

    @cached_property
    def nodes_mm(self) -> np.ndarray:
        return self.origin_mm + self.spacing_mm * self.nodes

    def lumped_mm3(self, share: np.ndarray) -> np.ndarray:
        """The volume (N,) that falls to each node, of a material that takes up this share of each grid cell."""
        return np.bincount(self.cell_nodes.ravel(), np.repeat(share[self.fill > 0], 8)) * self.spacing_mm**3 / 8

    def interpolation(self, points_mm: np.ndarray) -> sparse.csr_array:
        """(P, N): takes values at the nodes to the points. Grid nodes that are not the body's count as zero."""
        position = (points_mm - self.origin_mm) / self.spacing_mm
        corners = np.clip(position.astype(int), 0, np.array(self.fill.shape) - 1)[:, None] + CORNERS
        weights = np.maximum(1 - np.abs(position[:, None] - corners), 0).prod(axis=2)
        columns = np.ravel_multi_index(tuple(corners.reshape(-1, 3).T), self.grid_shape)
        rows = np.repeat(np.arange(len(points_mm)), 8)
        whole = sparse.csr_array((weights.ravel(), (rows, columns)), shape=(len(points_mm), np.prod(self.grid_shape)))
        return whole[:, self._numbering[0]]

    def stiffness(self, modulus: np.ndarray | float, poisson_ratio: float) -> sparse.csr_array:
        """(3N, 3N): force for a displacement, given Young's modulus in each of the grid's cells."""
        scale = (self.fill * modulus)[self.fill > 0] * self.spacing_mm
        freedoms = (3 * self.cell_nodes[:, :, None] + np.arange(3)).reshape(-1, 24)
        values = scale[:, None, None] * cell_stiffness(poisson_ratio)
        return sparse.csr_array((values.ravel(), (np.repeat(freedoms, 24), np.tile(freedoms, 24).ravel())))

    def displace(self, stiffness: sparse.csr_array, springs: np.ndarray, forces: np.ndarray) -> np.ndarray:
        """The displacements (S, N, 3) under S sets of forces (S, N, 3), with a spring (N,) tying each node down.

        Each layer of nodes touches only the next, so Cholesky's method runs layer by layer on dense blocks.
        For hundreds of loads that is several times quicker than a general sparse solver.
        """
        matrix = (stiffness + sparse.diags_array(np.repeat(springs, 3))).tocsr()
        depth = np.repeat(self.nodes[:, np.ptp(self.nodes, axis=0).argmax()], 3)
        layers = [np.flatnonzero(depth == level) for level in np.unique(depth)]
        solution = forces.reshape(len(forces), -1).T.astype(float)
        factors = []
        before, coupling = layers[0][:0], np.zeros((0, len(layers[0])))
        for layer, after in zip(layers, [*layers[1:], before], strict=True):
            rows = matrix[layer]
            factor = cholesky(rows[:, layer].toarray() - coupling.T @ coupling, lower=True)
            solution[layer] = solve_triangular(factor, solution[layer] - coupling.T @ solution[before], lower=True)
            before, coupling = layer, solve_triangular(factor, rows[:, after].toarray(), lower=True)
            factors.append((layer, after, factor, coupling))
        for layer, after, factor, coupling in reversed(factors):
            remainder = solution[layer] - coupling @ solution[after]
            solution[layer] = solve_triangular(factor, remainder, lower=True, trans="T")
        return solution.T.reshape(forces.shape)
