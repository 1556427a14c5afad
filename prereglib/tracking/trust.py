"""How far a followed organ's result can be trusted: its status, and the part of its error that it began with."""

import numpy as np

from prereglib.catalog.deformation import TissuePoints
from prereglib.fitting.fit import Estimate, Status
from prereglib.fitting.solver import State
from prereglib.registration.result import Registration
from prereglib.tracking.attempt import Attempt
from prereglib.tracking.keyframes import Keyframes
from prereglib.tracking.organ import Organ
from prereglib.tracking.start import is_redeemable, is_undeformed

_UNMODELLED = 0.1
"""What the modes cannot express, along each axis, as a share of the catalog's usual deformation."""
_SIZE_ERROR_MM = 0.6
_RESUMED = 2.7
"""A track that goes on from a stored fit counts the picture's evidence a second time. This factor on its variance
gives back about the radius that it had."""
_GOOD_RMS_MM = 5.0
"""The greatest expected error of a `good` result, so that an error of 10 mm is rare among them."""


class Trust:
    def __init__(self, organ: Organ, registration: Registration, keyframes: Keyframes, eye_count: int) -> None:
        start = registration.estimates[0]
        self.registered = start.status == "good"
        """Whether the first registration is beyond doubt."""
        self._redeemable = is_redeemable(registration, eye_count)
        self._keyframes = keyframes
        # A rigid registration's own covariance allows for the deformation that it leaves out.
        self._rigid_covariance = start.covariance if is_undeformed(registration) else None
        # A wrong calibration or CT misleads every frame alike, so no later evidence lessens that doubt.
        self._lasting_covariance = start.covariance * registration.contradicted
        self._caution = _RESUMED if self.registered and not registration.terms else 1.0
        # One eye takes its distance from the organ's size, which the CT gives imperfectly.
        self._scale_error = _SIZE_ERROR_MM / organ.surface.radius_mm if eye_count == 1 else 0.0
        self._unmodelled_mm = _UNMODELLED * float(np.linalg.norm(organ.vertices.modes_mm) / len(organ.vertices) ** 0.5)
        self._inherited = self._error_form = start.covariance

    def turn_to(self, state: State, in_view: TissuePoints) -> None:
        """Carry the registration's error over to a new view. The status speaks for the points in that view."""
        pose, turn = state.poses[0], np.eye(state.size)
        turn[:3, :3] = turn[3:6, 3:6] = pose[:3, :3] @ self._keyframes.first.poses[0][:3, :3].T
        covariance = self._keyframes.covariance if self._rigid_covariance is None else self._rigid_covariance
        self._inherited = turn @ (self._caution * covariance + self._lasting_covariance) @ turn.T
        along_mm = self._scale_error * pose[:3] @ np.append(in_view.mean_mm.mean(axis=0), 1)
        self._inherited[3:6, 3:6] += np.outer(along_mm, along_mm)
        jacobian = self.estimate(state, self._inherited, "good").jacobian(in_view).reshape(-1, state.size)
        self._error_form = jacobian.T @ jacobian / len(in_view)

    def judge(self, attempt: Attempt) -> Estimate:
        # Patches follow a wrong registration as well as a right one, so only the outline can clear a doubt about it.
        self.registered = self.registered or (self._redeemable and attempt.outlined)
        covariance = attempt.solution.covariance
        precise = np.vdot(covariance + self._inherited, self._error_form) < _GOOD_RMS_MM**2
        status: Status = "good" if self.registered and attempt.confirmed and precise else "doubtful"
        return self.estimate(attempt.solution.state, covariance, status)

    def estimate(self, state: State, covariance: np.ndarray, status: Status) -> Estimate:
        """A frame's state with its own covariance, to which the registration's is added."""
        covariance = covariance + self._inherited
        return Estimate(state.poses[0], state.weights, status, state.pivot_mm, covariance, self._unmodelled_mm)
