"""Everything that is wrong with a case, found without running it."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, ParamSpec, TypeVar

from prereglib.calibration.stereo_check import check_stereo
from prereglib.catalog.anatomy import Anatomy
from prereglib.errors import InputError
from prereglib.io.annotations import read_entries
from prereglib.io.camera_poses import CameraPoses, read_camera_poses
from prereglib.io.case import Case, case_from_dict, read_case_tables
from prereglib.io.case_salvage import salvage_case
from prereglib.io.labels import Names
from prereglib.io.markups import read_curves, read_points
from prereglib.io.pictures import read_mask
from prereglib.io.recording import Recording, open_pictures, open_recording, stored_calibration
from prereglib.io.shapes import read_shapes
from prereglib.workflow.check_depth import check_stereo_depth
from prereglib.workflow.check_marks import check_typed_poses, doubts_about_marks
from prereglib.workflow.check_poses import log_in_step
from prereglib.workflow.job import Job
from prereglib.workflow.load import typed_starts
from prereglib.workflow.prepare import check_ct, prepare_anatomy

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")
Severity = Literal["error", "warning", "note"]


@dataclass(frozen=True)
class Problem:
    severity: Severity
    """An `error` stops a run, a `warning` may spoil its result, and a `note` says how an input was read."""
    message: str


def check_case(path: str | Path) -> list[Problem]:
    """Read all of a case's files and compare them with one another. Errors come first."""
    found = _Findings()
    tables = found.attempt(read_case_tables, path)
    if tables is not None:
        case, broken = found.attempt(case_from_dict, tables, path), set[str]()
        if case is None:
            case, broken = salvage_case(tables, Path(path))
        _check(case, broken, found)
    return sorted(found.problems, key=lambda problem: ("error", "warning", "note").index(problem.severity))


class _Findings:
    def __init__(self) -> None:
        self.problems: dict[Problem, None] = {}

    def add(self, severity: Severity, *messages: str) -> None:
        self.problems.update({Problem(severity, message): None for message in messages})

    def attempt(
        self, read: Callable[Arguments, Value], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Value | None:
        try:
            return read(*args, **kwargs)
        except (InputError, OSError) as error:
            self.add("error", *str(error).splitlines())
            return None


def _check(case: Case, broken: set[str], found: _Findings) -> None:
    """Checks that rest on a `broken` section are left out, since they would only repeat its fault."""
    anatomy = _check_anatomy(case, broken, found) if case.anatomy else None
    poses = found.attempt(read_camera_poses, case)
    with ExitStack() as stack:
        recording = _check_pictures(case, broken, found)
        if recording is None:
            for entry in case.annotations:
                for read, file in ((read_mask, entry.mask), (read_shapes, entry.shapes)):
                    if file:
                        found.attempt(read, file)
            return
        stack.enter_context(recording)
        found.add("note", *recording.notes)
        if recording.is_video:
            found.attempt(_check_video, recording, poses, case, found)
        else:
            for index in range(len(recording)):
                found.attempt(recording.frame, index)
        annotations, faults = read_entries(case, recording, _names(case, anatomy, broken))
        found.add("error", *"\n".join(faults).splitlines())
        if anatomy and recording.calibration and not faults and not broken & {"anatomy", "annotations"}:
            starts = typed_starts(case, anatomy, annotations)
            job = Job(anatomy, recording.rig, recording, annotations, case.registration, starts=starts)
            _check_marks(job, case, found)


def _check_marks(job: Job, case: Case, found: _Findings) -> None:
    found.attempt(check_typed_poses, job, case)
    if case.camera and case.camera.check_stereo:
        found.attempt(check_stereo_depth, job, str(case.path))
    found.add("warning", *doubts_about_marks(job))
    placed = job.marked_frames or any(entry.outline for entry in case.annotations)
    if not placed and (case.annotations or case.video or case.images):
        found.add("error", f"{case.path}: no annotation has landmarks, a mask or traced lines to register")


def _check_anatomy(case: Case, broken: set[str], found: _Findings) -> Anatomy | None:
    section, unreadable = case.anatomy, dict[str, Any]()
    for key in ("landmarks", "targets", "held"):
        if (file := getattr(section, key)) and found.attempt(read_points, file, section.coordinates) is None:
            unreadable[key] = None
    curves = [
        found.attempt(read_curves, file, section.coordinates) for files in section.curves.values() for file in files
    ]
    if None in curves:
        unreadable["curves"] = {}
    if unreadable:
        broken.add("anatomy")
    anatomy = found.attempt(prepare_anatomy, section.model_copy(update=unreadable), seed=case.registration.seed)
    if anatomy:
        found.add("note", *anatomy.notes, *(f"{model.summary()}." for model in anatomy.organs.values()))
        found.attempt(check_ct, section, anatomy.organs)
    return anatomy


def _check_pictures(case: Case, broken: set[str], found: _Findings) -> Recording | None:
    """The recording, even where its calibration does not suit it."""
    stored = found.attempt(stored_calibration, case.camera) if case.camera else None
    sound = not broken & {"camera", "video", "images"}
    if stored and sound and (recording := found.attempt(open_recording, case)):
        return recording
    recording = found.attempt(open_pictures, case, stored) if case.video or case.images else None
    # Without the calibration, a frame that holds both eyes cannot be told from one eye's.
    if recording and (broken & {"video", "images"} or (stored is None and len(recording.eyes) == 1)):
        recording.close()
        return None
    return recording


def _names(case: Case, anatomy: Anatomy | None, broken: set[str]) -> Names | None:
    if not case.anatomy or "anatomy" in broken:
        return None
    section = case.anatomy
    if anatomy:
        return Names.of(anatomy)
    if section.model:
        return None
    landmarks = read_points(section.landmarks, section.coordinates) if section.landmarks else {}
    return Names(section.organs, list(landmarks), section.structure_names, [*section.curves, "ridge", "ligament"])


def _check_video(recording: Recording, poses: CameraPoses | None, case: Case, found: _Findings) -> None:
    if poses is not None:
        if (share := poses.along(recording.times_s)[1].mean()) < 0.9:
            found.add("warning", f"The pose log covers {share:.0%} of the video; see poses_offset_s under [camera].")
        if recording.calibration:
            found.add("warning", *log_in_step(poses, recording)[1])
    if len(recording.eyes) == 2 and recording.calibration and case.camera and case.camera.check_stereo:
        for frame in recording.sample_frames()[1:]:
            if fault := check_stereo(recording.frame(frame), recording.rig, recording.valid).fault:
                found.add("warning", f"At frame {frame}, {fault}.")
                break
    recording.frame(len(recording) - 1)
