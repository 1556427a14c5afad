"""Sorting structures as they were segmented into organs, with the tumours and vessels that follow each."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from prereglib.catalog.parts import Body, Part, bodies, choose_body, millilitres, nearest, split
from prereglib.catalog.plausible import (
    FARTHEST_TUMOUR_MM,
    check_not_its_tumour,
    check_not_its_vessel,
    check_organ_size,
    check_reach,
    check_structure_place,
)
from prereglib.catalog.settings import Side
from prereglib.catalog.solid import CleanOrgan, make_solid
from prereglib.catalog.volume import Shape
from prereglib.errors import InputError
from prereglib.progress import Progress, silent

STEP = "Cleaning the anatomy"
SMALLEST_LESION_MM3 = 14.0
"""A ball 3 mm across."""
LEAST_TUMOUR_ROUNDNESS = 0.25
VESSEL_NAME = re.compile("vein|vena|arter|vessel|duct|ureter|caly", re.IGNORECASE)
OTHER_NAME = re.compile("bladder|pelvis|margin|resect|gland", re.IGNORECASE)
TUMOUR_NAME = re.compile("tumo|lesion|cyst(?!ic)|mass|metast|nodul|cancer|carcinom|oma$", re.IGNORECASE)
ORGAN_NAME = re.compile(
    "liver|kidney|spleen|pancrea|stomach|adrenal|colon|duoden|bowel|lung|heart|aort|uterus|prostate|vertebr|lobe",
    re.IGNORECASE,
)


@dataclass(frozen=True, eq=False)
class _Candidates:
    """Every body that an organ's label holds, such as each of two kidneys."""

    organs: list[str]
    """The organ of each body."""
    bodies: list[Body]

    def of(self, organ: str) -> list[Body]:
        return [body for name, body in zip(self.organs, self.bodies, strict=True) if name == organ]

    def nearest(self, points_mm: np.ndarray) -> tuple[str, Body]:
        index = nearest(self.bodies, points_mm)
        return self.organs[index], self.bodies[index]


def clean_organs(
    shapes: Mapping[str, Shape],
    organs: Sequence[str],
    *,
    tumours: Sequence[str] | None = None,
    side: Side | None = None,
    landmarks_mm: np.ndarray | None = None,
    follows: Mapping[str, str] | None = None,
    progress: Progress = silent,
) -> tuple[list[CleanOrgan], list[str]]:
    """Each organ with the structures that follow it, and notes on what the cleaning changed."""
    for name in (*organs, *(tumours or ())):
        if name not in shapes:
            raise InputError(f"'{name}' is not among the structures, which are: {', '.join(shapes)}.")
    notes: list[str] = []
    parts: dict[str, list[Part]] = {}
    steps = len(shapes) + len(organs)
    for done, (name, shape) in enumerate(shapes.items()):
        progress(STEP, done, steps)
        check_reach(name, shape)
        parts[name] = split(name, shape, notes)
    others = {name: own for name, own in parts.items() if name not in organs}
    if tumours is None:
        tumours = [name for name, own in others.items() if _is_tumour(name, own)]
    lesions = {name: own for name, own in others.items() if name in tumours}
    for name in organs:
        _check_not_exchanged(name, parts[name], others, list(lesions))

    lumps = [part for own in lesions.values() for part in own]
    found = [(name, body) for name in organs for body in bodies(name, parts[name], lumps, notes)]
    candidates = _Candidates([name for name, _ in found], [body for _, body in found])
    marks_mm = np.zeros((0, 3)) if landmarks_mm is None else landmarks_mm
    chosen = {name: _choose(name, candidates, side, marks_mm, lumps, notes) for name in organs}
    for name, body in chosen.items():
        check_organ_size(name, body)

    followers: dict[str, dict[str, list[Part]]] = {name: {} for name in organs}
    for name, own in others.items():
        if kept := _with_chosen_bodies(name, own, candidates, chosen, notes):
            owner = (follows or {}).get(name) or candidates.nearest(kept[0].points_mm)[0]
            check_structure_place(name, kept, owner, chosen[owner], is_tumour=name in lesions)
            followers[owner][name] = _without_strays(name, kept, chosen[owner], notes) if name in lesions else kept

    cleaned = []
    for done, name in enumerate(organs, len(shapes)):
        progress(STEP, done, steps)
        cleaned.append(make_solid(name, chosen[name], followers[name], list(lesions), notes))
    progress(STEP, steps, steps)
    return cleaned, notes


def _is_tumour(name: str, parts: list[Part]) -> bool:
    """By its name if that says, and otherwise by whether it is about as compact as a ball."""
    if VESSEL_NAME.search(name) or OTHER_NAME.search(name):
        return False
    if TUMOUR_NAME.search(name):
        return True
    return not ORGAN_NAME.search(name) and parts[0].roundness > LEAST_TUMOUR_ROUNDNESS


def _check_not_exchanged(organ: str, parts: list[Part], others: dict[str, list[Part]], tumours: list[str]) -> None:
    # Where the organ itself bears a tumour's name, any structure may be the real organ.
    named_as_tumour = TUMOUR_NAME.search(organ) and not ORGAN_NAME.search(organ)
    for name, own in others.items():
        if name in tumours or named_as_tumour:
            check_not_its_tumour(organ, parts, name, own)
        elif VESSEL_NAME.search(name):
            check_not_its_vessel(organ, parts, name, own)


def _choose(
    organ: str,
    candidates: _Candidates,
    side: Side | None,
    landmarks_mm: np.ndarray,
    lumps: list[Part],
    notes: list[str],
) -> Body:
    """The body that is meant. Landmarks and tumours that lie with another organ have no say."""
    own = candidates.of(organ)
    if len(own) == 1:
        return own[0]
    own_mm = np.array([point_mm for point_mm in landmarks_mm if candidates.nearest(point_mm[None])[0] == organ])
    own_lumps = [lump for lump in lumps if candidates.nearest(lump.points_mm)[0] == organ]
    index, reason = choose_body(organ, own, side, own_mm, own_lumps)
    notes.append(f"{organ}: of {len(own)} large parts, took the one that {reason}.")
    return own[index]


def _with_chosen_bodies(
    name: str, parts: list[Part], candidates: _Candidates, chosen: dict[str, Body], notes: list[str]
) -> list[Part]:
    """A structure's parts, less those that lie nearest to a body that was not chosen."""
    kept = [part for part in parts if candidates.nearest(part.points_mm)[1] in chosen.values()]
    if left_out := [part for part in parts if part not in kept]:
        notes.append(f"{name}: left out {millilitres(left_out):.2f} mL that lies with an unused part of the organ.")
    return kept


def _without_strays(name: str, tumour: list[Part], body: Body, notes: list[str]) -> list[Part]:
    """A tumour's parts, less those that are too far off to move with the organ, or too small to be lesions."""
    near = [part for part in tumour if part.gap_mm(body) <= FARTHEST_TUMOUR_MM]
    least_mm3 = min(SMALLEST_LESION_MM3, 0.01 * near[0].volume_mm3)
    kept = [part for part in near if part.volume_mm3 >= least_mm3]
    if strays := [part for part in tumour if part not in kept]:
        notes.append(f"{name}: removed {len(strays)} speck(s) or distant part(s), {millilitres(strays):.2f} mL in all.")
    return kept
