"""The worker's tasks on files: opening a case, saving a scene as one, and writing results."""

from collections.abc import Collection
from dataclasses import asdict, dataclass, field, replace
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

import av
import numpy as np

from prereglib.catalog.volume import Shape, Volume
from prereglib.io.anatomy import read_positions_mm, read_shapes
from prereglib.io.annotations import write_shapes
from prereglib.io.calibration import write_calibration
from prereglib.io.camera_poses import read_camera_poses, write_camera_poses
from prereglib.io.case import Case, OutputSection, write_case_tables
from prereglib.io.markups import write_curves, write_points
from prereglib.io.model_file import ModelFile, write_models
from prereglib.io.network_file import read_network, write_network
from prereglib.io.pictures import write_mask, write_picture
from prereglib.io.recording import Images, Recording, open_recording
from prereglib.io.results import Result
from prereglib.io.results_folder import file_name, staged_outputs
from prereglib.io.schema import relative_path
from prereglib.registration.nrivr.weights import NetworkWeights
from prereglib.workflow.job import Job
from prereglib.workflow.worker_inputs import SceneInputs, open_job
from prereglib.workflow.worker_link import Link

if TYPE_CHECKING:
    from prereglib.review.evaluation import Evaluation

_TICKS_PER_S = 90_000


@dataclass(frozen=True, eq=False)
class OpenedCase:
    """All of a case that goes into a scene."""

    case: Case
    job: Job
    """Without its recording and networks."""
    models: ModelFile
    shapes: dict[str, Shape]
    held_mm: np.ndarray
    ct: Volume | None
    network: NetworkWeights | None
    frame_count: int = 0
    layout: str = "single"
    stills: list[Images] = field(default_factory=list)
    regions: dict[str, np.ndarray] = field(default_factory=dict)


def open_case(link: Link, path: Path) -> OpenedCase:
    from prereglib.io.anatomy_volumes import read_volume
    from prereglib.workflow import load
    from prereglib.workflow.check_marks import doubts_about_marks

    link.progress("Reading the case", 0, 0)
    case = load.open_case(path)
    section = case.anatomy
    # A run refuses pictures without marks. Here the user is about to make them.
    job = load.load_job(case if case.annotations else case.model_copy(update={"camera": None}), progress=link.progress)
    recording = job.recording or (open_recording(case) if case.camera else None)
    with replace(job, recording=recording):
        others = [*doubts_about_marks(job), *(recording.notes if recording else ())]
        notes = [note for note in job.anatomy.notes if note not in others]
        opened = OpenedCase(
            case,
            replace(job, recording=None, network=None, camera_poses=read_camera_poses(case)),
            ModelFile(job.anatomy.organs, notes, dict(job.provenance["model"])),
            {name: _trimmed(shape) for name, shape in read_shapes(section).items()},
            read_positions_mm(section.held, section.coordinates),
            read_volume(section.ct) if section.ct else None,
            read_network(case.registration.network) if case.registration.network else None,
        )
        if recording is None:
            return opened
        return replace(
            opened,
            job=replace(opened.job, rig=recording.rig),
            frame_count=len(recording),
            layout=recording.packing.layout if recording.packing else "single",
            stills=[images for _, images in recording.frames()] if case.images else [],
            regions=recording.regions,
        )


def open_demo(link: Link, folder: Path | None, settings: dict[str, Any]) -> OpenedCase:
    """Generate the phantom, unless the folder holds it already, and open it."""
    from prereglib.phantom.settings import PhantomSettings
    from prereglib.workflow.cache import cache_folder, cache_key
    from prereglib.workflow.demo import demo_case

    phantom = PhantomSettings(**settings)
    demos = cache_folder().with_name(f"{cache_folder().name}-demo")
    return open_case(
        link, demo_case(folder or demos / cache_key(asdict(phantom), code=[])[:12], phantom, link.progress)
    )


