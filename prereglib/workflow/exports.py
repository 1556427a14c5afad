"""A result in the formats that other tools read."""

from collections.abc import Callable, Collection
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from prereglib.catalog.volume import Volume
from prereglib.errors import InputError
from prereglib.io.recording import Recording
from prereglib.io.results import Result
from prereglib.io.results_folder import staged_outputs
from prereglib.io.results_tables import write_poses, write_targets
from prereglib.progress import Progress, silent
from prereglib.review.overlay import OverlayStyle
from prereglib.review.report import key_frames, write_report
from prereglib.workflow import export_geometry
from prereglib.workflow.cache import cache_key
from prereglib.workflow.drawing import FrameWriter, overlay_writer, replay, write_masks
from prereglib.workflow.export_kinds import EXPORT_KINDS


def export(
    result: Result,
    folder: str | Path,
    kinds: Collection[str],
    *,
    frames: Collection[int] | None = None,
    ct: Volume | None = None,
    recording: Recording | None = None,
    style: OverlayStyle | None = None,
    write_scene: Callable[..., None] | None = None,
    progress: Progress = silent,
) -> None:
    """Write some of `EXPORT_KINDS` to a folder. They join earlier exports of this result, and replace another's.

    By default every frame is written, except that a video's meshes, transforms and volumes, which are large, are
    written for its marked frames. The kind `scene` needs `prereglib.scene.bundle.write_scene` to be passed.
    """
    kinds = {kinds} if isinstance(kinds, str) else set(kinds)
    _check(result, kinds, frames or (), ct, recording)
    if "scene" in kinds and write_scene is None:
        raise InputError("to export a scene, pass write_scene=prereglib.scene.bundle.write_scene")
    chosen = sorted(set(result.frames if frames is None else frames))
    few = [frame for frame in chosen if frames is not None or result.frames[frame].marked]
    solids: dict[str, Callable[[Path, Result, int], None]] = {
        "meshes": export_geometry.write_meshes,
        "transforms": export_geometry.write_transforms,
        "displacement": export_geometry.write_displacement,
    }
    if ct is not None:
        solids["ct"] = partial(export_geometry.write_warped_ct, ct=ct)
    source = cache_key(result.frames.records, result.timing, code=[])
    with staged_outputs(folder, "export", source=source, join=True) as staging:
        for kind, write_table in (("targets", write_targets), ("poses", write_poses)):
            if kind in kinds:
                write_table(staging / f"{kind}.csv", (result.frames[frame] for frame in chosen))
        for kind in sorted(kinds & solids.keys()):
            for done, frame in enumerate(few):
                progress(f"Writing {kind}", done, len(few))
                solids[kind](staging, result, frame)
        if "meshes" in kinds and not result.frames:
            export_geometry.write_catalog_meshes(staging, result)
        _write_pictures(staging, result, kinds, chosen, recording, style or OverlayStyle(), progress)
        if "report" in kinds:
            pictures = {
                found.frame: images for found, images in replay(result, recording, key_frames(chosen)) if images
            }
            write_report(staging / "report.html", result, pictures=pictures)
        if "scene" in kinds and write_scene:
            progress("Writing the scene", 0, 1)
            write_scene(staging / "scene.mrb", result, ct=ct)


def _check(
    result: Result, kinds: set[str], frames: Collection[int], ct: Volume | None, recording: Recording | None
) -> None:
    if not kinds or kinds - EXPORT_KINDS.keys():
        raise InputError(f"choose what to export from {', '.join(EXPORT_KINDS)}; got {', '.join(kinds) or 'nothing'}")
    if not result.frames and (posed := kinds - {"meshes", "report", "scene"}):
        raise InputError(f"this result has no registered frame, so there is no {min(posed)} export")
    for frame in frames:
        fits = [result.fit(frame, organ) for organ in result.anatomy.organs]
        if len(frames) == 1 and all(fit.status == "lost" for fit in fits):
            raise InputError(f"every organ is lost in frame {frame}; choose another")
    if "ct" in kinds and ct is None:
        raise InputError("warping the CT needs the CT; name it with --ct, or as ct under [anatomy] in the case")
    if "overlay" in kinds and recording is None:
        raise InputError("the overlay needs the recording, which a result does not hold; name the case with --case")
    if recording is not None and result.frames:
        result.check_recording(recording)


def _write_pictures(
    folder: Path,
    result: Result,
    kinds: set[str],
    frames: list[int],
    recording: Recording | None,
    style: OverlayStyle,
    progress: Progress,
) -> None:
    writers: list[FrameWriter] = []
    with ExitStack() as stack:
        if "masks" in kinds:
            writers.append(lambda found, images: write_masks(folder, result, found))
        if "labels" in kinds:
            from prereglib.workflow.export_labels import write_label_key, write_labels

            write_label_key(folder, result)
            writers.append(partial(write_labels, folder, result))
        if "overlay" in kinds and recording is not None:
            writers.append(stack.enter_context(overlay_writer(folder, result, style, recording.fps)))
        shown = recording if kinds & {"labels", "overlay"} else None
        for done, (found, images) in enumerate(replay(result, shown, frames if writers else ())):
            progress("Drawing", done, len(frames))
            for write in writers:
                write(found, images)
