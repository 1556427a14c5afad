"""The poses that could explain one still. The search widens only as far as it has to."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from prereglib.errors import InputError
from prereglib.fitting.priors import GaussianPrior
from prereglib.fitting.solver import Solution, State
from prereglib.geometry.pose import invert, transform
from prereglib.registration.annotation import SILHOUETTE
from prereglib.registration.depth import add_depth, drop_contradicted_depth
from prereglib.registration.evidence import EyeEvidence
from prereglib.registration.landmarks import consensus_poses, landmark_poses, shortcoming
from prereglib.registration.priors import ViewPrior
from prereglib.registration.race import COARSE, FINE, Round, race, surprise
from prereglib.registration.search import search_views
from prereglib.registration.shading import ShadingTerm, cells_of
from prereglib.registration.sighting import Sighting
from prereglib.registration.sightlines import Sightlines
from prereglib.registration.terms import LandmarkTerm

if TYPE_CHECKING:
    from prereglib.registration.nrivr.estimator import PoseNetwork

POOR_SCALE = 2.0
"""A fit is poor if a term's errors are over this many times their nominal size."""
POOR_WEIGHTS = 8.0
"""It is also poor if it takes a deformation of this many standard deviations."""
DRAG_INFORMATION = np.diag(1 / np.array([0.35, 0.35, 0.35, 30, 30, 50]) ** 2)
"""A pose set by hand is good to about 20°, 30 mm across the picture and 50 mm in depth."""


def explain(
    sighting: Sighting,
    usual: ViewPrior,
    start: np.ndarray | None,
    network: "PoseNetwork | None",
    tick: Callable[[], None],
) -> list[Solution]:
    """The distinct fits to a still, best first. `tick` is called often, and may raise to cancel."""
    surface, settings, eyes = sighting.surface, sighting.settings, sighting.eyes

    def refine(states: Sequence[State], rounds: Sequence[Round]) -> list[Solution]:
        return race(states, sighting.terms(), rounds, surface.modes.mode_count, surface.radius_mm, tick)

    def fit(poses: Sequence[np.ndarray]) -> list[Solution]:
        return refine([State((pose,), np.zeros(0), surface.centre_mm) for pose in poses], COARSE)

    def search(eye: EyeEvidence, views: ViewPrior | None) -> list[np.ndarray]:
        traces = sighting.traces[eye.eye]
        return list(search_views(surface.mesh, sighting.marks.curves, eye, traces, views, settings.seed))

    traced = [eye for eye in eyes if sighting.traces[eye.eye]][:1]
    anchored = any(shortcoming(eye) is None for eye in eyes)
    poses = [pose for eye in eyes for pose in landmark_poses(eye)]
    start = _usable(sighting, start, needed=not (poses or traced))
    if start is not None:
        poses.insert(0, start)
    if not anchored:
        _report_shortcoming(sighting, can_go_on=bool(poses or traced))
        sighting.priors.append(usual if start is None else GaussianPrior(start, DRAG_INFORMATION))

    solutions = fit(poses) if anchored else []
    if _poor(sighting, solutions):
        sighting.priors += [Sightlines(surface, eye) for eye in eyes]
        poses += [pose for eye in eyes for pose in consensus_poses(eye, settings.seed)[:12]]
        for eye in traced:
            if network is not None and eye.outlines:
                poses += [invert(eye.camera.left_to_eye) @ pose for pose in network.propose(eye.outlines, eye.camera)]
            poses += search(eye, usual)
        solutions = fit(poses)
    for eye in traced:
        if (eye.names or any(line.label != SILHOUETTE for line in eye.lines)) and _poor(sighting, solutions):
            solutions = sorted(solutions + fit(search(eye, None)), key=surprise)
    if not solutions:
        raise InputError(
            f"No pose puts the {sighting.organ} in front of the camera in frame {sighting.still.frame}. "
            "Check that each click is on the landmark that it names, and that the calibration is this scope's."
        )

    states = add_depth(sighting, solutions)
    # Landmarks alone do not say closely enough which pixels are the organ's.
    if "left" in sighting.still.images and sighting.traces.get("left"):
        camera = sighting.rig["left"]
        region, masked = sighting.region(states[0], -0.01), sighting.left_mask is not None
        cells = cells_of(sighting.still.images["left"], camera, region, masked)
        sighting.shading.append(ShadingTerm(surface=surface, camera=camera, cells=cells))
    refined = refine(states, FINE)
    if drop_contradicted_depth(sighting, refined[0].state):
        return refine([solution.state for solution in solutions], FINE)
    return refined


def _usable(sighting: Sighting, start: np.ndarray | None, needed: bool) -> np.ndarray | None:
    """The user's start, unless it shows none of the organ."""
    if start is None:
        return None
    vertices_mm = transform(start, sighting.surface.mesh.vertices_mm)
    if sighting.rig["left"].sees(vertices_mm).any():
        return start
    depth_mm = vertices_mm[:, 2].mean()
    where = (
        f"{-depth_mm:.0f} mm behind the camera, as an inverted pose would" if depth_mm < 0 else "outside the picture"
    )
    problem = f"The starting pose puts the {sighting.organ} {where}"
    if needed:
        raise InputError(f"{problem}. Bring it into view, or click four or more landmarks.")
    sighting.notes.append(f"{problem}, so it was not used.")
    return None


def _report_shortcoming(sighting: Sighting, can_go_on: bool) -> None:
    most = max(sighting.eyes, key=lambda eye: len(eye.names), default=None)
    reason = shortcoming(most) if most and most.names else None
    if not can_go_on:
        raise InputError(
            f"The {sighting.organ} cannot be registered in frame {sighting.still.frame}: "
            f"{reason or 'it has no landmarks, traced lines or mask with an edge inside the picture'}. "
            "Click four or more landmarks spread over the organ, or outline it."
        )
    if reason:
        sighting.notes.append(f"In frame {sighting.still.frame}, {reason}.")


def _poor(sighting: Sighting, solutions: Sequence[Solution]) -> bool:
    """Whether a better fit than the best of these is worth seeking."""
    if not solutions or np.linalg.norm(solutions[0].state.weights) > POOR_WEIGHTS:
        return True
    for term in sighting.evidence:
        noise = term.noise(term.pair(solutions[0].state))
        if noise.scale > POOR_SCALE or term.followed(noise) < (1 if isinstance(term, LandmarkTerm) else 0.7):
            return True
    return False
