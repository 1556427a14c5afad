"""How large a term's errors are and which of its points are strays, judged from the residuals themselves.

A poor fit therefore loosens its own terms, which gives coarse-to-fine fitting without a schedule, and rough tracing
widens the reported uncertainty.
"""

from dataclasses import dataclass

import numpy as np

TAIL = 3.0
"""The residual, in standard deviations, at which a true match's weight halves."""
_SCALES = 2 ** np.arange(0, 6.6, 0.25)[:, None]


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
    scales = least_scale * _SCALES
    matched = (1 + np.square(np.minimum(residuals, 1e6) / (TAIL * scales))) ** (-(TAIL**2) / 2) / scales
    costs = -np.sum(votes * np.log(matched + stray), axis=1)
    best = int(np.argmin(costs))
    return Noise(float(scales[best, 0]), matched[best] / (matched[best] + stray), float(costs[best]))
