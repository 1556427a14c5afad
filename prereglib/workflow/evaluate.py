"""Compare a result with the user's own truth, or with landmarks that are left out in turn."""

import json
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from prereglib.errors import InputError
from prereglib.io.atomic import write_text
from prereglib.io.case import Case
from prereglib.io.results import Result
from prereglib.io.results_file import load_result
from prereglib.io.results_folder import staged_outputs
from prereglib.io.truth import TrueClick, Truth, read_truth
from prereglib.progress import Progress, silent
from prereglib.review.evaluation import ClickError, Evaluation
from prereglib.review.measures import click_error, overlaps, target_errors
from prereglib.review.report import write_report
from prereglib.workflow.drawing import key_pictures, with_recording
from prereglib.workflow.job import Job
from prereglib.workflow.load import load_job, open_case

_OUTPUTS = ("evaluation.json", "report.html")


def evaluate(
    result: Result | str | Path,
    truth: str | Path | None = None,
    case: Job | Case | str | Path | None = None,
    *,
    output: str | Path | None = None,
    progress: Progress = silent,
) -> Evaluation:
    """Measure a result, or the folder of one, against a folder of truth. This is `prereg evaluate`.

    If the truth has no points, the landmarks of `case` are left out of the registration one at a time.
    `output` is a folder for `evaluation.json` and a report, which shows key frames if the case is given.
    """
    result = result if isinstance(result, Result) else load_result(result)
    if not result.frames:
        raise InputError("the result has no registered frames, so there is nothing to evaluate")
    known = Truth() if truth is None else read_truth(truth, result)
    clicks, notes = [error for click in known.clicks if (error := click_error(result, click))], []
    if len(clicks) < len(known.clicks):
        notes.append(f"{len(known.clicks) - len(clicks)} of {len(known.clicks)} clicks are in lost frames.")
    if case is not None and not (known.points or known.clicks):
        with nullcontext(case) if isinstance(case, Job) else load_job(_as_run(case, result), progress=progress) as job:
            if job.recording is not None:
                result.check_recording(job.recording)
            clicks, notes = _leave_one_out(job, progress)
    evaluation = Evaluation(
        target_errors(result, known.points) if known.points else None,
        clicks,
        overlaps(result, known.masks, progress),
        notes,
    )
    if truth is None and not clicks:
        cause = " ".join(notes) or "Give a folder of truth, or a case with clicked landmarks to leave out in turn."
        raise InputError(f"There is nothing to evaluate against. {cause}")
    if skipped := len(known.masks) - sum(overlap.count for overlap in evaluation.overlaps):
        notes.append(f"{skipped} of {len(known.masks)} masks are empty or in lost frames, and are not counted.")
    if output is not None:
        _write(output, result, evaluation, case)
    return evaluation


def _as_run(case: Case | str | Path, result: Result) -> Case:
    """The case with the presets that made the result, which the command line may have chosen."""
    case = open_case(case)
    presets = {
        name: result.settings[name]["preset"] for name in ("registration", "tracking") if name in result.settings
    }
    return case.model_copy(
        update={name: getattr(case, name).model_copy(update={"preset": preset}) for name, preset in presets.items()}
    )


def _leave_one_out(job: Job, progress: Progress) -> tuple[list[ClickError], list[str]]:
    from prereglib.workflow.steps import register

    # Stills are registered together, and each marked frame of a video alone.
    trials: dict[tuple[str, int | None], list[TrueClick]] = {}
    for marks in job.annotations:
        for name, pixel in marks.clicks_px.items():
            trial = name, marks.frame if job.is_video else None
            trials.setdefault(trial, []).append(TrueClick(marks.frame, marks.eye, name, pixel))
    errors, notes = [], []
    for done, ((name, frame), clicks) in enumerate(trials.items()):
        progress("Leaving out landmarks", done, len(trials))
        others = [
            replace(marks, clicks_px={other: pixel for other, pixel in marks.clicks_px.items() if other != name})
            for marks in job.annotations
        ]
        try:
            refit = register(replace(job, annotations=others), frame=frame)
        except InputError:
            found = []
        else:
            found = [error for click in clicks if (error := click_error(refit, click))]
        errors += found
        if len(found) < len(clicks):
            notes.append(f"Without {name} the other marks give no pose, so it is not measured.")
    if errors and job.is_video:
        notes.append("Leaving landmarks out tests the registration of marked frames, not the tracking between them.")
    return errors, notes


def _write(output: str | Path, result: Result, evaluation: Evaluation, case: Job | Case | str | Path | None) -> None:
    with (
        with_recording(result, case) as (result, recording),
        staged_outputs(output, "evaluation", expected=_OUTPUTS) as staging,
    ):
        write_text(staging / _OUTPUTS[0], json.dumps(evaluation.as_dict(), indent=2, ensure_ascii=False) + "\n")
        pictures = key_pictures(result, recording, result.frames)
        write_report(staging / _OUTPUTS[1], result, pictures=pictures, evaluation=evaluation)
