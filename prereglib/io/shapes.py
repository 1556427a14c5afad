"""LabelMe's files of points, lines, rectangles and polygons drawn on one picture."""

import base64
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field

from prereglib.errors import InputError
from prereglib.io import limits
from prereglib.io.atomic import write_text
from prereglib.io.p2ilf import is_contour_file, parse_contours_2d, read_contour_tree
from prereglib.io.packing import Size
from prereglib.io.pictures import decode_mask
from prereglib.io.schema import Name, validated
from prereglib.registration.annotation import Annotation

POINT_COUNTS = {
    "point": (1, 1),
    "line": (2, 2),
    "linestrip": (2, limits.POINTS),
    "rectangle": (2, 4),
    "polygon": (3, limits.POINTS),
    "mask": (2, 2),
}
AREAS = ("polygon", "mask")
"""The kinds of shape that outline a tissue."""


@dataclass(frozen=True, eq=False)
class Shape:
    kind: str
    """A key of `POINT_COUNTS`."""
    label: str
    points_px: np.ndarray
    mask: np.ndarray | None = None
    """For the kind `mask`, the marked pixels from its first point on."""


_Coordinate = Annotated[float, Field(allow_inf_nan=False, ge=-1e5, le=1e5)]


class _Shape(BaseModel, coerce_numbers_to_str=True):
    label: Name
    points: list[tuple[_Coordinate, _Coordinate]] = Field(max_length=limits.POINTS, fail_fast=True)
    shape_type: str | None = None
    mask: str | None = None


class _ShapesFile(BaseModel):
    shapes: list[_Shape] = Field(max_length=limits.SHAPES, fail_fast=True)
    width: int | None = Field(None, alias="imageWidth")
    height: int | None = Field(None, alias="imageHeight")


def read_shapes(path: Path) -> tuple[list[Shape], Size | None]:
    """The shapes of a LabelMe or P2ILF file, and the size of the picture that they were drawn on if it says."""
    tree = read_contour_tree(path)
    if is_contour_file(tree):
        return [Shape("linestrip", label, points) for label, points in parse_contours_2d(path, tree)], None
    file = validated(_ShapesFile, tree, path)
    if (count := sum(len(shape.points) for shape in file.shapes)) > limits.POINTS:
        raise InputError(f"{path} has {count} points; the limit is {limits.POINTS}")
    size = (file.width, file.height) if file.width and file.height else None
    return [_shape(path, shape) for shape in file.shapes], size


def write_shapes(path: str | Path, annotation: Annotation, size: Size, image_name: str = "") -> None:
    """Write an annotation's clicks, lines and patches as LabelMe does. Its mask goes in a file of its own."""
    shapes = [
        *(("point", name, [pixel]) for name, pixel in annotation.clicks_px.items()),
        *(("linestrip", line.label, line.points_px) for line in annotation.lines),
        *(("rectangle", p.label, np.array([[p.left, p.top], [p.right, p.bottom]])) for p in annotation.patches),
    ]
    entries = [
        {"label": label, "points": np.array(points, float).tolist(), "group_id": None, "shape_type": kind, "flags": {}}
        for kind, label, points in shapes
    ]
    picture = {"imagePath": image_name, "imageData": None, "imageHeight": int(size[1]), "imageWidth": int(size[0])}
    write_text(path, json.dumps({"version": "5.5.0", "flags": {}, "shapes": entries} | picture, ensure_ascii=False))


def _shape(path: Path, shape: _Shape) -> Shape:
    kind, source = (shape.shape_type or "polygon").strip().lower(), f"{path}: the shape {shape.label!r}"
    if kind not in POINT_COUNTS:
        raise InputError(f"{source} is a {kind[:40]}; draw a point, linestrip, rectangle or polygon")
    if not POINT_COUNTS[kind][0] <= len(shape.points) <= POINT_COUNTS[kind][1]:
        raise InputError(f"{source} is a {kind} with {len(shape.points)} points; draw it again")
    mask = None
    if kind == "mask":
        try:
            content = base64.b64decode(shape.mask or "")
        except ValueError:
            raise InputError(f"{source} has a damaged mask") from None
        mask = decode_mask(content, source)
    return Shape(kind, shape.label, np.array(shape.points), mask)
