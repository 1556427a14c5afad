"""A case's masks and shapes, checked against its anatomy and its pictures."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from prereglib.errors import InputError
from prereglib.io import limits
from prereglib.io.areas import check_mask, paint, unpack
from prereglib.io.case import AnnotationEntry, Case
from prereglib.io.frames import Recording
from prereglib.io.labels import Names, organ_of, relabel
from prereglib.io.packing import Packing, Size
from prereglib.io.pictures import read_mask
from prereglib.io.shapes import AREAS, Shape, read_shapes
from prereglib.registration.annotation import BACKGROUND, TOOL, Annotation, Line, Patch

OVERSHOOT_PX = 2.0
"""How far outside the picture a click may land."""


def read_annotations(case: Case, recording: Recording, names: Names) -> list[Annotation]:
    """One annotation for each of the case's entries, labelled with the anatomy's own spelling of each name."""
    annotations, faults = read_entries(case, recording, names)
    if faults:
        raise InputError("\n".join(faults))
    return annotations


def read_entries(case: Case, recording: Recording, names: Names | None) -> tuple[list[Annotation], list[str]]:
    """The sound entries' annotations, and the others' faults. Without `names`, labels go unchecked."""
    annotations, faults, mask_pixels = [], [], 0
    for number, entry in enumerate(case.annotations, 1):
        try:
            annotations.append(read_entry(entry, recording, names, f"{case.path}: annotations[{number}]"))
        except InputError as error:
            faults.append(str(error))
            continue
        mask_pixels += 0 if annotations[-1].mask is None else annotations[-1].mask.size
        if mask_pixels > limits.MASK_PIXELS:
            return [], [f"{case.path}: its masks have more than {limits.MASK_PIXELS:,} pixels in all; use fewer"]
    return annotations, list(dict.fromkeys(faults + _repeats(case.path, annotations)))


def read_entry(entry: AnnotationEntry, recording: Recording, names: Names | None, source: str) -> Annotation:
    """`source` says where the entry stands, for messages."""
    if entry.frame >= len(recording):
        raise InputError(f"{source} is for frame {entry.frame}, but the frames are numbered 0 to {len(recording) - 1}")
    if entry.eye not in recording.eyes:
        raise InputError(f"{source} is for the right eye, but only the left eye's pictures are in use")
    if entry.outline:
        if not recording.has_pictures:
            raise InputError(f"{source} has an outline, which needs [images] or [video]")
        entry.outline.check_within(*recording.size)
    shapes, drawn_size = read_shapes(entry.shapes) if entry.shapes else ([], None)
    if names is None:
        shapes, organ = [shape for shape in shapes if shape.kind not in AREAS], entry.organ
        names = Names(())
    else:
        shapes = relabel(entry.shapes, shapes, names)
        organ = organ_of(entry, shapes, names, source)
    drawn_px = [shape.points_px for shape in shapes]
    packing = _packing(entry, entry.shapes, recording, drawn_size, drawn_px) if shapes else None

    areas = [shape for shape in shapes if shape.kind in AREAS]
    outlined = any(shape.label == organ for shape in areas)
    if entry.mask and outlined:
        raise InputError(f"{source}: both {entry.mask.name} and a polygon outline the {organ}; keep one")
    if areas and not (entry.mask or outlined):
        raise InputError(f"{entry.shapes} has polygons, but none of the {organ}; colour samples are rectangles")
    mask = _read_mask(entry, entry.mask, recording) if entry.mask else None
    if areas:
        # The mask is the organ and its structures, less whatever was outlined in front of them.
        hiders = {name for name in (*names.organs, TOOL, BACKGROUND) if name != organ}
        layers = paint(areas, hiders, packing.frame_size if packing else recording.size)
        own, hidden = (unpack(layer, packing, entry.eye) for layer in layers)
        mask = (own if mask is None else own | mask) & ~hidden
    if mask is not None:
        check_mask(entry.mask or entry.shapes, mask)

    if packing:
        shapes = [replace(shape, points_px=packing.pixels(shape.points_px, entry.eye)) for shape in shapes]
    return Annotation(
        entry.frame,
        entry.eye,
        organ,
        _clicks(entry.shapes, [shape for shape in shapes if shape.kind == "point"], recording.size),
        mask,
        tuple(_line(entry.shapes, shape, recording.size) for shape in shapes if shape.kind in ("line", "linestrip")),
        tuple(_patch(entry.shapes, shape, recording.size) for shape in shapes if shape.kind == "rectangle"),
    )


def _read_mask(entry: AnnotationEntry, path: Path, recording: Recording) -> np.ndarray:
    mask = read_mask(path)
    if not mask.any():
        return mask
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    corners_px = np.array([[left, top], [left + width - 1, top + height - 1]])
    return unpack(mask, _packing(entry, path, recording, mask.shape[::-1], [corners_px]), entry.eye)


def _packing(
    entry: AnnotationEntry, path: Path | None, recording: Recording, size: Sequence[int] | None, marks: list[np.ndarray]
) -> Packing | None:
    """The recording's packing if marks were drawn on a frame that holds both eyes, or None if on one eye's picture."""
    packing = recording.packing
    if size is not None and tuple(size) not in (recording.size, packing and packing.frame_size):
        raise InputError(
            f"{path} is for a {size[0]}×{size[1]} picture, but the recording's is "
            f"{recording.size[0]}×{recording.size[1]}; mark the frame at its own size"
        )
    if packing is None:
        return None
    if size is not None and not packing.stretched:
        return packing if tuple(size) == packing.frame_size else None
    if entry.drawn_on:
        return packing if entry.drawn_on == "frame" else None
    drawn_px = np.vstack(marks)
    eye_px = packing.pixels(drawn_px, entry.eye)
    if not _inside(eye_px, recording.size).all() or np.array_equal(eye_px, drawn_px):
        return None
    if not _inside(drawn_px, recording.size).all():
        return packing
    raise InputError(
        f"{path} may have been drawn on the whole {packing.layout} frame or on one eye's picture; "
        'set drawn_on = "frame" or "eye" in its [[annotations]] entry'
    )


def _inside(points_px: np.ndarray, size: Size) -> np.ndarray:
    return ((points_px >= -OVERSHOOT_PX) & (points_px <= np.array(size) + OVERSHOOT_PX)).all(axis=1)


def _outside(path: Path | None, shape: Shape, size: Size) -> InputError:
    x, y = shape.points_px[np.argmin(_inside(shape.points_px, size))]
    return InputError(
        f"{path}: the {shape.kind} {shape.label!r} at ({x:.0f}, {y:.0f}) lies outside the {size[0]}×{size[1]} picture"
    )


def _clicks(path: Path | None, points: list[Shape], size: Size) -> dict[str, np.ndarray]:
    clicks: dict[str, np.ndarray] = {}
    for shape in points:
        if not _inside(shape.points_px, size).all():
            raise _outside(path, shape, size)
        if not np.array_equal(clicks.setdefault(shape.label, shape.points_px[0]), shape.points_px[0]):
            raise InputError(f"{path}: the landmark {shape.label!r} is clicked twice; keep one")
    if len(clicks) > 1 and np.max(list(clicks.values())) <= 1:
        raise InputError(f"{path}: every click lies between 0 and 1; give pixels, not shares of the picture")
    # Tracking amplifies rounding, so even the order in which clicks are summed would show in the result.
    return {name: clicks[name] for name in sorted(clicks)}


def _line(path: Path | None, shape: Shape, size: Size) -> Line:
    if not _inside(shape.points_px, size).all():
        raise _outside(path, shape, size)
    moved = np.concatenate([[True], np.diff(shape.points_px, axis=0).any(axis=1)])
    if np.ptp(shape.points_px, axis=0).max() <= 1:
        raise InputError(f"{path}: the line {shape.label!r} is no longer than a pixel; trace it again")
    return Line(shape.label, shape.points_px[moved])


def _patch(path: Path | None, shape: Shape, size: Size) -> Patch:
    corners = np.rint([shape.points_px.min(axis=0), shape.points_px.max(axis=0)]).clip(0, size)
    (left, top), (right, bottom) = corners.astype(int).tolist()
    if left < right and top < bottom:
        return Patch(shape.label, left, top, right, bottom)
    if not _inside(shape.points_px, size).all():
        raise _outside(path, shape, size)
    raise InputError(f"{path}: the rectangle {shape.label!r} at ({left}, {top}) holds no pixel; draw it again")


def _repeats(path: Path, annotations: list[Annotation]) -> list[str]:
    """What two entries both say about one picture."""
    seen, faults = set(), []
    for annotation in annotations:
        marks = [f"a click on {name}" for name in annotation.clicks_px]
        for mark in marks if annotation.mask is None else [*marks, f"a mask of the {annotation.organ}"]:
            if (key := (annotation.frame, annotation.eye, mark)) in seen:
                faults.append(f"{path}: two entries give {mark} in the {key[1]} eye of frame {key[0]}; keep one")
            seen.add(key)
    return faults
