"""From each still's own fits to one fit for all of them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from prereglib.fitting.priors import ShapePrior
from prereglib.fitting.solver import Solution, State, Term, solve
from prereglib.registration.priors import ViewPrior
from prereglib.registration.race import FINE, contenders, loosen, ranked
from prereglib.registration.sighting import Sighting
from prereglib.registration.starts import FRONTAL
from prereglib.registration.ties import EFFORTS, find_ties, textures_of


def mesh_axes(sightings: list[Sighting], explanations: list[list[Solution]]) -> np.ndarray | None:
    """A `ViewPrior`'s turn, if the stills that had to be searched for agree on a view far from the frontal one."""
    searched = [any(isinstance(prior, ViewPrior) for prior in sighting.priors) for sighting in sightings]
    if len(sightings) < 2 or not any(searched):
        return None
    found = [np.array([solution.state.poses[0][:3, :3] for solution in alone]) for alone in explanations]

    def support(view: np.ndarray) -> float:
        """About how many stills have a fit near the view; lesser fits count for less."""
        return sum(np.max(_near(rotations, view) / np.arange(1, len(rotations) + 1)) for rotations in found)

    best = max((rotation for rotations in found for rotation in rotations), key=support)
    agreed = support(best) > max(support(FRONTAL), 1) + 0.5
    return FRONTAL.T @ best if agreed and not _near(best, FRONTAL) else None


def combine(
    explanations: list[list[Solution]], terms: list[Term], radius_mm: float, tick: Callable[[], None]
) -> list[Solution]:
    """Fits to all the stills with one deformation, best first: each still tries its poses against the others' best."""

    def fit(state: State) -> Solution:
        tick()
        state = solve(state, [*loosen(terms, 3), ShapePrior()], 3).state
        return solve(state, [*terms, ShapePrior()], 5, tolerance=0.05)

    firsts = [alone[0].state for alone in explanations]
    weights = np.mean([state.weights for state in firsts], axis=0)
    solutions = [fit(State(tuple(state.poses[0] for state in firsts), weights, firsts[0].pivot_mm))]
    for view, alone in enumerate(explanations):
        best = ranked(solutions)[0].state
        for other in alone[1:4]:
            poses = (*best.poses[:view], *other.state.poses, *best.poses[view + 1 :])
            solutions.append(fit(replace(best, poses=poses)))
    return contenders(solutions, radius_mm, FINE[-1].margin)


def tie(sightings: list[Sighting], solutions: list[Solution], terms: list[Term]) -> tuple[list[Solution], list[Term]]:
    """The solutions and terms with ties between the stills. Ties found in a first fit lead to more in a second."""
    best, textures = solutions[0], textures_of(sightings)
    for effort in EFFORTS:
        tied = [*terms, *find_ties(sightings, textures, best.state, effort)]
        best = solve(best.state, [*tied, ShapePrior()], 4, tolerance=0.1)
    others = [solve(solution.state, [*tied, ShapePrior()], 4) for solution in solutions[1:]]
    return contenders([best, *others], sightings[0].surface.radius_mm, FINE[-1].margin), tied


def _near(rotations: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Whether rotations (..., 3, 3) lie within 60° of another."""
    return np.sum(rotations * other, axis=(-2, -1)) > 1 + 2 * np.cos(np.radians(60))
