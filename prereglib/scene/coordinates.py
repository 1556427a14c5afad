"""Nodes in the scene's RAS to and from the library's objects in LPS.

The camera's frame is treated like the CT's: its x and y are negated in the scene. That is also how Slicer reads the
exported ITK transforms.
"""

from collections.abc import Iterator, Mapping

import numpy as np
import slicer
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkImageData, vtkPointSet, vtkPolyData
from vtkmodules.vtkCommonMath import vtkMatrix4x4
from vtkmodules.vtkCommonTransforms import vtkGeneralTransform, vtkTransform
from vtkmodules.vtkFiltersCore import vtkTriangleFilter
from vtkmodules.vtkFiltersGeometry import vtkGeometryFilter

from prereglib.catalog.deformation import GridModes
from prereglib.catalog.polydata import from_polydata, to_polydata
from prereglib.catalog.volume import Shape, Volume
from prereglib.errors import InputError
from prereglib.geometry.mesh import Mesh
from prereglib.scene import state
from prereglib.scene.state import Node

FLIP = np.array([-1.0, -1.0, 1.0])
"""Times a point in either of LPS and RAS, the point in the other."""
FLIP_POSE = np.diag([*FLIP, 1.0])
_MARGIN_VOXELS = 2


def node_to_world(node: Node) -> vtkGeneralTransform:
    """The user's transforms above a node. Ours are left out, so that an input put under them reads as before."""
    transform = vtkGeneralTransform()
    transform.PostMultiply()
    for parent in _users_parents(node):
        transform.Concatenate(parent.GetTransformToParent())
    return transform


def parents_edited(node: Node) -> list[int]:
    """Changes whenever `node_to_world` does."""
    return [parent.GetTransformToParent().GetMTime() for parent in _users_parents(node)]


def harden(volume: Node, transform: vtkGeneralTransform) -> None:
    """Move a volume for good. Only a warp resamples it, into voxels of its own."""
    linear = vtkTransform()
    if slicer.vtkMRMLTransformNode.IsGeneralTransformLinear(transform, linear):
        volume.ApplyTransformMatrix(linear.GetMatrix())
    else:
        volume.ApplyTransform(transform)


def world_points(node: Node, local_ras: np.ndarray) -> np.ndarray:
    """Points (N, 3) of a node's own RAS frame, in the world's LPS."""
    if node.GetParentTransformNode() is None or not len(local_ras):
        return local_ras * FLIP
    local, moved = vtkPoints(), vtkPoints()
    local.SetData(numpy_to_vtk(np.asarray(local_ras, float), deep=True))
    moved.SetDataTypeToDouble()
    node_to_world(node).TransformPoints(local, moved)
    return vtk_to_numpy(moved.GetData()) * FLIP


def placed(markups: Node) -> list[int]:
    """The control points that have a position: not the one that follows the mouse, nor a skipped one."""
    indices = range(markups.GetNumberOfControlPoints())
    return [index for index in indices if markups.GetNthControlPointPositionStatus(index) == markups.PositionDefined]


def previews(markups: Node) -> list[int]:
    """The control point that follows the mouse in place mode, if there is one."""
    indices = range(markups.GetNumberOfControlPoints())
    return [index for index in indices if markups.GetNthControlPointPositionStatus(index) == markups.PositionPreview]


def control_points(markups: Node) -> np.ndarray:
    """(N, 3) LPS, in the order of `placed`."""
    return world_points(markups, np.reshape([markups.GetNthControlPointPosition(i) for i in placed(markups)], (-1, 3)))


def curve_points(curve: Node) -> np.ndarray:
    """(N, 3) LPS along a curve as it is drawn."""
    if not curve.IsA("vtkMRMLMarkupsCurveNode") or curve.GetCurveTypeAsString(curve.GetCurveType()) == "linear":
        return control_points(curve)
    points = curve.GetCurvePoints()
    return world_points(curve, vtk_to_numpy(points.GetData()) if points else np.zeros((0, 3)))


def named_points(markups: Node | None) -> dict[str, np.ndarray]:
    """A point list's positions (3,) in LPS, by label."""
    if markups is None:
        return {}
    names = [markups.GetNthControlPointLabel(index).strip() for index in placed(markups)]
    for name in names:
        if not name or names.count(name) > 1:
            problem = f"two points named {name}" if name else "a point with no name"
            raise InputError(f"{markups.GetName()} has {problem}. Give each point a name of its own.")
    return dict(zip(names, control_points(markups), strict=True))


def add_points(markups: Node, points: np.ndarray | Mapping[str, np.ndarray]) -> None:
    """Append LPS points, named or not, to a markups node of ours."""
    named = points.items() if isinstance(points, Mapping) else (("", point) for point in points)
    with slicer.util.NodeModify(markups):
        for name, point in named:
            markups.AddControlPoint((point * FLIP).tolist(), name)


def model_mesh(node: Node, surface: vtkPointSet | None) -> Mesh:
    """A node's surface in the world's LPS."""
    if surface is None or not surface.GetNumberOfCells():
        raise InputError(f"{node.GetName()} has no surface.")
    outside, triangles = vtkGeometryFilter(), vtkTriangleFilter()
    outside.SetInputData(surface)
    triangles.SetInputConnection(outside.GetOutputPort())
    triangles.Update()
    mesh = from_polydata(triangles.GetOutput())
    return Mesh(world_points(node, mesh.vertices_mm), mesh.faces)


