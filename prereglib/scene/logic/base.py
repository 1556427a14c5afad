"""The calls on nodes, settings and the worker, which all three logics have."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import prereglib
from prereglib.errors import InputError
from prereglib.scene import (
    anatomy,
    ct_marks,
    display,
    frames,
    lifetime,
    observers,
    organs,
    results,
    settings,
    source,
    state,
    views,
    watching,
)
from prereglib.scene.jobs import Job, Task, runner
from prereglib.scene.logic.calls import File, idle, needs, require
from prereglib.scene.names import require_among
from prereglib.scene.organs import OrganNodes
from prereglib.scene.state import Node

_INPUT_CLASSES = {
    "segmentation": "vtkMRMLSegmentationNode",
    "ct": "vtkMRMLScalarVolumeNode",
    **dict.fromkeys(("landmarks", "targets", "held"), "vtkMRMLMarkupsFiducialNode"),
    **dict.fromkeys(("ridge", "ligament"), "vtkMRMLMarkupsNode"),
}
_OTHER_ROLES = (
    *("leftFrame", "rightFrame", "deformedCT", "camera", "browser", "marks", "handle", "nextLandmark"),
    *("varianceTable", "calibrationTable", "lossTable", "residualTable", "targetTable", "statusTable"),
    *("evaluationTable", "variancePlot", "lossPlot", "statusPlot", "calibrationCoverage"),
)


class BaseLogic:
    """Keeps nothing of its own: settings and references are in the scene, so all instances agree.

    A long call waits for the worker and returns its value. With `wait=False` it returns a `Job` to poll instead.
    """

    def __init__(self) -> None:
        lifetime.start()

    def getParameterNode(self) -> Node:
        """The three modules share it."""
        return state.parameter_node()

    def node(self, role: str) -> Node | None:
        return next(iter(self.nodes(role)), None)

    def nodes(self, role: str) -> list[Node]:
        require_among(role, "role", [*_INPUT_CLASSES, *_OTHER_ROLES])
        return state.nodes(role)

    def setNode(self, role: str, node: Node | None) -> None:
        self.setNodes(role, [node])

    def setNodes(self, role: str, nodes: Iterable[Node | None]) -> None:
        require_among(role, "input", _INPUT_CLASSES)
        listed, class_name = [node for node in nodes if node is not None], _INPUT_CLASSES[role]
        if not all(hasattr(node, "GetScene") and node.IsA(class_name) and node.GetScene() for node in listed):
            raise InputError(f"The role {role} takes a {class_name} of the scene.")
        if len(listed) > 1 and role not in ("ridge", "ligament"):
            raise InputError(f"The role {role} takes one node.")
        if listed != state.nodes(role):
            with watching.editing():
                if role == "segmentation":
                    state.set_value("segmentRoles", {})
                for node in listed:
                    ct_marks.straighten(node)
                state.set_nodes(role, listed)

    def value(self, name: str) -> Any:
        return settings.value(name)

    def setValue(self, name: str, value: Any) -> None:
        _require_known_names(name, value)
        before = settings.get(), display.style()
        with state.changing(), observers.quietly():
            settings.change(**{name: value})
            if settings.get() == before[0]:
                return
            if name in ("organ", "eye", "landmark"):
                watching.show()
            elif name in ("overlay", "preview") or display.style() != before[1]:
                display.draw()
            if name == "organ":
                organs.plot_variance()

    def waitingFor(self, call: str) -> str:
        """What must be done before a call, given by its name, can run. Empty if it is ready."""
        checked = getattr(self, call)
        try:
            require(checked)
        except InputError as error:
            return str(error)
        return ""

    def organs(self) -> list[str]:
        return list(anatomy.models())

    def structures(self) -> list[str]:
        """The organs and all that moves with them."""
        return anatomy.structures()

    def organNodes(self, organ: str | None = None) -> OrganNodes:
        with observers.quietly():
            return organs.organ_nodes(anatomy.organ_name(organ))

    def source(self) -> str:
        """`video`, `stills`, `sequence`, `live`, or empty."""
        return footage.kind if (footage := source.footage()) else ""

    def notes(self) -> list[str]:
        """What the user should know about the anatomy, the pictures and the result."""
        notes: list[str] = []
        with suppress(InputError):  # `waitingFor` tells of these.
            notes += content.notes if (content := anatomy.model_file.get()) else []
            notes += organs.ct_doubts()
            notes += result.notes if (result := display.shown().result or results.main()) else []
            if (footage := source.footage()) is not None:
                if len(source.eyes()) < len(footage.eyes):
                    notes.append("The calibration is for one eye, so the right eye is not used.")
                notes += frames.recording().notes
        return list(dict.fromkeys(notes))

    def showViews(self) -> None:
        """Put the eyes in their slice views, and the deformed CT in the usual three."""
        views.arrange()

    def showPlot(self, role: str) -> None:
        """Put `variancePlot`, `lossPlot` or `statusPlot` in the plot views."""
        views.show_plot(self.node(role))

    @property
    def job(self) -> Job | None:
        """The one under way, or else the last."""
        return runner.job

    def setWorkerPython(self, python: File | None, environment: Mapping[str, str] | None = None) -> None:
        """Run long work in another Python, which needs the library's dependencies. None is Slicer's own."""
        runner.use_python(str(python) if python else None, environment)

    def warmUp(self) -> None:
        """Start the worker and have it import the methods, so that the first registration is as quick as the next."""
        runner.warm_up()

    def shutdown(self) -> None:
        """End the worker. The next long call starts another."""
        runner.shutdown()

    @needs(idle)
    def runLibrary(self, name: str, *arguments: object, wait: bool = True, **options: object) -> Any:
        """Call a function of `prereglib`, such as `run_batch` or `check_case`, in the worker."""
        require_among(name, "function", [each for each in prereglib.__all__ if each.islower()])
        given = {"name": name, "arguments": arguments, "options": options, "folder": Path.cwd()}
        return runner.start("runLibrary", Task("library:call", given), wait)


def _require_known_names(setting: str, value: Any) -> None:
    """For the settings that name parts of the scene, since a misspelt one would pass for no choice."""
    known = {
        "organ": anatomy.models,
        "eye": source.eyes,
        "landmark": anatomy.landmarks,
        "preview": anatomy.patch_labels,
    }
    if setting in known and value:
        require_among(value, setting, known[setting]())
    if setting in ("hidden", "colours"):
        for name in settings.checked(settings.Settings, {setting: value}).model_dump()[setting]:
            require_among(name, "structure", [*anatomy.structures(), *settings.value(setting)])
