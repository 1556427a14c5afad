"""Following one organ by the default method, and judging each frame's result."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from prereglib.fitting.fit import Estimate, Status
from prereglib.fitting.solver import Solution, State, solve
from prereglib.geometry.pose import transform
from prereglib.registration.annotation import BACKGROUND
from prereglib.registration.result import Registration
from prereglib.tracking.anchors import IN_VIEW
from prereglib.tracking.colours import ColourTable
from prereglib.tracking.eye import LEVELS, Eye
from prereglib.tracking.keyframes import Correction, Keyframes
from prereglib.tracking.motion import LOG_ERROR, Motion
from prereglib.tracking.organ import Organ, Sight
from prereglib.tracking.outlook import Evidence, Outlook
from prereglib.tracking.settings import TrackingSettings
from prereglib.tracking.start import refine_start

_DRIFT = 0.4
"""The size of breathing and prodding, as a share of the deformation between the CT and surgery."""
_UNMODELLED_MM = 0.3
_GOOD_RMS_MM = 5.0
"""The greatest expected error of a `good` result, so that an error of 10 mm is rare among them."""
_MIN_PATCHES = 12
_OUTLOOK_FRAMES = 8
_KEYFRAME_FRAMES = 10
_AROUND = np.array([[0, 0], [-3, 0], [3, 0], [0, -3], [0, 3]])


@dataclass(frozen=True, eq=False)
class _Attempt:
    solution: Solution
    evidence: Evidence
    agreeing: np.ndarray
    """Which of the anchors found lie where the solution puts them."""
    edges: int
    """How many edges do."""

    @property
    def patches(self) -> int:
        return int(np.count_nonzero(self.agreeing))

    @property
    def textured(self) -> bool:
        """Chance finds a few patches on any tissue, but in scattered places."""
        return self.patches >= max(_MIN_PATCHES, 0.06 * self.evidence.patches_sought, 0.5 * len(self.agreeing))

    @property
    def outlined(self) -> bool:
        return self.edges >= max(20, 0.4 * self.evidence.edges_sought)


class Follower:
    def __init__(
        self,
        organ: Organ,
        registration: Registration,
        table: ColourTable,
        look: Callable[[State], list[Sight]],
        settings: TrackingSettings,
        eyes: Sequence[Eye],
        time_s: float,
        camera_to_base: np.ndarray | None,
    ) -> None:
        self._organ, self._table, self._look = organ, table, look
        state, evidence = refine_start(organ, registration, table, look, eyes)
        drift_covariance = np.eye(len(state.weights)) * (1e-3 if settings.rigid else _DRIFT) ** 2
        self._keyframes = Keyframes(organ, table, state, evidence, drift_covariance)
        for _ in self._keyframes.add(eyes, state, look, now=0, steps=4):
            pass
        self._ambiguous = bool(registration.rivals)
        self._motion = Motion(self._keyframes.newest, drift_covariance, time_s, settings.motion_prior)
        self._work: Iterator[Correction | None] = iter(())
        self._now = self._keyframe_due = self._patches = 0
        self._calm = False
        self._last_pose = self._motion.state.poses[0]
        self._renew_outlook(self._motion.state)
        self.estimate = self.step(eyes, time_s, camera_to_base)

    def step(self, eyes: Sequence[Eye], time_s: float, camera_to_base: np.ndarray | None) -> Estimate:
        self._now += 1
        correction = next(self._work, None)
        if correction is not None:
            self._motion.correct(*correction, self._keyframes.resting_weights)
            self._last_pose, self._outlook_due = self._motion.state.poses[0], 0
        self._motion.predict(time_s, camera_to_base)
        attempt = self._search(eyes)
        self._patches = attempt.patches if attempt.textured else 0
        if attempt.textured or attempt.outlined:
            self.estimate = self._accept(eyes, attempt)
        else:
            self._calm = False
            self._motion.miss(self._last_pose)
            covariance = self._motion.covariance()
            if self._motion.carried:
                covariance[:6, :6] = np.diag((1.5 * LOG_ERROR) ** 2)
            self.estimate = self._estimate(covariance, "doubtful" if self._motion.carried else "lost")
        return self.estimate

    def _search(self, eyes: Sequence[Eye]) -> _Attempt:
        """Try ever wider searches: near the prediction, coarse to fine, then the whole picture."""
        if self._calm:
            attempt = self._attempt(eyes, 0)
            if attempt.textured and attempt.patches > 0.8 * self._patches:
                return attempt
        attempt = self._attempt(eyes, LEVELS - 1)
        if attempt.textured and attempt.patches > 0.5 * self._patches:
            return attempt
        pose = self._keyframes.relocate(eyes[0])
        if pose is not None:
            self._motion.restart(pose)
            relocated = self._attempt(eyes, LEVELS - 1)
            if relocated.textured and relocated.patches > attempt.patches:
                return relocated
        return attempt

    def _attempt(self, eyes: Sequence[Eye], top_level: int) -> _Attempt:
        state, prior = self._motion.state, self._motion.prior()
        if self._now >= self._outlook_due or not self._outlook.serves(state):
            self._renew_outlook(state)
        for level in range(top_level, 0, -1):
            state = solve(state, [prior, *self._outlook.search(eyes[:1], state, level).terms], 2).state
        evidence = self._outlook.search(eyes, state, 0)
        solution = solve(state, [prior, *evidence.terms], 2)
        agreeing = evidence.texture.agreeing(solution.state)
        edges = sum(np.count_nonzero(np.abs(edges.residuals(solution.state)) < 2) for edges in evidence.edges)
        return _Attempt(solution, evidence, agreeing, int(edges))

    def _accept(self, eyes: Sequence[Eye], attempt: _Attempt) -> Estimate:
        predicted, state = self._motion.state, attempt.solution.state
        surprise_mm, (_, _, depth_mm) = (
            np.array([predicted.poses[0] - state.poses[0], state.poses[0]])[:, :3] @ self._focus
        )
        self._calm = (
            attempt.textured and np.hypot(*surprise_mm[:2]) * eyes[0].camera.focal_px < 1.5 * eyes[0].step * depth_mm
        )
        self._motion.update(attempt.solution)
        self._last_pose = state.poses[0]
        self._keyframes.anchors.last_found[attempt.evidence.texture.slots[attempt.agreeing]] = self._now

        covariance = attempt.solution.covariance
        # On an organ with texture, an outline alone may be a wrong pose that looks alike.
        confirmed = attempt.textured or attempt.evidence.patches_sought < 2 * _MIN_PATCHES
        precise = np.vdot(covariance + self._registration_covariance, self._error_form) < _GOOD_RMS_MM**2
        if confirmed and self._now + 1 == self._outlook_due:
            self._learn_colours(eyes[0], attempt)
        if confirmed and self._now >= self._keyframe_due and self._wants_keyframe(attempt):
            self._keyframe_due = self._now + _KEYFRAME_FRAMES
            self._work = self._keyframes.add(eyes, state, self._look, self._now, steps=2)
        return self._estimate(covariance, "good" if confirmed and precise and not self._ambiguous else "doubtful")

    def _wants_keyframe(self, attempt: _Attempt) -> bool:
        """From a new viewpoint, or now and then while patches are scarce. Never on thin evidence, which would stick."""
        sought = attempt.evidence.patches_sought
        if attempt.patches < 0.3 * sought and not attempt.outlined:
            return False
        self._keyframe_due = self._now + 3
        scarce = attempt.patches < IN_VIEW / 3 and self._now % (3 * _KEYFRAME_FRAMES) < 3
        return scarce or self._keyframes.is_new_view(attempt.solution.state)

    def _estimate(self, covariance: np.ndarray, status: Status) -> Estimate:
        state = self._motion.state
        covariance = covariance + self._registration_covariance
        return Estimate(state.poses[0], state.weights, status, state.pivot_mm, covariance, _UNMODELLED_MM)

    def _renew_outlook(self, state: State) -> None:
        self._outlook = Outlook(self._organ, self._look(state), self._keyframes.anchors, self._table, state)
        self._outlook_due = self._now + _OUTLOOK_FRAMES
        turn = np.eye(state.size)
        turn[:3, :3] = turn[3:6, 3:6] = state.poses[0][:3, :3] @ self._keyframes.newest.poses[0][:3, :3].T
        self._registration_covariance = turn @ self._keyframes.covariance @ turn.T
        # The status speaks for the part in view.
        watched = self._outlook.tissue[::12] or self._organ.vertices[::100]
        self._focus = np.append(watched.mean_mm.mean(axis=0), 1)
        estimate = Estimate(state.poses[0], state.weights, "good", state.pivot_mm, turn)
        jacobian = estimate.jacobian(watched).reshape(-1, state.size)
        self._error_form = jacobian.T @ jacobian / len(watched)

    def _learn_colours(self, eye: Eye, attempt: _Attempt) -> None:
        """Only pixels of recognised patches teach the organ's colours, so no occluder can."""
        seen, anchors, state = attempt.evidence.sightings[0], self._keyframes.anchors, attempt.solution.state
        slots = self._outlook.slots[seen.which]
        agreeing, labels = anchors.last_found[slots] == self._now, anchors.labels[slots]
        for index, label in enumerate(self._organ.labels):
            self._table.learn(label, eye.colours(seen.pixels[agreeing & (labels == index), None] + _AROUND * eye.step))
        boundary = self._outlook.boundaries[0]
        pixels = eye.camera.project(transform(state.poses[0], boundary.tissue.at(state.weights)))
        beyond_px = pixels + boundary.normals_px * np.arange(4, 16, 2)[:, None, None] * eye.step
        colours = eye.colours(beyond_px[:, boundary.outer])
        self._table.learn(BACKGROUND, colours[self._table.probability(colours, self._table.bits([BACKGROUND])) > 0.2])
