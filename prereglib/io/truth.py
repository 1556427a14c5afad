"""A user's own truth to evaluate against: 3D positions, clicks that the fit never saw, and masks."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from prereglib.errors import InputError
from prereglib.io.labels import match_name
from prereglib.io.pictures import SUFFIXES, read_mask
from prereglib.io.results import Result
from prereglib.io.results_folder import file_name
from prereglib.io.table import Row, Table, parse_table
from prereglib.io.text import read_text

_TABLE_BYTES = 64 << 20
_FARTHEST_MM = 2000
_MM_PER_UNIT = {"": 1, "mm": 1, "cm": 10, "m": 1000}
_KEYS = {"frame": ["frame"], "name": ["name", "label", "target"]}


@dataclass(frozen=True, eq=False)
class TruePoint:
    frame: int
    name: str
    position_mm: np.ndarray
    """(3,), in the left camera's frame."""
    in_view: bool = True


@dataclass(frozen=True, eq=False)
class TrueClick:
    frame: int
    eye: str
    name: str
    pixel: np.ndarray


@dataclass(frozen=True)
class TrueMask:
    frame: int
    eye: str
    structure: str
    path: Path
    hidden: Path | None
    """A mask of the pixels where the truth is unknown, such as those of tools."""

    def read(self, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """The structure's pixels, and those where the truth is known."""
        masks = [read_mask(path) if path else np.zeros(shape, bool) for path in (self.path, self.hidden)]
        for path, mask in zip((self.path, self.hidden), masks, strict=True):
            if mask.shape != shape:
                raise InputError(f"{path} is {mask.shape[1]}×{mask.shape[0]}, but the frames are {shape[1]}×{shape[0]}")
        return masks[0], ~masks[1]


@dataclass(frozen=True)
class Truth:
    points: list[TruePoint] = field(default_factory=list)
    clicks: list[TrueClick] = field(default_factory=list)
    masks: list[TrueMask] = field(default_factory=list)


def read_truth(folder: str | Path, result: Result) -> Truth:
    """Read whichever of `targets.csv`, `clicks.csv` and `masks/` a folder holds, under the result's names."""
    folder = Path(folder)
    if (folder / "summary.json").exists() and (folder / "result.npz").exists():
        raise InputError(f"{folder} holds a result, not the truth; give the folder with your own measurements")
    points, clicks = folder / "targets.csv", folder / "clicks.csv"
    truth = Truth(
        _read_points(points, result) if points.exists() else [],
        _read_clicks(clicks, result) if clicks.exists() else [],
        _list_masks(folder, result),
    )
    if not (truth.points or truth.clicks or truth.masks):
        raise InputError(f"{folder} has no truth in targets.csv, clicks.csv or masks/<eye>/<structure>/<frame>.png")
    return truth


def _read_points(path: Path, result: Result) -> list[TruePoint]:
    table = _table(path, {"x": ["x"], "y": ["y"], "z": ["z"], "in_view": ["inview"]}, "in_view")
    if unknown := {table.units[axis] for axis in "xyz"} - set(_MM_PER_UNIT):
        raise InputError(f"{path}: positions cannot be in {min(unknown)}")
    points = {}
    for row in table.rows:
        key = _key(row, result)
        if key in points:
            raise row.error(f"{key[1]} is given twice for frame {key[0]}")
        position_mm = np.array([row.number(axis) * _MM_PER_UNIT[table.units[axis]] for axis in "xyz"])
        in_view = {"1": True, "true": True, "0": False, "false": False}.get(row.cells.get("in_view", "1").lower())
        if in_view is None:
            raise row.error("in_view should be 0 or 1")
        if np.abs(position_mm).max() > _FARTHEST_MM:
            raise row.error(f"the point is over {_FARTHEST_MM} mm from the lens; give it in the left camera's frame")
        if in_view and position_mm[2] < 2:
            raise row.error(f"z is {position_mm[2]:g} mm; give positions in mm in the left camera's frame, z forward")
        points[key] = TruePoint(*key, position_mm, in_view)
    return list(points.values())


def _read_clicks(path: Path, result: Result) -> list[TrueClick]:
    clicks = []
    for row in _table(path, {"x": ["x", "u"], "y": ["y", "v"], "eye": ["eye"]}, "eye").rows:
        (frame, name), eye = _key(row, result), _named(row.cells.get("eye", "left"), result.rig, f"{path}: the eye")
        pixel, camera = np.array([row.number("x"), row.number("y")]), result.rig[eye]
        if not (-1 <= pixel[0] <= camera.width and -1 <= pixel[1] <= camera.height):
            raise row.error(f"the click lies outside the {camera.width}×{camera.height} picture")
        clicks.append(TrueClick(frame, eye, name, pixel))
    return clicks


def _table(path: Path, columns: dict[str, list[str]], optional: str) -> Table:
    return parse_table(path, read_text(path, _TABLE_BYTES), _KEYS | columns, [optional])


def _key(row: Row, result: Result) -> tuple[int, str]:
    frame = row.number("frame")
    if not frame.is_integer() or not 0 <= frame < result.frame_count:
        raise row.error(f"there is no frame {frame:g}; frames run from 0 to {result.frame_count - 1}")
    return int(frame), _named(row.cells["name"], result.anatomy.targets, f"{row.path}, line {row.line}: the target")


def _named(text: str, names: Iterable[str], what: str) -> str:
    """The name that a cell or a folder stands for, as users type it or as our own outputs spell it."""
    names = list(names)
    if typed := match_name(text, names):
        return typed
    for name in names:
        if text.casefold() in (file_name(name).casefold(), f"'{name}".casefold()):
            return name
    raise InputError(f"{what} {text[:100]!r} is not in the result, which has {', '.join(names)}")


def _list_masks(folder: Path, result: Result) -> list[TrueMask]:
    def pictures(pattern: str) -> list[Path]:
        paths = sorted(folder.glob(pattern))
        return [path for path in paths if path.suffix.lower() in SUFFIXES and not path.name.startswith(".")]

    def place(path: Path, eye: str) -> tuple[int, str]:
        if not (path.stem.isdecimal() and int(path.stem) < result.frame_count):
            raise InputError(f"{path} should be named for its frame, from 0 to {result.frame_count - 1}")
        return int(path.stem), _named(eye, result.rig, f"{path}: the eye")

    if stray := pictures("masks/*") + pictures("masks/*/*"):
        raise InputError(f"{stray[0]} should be at masks/<eye>/<structure>/<frame>.png")
    hidden = {place(path, path.parent.name): path for path in pictures("hidden/*/*")}
    masks = []
    for path in pictures("masks/*/*/*"):
        key, structure = (
            place(path, path.parts[-3]),
            _named(path.parent.name, result.structures, f"{path}: the structure"),
        )
        masks.append(TrueMask(*key, structure, path, hidden.get(key)))
    return masks
