"""Surface files: STL, OBJ, PLY, VTK and VTP. Results are LPS, in millimetres."""

import io
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from prereglib.errors import InputError
from prereglib.geometry.mesh import Mesh
from prereglib.io import anatomy_mesh_parser, limits
from prereglib.io.anatomy_mesh_parser import READERS
from prereglib.io.atomic import atomic_path, write_text
from prereglib.io.markups import TO_LPS

MESH_BYTES = 2**30
MOST_TRIANGLES = 5_000_000
FILES_AT_ONCE = 50
PARSING_S, PARSING_BYTES_PER_S = 60, 1e6
SPACE_NOTE = "SPACE=LPS"
"""How Slicer names a file's axes."""


def read_mesh(path: str | Path, coordinates: str = "LPS") -> Mesh:
    """A file's surface. `coordinates` applies only if its header does not name its axes as Slicer does."""
    return read_meshes([Path(path)], coordinates)[0]


def read_meshes(paths: Sequence[Path], coordinates: str = "LPS") -> list[Mesh]:
    """`read_mesh` for several files, which is quicker than reading each alone."""
    meshes = [mesh for _, mesh in _read(paths, coordinates)]
    for path, count in zip(paths, (len(mesh.faces) for mesh in meshes), strict=True):
        if not 0 < count <= MOST_TRIANGLES:
            raise InputError(f"{path}: a surface needs 1 to {MOST_TRIANGLES:,} triangles, and this has {count:,}")
    return meshes


def read_vertices(paths: Sequence[Path], coordinates: str = "LPS") -> Iterator[np.ndarray]:
    """Every vertex (N, 3) of each surface or volume mesh, in its file's order."""
    return (vertices_mm for vertices_mm, _ in _read(paths, coordinates))


def named_coordinates(path: Path) -> str | None:
    """The axes that a mesh file's header names."""
    with path.open("rb") as file:
        named = re.search(rb"SPACE=(LPS|RAS)", file.read(2000))
    return named[1].decode() if named else None


def write_mesh(path: str | Path, mesh: Mesh) -> None:
    """Write the format that the suffix names, with a header that says LPS."""
    from vtkmodules.vtkCommonCore import vtkStringArray
    from vtkmodules.vtkIOGeometry import vtkSTLWriter
    from vtkmodules.vtkIOLegacy import vtkPolyDataWriter
    from vtkmodules.vtkIOPLY import vtkPLYWriter
    from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

    from prereglib.catalog.polydata import to_polydata

    writer: Any
    suffix, polydata = Path(path).suffix, to_polydata(mesh)
    if suffix == ".obj":
        vertices = (f"v {x:.6f} {y:.6f} {z:.6f}\n" for x, y, z in mesh.vertices_mm)
        faces = (f"f {a} {b} {c}\n" for a, b, c in mesh.faces + 1)
        write_text(path, "".join([f"# {SPACE_NOTE}\n", *vertices, *faces]))
        return
    if suffix in (".stl", ".vtk"):
        writer = vtkSTLWriter() if suffix == ".stl" else vtkPolyDataWriter()
        writer.SetHeader(SPACE_NOTE)
        writer.SetFileTypeToBinary()
    elif suffix == ".ply":
        writer = vtkPLYWriter()
        writer.AddComment(SPACE_NOTE)
    elif suffix == ".vtp":
        writer, space = vtkXMLPolyDataWriter(), vtkStringArray()
        space.SetName("SPACE")
        space.InsertNextValue("LPS")
        polydata.GetFieldData().AddArray(space)
    else:
        raise InputError(f"{path}: a surface is written as .stl, .obj, .ply, .vtk or .vtp")
    with atomic_path(path) as temporary:
        writer.SetFileName(str(temporary))
        writer.SetInputData(polydata)
        writer.AddObserver("ErrorEvent", lambda *_: None)
        if not writer.Write() or writer.GetErrorCode():
            raise OSError(f"{path} could not be written")


def _read(paths: Sequence[Path], coordinates: str) -> Iterator[tuple[np.ndarray, Mesh]]:
    """Each file's points and its surface."""
    for path in paths:
        if path.suffix.lower() not in READERS:
            raise InputError(f"{path}: a mesh is one of {', '.join(READERS)}. A label map goes under masks")
        if not path.is_file() or not 0 < path.stat().st_size <= MESH_BYTES:
            raise InputError(f"{path}: a mesh must be a file that is neither empty nor over {MESH_BYTES // 2**20} MB")
    for start in range(0, len(paths), FILES_AT_ONCE):
        batch = paths[start : start + FILES_AT_ONCE]
        answers = io.BytesIO(_parse(batch))
        for path in batch:
            header = named_coordinates(path)
            try:
                points, vertices, faces, space = (np.load(answers) for _ in range(4))
            except (EOFError, ValueError):
                kind = path.suffix[1:].upper()
                raise InputError(f"{path}: this is cut short, damaged or no {kind} mesh. Export it again") from None
            if not (np.abs(points) < limits.COORDINATE_MM * 1e3).all():
                raise InputError(f"{path}: some of its coordinates are not numbers, or are absurd. Export it again")
            to_lps = TO_LPS.get(str(space), TO_LPS[header or coordinates])
            yield points * to_lps, Mesh(vertices * to_lps, faces.astype(np.int32))


def _parse(paths: Sequence[Path]) -> bytes:
    """What the parser wrote before it finished, failed or ran out of time."""
    try:
        return subprocess.run(
            [sys.executable, "-P", anatomy_mesh_parser.__file__],
            input=json.dumps([str(path) for path in paths]).encode(),
            capture_output=True,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            timeout=PARSING_S + sum(path.stat().st_size for path in paths) / PARSING_BYTES_PER_S,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        ).stdout
    except subprocess.TimeoutExpired as late:
        return late.stdout or b""
