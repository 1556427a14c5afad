"""Meshes into and out of VTK."""

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData

from prereglib.geometry.mesh import Mesh


def to_polydata(mesh: Mesh) -> vtkPolyData:
    points, triangles, polydata = vtkPoints(), vtkCellArray(), vtkPolyData()
    points.SetData(numpy_to_vtk(np.ascontiguousarray(mesh.vertices_mm, float), deep=True))
    triangles.SetData(3, numpy_to_vtkIdTypeArray(mesh.faces.astype(np.int64).ravel(), deep=True))
    polydata.SetPoints(points)
    polydata.SetPolys(triangles)
    return polydata


def from_polydata(polydata: vtkPolyData) -> Mesh:
    """The mesh of polydata whose polygons are all triangles. Vertices keep their order."""
    if not polydata.GetNumberOfPolys():
        return Mesh(np.zeros((0, 3)), np.zeros((0, 3), np.int32))
    return Mesh(
        vtk_to_numpy(polydata.GetPoints().GetData()).astype(float),
        vtk_to_numpy(polydata.GetPolys().GetConnectivityArray()).astype(np.int32).reshape(-1, 3),
    )
