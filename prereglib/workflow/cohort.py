"""A batch's table and page, with a row for each case."""

import statistics
from collections.abc import Mapping
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

if TYPE_CHECKING:
    from prereglib.io.results import Result

COHORT_FILES = ("cohort.csv", "cohort.html")
_HEADINGS = {
    "kind": "Kind",
    "frames": "Frames",
    "good": "Share good",
    "doubtful": "Share doubtful",
    "lost": "Share lost",
    "radius95_mm": "Mean radius95 (mm)",
    "landmark_residual_px": "Landmark fit (px)",
    "line_residual_px": "Line fit (px)",
    "register_s": "Registering (s)",
    "frame_ms": "A frame (ms)",
}
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>PreRegExtension cohort</title>
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; margin: 2em auto; max-width: 75em; padding: 0 1em }}
table {{ border-collapse: collapse; font-variant-numeric: tabular-nums }}
th, td {{ border-bottom: 1px solid #ccc; padding: .3em .7em; text-align: right }}
th:first-child {{ text-align: left }}
</style>
<h1>Cohort</h1>
<p>{done} of {count} cases have a result. For research, not clinical use.</p>
<table><thead><tr><th>Case{headings}</thead><tbody>
{rows}
</tbody><tfoot><tr><th>Median{medians}</tfoot></table>
<p>The radius is the method's own estimate of its 3D uncertainty. The fits in pixels say how well the model matches the
user's marks; they are not accuracy at the tumour. <code>prereg evaluate</code> measures that against a truth.</p>
</html>
"""


def cohort_figures(result: "Result") -> dict[str, object]:
    """A case's row. A frame counts with its worst organ's status."""
    import numpy as np

    from prereglib.io.frame_table import STATUSES

    records = result.frames.records
    radii_mm, worst = records["target_radius95_mm"], records["status"].max(axis=1)
    samples = {status: worst == code for code, status in enumerate(STATUSES)} | {
        "radius95_mm": radii_mm[np.isfinite(radii_mm)],
        "landmark_residual_px": [residual.distance_px for residual in result.landmarks if residual.used],
        "line_residual_px": [residual.distance_px for residual in result.lines],
    }
    figures = {name: float(np.mean(values)) for name, values in samples.items() if len(values)}
    figures |= {name: value for name in ("register_s", "frame_ms") if (value := result.timing.get(name)) is not None}
    return {"kind": result.kind, "frames": len(records)} | {name: round(value, 3) for name, value in figures.items()}


def write_cohort(folder: Path, figures: Mapping[str, Mapping[str, object]]) -> None:
    """`figures` holds each case's row by its folder's name, and is empty for a case that failed."""
    from prereglib.io.results_tables import write_table

    cells = {name: [row.get(column, "") for column in _HEADINGS] for name, row in figures.items()}
    rows = ([name, "done" if figures[name] else "failed", *row] for name, row in cells.items())
    write_table(folder / "cohort.csv", ["case", "outcome", *_HEADINGS], rows)

    lines = [
        f'<tr><th><a href="{quote(name)}/report.html">{escape(name)}</a>'
        + "".join(f"<td>{escape(str(c))}" for c in row)
        if figures[name]
        else f"<tr><th>{escape(name)}<td><b>failed</b>" + "<td>" * (len(row) - 1)
        for name, row in cells.items()
    ]
    numbers = [
        [cell for cell in column if isinstance(cell, int | float)] for column in zip(*cells.values(), strict=True)
    ]
    page = _PAGE.format(
        done=sum(map(bool, figures.values())),
        count=len(figures),
        headings="".join(f"<th>{heading}" for heading in _HEADINGS.values()),
        rows="\n".join(lines),
        medians="".join(f"<td>{statistics.median(column):g}" if column else "<td>" for column in numbers),
    )
    (folder / "cohort.html").write_text(page, encoding="utf-8")
