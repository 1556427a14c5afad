"""Refining many starts at once, dropping the worse ones as the fit grows finer."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from prereglib.fitting.priors import ShapePrior
from prereglib.fitting.solver import Solution, State, Term, solve
from prereglib.geometry.pose import step_between
from prereglib.registration.surface import PosedSurface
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


COARSE = (Round(48, 10, 4.0, 3, 80), Round(12, 24, 2.0, 4, 50), Round(8, None, 1.0, 4, 30))
FINE = (Round(5, None, 2.0, 3, 40), Round(4, None, 1.0, 5, 20))


def race(
    starts: Sequence[State],
    terms: Sequence[Term],
    rounds: Sequence[Round],
    surface: PosedSurface,
    tick: Callable[[], None],
) -> list[Solution]:
    """The distinct solutions, best first, that starts lead to. Starts come best first too."""
    states, mode_count = list(starts), surface.modes.mode_count
    solutions: list[Solution] = []
    for stage in rounds:
        count = min(stage.modes or mode_count, mode_count)
        loosened = [*loosen(terms, stage.least_scale), ShapePrior()]
        solutions = []
        for index in distinct(states, surface.radius_mm, stage.entrants):
            tick()
            weights = np.append(states[index].weights, np.zeros(count))[:count]
            solutions.append(solve(replace(states[index], weights=weights), loosened, stage.steps, tolerance=0.05))
        solutions = contenders(solutions, surface.radius_mm, stage.margin)
        states = [solution.state for solution in solutions]
    return solutions


def loosen(terms: Sequence[Term], least_scale: float) -> list[Term]:
    """The terms with their errors taken to be at least so many times their nominal size."""
    if least_scale == 1:
        return list(terms)
    return [replace(term, least_scale=least_scale) if isinstance(term, PairingTerm) else term for term in terms]


def ranked(solutions: Iterable[Solution]) -> list[Solution]:
    return sorted(solutions, key=lambda solution: solution.cost)


def contenders(solutions: Iterable[Solution], radius_mm: float, margin: float = np.inf) -> list[Solution]:
    """The distinct solutions whose cost comes within a margin of the least, best first."""
    ordered = ranked(solutions)
    near = [solution for solution in ordered if solution.cost <= ordered[0].cost + margin]
    return [near[index] for index in distinct([solution.state for solution in near], radius_mm, len(near))]


def distinct(states: Sequence[State], radius_mm: float, most: int, same_mm: float = SAME_MM) -> list[int]:
    """The indices of the first states that differ from all before them, for an organ of this radius."""
    lever = np.array([radius_mm] * 3 + [1] * 3)
    chosen: list[int] = []
    places: list[np.ndarray] = []
    for index, state in enumerate(states):
        pairs = zip(states[0].poses, state.poses, strict=True)
        place = np.concatenate([lever * step_between(first, pose, state.pivot_mm) for first, pose in pairs])
        if all(np.linalg.norm(other - place) > same_mm for other in places):
            chosen.append(index)
            places.append(place)
            if len(chosen) == most:
                break
    return chosen
