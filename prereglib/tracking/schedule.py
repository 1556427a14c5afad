"""When to make a keyframe. The work is spread over several frames, so that none of them is slow."""

from collections.abc import Iterator, Sequence
from itertools import islice

from prereglib.tracking.anchors import IN_VIEW
from prereglib.tracking.attempt import Attempt
from prereglib.tracking.eye import Eye
from prereglib.tracking.keyframes import Correction, Keyframes

_ASKING_FRAMES = 4
_RESTING_FRAMES = 16
_PATIENCE_FRAMES = 60


class KeyframeSchedule:
    def __init__(self, keyframes: Keyframes) -> None:
        self._keyframes = keyframes
        self._work: Iterator[Correction | None] = iter(())
        self._made = self._due = 0

    def advance(self, eyes: Sequence[Eye], attempt: Attempt, now: int) -> list[Correction | None]:
        """Do one part of the work on a keyframe, if there is any, and list what it gave."""
        if now >= self._due:
            self._due = now + _ASKING_FRAMES
            if self._is_wanted(attempt, waited=now - self._made > _PATIENCE_FRAMES):
                self._made, self._due = now, now + _RESTING_FRAMES
                self._work = self._keyframes.add(eyes, attempt.solution.state, now, steps=1)
        if done := list(islice(self._work, 1)):
            self._due = max(self._due, now + 2)  # A keyframe that a loss held up is finished before the next begins.
        return done

    def _is_wanted(self, attempt: Attempt, waited: bool) -> bool:
        """From a new viewpoint, or while patches are scarce.

        Smoke and tools are given time to clear, since errors made under them would stick, unless a loss is near.
        """
        if attempt.patches < IN_VIEW * (0.5 if waited else 0.35 if attempt.textured else 0):
            return True
        clear = attempt.patches >= (0.3 if waited else 0.65) * attempt.evidence.patches_sought
        return clear and self._keyframes.is_new_view(attempt.solution.state)
