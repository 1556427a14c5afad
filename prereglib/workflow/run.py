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
from prereglib.io.frames import Images
from prereglib.io.model_file import write_models
from prereglib.io.results import FrameResult, Result
from prereglib.io.results_file import RESULT_NAME, save_result
from prereglib.io.results_folder import staged_outputs
from prereglib.io.results_partial import PartialRun
from prereglib.io.results_tables import write_poses, write_summary, write_targets
from prereglib.progress import Progress, silent
from prereglib.review.report import key_frames, write_report
from prereglib.threads import thread_count
from prereglib.workflow.drawing import in_background, key_pictures, replay, write_masks
from prereglib.workflow.export_geometry import write_catalog_meshes, write_displacement, write_meshes
from prereglib.workflow.job import Job
from prereglib.workflow.load import case_key, input_paths, load_job, open_case
from prereglib.workflow.overlay_files import overlay_writer

_OWNER = "result"
_DECODED_PICTURES = 16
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
    with staged_outputs(output, _OWNER, source=key, expected=_ALWAYS_WRITTEN, inputs=inputs) as staging:
        partial = PartialRun(Path(output), key)
        with load_job(case, cache=cache, progress=progress) as job:
            result = _run(job, staging, case.output, partial, partial.earlier() if resume else None, progress)
    partial.discard()
    return result


def run_job(
    job: Job, output: str | Path, settings: OutputSection | None = None, *, progress: Progress = silent
) -> Result:
    """`run_case` for inputs that are in memory. `settings` are by default those of the job's case."""
    settings = settings or OutputSection(**job.provenance.get("output", {}))
    with staged_outputs(output, _OWNER, expected=_ALWAYS_WRITTEN) as staging:
        partial = PartialRun(Path(output), secrets.token_hex())
        result = _run(job, staging, settings, partial, None, progress)
    partial.discard()
    return result


def write_result(
    job: Job, result: Result, output: str | Path, settings: OutputSection, *, progress: Progress = silent
) -> None:
    """Write the folder that `run_job` would, for a result that is there already."""
    with staged_outputs(output, _OWNER, expected=_ALWAYS_WRITTEN) as staging:
        _write_finished(staging, job, result, settings, progress)


def _run(
    job: Job, staging: Path, settings: OutputSection, partial: PartialRun, earlier: Result | None, progress: Progress
) -> Result:
    if not job.is_video:
        from prereglib.workflow.steps import new_result, register

        result = register(job, progress=progress) if job.frame_count else new_result(job)
        _write_finished(staging, job, result, settings, progress)
        return result
    try:
        with partial:
            return _run_video(_decode_while_importing(job), staging, settings, partial, earlier, progress)
    except InputError:
        if partial.begun:
            partial.discard()
        raise
    except KeyboardInterrupt as interrupt:
        if partial.begun or earlier:
            interrupt.add_note(f"The finished frames are in {partial.folder}. Run the same command to resume.")
        raise


def _run_video(
    job: Job, staging: Path, settings: OutputSection, partial: PartialRun, earlier: Result | None, progress: Progress
) -> Result:
    from prereglib.workflow.steps import new_result, track
    from prereglib.workflow.stills import add_notes

    result = earlier or new_result(job)
    if earlier:
        add_notes(result, [f"The run was interrupted, and resumed with {len(earlier.frames)} frames done."])

    def tracked() -> Generator[tuple[FrameResult, Images], None, None]:
        for found, images in track(job, result, progress=progress):
            if images:  # Smoothed frames come without pictures, and are no place to resume from.
                partial.add(result, found)
            yield found, images

    with closing(tracked()) as frames:
        # Frames that finish once each and in order are drawn at once, which saves decoding them again.
        if job.marked_frames == [0] and not job.tracking.smooth and not earlier:
            _write(staging, job, result, settings, frames, key_frames(range(job.frame_count)))
        else:
            for _ in frames:
                pass
            _write_finished(staging, job, result, settings, progress)
    return result


def _decode_while_importing(job: Job) -> Job:
    """Seeking the pictures that have colour patches takes as long as importing the methods, and needs no GIL."""
    if thread_count() == 1:
        return job
    wanted = sorted({(marks.frame, marks.eye) for marks in job.annotations if marks.patches})[:_DECODED_PICTURES]
    with ThreadPoolExecutor(1) as pool:
        pictures = {place: pool.submit(job.picture, *place) for place in wanted}
        for module in ("prereglib.workflow.steps", "sklearn.ensemble"):
            import_module(module)
        return replace(job, decoded={place: picture.result() for place, picture in pictures.items()})


def _write_finished(folder: Path, job: Job, result: Result, settings: OutputSection, progress: Progress) -> None:
    """Write a result whose frames are all there. Without an overlay, only the report's few are decoded again."""
    shown = key_frames(result.frames)

    def frames() -> Iterator[tuple[FrameResult, Images]]:
        recording = job.recording if settings.overlay_width else None
        pictures = {} if recording else key_pictures(result, job.recording, shown)
        for done, (found, images) in enumerate(replay(result, recording, result.frames)):
            progress("Drawing", done, len(result.frames))
            yield found, pictures.get(found.frame, images)

    _write(folder, job, result, settings, frames(), shown)


def _write(
    folder: Path,
    job: Job,
    result: Result,
    settings: OutputSection,
    frames: Iterable[tuple[FrameResult, Images]],
    shown: list[int],
) -> None:
    """Write every output. The result need be complete only once `frames` has run out; the report has those `shown`."""
    result.settings["output"] = settings.model_dump()
    masks_every = settings.masks_every if result.kind == "video" else 1
    pictures: dict[int, Images] = {}

    def write(found: FrameResult, images: Images) -> None:
        if draw:
            draw(found, images)
        if masks_every and found.frame % masks_every == 0:
            write_masks(folder, result, found)
        if images and found.frame in shown:
            pictures[found.frame] = images

    with ExitStack() as stack:
        fps, draw = job.recording.fps if job.recording else 1.0, None
        if settings.overlay_width and shown:
            draw = stack.enter_context(overlay_writer(folder, result, None, fps, settings.overlay_width))
        submit = stack.enter_context(in_background(write))
        for found, images in frames:
            submit(found, images)

    if result.frames:
        write_poses(folder / "poses.csv", result, result.frames)
    else:
        write_models(folder / "model.npz", result.anatomy.organs, result.notes, job.provenance.get("model"))
        write_catalog_meshes(folder, result)
    if result.kind == "stills":
        for frame in result.frames:
            write_meshes(folder, result, frame)
            write_displacement(folder, result, frame)
    write_report(folder / "report.html", result, pictures=pictures)
    save_result(folder / RESULT_NAME, result)
    write_summary(folder / "summary.json", result)
    write_targets(folder / "targets.csv", result, result.frames)
