"""`prereg demo`."""

from pathlib import Path
from typing import Literal

import click

from prereglib.cli.options import output_folder_option, progress_bars, threads_option
from prereglib.cli.run import echo_result


@click.command()
@output_folder_option
@click.option(
    "--organ",
    type=click.Choice(["kidney", "liver"]),
    default="kidney",
    show_default=True,
    help="Track a kidney through a stereo clip; or train LCENN, which needs torch, and register a liver's outline.",
)
@threads_option
def demo(output: Path, organ: Literal["kidney", "liver"]) -> None:
    """Render a phantom into OUTPUT/case, run it into OUTPUT/result, and print the error against its truth."""
    from prereglib.workflow.demo import run_demo

    with progress_bars() as progress:
        done = run_demo(output, organ, progress=progress)
    if (error_mm := done.evaluation.error_mm) is not None and done.evaluation.targets:
        click.echo(f"Mean error on the rendered phantom: {error_mm:.2f} mm")
        for name, errors in done.evaluation.targets.by_name.items():
            click.echo(f"  {name}: {errors.mean_mm:.2f} mm (radius95 {errors.radius95_mm:.1f} mm)")
    echo_result(done.result, done.result_folder)
    click.echo(f"Case file to copy: {done.case_path}")
