"""Guiding the user through the landmarks, one click after another."""

from typing import NamedTuple

import numpy as np

from prereglib.geometry.pose import invert, transform
from prereglib.registration.annotation import FEWEST_CLICKS
from prereglib.registration.starts import pnp_poses
from prereglib.scene import anatomy, coordinates, marks, organs, results, settings, source, state
from prereglib.scene.state import Node

_NEXT_COLOUR = (0.9, 0.62, 0.0)


class Pair(NamedTuple):
    name: str
    pixel: tuple[float, float] | None
    residualPx: float | None  # noqa: N815


def clicks(eye: str) -> dict[str, np.ndarray]:
    """On the frame shown."""
    found = marks.find(frame=state.value("frame"), eye=eye, kind="landmarks")
    return {name: pixel for _, node in found for name, pixel in marks.clicks(node).items()}


def next_landmark(paired: set[str]) -> str:
    """The one that the user chose, or else the first that has no click."""
    names, chosen = list(anatomy.landmarks()), settings.get().landmark
    return chosen if chosen in names else next((name for name in names if name not in paired), "")


def move_on(after: str, paired: set[str]) -> None:
    """Choose the next landmark without a click, going round, so that one that was skipped comes last."""
    names = list(anatomy.landmarks())
    position = names.index(after) + 1 if after in names else 0
    settings.change(landmark=next((n for n in names[position:] + names[:position] if n not in paired), ""))


def name_new_point(node: Node) -> None:
    """Give the point that was just placed to the landmark whose turn it is. With none left, it is taken away."""
    placed, names = coordinates.placed(node), anatomy.landmarks()
    if not placed or node.GetNthControlPointLabel(placed[-1]) in names:
        return
    paired = {node.GetNthControlPointLabel(index) for index in placed[:-1]}
    if not (name := next_landmark(paired)):
        node.RemoveNthControlPoint(placed[-1])
        return
    earlier = node.GetControlPointIndexByLabel(name)
    node.SetNthControlPointLabel(placed[-1], name)
    if earlier >= 0:
        node.RemoveNthControlPoint(earlier)
    move_on(name, paired | {name})


def highlight() -> None:
    """Show on the CT the landmark to click next, once the user has begun on this picture."""
    begun = marks.find(frame=state.value("frame"), eye=settings.get().eye, kind="landmarks")
    name = next_landmark(set(clicks(settings.get().eye))) if begun else ""
    for _, clicked in begun:  # The point under the mouse says whose turn it is.
        clicked.SetControlPointLabelFormat(f"{name.replace('%', '%%')}?")
        for index in coordinates.previews(clicked):
            clicked.SetNthControlPointLabel(index, f"{name}?")
    if not name:
        state.remove(state.node("nextLandmark"))
        return
    node = state.output("nextLandmark", "vtkMRMLMarkupsFiducialNode", "Next landmark", saved=False)
    point_mm = anatomy.landmarks()[name]
    if state.needs_filling(node, state.digest(name, point_mm)):
        node.RemoveAllControlPoints()
        coordinates.add_points(node, {name: point_mm})
        node.SetLocked(True)
        display = organs.three_d_display(node, _NEXT_COLOUR)
        display.SetSelectedColor(_NEXT_COLOUR)
        display.SetTextScale(5)
        display.SetGlyphScale(5)
        display.SetOccludedVisibility(True)


def rough_pose(organ: str, eye: str) -> np.ndarray | None:
    """`ct_to_camera` from four or more of an organ's clicks in one eye."""
    rig, points = source.rig(), anatomy.anatomy().landmarks
    own = {name: pixel for name, pixel in clicks(eye).items() if name in points and points[name].organ == organ}
    if rig is None or eye not in rig or len(own) < FEWEST_CLICKS:
        return None
    poses = pnp_poses(np.array([points[name].position_mm for name in own]), np.array(list(own.values())), rig[eye])
    return invert(rig[eye].left_to_eye) @ poses[0] if poses else None


def pairs(eye: str) -> list[Pair]:
    clicked, residuals = clicks(eye), _residuals_px(eye)
    return [
        Pair(name, tuple(clicked[name].tolist()) if name in clicked else None, residuals.get(name))
        for name in anatomy.landmarks()
    ]


def _residuals_px(eye: str) -> dict[str, float]:
    """From the registration while the marks are as it saw them, and otherwise from a rigid fit of the clicks."""
    frame, rig, clicked = state.value("frame"), source.rig(), clicks(eye)
    if rig is None or not clicked or not anatomy.models():
        return {}
    kept = results.of_frame(frame)
    if kept and (result := kept.get()) and kept.basis.has_present_marks(frame):
        return {each.name: each.distance_px for each in result.landmarks if (each.frame, each.eye) == (frame, eye)}
    residuals, points = {}, anatomy.anatomy().landmarks
    for organ in anatomy.models():
        if (pose := rough_pose(organ, eye)) is not None:
            for name in (name for name in clicked if name in points and points[name].organ == organ):
                seen_px = rig[eye].project(transform(rig[eye].left_to_eye @ pose, points[name].position_mm[None]))
                residuals[name] = float(np.linalg.norm(seen_px[0] - clicked[name]))
    return residuals
