"""Smoothing a recording's fits with earlier and later frames."""

from collections.abc import Sequence

import numpy as np

from prereglib.catalog.model import OrganModel
from prereglib.fitting.fit import OrganFit
from prereglib.geometry.pose import nudge, step_between

_REACH = 4
"""Frames on each side."""
_TREMOR_MM = 0.3
"""Smoothing that would move the organ further than this is removing real motion, and is held back."""


def smooth(fits: Sequence[OrganFit], times_s: Sequence[float] | np.ndarray, model: OrganModel) -> list[OrganFit]:
    """Fit a parabola in time around each frame, never across a loss. Statuses stay as they are."""
    vertices_mm, times = model.surface.vertices_mm, np.asarray(times_s, float)
    pivot_mm, smoothed = vertices_mm.mean(axis=0), list(fits)
    lever = np.repeat([model.surface.radius_mm, 1], 3)
    for index, fit in enumerate(fits):
        reach = min(_REACH, index, len(fits) - 1 - index)
        near = fits[index - reach : index + reach + 1]
        if reach < 2 or any(other.status == "lost" for other in near):
            continue
        steps = [step_between(fit.ct_to_camera, other.ct_to_camera, pivot_mm) for other in near]
        values = np.hstack([steps, [other.weights - fit.weights for other in near]])
        change = np.linalg.pinv(np.vander(times[index - reach : index + reach + 1] - times[index], 3))[-1] @ values
        change /= max(np.linalg.norm(change[:6] * lever) / _TREMOR_MM, 1)
        smoothed[index] = OrganFit(nudge(fit.ct_to_camera, change[:6], pivot_mm), fit.weights + change[6:], fit.status)
    return smoothed
