"""From a case file to a job."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from prereglib.catalog.anatomy import Anatomy, attach_marks
from prereglib.errors import InputError
from prereglib.fitting.fit import OrganFit
from prereglib.io.anatomy import content_of, read_marks
from prereglib.io.annotations import read_annotations
from prereglib.io.camera_poses import read_camera_poses
from prereglib.io.case import Case, load_case
from prereglib.io.labels import Names
from prereglib.io.recording import Recording, open_recording
from prereglib.io.video import video_digest
from prereglib.progress import Progress, silent
from prereglib.registration.annotation import Annotation
from prereglib.workflow.cache import cache_key
from prereglib.workflow.check_depth import check_stereo_depth
from prereglib.workflow.check_marks import check_typed_poses, doubts_about_marks
from prereglib.workflow.check_poses import log_in_step
from prereglib.workflow.job import Job
from prereglib.workflow.prepare import named_network, prepare_models

_RUNNING_CODE = (
    "calibration",
    "catalog",
    "fitting",
    "geometry",
    "io",
    "outlining",
    "registration",
    "review",
    "tracking",
    "workflow",
)


def open_case(case: str | Path | Case, preset: str | None = None) -> Case:
    """The case, with the network that its model file names, and one preset throughout if one is given."""
    case = case if isinstance(case, Case) else load_case(case)
    if case.registration.network is None and (network := named_network(case.anatomy)):
        case = case.model_copy(update={"registration": case.registration.model_copy(update={"network": network})})
    if preset is None:
        return case
    if preset not in ("default", "paper"):
        raise InputError(f"there is no preset {preset!r}; choose default or paper")
    sections = {
        name: getattr(case, name).model_copy(update={"preset": preset}) for name in ("registration", "tracking")
    }
    return case.model_copy(update=sections)


def load_job(
    case: str | Path | Case, *, preset: str | None = None, cache: bool = True, progress: Progress = silent
) -> Job:
    """Read a case's files, and do the work before surgery or take it from the cache."""
    case = open_case(case, preset)
    with ExitStack() as stack:
        job = stack.enter_context(read_job(case, cache=cache, progress=progress))
        if job.recording is not None:
            if not job.marked_frames:
                raise InputError(
                    f"{case.path}: no annotation has landmarks, a mask or traced lines, so there is nothing to register"
                )
            job = checked_job(job, str(case.path), check_stereo=bool(case.camera and case.camera.check_stereo))
        job = with_networks(job, cache, progress)
        stack.pop_all()
    return job


def read_job(case: Case, *, cache: bool = True, progress: Progress = silent) -> Job:
    """The first half of `load_job`. The pictures may still be unmarked, and no network is loaded or trained."""
    with ExitStack() as stack:
        # The quick readers come first, so that a fault in them is reported before the catalog is built.
        recording = stack.enter_context(open_recording(case)) if case.camera else None
        camera_poses = read_camera_poses(case)
        start = time.perf_counter()
        published = (case.tracking if case.video else case.registration).preset
        marks = read_marks(case.anatomy)
        models = prepare_models(
            case.anatomy, preset=published, seed=case.registration.seed, use_cache=cache, progress=progress
        )
        anatomy = attach_marks(models.organs, *marks, models.notes, case.anatomy.follows)
        job = Job(
            replace(anatomy, notes=_without_paths(anatomy.notes, case)),
            registration=case.registration,
            tracking=case.tracking,
            camera_poses=camera_poses,
            prepare_s=time.perf_counter() - start,
            provenance={"model": models.record | {"network": None}, "output": case.output.model_dump()},
        )
        if recording is not None and (case.annotations or case.video or case.images):
            job = _with_annotations(job, case, recording, cache)
            check_typed_poses(job, case)
        stack.pop_all()
    return job


