"""Putting a case, or a result without its inputs, into the scene."""

from collections.abc import Iterator, Mapping

import numpy as np
import slicer

from prereglib.catalog.anatomy import Anatomy
from prereglib.catalog.volume import Shape, Volume
from prereglib.io.model_file import ModelFile
from prereglib.io.results import Result
from prereglib.review.overlay import structure_colours
from prereglib.scene import (
    anatomy,
    annotations,
    basis,
    camera,
    coordinates,
    ct_marks,
    inputs,
    lifetime,
    marks,
    observers,
    organs,
    picking,
    pictures,
    placement,
    results,
    settings,
    source,
    state,
    videos,
    volumes,
    watching,
)
from prereglib.scene.state import Node
from prereglib.workflow.worker.opening import OpenedCase


def put_case(opened: OpenedCase) -> Iterator[None]:
    """Replace the extension's inputs and results with a case's, a little at a time."""
    for step in (_put_settings, _put_shapes, _put_pictures):
        with state.changing(), observers.quietly():
            step(opened)
        yield
    with state.changing(), observers.quietly():
        _put_anatomy(opened.job.anatomy, opened.models)
        if len(opened.held_mm):
            _put_points(ct_marks.new("held"), {f"H{number}": point for number, point in enumerate(opened.held_mm, 1)})
    yield
    state.set_value("builtFrom", picking.build_digest() if opened.shapes else "")
    for annotation in opened.job.annotations:
        yield
        with observers.quietly():
            annotations.add(annotation)
    for frame, fits in opened.job.starts.items():
        for organ, fit in fits.items():
            placement.place(frame, organ, fit.ct_to_camera)
    yield
    state.set_value("frame", next(iter(inputs.marked_frames()), 0))
    watching.refresh()
    organs.plot_variance()


def put_run(run: tuple[OpenedCase, Result]) -> Iterator[None]:
    """A case with its own result, as if that had been found here, so that it can be corrected."""
    opened, result = run
    yield from put_case(opened)
    if result.frames:
        yield
        with watching.editing():
            results.keep(result, basis.of(inputs.gather()))


def put_result(result: Result) -> None:
    """Replace the extension's inputs and results with a result that names none of its inputs."""
    with watching.editing():
        _clear()
        settings.change(marginMm=result.margin_mm)
        _put_anatomy(result.anatomy, ModelFile(result.anatomy.organs, [], {}))
        if result.frames:
            camera.rig.set(result.rig)
            if result.kind == "video":
                videos.use_unknown(result)
            else:
                source.use_blank(result.frame_count, result.rig)
            results.keep(result, basis.Basis(basis.subject()))
            state.set_value("frame", next(iter(result.frames)))
    organs.plot_variance()


def _put_anatomy(built: Anatomy, models: ModelFile) -> None:
    anatomy.model_file.set(models)
    for role, points in (("landmarks", built.landmarks), ("targets", built.targets)):
        if points:
            _put_points(ct_marks.new(role), {name: point.position_mm for name, point in points.items()})
    for curve in built.curves:
        node = _put_points(ct_marks.new_curve(curve.label), curve.points_mm)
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


def _put_points(node: Node, points: np.ndarray | Mapping[str, np.ndarray]) -> Node:
    state.add_node("caseNodes", node)
    coordinates.add_points(node, points)
    return node


def _clear() -> None:
    source.remove_own_pictures()
    state.reset()
    lifetime.drop_caches()


def _put_settings(opened: OpenedCase) -> None:
    _clear()
    case = opened.case
    settings.change(
        catalog=case.anatomy.catalog,
        registration=case.registration.model_copy(update={"network": None}),
        tracking=case.tracking,
        output=case.output,
        side=case.anatomy.side or "",
        follows=case.anatomy.follows,
        checkStereo=case.camera is None or case.camera.check_stereo,
    )
    for organ, files in case.anatomy.imported.items():
        picking.import_catalog(organ, files, case.anatomy.coordinates)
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
        videos.use(case.video.model_copy(update={"layout": opened.layout}), case.camera.exclude)
    elif opened.stills:
        volumes.copy_stills(opened.stills, case.camera.exclude)
    else:
        source.use_blank(opened.frame_count, rig)
    for eye, region in opened.regions.items():
        pictures.set_mask(marks.get(0, eye, "valid"), region)
        marks.get(0, eye, "valid").SetDisplayVisibility(False)
