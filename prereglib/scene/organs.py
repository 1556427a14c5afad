"""The organ models as nodes that Slicer's own modules can use.

Each structure's model lies under its organ's grid transform, that under the organ's pose (CT to camera), and every
pose under one transform from the camera back to the world. So the world stays the CT's frame, and the camera moves.
"""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import numpy as np
import slicer
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData

from prereglib.catalog.model import OrganModel, check_ct_holds
from prereglib.errors import InputError
from prereglib.fitting.fit import OrganFit
from prereglib.geometry.camera import Rig
from prereglib.geometry.pose import invert, transform
from prereglib.review.overlay import structure_colours
from prereglib.scene import anatomy, coordinates, state, tables
from prereglib.scene.state import Node

_FRUSTUM_MM = 30.0
_CAMERA_COLOURS = {"good": (1.0, 1.0, 1.0), "doubtful": (0.9, 0.62, 0.0)}


class OrganNodes(NamedTuple):
    models: dict[str, Node]
    """By structure, in the CT's own shape."""
    deformation: Node
    pose: Node


def organ_nodes(organ: str) -> OrganNodes:
    models = anatomy.models()
    index = list(models).index(organ)
    names = anatomy.structures()
    colours = structure_colours(names, models)
    camera_pose = state.output("cameraPose", "vtkMRMLLinearTransformNode", "Camera to world")
    pose = state.output(f"pose{index}", "vtkMRMLLinearTransformNode", f"{organ} CT to camera")
    deformation = state.output(f"deformation{index}", "vtkMRMLGridTransformNode", f"{organ} deformation")
    _put_under(pose, camera_pose)
    _put_under(deformation, pose)
    shown = {}
    for name, mesh in models[organ].meshes.items():
        node = shown[name] = state.output(f"model{names.index(name)}", "vtkMRMLModelNode", f"{name} fitted")
        if state.needs_filling(node, anatomy.model_file.digest):
            node.SetAndObserveMesh(coordinates.ras_surface(mesh))
            display = three_d_display(node, np.divide(colours[name], 255))
            display.SetOpacity(0.4 if name == organ else 1.0)
            display.SetVisibility2D(True)
        _put_under(node, deformation)
    return OrganNodes(shown, deformation, pose)


def rebuild() -> None:
    """Make the nodes those of the stored model. If its parts are the same as before, the nodes are kept."""
    models = anatomy.models()
    names = state.digest({organ: list(model.meshes) for organ, model in models.items()}, list(models))
    camera_pose = state.node("cameraPose")
    if camera_pose is not None and camera_pose.GetAttribute(state.SHOWS) != names:
        numbered = ("model", "pose", "deformation", "variance", "camera", "deformedCT", "browser")
        state.remove(*(node for role, node in state.outputs() if role.startswith(numbered) and role[-4:] != "Data"))
    for organ in models:
        organ_nodes(organ)
        state.node("cameraPose").SetAttribute(state.SHOWS, names)


@contextmanager
def moving_at_once() -> Iterator[None]:
    """Hold back the models' events, since every slice view cuts a model anew for each transform above it that moves."""
    with ExitStack() as stack:
        for _, node in state.outputs():
            if node.IsA("vtkMRMLModelNode"):
                stack.enter_context(slicer.util.NodeModify(node))
        yield


def show(models: Mapping[str, OrganModel], fits: Mapping[str, OrganFit], rig: Rig | None) -> None:
    """Pose and deform each organ by its fit, or by the weights being tried. `models` are those of the fits."""
    tried = state.value("weights")
    anchor = next((fit for fit in fits.values() if fit.status != "lost"), None)
    world_to_camera = np.eye(4) if anchor is None else anchor.ct_to_camera
    for organ, built in anatomy.models().items():
        nodes, fit = organ_nodes(organ), fits.get(organ)
        lost = fit is not None and fit.status == "lost" and organ not in tried
        if organ in tried:  # With no weights it is as scanned, which a catalog's mean shape is not.
            weights = np.array(tried[organ])
            coordinates.set_deformation(nodes.deformation, built.modes, weights if weights.any() else None)
        elif fit is not None and not lost:
            coordinates.set_deformation(nodes.deformation, models[organ].modes, fit.weights)
        else:
            coordinates.set_deformation(nodes.deformation, built.modes, None)
        in_place = fit is None or lost or organ in tried
        coordinates.set_pose(nodes.pose, fit.ct_to_camera if fit and not in_place else world_to_camera)
        if state.needs_filling(nodes.deformation, f"lost: {lost}"):
            for node in nodes.models.values():
                node.SetDisplayVisibility(not lost)
    if anatomy.models():
        coordinates.set_pose(state.node("cameraPose"), invert(world_to_camera))
        _show_camera(rig, anchor)
    _show_ct()


