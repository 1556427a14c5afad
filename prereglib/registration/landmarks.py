"""Poses from landmarks that may be mispaired, and what to tell the user about them."""

from itertools import combinations

import numpy as np

from prereglib.fitting.solver import State
from prereglib.geometry.pose import invert, transform
from prereglib.registration.annotation import FEWEST_CLICKS
from prereglib.registration.evidence import EyeEvidence
from prereglib.registration.result import LandmarkResidual
from prereglib.registration.starts import pnp_poses
from prereglib.registration.terms import LandmarkTerm

COLLINEAR = 0.05
"""Points are on a line if their spread across it is under this share of their spread along it."""
MOST_TRIPLES = 60
ROUGH_SCALE = 2.0
"""Clicks that err by this many times the nominal are worth a word, though the fit allows for them."""


def shortcoming(evidence: EyeEvidence) -> str | None:
    """Why one eye's landmarks cannot fix a pose by themselves, if they cannot."""
    names = ", ".join(evidence.names)
    if len(evidence.names) >= 3 and _collinear(evidence.landmarks_mm):
        return f"the landmarks {names} are collinear, so the organ could turn about their line"
    if len(evidence.names) < FEWEST_CLICKS:
        return f"too few landmarks are clicked ({names or 'none'}): a pose needs at least four"
    return None


def landmark_poses(evidence: EyeEvidence) -> list[np.ndarray]:
    """The poses `ct_to_camera` that fit all of one eye's landmarks."""
    return _poses(evidence, list(range(len(evidence.names))))


def consensus_poses(evidence: EyeEvidence, seed: int) -> list[np.ndarray]:
    """The poses that fit three landmarks each, those that the other landmarks agree with first."""
    count, camera = len(evidence.names), evidence.camera
    if count**3 < 6 * MOST_TRIPLES:
        triples = [list(triple) for triple in combinations(range(count), 3)]
    else:
        rng = np.random.default_rng(seed)
        triples = [list(rng.choice(count, 3, replace=False)) for _ in range(MOST_TRIPLES)]

    def disagreement(pose: np.ndarray) -> float:
        pixels = camera.project(transform(camera.left_to_eye @ pose, evidence.landmarks_mm))
        return float(np.log(0.03 + np.linalg.norm(pixels - evidence.clicks_px, axis=1) / camera.focal_px).sum())

    return sorted((pose for triple in triples for pose in _poses(evidence, triple)), key=disagreement)


def landmark_report(term: LandmarkTerm, state: State, frame: int) -> tuple[list[LandmarkResidual], list[str]]:
    """Each click's residual, and a note on each that the fit left out."""
    evidence, positions_mm = term.evidence, term.positions_mm(state)
    distances_px = np.linalg.norm(evidence.clicks_px[:, None] - term.camera.project(positions_mm), axis=2)
    noise = term.noise(term.pair(state))
    used = noise.trust > 0.5
    residuals, notes = [], []
    for i, name in enumerate(evidence.names):
        distance_px = float(distances_px[i, i])
        distance_mm = distance_px * abs(float(positions_mm[i, 2])) / term.camera.focal_px
        residuals.append(LandmarkResidual(name, frame, evidence.eye, distance_px, distance_mm, bool(used[i])))
        if not used[i]:
            nearest = int(np.argmin(distances_px[i]))
            guess = f" It lies near {evidence.names[nearest]}." if distances_px[i, nearest] < distance_px / 3 else ""
            notes.append(
                f"Landmark {name} in the {evidence.eye} eye of frame {frame} looks mispaired and was left out: "
                f"its click is {distance_mm:.0f} mm from where the other evidence puts it.{guess}"
            )
    if noise.scale > ROUGH_SCALE and used.any():
        mean_mm = np.mean([residual.distance_mm for residual in residuals if residual.used])
        notes.append(
            f"The clicks in the {evidence.eye} eye of frame {frame} lie {mean_mm:.0f} mm from the fit on average, so "
            "they count for little. Check that they were made on that frame and in that eye."
        )
    return residuals, notes


def _collinear(points_mm: np.ndarray) -> bool:
    spread = np.linalg.svd(points_mm - points_mm.mean(axis=0), compute_uv=False)
    return bool(spread[1] <= COLLINEAR * spread[0])


def _poses(evidence: EyeEvidence, chosen: list[int]) -> list[np.ndarray]:
    points_mm = evidence.landmarks_mm[chosen]
    if len(chosen) < 3 or _collinear(points_mm):
        return []
    poses = pnp_poses(points_mm, evidence.clicks_px[chosen], evidence.camera)
    return [invert(evidence.camera.left_to_eye) @ pose for pose in poses]
