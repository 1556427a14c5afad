"""Whether the user's marks, the CT and the pictures can all be of one scene."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from prereglib.calibration.stereo_check import depths_mm, match_pictures
from prereglib.errors import InputError
from prereglib.geometry.camera import NEAR_MM
from prereglib.geometry.pose import invert, transform
from prereglib.io.case import Case
from prereglib.registration.annotation import Annotation
from prereglib.registration.starts import pnp_poses
from prereglib.workflow.job import Job

FEWEST_CLICKS = 4
LOOSE_FIT_MM = 8.0
"""Clicks that no rigid pose brings this close to their landmarks, on average, are more than deformation explains."""
DEPTH_FACTOR = 1.6
"""Landmarks alone give depth to within about 20%."""


class _RigidFit(NamedTuple):
    annotation: Annotation
    names: list[str]
    points_mm: np.ndarray
    """(N, 3): the landmarks in the annotation's eye."""
    misses_mm: np.ndarray
    """(N,): how far each lies from its click."""

    @property
    def gives_depth(self) -> bool:
        """Whether there are clicks to spare and all agree. One wrong click can double the depth."""
        spread_mm = np.linalg.norm(self.points_mm - self.points_mm.mean(axis=0), axis=1).mean()
        return len(self.names) > FEWEST_CLICKS and self.misses_mm.mean() < 0.15 * spread_mm


def check_marks(job: Job, case: Case) -> None:
    """Refuse marks that would give a wrong result."""
    _check_poses(job, case)
    if case.camera and case.camera.check_stereo:
        check_eye_order(job, str(case.path))


def _check_poses(job: Job, case: Case) -> None:
    """Refuse a typed pose that is behind the camera, or plainly the inverse of what was meant."""
    for number, (entry, annotation) in enumerate(zip(case.annotations, job.annotations, strict=True), 1):
        if entry.pose is None or annotation.organ is None:
            continue
        pose, surface_mm = np.array(entry.pose), job.anatomy.organs[annotation.organ].surface.vertices_mm
        placed_mm, sees = transform(pose, surface_mm), job.rig["left"].sees
        inverse_fits = not sees(placed_mm).any() and sees(transform(invert(pose), surface_mm)).mean() > 0.5
        behind = placed_mm[:, 2].max() < NEAR_MM
        if behind or inverse_fits:
            where = f"{-placed_mm[:, 2].mean():.0f} mm behind the camera" if behind else "out of view"
            raise InputError(
                f"{case.path}: annotations[{number}].pose puts the {annotation.organ} {where}"
                f"{', and its inverse would fit' if inverse_fits else ''}; give ct_to_camera, with z forwards in mm"
            )


def check_eye_order(job: Job, source: str) -> None:
    """Refuse a stereo pair whose depth is far from that at which the landmarks put the organ.

    Where the eyes' principal points are far apart, as on a da Vinci, swapped pictures still meet in front of the
    camera and on their epipolar lines. Only the organ's known size gives them away.
    """
    recording = job.recording
    if recording is None or not recording.has_pictures or "right" not in job.rig:
        return
    if (fit := next((fit for fit in _rigid_fits(job) if fit.gives_depth), None)) is None:
        return
    annotation, points_mm = fit.annotation, fit.points_mm
    images, camera = recording.frame(annotation.frame), job.rig[annotation.eye]
    matches = match_pictures(images["left"], images["right"], recording.valid["left"])
    own_px = matches[annotation.eye == "right"]
    gaps_px = np.linalg.norm(own_px[:, None] - camera.project(points_mm), axis=2)
    near = gaps_px.min(axis=1) < 0.06 * camera.focal_px
    if near.sum() < 8:
        return
    expected_mm = points_mm[gaps_px.argmin(axis=1)[near], 2]
    factor, swapped = (
        float(np.median(depths_mm(first[near], second[near], job.rig) / expected_mm))
        for first, second in (matches, matches[::-1])
    )
    if not 1 / DEPTH_FACTOR < factor < DEPTH_FACTOR:
        advice = "check the calibration's baseline and the CT's units, or set one_eye = true under [camera]"
        if 1 / DEPTH_FACTOR < swapped < DEPTH_FACTOR:
            advice = "the eyes look swapped; change swap_eyes"
        depth_mm = np.median(expected_mm)
        raise InputError(
            f"{source}: in frame {annotation.frame} the landmarks put the organ {depth_mm:.0f} mm from the lens, "
            f"but stereo puts it at {factor * depth_mm:.0f} mm; {advice}"
        )


def doubts_about_marks(job: Job) -> list[str]:
    doubts = []
    for annotation, names, _, misses_mm in _rigid_fits(job):
        if misses_mm.mean() > LOOSE_FIT_MM:
            doubts.append(
                f"{_place(annotation)} no pose fits the clicks: they miss their landmarks by {misses_mm.mean():.0f} mm "
                f"on average, {names[misses_mm.argmax()]} most. Check their names, and that the picture is unmirrored."
            )
    for annotation in job.annotations if job.recording else ():
        assert job.recording is not None
        valid = job.recording.valid[annotation.eye]
        for name, pixel in annotation.clicks_px.items():
            if not valid[tuple(np.rint(pixel[::-1]).astype(int).clip(0, np.array(valid.shape) - 1))]:
                doubts.append(f"{_place(annotation)} the click on {name} lies outside the valid region.")
        if annotation.mask is not None and (share := 1 - valid[annotation.mask].mean()) > 0.25:
            doubts.append(f"{_place(annotation)} {share:.0%} of the mask lies outside the valid region.")
    return doubts


def _rigid_fits(job: Job) -> Iterator[_RigidFit]:
    """One for each organ that has enough clicks in a picture."""
    for annotation in job.annotations:
        for organ in job.anatomy.organs:
            landmarks, camera = job.marks(organ).landmarks, job.rig[annotation.eye]
            names = [name for name in annotation.clicks_px if name in landmarks]
            if len(names) < FEWEST_CLICKS:
                continue
            ct_mm, clicks_px = (np.array([by_name[n] for n in names]) for by_name in (landmarks, annotation.clicks_px))
            for pose in pnp_poses(ct_mm, clicks_px, camera)[:1]:
                points_mm = transform(pose, ct_mm)
                misses_mm = np.linalg.norm(camera.rays(clicks_px) * points_mm[:, 2:] - points_mm, axis=1)
                yield _RigidFit(annotation, names, points_mm, misses_mm)


def _place(annotation: Annotation) -> str:
    return f"In the {annotation.eye} eye of frame {annotation.frame},"
