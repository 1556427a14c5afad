"""The first frame: its registration solved again with what the colours add."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from prereglib.fitting.priors import GaussianPrior, ShapePrior
from prereglib.fitting.solver import State, Term, solve, state_of
from prereglib.geometry.silhouette import silhouette
from prereglib.registration.priors import deformation_variance
from prereglib.registration.race import loosen
from prereglib.registration.result import Registration
from prereglib.registration.shading import ShadingTerm, cells_of
from prereglib.registration.terms import DepthTerm
from prereglib.tracking.anchors import Anchors
from prereglib.tracking.colours import ColourTable
from prereglib.tracking.eye import Eye
from prereglib.tracking.organ import Organ, Sight
from prereglib.tracking.outlook import Outlook

_LEVELS = (2, 1, 1, 0, 0, 0)
"""Where edges are sought in each round."""


def refine_start(
    organ: Organ, registration: Registration, table: ColourTable, eyes: Sequence[Eye]
) -> tuple[State, list[Term]]:
    """The state that also fits the outline, and the registration's own terms, its prior included."""
    start = registration.estimates[0]
    state = state_of(start)
    terms = [_on_the_organ(term, table, table.bits(organ.labels), eyes[0]) for term in registration.terms]
    recalled = GaussianPrior(start.ct_to_camera, np.linalg.inv(start.covariance), start.weights)
    no_anchors = Anchors(len(state.weights))
    variance = 1e-6 if is_undeformed(registration) else 1.0
    for done, level in enumerate(_LEVELS):
        sights = organ.look(state)
        if done == 2 and terms and not any(isinstance(term, ShadingTerm | DepthTerm) for term in terms):
            terms.append(_shading(organ, sights[0], eyes[0]))
        evidence: list[Term] = [*loosen(terms, 2**level), ShapePrior(1 / variance)] if terms else [recalled]
        edges = Outlook(organ, sights, no_anchors, table, state).search(eyes, state, level, len(eyes)).edges
        solution = solve(state, [*evidence, *edges], 3)
        state = solution.state
        if level < 2 and not is_undeformed(registration):
            variance = deformation_variance(solution, variance)
    return state, evidence


def is_redeemable(registration: Registration, eye_count: int) -> bool:
    """Whether a fitting outline would settle a doubt. It cannot mend rivals, contrary marks or refused stereo."""
    refused = eye_count > 1 and registration.terms and not any(isinstance(t, DepthTerm) for t in registration.terms)
    return not (registration.rivals or registration.contradicted or refused)


def is_undeformed(registration: Registration) -> bool:
    """Whether the user asked for a rigid registration, which tracking must then leave rigid."""
    return bool(registration.terms) and not registration.estimates[0].weights.any()


def _shading(organ: Organ, sight: Sight, eye: Eye) -> ShadingTerm:
    """Landmarks alone do not say which pixels are the organ's, but the fitted outline does."""
    view = sight.view
    region = (silhouette(view.mesh, view.vertices_mm, eye.camera) & eye.valid).view(np.uint8)
    region = cv2.erode(region, np.ones((1 + round(0.02 * eye.camera.focal_px),) * 2, np.uint8))
    cells = cells_of(eye.picture, eye.camera, region > 0, masked=False)
    return ShadingTerm(surface=organ.surface, camera=eye.camera, cells=cells)


def _on_the_organ(term: Term, table: ColourTable, bits: int, eye: Eye) -> Term:
    """A depth term without the points of the fat that the organ lies in, onto which they would lift it."""
    if not isinstance(term, DepthTerm) or term.masked:
        return term
    points = term.points
    around_px = points.pixels[:, None] + np.mgrid[-4:5:4, -4:5:4].reshape(2, -1).T * eye.step
    u, v = np.rint(around_px).astype(int).reshape(-1, 2).clip(0, (eye.camera.width - 1, eye.camera.height - 1)).T
    kept = table.probability(eye.picture[v, u], bits).reshape(len(points), -1).mean(axis=1) > 0.7
    if kept.sum() < 30:
        return term
    return replace(term, points=points[kept], masked=True)
