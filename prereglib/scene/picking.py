"""The segments and models that the user picked to build from, and whether they have changed since."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import slicer

from prereglib.catalog.volume import Shape, Volume
from prereglib.errors import InputError
from prereglib.io.case_anatomy import ImportedCatalog
from prereglib.scene import anatomy, coordinates, settings, state
from prereglib.scene.names import require_among
from prereglib.scene.state import Node

ROLES = ("organ", "structure")


class Part(NamedTuple):
    name: str
    role: str
    """`organ`, `structure`, or empty if it is left out."""


class _Candidate(NamedTuple):
    node: Node
    segment_id: str
    """Empty for a model node."""
    role: str


def parts() -> list[Part]:
    return [Part(name, candidate.role) for name, candidate in _candidates().items()]


def set_role(name: str, role: str) -> None:
    require_among(name, "segment or model", _candidates())
    if role not in (*ROLES, ""):
        raise InputError(f"The role {role!r} is not organ, structure or empty.")
    node, segment_id, _ = _candidates()[name]
    if segment_id:
        state.set_value("segmentRoles", state.value("segmentRoles") | {segment_id: role})
        return
    for each in ROLES:
        others = [other for other in state.nodes(f"{each}Models") if other is not node]
        state.set_nodes(f"{each}Models", [*others, node if each == role else None])


def pick(roles: Mapping[str, str]) -> None:
    """Give these candidates their roles, and leave all others out."""
    for name in roles:
        require_among(name, "segment or model", _candidates())
    for name in _candidates():
        set_role(name, roles.get(name, ""))


def picked_nodes() -> list[Node]:
    return [candidate.node for candidate in _candidates().values() if candidate.role]


def build_arguments() -> dict[str, Any]:
    """What the worker's `build_catalog` takes."""
    picked, chosen = {name: each for name, each in _candidates().items() if each.role}, settings.get()
    organs = [name for name, candidate in picked.items() if candidate.role == "organ"]
    return {
        "shapes": {name: _shape(candidate) for name, candidate in picked.items()},
        "organs": organs,
        "settings": chosen.catalog,
        "preset": chosen.registration.preset,
        "seed": chosen.registration.seed,
        "side": chosen.side or None,
        "landmarks_mm": _points("landmarks"),
        "held_mm": _points("held"),
        "follows": chosen.follows,
        "imported": {
            organ: (settings.checked(ImportedCatalog, files, "Imported catalog"), axes)
            for organ, (files, axes) in state.value("importedCatalogs").items()
            if organ in organs
        },
    }


def import_catalog(organ: str, files: ImportedCatalog | None, axes: str = "LPS") -> None:
    """Build an organ from these shapes, or with None from our own simulation."""
    imported = {name: entry for name, entry in state.value("importedCatalogs").items() if name != organ}
    if files is not None:
        imported[organ] = files.model_dump(mode="json"), axes
    state.set_value("importedCatalogs", imported)


def build_digest() -> str:
    """Changes with the picked shapes and the settings, and survives saving the scene."""
    picked = [(name, c.role, _shape_digest(c, _edited(c))) for name, c in _candidates().items() if c.role]
    chosen = [settings.value(name) for name in ("catalog", "preset", "seed", "side", "follows")]
    return state.digest(picked, chosen, state.value("importedCatalogs"), _points("held"))


def is_outdated() -> bool:
    """Whether the model was built from the scene's shapes, and those or the settings have changed since."""
    if not (anatomy.models() and picked_nodes() and state.value("builtFrom")):
        return False
    try:
        return state.value("builtFrom") != build_digest()
    except InputError:  # A segment has been emptied.
        return True


def require_up_to_date() -> None:
    """Refuse a model that would show shapes which the user has since changed or moved."""
    if is_outdated():
        raise InputError("The anatomy or its settings have changed. Build the catalog again in Shape Catalog.")
    anatomy.anatomy()


def forget() -> None:
    _shape_digest.cache_clear()


def _candidates() -> dict[str, _Candidate]:
    """Segments, then models, by a name that is made unique."""
    found = []
    if (node := state.node("segmentation")) is not None:
        segmentation, roles = node.GetSegmentation(), state.value("segmentRoles")
        for segment_id in segmentation.GetSegmentIDs():
            name = segmentation.GetSegment(segment_id).GetName()
            found.append((name, _Candidate(node, segment_id, roles.get(segment_id, ""))))
    model_roles = {model: role for role in ROLES for model in state.nodes(f"{role}Models")}
    for model in slicer.util.getNodesByClass("vtkMRMLModelNode"):
        if not (model.GetHideFromEditors() or state.is_output(model) or model.IsA("vtkMRMLFiberBundleNode")):
            found.append((model.GetName(), _Candidate(model, "", model_roles.get(model, ""))))
    candidates: dict[str, _Candidate] = {}
    for name, candidate in found:
        base = (name or "").strip() or "unnamed"
        names = (base, *(f"{base} {number}" for number in range(2, len(found) + 2)))
        candidates[next(each for each in names if each not in candidates)] = candidate
    return candidates


def _shape(candidate: _Candidate) -> Shape:
    if candidate.segment_id:
        return coordinates.segment_shape(candidate.node, candidate.segment_id)
    return coordinates.model_mesh(candidate.node, candidate.node.GetMesh())


def _edited(candidate: _Candidate) -> tuple[int, ...]:
    """When a shape and the transforms above it last changed."""
    node, segment_id, _ = candidate
    if segment_id:
        segmentation = node.GetSegmentation()
        data = segmentation.GetSegment(segment_id).GetRepresentation(segmentation.GetSourceRepresentationName())
    else:
        data = node.GetMesh()
    return data.GetMTime() if data else 0, *coordinates.parents_edited(node)


@lru_cache(maxsize=256)
def _shape_digest(candidate: _Candidate, edited: tuple[int, ...]) -> str:
    shape = _shape(candidate)
    if isinstance(shape, Volume):
        return state.digest(shape.values, shape.index_to_ct)
    return state.digest(shape.vertices_mm, shape.faces)


def _points(role: str) -> np.ndarray:
    node = state.node(role)
    return np.zeros((0, 3)) if node is None else coordinates.control_points(node)
