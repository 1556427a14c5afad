"""Putting a case, or a result without its inputs, into the scene."""

from collections.abc import Iterator, Mapping

import numpy as np
import slicer

from prereglib.catalog.anatomy import Anatomy
from prereglib.catalog.volume import Shape, Volume
from prereglib.io.model_file import ModelFile
from prereglib.review.overlay import structure_colours
from prereglib.scene import (
    anatomy,
    camera,
    coordinates,
    inputs,
    marks,
    observers,
    organs,
    pictures,
    placement,
    source,
    state,
    watching,
)
from prereglib.scene.state import Node
from prereglib.workflow.worker_cases import OpenedCase

_MARKUPS = {
    "landmarks": ("vtkMRMLMarkupsFiducialNode", "Landmarks", "L%d", (1.0, 1.0, 1.0)),
    "targets": ("vtkMRMLMarkupsFiducialNode", "Targets", "T%d", (0.94, 0.89, 0.26)),
    "held": ("vtkMRMLMarkupsFiducialNode", "Held regions", "H%d", (0.8, 0.47, 0.65)),
    "ridge": ("vtkMRMLMarkupsCurveNode", "Ridge", "%d", (0.9, 0.62, 0.0)),
    "ligament": ("vtkMRMLMarkupsCurveNode", "Ligament", "%d", (0.0, 0.45, 0.7)),
    "curves": ("vtkMRMLMarkupsCurveNode", "Curve", "%d", (0.0, 0.62, 0.45)),
}
"""Each role's node class, name, format of labels and colour."""


def new_markups(role: str) -> Node:
    """An empty list of points, or a further curve, on the CT."""
    class_name, name, labels, colour = _MARKUPS[role]
    node = state.new_node(class_name, slicer.mrmlScene.GenerateUniqueName(name))
    node.SetControlPointLabelFormat(labels)
    organs.three_d_display(node, colour).SetSelectedColor(colour)
    state.add_node(role, node)
    return node


def put_case(opened: OpenedCase) -> Iterator[None]:
    """Replace the extension's inputs and results with a case's, a little at a time."""
    for step in (_put_settings, _put_shapes, _put_pictures):
        with state.changing(), observers.quietly():
            step(opened)
        yield
    with state.changing(), observers.quietly():
        put_anatomy(opened.job.anatomy, opened.models)
        if len(opened.held_mm):
            _put_points("held", {f"H{number}": point for number, point in enumerate(opened.held_mm, 1)})
    yield
    state.set_value("builtFrom", anatomy.build_digest() if opened.shapes else "")
    for annotation in opened.job.annotations:
        yield
        with observers.quietly():
            marks.add_annotation(annotation)
    for frame, fits in opened.job.starts.items():
        for organ, fit in fits.items():
            placement.place(frame, organ, fit.ct_to_camera)
    yield
    state.set_value("frame", next(iter(inputs.marked_frames()), 0))
    watching.refresh()
    organs.plot_variance()


def put_anatomy(built: Anatomy, models: ModelFile) -> None:
    anatomy.model_file.set(models)
    for role, points in (("landmarks", built.landmarks), ("targets", built.targets)):
        if points:
            _put_points(role, {name: point.position_mm for name, point in points.items()})
    for curve in built.curves:
        node = _put_points(curve.label if curve.label in ("ridge", "ligament") else "curves", curve.points_mm)
        node.SetCurveTypeToLinear()
        node.SetAttribute(anatomy.CURVE_LABEL, curve.label)
        node.GetDisplayNode().SetGlyphScale(1)


def put_ct(ct: Volume) -> None:
    node = _owned("vtkMRMLScalarVolumeNode", "CT")
    coordinates.set_volume(node, ct)
    node.CreateDefaultDisplayNodes()
    state.set_nodes("ct", [node])


def _owned(class_name: str, name: str) -> Node:
    """A node that the next case removes."""
    node = state.new_node(class_name, name)
    state.add_node("caseNodes", node)
    return node


def _put_points(role: str, points: np.ndarray | Mapping[str, np.ndarray]) -> Node:
    node = new_markups(role)
    state.add_node("caseNodes", node)
    coordinates.add_points(node, points)
    return node


def _put_settings(opened: OpenedCase) -> None:
    source.forget_own_pictures()
    state.reset()
    watching.drop_caches()
    case = opened.case
    preset, seed = (case.tracking if case.video else case.registration).preset, case.registration.seed
    for section, keys in (("registration", inputs.REGISTRATION_KEYS), ("tracking", inputs.TRACKING_KEYS)):
        settings = getattr(case, section).model_dump(mode="json", exclude={"network"})
        for name, key in keys.items():
            state.set_value(name, settings.pop(key))
        shared = {"preset": preset, "seed": seed}
        state.set_value(section, {key: each for key, each in settings.items() if (key, each) not in shared.items()})
    for name, content in {
        "preset": preset,
        "seed": seed,
        "side": case.anatomy.side or "",
        "follows": case.anatomy.follows,
        "catalog": case.anatomy.catalog.model_dump(mode="json", exclude_defaults=True),
        "output": case.output.model_dump(mode="json", exclude_defaults=True),
        "marginMm": case.output.margin_mm,
        "checkStereo": case.camera is None or case.camera.check_stereo,
    }.items():
        state.set_value(name, content)
    camera.rig.set(opened.job.rig or None)
    camera.poses.set(opened.job.camera_poses)
    camera.network.set(opened.network)


def _put_shapes(opened: OpenedCase) -> None:
    if opened.ct is not None:
        put_ct(opened.ct)
    shapes: Mapping[str, Shape] = opened.shapes
    colours = structure_colours(shapes, opened.case.anatomy.organs)
    for name, shape in shapes.items():
        role, colour = "organ" if name in opened.case.anatomy.organs else "structure", np.divide(colours[name], 255)
        if isinstance(shape, Volume):
            state.set_value("segmentRoles", state.value("segmentRoles") | {_add_segment(name, shape, colour): role})
        else:
            node = _owned("vtkMRMLModelNode", name)
            node.SetAndObserveMesh(coordinates.ras_surface(shape))
            organs.three_d_display(node, colour).SetVisibility(False)
            state.add_node(f"{role}Models", node)


def _add_segment(name: str, mask: Volume, colour: np.ndarray) -> str:
    """In a layer of its own, since a case's masks may overlap or lie on different grids."""
    if state.node("segmentation") is None:
        node = _owned("vtkMRMLSegmentationNode", "Segmentation")
        node.CreateDefaultDisplayNodes()
        organs.keep_from_pictures(node.GetDisplayNode())
        state.set_nodes("segmentation", [node])
    segments, segment = state.node("segmentation").GetSegmentation(), slicer.vtkSegment()
    segment.SetName(name)
    segment.SetColor(*colour)
    segment.AddRepresentation("Binary labelmap", coordinates.oriented_image(mask))
    segments.AddSegment(segment)
    return segments.GetSegmentIdBySegment(segment)


def _put_pictures(opened: OpenedCase) -> None:
    case, rig = opened.case, opened.job.rig
    if case.camera is None or not rig:
        return
    if case.video:
        source.use_section(case.video.model_copy(update={"layout": opened.layout}), case.camera.exclude)
    elif opened.stills:
        source.use_stills(opened.stills, case.camera.exclude)
    else:
        source.use_blank(opened.frame_count, (rig["left"].width, rig["left"].height), list(rig))
    for eye, region in opened.regions.items():
        pictures.set_mask(marks.get(0, eye, "valid"), region)
        marks.get(0, eye, "valid").SetDisplayVisibility(False)
