"""A case's masks and shapes, checked against its anatomy and its pictures."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from prereglib.catalog.anatomy import Anatomy
from prereglib.errors import InputError
from prereglib.io import limits
from prereglib.io.case import AnnotationEntry, Case
from prereglib.io.frames import Recording
from prereglib.io.packing import Size
from prereglib.io.pictures import read_mask
from prereglib.io.shapes import Shape, read_shapes, write_shapes
from prereglib.registration.annotation import BACKGROUND, SILHOUETTE, TOOL, Annotation, Line, Patch

__all__ = ["Names", "read_annotations", "read_entries", "read_entry", "write_shapes"]

OVERSHOOT_PX = 2.0
"""How far outside the picture a click may land."""


@dataclass(frozen=True)
class Names:
    """What the anatomy calls its parts."""

    organs: Sequence[str]
    landmarks: Sequence[str] = ()
    structures: Sequence[str] = ()
    curves: Sequence[str] = ()

    @classmethod
    def of(cls, anatomy: Anatomy) -> "Names":
        structures = [name for model in anatomy.organs.values() for name in model.meshes]
        return cls(list(anatomy.organs), list(anatomy.landmarks), structures, [curve.label for curve in anatomy.curves])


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
        shapes, organ = [shape for shape in shapes if shape.kind not in ("polygon", "mask")], entry.organ
        names = Names(())
    else:
        shapes = _relabel(entry.shapes, shapes, names)
        organ = _organ(entry, shapes, names, source)
    packed = bool(shapes) and _on_whole_frame(entry, entry.shapes, recording, drawn_size, [s.points_px for s in shapes])

    mask = None
    areas = [shape for shape in shapes if shape.kind in ("polygon", "mask")]
    if entry.mask:
        if any(shape.label == organ for shape in areas):
            raise InputError(f"{source}: both {entry.mask.name} and a polygon outline the {organ}; keep one")
        mask = read_mask(entry.mask)
        corners = np.array(cv2.boundingRect(mask.view(np.uint8))).reshape(2, 2).cumsum(axis=0) - [[0], [1]]
        if mask.any() and _on_whole_frame(entry, entry.mask, recording, mask.shape[::-1], [corners]):
            mask = _unpack(mask, recording, entry.eye)
    if areas:
        mask = _paint(entry, areas, organ, names, recording, mask, packed)
    if mask is not None:
        _check_mask(entry.mask or entry.shapes, mask)

    if packed and recording.packing:
        shapes = [replace(s, points_px=recording.packing.pixels(s.points_px, entry.eye)) for s in shapes]
    return Annotation(
        entry.frame,
        entry.eye,
        organ,
        _clicks(entry.shapes, [shape for shape in shapes if shape.kind == "point"], recording.size),
        mask,
        tuple(_line(entry.shapes, shape, recording.size) for shape in shapes if shape.kind in ("line", "linestrip")),
        tuple(_patch(entry.shapes, shape, recording.size) for shape in shapes if shape.kind == "rectangle"),
    )


def match_name(label: str, known: Sequence[str]) -> str | None:
    """The known name that a label means, whatever its letter case, its spacing and its spelling of "tumour"."""
    alike = [name for name in known if _folded(name) == _folded(label)]
    return label if label in known else alike[0] if len(set(alike)) == 1 else None


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name.casefold()).replace("tumour", "tumor")


def _relabel(path: Path | None, shapes: list[Shape], names: Names) -> list[Shape]:
    tissues, lines = [*names.organs, *names.structures, BACKGROUND, TOOL], [*names.curves, SILHOUETTE]
    allowed = {"point": names.landmarks, "line": lines, "linestrip": lines}
    relabelled, faults = [], dict[str, None]()
    for shape in shapes:
        known = list(dict.fromkeys(allowed.get(shape.kind, tissues)))
        name = match_name(shape.label, known)
        if name is None and shape.kind in ("line", "linestrip"):
            name = match_name(re.sub(r"[\s_-]*\d+$", "", shape.label), known)
        if name is not None:
            relabelled.append(replace(shape, label=name))
        elif len(faults) < 20:
            close = difflib.get_close_matches(shape.label, known, 12, 0)
            choices = f"one of {', '.join(sorted(close))}" if known else "a landmark, and [anatomy] has no landmarks"
            faults[f"{path}: the {shape.kind} {shape.label!r} should be {choices}"] = None
    if faults:
        raise InputError("\n".join(faults))
    return relabelled


def _organ(entry: AnnotationEntry, shapes: list[Shape], names: Names, source: str) -> str | None:
    if entry.organ is not None:
        if (organ := match_name(entry.organ, names.organs)) is None:
            raise InputError(f"{source}: the organ {entry.organ!r} should be one of {', '.join(names.organs)}")
        return organ
    if len(names.organs) == 1:
        return names.organs[0]
    outlined = {shape.label for shape in shapes if shape.kind in ("polygon", "mask")} & set(names.organs)
    if len(outlined) == 1:
        return outlined.pop()
    if entry.mask or entry.outline or entry.pose or any(shape.kind not in ("point", "rectangle") for shape in shapes):
        raise InputError(f"{source}: say whose marks these are, with organ = one of {', '.join(names.organs)}")
    return None


def _on_whole_frame(
    entry: AnnotationEntry, path: Path | None, recording: Recording, size: Sequence[int] | None, marks: list[np.ndarray]
) -> bool:
    """Whether marks were drawn on a frame that holds both eyes, and not on one eye's picture."""
    packing = recording.packing
    if size is not None and tuple(size) not in (recording.size, packing and packing.frame_size):
        raise InputError(
            f"{path} is for a {size[0]}×{size[1]} picture, but the recording's is "
            f"{recording.size[0]}×{recording.size[1]}; mark the frame at its own size"
        )
    if packing is None:
        return False
    if size is not None and not packing.stretched:
        return tuple(size) == packing.frame_size
    if entry.drawn_on:
        return entry.drawn_on == "frame"
    drawn_px = np.vstack(marks)
    eye_px = packing.pixels(drawn_px, entry.eye)
    if not _inside(eye_px, recording.size).all() or np.array_equal(eye_px, drawn_px):
        return False
    if not _inside(drawn_px, recording.size).all():
        return True
    raise InputError(
        f"{path} may have been drawn on the whole {packing.layout} frame or on one eye's picture; "
        'set drawn_on = "frame" or "eye" in its [[annotations]] entry'
    )


