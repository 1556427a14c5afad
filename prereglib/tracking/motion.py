"""Where an organ should be in the next frame: a Kalman filter, helped by the robot's camera poses."""

import numpy as np

from prereglib.fitting.priors import GaussianPrior
from prereglib.fitting.solver import Solution, State, inverse
from prereglib.geometry.pose import invert, nudge, step_between
from prereglib.tracking.robot import LOG_ERROR, PlaceInBase

_SPEED = np.repeat([0.3, 30.0], 3)
"""Standard deviations of an unknown velocity, in rad/s and mm/s."""
_ACCELERATION = np.repeat([3.0, 300.0], 3)
_PUSH = np.kron([[1 / 4, 1 / 2], [1 / 2, 1]], np.diag(_ACCELERATION**2))
_PUSH_POWERS = np.kron([[4, 3], [3, 2]], np.ones((6, 6), int))
"""An unknown acceleration adds `_PUSH` times these powers of the elapsed time to the covariance."""
_STILL = 1e-8 * np.eye(12)
_UNKNOWN = np.repeat([0.3, 30.0], 3)
"""Standard deviations of a pose that nothing predicts."""
MEASURED_WEIGHTS = 20
"""About how many of the weights one frame determines."""
_LEARNING = 0.015
_NOVEL, _HABIT = 0.7, 0.5
"""The weights' covariance blends the catalog's with that of the shapes seen lately. What is left in view under a
tool then moves the rest of the organ as it did in earlier breaths."""
_RELAXATION_S = 1.0
"""How long a passing deformation, such as a breath or a tool's dent, lasts."""


class Motion:
    """The pose has constant velocity. The weights wander about their resting values and return to them."""

    def __init__(self, state: State, drift_size: float, time_s: float, predictive: bool) -> None:
        self.state = state
        self.resting_weights = state.weights
        self._drift = drift_size**2 * np.eye(len(state.weights))
        self._habit = self._drift.copy()
        self._predictive = predictive
        self._time_s = time_s
        self._last_seen = state.poses[0]
        self._weights_covariance = self._drift / 100
        self._velocity = np.zeros(6)
        self._covariance = np.diag(np.r_[np.zeros(6), _SPEED**2])
        self._place: PlaceInBase | None = None
        self._elapsed_s = 0.0
        self._camera_to_base: np.ndarray | None = None

    @property
    def carried(self) -> bool:
        """Whether the robot's log places the organ in this frame."""
        return self._camera_to_base is not None and self._place is not None

    @property
    def drift(self) -> float:
        """How far the shape now is from its rest, as a share of the usual."""
        offset = self.state.weights - self.resting_weights
        return float(np.sqrt(offset @ offset / MEASURED_WEIGHTS / self._drift[0, 0]))

    def predict(self, time_s: float, camera_to_base: np.ndarray | None) -> None:
        """Move `state` on to the next frame, which may be an earlier one."""
        self._elapsed_s = elapsed_s = time_s - self._time_s
        self._time_s = time_s
        moving_s = min(max(elapsed_s, -0.3), 0.3)  # Beyond this, a velocity says nothing.
        pivot_mm, covariance = self.state.pivot_mm, self._covariance
        covariance[:6] += moving_s * covariance[6:]
        covariance[:, :6] += moving_s * covariance[:, 6:]
        covariance += _PUSH * moving_s**_PUSH_POWERS + _STILL
        pose = nudge(self.state.poses[0], self._velocity * moving_s, pivot_mm)
        if not self._predictive:
            self.restart(self.state.poses[0])
            pose = self.state.poses[0]
        elif camera_to_base is not None and self._place is not None:
            # The log is noisier than the filter in slow motion, and knows better in a swing.
            logged = self._place.ct_to_camera(camera_to_base)
            if (np.abs(step_between(pose, logged, pivot_mm)) > LOG_ERROR).any():
                self.restart(pose := logged, LOG_ERROR)
        self._camera_to_base = camera_to_base if self._predictive else None
        kept = np.exp(-max(abs(elapsed_s), 1e-3) / _RELAXATION_S)
        self._weights_covariance = kept**2 * self._weights_covariance + (1 - kept**2) * (
            _NOVEL * self._drift + _HABIT * self._habit
        )
        self.state = State((pose,), self.resting_weights + kept * (self.state.weights - self.resting_weights), pivot_mm)

    def prior(self) -> GaussianPrior:
        return GaussianPrior(self.state.poses[0], inverse(self.covariance()), self.state.weights)

    def covariance(self) -> np.ndarray:
        """Of the pose and the weights."""
        covariance = np.zeros((self.state.size, self.state.size))
        covariance[:6, :6], covariance[6:, 6:] = self._covariance[:6, :6], self._weights_covariance
        return covariance

    def update(self, solution: Solution) -> None:
        """Take in a fit that included `prior`."""
        gain = self._covariance[:, :6] @ inverse(self._covariance[:6, :6])
        self._velocity += gain[6:] @ step_between(self.state.poses[0], solution.state.poses[0], self.state.pivot_mm)
        covariance = self._covariance + gain @ (solution.covariance[:6, :6] - self._covariance[:6, :6]) @ gain.T
        self._covariance = (covariance + covariance.T) / 2
        self._weights_covariance = solution.covariance[6:, 6:]
        drift = solution.state.weights - self.resting_weights
        self._habit += _LEARNING * (np.outer(drift, drift) - self._habit)
        self.state, self._last_seen = solution.state, solution.state.poses[0]
        if self._camera_to_base is not None:
            ct_to_base = self._camera_to_base @ self.state.poses[0]
            self._place = self._place or PlaceInBase(ct_to_base, self.state.pivot_mm)
            self._place.seen(ct_to_base)

    def miss(self) -> None:
        """The organ was not found: leave it where the log puts it, or else where it was last seen."""
        if self._camera_to_base is None or self._place is None:
            self.restart(self._last_seen)
        else:
            self._place.unseen(self._elapsed_s)
            self.restart(self._place.ct_to_camera(self._camera_to_base), LOG_ERROR)

    def restart(self, pose: np.ndarray, error: np.ndarray = _UNKNOWN) -> None:
        """Jump to a rough pose, with no known velocity."""
        self.state = State((pose,), self.state.weights, self.state.pivot_mm)
        self._velocity = np.zeros(6)
        self._covariance = np.diag(np.r_[error, 10 * _SPEED] ** 2)

    def correct(self, before: State, after: State, resting_weights: np.ndarray) -> None:
        """Apply the change that a recent keyframe underwent."""
        change = invert(before.poses[0]) @ after.poses[0]
        weights = self.state.weights + after.weights - before.weights
        self.state = State((self.state.poses[0] @ change,), weights, self.state.pivot_mm)
        self.resting_weights, self._last_seen = resting_weights, self._last_seen @ change
        if self._place is not None:
            self._place.correct(change)
