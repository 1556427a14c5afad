"""Registering one organ to one or more stills."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from prereglib.catalog.model import OrganModel
from prereglib.fitting.priors import ShapePrior
from prereglib.fitting.solver import Solution, State, Term, solve
from prereglib.geometry.camera import Rig
from prereglib.progress import Progress, silent
from prereglib.registration.explain import explain
from prereglib.registration.priors import ViewPrior, caution, deformation_variance
from prereglib.registration.race import FINE, contenders, distinct, loosen, surprise
from prereglib.registration.result import Registration
from prereglib.registration.settings import RegistrationSettings
from prereglib.registration.sighting import Sighting
from prereglib.registration.starts import FRONTAL
from prereglib.registration.still import OrganMarks, Still
from prereglib.registration.surface import PosedSurface, faired
from prereglib.registration.ties import find_ties
from prereglib.registration.verdict import conclude

if TYPE_CHECKING:
    from prereglib.registration.nrivr.estimator import PoseNetwork

SETTLING_STEPS = 8


def register(
    model: OrganModel,
    marks: OrganMarks,
    rig: Rig,
    stills: Sequence[Still],
    settings: RegistrationSettings,
    *,
    valid: dict[str, np.ndarray] | None = None,
    start: np.ndarray | None = None,
    network: "PoseNetwork | None" = None,
    progress: Progress = silent,
) -> Registration:
    """Fit a pose for each still, and one deformation that they share.

    `valid` holds each eye's pixels inside the field stop. `start` is a `ct_to_camera` that the user set for the first
    still. Raises `InputError` if a still's evidence cannot give a pose.
    """
    if settings.preset == "paper":
        from prereglib.registration.nrivr.method import register_as_published

        return register_as_published(
            model, marks, rig, stills, settings, valid=valid, start=start, network=network, progress=progress
        )

    surface = PosedSurface(replace(model, surface=faired(model.surface)))
    step = f"Registering the {model.name}"
    ticks = [partial(progress, step, done, len(stills) + 1) for done in range(len(stills) + 2)]

    def explain_each(turn: np.ndarray) -> tuple[list[Sighting], list[list[Solution]]]:
        usual = ViewPrior(settings.half_ranges_deg, turn)
        sightings = [Sighting(model.name, surface, marks, rig, still, valid, settings) for still in stills]
        return sightings, [
            explain(sighting, usual, None if view else start, network, ticks[view])
            for view, sighting in enumerate(sightings)
        ]

    sightings, explanations = explain_each(np.eye(3))
    if (turn := _mesh_axes(sightings, explanations)) is not None:
        sightings, explanations = explain_each(turn)
    terms = [term for view, sighting in enumerate(sightings) for term in sighting.terms(view)]
    solutions = explanations[0] if len(stills) == 1 else _combine(explanations, terms, surface.radius_mm, ticks[-2])
    if len(stills) > 1:
        solutions, terms = _tie(sightings, solutions, terms)
    solutions, variance = _settle(solutions, terms)
    shown = _rigid(solutions[0].state, terms) if settings.rigid else solutions[0].state
    ticks[-1]()
    return conclude(model, sightings, solutions, shown, caution(variance))


def _mesh_axes(sightings: list[Sighting], explanations: list[list[Solution]]) -> np.ndarray | None:
    """A `ViewPrior`'s turn, if the stills that had to be searched for agree on a view far from the frontal one."""
    searched = [any(isinstance(prior, ViewPrior) for prior in sighting.priors) for sighting in sightings]
    if len(sightings) < 2 or not any(searched):
        return None
    found = [np.array([solution.state.poses[0][:3, :3] for solution in alone]) for alone in explanations]

    def support(view: np.ndarray) -> float:
        """About how many stills have a fit within 60° of the view; lesser fits count for less."""
        cosines = [(np.sum(rotations * view, axis=(1, 2)) - 1) / 2 for rotations in found]
        return sum(np.max((each > 0.5) / np.arange(1, len(each) + 1)) for each in cosines)

    best = max((rotation for rotations in found for rotation in rotations), key=support)
    return FRONTAL.T @ best if support(best) > max(support(FRONTAL), 1) + 0.5 and np.sum(best * FRONTAL) < 2 else None


def _combine(
    explanations: list[list[Solution]], terms: list[Term], radius_mm: float, tick: Callable[[], None]
) -> list[Solution]:
    """Fits to all the stills with one deformation, best first: each still tries its poses against the others' best."""

    def fit(state: State) -> Solution:
        tick()
        state = solve(state, [*loosen(terms, 3), ShapePrior()], 3).state
        return solve(state, [*terms, ShapePrior()], 8, tolerance=0.05)

    firsts = [alone[0].state for alone in explanations]
    weights = np.mean([state.weights for state in firsts], axis=0)
    solutions = [fit(State(tuple(state.poses[0] for state in firsts), weights, firsts[0].pivot_mm))]
    for view, alone in enumerate(explanations):
        best = min(solutions, key=surprise).state
        for other in alone[1:4]:
            solutions.append(
                fit(replace(best, poses=(*best.poses[:view], *other.state.poses, *best.poses[view + 1 :])))
            )
    solutions = contenders(solutions, FINE[-1].margin)
    return [solutions[i] for i in distinct([each.state for each in solutions], radius_mm, len(solutions))]


def _tie(sightings: list[Sighting], solutions: list[Solution], terms: list[Term]) -> tuple[list[Solution], list[Term]]:
    """The solutions and terms with ties between the stills. Ties found in a first fit lead to more in a second."""
    state = solutions[0].state
    for _ in range(2):
        tied = [*terms, *find_ties(sightings, state)]
        state = solve(state, [*tied, ShapePrior()], 6, tolerance=0.05).state
    states = [state, *(solution.state for solution in solutions[1:])]
    return contenders([solve(each, [*tied, ShapePrior()], 4) for each in states], FINE[-1].margin), tied


def _settle(solutions: list[Solution], terms: list[Term]) -> tuple[list[Solution], float]:
    """The solutions under the size of deformation that the best of them supports, and that size as a variance."""
    variance = deformation_variance(solutions[0], 1.0)
    best = solve(solutions[0].state, [*terms, ShapePrior(1 / variance)], 3)
    variance = deformation_variance(best, variance)
    states = [best.state, *(solution.state for solution in solutions[1:])]
    settled = [solve(state, [*terms, ShapePrior(1 / variance)], SETTLING_STEPS, 0.005) for state in states]
    return sorted(settled, key=surprise), variance


def _rigid(state: State, terms: list[Term]) -> State:
    """The poses that best fit the undeformed organ."""
    rigid = solve(replace(state, weights=np.zeros(0)), loosen(terms, 4), 6).state
    return replace(solve(rigid, terms, 10).state, weights=np.zeros_like(state.weights))
