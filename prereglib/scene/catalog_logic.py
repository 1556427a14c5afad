"""The logic of ShapeCatalog: from segments or models to an organ model."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from prereglib.catalog.model import Catalog
from prereglib.errors import InputError
from prereglib.io.model_file import ModelFile, read_models, write_models
from prereglib.scene import anatomy, cases, display, organs, state, watching
from prereglib.scene.anatomy import Part
from prereglib.scene.jobs import Task, runner
from prereglib.scene.logic import Logic, absolute, idle
from prereglib.scene.state import Node


def _picked() -> None:
    parts = anatomy.parts()
    if not parts:
        raise InputError("Choose a segmentation, or load models.")
    if not any(part.role == "organ" for part in parts):
        raise InputError("Pick the organ.")


class ShapeCatalogLogic(Logic):
    module = "ShapeCatalog"
    needs = Logic.needs | {
        "buildCatalog": (idle, _picked),
        "loadModel": (idle,),
        "saveModel": (anatomy.organ_name,),
        "showShape": (anatomy.organ_name,),
    }

    def candidates(self) -> list[Part]:
        """The segments of the `segmentation`, then the scene's models, each with its role."""
        return anatomy.parts()

    def setRole(self, name: str, role: str) -> None:
        """Make a candidate an `organ`, a `structure` that moves with one, or with "" neither."""
        with state.changing():
            anatomy.set_role(name, role)

    def pick(self, organ: str | Sequence[str], structures: Sequence[str] = (), segmentation: Node = None) -> None:
        """Say, by name, which segments or models are organs and which lie in them. All others are left out."""
        with state.changing():
            if segmentation is not None:
                self.setNode("segmentation", segmentation)
            roles = {part.name: "" for part in anatomy.parts()}
            for names, role in ((structures, "structure"), (organ, "organ")):
                roles |= dict.fromkeys([names] if isinstance(names, str) else names, role)
            for name in roles.keys() - {part.name for part in anatomy.parts()}:
                anatomy.set_role(name, roles[name])  # It is refused before anything changes.
            for name, role in roles.items():
                anatomy.set_role(name, role)

    def markups(self, role: str, new: bool = False) -> Node:
        """The node for `landmarks`, `targets`, `held`, `ridge` or `ligament`. `new` starts another curve."""
        nodes = state.nodes(role)
        if nodes and not (new and role in ("ridge", "ligament") and nodes[-1].GetNumberOfDefinedControlPoints()):
            return nodes[-1]
        with state.changing():
            node = cases.new_markups(role)
        watching.observe_nodes()
        return node

    def buildCatalog(self, wait: bool = True) -> Any:
        """Simulate the picked organs' deformations and take their modes."""
        self._require("buildCatalog")
        arguments, digest = anatomy.build_arguments(), anatomy.build_digest()
        handlers = {"done": lambda content: self._adopt(content, digest)}
        task = Task("worker_tasks:build_catalog", arguments, handlers, inputs=anatomy.picked_nodes())
        return runner.start("buildCatalog", task, wait)

    def outdated(self) -> bool:
        """Whether the picked shapes or the settings have changed since the catalog was built."""
        return anatomy.is_outdated()

    def shapeLabels(self, organ: str | None = None) -> list[str]:
        """The load behind each of the catalog's shapes."""
        return list(catalog.loads) if (catalog := self._catalog(organ)) else []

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
        """Set every weight to zero."""
        self._try(organ, np.zeros(self.modeCount(organ)))

    def saveModel(self, path: str | Path) -> None:
        self._require("saveModel")
        content = anatomy.model_file.get()
        assert content is not None
        write_models(absolute(path), content.organs, content.notes, content.record)

    def loadModel(self, path: str | Path) -> None:
        self._require("loadModel")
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
