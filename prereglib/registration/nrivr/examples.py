"""Training examples: contours of the prior set, spoilt as a real picture spoils them."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from prereglib.registration.nrivr.frames import Frames, Views, facing
from prereglib.registration.nrivr.prior_set import POINTS, PriorSet

_AIM = 0.18
"""The standard deviation of the organ's centre off the optical axis, in radians."""
_UNGUIDED_SHARE = 0.25
_FRAME_ERROR = np.array([0.1, 0.1, 0.1, 0.06])
"""A typical error of the first pass, in the terms of `Frames.disturbed`."""
_PLACES = (np.arange(POINTS) / POINTS).astype(np.float32)
_WAVES = np.array([wave(2 * np.pi * k * _PLACES) / k**0.7 for k in range(2, 26) for wave in (np.sin, np.cos)])


@dataclass(frozen=True, eq=False)
class Examples:
    rays: np.ndarray
    """(B, 240, 3)."""
    joined: np.ndarray
    """(B, 240) bool."""
    views: Views
    frames: Frames
    importance: np.ndarray
    """(B,): the weight in the loss. An example that allows a precise answer counts for more."""


def draw_examples(
    prior: PriorSet, count: int, roll_deg: float, rng: np.random.Generator, whole_share: float = 0.35
) -> Examples:
    """Contours seen with a random roll and aim. Most are also cut by the picture's edge, occluded and noisy."""
    chosen = rng.integers(len(prior.rays), size=count)
    spoilt = rng.random(count) > whole_share
    rolls = Rotation.from_rotvec(np.outer(rng.uniform(-roll_deg, roll_deg, count), (0, 0, 1)), degrees=True)
    aims = facing(np.column_stack([rng.normal(0, _AIM, (count, 2)), np.ones(count)]))
    turns = aims @ rolls.as_matrix()
    views = Views(turns @ prior.views.rotations[chosen], (turns @ prior.views.centres[chosen, :, None])[:, :, 0])
    rays = turns.astype(np.float32) @ prior.rays[chosen].transpose(0, 2, 1)
    kept = np.ones((count, POINTS), bool)
    rays[spoilt], kept[spoilt] = _spoil(rays[spoilt], rng)
    rays = rays.transpose(0, 2, 1)
    joined = kept & np.roll(kept, -1, axis=1)

    guided = rng.random(count) > _UNGUIDED_SHARE
    error = rng.uniform(0, 1.4, count) ** 2 * np.where(spoilt, 1, 0.5)
    near = Frames.around_views(views).disturbed(error[:, None] * _FRAME_ERROR * rng.standard_normal((count, 4)))
    first = Frames.around_contours(rays, joined)
    frames = Frames(
        np.where(guided[:, None, None], near.turns, first.turns),
        np.where(guided, near.distances, first.distances),
        guided,
    )
    doubt = 1 + spoilt * (0.2 + 1.5 * (1 - joined.mean(axis=1))) + 0.5 * ~guided + 5 * prior.deformed[chosen]
    return Examples(rays, joined, views, frames, 3 / doubt**2)


def _spoil(rays: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Rays (B, 3, 240) moved by noise and occluders, and which of them (B, 240) are still seen."""
    count = len(rays)

    def uniform(low: float, high: float, chance: float = 1.0) -> np.ndarray:
        return (rng.uniform(low, high, (count, 1)) * (rng.random((count, 1)) < chance)).astype(np.float32)

    def from_a_place() -> np.ndarray:
        return np.abs(np.abs(_PLACES - uniform(0, 1)) - 0.5)

    middle = rays.mean(axis=2, keepdims=True)
    # An instrument bites a narrow notch out of a mask, and fat a broad shallow one.
    inwards = uniform(0.2, 1, chance=0.4) * (1 - from_a_place() / uniform(0.02, 0.07)).clip(min=0)
    inwards += uniform(0, 0.25, chance=0.3) * (1 - (from_a_place() / uniform(0.05, 0.15)) ** 2).clip(min=0)
    inwards += uniform(0, 0.01) * (rng.standard_normal((count, len(_WAVES)), np.float32) @ _WAVES)
    rays = rays + inwards[:, None] * (middle - rays)
    rays /= np.sqrt(np.square(rays).sum(axis=1, keepdims=True))

    x, y, z = rays.transpose(1, 0, 2)
    half_width = uniform(0.65, 1.3)
    kept = (np.abs(x) < half_width * z) & (np.abs(y) < half_width * uniform(0.55, 0.85) * z)
    kept &= (x * x + y * y < np.square(half_width * uniform(0.8, 1.3) * z)) & (from_a_place() >= uniform(0, 0.3, 0.4))
    kept[kept.mean(axis=1) < 0.25] = True
    return rays, kept
