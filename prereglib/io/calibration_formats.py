"""The ways in which calibration files store the same numbers.

Each parser returns the fields under OpenCV's names: `image_width`, `image_height`, `M1`, `D1`, `M2`, `D2`, `R`, `T`.
OpenCV's own reader is not used: a damaged file can crash it, and it cannot open every path on Windows.
"""

import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml

from prereglib.errors import InputError
from prereglib.geometry.pose import invert
from prereglib.io.table import parse_number
from prereglib.io.text import read_settings

Fields = dict[str, np.ndarray]

ALIASES = {
    "image_width": ("imagewidth", "width"),
    "image_height": ("imageheight", "height"),
    "size": ("imagesize",),
    "M1": ("m1", "k1", "cameramatrix", "cameramatrix1", "cameramatrixleft", "ml", "kl", "k", "mtx"),
    "D1": (
        "d1",
        "distortioncoefficients",
        "distcoeffs",
        "distcoeffs1",
        "distcoeffsleft",
        "distcoeff",
        "dl",
        "d",
        "dist",
    ),
    "M2": ("m2", "k2", "cameramatrix2", "cameramatrixright", "mr", "kr"),
    "D2": ("d2", "distcoeffs2", "distcoeffsright", "dr"),
    "R": ("r",),
    "T": ("t",),
    "rectification": ("rectificationmatrix",),
    "projection": ("projectionmatrix",),
}
"""What other programs call each field, in lower case and without punctuation."""
_NOT_YAML = re.compile(r"^%YAML.*|(?:^|(?<=[\s\]}]))//.*", re.MULTILINE)
"""OpenCV's first line, and the comments that it puts into JSON."""
_SURGERY_FILE = re.compile(r"(.*?)\.?(?:(left|right)\.)?(intrinsics?|distortion|l2r|r2l)\.txt", re.IGNORECASE)


def read_fields(paths: list[Path]) -> Fields:
    """The fields of one file or folder, or of two files that complete each other."""
    first, *others = (_read_one(path) for path in paths)
    for second in others:
        if "projection" in first and "projection" in second:
            return _ros_pair(paths, first, second)
        if both := [name for name in ("M1", "R") if name in first and name in second]:
            raise InputError(f"{paths[0]} and {paths[1]} both hold {both[0]}; give one stereo calibration")
        first |= second
    return first


def read_matrix(path: Path) -> np.ndarray:
    """The numbers of a text file that holds one matrix, row by row."""
    return _numbers(path, "the matrix", re.sub(r"#.*", "", read_settings(path)))


def shaped(source: object, name: str, values: np.ndarray, *shape: int) -> np.ndarray:
    if values.size != np.prod(shape):
        raise InputError(f"{source}: {name} should have {np.prod(shape)} numbers, not {values.size}")
    return values.reshape(shape)


def _read_one(path: Path) -> Fields:
    if path.is_dir() or _SURGERY_FILE.fullmatch(path.name):
        return _scikit_surgery(path)
    text = read_settings(path).replace("\N{NO-BREAK SPACE}", " ").strip()
    if re.search(r"^[ \t]*Camera-0-F *:", text, re.IGNORECASE | re.MULTILINE):
        return _endovis(path, text)
    tree = _parse_tree(path, text)
    entries = (
        {re.sub(r"[\W_]", "", key.lower()): value for key, value in tree.items()} if isinstance(tree, dict) else {}
    )
    model = entries.get("distortionmodel", entries.get("projection"))
    model = model.strip().lower() if isinstance(model, str) else ""
    if entries.get("fisheyemodel", 0) not in (0, "0", "false", "False"):
        model = "fisheye"
    if model not in ("", "plumb_bob", "rational_polynomial", "frame"):
        raise InputError(f"{path} uses the lens model {model[:40]!r}; calibrate with OpenCV's standard one")
    if "fx" in entries:
        return _named_numbers(path, entries)
    found = {name: next((key for key in keys if key in entries), None) for name, keys in ALIASES.items()}
    fields = {name: _numbers(path, name, entries[key]) for name, key in found.items() if key}
    if "size" in fields:
        fields["image_width"], fields["image_height"] = shaped(path, "image_size", fields.pop("size"), 2, 1)
    return fields


