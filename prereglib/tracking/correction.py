"""Marks on a frame that has been tracked: they add to what tracking knew, unless they contradict it."""

from dataclasses import replace

from prereglib.fitting.fit import Estimate
from prereglib.fitting.priors import GaussianPrior, ShapePrior
from prereglib.fitting.solver import Solution, inverse, linearise, solve, state_of
from prereglib.registration.annotation import FEWEST_CLICKS
from prereglib.registration.result import Registration
from prereglib.tracking.start import is_undeformed

_MOST_EXCESS = 10.0
"""How much worse than their own registration a track may explain the marks, in log-likelihood."""
_SLIP = 4.0
"""How many times its standard deviation a track errs when it has slipped."""


def reconcile(tracked: Estimate, marked: Registration) -> Registration:
    """What to go on from. Two clicks, or one eye's mask, say far less about depth and turn than a good track does."""
    if tracked.status != "good" or not marked.terms or is_undeformed(marked):
        return marked
    own = marked.estimates[0]
    bearable = linearise(state_of(own), [ShapePrior(), *marked.terms]).cost + _MOST_EXCESS

    def with_marks(looseness: float) -> Solution:
        information = inverse(tracked.covariance * looseness**2)
        known = GaussianPrior(tracked.ct_to_camera, information, tracked.weights)
        return solve(state_of(tracked), [known, *marked.terms], 8)

    if (agreed := with_marks(1)).cost < bearable:
        # Tracking had used this picture's stereo and outline already, so the uncertainty stays.
        estimate = replace(tracked, ct_to_camera=agreed.state.poses[0], weights=agreed.state.weights)
        return Registration(marked.model, [estimate])
    few = not marked.lines and len({landmark.name for landmark in marked.landmarks}) < FEWEST_CLICKS
    if few and (slipped := with_marks(_SLIP)).cost < bearable:
        return Registration(marked.model, [slipped.estimate(0, "doubtful")])
    return marked
