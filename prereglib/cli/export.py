"""`prereg export`."""

import re
from pathlib import Path

import click

from prereglib.cli.options import INPUT_FILE, output_folder_option, progress_bars, threads_option
from prereglib.extras import require_extra
from prereglib.workflow.export_kinds import EXPORT_KINDS

_STRETCH = re.compile(r"\s*(\d{1,6})(?:\s*-\s*(\d{1,6})(?:\s*/\s*([1-9]\d{0,5}))?)?\s*")


def _frames(context: click.Context, parameter: click.Parameter, text: str | None) -> set[int] | None:
    if text is None:
        return None
    frames: set[int] = set()
    for part in text.split(","):
        match = _STRETCH.fullmatch(part)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise click.BadParameter(f"{part!r} is not a frame such as 12, or a stretch such as 0-99 or 0-99/10")
        frames.update(range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1)))
    return frames


@click.command(epilog="\b\nKinds:\n" + "\n".join(f"  {kind:13}{text}" for kind, text in EXPORT_KINDS.items()))
@click.argument("result", type=click.Path(exists=True, path_type=Path))
@click.argument("kinds", metavar="KIND...", nargs=-1, required=True, type=click.Choice(list(EXPORT_KINDS), False))
@output_folder_option
@click.option(
    "--frames",
    callback=_frames,
    help="Such as 0,25,100-200/10.  [default: all; a video's marked frames for meshes, transforms and volumes]",
)
@click.option("--case", type=INPUT_FILE, help="The case that was run, for its recording and its CT.")
@click.option("--ct", type=click.Path(exists=True, path_type=Path), help="The CT: a volume or a DICOM folder.")
@click.option("--margin", type=click.FloatRange(0, 50), metavar="MM", help="The resection margin to draw.")
@threads_option
def export(
    result: Path,
    kinds: tuple[str, ...],
    output: Path,
    frames: set[int] | None,
    case: Path | None,
    ct: Path | None,
    margin: float | None,
) -> None:
    """Write RESULT, a folder from `prereg run`, in the formats that other tools read."""
    from prereglib.review.overlay import OverlayStyle
    from prereglib.workflow.exports import export

    write_scene = None
    if "scene" in kinds:
        require_extra("scene", "slicer")
        from prereglib.scene import bundle

        write_scene = bundle.write_scene
    style = None if margin is None else OverlayStyle(margin_mm=margin)
    with progress_bars() as progress:
        export(
            result,
            output,
            kinds,
            frames=frames,
            case=case,
            ct=ct,
            style=style,
            write_scene=write_scene,
            progress=progress,
        )
    click.echo(f"Exported to {output}")
