"""A result's tables and its summary."""

import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from prereglib.io.frame_table import STATUSES
from prereglib.io.results import Result

_TARGET_COLUMNS = ("frame", "name", "x", "y", "z", "radius95", "status")
_POSE_COLUMNS = ("frame", "time", "organ", "transform", "x", "y", "z", "qx", "qy", "qz", "qw", "status")


def write_rows(file: TextIO, rows: Iterable[Sequence[object]]) -> None:
    csv.writer(file, lineterminator="\n").writerows(map(_inert, row) for row in rows)


def _inert(cell: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        write_rows(file, [columns])
        write_rows(file, rows)


def target_rows(result: Result, frames: Iterable[int]) -> Iterator[list[object]]:
    records, organs = result.frames.records_of(frames), list(result.anatomy.organs)
    targets = [(name, organs.index(point.organ)) for name, point in result.anatomy.targets.items()]
    figures_mm = np.dstack([records["target_mm"], records["target_radius95_mm"]]).round(4)
    for frame, codes, rows_mm in zip(records["frame"].tolist(), records["status"], figures_mm, strict=True):
        for (name, organ), row_mm in zip(targets, rows_mm.tolist(), strict=True):
            yield [frame, name, *row_mm, STATUSES[codes[organ]]]


def write_targets(path: Path, result: Result, frames: Iterable[int]) -> None:
    write_table(path, _TARGET_COLUMNS, target_rows(result, frames))


def write_poses(path: Path, result: Result, frames: Iterable[int]) -> None:
    """Each organ's rigid pose, as a translation in mm and a unit quaternion."""
    from scipy.spatial.transform import Rotation

    records = result.frames.records_of(frames)
    poses, codes = records["ct_to_camera"].reshape(-1, 4, 4), records["status"].ravel()
    quaternions = Rotation.from_matrix(poses[:, :3, :3].copy()).as_quat(canonical=True)
    figures = np.hstack([poses[:, :3, 3].round(5), quaternions.round(10)])
    figures[codes == STATUSES.index("lost")] = np.nan
    moments = zip(records["frame"].tolist(), records["time_s"].round(6).tolist(), strict=True)
    rows = (
        [frame, time_s, organ, "ct_lps_to_left_camera", *pose.tolist(), STATUSES[code]]
        for ((frame, time_s), organ), pose, code in zip(
            product(moments, result.anatomy.organs), figures, codes, strict=True
        )
    )
    write_table(path, _POSE_COLUMNS, rows)


def status_counts(result: Result) -> dict[str, dict[str, int]]:
    """For each organ, the number of frames with each status."""
    return {
        organ: dict(zip(STATUSES, np.bincount(codes, minlength=len(STATUSES)).tolist(), strict=True))
        for organ, codes in zip(result.anatomy.organs, result.frames.records["status"].T, strict=True)
    }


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
