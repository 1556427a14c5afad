"""The calls that read, evaluate and export a result."""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from prereglib.catalog.volume import Volume
from prereglib.errors import InputError
from prereglib.io.results import Result, Target
from prereglib.scene import anatomy, coordinates, display, inputs, results, settings, state, tables, videos
from prereglib.scene.jobs import runner
from prereglib.scene.logic.calls import File, absolute, idle, needs, optional
from prereglib.scene.logic.marks import MarkLogic
from prereglib.workflow.export_kinds import EXPORT_KINDS

if TYPE_CHECKING:
    from prereglib.review.evaluation import Evaluation

_evaluated: dict[str, "Evaluation"] = {}
"""The last evaluation, by its result's key."""


class ResultLogic(MarkLogic):
    def result(self) -> Result | None:
        """The library's result: the tracked one if there is one, else the registered."""
        return results.main()

    def targets(self, frame: int | None = None) -> dict[str, Target]:
        """Each target in the left camera's frame, by default in the frame shown. Empty if it has no result."""
        if frame is None:
            return display.shown().targets
        kept = results.of_frame(frame)
        return results.targets(result, frame) if kept and (result := kept.get()) else {}

    def status(self, organ: str | None = None) -> str:
        """`good`, `doubtful` or `lost` in the frame shown, or empty if it has no result."""
        fits = display.shown().fits
        return fits[anatomy.organ_name(organ)].status if fits and anatomy.organ_name(organ) in fits else ""

    def describeFrame(self) -> str:
        """A line for each organ in the frame shown, and for each structure in it."""
        now, lines = display.shown(), []
        for organ, fit in now.fits.items():
            lines.append(f"{organ}: {'placed by hand, not registered' if organ in now.placed else fit.status}.")
            for name in now.models[organ].structures if fit.status != "lost" and organ not in now.placed else ():
                where = _describe_depth(now.depths_mm.get(name))
                lines.append(f"{name}: {where}, within {now.radius95_mm[name]:.1f} mm (95%).")
        return "\n".join(lines)

    @needs(idle, results.required, videos.require_files)
    def evaluate(self, truthFolder: File | None = None, wait: bool = True) -> Any:
        """Measure the result against a folder of truth, or else by leaving out each landmark. Returns a summary."""
        arguments = {"result": results.required(), "truth": optional(truthFolder)}
        task = inputs.task(inputs.gather(), "results:evaluate", arguments, done=_keep_evaluation)
        return runner.start("evaluate", task, wait)

    def evaluation(self) -> "Evaluation | None":
        """The library's `Evaluation` of the present result, if `evaluate` has made one."""
        return _evaluated.get(results.key()) if state.node("evaluationTable") else None

    @needs(idle, results.required)
    def writeReport(self, path: File, wait: bool = True) -> Any:
        """One HTML page, with the evaluation if this result has been evaluated."""
        arguments = {"result": results.required(), "path": absolute(path), "evaluation": self.evaluation()}
        return runner.start("writeReport", inputs.task(inputs.gather(), "results:write_report", arguments), wait)

    def exportKinds(self) -> dict[str, str]:
        """What `export` writes. The scene has `exportScene`."""
        return {kind: text for kind, text in EXPORT_KINDS.items() if kind != "scene"}

    @needs(idle, results.required)
    def export(
        self, folder: File, kinds: Collection[str], frames: Collection[int] | None = None, wait: bool = True
    ) -> Any:
        """Write some of `exportKinds` as `prereg export` does, with the overlay as it is displayed."""
        kinds = [kinds] if isinstance(kinds, str) else list(kinds)
        if not kinds or set(kinds) - self.exportKinds().keys():
            raise InputError(f"Choose what to export from {', '.join(self.exportKinds())}.")
        if "overlay" in kinds:
            if self.source() == "live":
                raise InputError("A live source's frames are not kept, so there is no overlay to export.")
            videos.require_files()
        arguments = {
            "result": results.required(),
            "folder": absolute(folder),
            "kinds": kinds,
            "frames": None if frames is None else list(frames),
            "ct": _ct() if "ct" in kinds else None,
            "style": display.style(),
        }
        return runner.start("export", inputs.task(inputs.gather(), "results:export", arguments), wait)

    @needs(idle, results.required)
    def exportScene(self, path: File, withCT: bool = False) -> Path:
        """Write the result as a bundle (.mrb) that has no node names, paths or DICOM details of this scene."""
        from prereglib.scene.bundle import write_scene

        write_scene(absolute(path), results.required(), ct=_ct() if withCT else None)
        return absolute(path)

    @needs(idle, results.required)
    def saveResults(self, folder: File, wait: bool = True) -> Any:
        """Write the folder that `prereg run` does."""
        arguments = {"result": results.required(), "folder": absolute(folder), "output": settings.get().output}
        return runner.start("saveResults", inputs.task(inputs.gather(), "results:write_results", arguments), wait)


def _describe_depth(depth_mm: float | None) -> str:
    if depth_mm is None:
        return "out of view"
    return f"{depth_mm:.1f} mm under the visible surface" if round(depth_mm, 1) else "at the visible surface"


def _ct() -> Volume:
    # That node has the CT's parent transforms applied, and ours only above it.
    if (node := state.node("deformedCT")) is None:
        raise InputError("Choose the CT in Shape Catalog, to export it.")
    return coordinates.read_volume(node)


def _keep_evaluation(evaluation: "Evaluation") -> str:
    _evaluated.clear()
    _evaluated[results.key()] = evaluation
    table = tables.set_rows("evaluationTable", "Evaluation", ("Measure", "Of", "Value"), evaluation.table())
    table.SetAttribute(state.SHOWS, results.key())
    return evaluation.summary()
