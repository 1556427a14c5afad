"""Nosrati's tracker as published (equations 1 to 8): the forest on every pixel of a band around each level set."""

from collections.abc import Sequence

import numpy as np

from prereglib.fitting.fit import Estimate
from prereglib.fitting.matches import Matches
from prereglib.fitting.priors import ShapePrior
from prereglib.fitting.solver import State, solve, state_of
from prereglib.geometry.pose import transform
from prereglib.registration.result import Registration
from prereglib.tracking.boundaries import Boundary, Projection, find_boundary, project
from prereglib.tracking.colours import ColourTable
from prereglib.tracking.eye import Eye
from prereglib.tracking.forest import Forest, pixel_features
from prereglib.tracking.motion import Motion
from prereglib.tracking.organ import Organ
from prereglib.tracking.settings import TrackingSettings

_BAND = np.linspace(-5.5, 5.5, 12)
"""The band's pixels along each normal, in steps. The level set φ is their distance from the outline, inwards."""
_STEPS = (4.0, 2.0, 1.0)
"""Coarse to fine, in pixels of the finest grey level."""
_SIGMA = 10.0
"""Of the residual e, which the paper leaves open. It is large because neighbouring pixels err together."""
_UNMODELLED_MM = 2.0


class LevelSetFollower:
    """The method cannot check its depth, so its result is `doubtful` at best."""

    def __init__(
        self,
        organ: Organ,
        registration: Registration,
        table: ColourTable,
        settings: TrackingSettings,
        forest: Forest,
        time_s: float,
    ) -> None:
        self._organ, self._table, self._forest = organ, table, forest
        self.estimate = registration.estimates[0]
        drift_size = 1e-3 if settings.rigid else 1.0
        self._motion = Motion(state_of(self.estimate), drift_size, time_s, settings.motion_prior)

    def step(self, eyes: Sequence[Eye], time_s: float, camera_to_base: np.ndarray | None) -> Estimate:
        self._motion.predict(time_s, camera_to_base)
        state, prior = self._motion.state, self._motion.prior()
        boundaries = [find_boundary(self._organ, sight, self._table, sparse=True) for sight in self._organ.look(state)]
        for step in _STEPS:
            bands = [
                self._band(eye, boundary, _seen(eye, boundary, state), step * eye.step)
                for eye, boundary in zip(eyes, boundaries, strict=True)
            ]
            solution = solve(state, [prior, ShapePrior(0.1), *bands], 1)
            state = solution.state
        self._motion.update(solution)
        edges = boundaries[0].matches(eyes[0], self._table, _seen(eyes[0], boundaries[0], state), eyes[0].step)
        outlined = len(edges) > 0.2 * max(len(boundaries[0].tissue), 50)
        self.estimate = solution.estimate(0, "doubtful" if outlined else "lost", _UNMODELLED_MM)
        return self.estimate

    def _band(self, eye: Eye, boundary: Boundary, seen: Projection, step_px: float) -> Matches:
        pixels = (seen.pixels[:, None] + boundary.normals_px[:, None] * _BAND[:, None] * step_px).reshape(-1, 2)
        labels = self._forest.probabilities(pixel_features(eye.picture, pixels))
        inner = boundary.sides[:, :1] >> np.arange(labels.shape[1]) & 1
        labels = labels.reshape(len(inner), len(_BAND), labels.shape[1])
        inside = np.einsum("nbl,nl->nb", labels, inner).clip(0.05, 0.95)
        foreground, background = -np.log(inside), -np.log(1 - inside)
        heaviside = 1 / (1 + np.exp(_BAND))
        shown = eye.shows(pixels).reshape(inside.shape)
        residuals = -foreground * heaviside + background * (1 - heaviside)  # Equation 1.
        slopes = -(foreground + background) * heaviside * (1 - heaviside) / step_px * shown  # Equation 6.
        # The pixels on one normal share the rest of their Jacobian, so they sum to one row of equation 5.
        information = np.square(slopes).sum(axis=1)
        kept = np.flatnonzero(information > 0)
        shifts_px = -(slopes * residuals).sum(axis=1)[kept] / information[kept]
        return boundary.shifted(kept, seen, shifts_px, _SIGMA / np.sqrt(information[kept]), (np.inf, np.inf))


def _seen(eye: Eye, boundary: Boundary, state: State) -> Projection:
    return project(eye.camera, transform(eye.camera.left_to_eye @ state.poses[0], boundary.tissue.at(state.weights)))