def checked_job(job: Job, source: str, *, check_stereo: bool) -> Job:
    """The job once its marks, pictures and pose log have been compared, with the log in step and doubts as notes."""
    if check_stereo:
        check_stereo_depth(job, source)
    poses, notes = job.camera_poses, [*(job.recording.notes if job.recording else ()), *doubts_about_marks(job)]
    if poses and job.recording and job.is_video and job.tracking.motion_prior:
        poses, log_notes = log_in_step(poses, job.recording)
        notes += log_notes
    return replace(job, camera_poses=poses, anatomy=replace(job.anatomy, notes=[*job.anatomy.notes, *notes]))


def input_paths(value: object, key: str = "") -> Iterator[tuple[str, Path]]:
    """Every file and folder that a case names, with its key."""
    if isinstance(value, Path):
        yield key, value
    elif isinstance(value, BaseModel | dict):
        for name, inner in dict(value).items():
            yield from input_paths(inner, f"{key}.{name}" if key else name)
    elif isinstance(value, list | tuple):
        for number, inner in enumerate(value, 1):
            yield from input_paths(inner, f"{key}[{number}]" if len(value) > 1 else key)


def case_key(case: Case) -> str:
    """A digest of all that a case's result depends on: its settings, its files' content and our code."""
    tables = case.model_dump(exclude={"anatomy": {"ct"}, "video": {"left", "right"}})
    videos = [video_digest(path) for path in (case.video.left, case.video.right) if path] if case.video else []
    return cache_key(content_of(tables), videos, code=_RUNNING_CODE)


def typed_starts(case: Case, anatomy: Anatomy, annotations: list[Annotation]) -> dict[int, dict[str, OrganFit]]:
    """The poses that a case's entries give, by frame and organ."""
    starts: dict[int, dict[str, OrganFit]] = {}
    for entry, annotation in zip(case.annotations, annotations, strict=True):
        if entry.pose is not None and annotation.organ is not None:
            weights = np.zeros(anatomy.organs[annotation.organ].modes.mode_count)
            starts.setdefault(entry.frame, {})[annotation.organ] = OrganFit(np.array(entry.pose), weights, "doubtful")
    return starts


def _with_annotations(job: Job, case: Case, recording: Recording, cache: bool) -> Job:
    annotations = read_annotations(case, recording, Names.of(job.anatomy))
    for index, (entry, annotation) in enumerate(zip(case.annotations, annotations, strict=True)):
        if entry.outline is not None and annotation.organ is not None:
            from prereglib.workflow.outlines import with_outline

            annotations[index] = with_outline(
                annotation,
                entry.outline,
                recording.picture(entry.frame, entry.eye),
                organ_labels=list(job.anatomy.organs[annotation.organ].meshes),
                valid=recording.valid[entry.eye],
                use_cache=cache,
            )
    starts = typed_starts(case, job.anatomy, annotations)
    return replace(job, rig=recording.rig, recording=recording, annotations=annotations, starts=starts)


def with_networks(job: Job, cache: bool, progress: Progress) -> Job:
    """The job with the LCENNs that its settings name, or ask to have trained."""
    settings = job.registration
    # A video's first frame is registered by the default method, which needs no network beside landmarks.
    unused = job.is_video and all(
        job.clicked(at, organ) for at in job.marked_frames[:1] for organ in job.anatomy.organs
    )
    if not (settings.network or settings.train_network or (settings.preset == "paper" and not unused)):
        return job
    from prereglib.workflow.network import network_for

    start = time.perf_counter()
    networks = {
        organ: network
        for organ, model in job.anatomy.organs.items()
        if (network := network_for(model, settings, use_cache=cache, progress=progress)) is not None
    }
    return replace(job, network=networks, prepare_s=job.prepare_s + time.perf_counter() - start)


def _without_paths(notes: list[str], case: Case) -> list[str]:
    """Notes go into results, so they name a file by its key in the case: a path may hold a patient's name."""
    paths = list(input_paths(case))
    names = {str(path): key for key, path in paths} | {path.name: key for key, path in paths if path.is_file()}
    for name in sorted(names, key=len, reverse=True):
        notes = [note.replace(name, names[name]) for note in notes]
    return notes