def plot_variance() -> None:
    if not anatomy.models() or (catalog := anatomy.models()[anatomy.organ_name()].catalog) is None:
        return
    shares = 100 * catalog.variance_share
    columns = {"Mode": np.arange(1, len(shares) + 1), "Each": shares, "Cumulative": np.cumsum(shares)}
    table = tables.set_columns("varianceTable", "Variance of the catalog", columns)
    tables.set_plot("variancePlot", table, "Share of variance (%)")


def ct_doubts() -> list[str]:
    """Whether the CT that is shown deformed is another scan than the organs came from."""
    try:
        for model in anatomy.models().values() if state.node("deformedCT") else ():
            check_ct_holds(coordinates.read_volume(state.node("deformedCT")), model)
    except InputError as error:
        return [str(error)]
    return []


def three_d_display(node: Node, colour: tuple[float, ...] | np.ndarray) -> Node:
    """A node's display, kept out of the views of the pictures."""
    node.CreateDefaultDisplayNodes()
    display = node.GetDisplayNode()
    display.SetColor(*colour)
    display.SetSaveWithScene(node.GetSaveWithScene())
    keep_from_pictures(display)
    return display


def keep_from_pictures(display: Node) -> None:
    if not display.GetNumberOfViewNodeIDs():
        display.SetViewNodeIDs(["vtkMRMLViewNode1", *(f"vtkMRMLSliceNode{tag}" for tag in ("Red", "Green", "Yellow"))])


def _put_under(node: Node, parent: Node) -> None:
    if node.GetParentTransformNode() is None:
        node.SetAndObserveTransformNodeID(parent.GetID())


def _show_camera(rig: Rig | None, anchor: OrganFit | None) -> None:
    if not rig or anchor is None:
        if (node := state.node("camera")) is not None:
            node.SetDisplayVisibility(False)
        return
    node = state.output("camera", "vtkMRMLModelNode", "Scope")
    if state.needs_filling(node, state.digest([(camera.matrix, camera.left_to_eye) for camera in rig.values()])):
        node.SetAndObserveMesh(_frustums(rig))
        three_d_display(node, _CAMERA_COLOURS["good"]).SetLighting(False)
        node.GetDisplayNode().SetLineWidth(2)
        node.SetSelectable(False)  # So that no landmark lands on it.
    _put_under(node, state.node("cameraPose"))
    node.GetDisplayNode().SetColor(_CAMERA_COLOURS[anchor.status])
    node.SetDisplayVisibility(True)


def _frustums(rig: Rig) -> vtkPolyData:
    """Each eye's pyramid of sight, with a peak on the top edge of its picture."""
    points, lines, frustums = vtkPoints(), vtkCellArray(), vtkPolyData()
    for camera in rig.values():
        corners_px = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0.5, -0.2)]) * (camera.width, camera.height)
        rays = np.column_stack([corners_px, np.ones(5)]) @ np.linalg.inv(camera.matrix).T
        corners_mm = transform(invert(camera.left_to_eye), np.vstack([_FRUSTUM_MM * rays, np.zeros(3)]))
        ids = [points.InsertNextPoint(corner) for corner in corners_mm * coordinates.FLIP]
        path = [ids[corner] for corner in (5, 0, 4, 1, 5, 2, 3, 5, 0, 1, 2, 3, 0)]
        lines.InsertNextCell(len(path), path)
    frustums.SetPoints(points)
    frustums.SetLines(lines)
    return frustums


def _show_ct() -> None:
    """A second node on the CT's own voxels, so that the user's is never moved."""
    ct = state.node("ct")
    if ct is None or ct.GetImageData() is None or not anatomy.models():
        state.remove(state.node("deformedCT"))
        return
    node = state.output("deformedCT", "vtkMRMLScalarVolumeNode", "Deformed CT", saved=False)
    if state.needs_filling(node, state.digest(ct.GetID(), ct.GetMTime(), coordinates.parents_edited(ct))):
        node.CopyOrientation(ct)
        node.SetAndObserveImageData(ct.GetImageData())
        coordinates.harden(node, coordinates.node_to_world(ct))
        node.CreateDefaultDisplayNodes()
        node.GetDisplayNode().SetSaveWithScene(False)
        if ct.GetDisplayNode() is not None:
            node.GetDisplayNode().SetAutoWindowLevel(False)
            node.GetDisplayNode().SetWindowLevel(ct.GetDisplayNode().GetWindow(), ct.GetDisplayNode().GetLevel())
    node.SetAndObserveTransformNodeID(organ_nodes(anatomy.organ_name()).deformation.GetID())
