"""`prereg run`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from prereglib.cli.options import (
    INPUT_FILE,
    cache_option,
    output_folder_option,
    preset_option,
    progress_bars,
    threads_option,
)

if TYPE_CHECKING:
    from prereglib.io.results import Result


@click.command()
@click.argument("case", type=INPUT_FILE)
@output_folder_option
@preset_option
@cache_option
@click.option("--restart", is_flag=True, help="Track from the start, even if a run of this case was interrupted.")
@threads_option
def run(case: Path, output: Path, preset: str | None, cache: bool, restart: bool) -> None:
    """Do all that CASE (a TOML file) allows.

    With anatomy alone, build the organ model. With stills, also register it. With video, register the first
    annotated frame and track from there.
    """
    from prereglib.workflow.run import run_case

    with progress_bars() as progress:
        result = run_case(case, output, preset=preset, cache=cache, resume=not restart, progress=progress)
    echo_result(result, output)


def echo_result(result: "Result", folder: Path) -> None:
    """Say what was found, and where to look."""
    from prereglib.io.results_tables import status_counts

    for note in result.notes:
        click.echo(f"Note: {note}")
    for organ, counts in status_counts(result).items():
        if result.frames:
            click.echo(f"{organ}: {', '.join(f'{count} {status}' for status, count in counts.items() if count)}")
        else:
            click.echo(f"{organ}: {result.anatomy.organs[organ].modes.mode_count} modes")
    if corrections := result.corrections:
        click.echo(f"Corrections (later marked frames): {', '.join(map(str, corrections))}")
    found = {"Targets": "targets.csv", "Overlay": "overlay*.*"} if result.frames else {"Model": "model.npz"}
    for label, pattern in (found | {"Report": "report.html"}).items():
        if path := min(folder.glob(pattern), default=None):
            click.echo(f"{label}: {path}")
