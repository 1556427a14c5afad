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
from prereglib.registration.priors import caution, deformation_variance
from prereglib.registration.race import FINE, contenders, distinct, loosen, surprise
from prereglib.registration.result import Registration
from prereglib.registration.settings import RegistrationSettings
from prereglib.registration.sighting import Sighting
from prereglib.registration.still import OrganMarks, Still
from prereglib.registration.surface import PosedSurface, faired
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
    sightings = [Sighting(model.name, surface, marks, rig, still, valid, settings) for still in stills]
    ticks = [
        partial(progress, f"Registering the {model.name}", done, len(stills) + 1) for done in range(len(stills) + 2)
    ]
    explanations = [
        explain(sighting, None if view else start, network, ticks[view]) for view, sighting in enumerate(sightings)
    ]
    terms = [term for view, sighting in enumerate(sightings) for term in sighting.terms(view)]
    solutions = explanations[0] if len(stills) == 1 else _combine(explanations, terms, surface.radius_mm, ticks[-2])
    solutions, variance = _settle(solutions, terms)
    shown = _rigid(solutions[0].state, terms) if settings.rigid else solutions[0].state
    ticks[-1]()
    return conclude(model, sightings, solutions, shown, caution(variance))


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
