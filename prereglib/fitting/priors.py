"""Terms that say what is likely before the picture is seen."""

from dataclasses import dataclass

import numpy as np

from prereglib.fitting.solver import Equations, State
from prereglib.geometry.pose import step_between


@dataclass(frozen=True, eq=False)
class ShapePrior:
    """Weights near zero. By default each is in standard deviations, as a catalog's are."""

    information: np.ndarray | float = 1.0
    """The inverse of the weights' variance, or of their covariance (K, K)."""

    def add_to(self, equations: Equations, state: State) -> None:
        count = len(state.weights)
        matrix = self.information if isinstance(self.information, np.ndarray) else self.information * np.eye(count)
        first, pull = state.size - count, matrix @ state.weights
        equations.hessian[first:, first:] += matrix
        equations.gradient[first:] += pull
        equations.cost += float(pull @ state.weights) / 2


@dataclass(frozen=True, eq=False)
class GaussianPrior:
    """One view's pose, and optionally the weights, near a prediction."""

    pose: np.ndarray
    information: np.ndarray
    """The inverse covariance: (6, 6) of a `nudge`, or (6 + K, 6 + K) with `weights`."""
    weights: np.ndarray | None = None
    view: int = 0
    slope: np.ndarray | float = 0.0
    """The cost's gradient (6 + K,) at the prediction, for a prior that stands in for other terms linearised there."""

    def add_to(self, equations: Equations, state: State) -> None:
        offset = np.zeros(6 + len(state.weights))
        offset[:6] = step_between(self.pose, state.poses[self.view], state.pivot_mm)
        information = self.information
        if self.weights is None:
            information = np.pad(information, (0, len(state.weights)))
        else:
            offset[6:] = state.weights - self.weights
        pull = information @ offset
        equations.add(self.view, information, pull + self.slope, float((pull / 2 + self.slope) @ offset))
