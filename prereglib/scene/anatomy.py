"""The anatomy that the user picked and marked, and the organ models built from it."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import slicer

from prereglib.catalog.anatomy import Anatomy, attach_marks
from prereglib.catalog.model import OrganModel
from prereglib.catalog.settings import CatalogSettings
from prereglib.errors import InputError
from prereglib.io.model_file import models_from_arrays, models_to_arrays
from prereglib.scene import coordinates, state
from prereglib.scene.state import Node
from prereglib.scene.stored import Stored

ROLES = ("organ", "structure")
CURVE_LABEL = "PreReg.Curve"
"""The attribute that labels a curve other than the ridge and the ligament."""

model_file = Stored("organData", "Organ model", models_to_arrays, models_from_arrays)


class Part(NamedTuple):
    name: str
    role: str
    """`organ`, `structure`, or empty if it is left out."""


class _Candidate(NamedTuple):
    node: Node
    segment_id: str
    """Empty for a model node."""
    role: str


def models() -> dict[str, OrganModel]:
    content = model_file.get()
    return {} if content is None else content.organs


def organ_name(organ: str | None = None) -> str:
    """The organ that is named, else the one chosen in the panels, else the first."""
    built = models()
    if not built:
        raise InputError("Build or load an organ model in ShapeCatalog.")
    if organ and organ not in built:
        raise InputError(f"There is no organ {organ}. The model has {', '.join(built)}.")
    return organ or (chosen if (chosen := state.value("organ")) in built else next(iter(built)))


def parts() -> list[Part]:
    return [Part(name, candidate.role) for name, candidate in _candidates().items()]


def set_role(name: str, role: str) -> None:
    candidates = _candidates()
    if name not in candidates:
        raise InputError(f"There is no segment or model named {name}. There are: {', '.join(candidates) or 'none'}.")
    if role not in (*ROLES, ""):
        raise InputError(f"The role {role!r} is not organ, structure or empty.")
    node, segment_id, _ = candidates[name]
    if segment_id:
        state.set_value("segmentRoles", state.value("segmentRoles") | {segment_id: role})
        return
    for each in ROLES:
        others = [other for other in state.nodes(f"{each}Models") if other is not node]
        state.set_nodes(f"{each}Models", [*others, node if each == role else None])


def picked_nodes() -> list[Node]:
    return [candidate.node for candidate in _candidates().values() if candidate.role]


def build_arguments() -> dict[str, Any]:
    """What `build_organs` takes."""
    picked = {name: candidate for name, candidate in _candidates().items() if candidate.role}
    return {
        "shapes": {name: _shape(candidate) for name, candidate in picked.items()},
        "organs": [name for name, candidate in picked.items() if candidate.role == "organ"],
        "settings": state.checked(CatalogSettings, state.value("catalog")),
        "preset": state.value("preset"),
        "seed": state.value("seed"),
        "side": state.value("side") or None,
        "landmarks_mm": _points("landmarks"),
        "held_mm": _points("held"),
        "follows": state.value("follows"),
    }


def build_digest() -> str:
    """Changes with the picked shapes and the settings, and survives saving the scene."""
    picked = [(name, c.role, _shape_digest(c, _edited(c))) for name, c in _candidates().items() if c.role]
    settings = [state.value(name) for name in ("catalog", "preset", "seed", "side", "follows")]
    return state.digest(picked, settings, _points("held"))


def is_outdated() -> bool:
    """Whether the model was built from the scene's shapes, and those or the settings have changed since."""
    if not (models() and picked_nodes() and state.value("builtFrom")):
        return False
    try:
        return state.value("builtFrom") != build_digest()
    except InputError:  # A segment has been emptied.
        return True


def landmarks() -> dict[str, np.ndarray]:
    return coordinates.named_points(state.node("landmarks"))


def curve_nodes() -> list[tuple[str, Node]]:
    """Each curve on the CT that has a length, with its label."""
    labelled = [(role, node) for role in ("ridge", "ligament") for node in state.nodes(role)]
    labelled += [(node.GetAttribute(CURVE_LABEL), node) for node in state.nodes("curves")]
    return [(label, node) for label, node in labelled if node.GetNumberOfDefinedControlPoints() > 1]


def marked_points() -> tuple[dict[str, np.ndarray], dict[str, np.ndarray], list[tuple[str, np.ndarray]]]:
    """The landmarks, targets and curves."""
    curves = [(label, coordinates.curve_points(node)) for label, node in curve_nodes()]
    return landmarks(), coordinates.named_points(state.node("targets")), curves


_attached: dict[str, Anatomy] = {}


def anatomy() -> Anatomy:
    """The organ models with the points and curves as they now lie."""
    organ_name()
    content, marked, follows = model_file.get(), marked_points(), state.value("follows")
    assert content is not None
    key = state.digest(model_file.digest, [list(points) for points in marked[:2]], marked, follows)
    if key not in _attached:
        _attached.clear()
        _attached[key] = attach_marks(content.organs, *marked, content.notes, follows)
    return _attached[key]


def up_to_date() -> Anatomy:
    """`anatomy`, unless the model would show shapes that the user has since changed or moved."""
    if is_outdated():
        raise InputError("The anatomy or its settings have changed. Build the catalog again in ShapeCatalog.")
    return anatomy()


def forget() -> None:
    _attached.clear()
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


def _shape(candidate: _Candidate) -> Any:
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
    return state.digest([value for value in vars(_shape(candidate)).values() if isinstance(value, np.ndarray)][:2])


def _points(role: str) -> np.ndarray:
    node = state.node(role)
    return np.zeros((0, 3)) if node is None else coordinates.control_points(node)
