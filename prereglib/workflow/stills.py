"""Registering a job's organs on marked frames."""

import platform
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import metadata

import numpy as np

from prereglib import __version__
from prereglib.catalog.anatomy import Anatomy, AnatomyPoint
from prereglib.errors import InputError
from prereglib.fitting.fit import Estimate
from prereglib.geometry.mesh import Mesh
from prereglib.io.results import Result, fingerprint
from prereglib.progress import Progress
from prereglib.registration.annotation import FEWEST_CLICKS
from prereglib.registration.register import register
from prereglib.registration.result import Registration
from prereglib.registration.still import Still
from prereglib.workflow.job import Job
from prereglib.workflow.locate import Locator

_PLACED_RADIUS_MM = 15.0
"""The uncertainty of a pose that was given without any."""
_LIBRARIES = ("av", "numba", "numpy", "opencv-python-headless", "scikit-learn", "scipy", "simpleitk", "torch", "vtk")


def new_result(job: Job) -> Result:
    """The job's result before any frame is done."""
    kind = "video" if job.is_video else "stills" if job.frame_count else "anatomy"
    recording = job.recording
    valid = job.valid if job.valid is not None else recording.valid if recording is not None else {}
    result = Result(_with_targets(job.anatomy), job.rig, kind, job.frame_count, dict(valid))  # type: ignore[arg-type]
    result.notes = [*job.anatomy.notes]
    result.settings = {
        **job.provenance,
        "registration": job.registration.model_dump(mode="json", exclude={"network"}) | {"network": bool(job.network)},
        "tracking": job.tracking.model_dump(mode="json"),
    }
    result.versions = {"PreRegExtension": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            result.versions[name] = metadata.version(name)
    result.timing = {"prepare_s": job.prepare_s, "register_s": None, "frame_ms": None, "frame_p99_ms": None}
    return result


def require_marks(job: Job) -> list[int]:
    """The marked frames, of which there must be one."""
    if not (frames := job.marked_frames):
        raise InputError("no frame has landmarks, a mask or traced lines to register; annotate at least one")
    return frames


def register_organ(
    job: Job,
    result: Result,
    organ: str,
    images: Mapping[int, dict[str, np.ndarray]],
    progress: Progress,
    tracked: np.ndarray | None = None,
) -> tuple[Registration, list[int]]:
    """Fit one organ to those of the given frames that show its marks, and note the residuals in the result.

    `tracked` is the pose that tracking had reached. Returns the registration, and the frame of each estimate.
    """
    model = job.anatomy.organs[organ]
    result.fingerprints |= {frame: fingerprint(eyes["left"]) for frame, eyes in images.items() if "left" in eyes}
    frames = [frame for frame in images if job.has_marks(frame, organ)]
    if not frames:
        frames = [frame for frame in images if organ in job.starts.get(frame, {})]
        return Registration(model, [_placed(job, organ, frame) for frame in frames]), frames
    placed = {frame: fits[organ].ct_to_camera for frame, fits in job.starts.items() if organ in fits}
    # Four landmarks fix a pose alone, and a correction must not inherit the error that it is there to mend.
    start = tracked if len(job.clicked(frames[0], organ)) < FEWEST_CLICKS else None
    # The published registration has a field of its own, whose weights would mean nothing to the tracker.
    settings = job.registration.model_copy(update={"preset": "default"}) if job.is_video else job.registration
    registration = register(
        model,
        job.marks(organ),
        job.rig,
        [Still(frame, images[frame], job.annotations_of(frame), placed.get(frame)) for frame in frames],
        settings,
        valid=result.valid or None,
        start=start,
        network=(job.network or {}).get(organ),
        progress=progress,
    )
    result.landmarks += registration.landmarks
    result.lines += registration.lines
    result.rivals[organ] = [*result.rivals.get(organ, ()), *registration.rivals]
    add_notes(result, registration.notes)
    return registration, frames


def forget_residuals(result: Result, frame: int) -> None:
    result.landmarks = [residual for residual in result.landmarks if residual.frame != frame]
    result.lines = [residual for residual in result.lines if residual.frame != frame]
    result.rivals = {organ: [r for r in rivals if r.frame != frame] for organ, rivals in result.rivals.items()}


def add_notes(result: Result, notes: Sequence[str]) -> None:
    result.notes = list(dict.fromkeys([*result.notes, *notes]))


def _placed(job: Job, organ: str, frame: int) -> Estimate:
    fit = job.starts[frame][organ]
    if len(fit.weights) != (count := job.anatomy.organs[organ].modes.mode_count):
        fit = replace(fit, weights=np.zeros(count))
    elif isinstance(fit, Estimate):
        return fit
    return Locator(job.anatomy).uncertain(organ, fit, _PLACED_RADIUS_MM)


def _with_targets(anatomy: Anatomy) -> Anatomy:
    """An organ without targets reports the centre of each of its structures, or else its own."""
    targets = dict(anatomy.targets)
    for organ, model in anatomy.organs.items():
        if not any(point.organ == organ for point in anatomy.targets.values()):
            for name, mesh in (model.structures or model.meshes).items():
                targets.setdefault(f"{name}-centre", AnatomyPoint(organ, _centroid_mm(mesh)))
    return replace(anatomy, targets=targets)


def _centroid_mm(mesh: Mesh) -> np.ndarray:
    """The centre of the enclosed volume: that of the tetrahedra from one point to each face, by their volumes."""
    apex_mm = mesh.vertices_mm.mean(axis=0)
    corners_mm = mesh.vertices_mm[mesh.faces] - apex_mm
    return apex_mm + np.average(corners_mm.sum(axis=1) / 4, axis=0, weights=np.linalg.det(corners_mm))