def _parse_tree(path: Path, text: str) -> Any:
    try:
        if text.startswith("<"):
            return {node.tag: node.findtext("data", node.text) for node in ElementTree.fromstring(text)}
        # The base loader builds only strings, lists and dicts, and reads JSON too.
        return yaml.load(_NOT_YAML.sub("", text).expandtabs(4), yaml.BaseLoader)
    except (yaml.YAMLError, ElementTree.ParseError, ValueError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = f"line {mark.line + 1}: {getattr(error, 'problem', '')}" if mark else str(error).splitlines()[0]
        raise InputError(f"{path} is not a readable calibration: {cause}") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply") from None


def _numbers(path: Path, name: str, value: Any) -> np.ndarray:
    """The flat values of a number, a list, a list of rows, a matrix with `data`, or text."""
    value = value.get("data") if isinstance(value, dict) else value
    if isinstance(value, list):
        words = [word for row in value[:100] for word in (row[:100] if isinstance(row, list) else [row])]
    elif isinstance(value, str):
        # Commas part the numbers unless they are decimal commas, with spaces or semicolons between the numbers.
        words = re.findall(r"[^\s;\[\]]+", value)
        if "." in value or any(word.count(",") > 1 or word.endswith(",") for word in words):
            words = re.findall(r"[^\s;,\[\]]+", value)
    else:
        words = [value]
    numbers = []
    for word in words:
        text = str(word) if isinstance(word, str | int | float) else "nested or empty"
        try:
            numbers.append(parse_number(text))
        except ValueError:
            raise InputError(f"{path}: {name} should hold numbers, not {text[:40]!r}") from None
        if abs(numbers[-1]) > 1e9:
            raise InputError(f"{path}: {name} holds {numbers[-1]:.3g}, which no camera has")
    return np.array(numbers)


def _matrix(fx: float, fy: float, cx: float, cy: float, skew: float) -> np.ndarray:
    return np.array([fx, skew, cx, 0, fy, cy, 0, 0, 1])


def _entry(path: Path, entries: dict[str, Any], key: str, count: int, default: Any = None) -> np.ndarray:
    value = entries.get(key.lower(), default)
    if value is None:
        raise InputError(f"{path}: {key} is missing")
    return shaped(path, key, _numbers(path, key, value), count)


def _named_numbers(path: Path, entries: dict[str, Any]) -> Fields:
    """P2ILF's camera file."""
    fx, fy, cx, cy, k1 = (_entry(path, entries, key, 1)[0] for key in ("fx", "fy", "cx", "cy", "k1"))
    skew, k2, k3, k4, p1, p2 = (_entry(path, entries, key, 1, 0)[0] for key in ("skew", "k2", "k3", "k4", "p1", "p2"))
    if k4:
        raise InputError(f"{path}: k4 is {k4:g}, a term in r⁸ that OpenCV's lens model lacks; calibrate without it")
    size = {f"image_{key}": _entry(path, entries, key, 1) for key in ("width", "height") if key in entries}
    return {"M1": _matrix(fx, fy, cx, cy, skew), "D1": np.array([k1, k2, p1, p2, k3]), **size}


def _endovis(path: Path, text: str) -> Fields:
    lines = (line.split("//")[0].partition(":") for line in text.splitlines())
    entries = {key.strip().lower(): value for key, _, value in lines}
    fields = {f"image_{key.lower()}": _entry(path, entries, key, 1) for key in ("Width", "Height")}
    for eye in (0, 1):
        (fx, fy), (cx, cy) = (_entry(path, entries, f"Camera-{eye}-{key}", 2) for key in "FC")
        fields[f"M{eye + 1}"] = _matrix(fx, fy, cx, cy, fx * _entry(path, entries, f"Camera-{eye}-Alpha", 1, 0)[0])
        fields[f"D{eye + 1}"] = _entry(path, entries, f"Camera-{eye}-K", 5)
    return fields | {"R": _entry(path, entries, "Extrinsic-Omega", 3), "T": _entry(path, entries, "Extrinsic-T", 3)}


def _scikit_surgery(path: Path) -> Fields:
    """A folder of calib.left.intrinsics.txt and its like, or any one of those files."""
    folder, named = (path, None) if path.is_dir() else (path.parent, _SURGERY_FILE.fullmatch(path.name))
    files = [match for file in sorted(folder.iterdir()) if (match := _SURGERY_FILE.fullmatch(file.name))]
    files = [match for match in files if not match[0].startswith(".") and (named is None or match[1] == named[1])]
    if len({match[1] for match in files}) > 1:
        raise InputError(f"{path} holds several calibrations; name one file of the right one")
    fields: Fields = {}
    for match in files:
        file, kind = folder / match[0], match[3].lower()
        if kind in ("l2r", "r2l"):
            pose = shaped(file, "the matrix", read_matrix(file), 4, 4)
            pose = pose if kind == "l2r" else invert(pose)
            fields |= {"R": pose[:3, :3], "T": pose[:3, 3]}
        else:
            eye = "2" if (match[2] or "").lower() == "right" else "1"
            fields[("D" if kind == "distortion" else "M") + eye] = read_matrix(file)
    return fields


def _ros_pair(paths: list[Path], left: Fields, right: Fields) -> Fields:
    """ROS stores each eye's turn into a shared rectified frame, and the baseline in metres times the focal length."""
    to_eye = []
    for path, fields in zip(paths, (left, right), strict=True):
        if missing := [name for name in ("M1", "D1", "rectification") if name not in fields]:
            raise InputError(f"{path}: {missing[0]} is missing")
        projection = shaped(path, "projection_matrix", fields["projection"], 3, 4)
        focal = projection.diagonal()[:2]
        if np.abs(focal).min() < 1e-3:
            raise InputError(f"{path}: projection_matrix has no focal length")
        to_eye.append(np.eye(4))
        to_eye[-1][:3, :3] = shaped(path, "rectification_matrix", fields["rectification"], 3, 3).T
        to_eye[-1][:3, 3] = to_eye[-1][:3, :2] @ (1000 * projection[:2, 3] / focal)
    if to_eye[0][:3, 3].any():
        raise InputError(f"{paths[0]} is the right eye's file; list the left eye's first")
    if any(not np.array_equal(left.get(key, []), right.get(key, [])) for key in ("image_width", "image_height")):
        raise InputError(f"{paths[0]} and {paths[1]} are for pictures of different sizes")
    pose = to_eye[1] @ invert(to_eye[0])
    return left | {"M2": right["M1"], "D2": right["D1"], "R": pose[:3, :3], "T": pose[:3, 3]}
