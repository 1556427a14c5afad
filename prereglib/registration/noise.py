"""How large a term's errors are and which of its points are strays, judged from the residuals themselves.

A poor fit therefore loosens its own terms, which gives coarse-to-fine fitting without a schedule, and rough tracing
widens the reported uncertainty.
"""

from dataclasses import dataclass

import numpy as np

TAIL = 3.0
"""The residual, in standard deviations, at which a true match's weight halves."""
MISFIT_SCALE = 4.0
"""Evidence that is left this many times its nominal error from a fit contradicts it."""
ROUGHNESS_COST = 2.0
"""Errors twice as large are less likely by this power of two, so that even a short line is not cheap to ignore."""
_OCTAVES = np.arange(-0.5, 7.1, 0.5)


@dataclass(frozen=True, eq=False)
class Noise:
    scale: float
    """The errors' size as a multiple of the nominal one: at least 1."""
    trust: np.ndarray
    """(N,): the probability that each point is a true match."""
    cost: float
    """The negative log-likelihood, which is zero for a perfect fit without strays."""


def weigh(
    residuals: np.ndarray, votes: np.ndarray | float, stray: np.ndarray | float, least_scale: float = 1.0
) -> Noise:
    """The most likely noise for residuals (N,) in nominal standard deviations.

    `stray` is the likelihood of each point if it is no match at all, relative to a perfect match's.
    """
    squares = np.square(np.minimum(residuals, 1e6) / TAIL)

    def matched(scale: np.ndarray | float) -> np.ndarray:
        return (1 + squares / scale**2) ** (-(TAIL**2) / 2) / scale

    costs = -np.sum(votes * np.log(matched(least_scale * 2 ** _OCTAVES[:, None]) + stray), axis=1)
    best = 1 + int(np.argmin(costs[1:-1]))
    # A parabola through the best three keeps the scale from jumping, so that the solver can settle.
    before, at, after = costs[best - 1 : best + 2]
    shift = np.clip((before - after) / max(2 * (before - 2 * at + after), 1e-9), -1, 1)
    scale = least_scale * 2 ** max(float(_OCTAVES[best] + shift / 2), 0)
    likelihoods = matched(scale)
    cost = ROUGHNESS_COST * np.log(scale) - np.sum(votes * np.log(likelihoods + stray))
    return Noise(scale, likelihoods / (likelihoods + stray), float(cost))
