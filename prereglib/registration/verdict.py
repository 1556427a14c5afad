"""How far to trust a fit: its rivals, its uncertainty, its residuals and its status."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from prereglib.catalog.deformation import TissuePoints
from prereglib.catalog.model import OrganModel
from prereglib.fitting.fit import Estimate, OrganFit
from prereglib.fitting.solver import Solution, State
from prereglib.geometry.pose import step_between
from prereglib.registration.audit import Caution
from prereglib.registration.landmarks import landmark_report
from prereglib.registration.noise import MISFIT_SCALE
from prereglib.registration.result import LandmarkResidual, LineResidual, Registration, Rival
from prereglib.registration.sighting import Sighting
from prereglib.registration.terms import DepthTerm, LandmarkTerm, TraceTerm

GOOD_RADIUS_MM = 10.5
"""The widest mean `radius95` under the visible surface that is still `good`."""
GOOD_OUTLINE_RADIUS_MM = 8.0
"""The same for a fit to lines or a mask alone, which can slide along them and so outruns its radius more often."""
PROBE_DEPTH_MM = 15.0
RIVAL_MM = 10.0
RIVAL_PROBABILITY = 0.02
TEMPERATURE = 2.0
"""Costs are divided by this before they are read as odds, because no error model is exact."""
UNMODELLED_MM = 0.5
SIZE_CHANGE = 0.022
"""How much the organ has swollen or shrunk since the CT. To one eye that looks just like a change of distance."""


@dataclass(eq=False)
class Verdict:
    estimate: Estimate
    landmarks: list[LandmarkResidual] = field(default_factory=list)
    lines: list[LineResidual] = field(default_factory=list)
    rivals: list[Rival] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    contradicted: bool = False


def conclude(
    model: OrganModel, sightings: Sequence[Sighting], solutions: Sequence[Solution], shown: State, caution: Caution
) -> Registration:
    """The state that is `shown` as a result, judged against all the solutions found, best first."""
    verdicts = [_judge(sighting, view, solutions, shown, caution) for view, sighting in enumerate(sightings)]
    return Registration(
        model,
        [verdict.estimate for verdict in verdicts],
        [residual for verdict in verdicts for residual in verdict.landmarks],
        [residual for verdict in verdicts for residual in verdict.lines],
        [rival for verdict in verdicts for rival in verdict.rivals],
        [note for verdict in verdicts for note in verdict.notes],
        [*sightings[0].evidence, *sightings[0].shading],
        any(verdict.contradicted for verdict in verdicts),
    )


def _judge(sighting: Sighting, view: int, solutions: Sequence[Solution], shown: State, caution: Caution) -> Verdict:
    """One still's part of `conclude`."""
    organ, frame = sighting.organ, sighting.still.frame
    state = State((shown.poses[view],), shown.weights, shown.pivot_mm)
    best = solutions[0].estimate(view, "good", UNMODELLED_MM)
    verdict = Verdict(replace(best, ct_to_camera=state.poses[0], weights=state.weights), notes=list(sighting.notes))
    doubts = [*sighting.doubts, *caution.doubts, *_report_residuals(sighting, state, verdict)]
    verdict.contradicted = bool(doubts)
    probes = _probes(sighting, state)
    if not len(probes):
        verdict.estimate = replace(verdict.estimate, status="lost")
        verdict.notes.append(f"The {organ} is lost in frame {frame}: the best fit leaves it out of the picture.")
        return verdict

    odds = np.exp([(solutions[0].cost - solution.cost) / TEMPERATURE for solution in solutions])
    fits = [OrganFit(solution.state.poses[view], solution.state.weights, "doubtful") for solution in solutions]
    chances = list(zip(fits, odds / odds.sum(), strict=True))
    estimate = _widened(verdict.estimate, sighting, probes, chances, caution)
    for other, probability in chances[1:]:
        distance_mm = float(np.sqrt(3 * np.mean(np.square(other.locate(probes) - estimate.locate(probes)))))
        if probability > RIVAL_PROBABILITY and distance_mm > RIVAL_MM:
            verdict.rivals.append(Rival(frame, other, float(probability), distance_mm))

    radius_mm = float(estimate.radius95_mm(probes).mean())
    pinned = any(isinstance(term, LandmarkTerm | DepthTerm) for term in sighting.evidence)
    if verdict.rivals:
        doubts.append(f"another pose, {verdict.rivals[0].distance_mm:.0f} mm away, fits nearly as well")
    elif radius_mm > (GOOD_RADIUS_MM if pinned else GOOD_OUTLINE_RADIUS_MM):
        doubts.append(f"the evidence places the tissue in view only to within {radius_mm:.0f} mm")
    if doubts:
        verdict.notes.append(f"The {organ} is doubtful in frame {frame}: {'; '.join(doubts)}.")
    verdict.estimate = replace(estimate, status="doubtful" if doubts else "good")
    return verdict


