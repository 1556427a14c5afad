"""The extension's layout: the eyes with their overlay above, and below them the camera beside the CT, and a plot."""

from typing import Any

import qt
import slicer

from prereglib.panels import desktop

MONO, STEREO = 7411, 7412  # Slicer's own layouts are numbered below 100.
_CT_VIEW_GROUP = 0


def _view(kind: str, tag: str, **properties: str) -> str:
    listed = "".join(
        f'<property name="{name}" action="default">{value}</property>' for name, value in properties.items()
    )
    return f'<item><view class="{kind}" singletontag="{tag}">{listed}</view></item>'


def _description(eyes: list[str]) -> str:
    above = "".join(
        _view("vtkMRMLSliceNode", f"PreReg{eye}", orientation="Axial", viewlabel=eye[0], viewcolor="#56B4E9")
        for eye in eyes
    )
    below = _view("vtkMRMLViewNode", "1", viewlabel="1") + _view("vtkMRMLPlotViewNode", "PlotView1", viewlabel="P")
    return (
        '<layout type="vertical" split="true">'
        f'<item splitSize="600"><layout type="horizontal">{above}</layout></item>'
        f'<item splitSize="400"><layout type="horizontal">{below}</layout></item>'
        "</layout>"
    )


def register() -> None:
    """Call at start-up: a scene that was saved in one of these layouts needs it to be known."""
    desktop.add_layouts({MONO: _description(["Left"]), STEREO: _description(["Left", "Right"])})


def show_eyes(logic: Any) -> None:
    """Eyes that are shown already keep the user's zoom."""
    wanted = STEREO if len(logic.eyes()) > 1 else MONO
    if desktop.layout() != wanted:
        register()
        desktop.set_layout(wanted)
        qt.QTimer.singleShot(0, logic.showViews)  # Qt gives the views their size once the event loop runs.


def reset_views(logic: Any) -> None:
    show_eyes(logic)
    desktop.fit_views()
    logic.showViews()


def centre_on_organ(logic: Any) -> None:
    """Fits every view, and moves the CT's slices into the organ."""
    logic.showViews()
    desktop.fit_views()
    bounds = [0.0] * 6
    next(iter(logic.organNodes().models.values())).GetRASBounds(bounds)
    centre_ras = [(low + high) / 2 for low, high in zip(bounds[::2], bounds[1::2], strict=True)]
    slices = slicer.vtkMRMLSliceNode
    slices.JumpAllSlices(slicer.mrmlScene, *centre_ras, slices.CenteredJumpSlice, _CT_VIEW_GROUP)


def leave_eyes() -> None:
    """Brings back the CT's slices, if the eyes have taken their place."""
    if desktop.layout() in (MONO, STEREO):
        desktop.set_layout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)


def show_picture(volume: Any) -> None:
    """Fills the window with one picture, in the red view."""
    desktop.set_layout(slicer.vtkMRMLLayoutNode.SlicerLayoutOneUpRedSliceView)
    desktop.show_in_slice_view("Red", volume)


def show_ct_with_plot() -> None:
    desktop.set_layout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpPlotView)
