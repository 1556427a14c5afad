"""The scene's inputs, gathered for the worker."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from prereglib.errors import InputError
from prereglib.io.annotations import OVERSHOOT_PX
from prereglib.registration.annotation import Annotation
from prereglib.scene import (
    anatomy,
    annotations,
    camera,
    frames,
    placement,
    settings,
    source,
    state,
    videos,
    volumes,
)
from prereglib.scene.jobs import Handler, Task, runner
from prereglib.workflow.job import Job
from prereglib.workflow.worker.inputs import SceneInputs


def marked_frames() -> list[int]:
    return sorted(annotations.marked_frames() | placement.starts().keys())


def reference_frame(marked: Sequence[Annotation]) -> int:
    """The frame in which the valid region is found: as for a case, the first with any mark. Else the one shown."""
    shown = min(state.value("frame"), source.required().count - 1)
    return min([*(each.frame for each in marked), *placement.starts()], default=shown)


def anatomy_job() -> Job:
    """All that needs no pictures."""
    built, models, chosen = anatomy.anatomy(), anatomy.required_file(), settings.get()
    provenance = {"model": models.record | {"network": None}, "output": chosen.output.model_dump()}
    return Job(built, registration=chosen.registration, tracking=chosen.tracking, provenance=provenance)


def gather() -> SceneInputs:
    """All that registering and tracking start from."""
    footage, marked, regions = source.required(), annotations.read(), annotations.valid_regions()
    job = replace(
        anatomy_job(),
        rig=source.rig() or {},
        annotations=marked,
        camera_poses=camera.poses.get() if footage.kind in ("video", "sequence") else None,
        starts=placement.starts(),
    )
    _check_labels(marked)
    if empty := [eye for eye, region in regions.items() if not region.any()]:
        raise InputError(f"The {empty[0]} eye's valid region is empty. Paint it, or go back to the automatic one.")
    reference = reference_frame(marked)
    return SceneInputs(
        job,
        footage,
        volumes.times_s(),
        regions,
        reference,
        state.digest(source.key(), camera.rig.digest, regions, reference),
        camera.network.get(),
        check_stereo=settings.get().checkStereo,
        video_is_missing=bool(videos.missing_paths()),
    )


def task(gathered: SceneInputs, function: str, arguments: Mapping[str, Any], **handlers: Handler) -> Task:
    """One that takes the scene's inputs, may ask for its frames, and stops if a node that it rests on is deleted."""
    used = [state.node("organData"), state.node("cameraData"), *source.input_nodes()]
    return Task(function, {"inputs": gathered, **arguments}, {"question": answer_with_frame, **handlers}, used)


def answer_with_frame(frame: int) -> None:
    runner.worker.answer(frames.images(frame))


def _check_labels(marked: Sequence[Annotation]) -> None:
    """Marks outlive changes to the anatomy, so they may name what it no longer has."""
    landmarks, organs = anatomy.landmarks(), anatomy.models()
    lines, tissues = anatomy.line_labels(), anatomy.patch_labels()
    width, height = source.required().size
    for a in marked:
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
            if min(u, v, width - u, height - v) < -OVERSHOOT_PX:
                raise InputError(f"The click on {name} {where} lies outside the picture, at ({u:.0f}, {v:.0f}).")
