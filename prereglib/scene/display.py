"""Showing one frame: the overlay in each eye, the organs and the camera in 3D, and the frame's marks and figures."""

from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from prereglib.catalog.model import OrganModel
from prereglib.fitting.fit import OrganFit
from prereglib.io.recording import Images
from prereglib.io.results import Result, Target
from prereglib.review.overlay import Overlay, OverlayStyle, structure_colours
from prereglib.scene import (
    anatomy,
    camera,
    frames,
    marks,
    observers,
    organs,
    pictures,
    placement,
    results,
    settings,
    source,
    state,
    tables,
    timeline,
    videos,
    views,
)


@dataclass(eq=False)
class Shown:
    """What is known of the frame on display."""

    frame: int
    models: dict[str, OrganModel]
    fits: dict[str, OrganFit] = field(default_factory=dict)
    radius95_mm: dict[str, float] = field(default_factory=dict)
    targets: dict[str, Target] = field(default_factory=dict)
    placed: set[str] = field(default_factory=set)
    """The organs whose fit is a pose given by hand, and not yet registered."""
    result: Result | None = None
    overlay: Overlay | None = None

    @cached_property
    def depths_mm(self) -> dict[str, float]:
        return self.overlay.depths_mm(self.fits) if self.overlay else {}


@dataclass
class _Held:
    """Whatever is slow to make, with the digest of what it was made from."""

    shown: Shown | None = None
    images: tuple[str, Images] | None = None
    overlay: tuple[str, Overlay] | None = None
    probabilities: tuple[str, dict[str, dict[str, np.ndarray]]] | None = None


_held = _Held()


def forget() -> None:
    vars(_held).update(vars(_Held()))


def shown() -> Shown:
    _held.shown = _held.shown or _look_up(state.value("frame"))
    return _held.shown


def images() -> Images:
    """The pictures of the frame on display, not drawn on."""
    if _held.images is None or _held.images[0] != _picture_key():
        _held.images = _picture_key(), frames.images(state.value("frame"))
    return _held.images[1]


def set_probabilities(key: str | None, levels: dict[str, dict[str, np.ndarray]]) -> None:
    """Tint a picture, named by its `picture_key`, with the forest's probabilities."""
    _held.probabilities = None if key is None else (key, levels)


def style() -> OverlayStyle:
    chosen = settings.get()
    return OverlayStyle(
        hidden=frozenset(chosen.hidden),
        colours=chosen.colours,
        opacity=chosen.opacity,
        margin_mm=chosen.output.margin_mm,
        uncertainty=chosen.showUncertainty,
        depth_shading=chosen.depthShading,
        tools_in_front=chosen.toolsInFront,
        caption=chosen.caption,
    )


def show(frame: int | None = None, given: Images | None = None) -> None:
    """Show a frame, by default the same one again. `given` are its pictures, if they are at hand."""
    with state.changing(), observers.quietly():
        if frame is not None:
            state.set_value("frame", frame)
            state.set_value("weights", {})
        if given is not None:
            _held.images = _picture_key(), given
        pose_organs()
        marks.show_only(state.value("frame"))
        _list_targets()
        draw()


def pose_organs() -> None:
    """Bring the transforms up to date, and leave the pictures as they are."""
    now = _held.shown = _look_up(state.value("frame"))
    with observers.quietly(), organs.moving_at_once():
        if (tracked := results.tracked.get()) is not None:
            timeline.select(tracked.frames.get(now.frame))
        organs.show(now.models, now.fits, source.rig())


def draw() -> None:
    """Draw each eye's picture into its node."""
    eyes, now = source.eyes(), shown()
    state.remove(*(state.node(f"{eye}Frame") for eye in source.EYES if eye not in eyes))
    for eye in eyes:
        picture = _tinted(images()[eye], eye)
        if now.overlay is not None and settings.get().overlay:
            now.overlay.style = style()
            picture = now.overlay.draw(picture, eye, now.fits, now.radius95_mm)
        is_new = state.node(f"{eye}Frame") is None
        node = state.output(f"{eye}Frame", "vtkMRMLVectorVolumeNode", f"{eye.capitalize()} eye", saved=False)
        resized = is_new or node.GetImageData().GetDimensions()[:2] != picture.shape[1::-1]
        pictures.set_picture(node, _with_patches(picture, now.frame, eye))
        if resized:
            views.fit_picture(eye)


