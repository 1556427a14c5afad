"""A result's tables and its summary."""

import csv
import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, TextIO

from prereglib.io.frame_table import STATUSES
from prereglib.io.results import FrameResult, Result

TARGET_COLUMNS = ("frame", "name", "x", "y", "z", "radius95", "status")
_POSE_COLUMNS = ("frame", "time", "organ", "transform", "x", "y", "z", "qx", "qy", "qz", "qw", "status")


def write_rows(file: TextIO, rows: Iterable[Sequence[object]]) -> None:
    """Write CSV rows. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    csv.writer(file, lineterminator="\n").writerows(
        [
            f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
            for cell in row
        ]
        for row in rows
    )


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        write_rows(file, [columns])
        write_rows(file, rows)


def target_rows(found: FrameResult) -> Iterator[list[object]]:
    for name, target in found.targets.items():
        figures = [round(float(value), 4) for value in (*target.position_mm, target.radius95_mm)]
        yield [found.frame, name, *figures, target.status]


def write_targets(path: Path, frames: Iterable[FrameResult]) -> None:
    write_table(path, TARGET_COLUMNS, (row for found in frames for row in target_rows(found)))


def write_poses(path: Path, frames: Iterable[FrameResult]) -> None:
    """Each organ's rigid pose, as a translation in mm and a unit quaternion."""
    from scipy.spatial.transform import Rotation

    def rows() -> Iterator[list[object]]:
        for found in frames:
            for organ, fit in found.fits.items():
                quaternion = Rotation.from_matrix(fit.ct_to_camera[:3, :3]).as_quat(canonical=True)
                pose = [*fit.ct_to_camera[:3, 3].round(5).tolist(), *quaternion.round(10).tolist()]
                start = [found.frame, round(found.time_s, 6), organ, "ct_lps_to_left_camera"]
                yield [*start, *([math.nan] * 7 if fit.status == "lost" else pose), fit.status]

    write_table(path, _POSE_COLUMNS, rows())


def status_counts(result: Result) -> dict[str, dict[str, int]]:
    """For each organ, the number of frames with each status."""
    codes = result.frames.records["status"]
    counts = {organ: Counter(codes[:, index].tolist()) for index, organ in enumerate(result.anatomy.organs)}
    return {organ: {status: count[code] for code, status in enumerate(STATUSES)} for organ, count in counts.items()}


def write_summary(path: Path, result: Result) -> None:
    summary: dict[str, Any] = {
        "version": 1,
        "kind": result.kind,
        "frames": result.frame_count,
        "coordinates": "targets.csv is in the left camera's frame, in mm: x right, y down, z forward",
        "organs": {
            organ: {"structures": list(model.structures), "modes": model.modes.mode_count}
            for organ, model in result.anatomy.organs.items()
        },
        "status": status_counts(result),
        "timing": result.timing,
        "landmarks": [asdict(residual) for residual in result.landmarks],
        "lines": [asdict(residual) for residual in result.lines],
        "notes": result.notes,
        "settings": result.settings,
        "versions": result.versions,
    }
    text = json.dumps(summary, indent=2, ensure_ascii=False, default=lambda number: number.item())
    path.write_text(text + "\n", encoding="utf-8")
