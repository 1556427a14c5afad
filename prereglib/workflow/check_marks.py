"""Whether the user's marks suit the CT and the pictures."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from prereglib.errors import InputError
from prereglib.geometry.camera import NEAR_MM
from prereglib.geometry.pose import invert, transform
from prereglib.io.case import Case
from prereglib.registration.annotation import FEWEST_CLICKS, Annotation
from prereglib.registration.starts import pnp_poses
from prereglib.workflow.job import Job

LOOSE_FIT_MM = 8.0
"""Clicks that no rigid pose brings this close to their landmarks, on average, are more than deformation explains."""


class RigidFit(NamedTuple):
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


def check_typed_poses(job: Job, case: Case) -> None:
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


def doubts_about_marks(job: Job) -> list[str]:
    doubts = []
    for annotation, names, _, misses_mm in rigid_fits(job):
        if misses_mm.mean() > LOOSE_FIT_MM:
            doubts.append(
                f"{_place(annotation)} no pose fits the clicks: they miss their landmarks by {misses_mm.mean():.0f} mm "
                f"on average, {names[misses_mm.argmax()]} most. Check their names, and that the picture is unmirrored."
            )
    if job.recording is None:
        return doubts
    for annotation in job.annotations:
        valid = job.recording.valid[annotation.eye]
        for name, pixel in annotation.clicks_px.items():
            if not valid[tuple(np.rint(pixel[::-1]).astype(int).clip(0, np.array(valid.shape) - 1))]:
                doubts.append(f"{_place(annotation)} the click on {name} lies outside the valid region.")
        if annotation.mask is not None and (share := 1 - valid[annotation.mask].mean()) > 0.25:
            doubts.append(f"{_place(annotation)} {share:.0%} of the mask lies outside the valid region.")
    return doubts


def rigid_fits(job: Job) -> Iterator[RigidFit]:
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
                yield RigidFit(annotation, names, points_mm, misses_mm)


def _place(annotation: Annotation) -> str:
    return f"In the {annotation.eye} eye of frame {annotation.frame},"
