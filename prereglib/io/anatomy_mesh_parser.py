"""A script that parses mesh files with VTK, in a process of its own because VTK can crash on a damaged file.

It takes a JSON list of paths on standard input. For each file in turn it writes four .npy arrays to standard output:
all its points, its surface's vertices, its surface's triangles, and the axes that its field data names. It stops at
the first file that is damaged.
"""

import io
import json
import re
import sys
from importlib import import_module
from pathlib import Path

import numpy as np

READERS = {
    ".stl": ("vtkIOGeometry", "vtkSTLReader"),
    ".obj": ("vtkIOGeometry", "vtkOBJReader"),
    ".ply": ("vtkIOPLY", "vtkPLYReader"),
    ".vtk": ("vtkIOLegacy", "vtkDataSetReader"),
    ".vtp": ("vtkIOXML", "vtkXMLPolyDataReader"),
    ".vtu": ("vtkIOXML", "vtkXMLUnstructuredGridReader"),
}
PLY_BYTES = {
    name: 2**power
    for power, names in enumerate(
        [
            b"char uchar int8 uint8",
            b"short ushort int16 uint16",
            b"int uint float int32 uint32 float32",
            b"double float64",
        ]
    )
    for name in names.split()
}


def parse(path: Path) -> list[np.ndarray]:
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkCommonCore import vtkOutputWindow, vtkStringOutputWindow
    from vtkmodules.vtkFiltersCore import vtkTriangleFilter
    from vtkmodules.vtkFiltersGeometry import vtkGeometryFilter

    if _promises_too_much(path):
        sys.exit(1)
    vtkOutputWindow.SetInstance(complaints := vtkStringOutputWindow())
    module, name = READERS[path.suffix.lower()]
    reader, boundary, triangles = (
        getattr(import_module(f"vtkmodules.{module}"), name)(),
        vtkGeometryFilter(),
        vtkTriangleFilter(),
    )
    reader.SetFileName(str(path))
    reader.Update()
    # Some readers only warn of a file that ends early, and others warn of extras that do no harm.
    if re.search(
        "error|premature|could not read|cannot read", complaints.GetOutput().replace(str(path), ""), re.IGNORECASE
    ):
        sys.exit(1)
    data = reader.GetOutput()
    boundary.SetInputData(data)
    triangles.SetInputConnection(boundary.GetOutputPort())
    triangles.Update()
    points, surface = vtk_to_numpy(data.GetPoints().GetData()), triangles.GetOutput()
    faces = vtk_to_numpy(surface.GetPolys().GetConnectivityArray()).reshape(-1, 3)
    vertices = vtk_to_numpy(surface.GetPoints().GetData()) if len(faces) else points
    if not ((faces >= 0) & (faces < len(vertices))).all():
        sys.exit(1)
    space = data.GetFieldData().GetAbstractArray("SPACE")
    return [points, vertices, faces, np.array(space.GetVariantValue(0).ToString() if space else "")]


def _promises_too_much(path: Path) -> bool:
    """Whether the header counts more than the file holds. VTK would read part of such a file, or invent the rest."""
    with path.open("rb") as file:
        header, size = file.read(10_000), file.seek(0, io.SEEK_END)
        file.seek(max(size - 1000, 0))
        ending = file.read()
    if path.suffix.lower() == ".ply":
        return _ply_is_short(path, header.partition(b"end_header")[0], size)
    if path.suffix.lower() != ".stl":
        return False
    if b"\0" not in header:
        return b"endsolid" not in ending.lower()
    return 84 + 50 * int.from_bytes(header[80:84], "little") > size


def _ply_is_short(path: Path, header: bytes, size: int) -> bool:
    records, least_bytes = 0, len(header) + len(b"end_header\n")
    for name, count, properties in re.findall(rb"element +(\S+) +(\d+)(.*?)(?=\nelement |\Z)", header, re.DOTALL):
        records += int(count)
        for counter, kind in re.findall(rb"property +(?:list +(\S+) +)?(\S+)", properties):
            # Of a list, only a face's three corners are sure to be there.
            items = 1 if not counter else 3 if name == b"face" and b"float" not in kind else 0
            least_bytes += int(count) * (PLY_BYTES.get(counter, 0) + items * PLY_BYTES[kind])
    if b"format ascii" not in header:
        return size < least_bytes
    with path.open("rb") as file:
        return sum(1 for _ in file) < header.count(b"\n") + 1 + records


if __name__ == "__main__":
    for name in json.load(sys.stdin):
        answer = io.BytesIO()
        for array in parse(Path(name)):
            np.save(answer, array)
        sys.stdout.buffer.write(answer.getbuffer())
        sys.stdout.buffer.flush()
