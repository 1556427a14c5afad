"""Adding stereo depth to a still: which points are the organ's, and when to do without."""

from dataclasses import replace

import cv2
import numpy as np
from scipy.spatial import KDTree

from prereglib.fitting.priors import ShapePrior
from prereglib.fitting.solver import Solution, State, solve
from prereglib.registration.noise import MISFIT_SCALE
from prereglib.registration.race import loosen
from prereglib.registration.sighting import Sighting
from prereglib.registration.stereo import match_stereo
from prereglib.registration.terms import DepthTerm

MISALIGNED = 0.0015
"""The angle from their epipolar lines at which matches show that the stereo calibration is wrong."""
FEWEST_POINTS = 30
GROWTH, GROWTHS = 0.05, 6
"""Without a mask, the organ's points spread from the user's marks by this angle, this many times."""
ABSURD_DEPTH = 0.2
"""The disagreement with one eye's fit beyond which stereo is left out. The audit finds smaller ones."""
_ADVICE = "(check the calibration's baseline, and `swap_eyes`)"


def add_depth(sighting: Sighting, solutions: list[Solution]) -> list[State]:
    """Add a depth term where the still allows one, given the fits without it. Returns the states to go on from."""
    rig, still, states = sighting.rig, sighting.still, [solution.state for solution in solutions]
    if not (sighting.settings.stereo and {"left", "right"} <= still.images.keys() & rig.keys()):
        return states
    points = match_stereo(still.images, rig, sighting.region(states[0], 0.01), sighting.valid)
    if points.misalignment_px > max(MISALIGNED * rig["left"].focal_px, 1):
        sighting.doubts.append(
            f"the eyes are {points.misalignment_px:.1f} px out of line with their calibration, so one eye was used "
            "(calibrate the scope again, and check that the eyes are not swapped or out of step)"
        )
        _keep_one_eye(sighting)
        return states
    if len(points) < FEWEST_POINTS:
        sighting.notes.append(f"In frame {still.frame} the eyes' pictures could not be matched to measure depth.")
        return states

    term = DepthTerm(surface=sighting.surface, camera=rig["left"], points=points, masked=sighting.left_mask is not None)
    if not term.masked:
        term, states[0] = _grow(sighting, term, states[0])
    excess, expected_mm, measured_mm = min(_disagreement(term, solution) for solution in solutions)
    if excess > ABSURD_DEPTH:
        sighting.doubts.append(
            f"stereo puts it {measured_mm:.0f} mm away, but its size in the picture puts it {expected_mm:.0f} mm away "
            f"{_ADVICE}"
        )
        _keep_one_eye(sighting)
        return [solution.state for solution in solutions]
    sighting.evidence.append(term)
    return states


def drop_contradicted_depth(sighting: Sighting, state: State) -> bool:
    """Go back to one eye if the best fit cannot follow the depths. Says whether it did."""
    for term in sighting.evidence:
        if isinstance(term, DepthTerm):
            pairs = term.pair(state)
            noise = term.noise(pairs)
            if noise.scale > MISFIT_SCALE or pairs.followed(noise) < 0.3:
                _keep_one_eye(sighting)
                sighting.doubts.append(f"it cannot take the shape that stereo measures, so one eye was used {_ADVICE}")
                return True
    return False


def _disagreement(term: DepthTerm, solution: Solution) -> tuple[float, float, float]:
    """The log of the ratio between a fit's depth and stereo's, less two of the fit's errors; then both depths."""
    expected_mm = term.surface.seen(solution.state, 0, term.camera).cast(term.points.pixels)[1]
    hit = np.isfinite(expected_mm)
    if not hit.any():
        return 0.0, 0.0, 0.0
    expected, measured = float(np.median(expected_mm[hit])), float(np.median(term.points.points_mm[hit, 2]))
    return abs(np.log(measured / expected)) - 2 * np.sqrt(solution.covariance[5, 5]) / expected, expected, measured


def _keep_one_eye(sighting: Sighting) -> None:
    kept = [term for term in sighting.evidence if not isinstance(term, DepthTerm)]
    sighting.evidence = [term for term in kept if term.camera is kept[0].camera]


def _grow(sighting: Sighting, term: DepthTerm, state: State) -> tuple[DepthTerm, State]:
    """The term with only the points that continue the surface between the user's marks, and the fit to them.

    An organ lies partly buried, and given all the points at once it would bend up onto the fat around it.
    """
    pixels = term.points.pixels
    marks_px = [eye.clicks_px for eye in sighting.eyes if eye.eye == "left"]
    marks_px += [trace.points_px for trace in sighting.traces.get("left", [])]
    if not sum(map(len, marks_px)):
        return term, state
    hull = cv2.convexHull(np.vstack(marks_px).astype(np.float32))
    inside = np.array([cv2.pointPolygonTest(hull, pixel, True) for pixel in pixels.tolist()])
    taken = inside >= min(0, np.sort(inside)[-FEWEST_POINTS])
    others = [*sighting.terms(), ShapePrior()]
    for least_scale in (8, 3):
        state = solve(state, loosen([*others, replace(term, points=term.points[taken])], least_scale), 3).state
    for _ in range(GROWTHS):
        state = solve(state, [*others, replace(term, points=term.points[taken])], 2).state
        residuals = term.pair(state).residuals
        fitting = residuals < 2.5 * max(1, 1.5 * np.median(residuals[taken]))
        near = KDTree(pixels[taken & fitting]).query(pixels)[0] < GROWTH * term.camera.focal_px
        taken |= near & fitting
    return replace(term, points=term.points[taken]), state
