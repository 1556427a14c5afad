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
from prereglib.registration.race import COARSE, FINE, contenders, distinct, race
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
MOST_PROPOSALS, PROPOSALS_APART_MM = 16, 10.0
"""How many poses the search may enter for the race, and how much they differ."""


def explain(
    sighting: Sighting, usual: ViewPrior, network: "PoseNetwork | None", tick: Callable[[], None]
) -> list[Solution]:
    """The distinct fits to a still, best first. `tick` is called often, and may raise to cancel."""
    solutions = _fit_marks(sighting, usual, network, tick)
    if not solutions:
        raise InputError(
            f"No pose puts the {sighting.organ} in front of the camera in frame {sighting.still.frame}. "
            "Check that each click is on the landmark that it names, and that the calibration is this scope's."
        )
    states = add_depth(sighting, solutions)
    _add_shading(sighting, states[0])
    refined = race(states, sighting.terms(), FINE, sighting.surface, tick)
    if drop_contradicted_depth(sighting, refined[0].state):
        return race([solution.state for solution in solutions], sighting.terms(), FINE, sighting.surface, tick)
    return refined


def _fit_marks(
    sighting: Sighting, usual: ViewPrior, network: "PoseNetwork | None", tick: Callable[[], None]
) -> list[Solution]:
    """The distinct fits to what the user marked, before the pictures have a say."""
    surface, eyes = sighting.surface, sighting.eyes

    def fit(poses: Sequence[np.ndarray]) -> list[Solution]:
        return race([surface.undeformed(pose) for pose in poses], sighting.terms(), COARSE, surface, tick)

    traced = next((eye for eye in eyes if sighting.traces[eye.eye]), None)
    anchored = any(shortcoming(eye) is None for eye in eyes)
    poses = [pose for eye in eyes for pose in landmark_poses(eye)]
    start = _usable_start(sighting, needed=not (poses or traced))
    if start is not None:
        poses.insert(0, start)
    if not anchored:
        _report_shortcoming(sighting, can_go_on=bool(poses or traced))
        sighting.priors.append(usual if start is None else GaussianPrior(start, DRAG_INFORMATION))
    elif not _poor(sighting, solutions := fit(poses)):
        return solutions

    sighting.priors += [Sightlines(surface, eye) for eye in eyes]
    poses += [pose for eye in eyes for pose in consensus_poses(eye, sighting.settings.seed)[:12]]
    if traced is None:
        return fit(poses)
    if network is not None and traced.outlines:
        poses += [invert(traced.camera.left_to_eye) @ pose for pose in network.propose(traced.outlines, traced.camera)]
    solutions = fit([*poses, *_search(sighting, traced, usual)])
    labelled = traced.names or any(line.label != SILHOUETTE for line in traced.lines)
    if labelled and _poor(sighting, solutions):
        return contenders([*solutions, *fit(_search(sighting, traced, None))], surface.radius_mm)
    return solutions


def _search(sighting: Sighting, eye: EyeEvidence, views: ViewPrior | None) -> list[np.ndarray]:
    surface = sighting.surface
    poses = search_views(surface, sighting.marks.curves, eye, sighting.traces[eye.eye], views, sighting.settings.seed)
    states = [surface.undeformed(pose) for pose in poses]
    return [poses[index] for index in distinct(states, surface.radius_mm, MOST_PROPOSALS, PROPOSALS_APART_MM)]


def _add_shading(sighting: Sighting, state: State) -> None:
    # Landmarks alone do not say closely enough which pixels are the organ's.
    if "left" in sighting.still.images and sighting.traces.get("left"):
        camera, region = sighting.rig["left"], sighting.region(state, -0.01)
        cells = cells_of(sighting.still.images["left"], camera, region, masked=sighting.left_mask is not None)
        sighting.shading.append(ShadingTerm(surface=sighting.surface, camera=camera, cells=cells))


def _usable_start(sighting: Sighting, needed: bool) -> np.ndarray | None:
    """The user's start, unless it shows none of the organ."""
    if (start := sighting.still.start) is None:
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
        pairs = term.pair(solutions[0].state)
        noise = term.noise(pairs)
        if noise.scale > POOR_SCALE or pairs.followed(noise) < (1 if isinstance(term, LandmarkTerm) else 0.7):
            return True
    return False
