"""The logic of ShapeCatalog: from segments or models to an organ model."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from prereglib.catalog.model import Catalog
from prereglib.errors import InputError
from prereglib.io.case_anatomy import ImportedCatalog
from prereglib.io.model_file import ModelFile, read_models, write_models
from prereglib.scene import anatomy, ct_marks, display, organs, picking, settings, state, watching
from prereglib.scene.jobs import Task, runner
from prereglib.scene.logic.calls import File, absolute, idle, needs, optional
from prereglib.scene.logic.cases import CaseLogic
from prereglib.scene.names import require_among
from prereglib.scene.picking import Part
from prereglib.scene.state import Node


def _picked() -> None:
    parts = picking.parts()
    if not parts:
        raise InputError("Choose a segmentation, or load models.")
    if not any(part.role == "organ" for part in parts):
        raise InputError("Pick the organ.")


class ShapeCatalogLogic(CaseLogic):
    def candidates(self) -> list[Part]:
        """The segments of the `segmentation`, then the scene's models, each with its role."""
        return picking.parts()

    def setRole(self, name: str, role: str) -> None:
        """Make a candidate an `organ`, a `structure` that moves with one, or with "" neither."""
        with state.changing():
            picking.set_role(name, role)

    def pick(self, organ: str | Sequence[str], structures: Sequence[str] = (), segmentation: Node = None) -> None:
        """Say, by name, which segments or models are organs and which lie in them. All others are left out."""
        with state.changing():
            if segmentation is not None:
                self.setNode("segmentation", segmentation)
            picking.pick({**dict.fromkeys(_listed(structures), "structure"), **dict.fromkeys(_listed(organ), "organ")})

    def importCatalog(
        self, organ: str, shapes: File | Sequence[File] | None, rest: File | None = None, coordinates: str = "LPS"
    ) -> None:
        """Have `buildCatalog` take an organ's shapes from your own simulator, or with None simulate them again."""
        require_among(organ, "picked organ", [part.name for part in picking.parts() if part.role == "organ"])
        require_among(coordinates, "coordinate system", ("LPS", "RAS"))
        given = {"shapes": [absolute(path) for path in _listed(shapes or ())], "rest": optional(rest)}
        with state.changing():
            files = settings.checked(ImportedCatalog, given, "Imported catalog") if shapes else None
            picking.import_catalog(organ, files, coordinates)

    def markups(self, role: str, new: bool = False) -> Node:
        """The node for `landmarks`, `targets`, `held`, `ridge` or `ligament`. `new` starts another curve."""
        require_among(role, "role", ct_marks.ROLES)
        nodes = state.nodes(role)
        if nodes and not (new and role in ("ridge", "ligament") and nodes[-1].GetNumberOfDefinedControlPoints()):
            return nodes[-1]
        with state.changing():
            node = ct_marks.new(role)
        watching.observe_nodes()
        return node

    def newCurve(self, label: str) -> Node:
        """An empty curve on the CT, which lines of the same label on the pictures are fitted to."""
        with watching.editing():
            return ct_marks.new_curve(label)

    @needs(idle, _picked)
    def buildCatalog(self, wait: bool = True) -> Any:
        """Simulate the picked organs' deformations and take their modes."""
        arguments, digest = picking.build_arguments(), picking.build_digest()
        handlers = {"done": lambda content: self._adopt(content, digest)}
        task = Task("preparing:build_catalog", arguments, handlers, inputs=picking.picked_nodes())
        return runner.start("buildCatalog", task, wait)

    def outdated(self) -> bool:
        """Whether the picked shapes or the settings have changed since the catalog was built."""
        return picking.is_outdated()

    def shapeLabels(self, organ: str | None = None) -> list[str]:
        """The load behind each of the catalog's shapes."""
        return list(catalog.loads) if (catalog := self._catalog(organ)) else []

    @needs(anatomy.required_file)
    def showShape(self, index: int, organ: str | None = None) -> None:
        catalog = self._catalog(anatomy.organ_name(organ))
        if catalog is None or not 0 <= index < len(catalog.loads):
            raise InputError(f"There is no shape {index}. The catalog has {len(self.shapeLabels(organ))}.")
        self._try(organ, catalog.weights[index])

    def modeCount(self, organ: str | None = None) -> int:
        return anatomy.models()[anatomy.organ_name(organ)].modes.mode_count if anatomy.models() else 0

    def varianceShares(self, organ: str | None = None) -> np.ndarray:
        return catalog.variance_share if (catalog := self._catalog(organ)) else np.zeros(self.modeCount(organ))

    def weights(self, organ: str | None = None) -> np.ndarray:
        """The weights on display, in standard deviations: those being tried, or else the frame's."""
        name, count = anatomy.organ_name(organ), self.modeCount(organ)
        fit = display.shown().fits.get(name)
        fitted = fit.weights if fit is not None and len(fit.weights) == count else np.zeros(count)
        return np.array(state.value("weights").get(name, fitted))

    def setWeight(self, mode: int, value: float, organ: str | None = None) -> None:
        """Deform the organ and the CT by one mode, counted from 0. No result changes."""
        weights = self.weights(organ)
        if not (0 <= mode < len(weights) and np.isfinite(value)):
            raise InputError(f"Give a mode from 0 to {len(weights) - 1} and a number for its weight.")
        weights[mode] = value
        self._try(organ, weights)

    def resetShape(self, organ: str | None = None) -> None:
        """Show the organ as it was scanned."""
        self._try(organ, np.zeros(self.modeCount(organ)))

    @needs(anatomy.required_file)
    def saveModel(self, path: File) -> None:
        content = anatomy.required_file()
        write_models(absolute(path), content.organs, content.notes, content.record)

    @needs(idle)
    def loadModel(self, path: File) -> None:
        list(self._adopt(read_models(absolute(path)), ""))

    def _catalog(self, organ: str | None) -> Catalog | None:
        return anatomy.models()[anatomy.organ_name(organ)].catalog if anatomy.models() else None

    def _try(self, organ: str | None, weights: np.ndarray) -> None:
        with state.changing():
            state.set_value("weights", state.value("weights") | {anatomy.organ_name(organ): weights.tolist()})
            display.pose_organs()

    def _adopt(self, content: ModelFile, built_from: str) -> Iterator[None]:
        with state.changing():
            anatomy.model_file.set(content)
            state.set_value("builtFrom", built_from)
            state.set_value("weights", {})
            display.forget()
        yield
        watching.refresh()
        organs.plot_variance()


def _listed(given: Any) -> list:
    return [given] if isinstance(given, str | Path) else list(given)
