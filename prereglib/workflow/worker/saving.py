"""The task that writes a scene's inputs as a case."""

from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from prereglib.io.calibration import write_calibration
from prereglib.io.camera_poses import write_camera_poses
from prereglib.io.case import OutputSection, write_case_tables
from prereglib.io.markups import write_curves, write_points
from prereglib.io.model_file import write_models
from prereglib.io.network_file import write_network
from prereglib.io.pictures import write_mask, write_picture
from prereglib.io.recording import Recording
from prereglib.io.results_folder import file_name, staged_outputs
from prereglib.io.schema import relative_path
from prereglib.io.shapes import write_shapes
from prereglib.workflow.job import Job
from prereglib.workflow.worker.inputs import SceneInputs, open_recording
from prereglib.workflow.worker.link import Link

_TICKS_PER_S = 90_000


def write_case(
    link: Link, folder: Path, job: Job, follows: dict[str, str], output: OutputSection, inputs: SceneInputs | None
) -> Path:
    """Write a case that gives the scene's result. It names a video's files, and holds everything else.

    A scene without pictures has no `inputs`.
    """
    link.progress("Writing the case", 0, 0)
    videos = [Path(path) for path in inputs.footage.paths] if inputs else []
    settings = {"registration": job.registration, "tracking": job.tracking, "output": output}
    with staged_outputs(folder, "scene case", expected=["case.toml"], inputs=videos) as staging:
        tables: dict[str, Any] = {"anatomy": _write_anatomy(staging, job) | {"follows": follows}}
        tables |= {name: each.model_dump(mode="json", exclude_defaults=True) for name, each in settings.items()}
        if inputs is not None:
            tables["camera"] = _write_camera(staging, inputs)
            if videos:
                names = dict(zip(("left", "right"), (relative_path(path, folder) for path in videos), strict=False))
                tables["video"] = {**names, **inputs.footage.options}
            elif not inputs.footage.blank:
                tables |= _write_pictures(link, staging, open_recording(link, inputs))
            tables["annotations"] = _write_annotations(staging, inputs)
            if inputs.network is not None:
                write_network(staging / "network.safetensors", inputs.network)
                tables["registration"]["network"] = "network.safetensors"
        write_case_tables(staging / "case.toml", _without_empty(tables))
    return folder / "case.toml"


def _write_anatomy(folder: Path, job: Job) -> dict[str, Any]:
    anatomy = job.anatomy
    write_models(folder / "model.npz", anatomy.organs, anatomy.notes, job.provenance.get("model"))
    section: dict[str, Any] = {"organ": list(anatomy.organs), "model": "model.npz", "curves": {}}
    for key, points in (("landmarks", anatomy.landmarks), ("targets", anatomy.targets)):
        if points:
            section[key] = f"{key}.mrk.json"
            write_points(folder / section[key], {name: point.position_mm for name, point in points.items()})
    for number, curve in enumerate(anatomy.curves, 1):
        name = f"{file_name(curve.label)}-{number}.mrk.json"
        write_curves(folder / name, [curve.points_mm], curve.label)
        section["curves"].setdefault(curve.label, []).append(name)
    return section


def _write_camera(folder: Path, inputs: SceneInputs) -> dict[str, Any]:
    job, footage = inputs.job, inputs.footage
    write_calibration(folder / "calibration.yaml", job.rig)
    section: dict[str, Any] = {"calibration": "calibration.yaml", "check_stereo": inputs.check_stereo}
    section |= {"exclude": footage.excluded, "one_eye": footage.kind == "video" and len(job.rig) < len(footage.eyes)}
    for eye, region in inputs.regions.items():
        write_mask(folder / f"valid-{eye}.png", region)
        section["valid_region" if eye == "left" else "valid_region_right"] = f"valid-{eye}.png"
    if (poses := job.camera_poses) is not None:
        camera_to_base = np.array([poses.at(time_s) for time_s in poses.times_s])
        write_camera_poses(folder / "camera-poses.csv", poses.times_s, camera_to_base)
        section |= {"poses": "camera-poses.csv", "poses_unit": "mm"}
    return section


def _write_pictures(link: Link, folder: Path, recording: Recording) -> dict[str, Any]:
    """Frames that are in the scene."""
    if recording.is_video:
        return {"video": {eye: _write_lossless(link, folder, recording, eye) for eye in recording.eyes}}
    for frame, images in recording.frames():
        for eye, picture in images.items():
            write_picture(folder / f"{eye}-{frame}.png", picture)
    return {"images": {eye: [f"{eye}-{frame}.png" for frame in range(len(recording))] for eye in recording.eyes}}


def _write_lossless(link: Link, folder: Path, recording: Recording, eye: str) -> str:
    """A sequence's frames with their own times, as PNG pictures in a QuickTime file."""
    with av.open(str(folder / f"{eye}.mov"), "w") as container:
        stream = container.add_stream("png", rate=round(recording.fps) or 1)
        stream.width, stream.height, stream.pix_fmt = *recording.size, "rgb24"
        stream.time_base = stream.codec_context.time_base = Fraction(1, _TICKS_PER_S)
        for index, images in recording.frames():
            link.progress(f"Writing the {eye} eye", index, len(recording))
            frame = av.VideoFrame.from_ndarray(images[eye], "rgb24")
            frame.pts, frame.time_base = round(recording.times_s[index] * _TICKS_PER_S), Fraction(1, _TICKS_PER_S)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return f"{eye}.mov"


def _write_annotations(folder: Path, inputs: SceneInputs) -> list[dict[str, Any]]:
    entries: list[dict[str, Any]] = []
    for number, annotation in enumerate(inputs.job.annotations, 1):
        stem = f"marks-{number}-{annotation.eye}-{annotation.frame}"
        entries.append({"frame": annotation.frame, "eye": annotation.eye, "organ": annotation.organ, "drawn_on": "eye"})
        if annotation.mask is not None:
            write_mask(folder / f"{stem}.png", annotation.mask)
            entries[-1]["mask"] = f"{stem}.png"
        if annotation.clicks_px or annotation.lines or annotation.patches:
            write_shapes(folder / f"{stem}.json", annotation, inputs.footage.size)
            entries[-1]["shapes"] = f"{stem}.json"
    for frame, fits in inputs.job.starts.items():
        entries += [{"frame": frame, "organ": organ, "pose": fit.ct_to_camera.tolist()} for organ, fit in fits.items()]
    return entries


def _without_empty(content: Any) -> Any:
    if isinstance(content, dict):
        return {key: _without_empty(each) for key, each in content.items() if each not in (None, {}, [], ())}
    return [_without_empty(each) for each in content] if isinstance(content, list) else content
