"""`prereg evaluate`."""

from pathlib import Path

import click

from prereglib.cli.options import INPUT_FILE, INPUT_FOLDER, progress_bars, threads_option


@click.command()
@click.argument("result", type=INPUT_FOLDER)
@click.option("--truth", type=INPUT_FOLDER, help="A folder with any of targets.csv, clicks.csv and masks/.")
@click.option("--case", type=INPUT_FILE, help="The result's case, for its landmarks and the report's pictures.")
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    help="Also write evaluation.json and report.html to this folder.",
)
@threads_option
def evaluate(result: Path, truth: Path | None, case: Path | None, output: Path | None) -> None:
    """Measure RESULT (the folder that `prereg run` wrote) against your own truth.

    If there are no true points, each landmark of --case is left out of the registration in turn.
    """
    from prereglib.workflow.evaluate import evaluate

    with progress_bars() as progress:
        evaluation = evaluate(result, truth, case, output=output, progress=progress)
    click.echo(evaluation.summary())
