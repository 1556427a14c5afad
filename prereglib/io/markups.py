"""Points and curves on the CT: Slicer's .mrk.json and .fcsv, and plain tables. Results are LPS, in mm."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, BeforeValidator, Field, FiniteFloat

from prereglib.errors import InputError
from prereglib.io import limits
from prereglib.io.atomic import write_text
from prereglib.io.schema import clean_name, validated
from prereglib.io.table import parse_table
from prereglib.io.text import read_counted, read_json

SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)
TO_LPS = {"LPS": np.array([1.0, 1.0, 1.0]), "RAS": np.array([-1.0, -1.0, 1.0])}
MM_PER_UNIT = {"": 1.0, "mm": 1.0, "um": 0.001, "cm": 10.0, "m": 1000.0}
FCSV_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
UNPLACED = ("0", "1", "3")
"""Slicer's codes for a position that is undefined, previewed or skipped."""
COLUMNS = {
    "name": ("label", "name", "landmark", "target", "point", "id"),
    "x": ("x", "l", "r"),
    "y": ("y", "p", "a"),
    "z": ("z", "s"),
    "defined": ("defined",),
    "status": ("positionstatus",),
}

Labelled = list[tuple[str, np.ndarray]]


def read_points(path: str | Path, coordinates: str = "LPS") -> dict[str, np.ndarray]:
    """Each named point (3,). `coordinates` applies only to a table that does not give its own."""
    points: dict[str, np.ndarray] = {}
    seen = set()
    for markup in _read_markups(Path(path), coordinates):
        for label, position_mm in markup:
            try:
                name = clean_name(label)
            except ValueError as error:
                raise InputError(f"{path}: point {len(points) + 1}: {error}") from None
            if name.casefold() in seen:
                raise InputError(f"{path}: two points are named {name!r}; give each its own name")
            seen.add(name.casefold())
            points[name] = position_mm
    return points


def read_curves(path: str | Path, coordinates: str = "LPS") -> list[np.ndarray]:
    """The control points (N, 3) of each curve in the file."""
    curves = [np.array([position for _, position in markup]) for markup in _read_markups(Path(path), coordinates)]
    if any(not np.ptp(curve, axis=0).any() for curve in curves):
        raise InputError(f"{path}: a curve needs at least two different points")
    return curves


def write_points(path: str | Path, points_mm: Mapping[str, np.ndarray]) -> None:
    _write(Path(path), "Fiducial", [list(points_mm.items())])


def write_curves(path: str | Path, curves_mm: Sequence[np.ndarray], name: str = "curve") -> None:
    _write(Path(path), "Curve", [[(f"{name}-{i}", point) for i, point in enumerate(c, 1)] for c in curves_mm])


def _write(path: Path, kind: str, markups: list[Labelled]) -> None:
    entries = [
        {
            "type": kind,
            "coordinateSystem": "LPS",
            "coordinateUnits": "mm",
            "controlPoints": [{"label": label, "position": [*map(float, point)]} for label, point in markup],
        }
        for markup in markups
    ]
    write_text(path, json.dumps({"@schema": SCHEMA, "markups": entries}, indent=1, ensure_ascii=False) + "\n")


def _read_markups(path: Path, coordinates: str) -> list[Labelled]:
    markups = _read_json(path) if path.suffix.lower() == ".json" else [_read_table(path, coordinates)]
    positions = np.array([position for markup in markups for _, position in markup])
    if not 0 < len(positions) <= limits.POINTS:
        raise InputError(f"{path} has {len(positions)} placed points; it needs 1 to {limits.POINTS}")
    if (farthest := np.abs(positions).max()) > limits.COORDINATE_MM:
        raise InputError(f"{path} has a coordinate of {farthest:.3g} mm, which is not in a patient; check its units")
    return [markup for markup in markups if markup]


def _unit(value: Any) -> Any:
    """Slicer writes either the unit or a code such as ["mm", "UCUM", "millimeter"]."""
    return value[0] if isinstance(value, list) and value else value


class _ControlPoint(BaseModel, coerce_numbers_to_str=True):
    label: str = ""
    position: Annotated[tuple[FiniteFloat, FiniteFloat, FiniteFloat] | None, BeforeValidator(lambda v: v or None)] = (
        None
    )
    status: str = Field("defined", alias="positionStatus")


class _Markup(BaseModel):
    system: Annotated[Literal["LPS", "RAS"], BeforeValidator(lambda v: str(v).strip().upper())] = Field(
        "LPS", alias="coordinateSystem"
    )
    unit: Annotated[Literal["mm", "um", "cm", "m"], BeforeValidator(_unit)] = Field("mm", alias="coordinateUnits")
    points: list[_ControlPoint] = Field([], alias="controlPoints", max_length=limits.POINTS, fail_fast=True)


class _MarkupsFile(BaseModel):
    markups: list[_Markup] = Field(max_length=limits.SHAPES, fail_fast=True)


def _read_json(path: Path) -> list[Labelled]:
    markups = []
    for markup in validated(_MarkupsFile, read_json(path), path).markups:
        scale = TO_LPS[markup.system] * MM_PER_UNIT[markup.unit]
        placed = [point for point in markup.points if point.status == "defined"]
        if lacking := [point.label for point in placed if point.position is None]:
            raise InputError(f"{path}: the point {lacking[0]!r} has no position")
        markups.append([(point.label, scale * np.array(point.position)) for point in placed])
    return markups


def _read_table(path: Path, coordinates: str) -> Labelled:
    text = read_counted(path, "\n", "rows", limits.POINTS)
    if path.suffix.lower() == ".fcsv":
        coordinates = "RAS"  # Slicer's own reading of a file too old to say.
        text = _with_fcsv_header(path, text)
    if stated := re.search(r"^[#\" \t]*CoordinateSystem *= *(\w+)", text, re.IGNORECASE | re.MULTILINE):
        coordinates = {"0": "RAS", "1": "LPS"}.get(stated[1], stated[1].upper())
        if coordinates not in TO_LPS:
            raise InputError(f"{path}: the coordinate system is {stated[1]}; save the points as LPS or RAS")
    table = parse_table(path, text, COLUMNS, optional=("name", "defined", "status"))
    axes = "".join(table.headings[axis] for axis in "xyz").upper()
    if axes not in ("XYZ", *TO_LPS):
        raise InputError(f"{path}: the columns {', '.join(axes)} are neither x, y, z nor l, p, s nor r, a, s")
    scale = TO_LPS[coordinates if axes == "XYZ" else axes] * [MM_PER_UNIT.get(table.units[axis], 1) for axis in "xyz"]
    rows = [row for row in table.rows if row.cells.get("defined") != "0" and row.cells.get("status") not in UNPLACED]
    points = [(row.cells.get("name", ""), scale * [row.number(axis) for axis in "xyz"]) for row in rows]
    has_total = len(points) > 2 and points[-1][0].lower() in ("total", "sum")
    return points[:-1] if has_total and np.allclose(sum(p for _, p in points[:-1]), points[-1][1], atol=0.1) else points


def _with_fcsv_header(path: Path, text: str) -> str:
    """Turn the comment that lists the columns into a header row."""
    header = re.search(r"^[#\" \t]*columns *= *(id(\W).*associatedNodeID)", text, re.IGNORECASE | re.MULTILINE)
    if header is None:
        raise InputError(f"{path} lacks the line '# columns = {FCSV_COLUMNS}'; save it again from Slicer")
    # Slicer 5 appends two columns that its header does not list.
    return text.replace(header[0], header[2].join([header[1], "positionStatus", "autoCreated"]), 1)
