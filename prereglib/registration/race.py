"""Refining many starts at once, dropping the worse ones as the fit grows finer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from prereglib.fitting.priors import ShapePrior
from prereglib.fitting.solver import Solution, State, Term, solve
from prereglib.geometry.pose import step_between
from prereglib.registration.terms import PairingTerm

SAME_MM = 6.0
"""Poses that move the organ's surface by less than this are one answer."""


@dataclass(frozen=True)
class Round:
    entrants: int
    modes: int | None
    """How many of the leading modes are free; all of them if None."""
    least_scale: float
    steps: int
    margin: float
    """Solutions whose cost exceeds the best's by more than this drop out afterwards."""


COARSE = (Round(48, 10, 4.0, 3, 80), Round(16, 24, 2.0, 4, 50), Round(8, None, 1.0, 4, 30))
FINE = (Round(5, None, 2.0, 3, 40), Round(4, None, 1.0, 5, 20))


def race(
    starts: Sequence[State],
    terms: Sequence[Term],
    rounds: Sequence[Round],
    mode_count: int,
    radius_mm: float,
    tick: Callable[[], None],
) -> list[Solution]:
    """The distinct solutions, best first, that starts lead to. Starts come best first too."""
    states = list(starts)
    solutions: list[Solution] = []
    for stage in rounds:
        count = min(stage.modes or mode_count, mode_count)
        loosened = [*loosen(terms, stage.least_scale), ShapePrior()]
        solutions = []
        for index in distinct(states, radius_mm, stage.entrants):
            tick()
            weights = np.append(states[index].weights, np.zeros(count))[:count]
            solutions.append(solve(replace(states[index], weights=weights), loosened, stage.steps, tolerance=0.05))
        solutions = contenders(solutions, stage.margin)
        states = [solution.state for solution in solutions]
    return [solutions[index] for index in distinct(states, radius_mm, len(states))]


def loosen(terms: Sequence[Term], least_scale: float) -> list[Term]:
    if least_scale == 1:
        return list(terms)
    return [replace(term, least_scale=least_scale) if isinstance(term, PairingTerm) else term for term in terms]


def surprise(solution: Solution) -> float:
    """Minus the log-probability of a solution's basin, up to a constant."""
    return solution.cost


def contenders(solutions: Sequence[Solution], margin: float) -> list[Solution]:
    """The solutions that come within a margin of the best, best first."""
    ranked = sorted(solutions, key=surprise)
    return [solution for solution in ranked if surprise(solution) <= surprise(ranked[0]) + margin]


def distinct(states: Sequence[State], radius_mm: float, most: int) -> list[int]:
    """The indices of the first states that differ from all before them, for an organ of this radius."""
    lever = np.array([radius_mm] * 3 + [1] * 3)
    chosen: list[int] = []
    places = np.empty((0, 6 * len(states[0].poses))) if states else np.empty(0)
    for index, state in enumerate(states):
        steps = [
            step_between(first, pose, state.pivot_mm) for first, pose in zip(states[0].poses, state.poses, strict=True)
        ]
        place = (np.array(steps) * lever).ravel()
        if (np.linalg.norm(places - place, axis=1) > SAME_MM).all():
            chosen.append(index)
            places = np.vstack([places, place])
            if len(chosen) == most:
                break
    return chosen
