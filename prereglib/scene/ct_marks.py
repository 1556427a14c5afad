"""The markups nodes that we make for points and curves on the CT."""

import slicer

from prereglib.scene import anatomy, organs, state
from prereglib.scene.state import Node

ROLES = {
    "landmarks": ("vtkMRMLMarkupsFiducialNode", "Landmarks", "L%d", (1.0, 1.0, 1.0)),
    "targets": ("vtkMRMLMarkupsFiducialNode", "Targets", "T%d", (0.94, 0.89, 0.26)),
    "held": ("vtkMRMLMarkupsFiducialNode", "Held regions", "H%d", (0.8, 0.47, 0.65)),
    "ridge": ("vtkMRMLMarkupsCurveNode", "Ridge", "%d", (0.9, 0.62, 0.0)),
    "ligament": ("vtkMRMLMarkupsCurveNode", "Ligament", "%d", (0.0, 0.45, 0.7)),
}
"""Each role's node class, name, format of labels and colour."""
_OTHER_CURVES = ("vtkMRMLMarkupsCurveNode", "Curve", "%d", (0.0, 0.62, 0.45))


def new(role: str) -> Node:
    """An empty list of points, or a further curve, on the CT."""
    class_name, name, labels, colour = ROLES.get(role, _OTHER_CURVES)
    node = state.new_node(class_name, slicer.mrmlScene.GenerateUniqueName(name))
    node.SetControlPointLabelFormat(labels)
    display = organs.three_d_display(node, colour)
    display.SetSelectedColor(colour)
    display.SetOccludedVisibility(True)
    straighten(node)
    state.add_node(role, node)
    return node


def straighten(node: Node) -> None:
    """Slicer makes a spline of every curve that it loads. A case joins the same points by straight lines."""
    if node.IsA("vtkMRMLMarkupsCurveNode") and node.GetCurveTypeAsString(node.GetCurveType()) == "spline":
        node.SetCurveTypeToLinear()


def new_curve(label: str) -> Node:
    node = new(label if label in ("ridge", "ligament") else "curves")
    node.SetAttribute(anatomy.CURVE_LABEL, label)
    return node
