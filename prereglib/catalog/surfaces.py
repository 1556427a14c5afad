"""Surfaces of few, even triangles that keep a structure's size, and the patches where a tumour shows on them."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D, vtkImplicitPolyDataDistance, vtkQuadricDecimation

from prereglib.catalog.polydata import from_polydata, to_polydata
from prereglib.catalog.repair import compact, edges_of
from prereglib.catalog.volume import Volume
from prereglib.geometry.mesh import Mesh


def contour(filled: Volume, level: float = 0.5) -> Mesh:
    """The closed surface, facing outwards, at which the fill crosses the level."""
    filled = filled.padded(1)
    image = vtkImageData()
    image.SetDimensions(*filled.values.shape)
    image.GetPointData().SetScalars(numpy_to_vtk(filled.values.ravel(order="F"), deep=True))
    edges = vtkFlyingEdges3D()
    edges.SetInputData(image)
    edges.SetValue(0, level + 1e-4)  # A voxel exactly at the level would give triangles with no area.
    edges.ComputeNormalsOff()
    edges.ComputeScalarsOff()
    edges.Update()
    found = from_polydata(edges.GetOutput())
    mesh = Mesh(filled.positions_mm(found.vertices_mm), found.faces)
    return Mesh(mesh.vertices_mm, mesh.faces[:, ::-1].copy()) if len(mesh.faces) and mesh.volume_mm3 < 0 else mesh


def simplify(mesh: Mesh, faces: int) -> Mesh:
    """The mesh with at most about that many triangles, and the same volume."""
    if len(mesh.faces) <= faces:
        return mesh
    centre_mm = mesh.vertices_mm.mean(axis=0)
    edge_mm = np.sqrt(np.linalg.norm(mesh.face_areas_mm2, axis=1).sum() / faces)
    decimation = vtkQuadricDecimation()
    decimation.SetInputData(to_polydata(Mesh((mesh.vertices_mm - centre_mm) / edge_mm, mesh.faces)))
    decimation.SetTargetReduction(1 - faces / len(mesh.faces))
    decimation.VolumePreservationOn()
    decimation.SetRegularize(True)
    decimation.SetRegularization(0.05)
    decimation.Update()
    simple = from_polydata(decimation.GetOutput())
    return compact(simple.vertices_mm * edge_mm + centre_mm, simple.faces)


def signed_distances_mm(mesh: Mesh, points_mm: np.ndarray) -> np.ndarray:
    """The distance (N,) from the mesh's triangles to each point, positive outside."""
    distance = vtkImplicitPolyDataDistance()
    distance.SetInput(to_polydata(mesh))
    return np.array([distance.EvaluateFunction(point_mm) for point_mm in points_mm])


def surface_gap_mm(one: Mesh, other: Mesh) -> float:
    """The distance within which 95% of each surface lies from the other."""
    gaps_mm = [
        signed_distances_mm(a, b.vertices_mm[:: len(b.vertices_mm) // 500 + 1]) for a, b in ((one, other), (other, one))
    ]
    return max(float(np.quantile(np.abs(gap_mm), 0.95)) for gap_mm in gaps_mm)


def distance_from_rim_mm(surface: Mesh, side: np.ndarray) -> np.ndarray:
    """The signed distance (V,) along the surface from the line where `side` (V,) crosses zero."""
    count = len(side)
    starts, ends = edges_of(surface)
    vertices_mm = surface.vertices_mm
    lengths_mm = np.linalg.norm(vertices_mm[starts] - vertices_mm[ends], axis=1)
    far_mm = float(np.linalg.norm(np.ptp(vertices_mm, axis=0)))
    crossed = np.flatnonzero((side[starts] > 0) != (side[ends] > 0))
    if not len(crossed):
        return np.where(side > 0, far_mm, -far_mm)
    # The rim enters and leaves each triangle that it crosses, so consecutive crossings pair into its segments.
    a, b = starts[crossed], ends[crossed]
    crossings_mm = vertices_mm[a] + (side[a] / (side[a] - side[b]))[:, None] * (vertices_mm[b] - vertices_mm[a])
    rim_mm = np.linspace(crossings_mm[::2], crossings_mm[1::2], 12).reshape(-1, 3)
    straight_mm = KDTree(rim_mm).query(vertices_mm)[0]
    # Paths along edges zigzag, so the straight distance is used near the rim, and paths start from there.
    near = np.flatnonzero(straight_mm < 3 * lengths_mm[crossed].mean())
    links = np.array([np.r_[starts, np.full(len(near), count)], np.r_[ends, near]], np.int32)  # As SciPy 1.13 needs.
    paths = coo_array((np.r_[lengths_mm, straight_mm[near] + 1e-9], tuple(links)), shape=(count + 1, count + 1))
    return np.where(side > 0, 1, -1) * np.minimum(dijkstra(paths.tocsr(), indices=count)[:count], far_mm)
