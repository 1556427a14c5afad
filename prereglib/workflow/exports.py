"""A result in the formats that other tools read."""

from collections.abc import Callable, Collection
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from prereglib.catalog.volume import Volume
from prereglib.errors import InputError
from prereglib.io.case import Case, load_case
from prereglib.io.frames import Recording
from prereglib.io.results import Result
from prereglib.io.results_file import load_result
from prereglib.io.results_folder import staged_outputs
from prereglib.io.results_tables import write_poses, write_targets
from prereglib.progress import Progress, silent
from prereglib.review.overlay import OverlayStyle
from prereglib.review.report import write_report
from prereglib.workflow import drawing, export_geometry
from prereglib.workflow.cache import cache_key
from prereglib.workflow.export_kinds import EXPORT_KINDS
from prereglib.workflow.job import Job
from prereglib.workflow.overlay_files import overlay_writer

_PICTURED = {"labels", "overlay", "report"}


def export(
    result: Result | str | Path,
    output: str | Path,
    kinds: Collection[str],
    *,
    frames: Collection[int] | None = None,
    case: Job | Case | str | Path | None = None,
    ct: Volume | str | Path | None = None,
    style: OverlayStyle | None = None,
    write_scene: Callable[..., None] | None = None,
    progress: Progress = silent,
) -> None:
    """Write some of `EXPORT_KINDS` to a folder, for a result or the folder of one. This is `prereg export`.

    They join earlier exports of this result, and replace another's. By default every frame is written, except that
    meshes, transforms and volumes, which are large, are written for the marked frames. `case` gives the recording and
    the CT. The kind `scene` needs `prereglib.scene.bundle.write_scene` to be passed.
    """
    result = result if isinstance(result, Result) else load_result(result)
    case = load_case(case) if isinstance(case, str | Path) else case
    kinds = {kinds} if isinstance(kinds, str) else set(kinds)
    _check_kinds(result, kinds)
    if "scene" in kinds and write_scene is None:
        raise InputError("to export a scene, pass write_scene=prereglib.scene.bundle.write_scene")
    records = result.frames.records
    chosen = list(result.frames) if frames is None else _checked_frames(result, frames)
    few = records["frame"][records["marked"] > 0].tolist() if frames is None else chosen
    # A CT shows the patient, so a scene takes one only when it is given by name, and never from the case.
    ct = _volume(ct)
    solids = _solid_writers(kinds, ct, case)
    with (
        drawing.with_recording(result, case if kinds & _PICTURED else None) as (result, recording),
        staged_outputs(output, "export", source=cache_key(records, result.timing, code=[]), join=True) as staging,
    ):
        _write_pictures(staging, result, kinds, chosen, recording, style, progress)
        for kind, write_table in (("targets", write_targets), ("poses", write_poses)):
            if kind in kinds:
                write_table(staging / f"{kind}.csv", result, chosen)
        for kind, write_solid in solids.items():
            for done, frame in enumerate(few):
                progress(f"Writing {kind}", done, len(few))
                write_solid(staging, result, frame)
        if "meshes" in kinds and not result.frames:
            export_geometry.write_catalog_meshes(staging, result)
        if "report" in kinds:
            pictures = drawing.key_pictures(result, recording, chosen)
            write_report(staging / "report.html", result, pictures=pictures, style=style)
        if "scene" in kinds and write_scene:
            progress("Writing the scene", 0, 1)
            write_scene(staging / "scene.mrb", result, ct=ct)


def _check_kinds(result: Result, kinds: set[str]) -> None:
    if not kinds or kinds - EXPORT_KINDS.keys():
        raise InputError(f"choose what to export from {', '.join(EXPORT_KINDS)}; got {', '.join(kinds) or 'nothing'}")
    if not result.frames and (posed := kinds - {"meshes", "report", "scene"}):
        raise InputError(f"this result has no registered frame, so there is no {min(posed)} export")


def _checked_frames(result: Result, frames: Collection[int]) -> list[int]:
    chosen = sorted(set(map(int, frames)))
    if not chosen:
        raise InputError("no frame is chosen, so there is nothing to export")
    for frame in chosen:
        result.check_frame(frame)
    if len(chosen) == 1 and all(fit.status == "lost" for fit in result.frames[chosen[0]].fits.values()):
        raise InputError(f"every organ is lost in frame {chosen[0]}; choose another")
    return chosen


def _volume(ct: Volume | str | Path | None) -> Volume | None:
    if not isinstance(ct, str | Path):
        return ct
    from prereglib.io.anatomy_volumes import read_volume

    return read_volume(Path(ct))


def _solid_writers(
    kinds: set[str], ct: Volume | None, case: Job | Case | None
) -> dict[str, Callable[[Path, Result, int], None]]:
    """What writes one frame of each chosen kind that is three-dimensional."""
    writers: dict[str, Callable[[Path, Result, int], None]] = {
        "meshes": export_geometry.write_meshes,
        "transforms": export_geometry.write_transforms,
        "displacement": export_geometry.write_displacement,
    }
    if "ct" in kinds:
        ct = _volume(case.anatomy.ct) if ct is None and isinstance(case, Case) else ct
        if ct is None:
            raise InputError("warping the CT needs the CT; name it with --ct, or as ct under [anatomy] in the case")
        writers["ct"] = partial(export_geometry.write_warped_ct, ct=ct)
    return {kind: write for kind, write in writers.items() if kind in kinds}


def _write_pictures(
    folder: Path,
    result: Result,
    kinds: set[str],
    frames: list[int],
    recording: Recording | None,
    style: OverlayStyle | None,
    progress: Progress,
) -> None:
    writers: list[drawing.FrameWriter] = []
    with ExitStack() as stack:
        if "overlay" in kinds:
            if recording is None:
                raise InputError(
                    "the overlay needs the recording, which a result does not hold; name the case with --case"
                )
            writers.append(stack.enter_context(overlay_writer(folder, result, style, recording.fps)))
        if "masks" in kinds:
            writers.append(lambda found, images: drawing.write_masks(folder, result, found))
        if "labels" in kinds:
            from prereglib.workflow.export_labels import write_label_key, write_labels

            write_label_key(folder, result)
            writers.append(partial(write_labels, folder, result))
        shown = recording if kinds & {"labels", "overlay"} else None
        for done, (found, images) in enumerate(drawing.replay(result, shown, frames if writers else ())):
            progress("Drawing", done, len(frames))
            for write in writers:
                write(found, images)
