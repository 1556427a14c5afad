"""Following one organ by the default method, and judging each frame's result."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np

from prereglib.fitting.fit import Estimate, Status
from prereglib.fitting.solver import State
from prereglib.registration.result import Registration
from prereglib.tracking.anchors import IN_VIEW
from prereglib.tracking.attempt import Attempt, attempt_from
from prereglib.tracking.colours import ColourTable
from prereglib.tracking.eye import LEVELS, Eye
from prereglib.tracking.keyframes import Correction, Keyframes
from prereglib.tracking.motion import Motion
from prereglib.tracking.organ import Organ, Sight
from prereglib.tracking.outlook import Outlook
from prereglib.tracking.settings import TrackingSettings
from prereglib.tracking.start import is_redeemable, is_undeformed, refine_start

_DRIFT = 0.3
"""The size of breathing and prodding, as a share of the deformation between the CT and surgery."""
_UNMODELLED_MM = 0.25
_SIZE_ERROR_MM = 0.6
_GOOD_RMS_MM = 5.0
"""The greatest expected error of a `good` result, so that an error of 10 mm is rare among them."""
_OUTLOOK_FRAMES = 20
_LEARNING_FRAMES = 10
_KEYFRAME_FRAMES = 16
_PATIENCE_FRAMES = 60


class PatchFollower:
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
        self._organ, self._table, self._look, self._registration = organ, table, look, registration
        state, evidence = refine_start(organ, registration, table, look, eyes)
        drift_size = 1e-3 if settings.rigid else _DRIFT
        self._keyframes = Keyframes(organ, table, state, evidence, drift_size)
        for _ in self._keyframes.add(eyes, state, look, now=0, steps=4):
            pass
        self._motion = Motion(self._keyframes.first, drift_size, time_s, settings.motion_prior)
        self._work: Iterator[Correction | None] = iter(())
        self._now = self._colours_due = self._keyframe_made = self._keyframe_due = self._patches = 0
        self._calm, self._clear, self._monocular = False, False, len(eyes) == 1
        self._trusted = registration.estimates[0].status == "good"
        self._redeemable = is_redeemable(registration, len(eyes))
        self._renew_outlook(self._motion.state)
        self.estimate = self.step(eyes, time_s, camera_to_base)
        if self.estimate.status == "lost":  # The user's marks place it, though nothing in the picture can be followed.
            self.estimate = registration.estimates[0]

    def step(self, eyes: Sequence[Eye], time_s: float, camera_to_base: np.ndarray | None) -> Estimate:
        self._now += 1
        self._motion.predict(time_s, camera_to_base)
        attempt, relocated = self._search(eyes)
        self._patches = attempt.patches if attempt.textured else 0
        self._calm = attempt.textured and self._was_predicted(eyes[0], attempt.solution.state)
        self._clear = self._trusted and self._patches > 0.6 * IN_VIEW
        if not (attempt.textured or attempt.outlined):
            self._motion.miss()
            self.estimate = self._estimate(self._motion.covariance(), "doubtful" if self._motion.carried else "lost")
            return self.estimate
        self._motion.update(attempt.solution)
        self.estimate = self._estimate(attempt.solution.covariance, self._status(attempt))
        if attempt.confirmed and not relocated:
            self._learn(eyes, attempt)
        return self.estimate

    def _search(self, eyes: Sequence[Eye]) -> tuple[Attempt, bool]:
        """Try ever wider searches: near the prediction, coarse to fine, then the whole picture, which is flagged."""
        if self._calm:
            attempt = self._attempt(eyes, 0)
            if attempt.textured and attempt.patches > 0.8 * self._patches:
                return attempt, False
        attempt = self._attempt(eyes, LEVELS - 1)
        if (attempt.textured and attempt.patches > 0.5 * self._patches) or (attempt.outlined and attempt.confirmed):
            return attempt, False
        if self._motion.carried and not attempt.evidence.patches_sought and self._now % 5:
            return attempt, False  # The log puts it out of view, and is checked only now and then.
        pose = self._keyframes.relocate(eyes[0], self._now)
        if pose is not None:
            self._motion.restart(pose)
            relocated = self._attempt(eyes, LEVELS - 1)
            if relocated.textured and relocated.patches > attempt.patches:
                return relocated, True
        return attempt, pose is not None

    def _attempt(self, eyes: Sequence[Eye], top_level: int) -> Attempt:
        if self._now >= self._outlook_due or not self._outlook.serves(self._motion.state):
            self._renew_outlook(self._motion.state)
        # Beside many patches one outline is enough, and in a clear view it can wait for the next keyframe.
        outlines = 0 if self._clear and not top_level else 1 if self._patches > IN_VIEW / 2 else len(eyes)
        return attempt_from(self._motion, self._outlook, eyes, top_level, outlines)

    def _was_predicted(self, eye: Eye, state: State) -> bool:
        """Whether the finest level alone would have reached from the prediction to the result."""
        found_mm = state.poses[0] @ self._focus
        across_mm, down_mm = (self._motion.state.poses[0] @ self._focus - found_mm)[:2]
        return bool(np.hypot(across_mm, down_mm) * eye.camera.focal_px < 1.5 * eye.step * found_mm[2])

    def _status(self, attempt: Attempt) -> Status:
        # Patches follow a wrong registration as well as a right one, so only the outline can clear a doubt about it.
        self._trusted = self._trusted or (self._redeemable and attempt.outlined)
        square_mm2 = np.vdot(attempt.solution.covariance + self._registration_covariance, self._error_form)
        return "good" if self._trusted and attempt.confirmed and square_mm2 < _GOOD_RMS_MM**2 else "doubtful"

    def _estimate(self, covariance: np.ndarray, status: Status) -> Estimate:
        state = self._motion.state
        covariance = covariance + self._registration_covariance
        return Estimate(state.poses[0], state.weights, status, state.pivot_mm, covariance, _UNMODELLED_MM)

    def _learn(self, eyes: Sequence[Eye], attempt: Attempt) -> None:
        """Adapt the colours, and do one part of the work on a keyframe."""
        self._keyframes.anchors.last_found[attempt.evidence.texture.slots[attempt.agreeing]] = self._now
        if self._now >= self._colours_due:
            self._colours_due = self._now + _LEARNING_FRAMES
            self._outlook.learn_colours(eyes[0], attempt.evidence, attempt.solution.state, self._now)
        if self._now >= self._keyframe_due:
            self._keyframe_due = self._now + 4
            if self._wants_keyframe(attempt):
                self._keyframe_made, self._keyframe_due = self._now, self._now + _KEYFRAME_FRAMES
                self._work = self._keyframes.add(eyes, attempt.solution.state, self._look, self._now, steps=1)
        for correction in islice(self._work, 1):
            if correction is not None:
                self._motion.correct(*correction, self._keyframes.first.weights)
            self._keyframe_due = max(self._keyframe_due, self._now + 2)
            self._renew_outlook(self._motion.state)

    def _wants_keyframe(self, attempt: Attempt) -> bool:
        """From a new viewpoint, or while patches are scarce.

        Smoke and tools are given time to clear, since errors made under them would stick, unless a loss is near.
        """
        waited = self._now - self._keyframe_made > _PATIENCE_FRAMES
        if attempt.patches < IN_VIEW * (0.5 if waited else 0.35 if attempt.textured else 0):
            return True
        clear = attempt.patches >= (0.3 if waited else 0.65) * attempt.evidence.patches_sought
        return clear and self._keyframes.is_new_view(attempt.solution.state)

    def _renew_outlook(self, state: State) -> None:
        self._outlook = Outlook(
            self._organ, self._look(state), self._keyframes.anchors, self._table, state, sparse=True
        )
        self._outlook_due = self._now + _OUTLOOK_FRAMES
        self._outlook.boundary(0)  # Found now, so that the next frame is a quick one.
        turn = np.eye(state.size)
        turn[:3, :3] = turn[3:6, 3:6] = state.poses[0][:3, :3] @ self._keyframes.first.poses[0][:3, :3].T
        rigid = is_undeformed(self._registration)  # Its own covariance allows for the deformation that it leaves out.
        covariance = self._registration.estimates[0].covariance if rigid else self._keyframes.covariance
        self._registration_covariance = turn @ covariance @ turn.T
        # The status speaks for the part in view.
        in_view = self._outlook.tissue[::12] or self._organ.vertices[::100]
        self._focus = np.append(in_view.mean_mm.mean(axis=0), 1)
        if self._monocular:  # One eye takes its distance from the organ's size, which the CT gives imperfectly.
            along_mm = (state.poses[0] @ self._focus)[:3] * _SIZE_ERROR_MM / self._organ.model.surface.radius_mm
            self._registration_covariance[3:6, 3:6] += np.outer(along_mm, along_mm)
        estimate = Estimate(state.poses[0], state.weights, "good", state.pivot_mm, turn)
        jacobian = estimate.jacobian(in_view).reshape(-1, state.size)
        self._error_form = jacobian.T @ jacobian / len(in_view)
