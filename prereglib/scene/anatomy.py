"""The organ models in the scene, with the points and curves that the user marked on the CT."""

import numpy as np

from prereglib.catalog.anatomy import Anatomy, attach_marks
from prereglib.catalog.model import OrganModel
from prereglib.errors import InputError
from prereglib.io.model_file import ModelFile, models_from_arrays, models_to_arrays
from prereglib.registration.annotation import BACKGROUND, SILHOUETTE, TOOL
from prereglib.scene import coordinates, settings, state
from prereglib.scene.names import require_among
from prereglib.scene.state import Node
from prereglib.scene.stored import Stored

CURVE_LABEL = "PreReg.Curve"
"""The attribute that labels a curve other than the ridge and the ligament."""

model_file = Stored("organData", "Organ model", models_to_arrays, models_from_arrays)


def models() -> dict[str, OrganModel]:
    content = model_file.get()
    return {} if content is None else content.organs


def required_file() -> ModelFile:
    if (content := model_file.get()) is None:
        raise InputError("Build or load an organ model in Shape Catalog.")
    return content


def structures() -> list[str]:
    """The organs and all that moves with them."""
    return [name for model in models().values() for name in model.meshes]


def patch_labels() -> list[str]:
    return [*structures(), BACKGROUND, TOOL]


def line_labels() -> list[str]:
    return list(dict.fromkeys([SILHOUETTE, *(label for label, _ in curve_nodes())]))


def organ_name(organ: str | None = None) -> str:
    """The organ that is named, else the one chosen in the panels, else the first."""
    built = required_file().organs
    if organ:
        require_among(organ, "organ", built)
    return organ or (chosen if (chosen := settings.get().organ) in built else next(iter(built)))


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
    content, marked, follows = required_file(), marked_points(), settings.get().follows
    key = state.digest(model_file.digest, [list(points) for points in marked[:2]], marked, follows)
    if key not in _attached:
        _attached.clear()
        _attached[key] = attach_marks(content.organs, *marked, content.notes, follows)
    return _attached[key]


def forget() -> None:
    _attached.clear()
