"""What Slicer's slice and plot views show."""

import numpy as np
import slicer

from prereglib.scene import organs, pictures, source, state

_VIEW_GROUP = 71
"""Keeps the crosshair of the CT's views from moving the eyes' views off their pictures."""


def arrange() -> None:
    """Put the eyes in their slice views, and the deformed CT in the usual three."""
    for eye in source.EYES:
        fit_picture(eye)
    for tag in ("Red", "Green", "Yellow"):
        layers = slicer.mrmlScene.GetSingletonNode(tag, "vtkMRMLSliceCompositeNode")
        if layers is not None and (ct := state.node("deformedCT")) is not None:
            layers.SetBackgroundVolumeID(ct.GetID())
    for kind in ("Segmentation", "Markups", "Model"):
        for node in slicer.util.getNodesByClass(f"vtkMRML{kind}Node"):
            if node.GetDisplayNode() is not None and not node.GetHideFromEditors():
                organs.keep_from_pictures(node.GetDisplayNode())


def show_plot(chart: state.Node | None) -> None:
    for view in slicer.util.getNodesByClass("vtkMRMLPlotViewNode"):
        view.SetPlotChartNodeID(chart and chart.GetID())


def fit_picture(eye: str) -> None:
    """Fill an eye's slice view with its picture, if the layout has that view."""
    scene, tag, frame = slicer.mrmlScene, pictures.VIEW_TAGS[eye], state.node(f"{eye}Frame")
    view, layers = (scene.GetSingletonNode(tag, f"vtkMRML{kind}Node") for kind in ("Slice", "SliceComposite"))
    if view is None or layers is None:
        return
    layers.SetBackgroundVolumeID(frame and frame.GetID())
    layers.SetForegroundVolumeID(None)
    layers.SetLabelVolumeID(None)
    layers.SetDoPropagateVolumeSelection(False)
    layers.SetLinkedControl(False)
    if frame is None:
        return
    width, height, _ = frame.GetImageData().GetDimensions()
    columns, rows = np.maximum(view.GetDimensions()[:2], 1)
    scale = max(width / columns, height / rows)
    with slicer.util.NodeModify(view):
        # Whatever the user's preference for axial views, the picture's x runs to the right.
        upright = np.diag([-1.0, 1.0, 1.0, 1.0])
        upright[:2, 3] = (1 - width) / 2, (1 - height) / 2
        view.GetSliceToRAS().DeepCopy(upright.ravel().tolist())
        view.SetXYZOrigin(0, 0, 0)
        view.SetFieldOfView(scale * columns, scale * rows, 1)
        view.SetViewGroup(_VIEW_GROUP)
        view.UpdateMatrices()
