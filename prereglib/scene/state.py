"""What the three modules keep in the scene: settings and node references on their parameter nodes.

Nothing else holds state that matters, so a saved scene resumes where it was.
"""

import json
import string
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import slicer
from pydantic import BaseModel

from prereglib.io.schema import validated

Node = Any
"""An MRML node. Slicer publishes no types for them."""
Settings = TypeVar("Settings", bound=BaseModel)

_SETTINGS: dict[str, dict[str, Any]] = {
    "ShapeCatalog": {
        "preset": "default",
        "seed": 0,
        "side": "",
        "catalog": {},
        "follows": {},
        "organ": "",
        "segmentRoles": {},
        "builtFrom": "",
        "weights": {},
    },
    "ContourRegistration": {
        "source": {},
        "videoLayout": "single",
        "swapEyes": False,
        "frame": 0,
        "eye": "left",
        "landmark": "",
        "placements": {},
        "patchSizePx": 24,
        "rigid": False,
        "viewRangeDeg": 45.0,
        "useStereo": True,
        "checkStereo": True,
        "registration": {},
        "clickModelFolder": "",
        "trainingSteps": 0,
        "overlay": True,
        "opacity": 0.45,
        "marginMm": 0.0,
        "showUncertainty": True,
        "depthShading": True,
        "toolsInFront": True,
        "hidden": [],
    },
    "PreopIntraopSeg": {
        "rigidTracking": False,
        "motionPrior": True,
        "smooth": False,
        "tracking": {},
        "output": {},
        "watch": True,
        "preview": "",
    },
}
_ROLES = {
    "ShapeCatalog": (
        *("segmentation", "ct", "organModels", "structureModels", "landmarks", "targets", "held", "ridge", "ligament"),
        *("curves", "caseNodes", "organData", "model", "deformation", "pose", "cameraPose", "camera", "deformedCT"),
        *("varianceTable", "variancePlot", "variancePlotSeries", "nextLandmark"),
    ),
    "ContourRegistration": (
        *("leftInput", "rightInput", "leftLive", "rightLive", "leftFrame", "rightFrame", "marks", "handle"),
        *("cameraData", "calibrationTable", "calibrationCoverage", "cameraPosesData", "networkData"),
        *("lossTable", "lossPlot", "lossPlotSeries", "registeredData", "registeredFrames", "residualTable"),
        *("targetTable", "evaluationTable"),
    ),
    "PreopIntraopSeg": (
        *("trackedData", "trackedFrames", "statusTable", "statusPlot", "statusPlotSeries", "browser", "poseSequence"),
    ),
}
"""A role may be numbered, as `pose0` is for the first organ."""

_MODULE_OF_SETTING = {name: module for module, settings in _SETTINGS.items() for name in settings}
_MODULE_OF_ROLE = {role: module for module, roles in _ROLES.items() for role in roles}
_OUTPUT = "PreReg.Output"


def parameter_node(module: str) -> Node:
    """The module's singleton, as `ScriptedLoadableModuleLogic` would make it."""
    found = slicer.mrmlScene.GetSingletonNode(module, "vtkMRMLScriptedModuleNode")
    if found is None:
        found = slicer.vtkMRMLScriptedModuleNode()
        found.SetSingletonTag(module)
        found.SetName(module)
        found = slicer.mrmlScene.AddNode(found)
    if found.GetAttribute("ModuleName") != module:  # Closing the scene blanks a singleton.
        found.SetModuleName(module)
        found.SetAttribute("ModuleName", module)
    return found


def value(name: str) -> Any:
    module = _MODULE_OF_SETTING[name]
    return json.loads(parameter_node(module).GetParameter(name) or json.dumps(_SETTINGS[module][name]))


def set_value(name: str, content: object) -> None:
    parameter_node(_MODULE_OF_SETTING[name]).SetParameter(name, json.dumps(content))


def checked(kind: type[Settings], content: Mapping[str, Any], title: str = "Settings") -> Settings:
    """The library's settings from the scene's values."""
    return validated(kind, content, Path(title))


def node(role: str) -> Node:
    """The node that has a role, or None."""
    return _holder(role).GetNodeReference(role)


def nodes(role: str) -> list[Node]:
    holder = _holder(role)
    found = (holder.GetNthNodeReference(role, index) for index in range(holder.GetNumberOfNodeReferences(role)))
    return [each for each in found if each is not None]


def set_nodes(role: str, referenced: Iterable[Node | None]) -> None:
    holder, ids = _holder(role), [each.GetID() for each in referenced if each is not None]
    with slicer.util.NodeModify(holder):
        holder.RemoveNodeReferenceIDs(role)
        for node_id in ids:
            holder.AddNodeReferenceID(role, node_id)


def add_node(role: str, added: Node) -> None:
    _holder(role).AddNodeReferenceID(role, added.GetID())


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
    """Forget every setting and reference, and remove what we made."""
    remove(*(each for _, each in outputs()), *nodes("marks"), *nodes("caseNodes"))
    for module, roles in _ROLES.items():
        parameter_node(module).UnsetAllParameters()
        for role in roles:
            set_nodes(role, [])


@contextmanager
def changing() -> Iterator[None]:
    """Hold back the parameter nodes' events, then send one from each, so that panels never see half a change."""
    with ExitStack() as stack:
        for module in _SETTINGS:
            stack.enter_context(slicer.util.NodeModify(parameter_node(module)))
            parameter_node(module).Modified()
        yield


def digest(*parts: object) -> str:
    """A checksum of JSON values and arrays, to notice that an input has changed."""

    def summary(array: np.ndarray) -> tuple:
        # Saving a scene changes last digits. The odd offset keeps round numbers away from the edges of the steps.
        values = np.floor(1e4 * array.astype(float) + 1 / np.pi) if array.dtype.kind == "f" else array
        return array.shape, zlib.crc32(np.ascontiguousarray(values).data)

    return f"{zlib.crc32(json.dumps(parts, default=summary, sort_keys=True).encode()):08x}"


def _holder(role: str) -> Node:
    return parameter_node(_MODULE_OF_ROLE[role.rstrip(string.digits)])
