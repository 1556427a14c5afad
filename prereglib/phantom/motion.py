"""How the organs and the scope move. The stage is the frame of the scope at rest: x right, y down, z forward."""

from dataclasses import dataclass

import numpy as np

from prereglib.catalog.deformation import TissuePoints
from prereglib.geometry.pose import invert, make_pose, nudge
from prereglib.phantom.anatomy import Organ
from prereglib.phantom.deformation import push, random_deformation
from prereglib.phantom.settings import PhantomSettings
from prereglib.phantom.solid import unit

_DENT_MM, _DENT_WIDTH_MM = 3.0, 8.0
_PROD_PERIOD_S, _SWING_PERIOD_S = 2.8, 6.0


def _ease(value: float) -> float:
    """From 0 to 1 without a jolt, as the value goes from 0 to 1."""
    return float(np.sin(np.pi / 2 * np.clip(value, 0, 1)) ** 2)


@dataclass(frozen=True, eq=False)
class Sway:
    """A smooth wander in six degrees of freedom that starts from zero."""

    amplitudes: np.ndarray
    periods_s: np.ndarray

    @classmethod
    def random(cls, rng: np.random.Generator, turn_deg: float, shift_mm: float) -> "Sway":
        amplitudes = np.repeat([np.radians(turn_deg), shift_mm], 3) * rng.uniform(0.6, 1, 6) * rng.choice([-1, 1], 6)
        return cls(amplitudes, rng.uniform(3.5, 7, 6))

    def step(self, time_s: float) -> np.ndarray:
        return self.amplitudes * np.sin(2 * np.pi * time_s / self.periods_s)


class OrganMotion:
    """A lasting deformation, with breathing and a tool's dent on top, and a rigid drift."""

    def __init__(
        self, organ: Organ, ct_to_stage: np.ndarray, rms_mm: float, prodded: bool, rng: np.random.Generator
    ) -> None:
        self.rest_to_stage, self._centre_mm = ct_to_stage, organ.solid.centre_mm
        surface = organ.surface
        self._lasting = random_deformation(surface.vertices_mm, rng, rms_mm)
        self._breathing = random_deformation(surface.vertices_mm, rng, 0.3 * rms_mm)
        self._breath_s, self._drift = rng.uniform(3.4, 4.4), Sway.random(rng, 2.0, 1.5)
        aim_mm = organ.solid.surface_mm(ct_to_stage[:3, :3].T @ np.array([0.5, 0.3, -0.8]))
        vertex = np.linalg.norm(surface.vertices_mm - aim_mm, axis=1).argmin()
        self.contact_mm, self.contact_normal = surface.vertices_mm[vertex], unit(surface.vertex_normals[vertex])
        """Where the tool presses, in the CT's frame."""
        self._dent = push(self.contact_mm, -self.contact_normal * _DENT_MM * (prodded and rms_mm > 0), _DENT_WIDTH_MM)

    def embed(self, points_mm: np.ndarray) -> TissuePoints:
        modes_mm = np.dstack([self._breathing(points_mm), self._dent(points_mm)]).astype(np.float32)
        return TissuePoints(points_mm + self._lasting(points_mm), modes_mm)

    def weights(self, time_s: float) -> np.ndarray:
        """How deep the breath and the dent are, each from 0 to 1."""
        return np.array([np.sin(np.pi * time_s / self._breath_s) ** 2, _ease((self._approach(time_s) - 0.6) / 0.4)])

    def tool_gap_mm(self, time_s: float) -> float:
        """How far the tool's tip is from the tissue."""
        return 26 * (1 - _ease(self._approach(time_s) / 0.6))

    def ct_to_stage(self, time_s: float) -> np.ndarray:
        step = self._drift.step(time_s)
        step[3:] -= 5 * self.weights(time_s)[0] * self.rest_to_stage[:3, 2]  # Breathing in pushes towards the feet.
        return nudge(self.rest_to_stage, step, self._centre_mm)

    @staticmethod
    def _approach(time_s: float) -> float:
        return 1 - abs(2 * (time_s / _PROD_PERIOD_S % 1) - 1)


class ScopeMotion:
    """A hand-held wander around the organ. Stills are taken from either side in turn."""

    def __init__(self, settings: PhantomSettings, distance_mm: float, rng: np.random.Generator) -> None:
        self._settings, self._pivot_mm = settings, np.array([0, 0, distance_mm])
        self._wander, self._tremor = Sway.random(rng, 7, 0.07 * distance_mm), Sway.random(rng, 0.15, 0.25)

    def stage_to_camera(self, frame: int, time_s: float) -> np.ndarray:
        if self._settings.stills:
            around = 2.4 * frame
            step = np.array([0.15 * np.sin(around), 0.35 * np.cos(around), 0, 0, 0, 0]) * (frame > 0)
        else:
            step = self._wander.step(time_s) + self._tremor.step(7 * time_s)
        pose = nudge(np.eye(4), step, self._pivot_mm)
        if self._settings.scene != "away":
            return pose
        phase_s = time_s % _SWING_PERIOD_S
        yaw = np.radians(68) * (_ease((phase_s - 0.7) / 0.6) - _ease((phase_s - 1.7) / 0.6))
        return invert(make_pose(np.array([0, yaw, 0]), np.zeros(3))) @ pose