def list_residuals() -> None:
    kept = [each for each in (results.registered, results.tracked) if each.get() is not None]
    result = max(kept, key=lambda each: each.basis.serial).get() if kept else None
    if result is None:
        state.remove(state.node("residualTable"))
        return
    rows = [(r.name, r.frame, r.eye, r.distance_px, "" if r.used else "left out") for r in result.landmarks]
    rows += [(r.label, r.frame, r.eye, r.distance_px, "") for r in result.lines]
    tables.set_rows(
        "residualTable", "Residuals in the picture", ("Mark", "Frame", "Eye", "Distance (px)", "Note"), rows
    )


def _picture_key() -> str:
    return state.digest(source.key(), videos.missing_paths(), state.value("frame"))


def _look_up(frame: int) -> Shown:
    now, kept = Shown(frame, anatomy.models()), results.of_frame(frame)
    if kept is not None and (result := kept.get()) is not None:
        found, targets = result.frames[frame], results.targets(result, frame)
        now = Shown(frame, result.anatomy.organs, found.fits, found.radius95_mm, targets, result=result)
    digests = placement.digests()
    for organ, fit in placement.starts().get(frame, {}).items():
        if kept is None or kept.basis.placements.get(f"{frame}/{organ}") != digests[f"{frame}/{organ}"]:
            now.fits[organ] = OrganFit(fit.ct_to_camera, np.zeros(now.models[organ].modes.mode_count), fit.status)
            now.placed.add(organ)
            now.radius95_mm = {name: mm for name, mm in now.radius95_mm.items() if name not in now.models[organ].meshes}
            now.targets = {}
    if now.fits and (rig := source.rig()) is not None:
        key = state.digest(anatomy.model_file.digest, camera.rig.digest, list(rig), kept and kept.digest)
        if _held.overlay is None or _held.overlay[0] != key:
            _held.overlay = key, Overlay.of(now.result) if now.result else Overlay(now.models, rig)
        now.overlay = _held.overlay[1]
    return now


def _list_targets() -> None:
    targets = shown().targets
    if targets or state.node("targetTable") is not None:
        header = ("Target", "x (mm)", "y (mm)", "z (mm)", "95% radius (mm)", "Status")
        rows = [(name, *at.position_mm.tolist(), at.radius95_mm, at.status) for name, at in targets.items()]
        tables.set_rows("targetTable", "Targets in the left camera's frame", header, rows)


def _tinted(picture: np.ndarray, eye: str) -> np.ndarray:
    footage, frame = source.required(), state.value("frame")
    if _held.probabilities is None or frame >= footage.count or _held.probabilities[0] != footage.picture_key(frame):
        return picture
    levels = _held.probabilities[1].get(eye, {}).get(settings.get().preview)
    if levels is None:
        return picture
    colours = cv2.cvtColor(cv2.applyColorMap(levels, cv2.COLORMAP_CIVIDIS), cv2.COLOR_BGR2RGB)
    return cv2.addWeighted(picture, 0.4, colours, 0.6, 0)


def _with_patches(picture: np.ndarray, frame: int, eye: str) -> np.ndarray:
    found = marks.find(frame=frame, eye=eye, kind="patches")
    picture = picture.copy() if found else picture
    colours = structure_colours(anatomy.structures(), anatomy.models()) | marks.PATCH_COLOURS
    for mark, node in found:
        for patch in marks.patches(node):
            corners = (patch.left, patch.top), (patch.right - 1, patch.bottom - 1)
            cv2.rectangle(picture, *corners, colours.get(mark.label, (255, 255, 255)), 1 + picture.shape[1] // 1200)
    return picture
