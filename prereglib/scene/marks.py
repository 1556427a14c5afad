"""What the user marks on pictures: markups and segmentations, each of which says what it marks and where."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import slicer

from prereglib.errors import InputError
from prereglib.io.pictures import read_mask
from prereglib.registration.annotation import BACKGROUND, TOOL, Patch
from prereglib.scene import coordinates, pictures, settings, source, state
from prereglib.scene.names import require_among
from prereglib.scene.state import Node

_POINTS, _SEGMENTS = "vtkMRMLMarkupsFiducialNode", "vtkMRMLSegmentationNode"
_KINDS = {
    "landmarks": (_POINTS, (1.0, 1.0, 1.0)),
    "line": ("vtkMRMLMarkupsCurveNode", (0.94, 0.89, 0.26)),
    "outline": ("vtkMRMLMarkupsClosedCurveNode", (0.34, 0.71, 0.91)),
    "mask": (_SEGMENTS, None),
    "inside": (_POINTS, (0.34, 0.71, 0.91)),
    "outside": (_POINTS, (0.9, 0.62, 0.0)),
    "box": (_POINTS, (1.0, 1.0, 1.0)),
    "patches": (_POINTS, (1.0, 1.0, 1.0)),
    "valid": (_SEGMENTS, None),
}
"""Each kind's node class and colour."""
ORGANS_KINDS = ("line", "outline", "mask", "inside", "outside", "box")
"""The kinds that belong to one organ."""
PATCH_COLOURS = {BACKGROUND: (0, 158, 115), TOOL: (204, 121, 167)}
_ATTRIBUTE = "PreReg.Mark"

Pixels = Sequence[Sequence[float]] | np.ndarray
history: list[Node] = []
"""The node of each point that was placed, oldest first."""


@dataclass(frozen=True)
class Mark:
    picture: str
    """The frame's `picture_key`. The valid region has that of frame 0."""
    frame: int
    eye: str
    kind: str
    label: str = ""
    organ: str = ""


def mark_of(node: Node) -> Mark:
    return _parsed(node.GetAttribute(_ATTRIBUTE))


def is_mark(node: Node | None) -> bool:
    return node is not None and node.GetAttribute(_ATTRIBUTE) is not None


def find(**wanted: object) -> list[tuple[Mark, Node]]:
    """The marks on the pictures now open that have these fields, oldest first."""
    footage, eyes = source.footage(), source.eyes()
    if footage is None:
        return []
    return [
        (mark, node)
        for mark, node in ((mark_of(node), node) for node in state.nodes("marks"))
        if mark.frame < footage.count and mark.picture == footage.picture_key(mark.frame) and mark.eye in eyes
        if all(getattr(mark, name) == content for name, content in wanted.items())
    ]


def get(frame: int, eye: str, kind: str, label: str = "", organ: str = "", new: bool = False) -> Node:
    """The newest node of this kind on a picture, or a new one."""
    footage = source.required()
    require_among(kind, "kind of mark", _KINDS)
    if not 0 <= frame < footage.count:
        raise InputError("Stop tracking, and grab a frame to mark.")
    mark = Mark(footage.picture_key(frame), frame, eye, kind, label, organ if kind in ORGANS_KINDS else "")
    found = find(**asdict(mark))
    if found and not (new and kind in ("line", "outline") and found[-1][1].GetNumberOfDefinedControlPoints()):
        return found[-1][1]
    class_name, colour = _KINDS[kind]
    name = f"Valid region, {eye}" if kind == "valid" else f"{label or mark.organ} {kind}, {eye} {frame}".strip()
    node = state.new_node(class_name, name)
    node.SetAttribute(_ATTRIBUTE, json.dumps(asdict(mark)))
    node.CreateDefaultDisplayNodes()
    display = node.GetDisplayNode()
    display.SetViewNodeIDs([pictures.view_id(eye)])
    if class_name == _SEGMENTS:
        pictures.set_mask(node, np.zeros(footage.size[::-1], bool))
        display.SetOpacity2DFill(0.15)
    else:
        display.SetSelectedColor(colour)
        display.SetGlyphType(display.Cross2D if class_name == _POINTS else display.Circle2D)
        display.SetGlyphScale(2.0 if class_name == _POINTS else 1.0)
        display.SetPointLabelsVisibility(kind == "landmarks")
        display.SetPropertiesLabelVisibility(False)
    if kind in ("line", "outline"):
        node.SetCurveTypeToLinear()
    if kind == "box":
        node.SetMaximumNumberOfControlPoints(2)
    state.add_node("marks", node)
    return node


def pixels(node: Node) -> np.ndarray:
    return coordinates.curve_points(node)[:, :2]


def add_pixels(node: Node, added: np.ndarray) -> None:
    coordinates.add_points(node, pictures.on_picture(added))


