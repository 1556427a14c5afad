"""Matching the labels that a user typed to the names in the anatomy."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from prereglib.catalog.anatomy import Anatomy
from prereglib.errors import InputError
from prereglib.io.case import AnnotationEntry
from prereglib.io.shapes import AREAS, Shape
from prereglib.registration.annotation import BACKGROUND, SILHOUETTE, TOOL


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


def match_name(label: str, known: Sequence[str]) -> str | None:
    """The known name that a label means, whatever its letter case, its spacing and its spelling of "tumour"."""
    alike = [name for name in known if _folded(name) == _folded(label)]
    return label if label in known else alike[0] if len(set(alike)) == 1 else None


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name.casefold()).replace("tumour", "tumor")


def relabel(path: Path | None, shapes: list[Shape], names: Names) -> list[Shape]:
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


def organ_of(entry: AnnotationEntry, shapes: list[Shape], names: Names, source: str) -> str | None:
    if entry.organ is not None:
        if (organ := match_name(entry.organ, names.organs)) is None:
            raise InputError(f"{source}: the organ {entry.organ!r} should be one of {', '.join(names.organs)}")
        return organ
    if len(names.organs) == 1:
        return names.organs[0]
    outlined = {shape.label for shape in shapes if shape.kind in AREAS} & set(names.organs)
    if len(outlined) == 1:
        return outlined.pop()
    if entry.mask or entry.outline or entry.pose or any(shape.kind not in ("point", "rectangle") for shape in shapes):
        raise InputError(f"{source}: say whose marks these are, with organ = one of {', '.join(names.organs)}")
    return None