def ras_surface(mesh: Mesh) -> vtkPolyData:
    surface = to_polydata(Mesh(mesh.vertices_mm * FLIP, mesh.faces))
    surface.GetPointData().SetNormals(numpy_to_vtk((mesh.vertex_normals * FLIP).astype(np.float32), deep=True))
    return surface


def segment_shape(segmentation: Node, segment_id: str) -> Shape:
    """A segment in the world's LPS: its surface if that is what the user edits, else its voxels."""
    segment = segmentation.GetSegmentation().GetSegment(segment_id)
    if segmentation.GetSegmentation().GetSourceRepresentationName() == "Closed surface":
        return model_mesh(segmentation, segment.GetRepresentation("Closed surface"))
    mask = segment_mask(segmentation, segment_id)
    if mask is None:
        raise InputError(f"The segment {segment.GetName()} is empty. Paint it, or leave it out.")
    return mask


def segment_mask(segmentation: Node, segment_id: str) -> Volume | None:
    """A segment's voxels with an empty margin around them, or None if it has none."""
    segmentation.CreateBinaryLabelmapRepresentation()
    segment = segmentation.GetSegmentation().GetSegment(segment_id)
    labelmap = segment.GetRepresentation("Binary labelmap")
    mask = None if labelmap is None or labelmap.IsEmpty() else _cropped(labelmap, segment.GetLabelValue())
    if mask is not None and segmentation.GetParentTransformNode() is not None:
        labelmap = oriented_image(mask)
        slicer.vtkOrientedImageDataResample.TransformOrientedImage(labelmap, node_to_world(segmentation))
        return _cropped(labelmap, 1)
    return mask


def oriented_image(mask: Volume) -> slicer.vtkOrientedImageData:
    image = slicer.vtkOrientedImageData()
    _fill(image, mask.values.T.astype(np.uint8))
    image.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(FLIP_POSE @ mask.index_to_ct))
    return image


def set_segment(segmentation: Node, segment_id: str, mask: Volume) -> None:
    logic = slicer.vtkSlicerSegmentationsModuleLogic
    logic.SetBinaryLabelmapToSegment(oriented_image(mask), segmentation, segment_id, logic.MODE_REPLACE)


def set_volume(node: Node, volume: Volume) -> None:
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(FLIP_POSE @ volume.index_to_ct))
    slicer.util.updateVolumeFromArray(node, volume.values.T)


def read_volume(node: Node) -> Volume:
    """A volume in its node's own frame."""
    ijk_to_ras = vtkMatrix4x4()
    node.GetIJKToRASMatrix(ijk_to_ras)
    return Volume(slicer.util.arrayFromVolume(node).T, FLIP_POSE @ slicer.util.arrayFromVTKMatrix(ijk_to_ras))


def read_pose(node: Node) -> np.ndarray:
    return FLIP_POSE @ slicer.util.arrayFromTransformMatrix(node) @ FLIP_POSE


def set_pose(node: Node, pose: np.ndarray) -> None:
    node.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(FLIP_POSE @ pose @ FLIP_POSE))


def set_deformation(node: Node, modes: GridModes, weights: np.ndarray | None) -> None:
    """Make a grid transform move tissue as `modes.embed(...).at(weights)` does, or with None, leave it in place."""
    field_mm = np.zeros_like(modes.mean_mm)
    if weights is not None:
        flat_mm = modes.modes_mm.reshape(field_mm.size, len(weights))
        field_mm = modes.mean_mm + (flat_mm @ weights.astype(np.float32)).reshape(field_mm.shape)
    grid = vtkImageData()
    _fill(grid, field_mm.transpose(2, 1, 0, 3) * FLIP)
    grid.SetOrigin(modes.origin_mm * FLIP)
    grid.SetSpacing([modes.spacing_mm] * 3)
    transform = slicer.vtkOrientedGridTransform()
    transform.SetGridDirectionMatrix(slicer.util.vtkMatrixFromArray(FLIP_POSE))
    transform.SetDisplacementGridData(grid)
    transform.SetInterpolationModeToLinear()
    node.SetAndObserveTransformToParent(transform)


def _users_parents(node: Node) -> Iterator[Node]:
    while (node := node.GetParentTransformNode()) is not None and not state.is_output(node):
        yield node


def _fill(image: vtkImageData, values: np.ndarray) -> None:
    """Give an image values shaped (k, j, i) or (k, j, i, components)."""
    image.SetDimensions(values.shape[2::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(values.reshape(image.GetNumberOfPoints(), -1), deep=True))


def _cropped(labelmap: slicer.vtkOrientedImageData, label: int) -> Volume | None:
    inside = vtk_to_numpy(labelmap.GetPointData().GetScalars()).reshape(labelmap.GetDimensions()[::-1]) == label
    slices, plane = inside.any(axis=(1, 2)), inside.any(axis=0)
    if not slices.any():
        return None
    spans = [np.flatnonzero(used) for used in (plane.any(axis=0), plane.any(axis=1), slices)]
    ijk_to_ras = vtkMatrix4x4()
    labelmap.GetImageToWorldMatrix(ijk_to_ras)
    shift = np.eye(4)
    shift[:3, 3] = np.add([span[0] for span in spans], labelmap.GetExtent()[::2]) - _MARGIN_VOXELS
    values = np.pad(inside.T[tuple(slice(span[0], span[-1] + 1) for span in spans)], _MARGIN_VOXELS)
    return Volume(values, FLIP_POSE @ slicer.util.arrayFromVTKMatrix(ijk_to_ras) @ shift)
