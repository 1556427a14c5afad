"""Contours in the P2ILF challenge's JSON and XML: lines in the picture, and vertices of the liver's mesh."""

import re
from pathlib import Path
from typing import Annotated, Any
from xml.etree import ElementTree

import numpy as np
from pydantic import BaseModel, BeforeValidator, Field

from prereglib.errors import InputError
from prereglib.io import limits
from prereglib.io.schema import Name, validated
from prereglib.io.text import read_counted, read_json, read_text

Contours = list[tuple[str, np.ndarray]]
"""Each contour's label in lower case, and its points in order."""

_split = BeforeValidator(
    lambda value: value.replace(",", " ").split(maxsplit=limits.POINTS) if isinstance(value, str) else value
)
_many = Field(max_length=limits.POINTS, fail_fast=True)
_Coordinates = Annotated[list[Annotated[float, Field(allow_inf_nan=False, ge=-1e5, le=1e5)]], _many, _split]


class _ImagePoints(BaseModel):
    x: _Coordinates
    y: _Coordinates


class _ModelPoints(BaseModel):
    vertices: Annotated[list[Annotated[int, Field(ge=0)]], _many, _split]


class _Contour(BaseModel):
    label: Name = Field(alias="contourType")
    image: _ImagePoints | None = Field(None, alias="imagePoints")
    model: _ModelPoints | None = Field(None, alias="modelPoints")


class _ContourFile(BaseModel):
    contour: list[_Contour] = Field(max_length=limits.SHAPES, fail_fast=True)


def read_contour_tree(path: Path) -> Any:
    """The content of a JSON file, or of an XML file of contours in the same form."""
    if path.suffix.lower() != ".xml":
        return read_json(path)
    try:
        root = ElementTree.fromstring(read_counted(path, "<,", "values", limits.VALUES).strip())
    except ElementTree.ParseError as error:
        raise InputError(f"{path} is not valid XML: {error}") from None
    contours = [
        {part.tag: {leaf.tag: leaf.text or "" for leaf in part} or part.text for part in contour}
        for contour in root.findall("contour")
    ]
    return {"contour": contours}


def is_contour_file(tree: Any) -> bool:
    return isinstance(tree, dict) and "contour" in tree


def parse_contours_2d(path: Path, tree: Any) -> Contours:
    contours = []
    for contour in validated(_ContourFile, tree, path).contour:
        if image := contour.image:
            if not 2 <= len(image.x) == len(image.y):
                raise InputError(f"{path}: a {contour.label} has {len(image.x)} x values and {len(image.y)} y values")
            contours.append((contour.label.lower(), np.column_stack([image.x, image.y])))
    if not contours:
        raise InputError(f"{path} holds no imagePoints; give the file of 2D contours")
    return contours


def read_contours_2d(path: str | Path) -> Contours:
    """The lines (N, 2) traced in the picture, in pixels."""
    return parse_contours_2d(Path(path), read_contour_tree(Path(path)))


def read_contours_3d(path: str | Path, mesh_path: str | Path) -> Contours:
    """The curves (N, 3) on the liver, in the coordinates of the OBJ file whose vertices they number from 0."""
    path, vertices = Path(path), _obj_vertices(Path(mesh_path))
    contours = []
    for contour in validated(_ContourFile, read_contour_tree(path), path).contour:
        if contour.model and contour.model.vertices:
            if (last := max(contour.model.vertices)) >= len(vertices):
                raise InputError(f"{path} names vertex {last}, but {mesh_path} has {len(vertices)}; is it that mesh's?")
            if len(set(contour.model.vertices)) < 2:
                raise InputError(f"{path}: a {contour.label} has one vertex; a curve needs at least two")
            contours.append((contour.label.lower(), vertices[contour.model.vertices]))
    if not contours:
        raise InputError(f"{path} holds no modelPoints; give the file of 3D contours")
    return contours


def _obj_vertices(path: Path) -> np.ndarray:
    """The vertices in the file's own order, which mesh readers do not keep."""
    if path.suffix.lower() != ".obj":
        raise InputError(f"{path} is not an OBJ file; P2ILF contours number the vertices of the original OBJ")
    try:
        rows = re.findall(r"^[ \t]*v[ \t]+(\S+)[ \t]+(\S+)[ \t]+(\S+)", read_text(path), re.MULTILINE)
        return np.asarray_chkfinite(rows, float).reshape(-1, 3)
    except InputError:
        raise
    except ValueError:
        raise InputError(f"{path} has a vertex that is not three numbers") from None
