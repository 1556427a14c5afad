"""What the three modules keep in the scene: values and node references on one parameter node.

Nothing else holds state that matters, so a saved scene resumes where it was.
"""

import json
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import slicer

from prereglib.errors import InputError

Node = Any
"""An MRML node. Slicer publishes no types for them."""

VERSION = "1"
"""Of all that the extension keeps in a scene."""
SHOWS = "PreReg.Shows"
"""The attribute that says what a node was last filled from, so that it is filled only when that changes."""
_DEFAULTS: dict[str, Any] = {
    "settings": {},
    "segmentRoles": {},
    "importedCatalogs": {},
    "builtFrom": "",
    "weights": {},
    "source": {},
    "frame": 0,
    "placements": {},
}
_NAME = "PreRegExtension"
_OUTPUT, _VERSION = "PreReg.Output", "PreReg.Version"


def parameter_node() -> Node:
    found = slicer.mrmlScene.GetNodeByID(f"vtkMRMLScriptedModuleNode{_NAME}")
    if found is None:
        found = slicer.vtkMRMLScriptedModuleNode()
        found.SetSingletonTag(_NAME)
        found.SetName(_NAME)
        found = slicer.mrmlScene.AddNode(found)
    if found.GetAttribute(_VERSION) is None:  # Closing the scene blanks a singleton.
        found.SetAttribute(_VERSION, VERSION)
    return found


def require_version() -> None:
    if parameter_node().GetAttribute(_VERSION) != VERSION:
        raise InputError("This scene was saved by a newer PreRegExtension. Update the extension to read it.")


def value(name: str) -> Any:
    require_version()
    return json.loads(parameter_node().GetParameter(name) or json.dumps(_DEFAULTS[name]))


def set_value(name: str, content: object) -> None:
    parameter_node().SetParameter(name, json.dumps(content))


def node(role: str) -> Node:
    """The node that has a role, or None. A role may be numbered, as `pose0` is for the first organ."""
    return parameter_node().GetNodeReference(role)


def nodes(role: str) -> list[Node]:
    holder = parameter_node()
    found = (holder.GetNthNodeReference(role, index) for index in range(holder.GetNumberOfNodeReferences(role)))
    return [each for each in found if each is not None]


def set_nodes(role: str, referenced: Iterable[Node | None]) -> None:
    holder, ids = parameter_node(), [each.GetID() for each in referenced if each is not None]
    with slicer.util.NodeModify(holder):
        holder.RemoveNodeReferenceIDs(role)
        for node_id in ids:
            holder.AddNodeReferenceID(role, node_id)


def add_node(role: str, added: Node) -> None:
    parameter_node().AddNodeReferenceID(role, added.GetID())


def new_node(class_name: str, name: str, *, hidden: bool = False, saved: bool = True) -> Node:
    """Add a node to the scene. One that is `hidden` stays out of selectors and the Data module."""
    made = getattr(slicer, class_name)()
    made.SetName(name)
    made.SetHideFromEditors(hidden)
    made.SetSaveWithScene(saved)
    return slicer.mrmlScene.AddNode(made)


def output(role: str, class_name: str, name: str, *, hidden: bool = False, saved: bool = True) -> Node:
    """The node that we fill for a role. It is made again if the user has deleted it."""
    found = node(role)
    if found is None:
        found = new_node(class_name, name, hidden=hidden, saved=saved)
        set_nodes(role, [found])
    if found.GetAttribute(_OUTPUT) != role:  # A sequence's browser overwrites its proxies' attributes.
        found.SetAttribute(_OUTPUT, role)
    return found


def needs_filling(node: Node, source: str) -> bool:
    """Whether a node shows something other than `source`, which it is from now on taken to show."""
    stale = node.GetAttribute(SHOWS) != source
    if stale:
        node.SetAttribute(SHOWS, source)
    return stale


def is_output(candidate: Node) -> bool:
    return candidate.GetAttribute(_OUTPUT) is not None


def outputs() -> list[tuple[str, Node]]:
    """Every node in the scene that we made for a role, with that role."""
    return [(each.GetAttribute(_OUTPUT), each) for each in slicer.mrmlScene.GetNodes() if is_output(each)]


def remove(*removed: Node | None) -> None:
    """Take nodes out of the scene, with their display and storage nodes."""
    for each in removed:
        if each is not None and slicer.mrmlScene.IsNodePresent(each):
            helpers = [
                each.GetNthNodeReference(role, index)
                for role in ("display", "storage")
                for index in range(each.GetNumberOfNodeReferences(role))
            ]
            slicer.mrmlScene.RemoveNode(each)
            remove(*helpers)


def reset() -> None:
    """Forget every value and reference, and remove what we made."""
    remove(*(each for _, each in outputs()), *nodes("marks"), *nodes("caseNodes"))
    parameter_node().UnsetAllParameters()
    parameter_node().RemoveNodeReferenceIDs(None)
    parameter_node().SetAttribute(_VERSION, VERSION)


@contextmanager
def changing() -> Iterator[None]:
    """Hold back the parameter node's events, then send one, so that panels never see half a change."""
    with slicer.util.NodeModify(parameter_node()):
        parameter_node().Modified()
        yield


def digest(*parts: object) -> str:
    """A checksum of JSON values and arrays, to notice that an input has changed."""

    def summary(array: np.ndarray) -> tuple:
        # Saving a scene changes last digits. The odd offset keeps round numbers away from the edges of the steps.
        values = np.floor(1e4 * array.astype(float) + 1 / np.pi) if array.dtype.kind == "f" else array
        return array.shape, zlib.crc32(np.ascontiguousarray(values).data)

    return f"{zlib.crc32(json.dumps(parts, default=summary, sort_keys=True).encode()):08x}"
