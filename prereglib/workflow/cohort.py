"""A batch's table and page, with a row for each case."""

import statistics
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

import numpy as np

from prereglib.io.frame_table import STATUSES
from prereglib.io.results import Result
from prereglib.io.results_tables import write_table
from prereglib.review.page import Content, section, table, tag, write_page

_HEADINGS = {
    "kind": "Kind",
    "frames": "Frames",
    "share_good": "Share good",
    "share_doubtful": "Share doubtful",
    "share_lost": "Share lost",
    "radius95_mm": "Mean radius95 (mm)",
    "landmark_residual_px": "Landmark fit (px)",
    "line_residual_px": "Line fit (px)",
    "register_s": "Registering (s)",
    "frame_ms": "A frame (ms)",
}
_CAUTION = (
    "The radius is the method's own estimate of its 3D uncertainty. The fits in pixels say how well the model matches "
    "the user's marks, and are not accuracy at the tumour: prereg evaluate measures that."
)


def cohort_figures(result: Result) -> dict[str, object]:
    """A case's row. A frame counts with its worst organ's status."""
    records = result.frames.records
    radii_mm, worst = records["target_radius95_mm"], records["status"].max(axis=1)
    samples = {f"share_{status}": worst == code for code, status in enumerate(STATUSES)} | {
        "radius95_mm": radii_mm[np.isfinite(radii_mm)],
        "landmark_residual_px": [residual.distance_px for residual in result.landmarks if residual.used],
        "line_residual_px": [residual.distance_px for residual in result.lines],
    }
    figures = {name: float(np.mean(values)) for name, values in samples.items() if len(values)}
    figures |= {name: value for name in ("register_s", "frame_ms") if (value := result.timing.get(name)) is not None}
    return {"kind": result.kind, "frames": len(records)} | {name: round(value, 3) for name, value in figures.items()}


def write_cohort(folder: Path, figures: Mapping[str, Mapping[str, object]]) -> None:
    """`figures` holds each case's row by its folder's name, and is empty for a case that failed."""
    cells = {name: [row.get(column, "") for column in _HEADINGS] for name, row in figures.items()}
    rows = ([name, "done" if figures[name] else "failed", *row] for name, row in cells.items())
    write_table(folder / "cohort.csv", ["case", "outcome", *_HEADINGS], rows)

    lines: list[list[Content]] = []
    for name, row in cells.items():
        if figures[name]:
            lines.append([tag("a", name, href=f"{quote(name)}/report.html"), *map(str, row)])
        else:
            lines.append([name, tag("span", "failed", class_="lost"), *map(str, row[1:])])
    columns = [
        [cell for cell in column if isinstance(cell, int | float)] for column in zip(*cells.values(), strict=True)
    ]
    lines.append([tag("b", "Median"), *(f"{statistics.median(column):g}" if column else "" for column in columns)])
    title = f"{sum(map(bool, figures.values()))} of {len(figures)} cases have a result"
    write_page(
        folder / "cohort.html",
        "PreRegExtension cohort",
        tag("p", "For research only. Not for diagnosis or for guiding treatment.", class_="aside"),
        section(title, _CAUTION, table(["Case", *_HEADINGS.values()], lines)),
    )
