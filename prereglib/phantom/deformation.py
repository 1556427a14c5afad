"""Analytic deformations. They owe nothing to the catalog, so they are a fair test of it."""

from collections.abc import Callable

import numpy as np

Field = Callable[[np.ndarray], np.ndarray]
"""The displacements (N, 3) of points (N, 3), in the CT's frame."""


def push(centre_mm: np.ndarray, displacement_mm: np.ndarray, width_mm: float) -> Field:
    """Move the tissue at a point, and its surroundings less by a Gaussian with that standard deviation."""
    return lambda points_mm: (
        np.exp(np.square(points_mm - centre_mm).sum(axis=1, keepdims=True) / (-2 * width_mm**2)) * displacement_mm
    )


def random_deformation(points_mm: np.ndarray, rng: np.random.Generator, rms_mm: float) -> Field:
    """Smooth pushes, a bend and a twist, sized to the organ whose surface points (N, 3) are given.

    Over those points the field holds no shift or small turn, and its root mean square length is `rms_mm`.
    """
    centre_mm = points_mm.mean(axis=0)
    variances, axes = np.linalg.eigh(np.cov(points_mm.T))
    radius_mm, length_mm, long_axis = np.sqrt(variances.sum()), np.sqrt(variances[2]), axes[:, 2]
    pushes = [
        push(point_mm, rng.normal(size=3), radius_mm * rng.uniform(0.55, 0.9)) for point_mm in rng.choice(points_mm, 4)
    ]
    bend = axes[:, :2] @ rng.normal(0, 0.25, 2)
    twist = long_axis * rng.normal(0, 0.2) / radius_mm

    def strain(at_mm: np.ndarray) -> np.ndarray:
        offsets_mm = at_mm - centre_mm
        along = (offsets_mm @ long_axis)[:, None] / length_mm
        # Cross-sections turn with the bend, as a beam's do, so that it shears nothing.
        bent = along**2 * bend - 2 * along * (offsets_mm @ bend)[:, None] / length_mm * long_axis
        return sum(field(at_mm) for field in pushes) + bent + along * np.cross(twist, offsets_mm)

    offsets_mm, raw = points_mm - centre_mm, strain(points_mm)
    inertia = np.square(offsets_mm).sum() * np.eye(3) - offsets_mm.T @ offsets_mm
    shift, turn = raw.mean(axis=0), np.linalg.solve(inertia, np.cross(offsets_mm, raw).sum(axis=0))

    def shape(at_mm: np.ndarray) -> np.ndarray:
        return strain(at_mm) - shift - np.cross(turn, at_mm - centre_mm)

    scale = rms_mm / np.sqrt(np.square(shape(points_mm)).sum(axis=1).mean())
    return lambda at_mm: scale * shape(at_mm)
