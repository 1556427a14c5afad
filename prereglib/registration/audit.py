"""Whether a fit that follows the evidence can be believed: another patient's organ and a wrong calibration fit too.

They do so by a deformation that no organ has. A wrong baseline scales all that stereo measures, and a wrong focal
length stretches the scene along the line of sight.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from prereglib.fitting.priors import ShapePrior
from prereglib.fitting.solver import State, Term, inverse, solve
from prereglib.registration.priors import deformation_variance
from prereglib.registration.surface import PosedSurface
from prereglib.registration.terms import DepthTerm, PairingTerm
from prereglib.registration.ties import TieTerm

ALIEN_VARIANCE = 5.0
"""Of the weights. A patient's own organ has come to 2, and with stereo another's to at least 7."""
NATURAL_STRAINS = np.array([0.025, 0.04])
"""How much an organ swells, and stretches along the line of sight, beyond what its catalog expects."""
SUSPECT, CERTAIN = 2.0, 2.75
"""A strain of so many standard deviations may be, or surely is, the calibration's."""
FREE_STRAIN = 0.2
"""The standard deviation that leaves a strain all but free."""


@dataclass(frozen=True)
class Caution:
    """What the solver's covariance does not know."""

    distance_share: float = 0.0
    """A further standard deviation of the organ's distance, as a share of it."""
    doubts: tuple[str, ...] = ()
    """Clauses that say why no still can be `good`."""
    covariance_factor: float = 1.0


def audit(surface: PosedSurface, terms: Sequence[Term], state: State, variance: float) -> Caution:
    """The caution that is due to a fit whose weights have this variance."""
    doubts = []
    if variance > ALIEN_VARIANCE:
        doubts.append(
            f"it takes {np.sqrt(variance):.1f} times the expected deformation to fit (check that the CT is this "
            "patient's and the calibration this scope's; if both are, raise the catalog's `rms_mm`)"
        )
    strains, sigmas = _strains(surface, terms, state, variance)
    scores = np.abs(strains) / sigmas
    worst = scores.argmax()
    if scores[worst] > SUSPECT:
        doubts.append(_describe_stretch(strains[worst]) if worst else _describe_swelling(strains[worst]))
    # When it is certain, `radius95`, at about two standard deviations, reaches as far as the strain may go.
    distance_share = np.interp(scores[worst], (SUSPECT, CERTAIN), (0, abs(strains[worst]) / 2 + sigmas[worst]))
    return Caution(float(distance_share), tuple(doubts))


def _describe_swelling(strain: float) -> str:
    return (
        f"stereo makes it {abs(strain):.0%} {'larger' if strain > 0 else 'smaller'} than in the CT "
        "(check the calibration's baseline, and the size of the board's squares)"
    )


def _describe_stretch(strain: float) -> str:
    return (
        f"it looks {abs(strain):.0%} {'deeper' if strain > 0 else 'flatter'} than in the CT "
        "(check that the calibration is this scope's, at this zoom)"
    )


def _strains(
    surface: PosedSurface, terms: Sequence[Term], state: State, variance: float
) -> tuple[np.ndarray, np.ndarray]:
    """The swelling and the stretch (2,) that would each spare the most deformation, and their standard deviations."""
    sight = np.mean([pose[2, :3] for pose in state.poses], axis=0)
    # To one eye, a swelling is no more than a change of distance.
    swelling = np.eye(3) * any(isinstance(term, DepthTerm) for term in terms)
    strained = _with_strains(surface, FREE_STRAIN * np.array([swelling, np.outer(sight, sight)]))
    # Shading, and depth at its full weight, would brake the surface as the outline pulls it along.
    evidence: list[Term] = [
        replace(term, surface=strained, least_scale=3)
        if isinstance(term, DepthTerm)
        else replace(term, surface=strained)
        for term in terms
        if isinstance(term, PairingTerm | TieTerm)
    ]
    state = replace(state, weights=np.append(state.weights, [0, 0]))
    solution = solve(state, [*evidence, ShapePrior(1 / variance)], 1)
    # A wrong calibration has inflated the variance, behind which it would hide.
    solution = solve(solution.state, [*evidence, ShapePrior(1 / deformation_variance(solution, variance))], 6, 0.2)
    information = inverse(solution.covariance[-2:, -2:])
    alone = information @ solution.state.weights[-2:] / information.diagonal()
    return FREE_STRAIN * alone, np.sqrt(FREE_STRAIN**2 / information.diagonal() + NATURAL_STRAINS**2)


def _with_strains(surface: PosedSurface, strains: np.ndarray) -> PosedSurface:
    """The surface with a further mode for each uniform strain (S, 3, 3) about its centre."""
    modes = surface.modes
    nodes_mm = modes.origin_mm + modes.spacing_mm * np.moveaxis(np.indices(modes.mean_mm.shape[:3]), 0, -1)
    fields_mm = np.einsum("sij,xyzj->xyzis", strains, nodes_mm - surface.centre_mm)
    modes = replace(modes, modes_mm=np.concatenate([modes.modes_mm, fields_mm], axis=-1, dtype=np.float32))
    return PosedSurface(replace(surface.model, modes=modes))
