"""A whole run, from a case or a job to the output folder."""

import secrets
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from prereglib.errors import InputError
from prereglib.io.case import Case, OutputSection
from prereglib.io.model_file import write_models
from prereglib.io.results import FrameResult, Result
from prereglib.io.results_file import RESULT_NAME, save_result
from prereglib.io.results_folder import staged_outputs
from prereglib.io.results_partial import PartialRun
from prereglib.io.results_tables import write_poses, write_summary, write_targets
from prereglib.progress import Progress, silent
from prereglib.review.overlay import OverlayStyle
from prereglib.review.report import key_frames, write_report
from prereglib.threads import thread_count
from prereglib.workflow.drawing import Images, in_background, overlay_writer, replay, write_masks
from prereglib.workflow.export_geometry import write_catalog_meshes, write_displacement, write_meshes
from prereglib.workflow.job import Job
from prereglib.workflow.load import case_key, input_paths, load_job, open_case

RESULT_OWNER = "result"
_DECODED_FRAMES = 8
_ALWAYS_WRITTEN = (RESULT_NAME, "summary.json", "targets.csv", "report.html")


def run_case(
    case: str | Path | Case,
    output: str | Path,
    *,
    preset: str | None = None,
    cache: bool = True,
    resume: bool = True,
    progress: Progress = silent,
) -> Result:
    """Do all that a case allows, and write the result to a folder. This is `prereg run`.

    An earlier result there is replaced only once the new one is complete. If a run of the same inputs was
    interrupted, this goes on from its last good frame, unless `resume` is false.
    """
    case = open_case(case, preset)
    key, inputs = case_key(case), [path for _, path in input_paths(case)]
    with staged_outputs(output, RESULT_OWNER, source=key, expected=_ALWAYS_WRITTEN, inputs=inputs) as staging:
        partial = PartialRun(Path(output), key)
        with load_job(case, cache=cache, progress=progress) as job:
            result = _run(job, staging, case.output, partial, partial.earlier() if resume else None, progress)
    partial.discard()
    return result


def run_job(
    job: Job, output: str | Path, settings: OutputSection | None = None, *, progress: Progress = silent
) -> Result:
    """`run_case` for inputs that are in memory."""
    with staged_outputs(output, RESULT_OWNER, expected=_ALWAYS_WRITTEN) as staging:
        partial = PartialRun(Path(output), secrets.token_hex())
        result = _run(job, staging, settings or OutputSection(), partial, None, progress)
    partial.discard()
    return result


def write_result(
    job: Job, result: Result, output: str | Path, settings: OutputSection | None = None, *, progress: Progress = silent
) -> None:
    """Write the folder that `run_job` would, for a result that is there already."""
    with staged_outputs(output, RESULT_OWNER, expected=_ALWAYS_WRITTEN) as staging:
        _write(staging, job, result, settings or OutputSection(), _replayed(job, result, progress))


def _run(
    job: Job, staging: Path, settings: OutputSection, partial: PartialRun, earlier: Result | None, progress: Progress
) -> Result:
    if job.is_video and thread_count() > 1:
        job = _decode_while_importing(job)
    from prereglib.workflow.stills import add_notes, new_result

    if not job.frame_count:
        result = new_result(job)
        _write(staging, job, result, settings, ())
        return result
    from prereglib.workflow import steps

    if not job.is_video:
        result = steps.register(job, progress=progress)
        _write(staging, job, result, settings, _replayed(job, result, progress))
        return result

    result = earlier or new_result(job)
    if earlier:
        add_notes(result, [f"The run was interrupted, and resumed with {len(earlier.frames)} frames done."])
    # Frames that finish once each and in order are drawn at once, which saves decoding them again.
    in_order = job.marked_frames == [0] and not job.tracking.smooth and not earlier

    def finished() -> Generator[tuple[FrameResult, Images], None, None]:
        for found, images in steps.track(job, result, progress=progress):
            if images:  # Smoothed frames come without pictures, and are no place to resume from.
                partial.add(result, found)
            if in_order:
                yield found, images
        if not in_order:
            yield from _replayed(job, result, progress)

    try:
        with closing(finished()) as frames:
            _write(staging, job, result, settings, frames, growing=True)
    except InputError:
        if partial.begun:
            partial.discard()
        raise
    except KeyboardInterrupt as interrupt:
        if partial.begun or earlier:
            interrupt.add_note(f"The finished frames are in {partial.folder}. Run the same command to resume.")
        raise
    return result


def _decode_while_importing(job: Job) -> Job:
    """Seeking the annotated frames and importing the methods take a second each, and can share it."""
    frames = sorted({annotation.frame for annotation in job.annotations})[:_DECODED_FRAMES]
    with ThreadPoolExecutor(1) as pool:
        pictures = pool.map(job.images, frames)
        for module in ("prereglib.workflow.steps", "sklearn.ensemble"):
            import_module(module)
        return replace(job, decoded=dict(zip(frames, pictures, strict=True)))


def _replayed(job: Job, result: Result, progress: Progress) -> Iterator[tuple[FrameResult, Images]]:
    for done, finished in enumerate(replay(result, job.recording, result.frames)):
        progress("Drawing", done, len(result.frames))
        yield finished


def _write(
    folder: Path,
    job: Job,
    result: Result,
    settings: OutputSection,
    frames: Iterable[tuple[FrameResult, Images]],
    growing: bool = False,
) -> None:
    """Write every output. A `growing` result is complete only once `frames` has run out."""
    video, style = result.kind == "video", OverlayStyle(margin_mm=settings.margin_mm)
    shown = key_frames(range(result.frame_count) if growing else result.frames)
    pictures: dict[int, Images] = {}

    def write(found: FrameResult, images: Images) -> None:
        if draw:
            draw(found, images)
        if not video or (settings.masks_every and found.frame % settings.masks_every == 0):
            write_masks(folder, result, found)
        if images and found.frame in shown:
            pictures[found.frame] = images

    with ExitStack() as stack:
        fps, draw = job.recording.fps if job.recording else 1.0, None
        if settings.overlay_width and result.kind != "anatomy":
            draw = stack.enter_context(overlay_writer(folder, result, style, fps, settings.overlay_width))
        submit = stack.enter_context(in_background(write))
        for found, images in frames:
            submit(found, images)

    if result.kind == "anatomy":
        write_models(folder / "model.npz", result.anatomy.organs, result.notes, job.provenance.get("model"))
        write_catalog_meshes(folder, result)
    else:
        write_poses(folder / "poses.csv", result.frames.values())
    if result.kind == "stills":
        for frame in result.frames:
            write_meshes(folder, result, frame)
            write_displacement(folder, result, frame)
    write_report(folder / "report.html", result, pictures=pictures)
    save_result(folder / RESULT_NAME, result)
    write_summary(folder / "summary.json", result)
    write_targets(folder / "targets.csv", result.frames.values())
