"""One organ's state, and the Gauss-Newton solver that fits it to any list of terms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.linalg.lapack import dposv, dpotrf, dtrtri

from prereglib.fitting.fit import Estimate, Status
from prereglib.geometry.pose import nudge

_MAX_TURN = 0.3
"""Radians in one step, beyond which the linearisation means little."""
_FLOOR = 1e-6
"""Information added to every unknown, so that one which no term observes stays put and is reported as unknown."""


@dataclass(frozen=True, eq=False)
class State:
    """The unknowns. In a step or a matrix they stand in this order: six for each pose's `nudge`, then the weights."""

    poses: tuple[np.ndarray, ...]
    """`ct_to_camera` for each view. The eyes of one stereo picture are one view."""
    weights: np.ndarray
    """(K,), shared by the views. With K = 0 the fit is rigid."""
    pivot_mm: np.ndarray
    """(3,): a CT point inside the organ, about which poses turn."""

    @property
    def size(self) -> int:
        return 6 * len(self.poses) + len(self.weights)

    def unknowns(self, view: int) -> np.ndarray:
        """The positions (6 + K,) of one view's pose and of the weights."""
        return np.r_[6 * view : 6 * view + 6, 6 * len(self.poses) : self.size]

    def moved(self, step: np.ndarray) -> "State":
        poses = tuple(nudge(pose, step[6 * i : 6 * i + 6], self.pivot_mm) for i, pose in enumerate(self.poses))
        return State(poses, self.weights + step[6 * len(poses) :], self.pivot_mm)


def state_of(estimate: Estimate) -> State:
    return State((estimate.ct_to_camera,), estimate.weights, estimate.pivot_mm)


class Equations:
    """The cost, a negative log-probability, with its gradient and Gauss-Newton Hessian at one state."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.hessian = np.diag(np.full(state.size, _FLOOR))
        self.gradient = np.zeros(state.size)
        self.cost = 0.0

    def add(self, view: int, hessian: np.ndarray, gradient: np.ndarray, cost: float) -> None:
        """Add a term's share, given over one view's pose and the weights."""
        if len(self._state.poses) == 1:
            self.hessian += hessian
            self.gradient += gradient
        else:
            unknowns = self._state.unknowns(view)
            self.hessian[np.ix_(unknowns, unknowns)] += hessian
            self.gradient[unknowns] += gradient
        self.cost += cost


class Term(Protocol):
    """A piece of evidence or a prior. It may pair points afresh at every state."""

    def add_to(self, equations: Equations, state: State) -> None: ...


@dataclass(frozen=True, eq=False)
class Solution:
    state: State
    equations: Equations
    """As they stood before the last step."""

    @property
    def cost(self) -> float:
        return self.equations.cost

    @cached_property
    def covariance(self) -> np.ndarray:
        return inverse(self.equations.hessian)

    def estimate(self, view: int, status: Status, unmodelled_mm: float = 0.0) -> Estimate:
        state, covariance = self.state, self.covariance
        if len(state.poses) > 1:
            covariance = covariance[np.ix_(state.unknowns(view), state.unknowns(view))]
        return Estimate(state.poses[view], state.weights, status, state.pivot_mm, covariance, unmodelled_mm)


def inverse(matrix: np.ndarray) -> np.ndarray:
    """Of a positive definite matrix, by Cholesky. The result is exactly symmetric."""
    factor = dtrtri(dpotrf(matrix.T, lower=True)[0], lower=True, overwrite_c=True)[0]
    return factor.T @ factor


def linearise(state: State, terms: Sequence[Term]) -> Equations:
    equations = Equations(state)
    for term in terms:
        term.add_to(equations, state)
    return equations


def solve(state: State, terms: Sequence[Term], steps: int, tolerance: float = 0.01, damping: float = 0.0) -> Solution:
    """Take up to `steps` steps (at least one), stopping once a step promises to cut the cost by under `tolerance`.

    `damping` stiffens each step by that share of the Hessian's diagonal; the covariance does not include it.
    """
    for _ in range(max(steps, 1)):
        equations = linearise(state, terms)
        hessian = equations.hessian + np.diag(damping * equations.hessian.diagonal()) if damping else equations.hessian
        _, step, failed = dposv(hessian, -equations.gradient)
        if failed:  # Rounding can swamp the floor when strong evidence leaves some direction free.
            equations.hessian += np.diag(1e-9 * equations.hessian.diagonal())
            step = np.linalg.solve(equations.hessian, -equations.gradient)
        turn = max(math.hypot(*step[6 * i : 6 * i + 3]) for i in range(len(state.poses)))
        state = state.moved(step * min(1.0, _MAX_TURN / max(turn, 1e-12)))
        if -step @ equations.gradient < 2 * tolerance:
            break
    return Solution(state, equations)
