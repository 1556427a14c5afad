"""Whether the depth that stereo gives suits the organ, as one eye's marks and the CT place it."""

from dataclasses import replace
from statistics import correlation

import numpy as np

from prereglib.calibration.stereo_check import FEWEST_MATCHES, depths_mm, fits_swapped, match_pictures
from prereglib.errors import InputError
from prereglib.geometry.silhouette import silhouette
from prereglib.io.frames import Recording
from prereglib.registration.annotation import FEWEST_CLICKS
from prereglib.workflow.check_marks import rigid_fits
from prereglib.workflow.job import Job

DEPTH_FACTOR = 1.6
"""One eye gives depth to within about 20%."""
INSIDE_OUT = -0.4
"""A rank correlation of stereo's depths with the organ's. It is about 0.9 for eyes in the right order."""
_SWAPPED = "the eyes look swapped; change swap_eyes"


def check_stereo_depth(job: Job, source: str) -> None:
    """Refuse a stereo pair that shows the organ inside out, or at a depth that its size rules out."""
    recording = job.recording
    if recording is None or not recording.has_pictures or "right" not in job.rig or not job.marked_frames:
        return
    frame = job.marked_frames[0]
    images = recording.frame(frame)
    # Twin lenses with principal points far apart, as on a da Vinci, make the rays meet in either order.
    if fits_swapped(*match_pictures(images["left"], images["right"], recording.valid["left"]), job.rig):
        _check_relief(job, recording, frame, source)
    _check_landmark_depth(job, recording, source)


def _check_relief(job: Job, recording: Recording, frame: int, source: str) -> None:
    from prereglib.geometry.view import SurfaceView

    marked = {a.eye for a in job.annotations_of(frame) if a.clicks_px or a.lines or a.mask is not None}
    eye = "right" if marked == {"right"} else "left"
    images, camera = recording.frame(frame), job.rig[eye]
    for organ, vertices_mm in _surfaces_from_one_eye(job, recording, frame, eye).items():
        mesh = job.anatomy.organs[organ].surface
        region = silhouette(mesh, vertices_mm, camera) & recording.valid[eye]
        own_px, other_px = match_pictures(images[eye], images["right" if eye == "left" else "left"], region)
        if len(own_px) < FEWEST_MATCHES:
            continue
        expected_mm = SurfaceView(mesh, vertices_mm, camera).cast(own_px)[1]
        pair = (own_px, other_px) if eye == "left" else (other_px, own_px)
        given_mm, swapped_mm = depths_mm(*pair, job.rig), depths_mm(*pair[::-1], job.rig)
        if _agrees(np.median(swapped_mm / expected_mm)) and _is_inside_out(own_px, 1 / given_mm, 1 / expected_mm):
            raise InputError(
                f"{source}: in frame {frame} stereo shows the {organ} inside out, its far parts nearest; {_SWAPPED}"
            )


def _surfaces_from_one_eye(job: Job, recording: Recording, frame: int, eye: str) -> dict[str, np.ndarray]:
    """Each organ's vertices (V, 3) in one eye's frame, as that eye's marks alone place them."""
    from prereglib.workflow.steps import register

    alone = Job(
        job.anatomy,
        {"left": replace(job.rig[eye], left_to_eye=np.eye(4))},
        annotations=[replace(a, frame=0, eye="left") for a in job.annotations_of(frame) if a.eye == eye],
        registration=job.registration.model_copy(update={"preset": "default", "rigid": True}),
        valid={"left": recording.valid[eye]},
        starts={0: job.starts.get(frame, {})},
    )
    try:
        fits = register(alone).frames[0].fits
    except InputError:  # The marks need both eyes, or the run itself will say what they lack.
        return {}
    models = job.anatomy.organs
    return {
        organ: fit.locate(models[organ].embed_surface())
        for organ, fit in fits.items()
        if fit.status != "lost" and _has_one_pose(alone, organ)
    }


def _has_one_pose(job: Job, organ: str) -> bool:
    """Three clicks alone also fit a pose that is mirrored in depth."""
    outlined = any(a.organ == organ and (a.mask is not None or a.lines) for a in job.annotations)
    return outlined or organ in job.starts[0] or len(job.clicked(0, organ)) >= FEWEST_CLICKS


def _is_inside_out(pixels: np.ndarray, nearness: np.ndarray, expected: np.ndarray) -> bool:
    """Whether inverse depths (N,) oppose the expected ones, both as they are and in their curvature alone.

    One eye may get an organ's tilt wrong, but not whether it bulges.
    """
    both = np.column_stack([nearness, expected])
    plane = np.column_stack([pixels, np.ones(len(pixels))])
    curved = both - plane @ np.linalg.lstsq(plane, both)[0]
    return max(_rank_correlation(both), _rank_correlation(curved)) < INSIDE_OUT


def _rank_correlation(pairs: np.ndarray) -> float:
    ranks = pairs.argsort(axis=0).argsort(axis=0)
    return correlation(ranks[:, 0].tolist(), ranks[:, 1].tolist())


def _check_landmark_depth(job: Job, recording: Recording, source: str) -> None:
    fit = next((fit for fit in rigid_fits(job) if fit.gives_depth), None)
    if fit is None:
        return
    annotation = fit.annotation
    images, camera = recording.frame(annotation.frame), job.rig[annotation.eye]
    left_px, right_px = match_pictures(images["left"], images["right"], recording.valid["left"])
    own_px = left_px if annotation.eye == "left" else right_px
    gaps_px = np.linalg.norm(own_px[:, None] - camera.project(fit.points_mm), axis=2)
    near = gaps_px.min(axis=1) < 0.06 * camera.focal_px
    if near.sum() < 8:
        return
    expected_mm = fit.points_mm[gaps_px.argmin(axis=1)[near], 2]
    factor = np.median(depths_mm(left_px[near], right_px[near], job.rig) / expected_mm)
    if _agrees(factor):
        return
    advice = "check the calibration's baseline and the CT's units, or set one_eye = true under [camera]"
    if _agrees(np.median(depths_mm(right_px[near], left_px[near], job.rig) / expected_mm)):
        advice = _SWAPPED
    depth_mm = np.median(expected_mm)
    raise InputError(
        f"{source}: in frame {annotation.frame} the landmarks put the organ {depth_mm:.0f} mm from the lens, "
        f"but stereo puts it at {factor * depth_mm:.0f} mm; {advice}"
    )


def _agrees(depth_ratio: float | np.floating) -> bool:
    return bool(1 / DEPTH_FACTOR < depth_ratio < DEPTH_FACTOR)