def _unpack(mask: np.ndarray, recording: Recording, eye: str) -> np.ndarray:
    assert recording.packing is not None
    return recording.packing.picture(mask * np.uint8(255), eye) > 127


def _paint(
    entry: AnnotationEntry,
    areas: list[Shape],
    organ: str | None,
    names: Names,
    recording: Recording,
    mask: np.ndarray | None,
    packed: bool,
) -> np.ndarray:
    """The organ and its structures, less whatever was outlined in front of them."""
    if mask is None and not any(shape.label == organ for shape in areas):
        raise InputError(f"{entry.shapes} has polygons, but none of the {organ}; colour samples are rectangles")
    width, height = recording.packing.frame_size if packed and recording.packing else recording.size
    own, hiding = np.zeros((2, height, width), np.uint8)
    for shape in areas:
        canvas = hiding if shape.label != organ and shape.label in (*names.organs, TOOL, BACKGROUND) else own
        if shape.mask is None:
            cv2.fillPoly(canvas, [np.rint(shape.points_px * 16).astype(np.int32)], 1, shift=4)
        else:
            shift = np.column_stack([np.eye(2), np.rint(shape.points_px.min(axis=0))])
            canvas[cv2.warpAffine(shape.mask.view(np.uint8), shift, (width, height), flags=cv2.INTER_NEAREST) > 0] = 1
    added, cut = (_unpack(layer > 0, recording, entry.eye) if packed else layer > 0 for layer in (own, hiding))
    return (added if mask is None else added | mask) & ~cut


def _check_mask(path: Path | None, mask: np.ndarray) -> None:
    if (count := np.count_nonzero(mask)) < 25:
        raise InputError(f"{path} marks {count} pixels; mark the organ's visible part")
    if np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean() > 0.9 or mask[[0, -1]][:, [0, -1]].all():
        raise InputError(
            f"{path} marks {mask.mean():.0%} of the picture, out to its corners; "
            "the organ should be white on black, with every other label removed"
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
