"""Keeping the display in step with what the user does in Slicer's own modules, and with the inputs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import slicer
from vtkmodules.vtkCommonCore import vtkCommand

from prereglib.errors import InputError
from prereglib.geometry.pose import transform
from prereglib.io.recording import Images
from prereglib.scene import (
    anatomy,
    coordinates,
    display,
    marks,
    observers,
    organs,
    pairing,
    pictures,
    placement,
    results,
    settings,
    source,
    state,
    timeline,
)
from prereglib.scene.jobs import runner
from prereglib.scene.state import Node

_Markups, _Segmentation = slicer.vtkMRMLMarkupsNode, slicer.vtkSegmentation
_MARKUPS_EVENTS = (_Markups.PointModifiedEvent, _Markups.PointRemovedEvent, _Markups.PointPositionDefinedEvent)
_SEGMENT_EVENTS = (
    *(_Segmentation.SegmentAdded, _Segmentation.SegmentRemoved, _Segmentation.SegmentModified),
    _Segmentation.SourceRepresentationModified,
)
_MOVED = slicer.vtkMRMLTransformableNode.TransformModifiedEvent


def refresh() -> None:
    """Bring every output up to date after a change to the inputs."""
    with state.changing(), observers.quietly():
        if results.tracked.get() is None:
            timeline.clear()
        if (footage := source.footage()) is None or not (state.value("frame") < footage.count or runner.busy):
            state.set_value("frame", 0)
        if settings.get().eye not in source.eyes():
            settings.change(eye="left")
        if (table := state.node("evaluationTable")) is not None and state.needs_filling(table, results.key()):
            state.remove(table)
        organs.rebuild()
        if footage is not None and footage.kind != "live" and (tracked := results.tracked.get()) is not None:
            timeline.restore(tracked, footage.fps)
        display.list_residuals()
        show()
    observe_nodes()


@contextmanager
def editing() -> Iterator[None]:
    """Change the inputs, then bring the outputs up to date."""
    with state.changing():
        with observers.quietly():
            yield
        refresh()


def show(frame: int | None = None, images: Images | None = None) -> None:
    with state.changing(), observers.quietly():
        if frame is not None and frame != state.value("frame"):
            settings.change(landmark="")
        display.show(frame, images)
        _show_handle()
        highlight()


def highlight() -> None:
    try:
        pairing.highlight()
    except InputError:  # Two landmarks share a name, which `waitingFor` reports.
        state.remove(state.node("nextLandmark"))


def observe_nodes() -> None:
    for node in state.nodes("marks"):
        if node.IsA("vtkMRMLMarkupsNode"):
            observers.observe(node, _Markups.PointPositionDefinedEvent, _on_point_placed)
        _observe_content(node, _on_mark_changed)
    for role in ("segmentation", "landmarks", "targets", "held", "ridge", "ligament", "curves"):
        for node in state.nodes(role):
            _observe_content(node, _on_anatomy_changed)
    for index in range(len(anatomy.models())):
        observers.observe(state.node(f"pose{index}"), _MOVED, _on_pose_changed)
    observers.observe(state.node("handle"), _Markups.PointModifiedEvent, _on_handle_moved)
    observers.observe(state.node("browser"), vtkCommand.ModifiedEvent, _on_browsed)


def _observe_content(node: Node, callback: Callable[[Node], None]) -> None:
    for event in (*(_MARKUPS_EVENTS if node.IsA("vtkMRMLMarkupsNode") else _SEGMENT_EVENTS), _MOVED):
        observers.observe(node, event, callback)


@observers.logged
def _on_point_placed(node: Node) -> None:
    marks.history.append(node)
    with state.changing(), observers.quietly():
        kind = marks.mark_of(node).kind
        if kind == "landmarks":
            pairing.name_new_point(node)
        elif kind == "patches":
            side_px = settings.get().patchSizePx
            marks.size_patches(node, side_px, side_px)


@observers.logged
def _on_mark_changed(node: Node) -> None:
    with state.changing(), observers.quietly():
        kind = marks.mark_of(node).kind
        if kind == "patches":
            display.draw()
        elif kind == "landmarks":
            highlight()


@observers.logged
def _on_anatomy_changed(node: Node) -> None:
    with state.changing(), observers.quietly():
        if node is state.node("targets"):
            display.show()
        highlight()


@observers.logged
def _on_browsed(browser: Node) -> None:
    tracked = results.tracked.get()
    if tracked is not None and (frame := timeline.newly_selected_frame(tracked)) is not None:
        show(frame)
    else:
        display.pose_organs()  # The browser has put its rounded pose in place of ours.


@observers.logged
def _on_pose_changed(node: Node) -> None:
    """A pose edited in Transforms, or dragged by its handles, places the organ."""
    for index, (organ, model) in enumerate(anatomy.models().items()):
        matrix, now = coordinates.read_pose(node), display.shown()
        if node is not state.node(f"pose{index}") or source.rig() is None or now.frame >= source.required().count:
            continue
        if organ not in now.fits or timeline.is_selected_pose(index, matrix):
            continue
        if not np.allclose(matrix, now.fits[organ].ct_to_camera, rtol=0, atol=1e-9):
            placement.place(now.frame, organ, placement.nearest_rigid(matrix, model))
            # The camera stays, so that it is the organ that follows the mouse.
            camera_to_world = coordinates.read_pose(state.node("cameraPose"))
            show()
            with observers.quietly():
                coordinates.set_pose(state.node("cameraPose"), camera_to_world)


@observers.logged
def _on_handle_moved(handle: Node) -> None:
    organ, now, rig = anatomy.organ_name(), display.shown(), source.rig()
    if rig is not None and organ in now.placed and handle.GetNumberOfControlPoints():
        pose = placement.dragged(now.fits[organ].ct_to_camera, now.models[organ], rig["left"], marks.pixels(handle)[0])
        placement.place(now.frame, organ, pose)
        show()


def _show_handle() -> None:
    """The point by which an organ that was placed by hand is dragged across the left picture."""
    now, rig = display.shown(), source.rig()
    if rig is None or not now.placed or (organ := anatomy.organ_name()) not in now.placed:
        state.remove(state.node("handle"))
        return
    seen_mm = transform(now.fits[organ].ct_to_camera, placement.centre_mm(now.models[organ])[None])
    point = pictures.on_picture(rig["left"].project(seen_mm))
    handle = state.output("handle", "vtkMRMLMarkupsFiducialNode", "Drag the model", saved=False)
    if not handle.GetNumberOfControlPoints():
        coordinates.add_points(handle, {"drag": point[0]})
        handle.SetFixedNumberOfControlPoints(True)
        glyph = organs.three_d_display(handle, (1, 1, 1))
        glyph.SetViewNodeIDs([pictures.view_id("left")])
        glyph.SetGlyphScale(5)
        observers.observe(handle, _Markups.PointModifiedEvent, _on_handle_moved)
    handle.SetNthControlPointPosition(0, (point[0] * coordinates.FLIP).tolist())
