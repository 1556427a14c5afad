"""Sorting structures as they were segmented into organs, with the tumours and vessels that follow each."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from prereglib.catalog.parts import Part, bodies, choose_body, nearest, split
from prereglib.catalog.plausible import FARTHEST_TUMOUR_MM, check_organ_size, check_reach, check_structure_place
from prereglib.catalog.settings import Side
from prereglib.catalog.solid import CleanOrgan, make_solid
from prereglib.catalog.volume import Shape
from prereglib.errors import InputError
from prereglib.geometry.mesh import Mesh
from prereglib.progress import Progress, silent

STEP = "Cleaning the anatomy"
SMALLEST_LESION_MM3 = 14.0
"""A ball 3 mm across."""
TUMOUR_NAME = re.compile("tumo|lesion|cyst(?!ic)|mass|metast|nodul|cancer|carcinom|oma$", re.IGNORECASE)
OTHER_NAME = re.compile("vein|vena|arter|vessel|duct|bladder|ureter|caly|pelvis|margin|resect|gland", re.IGNORECASE)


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
        check_reach(name, shape, is_organ=name in organs)
        parts[name], changes = split(name, shape)
        notes += [f"{name}: {change}." for change in changes]
    others = [name for name in shapes if name not in organs]
    tumours = [name for name in others if (_is_tumour(name, parts[name]) if tumours is None else name in tumours)]
    lumps = [part for name in tumours for part in parts[name]]

    candidates = {name: bodies(parts[name], lumps) for name in organs}
    everything = [body for name in organs for body in candidates[name]]
    owners = [name for name in organs for _ in candidates[name]]
    chosen: dict[str, list[Part]] = {}
    for name in organs:
        index, reason = 0, ""
        if len(candidates[name]) > 1:
            marks_mm = [] if landmarks_mm is None else list(landmarks_mm)
            own_mm = np.array([point for point in marks_mm if owners[nearest(everything, point[None])] == name])
            own_lumps = [part for part in lumps if owners[nearest(everything, part.points_mm)] == name]
            index, reason = choose_body(name, candidates[name], side, own_mm, own_lumps)
            notes.append(f"{name}: of {len(candidates[name])} large parts, took the one that {reason}.")
        chosen[name] = candidates[name][index]
        check_organ_size(name, chosen[name])
        if _is_cut(chosen[name][0].shape):
            notes.append(f"{name}: it ends in a flat face, as where a scan stops. The real organ goes on past it.")
        if specks := [part for part in parts[name] if not any(part in body for body in candidates[name])]:
            notes.append(f"{name}: removed {len(specks)} detached speck(s), {_millilitres(specks)} in all.")

    followers: dict[str, dict[str, list[Part]]] = {name: {} for name in organs}
    for name in others:
        homes = [nearest(everything, part.points_mm) for part in parts[name]]
        kept = [i for i, home in enumerate(homes) if everything[home] is chosen[owners[home]]]
        if left_out := [part for i, part in enumerate(parts[name]) if i not in kept]:
            notes.append(f"{name}: left out {_millilitres(left_out)} that lies with an unused part of the organ.")
        if kept:
            owner = (follows or {}).get(name, owners[homes[kept[0]]])
            own = [parts[name][i] for i in kept]
            check_structure_place(name, own, owner, chosen[owner], name in tumours)
            strays = _strays(own, chosen[owner]) if name in tumours else []
            if strays:
                notes.append(
                    f"{name}: removed {len(strays)} speck(s) or distant part(s), {_millilitres(strays)} in all."
                )
            followers[owner][name] = [part for part in own if part not in strays]
    cleaned = []
    for done, name in enumerate(organs, len(shapes)):
        progress(STEP, done, steps)
        cleaned.append(make_solid(name, chosen[name], followers[name], tumours, notes))
    progress(STEP, steps, steps)
    return cleaned, notes


def _millilitres(parts: Sequence[Part]) -> str:
    return f"{sum(part.volume_mm3 for part in parts) / 1000:.2f} mL"


def _strays(tumour: list[Part], body: list[Part]) -> list[Part]:
    """The parts of a tumour's label that are too far off to move with the organ, or too small to be lesions."""
    near = [part for part in tumour if part.gap_mm(body) <= FARTHEST_TUMOUR_MM]
    least_mm3 = min(SMALLEST_LESION_MM3, 0.01 * near[0].volume_mm3)
    return [part for part in tumour if part not in near or part.volume_mm3 < least_mm3]


def _is_cut(shape: Shape) -> bool:
    """Whether a mask's first or last slice along some axis is far larger than a rounded end would leave."""
    if isinstance(shape, Mesh):
        return False
    for others in ((1, 2), (0, 2), (0, 1)):
        areas = shape.values.sum(axis=others)
        if max(areas[0], areas[-1]) / areas.max() > np.clip(6 / len(areas), 0.25, 0.8):
            return True
    return False


def _is_tumour(name: str, parts: list[Part]) -> bool:
    """By its name if that says, and otherwise by whether it is about as compact as a ball."""
    if OTHER_NAME.search(name) or TUMOUR_NAME.search(name):
        return not OTHER_NAME.search(name)
    longest_mm = 2 * np.linalg.norm(parts[0].points_mm - parts[0].points_mm.mean(axis=0), axis=1).max()
    return bool(parts[0].volume_mm3 > 0.25 * np.pi / 6 * longest_mm**3)
