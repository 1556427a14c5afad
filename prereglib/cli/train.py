"""`prereg train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from prereglib.cli.options import cache_option, output_file_option, progress_bars, threads_option
from prereglib.errors import InputError
from prereglib.progress import Progress

if TYPE_CHECKING:
    from prereglib.geometry.mesh import Mesh

_SUFFIX = ".safetensors"


@click.command()
@click.argument("source", type=click.Path(exists=True, path_type=Path))
@output_file_option
@click.option("--organ", metavar="NAME", help="Which organ of a case that has several.")
@click.option(
    "--coordinates",
    type=click.Choice(["LPS", "RAS"], case_sensitive=False),
    default="LPS",
    help="The axes of a folder's meshes, where their headers do not say.  [default: LPS]",
)
@click.option("--steps", type=int, metavar="N", help="Batches of 16 contours to train on.  [default: 16000]")
@click.option("--contours", type=int, metavar="N", help="Outlines in the prior set.  [default: 4800]")
@click.option(
    "--view-range",
    "view_range_deg",
    type=float,
    nargs=3,
    metavar="X Y Z",
    help="Degrees either way from the frontal view.  [default: the case's, or 45 45 45]",
)
@click.option("--seed", type=int, metavar="N", help="[default: the case's, or 0]")
@cache_option
@threads_option
def train(source: Path, output: Path, organ: str | None, coordinates: str, cache: bool, **choices: Any) -> None:
    """Train LCENN, which estimates an organ's pose from its outline.

    SOURCE is a case file, to train for that patient, or a folder with one mesh for each patient, to train across
    them. The losses are plotted beside the network. After an interruption, the same command resumes.
    """
    from prereglib.extras import require_extra
    from prereglib.io.network_file import write_network
    from prereglib.io.schema import validated
    from prereglib.registration.nrivr.settings import TrainingSettings
    from prereglib.review.training_plot import write_loss_plot
    from prereglib.workflow.network import read_cohort, train_network

    if output.suffix != _SUFFIX:
        raise InputError(f"The network's file name must end in {_SUFFIX}, unlike {output}.")
    require_extra("network", "torch", "safetensors")
    given = {name: value for name, value in choices.items() if value is not None}
    validated(TrainingSettings, given, Path("prereg train"))
    defaults: dict[str, Any] = {}
    with progress_bars() as progress:
        if source.is_dir():
            surfaces = read_cohort(source, coordinates.upper(), progress)
        else:
            surfaces, defaults = _of_case(source, organ, cache, progress)
        weights = train_network(surfaces, TrainingSettings(**defaults | given), use_cache=cache, progress=progress)
    plot = output.with_name(f"{output.stem}-losses.png")
    write_network(output, weights)
    write_loss_plot(plot, weights)
    click.echo(weights.record.summary())
    click.echo(f"Wrote {output} and {plot}. Name the first as `network` in a case's [registration].")


def _of_case(
    path: Path, organ: str | None, cache: bool, progress: Progress
) -> tuple[dict[str, "Mesh"], dict[str, Any]]:
    """The organ's surface, and the training settings that the case implies."""
    from prereglib.io.case import load_case
    from prereglib.workflow.prepare import prepare_anatomy

    case = load_case(path)
    seed = case.registration.seed
    organs = prepare_anatomy(case.anatomy, use_cache=cache, progress=progress).organs
    name = organ or (next(iter(organs)) if len(organs) == 1 else None)
    if name is None or name not in organs:
        raise InputError(f"{path} has the organs {', '.join(organs)}. Choose one with --organ.")
    return {name: organs[name].surface}, {"view_range_deg": case.registration.half_ranges_deg, "seed": seed}
