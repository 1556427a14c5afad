"""Registering one organ to one or more stills."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from prereglib.catalog.model import OrganModel
from prereglib.errors import InputError
from prereglib.fitting.priors import ShapePrior
from prereglib.fitting.solver import Solution, State, Term, solve
from prereglib.geometry.camera import Rig
from prereglib.progress import Progress, silent
from prereglib.registration.audit import audit
from prereglib.registration.explain import explain
from prereglib.registration.joint import combine, mesh_axes, tie
from prereglib.registration.priors import ViewPrior, deformation_variance
from prereglib.registration.race import contenders, loosen
from prereglib.registration.result import Registration
from prereglib.registration.settings import RegistrationSettings
from prereglib.registration.sighting import Sighting
from prereglib.registration.still import OrganMarks, Still
from prereglib.registration.surface import PosedSurface, faired
from prereglib.registration.verdict import conclude

if TYPE_CHECKING:
    from prereglib.registration.nrivr.estimator import PoseNetwork

SETTLING_STEPS = 8
SETTLED = 0.005
"""A step that promises less than this, for each still, is the last."""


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

    `valid` holds each eye's pixels inside the field stop. `start` is a `ct_to_camera` for the first still if that has
    none of its own, such as where tracking had the organ. Raises `InputError` if a still's evidence cannot give a pose.
    """
    if not stills:
        raise InputError(f"There is no still to register the {model.name} to. Mark it in at least one picture.")
    if stills[0].start is None:
        stills = [replace(stills[0], start=start), *stills[1:]]
    if settings.preset == "paper":
        from prereglib.registration.nrivr.method import register_as_published

        return register_as_published(
            model, marks, rig, stills, settings, valid=valid, network=network, progress=progress
        )

    surface = PosedSurface(replace(model, surface=faired(model.surface)))
    step = f"Registering the {model.name}"
    ticks = [partial(progress, step, done, len(stills) + 1) for done in range(len(stills) + 2)]

    def explain_each(turn: np.ndarray) -> tuple[list[Sighting], list[list[Solution]]]:
        usual = ViewPrior(settings.half_ranges_deg, turn)
        sightings = [Sighting(model.name, surface, marks, rig, still, valid, settings) for still in stills]
        return sightings, [explain(sighting, usual, network, ticks[view]) for view, sighting in enumerate(sightings)]

    sightings, explanations = explain_each(np.eye(3))
    if (turn := mesh_axes(sightings, explanations)) is not None:
        sightings, explanations = explain_each(turn)
    terms = [term for view, sighting in enumerate(sightings) for term in sighting.terms(view)]
    solutions = explanations[0]
    if len(stills) > 1:
        solutions, terms = tie(sightings, combine(explanations, terms, surface.radius_mm, ticks[-2]), terms)
    solutions, variance = _settle(solutions, terms, surface.radius_mm)
    caution = audit(surface, terms, solutions[0].state, variance)
    shown = _rigid(solutions[0].state, terms) if settings.rigid else solutions[0].state
    ticks[-1]()
    return conclude(model, sightings, solutions, shown, caution)


def _settle(solutions: list[Solution], terms: list[Term], radius_mm: float) -> tuple[list[Solution], float]:
    """The solutions under the size of deformation that the best of them supports, and that size as a variance."""
    variance, tolerance = deformation_variance(solutions[0], 1.0), SETTLED * len(solutions[0].state.poses)
    best = solve(solutions[0].state, [*terms, ShapePrior(1 / variance)], 3, tolerance)
    variance = deformation_variance(best, variance)
    states = [best.state, *(solution.state for solution in solutions[1:])]
    settled = [solve(state, [*terms, ShapePrior(1 / variance)], SETTLING_STEPS, tolerance) for state in states]
    return contenders(settled, radius_mm), variance


def _rigid(state: State, terms: list[Term]) -> State:
    """The poses that best fit the undeformed organ."""
    rigid = solve(replace(state, weights=np.zeros(0)), loosen(terms, 4), 6).state
    return replace(solve(rigid, terms, 10).state, weights=np.zeros_like(state.weights))
