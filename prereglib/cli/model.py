"""`prereg model`."""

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
@click.option("--export-catalog", is_flag=True, help="Also write every shape as a mesh and as a displacement field.")
@click.option("--network", type=INPUT_FILE, help="A trained network for the model to name and to keep beside it.")
@cache_option
@threads_option
def model(
    case: Path, output: Path, preset: str | None, export_catalog: bool, network: Path | None, cache: bool
) -> None:
    """Build the organ model of CASE (a TOML file), with pictures of its catalog and modes.

    A case uses the result through `model = ".../model.npz"` under [anatomy].
    """
    from prereglib.workflow.model import MODEL_FILE, build_model

    with progress_bars() as progress:
        content = build_model(
            case, output, preset=preset, export_catalog=export_catalog, network=network, cache=cache, progress=progress
        )
    for note in content.notes:
        click.echo(f"Note: {note}")
    for organ in content.organs.values():
        click.echo(organ.summary())
    click.echo(f"Model: {output / MODEL_FILE}\nPictures: {output / 'pictures'}")
