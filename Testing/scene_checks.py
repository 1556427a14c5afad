"""What several of the scene's tests measure."""

import numpy as np
import slicer
from vtkmodules.vtkCommonTransforms import vtkGeneralTransform

RAS = np.array([-1.0, -1.0, 1.0])


def largest_gap_mm(one, other):
    """Between two results' targets, which must be for the same frames."""
    assert list(one.frames) == list(other.frames)
    return max(
        np.linalg.norm(target.position_mm - other.frames[frame].targets[name].position_mm)
        for frame, found in one.frames.items()
        for name, target in found.targets.items()
    )


def largest_error_mm(result, phantom):
    return max(
        np.linalg.norm(target.position_mm - phantom.targets_mm[name][frame])
        for frame, found in result.frames.items()
        for name, target in found.targets.items()
    )


def carried(points_lps, source, destination=None):
    """Where Slicer's transforms take points from one transform node's child frame to another's, in LPS."""
    transform = vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(source, destination, transform)
    return np.array([transform.TransformPoint(point * RAS) for point in points_lps]) * RAS


def picture(logic, eye="left"):
    """What an eye's view shows."""
    return slicer.util.arrayFromVolume(logic.node(f"{eye}Frame"))[0].copy()


def volume_of(pixels, name="Picture"):
    """A picture as OpenIGTLink delivers it, with the sender's geometry."""
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLVectorVolumeNode", name)
    node.SetSpacing(0.3, 0.2, 1)
    slicer.util.updateVolumeFromArray(node, pixels[None])
    return node


def place(node, *pixels):
    """Click in a view, as place mode does."""
    for u, v in pixels:
        node.AddControlPoint([-u, -v, 0.0])


def node_names():
    """Of all that a user sees in the Data module, or saves."""
    nodes = slicer.util.getNodesByClass("vtkMRMLStorableNode")
    return sorted(node.GetName() for node in nodes if not node.IsA("vtkMRMLColorNode"))
