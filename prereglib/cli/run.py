"""`prereg run`."""

from pathlib import Path

import click

from prereglib.cli.options import (
    INPUT_FILE,
    cache_option,
    output_folder_option,
    preset_option,
    progress_bars,
    threads_option,
)


@click.command()
@click.argument("case", type=INPUT_FILE)
@output_folder_option
@preset_option
@cache_option
@threads_option
def run(case: Path, output: Path, preset: str | None, cache: bool) -> None:
    """Do all that CASE (a TOML file) allows.

    With anatomy alone, build the organ model. With stills, also register it. With video, register the first
    annotated frame and track from there.
    """
    from prereglib.workflow.run import run_case

    with progress_bars() as progress:
        run_case(case, output, preset=preset, cache=cache, progress=progress)
