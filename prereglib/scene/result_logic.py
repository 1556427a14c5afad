"""The calls that read, evaluate and export a result, which ContourRegistration and PreopIntraopSeg both offer."""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from prereglib.errors import InputError
from prereglib.io.results import Result, Target
from prereglib.scene import anatomy, coordinates, display, inputs, results, source, state, tables
from prereglib.scene.logic import absolute, idle
from prereglib.scene.picture_logic import PictureLogic
from prereglib.workflow.export_kinds import EXPORT_KINDS

if TYPE_CHECKING:
    from prereglib.review.evaluation import Evaluation

_evaluations: dict[str, "Evaluation"] = {}
"""The last one, by the result that it is of."""


def _result() -> Result:
    if (result := results.main()) is None or not result.frames:
        raise InputError("Register a picture, or track a video.")
    return result


def _result_key() -> str:
    return state.digest(results.subject(), results.registered.basis.serial, results.tracked.basis.serial)


class ResultLogic(PictureLogic):
    needs = (
        PictureLogic.needs
        | dict.fromkeys(("writeReport", "export", "saveResults"), (idle, _result))
        | {"evaluate": (idle, _result, source.require_files)}
    )

    def result(self) -> Result | None:
        """The library's result: the tracked one if there is one, else the registered."""
        return results.main()

    def targets(self, frame: int | None = None) -> dict[str, Target]:
        """Each target in the left camera's frame, by default in the frame shown. Empty if it has no result."""
        if frame is None:
            return display.shown().targets
        kept = results.of_frame(frame)
        return result.frames[frame].targets if kept and (result := kept.get()) else {}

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
                depth_mm = now.depths_mm.get(name)
                where = "out of view" if depth_mm is None else f"{depth_mm:.1f} mm under the visible surface"
                lines.append(f"{name}: {where}, within {now.radius95_mm[name]:.1f} mm (95%).")
        return "\n".join(lines)

    def evaluate(self, truthFolder: str | Path | None = None, wait: bool = True) -> Any:
        """Measure the result against a folder of truth, or else by leaving out each landmark. Returns a summary."""
        self._require("evaluate")
        arguments = {"result": _result(), "truth": absolute(truthFolder) if truthFolder else None}
        return self._start("evaluate", "worker_cases:evaluate", arguments, wait, self._evaluated)

    def writeReport(self, path: str | Path, wait: bool = True) -> Any:
        """One HTML page, with the evaluation if this result has been evaluated."""
        self._require("writeReport")
        arguments = {"result": _result(), "path": absolute(path), "evaluation": _evaluations.get(_result_key())}
        return self._start("writeReport", "worker_cases:write_report", arguments, wait)

    def exportKinds(self) -> dict[str, str]:
        """What `export` writes. Slicer itself saves the scene."""
        return {kind: text for kind, text in EXPORT_KINDS.items() if kind != "scene"}

    def export(
        self, folder: str | Path, kinds: Collection[str], frames: Collection[int] | None = None, wait: bool = True
    ) -> Any:
        """Write some of `exportKinds` as `prereg export` does, with the overlay as it is displayed."""
        self._require("export")
        kinds = [kinds] if isinstance(kinds, str) else list(kinds)
        if not kinds or set(kinds) - self.exportKinds().keys():
            raise InputError(f"Choose what to export from {', '.join(self.exportKinds())}.")
        if "overlay" in kinds:
            if self.source() == "live":
                raise InputError("A live source's frames are not kept, so there is no overlay to export.")
            source.require_files()
        if "ct" in kinds and state.node("ct") is None:
            raise InputError("Choose the CT in ShapeCatalog, to export it deformed.")
        # That node has the CT's parent transforms applied, and ours only above it.
        ct = coordinates.read_volume(state.node("deformedCT")) if "ct" in kinds else None
        arguments = {"result": _result(), "folder": absolute(folder), "kinds": kinds, "ct": ct}
        arguments |= {"frames": None if frames is None else list(frames), "style": display.style()}
        return self._start("export", "worker_cases:export", arguments, wait)

    def saveResults(self, folder: str | Path, wait: bool = True) -> Any:
        """Write the folder that `prereg run` does."""
        self._require("saveResults")
        arguments = {"result": _result(), "folder": absolute(folder), "output": inputs.output_settings()}
        return self._start("saveResults", "worker_cases:write_results", arguments, wait)

    def _evaluated(self, evaluation: "Evaluation") -> str:
        _evaluations.clear()
        _evaluations[_result_key()] = evaluation
        tables.set_rows("evaluationTable", "Evaluation", ("Measure", "Of", "Value"), evaluation.table())
        return evaluation.summary()
