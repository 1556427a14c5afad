"""Following one organ by the default method."""

from collections.abc import Sequence

import numpy as np

from prereglib.fitting.fit import Estimate
from prereglib.fitting.solver import State
from prereglib.registration.result import Registration
from prereglib.tracking.anchors import IN_VIEW
from prereglib.tracking.attempt import Attempt, attempt_from
from prereglib.tracking.colours import ColourTable
from prereglib.tracking.eye import LEVELS, Eye
from prereglib.tracking.keyframes import Keyframes
from prereglib.tracking.motion import Motion
from prereglib.tracking.organ import Organ
from prereglib.tracking.outlook import Outlook
from prereglib.tracking.schedule import KeyframeSchedule
from prereglib.tracking.settings import TrackingSettings
from prereglib.tracking.start import refine_start
from prereglib.tracking.trust import Trust

_DRIFT = 0.3
"""The size of breathing and prodding, as a share of the deformation between the CT and surgery."""
_OUTLOOK_FRAMES = 20
_LEARNING_FRAMES = 10


class PatchFollower:
    def __init__(
        self,
        organ: Organ,
        registration: Registration,
        table: ColourTable,
        settings: TrackingSettings,
        eyes: Sequence[Eye],
        time_s: float,
        camera_to_base: np.ndarray | None,
    ) -> None:
        self._organ, self._table = organ, table
        state, evidence = refine_start(organ, registration, table, eyes)
        drift_size = 1e-3 if settings.rigid else _DRIFT
        self._keyframes = Keyframes(organ, table, state, evidence, drift_size)
        list(self._keyframes.add(eyes, state, now=0, steps=4))
        self._schedule = KeyframeSchedule(self._keyframes)
        self._trust = Trust(organ, registration, self._keyframes, len(eyes))
        self._motion = Motion(self._keyframes.first, drift_size, time_s, settings.motion_prior)
        self._now = 0
        """The count of frames so far."""
        self._patches, self._calm = 0, False
        """How many patches held in the last frame, and whether they lay close to their predictions."""
        self._renew_outlook()
        self.estimate = self.step(eyes, time_s, camera_to_base)
        if self.estimate.status == "lost":  # The user's marks place it, though nothing in the picture can be followed.
            self.estimate = registration.estimates[0]

    def step(self, eyes: Sequence[Eye], time_s: float, camera_to_base: np.ndarray | None) -> Estimate:
        self._now += 1
        motion = self._motion
        motion.predict(time_s, camera_to_base)
        attempt, relocated = self._search(eyes)
        self._patches = attempt.patches if attempt.textured else 0
        self._calm = attempt.textured and self._was_predicted(eyes[0], attempt.solution.state)
        if attempt.textured or attempt.outlined:
            motion.update(attempt.solution)
            self.estimate = self._trust.judge(attempt)
            if attempt.confirmed and not relocated:
                self._learn(eyes, attempt)
        else:
            motion.miss()
            self.estimate = self._trust.estimate(
                motion.state, motion.covariance(), "doubtful" if motion.carried else "lost"
            )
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
            self._renew_outlook()
        # Beside many patches one outline is enough, and in a clear view it can wait for the next keyframe.
        clear = self._trust.registered and self._patches > 0.6 * IN_VIEW and top_level == 0
        outlines = 0 if clear else 1 if self._patches > IN_VIEW / 2 else len(eyes)
        return attempt_from(self._motion, self._outlook, eyes, top_level, outlines)

    def _was_predicted(self, eye: Eye, state: State) -> bool:
        """Whether the finest level alone would have reached from the prediction to the result."""
        found_mm = state.poses[0] @ self._focus
        across_mm, down_mm = (self._motion.state.poses[0] @ self._focus - found_mm)[:2]
        return bool(np.hypot(across_mm, down_mm) * eye.camera.focal_px < 1.5 * eye.step * found_mm[2])

    def _learn(self, eyes: Sequence[Eye], attempt: Attempt) -> None:
        """Note which patches held, adapt the colours, and work on a keyframe."""
        self._keyframes.anchors.last_found[attempt.evidence.texture.slots[attempt.agreeing]] = self._now
        if self._now % _LEARNING_FRAMES == 1:
            self._outlook.learn_colours(eyes[0], attempt.evidence, attempt.solution.state, self._now)
        for correction in self._schedule.advance(eyes, attempt, self._now):
            if correction is not None:
                self._motion.correct(*correction, self._keyframes.first.weights)
            self._renew_outlook()

    def _renew_outlook(self) -> None:
        organ, state = self._organ, self._motion.state
        self._outlook = Outlook(organ, organ.look(state), self._keyframes.anchors, self._table, state, sparse=True)
        self._outlook_due = self._now + _OUTLOOK_FRAMES
        in_view = self._outlook.tissue[::12] or organ.vertices[::100]
        self._focus = np.append(in_view.mean_mm.mean(axis=0), 1)
        self._trust.turn_to(state, in_view)
