"""The scene's inputs, gathered for the worker, and whether they are complete."""

from collections.abc import Sequence
from dataclasses import replace

from prereglib.errors import InputError
from prereglib.io.case import OutputSection
from prereglib.registration.annotation import BACKGROUND, SILHOUETTE, TOOL, Annotation
from prereglib.registration.settings import RegistrationSettings
from prereglib.scene import anatomy, camera, marks, placement, results, source, state
from prereglib.scene.jobs import Handler, runner
from prereglib.tracking.settings import TrackingSettings
from prereglib.workflow.job import Job
from prereglib.workflow.worker_frames import FrameSlot
from prereglib.workflow.worker_inputs import SceneInputs

REGISTRATION_KEYS = {"rigid": "rigid", "viewRangeDeg": "view_range_deg", "useStereo": "stereo"}
TRACKING_KEYS = {"rigidTracking": "rigid", "motionPrior": "motion_prior", "smooth": "smooth"}
"""The case file's key for each of the panels' settings."""


def registration_settings() -> RegistrationSettings:
    return state.checked(RegistrationSettings, _settings("registration", REGISTRATION_KEYS))


def tracking_settings() -> TrackingSettings:
    return state.checked(TrackingSettings, _settings("tracking", TRACKING_KEYS))


def output_settings() -> OutputSection:
    return state.checked(OutputSection, state.value("output") | {"margin_mm": state.value("marginMm")})


def structures() -> list[str]:
    return [name for model in anatomy.models().values() for name in model.meshes]


def patch_labels() -> list[str]:
    return [*structures(), BACKGROUND, TOOL]


def line_labels() -> list[str]:
    return list(dict.fromkeys([SILHOUETTE, *(label for label, _ in anatomy.curve_nodes())]))


def marked_frames() -> list[int]:
    return sorted(marks.marked_frames() | placement.starts().keys())


def require_calibration() -> None:
    footage, stored = source.required(), camera.rig.get()
    if stored is None:
        raise InputError("Load a calibration, or calibrate from a board.")
    if source.rig() is None:
        raise InputError(
            f"The calibration is for {stored['left'].width}×{stored['left'].height} pictures, and these are "
            f"{footage.size[0]}×{footage.size[1]}. Set the stereo layout if each frame holds both eyes, or fit the "
            "calibration if the pictures were scaled or cut."
        )


def gather() -> SceneInputs:
    """All that registering and tracking start from."""
    footage, marked = source.required(), anatomy.anatomy()
    annotations, models = marks.annotations(), anatomy.model_file.get()
    _check_labels(annotations)
    job = Job(
        replace(marked, notes=[*marked.notes, *_recording_notes()]),
        source.rig() or {},
        annotations=annotations,
        registration=registration_settings(),
        tracking=tracking_settings(),
        camera_poses=camera.poses.get() if footage.kind in ("video", "sequence") else None,
        starts=placement.starts(),
        provenance={
            "model": models.record | {"network": None} if models else {},
            "output": output_settings().model_dump(),
        },
    )
    regions = marks.valid_regions()
    if empty := [eye for eye, region in regions.items() if not region.any()]:
        raise InputError(f"The {empty[0]} eye's valid region is empty. Paint it, or go back to the automatic one.")
    return SceneInputs(
        job,
        footage,
        source.times_s(),
        regions,
        camera.network.get(),
        check_stereo=state.value("checkStereo"),
        video_is_missing=bool(source.missing_paths()),
        slot=frame_slot("asked"),
    )


def basis(inputs: SceneInputs) -> results.Basis:
    job, placed = inputs.job, placement.digests()
    tracking = job.tracking.model_dump(mode="json", exclude={"smooth"})
    settings = (
        job.registration.model_dump(mode="json"),
        tracking,
        state.value("follows"),
        inputs.regions,
        inputs.footage.fps,
    )
    frames = {annotation.frame for annotation in job.annotations} | set(job.starts)
    return results.Basis(
        results.subject(),
        state.digest(settings, anatomy.marked_points(), camera.poses.digest, camera.network.digest),
        {str(frame): marks_digest(frame, job.annotations_of(frame)) for frame in frames},
        placed,
    )


def marks_digest(frame: int, annotations: Sequence[Annotation]) -> str:
    content = [
        (a.eye, a.organ, a.clicks_px, a.mask, [vars(line) for line in a.lines], [vars(patch) for patch in a.patches])
        for a in annotations
    ]
    return state.digest(
        content, {key: each for key, each in placement.digests().items() if key.startswith(f"{frame}/")}
    )


def marks_are_as_in(kept: results.KeptResult, frame: int) -> bool:
    return kept.basis.marks.get(str(frame)) == marks_digest(frame, marks.annotations(frame))


def frame_slot(purpose: str) -> FrameSlot:
    """Empty shared memory for one frame of the pictures in use. One job after another uses the same."""
    (width, height), eyes = source.required().size, source.eyes()
    slot = FrameSlot(runner.worker.folder / f"{purpose}-{len(eyes)}-{width}-{height}", eyes, (width, height))
    slot.take()
    return slot


def frame_server(inputs: SceneInputs) -> Handler:
    """Answers the worker's questions for frames that are in the scene."""

    def serve(frame: int) -> None:
        inputs.slot.put(frame, source.recording().frame(frame))
        runner.worker.answer(None)

    return serve


def used_nodes() -> list[state.Node]:
    """The nodes without which a job on the pictures means nothing."""
    return [state.node("organData"), state.node("cameraData"), *source.input_nodes()]


def _settings(section: str, keys: dict[str, str]) -> dict:
    """`section` holds whatever a case had that the panels do not show."""
    shared = {name: state.value(name) for name in ("preset", "seed")}
    return shared | state.value(section) | {key: state.value(name) for name, key in keys.items()}


def _recording_notes() -> list[str]:
    """Notes go into results, so they may not name a file."""
    notes = [] if source.missing_paths() else source.recording().notes
    for path in source.required().paths:
        notes = [note.replace(path, "The video") for note in notes]
    return notes


def _check_labels(annotations: Sequence[Annotation]) -> None:
    """Marks outlive changes to the anatomy, so they may name what it no longer has."""
    landmarks, lines, tissues, organs = anatomy.landmarks(), line_labels(), patch_labels(), anatomy.models()
    width, height = source.required().size
    for a in annotations:
        where = f"in the {a.eye} eye of frame {a.frame}"
        unknown = [
            *(f"a click on {name}" for name in a.clicks_px if name not in landmarks),
            *(f"a {line.label} line" for line in a.lines if line.label not in lines),
            *(f"a {patch.label} patch" for patch in a.patches if patch.label not in tissues),
            *([f"an outline of {a.organ}"] if a.organ and a.organ not in organs else []),
        ]
        if unknown:
            raise InputError(f"There is {unknown[0]} {where}, but the anatomy has no such part. Remove the mark.")
        for name, (u, v) in a.clicks_px.items():
            if not (-2 <= u <= width + 2 and -2 <= v <= height + 2):
                raise InputError(f"The click on {name} {where} lies outside the picture, at ({u:.0f}, {v:.0f}).")
