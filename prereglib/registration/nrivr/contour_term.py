"""NRIVR's fourth term: the observed and the projected contour, compared through LCENN."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy.spatial.distance import cdist

from prereglib.fitting.solver import Equations, State
from prereglib.geometry.pose import invert, step_between, transform
from prereglib.registration.contours import Outline
from prereglib.registration.noise import TAIL
from prereglib.registration.nrivr.prior_set import contour_of
from prereglib.registration.terms import SilhouetteTerm

if TYPE_CHECKING:
    from prereglib.registration.nrivr.estimator import PoseNetwork

_CAUTION = 2.0
"""The standard deviation of the network's pose, as a multiple of its mean error on spoilt contours."""


@dataclass(frozen=True, eq=False)
class ContourTerm:
    """Two differences of poses, each in units of the network's error. The paper's text describes both.

    One is between the network's poses for the projected and the observed contour, to first order by the network's
    gradient. The other is between the fitted pose and the network's, which regularises it.
    """

    distance: SilhouetteTerm
    """Pairs the observed points with the model's."""
    estimate: np.ndarray
    """The network's `ct_to_camera` for the observed contour."""
    gains: np.ndarray
    """(6, N): how that pose changes as each observed point moves a pixel along its normal."""
    sigmas: np.ndarray
    """(6,): the network's error, as a `nudge`."""
    view: int = 0

    @classmethod
    def through(cls, network: "PoseNetwork", outlines: list[Outline], distance: SilhouetteTerm) -> Self:
        camera, trace, error = distance.camera, distance.trace, network.record.spoilt
        assert error is not None
        pixels, joined = contour_of(outlines, camera)
        estimate = network.estimate(outlines, camera)
        nearest = cdist(pixels, trace.points_px).argmin(axis=1)
        along_normals = np.einsum(
            "snj,nj->sn", network.sensitivity(pixels, joined, camera, estimate), trace.normals[nearest]
        )
        gains = along_normals @ np.eye(len(trace.points_px))[nearest]
        sigmas = _CAUTION * np.repeat([np.radians(error.rotation_deg), error.translation_mm], 3).clip(min=0.01)
        return cls(distance, invert(camera.left_to_eye) @ estimate, gains, sigmas)

    def add_to(self, equations: Equations, state: State) -> None:
        pose = state.poses[self.view]
        own = State((pose,), state.weights, state.pivot_mm)
        regulariser = np.column_stack([np.eye(6, own.size), step_between(self.estimate, pose, state.pivot_mm)])
        for rows in (self._contour_rows(own), regulariser):
            rows = rows / self.sigmas[:, None]
            # The network is sometimes far out, so the loss is Cauchy's.
            ratio = rows[:, -1] @ rows[:, -1] / TAIL**2
            products = rows.T @ rows / (1 + ratio)
            equations.add(self.view, products[:-1, :-1], products[-1, :-1], TAIL**2 / 2 * np.log1p(ratio))

    def _contour_rows(self, state: State) -> np.ndarray:
        """(6, 6 + K + 1): the Jacobian of the difference between the network's two poses, and then that difference."""
        term, pose = self.distance, state.poses[0]
        pairs = term.pair(state)
        left_mm = transform(pose, pairs.tissue.at(state.weights))
        eye_mm = transform(term.camera.left_to_eye, left_mm)
        gaps_px = np.sum(term.trace.normals * (term.camera.project(eye_mm) - term.trace.points_px), axis=1)
        by_eye_point = term.trace.normals[:, None] @ term.camera.project_jacobian(eye_mm)
        slopes = by_eye_point[:, 0] @ term.camera.left_to_eye[:3, :3]
        turns = np.cross(left_mm - transform(pose, state.pivot_mm), slopes)
        bends = np.einsum("ni,nik->nk", slopes @ pose[:3, :3], pairs.tissue.modes_mm)
        return (self.gains * term.noise(pairs).trust) @ np.column_stack([turns, slopes, bends, gaps_px])
