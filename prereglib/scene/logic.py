"""What the logics of all three modules share."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import slicer

from prereglib.errors import InputError
from prereglib.scene import anatomy, cases, display, inputs, observers, organs, results, source, state, watching
from prereglib.scene.jobs import Job, Task, runner
from prereglib.scene.organs import OrganNodes
from prereglib.scene.state import Node
from prereglib.workflow.job import Job as LibraryJob
from prereglib.workflow.worker_inputs import SceneInputs

Check = Callable[[], object]
"""Raises `InputError` with what the user has yet to do."""

SCENE_NOTICE = (
    "A saved scene is not anonymous: it keeps node names, the video's path and any DICOM details. To share a "
    "result, export it."
)
_DRAWN = ("overlay", "opacity", "marginMm", "showUncertainty", "depthShading", "toolsInFront", "hidden", "preview")


def idle() -> None:
    if runner.busy:
        raise InputError("Wait for the work under way, or cancel it.")


def _saveable() -> None:
    if (footage := source.footage()) is None:
        return
    if footage.kind == "live":
        raise InputError("A live source cannot be saved as a case. Record it as a sequence first.")
    inputs.require_calibration()
    source.require_files()


class Logic:
    """Keeps nothing of its own: settings and references are on the parameter nodes, so all instances agree.

    A long call waits for the worker and returns its value. With `wait=False` it returns a `Job` to poll instead.
    """

    module: ClassVar[str]
    needs: ClassVar[dict[str, tuple[Check, ...]]] = {
        "openCase": (idle,),
        "openDemo": (idle,),
        "saveCase": (idle, anatomy.up_to_date, _saveable),
    }
    """What each action needs, in the order in which the user is told."""

    def __init__(self) -> None:
        watching.start()

    def getParameterNode(self) -> Node:
        return state.parameter_node(self.module)

    def node(self, role: str) -> Node | None:
        return state.node(role)

    def nodes(self, role: str) -> list[Node]:
        return state.nodes(role)

    def setNode(self, role: str, node: Node | None) -> None:
        self.setNodes(role, [node])

    def setNodes(self, role: str, nodes: Iterable[Node | None]) -> None:
        listed = [node for node in nodes if node is not None]
        if listed != state.nodes(role):
            with state.changing():
                if role == "segmentation":
                    state.set_value("segmentRoles", {})
                state.set_nodes(role, listed)
                watching.refresh()

    def value(self, name: str) -> Any:
        return state.value(name)

    def setValue(self, name: str, value: object) -> None:
        if value == state.value(name):
            return
        with state.changing(), observers.quietly():
            state.set_value(name, value)
            if name in _DRAWN:
                display.draw()
            elif name in ("organ", "eye", "landmark"):
                watching.show()
            if name == "organ":
                organs.plot_variance()

    def waitingFor(self, action: str) -> str:
        """What must be done before an action can run. Empty if it is ready."""
        try:
            self._require(action)
        except InputError as error:
            return str(error)
        return ""

    @property
    def job(self) -> Job | None:
        """The one under way, or else the last."""
        return runner.job

    def setWorkerPython(self, python: str | None, environment: Mapping[str, str] | None = None) -> None:
        """Run long work in another Python, which needs the library's dependencies. None is Slicer's own."""
        runner.use_python(python, environment)

    def shutdown(self) -> None:
        """End the worker. The next long call starts another."""
        runner.shutdown()

    def organs(self) -> list[str]:
        return list(anatomy.models())

    def structures(self) -> list[str]:
        """The organs and all that moves with them."""
        return inputs.structures()

    def organNodes(self, organ: str | None = None) -> OrganNodes:
        with observers.quietly():
            return organs.organ_nodes(anatomy.organ_name(organ))

    def notes(self) -> list[str]:
        """What the user should know about the anatomy, the pictures and the result."""
        notes: list[str] = []
        with suppress(InputError):  # `waitingFor` tells of these.
            notes += content.notes if (content := anatomy.model_file.get()) else []
            notes += result.notes if (result := display.shown().result or results.main()) else []
            if (footage := source.footage()) is not None:
                if len(source.eyes()) < len(footage.eyes):
                    notes.append("The calibration is for one eye, so the right eye is not used.")
                notes += source.recording().notes
        return list(dict.fromkeys(notes))

    def openCase(self, path: str | Path, wait: bool = True) -> Any:
        """Replace the extension's inputs and results with a case file's, building its organ model if need be."""
        self._require("openCase")
        task = Task("worker_cases:open_case", {"path": absolute(path)}, {"done": cases.put_case})
        return runner.start("openCase", task, wait)

    def openDemo(self, folder: str | Path | None = None, wait: bool = True, **phantom: Any) -> Any:
        """Generate the phantom as a case and open it. `phantom` are fields of `PhantomSettings`."""
        self._require("openDemo")
        arguments = {"folder": folder and absolute(folder), "settings": phantom}
        return runner.start("openDemo", Task("worker_cases:open_demo", arguments, {"done": cases.put_case}), wait)

    def saveCase(self, folder: str | Path, wait: bool = True) -> Any:
        """Write the scene's inputs as a case that `prereg run` repeats. Returns the path of its case.toml."""
        self._require("saveCase")
        arguments = {"folder": absolute(folder), "follows": state.value("follows"), "output": inputs.output_settings()}
        if source.footage() is None:
            job = LibraryJob(anatomy.anatomy(), registration=inputs.registration_settings())
            return runner.start("saveCase", Task("worker_cases:write_case", arguments | {"inputs": job}), wait)
        return self._start("saveCase", "worker_cases:write_case", arguments, wait)

    def showViews(self) -> None:
        """Put the eyes in their slice views, and the deformed CT in the usual three."""
        for eye in source.EYES:
            display.fit_view(eye)
        for tag in ("Red", "Green", "Yellow"):
            layers = slicer.mrmlScene.GetSingletonNode(tag, "vtkMRMLSliceCompositeNode")
            if layers is not None and (ct := state.node("deformedCT")) is not None:
                layers.SetBackgroundVolumeID(ct.GetID())
        for role in ("segmentation", "landmarks", "targets", "held", "ridge", "ligament"):
            for node in state.nodes(role):
                if node.GetDisplayNode() is not None:
                    organs.keep_from_pictures(node.GetDisplayNode())

    def showPlot(self, role: str) -> None:
        """Put `variancePlot`, `lossPlot` or `statusPlot` in the plot views."""
        chart = state.node(role)
        for view in slicer.util.getNodesByClass("vtkMRMLPlotViewNode"):
            view.SetPlotChartNodeID(chart and chart.GetID())

    def _require(self, action: str) -> None:
        for check in self.needs.get(action, ()):
            check()

    def _start(
        self,
        action: str,
        function: str,
        arguments: Mapping[str, Any],
        wait: bool,
        done: Callable | None = None,
        gathered: SceneInputs | None = None,
    ) -> Any:
        """Run a task that takes the scene's `inputs`, and may ask for its frames."""
        gathered = gathered or inputs.gather()
        handlers = {"question": inputs.frame_server(gathered)} | ({"done": done} if done else {})
        task = Task(function, {"inputs": gathered, **arguments}, handlers, inputs=inputs.used_nodes())
        return runner.start(action, task, wait)


def absolute(path: str | Path) -> Path:
    """The worker keeps the folder in which it was started, whatever the console's becomes."""
    return Path(path).expanduser().absolute()
