"""NRIVR's registration: LCENN's pose, then contour ICP on the pose and a field of nodes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.spatial.distance import cdist

from prereglib.catalog.model import OrganModel
from prereglib.errors import InputError
from prereglib.fitting.priors import ShapePrior
from prereglib.fitting.solver import Solution, State, Term, solve
from prereglib.geometry.camera import Rig
from prereglib.geometry.pose import invert
from prereglib.progress import Progress, silent
from prereglib.registration.annotation import SILHOUETTE
from prereglib.registration.audit import Caution
from prereglib.registration.contours import Outline, line_normals, resample
from prereglib.registration.evidence import EyeEvidence
from prereglib.registration.landmarks import consensus_poses, landmark_poses, shortcoming
from prereglib.registration.nrivr.contour_term import ContourTerm
from prereglib.registration.nrivr.field import NodeField
from prereglib.registration.nrivr.frames import centre_and_size
from prereglib.registration.race import contenders, distinct, loosen, ranked
from prereglib.registration.result import Registration
from prereglib.registration.settings import RegistrationSettings
from prereglib.registration.sighting import Sighting
from prereglib.registration.still import OrganMarks, Still
from prereglib.registration.surface import PosedSurface
from prereglib.registration.terms import SilhouetteTerm
from prereglib.registration.traces import OCCLUDED_BY_TOOL, Trace
from prereglib.registration.verdict import conclude

if TYPE_CHECKING:
    from prereglib.registration.nrivr.estimator import PoseNetwork

NODES = 30
STRAIN = 0.5
"""The difference between neighbouring nodes' displacements that costs one standard deviation, over their spacing."""
_OVERCONFIDENCE = 4.0
"""The fit's covariance is too small by this factor: the stiffness term expects less of whole-organ bends than occur."""
_STARTS = 4


def register_as_published(
    model: OrganModel,
    marks: OrganMarks,
    rig: Rig,
    stills: Sequence[Still],
    settings: RegistrationSettings,
    *,
    valid: dict[str, np.ndarray] | None = None,
    network: "PoseNetwork | None" = None,
    progress: Progress = silent,
) -> Registration:
    """`register` for the preset `paper`. The result's model has the nodes' displacements for its modes."""
    field = NodeField.over(model.surface, NODES)
    model = replace(model, modes=field.on_grid(model.modes), catalog=None)
    surface, stiffness = PosedSurface(model), ShapePrior(field.stiffness(STRAIN))
    sightings = [Sighting(model.name, surface, marks, rig, still, valid, settings) for still in stills]
    step, rest = f"Registering the {model.name}", np.zeros(model.modes.mode_count)

    starts, terms = [], []
    for view, sighting in enumerate(sightings):
        progress(step, view, len(stills) + 1)
        starts.append(align_rigidly(sighting, network))
        terms += sighting.terms(view) + _contour_terms(sighting, network, view)

    # Each still's other starts are tried beside the best of the rest, and stand as rivals if they end elsewhere.
    best = [alone[0].state.poses[0] for alone in starts]
    choices = [best] + [
        [*best[:view], other.state.poses[0], *best[view + 1 :]]
        for view, alone in enumerate(starts)
        for other in alone[1:]
    ]
    solutions = []
    for poses in choices:
        progress(step, len(stills), len(stills) + 1)
        solutions.append(_icp(State(tuple(poses), rest, starts[0][0].state.pivot_mm), [*terms, stiffness]))
    solutions = ranked(solutions)
    shown = solutions[0].state
    if settings.rigid:  # The deformable fit still serves, to say how wrong a rigid one may be.
        shown = replace(_icp(replace(shown, weights=rest[:0]), terms).state, weights=rest)
    progress(step, len(stills) + 1, len(stills) + 1)
    return conclude(model, sightings, solutions, shown, Caution(covariance_factor=_OVERCONFIDENCE))


def align_rigidly(sighting: Sighting, network: "PoseNetwork | None") -> list[Solution]:
    """Rigid contour ICP from the user's, the landmarks' and LCENN's poses. The distinct results, best first."""
    poses = [] if sighting.still.start is None else [sighting.still.start]
    for eye in sighting.eyes:
        poses += landmark_poses(eye)[:1] + consensus_poses(eye, sighting.settings.seed)[:1]
        if network is not None:
            for outlines in _contours(eye, sighting.traces[eye.eye]):
                poses += [invert(eye.camera.left_to_eye) @ pose for pose in network.propose(outlines, eye.camera)]
    anchored = any(shortcoming(eye) is None for eye in sighting.eyes)
    if not poses or not (anchored or any(sighting.traces.values())):
        raise InputError(
            f"The published method cannot register the {sighting.organ} in frame {sighting.still.frame}. It needs four "
            "landmarks that are not in a line, or an outline and a trained LCENN."
        )
    centre_mm, size_mm = centre_and_size(sighting.surface.mesh)
    states = [State((pose,), np.zeros(0), centre_mm) for pose in poses]
    solutions = [_icp(states[index], sighting.terms()) for index in distinct(states, size_mm, len(states))]
    return contenders(solutions, size_mm)[:_STARTS]


def _contours(eye: EyeEvidence, traces: Sequence[Trace]) -> list[list[Outline]]:
    """What to show LCENN, likeliest first: the mask's edges less any instrument's, all of them, or traced lines."""
    if not eye.outlines:
        traced = [resample(line.points_px, 4.0) for line in eye.lines if line.label == SILHOUETTE]
        return [[Outline(points_px, line_normals(points_px), False) for points_px in traced]] if traced else []
    points_px, occluded = next((each.points_px, each.occluded) for each in traces if each.occluded is not None)
    clear = []
    for outline in eye.outlines:
        by_tool = occluded[cdist(outline.points_px, points_px).argmin(axis=1)] >= OCCLUDED_BY_TOOL
        runs = np.split(np.arange(len(by_tool)), np.flatnonzero(np.diff(by_tool)) + 1)
        runs = [run for run in runs if len(run) > 2 and not by_tool[run[0]]]
        clear += [Outline(outline.points_px[run], outline.normals[run], False) for run in runs]
    return [clear, eye.outlines] if clear and occluded.max() >= OCCLUDED_BY_TOOL else [eye.outlines]


def _contour_terms(sighting: Sighting, network: "PoseNetwork | None", view: int) -> list[Term]:
    terms: list[Term] = []
    for eye in sighting.eyes:
        distances = [
            each for each in sighting.evidence if isinstance(each, SilhouetteTerm) and each.camera is eye.camera
        ]
        if network is not None and distances:
            outlines = _contours(eye, sighting.traces[eye.eye])[0]
            terms.append(replace(ContourTerm.through(network, outlines, distances[0]), view=view))
    return terms


def _icp(state: State, terms: list[Term]) -> Solution:
    """Every step pairs the closest points afresh. The first few are tolerant, lest a far part be taken for a stray."""
    return solve(solve(state, loosen(terms, 4), 5, tolerance=0.1).state, terms, 12)