def _widened(
    estimate: Estimate,
    sighting: Sighting,
    probes: TissuePoints,
    chances: Sequence[tuple[OrganFit, float]],
    caution: Caution,
) -> Estimate:
    """The estimate with a covariance that allows for a wrong distance, and for each fit with its probability."""
    covariance = caution.covariance_factor * estimate.covariance
    middle_mm = estimate.locate(probes).mean(axis=0)
    biases = [term.points.bias_mm / middle_mm[2] for term in sighting.evidence if isinstance(term, DepthTerm)]
    distance_share = np.hypot(max(biases, default=SIZE_CHANGE), caution.distance_share)
    covariance[3:6, 3:6] += np.outer(middle_mm, middle_mm) * distance_share**2
    for other, probability in chances:
        step = step_between(estimate.ct_to_camera, other.ct_to_camera, estimate.pivot_mm)
        offset = np.append(step, other.weights - estimate.weights)
        covariance += probability * np.outer(offset, offset)
    return replace(estimate, covariance=covariance)


def _report_residuals(sighting: Sighting, state: State, verdict: Verdict) -> list[str]:
    """Add each term's residuals to the verdict, and return the doubts that they raise."""
    frame, doubts = sighting.still.frame, []
    for term in sighting.evidence:
        eye = next(name for name, camera in sighting.rig.items() if camera is term.camera)
        pairs = term.pair(state)
        noise = term.noise(pairs)
        trusted = noise.trust > 0.5
        misfit = noise.scale > MISFIT_SCALE
        if isinstance(term, LandmarkTerm):
            residuals, notes = landmark_report(term, state, frame)
            verdict.landmarks += residuals
            verdict.notes += notes
            if misfit or (not trusted.all() and trusted.sum() < max(4, 0.6 * len(trusted))):
                doubts.append(f"the landmarks in the {eye} eye disagree, so some are probably mispaired")
        elif isinstance(term, TraceTerm):
            counted = trusted if term.trace.occluded is not None and trusted.any() else np.isfinite(pairs.residuals)
            if counted.any():
                distance_px = float(pairs.residuals[counted].mean() * term.trace.sigma_px)
                verdict.lines.append(LineResidual(term.trace.label, frame, eye, distance_px))
            if misfit or pairs.followed(noise) < 0.5:
                doubts.append(f"the model does not follow the {term.trace.label} in the {eye} eye")
    return doubts


def _probes(sighting: Sighting, state: State) -> TissuePoints:
    """Points under the visible surface, where a tumour would be sought."""
    surface = sighting.surface
    seen = surface.seen(state, 0, sighting.rig["left"])
    some = np.arange(0, len(seen.vertices_mm), len(seen.vertices_mm) // 400 + 1)
    some = some[seen.shows(seen.vertices_mm[some])]
    return surface.modes.embed(surface.mesh.vertices_mm[some] - PROBE_DEPTH_MM * surface.mesh.vertex_normals[some])
