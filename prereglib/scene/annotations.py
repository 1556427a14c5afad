"""The marks in the scene to and from the library's annotations."""

from collections.abc import Iterable

import cv2
import numpy as np

from prereglib.registration.annotation import Annotation, Line
from prereglib.scene import marks, pictures, source
from prereglib.scene.marks import Mark
from prereglib.scene.state import Node

_FITTED_KINDS = ("landmarks", "line", "outline", "mask")


def read(frame: int | None = None) -> list[Annotation]:
    """One for each picture and organ that has marks, and one for each picture's clicks and patches."""
    groups: dict[tuple[int, str, str], list[tuple[Mark, Node]]] = {}
    for mark, node in marks.find() if frame is None else marks.find(frame=frame):
        if mark.kind in (*_FITTED_KINDS, "patches"):
            groups.setdefault((mark.frame, mark.eye, mark.organ), []).append((mark, node))
    found = [_annotation(*key, groups[key]) for key in sorted(groups)]
    return [each for each in found if each.clicks_px or each.lines or each.patches or each.mask is not None]


def marked_frames() -> set[int]:
    """The frames with something to register. Quick, since it reads no mask's pixels."""
    return {mark.frame for mark, node in marks.find() if mark.kind in _FITTED_KINDS and _has_content(mark, node)}


def add(annotation: Annotation) -> None:
    frame, eye, organ = annotation.frame, annotation.eye, annotation.organ or ""
    for name, pixel in annotation.clicks_px.items():
        marks.set_click(marks.get(frame, eye, "landmarks"), name, pixel)
    for line in annotation.lines:
        marks.add_pixels(marks.get(frame, eye, "line", line.label, organ, new=True), line.points_px)
    if annotation.mask is not None:
        pictures.set_mask(marks.get(frame, eye, "mask", organ=organ), annotation.mask)
    for patch in annotation.patches:
        marks.add_patch(frame, eye, patch)


def valid_regions() -> dict[str, np.ndarray]:
    """For each eye in which the user has edited it."""
    return {mark.eye: pictures.read_mask(node, source.required().size) for mark, node in marks.find(kind="valid")}


def _has_content(mark: Mark, node: Node) -> bool:
    if mark.kind != "mask":
        return node.GetNumberOfDefinedControlPoints() >= {"line": 2, "outline": 3}.get(mark.kind, 1)
    segments = node.GetSegmentation()
    labelmaps = (segments.GetSegment(each).GetRepresentation("Binary labelmap") for each in segments.GetSegmentIDs())
    return any(labelmap and not labelmap.IsEmpty() and labelmap.GetScalarRange()[1] > 0 for labelmap in labelmaps)


def _annotation(frame: int, eye: str, organ: str, group: Iterable[tuple[Mark, Node]]) -> Annotation:
    clicks_px: dict[str, np.ndarray] = {}
    lines, samples, mask = [], [], None
    for mark, node in group:
        if not _has_content(mark, node):
            continue
        if mark.kind == "landmarks":
            clicks_px |= marks.clicks(node)
        elif mark.kind == "patches":
            samples += marks.patches(node)
        elif mark.kind == "line":
            points_px = marks.pixels(node)
            lines.append(Line(mark.label, points_px[np.append(True, np.diff(points_px, axis=0).any(axis=1))]))
        else:
            mask = _area(mark, node) if mask is None else mask | _area(mark, node)
    mask = mask if mask is not None and mask.any() else None
    return Annotation(frame, eye, organ or None, clicks_px, mask, tuple(lines), tuple(samples))


def _area(mark: Mark, node: Node) -> np.ndarray:
    if mark.kind == "mask":
        return pictures.read_mask(node, source.required().size)
    filled = np.zeros(source.required().size[::-1], np.uint8)
    return cv2.fillPoly(filled, [np.rint(marks.pixels(node) * 16).astype(np.int32)], 1, shift=4).view(bool)
