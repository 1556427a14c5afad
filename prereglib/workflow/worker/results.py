"""The tasks that evaluate a result and write it out, each by the function that the command calls."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from prereglib.io.case import OutputSection
from prereglib.io.results import Result
from prereglib.workflow.worker.inputs import SceneInputs, job_to_fit, open_job
from prereglib.workflow.worker.link import Link

if TYPE_CHECKING:
    from prereglib.review.evaluation import Evaluation


def write_results(link: Link, inputs: SceneInputs, result: Result, folder: Path, output: OutputSection) -> Path:
    from prereglib.workflow.run import write_result

    write_result(open_job(link, inputs), result, folder, output, progress=link.progress)
    return folder


def export(link: Link, inputs: SceneInputs, folder: Path, **arguments: Any) -> Path:
    from prereglib.workflow.exports import export

    export(output=folder, **arguments, case=open_job(link, inputs), progress=link.progress)
    return folder


def write_report(link: Link, inputs: SceneInputs, result: Result, path: Path, evaluation: "Evaluation | None") -> Path:
    from prereglib.review.report import write_report
    from prereglib.workflow.drawing import key_pictures, with_recording

    link.progress("Writing the report", 0, 0)
    with with_recording(result, open_job(link, inputs)) as (result, recording):
        write_report(path, result, pictures=key_pictures(result, recording, result.frames), evaluation=evaluation)
    return path


def evaluate(link: Link, inputs: SceneInputs, result: Result, truth: Path | None) -> "Evaluation":
    from prereglib.workflow.evaluate import evaluate

    link.progress("Evaluating", 0, 0)
    return evaluate(result, truth, job_to_fit(link, inputs), progress=link.progress)