def write_case(
    link: Link, folder: Path, follows: dict[str, str], output: OutputSection, inputs: SceneInputs | Job
) -> Path:
    """Write a case that gives the scene's result. It names a video's files, and holds everything else.

    A scene without pictures has only a `Job`.
    """
    link.progress("Writing the case", 0, 0)
    job, paths = (inputs, []) if isinstance(inputs, Job) else (inputs.job, [*map(Path, inputs.footage.paths)])
    settings = {"registration": job.registration, "tracking": job.tracking, "output": output}
    with staged_outputs(folder, "scene case", expected=["case.toml"], inputs=paths) as staging:
        tables: dict[str, Any] = {"anatomy": _write_anatomy(staging, job) | {"follows": follows}}
        tables |= {name: each.model_dump(mode="json", exclude_defaults=True) for name, each in settings.items()}
        if isinstance(inputs, SceneInputs):
            tables["camera"] = _write_camera(staging, inputs)
            if paths:
                named = zip(("left", "right"), (relative_path(path, folder) for path in paths), strict=False)
                tables["video"] = {**dict(named), **inputs.footage.options}
            elif not inputs.footage.blank:
                tables |= _write_pictures(link, staging, inputs)
            tables["annotations"] = _write_annotations(staging, inputs)
            if inputs.network is not None:
                write_network(staging / "network.safetensors", inputs.network)
                tables["registration"]["network"] = "network.safetensors"
        write_case_tables(staging / "case.toml", _without_empty(tables))
    return folder / "case.toml"


def write_results(link: Link, inputs: SceneInputs, result: Result, folder: Path, output: OutputSection) -> Path:
    from prereglib.workflow.run import write_result

    with _replayable(link, inputs) as job:
        write_result(job, result, folder, output, progress=link.progress)
    return folder


def export(link: Link, inputs: SceneInputs, result: Result, folder: Path, kinds: Collection[str], **rest: Any) -> Path:
    from prereglib.workflow.exports import export

    with _replayable(link, inputs) as job:
        export(result, folder, kinds, recording=job.recording, progress=link.progress, **rest)
    return folder


def write_report(link: Link, inputs: SceneInputs, result: Result, path: Path, evaluation: "Evaluation | None") -> Path:
    from prereglib.review.report import key_frames, write_report

    link.progress("Writing the report", 0, 0)
    with _replayable(link, inputs) as job:
        pictures = {frame: job.images(frame) for frame in key_frames(result.frames)} if job.recording else {}
    write_report(path, result, pictures=pictures, evaluation=evaluation)
    return path


def evaluate(link: Link, inputs: SceneInputs, result: Result, truth: Path | None) -> "Evaluation":
    from prereglib.workflow.evaluate import evaluate
    from prereglib.workflow.worker_tasks import ready_to_fit

    link.progress("Evaluating", 0, 0)
    with open_job(inputs, link.ask) as job:
        return evaluate(result, truth, ready_to_fit(link, inputs, job), progress=link.progress)


def _replayable(link: Link, inputs: SceneInputs) -> Job:
    """With no recording if the frames are gone: those of a live source, or of a video that has moved."""
    gone = inputs.footage.kind == "live" or inputs.video_is_missing
    return inputs.job if gone else open_job(inputs, link.ask)


def _trimmed(shape: Shape) -> Shape:
    """A mask without the empty voxels around it, which would only hold up the application."""
    if not isinstance(shape, Volume):
        return shape
    spans = [np.flatnonzero(shape.values.any(axis=others))[[0, -1]] for others in ((1, 2), (0, 2), (0, 1))]
    shift = np.eye(4)
    shift[:3, 3] = [first for first, _ in spans]
    return Volume(shape.values[tuple(slice(first, last + 1) for first, last in spans)], shape.index_to_ct @ shift)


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


def _write_pictures(link: Link, folder: Path, inputs: SceneInputs) -> dict[str, Any]:
    """Frames that are in the scene."""
    recording = open_job(inputs, link.ask).recording
    assert recording is not None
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

    width, height = inputs.footage.size
    entries: list[dict[str, Any]] = []
    for number, annotation in enumerate(inputs.job.annotations, 1):
        stem = f"marks-{number}-{annotation.eye}-{annotation.frame}"
        entries.append({"frame": annotation.frame, "eye": annotation.eye, "organ": annotation.organ, "drawn_on": "eye"})
        if annotation.mask is not None:
            write_mask(folder / f"{stem}.png", annotation.mask)
            entries[-1]["mask"] = f"{stem}.png"
        if annotation.clicks_px or annotation.lines or annotation.patches:
            write_shapes(folder / f"{stem}.json", annotation, (width, height))
            entries[-1]["shapes"] = f"{stem}.json"
    for frame, fits in inputs.job.starts.items():
        entries += [{"frame": frame, "organ": organ, "pose": fit.ct_to_camera.tolist()} for organ, fit in fits.items()]
    return entries


def _without_empty(content: Any) -> Any:
    if isinstance(content, dict):
        return {key: _without_empty(each) for key, each in content.items() if each not in (None, {}, [], ())}
    return [_without_empty(each) for each in content] if isinstance(content, list) else content
