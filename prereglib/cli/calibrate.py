"""`prereg calibrate`."""

import re
from pathlib import Path
from typing import Any

import click

from prereglib.cli.options import output_file_option, progress_bars, threads_option

_RECORDING = click.Path(exists=True, path_type=Path)


def _counts(context: click.Context, parameter: click.Parameter, text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"\s*(\d{1,4})\s*[xX×*,]\s*(\d{1,4})\s*", text)):
        raise click.BadParameter(f"{text!r} is not two counts such as 14x10.")
    return int(match[1]), int(match[2])


@click.command()
@click.argument("left", type=_RECORDING)
@click.argument("right", type=_RECORDING, required=False)
@click.option(
    "--board",
    required=True,
    metavar="COLUMNSxROWS",
    callback=_counts,
    help="A checkerboard's inner corners, or a ChArUco board's squares.",
)
@click.option("--square", required=True, type=float, metavar="MM", help="The side of a square, as printed.")
@click.option("--marker", type=float, metavar="MM", help="The side of a marker, for a ChArUco board.")
@click.option("--dictionary", default="DICT_4X4_250", show_default=True, help="A ChArUco board's markers.")
@click.option(
    "--layout",
    type=click.Choice(["side-by-side", "top-bottom", "interleaved"]),
    help="How LEFT holds both eyes, if it does.",
)
@click.option("--swap-eyes", is_flag=True, help="The right eye comes first.")
@click.option("--coverage", type=click.Path(dir_okay=False, path_type=Path), help="Draw the corners used in this PNG.")
@output_file_option
@threads_option
def calibrate(
    left: Path,
    right: Path | None,
    board: tuple[int, int],
    square: float,
    marker: float | None,
    dictionary: str,
    coverage: Path | None,
    **options: Any,
) -> None:
    """Calibrate the scope from a clip, or a folder of pictures, of a board.

    Give RIGHT or --layout for a stereo scope. The output is the YAML file that a case names as its calibration.
    """
    from prereglib.calibration.board import Board
    from prereglib.io.pictures import write_picture
    from prereglib.workflow.calibrate import calibrate

    with progress_bars() as progress:
        calibration = calibrate(
            left, Board(*board, square, marker, dictionary), right=right, progress=progress, **options
        )
    if coverage:
        write_picture(coverage, calibration.coverage_picture())
    click.echo(f"{calibration.summary()}\nWrote {options['output']}")
