"""What is assumed of the view, and how large this patient's deformation is."""

from dataclasses import dataclass

import numpy as np

from prereglib.fitting.priors import GaussianPrior
from prereglib.fitting.solver import Equations, Solution, State
from prereglib.geometry.pose import step_between
from prereglib.registration.starts import view_angles_deg, view_rotation

RANGE_SLACK = np.radians(5)
UNUSUAL_VIEW_COST = 5.0
"""Minus the log of the odds that a view lies anywhere but in its stated range."""
CATALOG_CONFIDENCE = 6.0
"""The catalog's size of deformation counts for as much as this many measured weights."""


@dataclass(frozen=True, eq=False)
class ViewPrior:
    """Any view within a range of the frontal one is as likely as another. Far outside it, all are unlikely alike."""

    half_ranges_deg: tuple[float, float, float]
    turn: np.ndarray
    """(3, 3): from the mesh's axes to ones in which the frontal view is the usual one."""
    view: int = 0

    def add_to(self, equations: Equations, state: State) -> None:
        pose = state.poses[self.view]
        angles_deg, nearest = view_angles_deg(pose[:3, :3] @ self.turn.T), pose.copy()
        if (np.abs(angles_deg) <= self.half_ranges_deg).all():
            return
        angles_deg = np.clip(angles_deg, np.negative(self.half_ranges_deg), self.half_ranges_deg)
        nearest[:3, :3] = view_rotation(angles_deg) @ self.turn
        excess = step_between(nearest, pose, state.pivot_mm) * (1, 1, 1, 0, 0, 0)
        square = excess @ excess
        if square / RANGE_SLACK**2 > 2 * UNUSUAL_VIEW_COST:
            equations.cost += UNUSUAL_VIEW_COST
        elif square > 0:
            information = np.outer(excess, excess) / square / RANGE_SLACK**2
            GaussianPrior(nearest, information, view=self.view).add_to(equations, state)


def deformation_variance(solution: Solution, assumed: float) -> float:
    """The weights' variance that the evidence supports, given a fit that assumed another (MacKay's update)."""
    weights = solution.state.weights
    measured = len(weights) - solution.covariance.diagonal()[solution.state.size - len(weights) :].sum() / assumed
    return float((CATALOG_CONFIDENCE + weights @ weights) / (CATALOG_CONFIDENCE + measured))
