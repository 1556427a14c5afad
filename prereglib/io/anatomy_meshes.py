"""Surface files: STL, OBJ, PLY, VTK and VTP. Results are LPS, in millimetres."""

from pathlib import Path

import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkStringArray
from vtkmodules.vtkCommonDataModel import vtkDataSet
from vtkmodules.vtkFiltersCore import vtkTriangleFilter
from vtkmodules.vtkFiltersGeometry import vtkGeometryFilter
from vtkmodules.vtkIOGeometry import vtkOBJReader, vtkSTLReader, vtkSTLWriter
from vtkmodules.vtkIOLegacy import vtkDataSetReader, vtkPolyDataWriter
from vtkmodules.vtkIOPLY import vtkPLYReader, vtkPLYWriter
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader, vtkXMLPolyDataWriter, vtkXMLUnstructuredGridReader

from prereglib.catalog.polydata import from_polydata, to_polydata
from prereglib.errors import InputError
from prereglib.geometry.mesh import Mesh
from prereglib.io.anatomy import named_coordinates
from prereglib.io.atomic import atomic_path, write_text
from prereglib.io.markups import TO_LPS

MESH_BYTES = 2**30
MOST_TRIANGLES = 5_000_000
READERS = {
    ".stl": vtkSTLReader,
    ".obj": vtkOBJReader,
    ".ply": vtkPLYReader,
    ".vtk": vtkDataSetReader,
    ".vtp": vtkXMLPolyDataReader,
    ".vtu": vtkXMLUnstructuredGridReader,
}
SPACE_NOTE = "SPACE=LPS"
"""How Slicer names a file's axes."""


def read_mesh(path: str | Path, coordinates: str = "LPS") -> Mesh:
    """A file's surface. `coordinates` applies only if its header does not name its axes as Slicer does."""
    path = Path(path)
    data, to_lps = _read(path, coordinates)
    boundary, triangles = vtkGeometryFilter(), vtkTriangleFilter()
    boundary.SetInputData(data)
    triangles.SetInputConnection(boundary.GetOutputPort())
    triangles.Update()
    mesh = from_polydata(triangles.GetOutput())
    if not 0 < len(mesh.faces) <= MOST_TRIANGLES:
        raise InputError(f"{path}: a surface needs 1 to {MOST_TRIANGLES:,} triangles, and this has {len(mesh.faces):,}")
    return Mesh(mesh.vertices_mm * to_lps, mesh.faces)


def read_vertices(path: str | Path, coordinates: str = "LPS") -> np.ndarray:
    """Every vertex (N, 3) of a surface or volume mesh, in the file's order."""
    data, to_lps = _read(Path(path), coordinates)
    return vtk_to_numpy(data.GetPoints().GetData()) * to_lps


def write_mesh(path: str | Path, mesh: Mesh) -> None:
    """Write the format that the suffix names, with a header that says LPS."""
    suffix, polydata = Path(path).suffix.lower(), to_polydata(mesh)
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


def _read(path: Path, coordinates: str) -> tuple[vtkDataSet, np.ndarray]:
    """The file's data, and the factors (3,) that take its points to LPS."""
    suffix = path.suffix.lower()
    if suffix not in READERS:
        raise InputError(f"{path}: a mesh is one of {', '.join(READERS)}. A label map goes under segmentation or masks")
    if not path.is_file() or not 0 < path.stat().st_size <= MESH_BYTES:
        raise InputError(f"{path}: a mesh must be a file that is neither empty nor over {MESH_BYTES // 2**20} MB")
    reader, faults = READERS[suffix](), []
    for source in (reader, reader.GetExecutive()):
        for event in ("ErrorEvent", "WarningEvent"):
            source.AddObserver(event, lambda _, event: faults.append(event))
    reader.SetFileName(str(path))
    reader.Update()
    data = reader.GetOutput()
    if "ErrorEvent" in faults or data is None or not data.IsA("vtkPointSet") or not data.GetNumberOfPoints():
        raise InputError(f"{path}: this is damaged, or is no {suffix[1:].upper()} mesh. Export it again")
    stored = data.GetFieldData().GetAbstractArray("SPACE")
    named = stored.GetVariantValue(0).ToString() if stored and stored.GetNumberOfValues() else named_coordinates(path)
    return data, TO_LPS[named if named in TO_LPS else coordinates]
