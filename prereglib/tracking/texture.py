"""The texture and stereo term: what all the eyes found of each anchor, as one measurement in space."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from prereglib.catalog.deformation import TissuePoints
from prereglib.compiled import kernel
from prereglib.fitting.matches import IN_SPACE, Matches
from prereglib.fitting.solver import State
from prereglib.tracking.anchors import Sighting

_RIPPLE_MM = 0.3
"""Deformation finer than the modes. It moves an anchor alike in every eye, so it leaves stereo depth its worth.
Without it, the fit would chase a tool's dent by bending the organ's hidden side."""


@dataclass(frozen=True, eq=False)
class Texture:
    slots: np.ndarray
    tissue: TissuePoints
    points_mm: np.ndarray
    """(N, 3): where the anchors were sought, in the left eye's frame."""
    sums: np.ndarray
    """(N, 3, 4): the normal equations for how far from there each lies."""

    def __len__(self) -> int:
        return len(self.slots)

    def __getitem__(self, kept: np.ndarray) -> "Texture":
        return Texture(self.slots[kept], self.tissue[kept], self.points_mm[kept], self.sums[kept])

    def matches(self, ripple: float = 1.0) -> Matches:
        """The term, for deformation of this many times the usual size."""
        return Matches(self.tissue, _planes(self.sums, self.points_mm, ripple * _RIPPLE_MM), IN_SPACE)

    def agreeing(self, state: State, ripple: float) -> np.ndarray:
        """Whether each anchor was found where a state puts it."""
        residuals = self.matches(ripple).residuals(state)
        return np.einsum("nr,nr->n", residuals, residuals) < 9


def fuse(slots: np.ndarray, tissue: TissuePoints, points_mm: np.ndarray, sightings: Sequence[Sighting]) -> Texture:
    """Combine sightings of anchors (N,) that were sought at points (N, 3) in the left eye's frame."""
    sums = np.zeros((len(slots), 3, 4))
    for seen in sightings:
        _accumulate(seen.which, seen.rows, sums)
    found = np.flatnonzero(sums[:, 0, 0])
    return Texture(slots[found], tissue[found], points_mm[found], sums[found])


@kernel
def _accumulate(which: np.ndarray, rows: np.ndarray, sums: np.ndarray) -> None:
    for i in range(len(which)):
        for a in range(3):
            for b in range(4):
                sums[which[i], a, b] += rows[i, 0, a] * rows[i, 0, b] + rows[i, 1, a] * rows[i, 1, b]


@kernel
def _planes(sums: np.ndarray, points_mm: np.ndarray, slack_mm: float) -> np.ndarray:
    """Three planes for each anchor, from its normal equations (3, 4) and the slack between it and the model.

    A Cholesky factor over the slack's three unknowns and then the position's leaves the latter's rows last.
    """
    planes, system = np.zeros((len(sums), 3, 4)), np.empty((6, 7))
    for i in range(len(sums)):
        for a in range(6):
            for b in range(7):
                system[a, b] = sums[i, a % 3, b % 3 if b < 6 else 3]
            system[a, a] += 1 / slack_mm**2 if a < 3 else 1e-6
        for a in range(6):
            root = 1 / np.sqrt(system[a, a])
            for b in range(a, 7):
                system[a, b] *= root
            for c in range(a + 1, 6):
                for b in range(c, 7):
                    system[c, b] -= system[a, c] * system[a, b]
        for a in range(3):
            planes[i, a, 3] = -system[3 + a, 6]
            for b in range(a, 3):
                planes[i, a, b] = system[3 + a, 3 + b]
                planes[i, a, 3] -= system[3 + a, 3 + b] * points_mm[i, b]
    return planes