def clicks(node: Node) -> dict[str, np.ndarray]:
    return {name: point[:2] for name, point in coordinates.named_points(node).items()}


def set_click(node: Node, name: str, pixel: np.ndarray | None) -> None:
    """Put a landmark's click in place of any earlier one, or with None take it away."""
    with slicer.util.NodeModify(node):
        if (index := node.GetControlPointIndexByLabel(name)) >= 0:
            node.RemoveNthControlPoint(index)
        if pixel is not None:
            coordinates.add_points(node, {name: pictures.on_picture(pixel)[0]})


def add_patch(frame: int, eye: str, patch: Patch) -> None:
    node = get(frame, eye, "patches", patch.label)
    with slicer.util.NodeModify(node):
        add_pixels(node, np.array([patch.left + patch.right - 1, patch.top + patch.bottom - 1]) / 2)
        size_patches(node, patch.right - patch.left, patch.bottom - patch.top)


def size_patches(node: Node, width: int, height: int) -> None:
    """Give a size to the patches that have none. A point's description holds it, where the user can change it."""
    for index in coordinates.placed(node):
        if not node.GetNthControlPointDescription(index):
            node.SetNthControlPointDescription(index, f"{width} x {height}")


def patches(node: Node) -> list[Patch]:
    """Those that have pixels within the picture."""
    label, size, found = mark_of(node).label, source.required().size, []
    for index, centre in zip(coordinates.placed(node), pixels(node), strict=True):
        sides = [int(word) for word in node.GetNthControlPointDescription(index).split("x") if word.strip().isdigit()]
        extent = np.resize(sides or settings.get().patchSizePx, 2)
        start = np.floor(centre - (extent - 1) / 2 + 0.5)
        (left, top), (right, bottom) = np.clip([start, start + extent], 0, size).astype(int).tolist()
        if left < right and top < bottom:
            found.append(Patch(label, left, top, right, bottom))
    return found


def undo(frame: int) -> None:
    """Take away the last point placed on a frame. Those of a loaded scene go node by node, the newest first."""
    here = [node for _, node in find(frame=frame) if node.IsA("vtkMRMLMarkupsNode") and coordinates.placed(node)]
    if not here:
        return
    steps = [index for index, node in enumerate(history) if node in here]
    node = history.pop(steps[-1]) if steps else here[-1]
    last = coordinates.placed(node)[-1]
    if mark_of(node).kind == "landmarks":
        settings.change(landmark=node.GetNthControlPointLabel(last))
    node.RemoveNthControlPoint(last)


def checked_eye(eye: str | None) -> str:
    """By default, the one being marked."""
    source.required()
    if eye:
        require_among(eye, "eye", source.eyes())
    return eye or settings.get().eye


def checked_pixels(given: Pixels) -> np.ndarray:
    """(N, 2), all within the picture."""
    width, height = source.required().size
    points_px = np.asarray(given, float)
    if points_px.size and points_px.shape[1:] != (2,):
        raise InputError(f"Give pixels as (u, v) pairs, not in the shape {points_px.shape}.")
    for u, v in points_px:
        if not (-1 <= u <= width and -1 <= v <= height):
            raise InputError(f"({u:.0f}, {v:.0f}) lies outside the {width}×{height} picture.")
    return points_px.reshape(-1, 2)


def checked_mask(given: np.ndarray | str | Path) -> np.ndarray:
    """(H, W) bool: the non-zero pixels of an array or a picture file of the picture's size."""
    width, height = source.required().size
    mask = read_mask(Path(given).expanduser()) if isinstance(given, str | Path) else np.asarray(given) != 0
    if mask.shape != (height, width):
        raise InputError(f"The mask has the shape {mask.shape}, and the picture is {width}×{height}.")
    return mask


def show_only(frame: int) -> None:
    """Hide the marks of other frames, and stop placing points in them."""
    shown = {node for mark, node in find() if mark.frame == frame or mark.kind == "valid"}
    for node in state.nodes("marks"):
        if node not in shown:
            node.SetDisplayVisibility(False)
        elif mark_of(node).kind != "valid":
            node.SetDisplayVisibility(True)
    scene = slicer.mrmlScene
    selection, interaction = (scene.GetNodeByID(f"vtkMRML{name}NodeSingleton") for name in ("Selection", "Interaction"))
    if selection and interaction and interaction.GetCurrentInteractionMode() == interaction.Place:
        active = scene.GetNodeByID(selection.GetActivePlaceNodeID() or "")
        if is_mark(active) and active not in shown:
            interaction.SetCurrentInteractionMode(interaction.ViewTransform)


@lru_cache(maxsize=4096)
def _parsed(attribute: str) -> Mark:
    return Mark(**json.loads(attribute))
