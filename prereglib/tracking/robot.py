"""An organ's place in the robot's frame, from which the logged camera pose predicts it, seen or not."""

import numpy as np

from prereglib.geometry.pose import invert, nudge, step_between

LOG_ERROR = np.repeat([0.02, 3.0], 3)
"""Standard deviations of a pose carried by the log: its kinematics, the hand-eye transform, and breathing."""
_PHASE_S = 0.5
_MEMORY_FRAMES = 300
_EVERY = 5
"""Frames between samples for the means, which change slowly."""


class PlaceInBase:
    def __init__(self, ct_to_base: np.ndarray, pivot_mm: np.ndarray) -> None:
        self._latest = self._recent = self._usual = ct_to_base
        self._pivot_mm = pivot_mm
        self._count = 0

    def ct_to_camera(self, camera_to_base: np.ndarray) -> np.ndarray:
        return invert(camera_to_base) @ self._latest

    def seen(self, ct_to_base: np.ndarray) -> None:
        self._latest, self._count = ct_to_base, self._count + 1
        if self._count % _EVERY == 0:
            samples = self._count // _EVERY + 1
            self._usual = self._towards(self._usual, ct_to_base, 1 / min(samples, _MEMORY_FRAMES / _EVERY))
            self._recent = self._towards(self._recent, ct_to_base, max(1 / samples, 0.4))

    def unseen(self, elapsed_s: float) -> None:
        """The last sighting, made in mid-swing, is not to be relied on. As the breath's phase is forgotten, the best
        guess goes from the organ's recent place to its mean place."""
        self._latest = self._recent = self._towards(self._recent, self._usual, 1 - np.exp(-abs(elapsed_s) / _PHASE_S))

    def correct(self, change: np.ndarray) -> None:
        """Apply a change of registration, given in the CT's frame."""
        self._latest, self._recent, self._usual = self._latest @ change, self._recent @ change, self._usual @ change

    def _towards(self, start: np.ndarray, end: np.ndarray, share: float) -> np.ndarray:
        return nudge(start, share * step_between(start, end, self._pivot_mm), self._pivot_mm)
