"""Before surgery: from a segmented CT to an organ model that knows how the organ can deform."""

import math
import sys
from functools import partial
from pathlib import Path
from typing import Any

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModule

# In a checkout the library is one folder up; once installed it lies beside this file.
_CHECKOUT = Path(__file__).resolve().parents[1]
if (_CHECKOUT / "prereglib").is_dir() and str(_CHECKOUT) not in sys.path:
    sys.path.insert(0, str(_CHECKOUT))

from prereglib.panels import desktop, layouts
from prereglib.panels.module import DeferredLogic, describe_module
from prereglib.panels.panel import Panel
from prereglib.panels.section import Section
from prereglib.panels.self_test import PhantomTest
from prereglib.panels.shapes import ShapesForm
from prereglib.panels.status import DOUBTFUL, GOOD, show_text

_PRESELECTED = {"segmentation": "vtkMRMLSegmentationNode", "ct": "vtkMRMLScalarVolumeNode"}
_ROLE_OF_COLUMN = {1: "organ", 2: "structure"}
_CURVES = ("ridge", "ligament")
_SIDES = {"": "Automatic", "left": "Patient's left", "right": "Patient's right"}


class ShapeCatalog(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        describe_module(
            parent,
            "Shape Catalog",
            "Step 1 of 3. Tick the organ and what lies in it, place landmarks, and build the catalog of its "
            "deformations. Then go on to Contour Registration.",
        )
        thumbnail = Path(self.resourcePath("Icons/KidneyPhantom.png"))
        desktop.after_startup(lambda: desktop.add_sample("Kidney phantom", thumbnail, self.openSample))

    @staticmethod
    def openSample() -> None:
        panel = desktop.open_module("ShapeCatalog")
        if panel.logic is not None:  # Otherwise the panel offers to install the packages.
            panel.case.section.attempt(panel.case.open_demo)


class ShapeCatalogLogic(DeferredLogic):
    """Builds the organ model from nodes in the scene. docs/slicer-console.md lists the calls."""

    implementation = "prereglib.scene:ShapeCatalogLogic"


class ShapeCatalogWidget(Panel):
    logic_class = ShapeCatalogLogic

    def bind(self) -> None:
        self._preselectedIds: set[str] = set()
        self.bindAnatomy(self.section(self.ui.anatomySection))
        self.bindMarks(self.section(self.ui.marksSection))
        self.bindFollows(self.section(self.ui.followsSection))
        self.bindCatalog(self.section(self.ui.catalogSection))
        self._shapes = ShapesForm(self)

    def arrange(self) -> None:
        self._preselectedIds.clear()
        layouts.leave_eyes()

    def preselect(self) -> None:
        """Most scenes hold one segmentation and one CT, and the user came to use those. Each is offered once."""
        if self.logic.organs() or self.logic.source() or self.is_busy():
            return
        for role, kind in _PRESELECTED.items():
            offered = [node for node in slicer.util.getNodesByClass(kind) if node.GetClassName() == kind]
            if len(offered) == 1 and self.logic.node(role) is None and offered[0].GetID() not in self._preselectedIds:
                self._preselectedIds.add(offered[0].GetID())
                self.logic.setNode(role, offered[0])

    def bindAnatomy(self, section: Section) -> None:
        ui, logic = self.ui, self.logic

        def tick(row: int, column: int, ticked: bool) -> None:
            name = logic.candidates()[row].name
            logic.setRole(name, _ROLE_OF_COLUMN[column] if ticked else "")
            follows = logic.value("follows")
            logic.setValue("follows", {part: organ for part, organ in follows.items() if name not in (part, organ)})

        section.on_refresh(self.preselect)
        section.node(ui.segmentationSelector, "segmentation")
        section.node(ui.ctSelector, "ct")
        section.text(
            ui.partsHint,
            lambda: (
                "Tick the organ, and the tumours and vessels that lie in it."
                if logic.candidates()
                else "Load a segmentation or models with Add Data; give a label map the description Segmentation. "
                "To try the extension, press Load demo."
            ),
        )
        section.table(
            ui.partsTable,
            lambda: [(part.name, part.role == "organ", part.role == "structure") for part in logic.candidates()],
            tick,
        )
        section.setting(ui.sideCombo, "side", lambda: _SIDES)

    def bindMarks(self, section: Section) -> None:
        ui, logic = self.ui, self.logic
        for role in ("landmarks", "targets", "held"):
            section.node(getattr(ui, role + "Selector"), role)
            section.placer(getattr(ui, role + "Button"), partial(self.markupsOnScan, role))
        for role in _CURVES:
            section.text(getattr(ui, role + "Label"), partial(self.describeCurves, role))
            section.placer(getattr(ui, role + "Button"), partial(self.markupsOnScan, role))
            section.button(getattr(ui, role + "ClearButton"), partial(logic.setNodes, role, []))

    def markupsOnScan(self, role: str) -> Any:
        """Marks belong to the CT as it was scanned, so the views must not show it deformed."""
        for organ in self.logic.organs():
            self.logic.resetShape(organ)
        return self.logic.markups(role, new=True)

    def describeCurves(self, role: str) -> str:
        return ", ".join(node.GetName() for node in self.logic.nodes(role)) or "None (for livers)"

    def bindFollows(self, section: Section) -> None:
        ui, logic = self.ui, self.logic

        def follow(organ: str) -> None:
            name = ui.followerCombo.currentData
            others = {each: its for each, its in logic.value("follows").items() if each != name}
            logic.setValue("follows", others | {name: organ} if organ else others)

        section.only_when(lambda: (len(self.tickedAs("organ")) > 1 and self.followers()) or logic.value("follows"))
        section.choice(ui.followerCombo, self.followers, lambda: ui.followerCombo.currentData, lambda _: None)
        section.choice(
            ui.followedCombo,
            lambda: {"": "The nearest organ"} | {organ: organ for organ in self.tickedAs("organ")},
            lambda: logic.value("follows").get(ui.followerCombo.currentData, ""),
            follow,
        )
        section.text(
            ui.followsLabel,
            lambda: "\n".join(f"{name} moves with {organ}." for name, organ in logic.value("follows").items()),
        )

    def tickedAs(self, role: str) -> list[str]:
        return [part.name for part in self.logic.candidates() if part.role == role]

    def followers(self) -> list[str]:
        """All that can be given to an organ, and all that was, so that a deleted point can be released."""
        names = self.tickedAs("structure")
        for points in self.logic.nodes("landmarks") + self.logic.nodes("targets"):
            names += map(points.GetNthControlPointLabel, range(points.GetNumberOfControlPoints()))
        names += [role for role in _CURVES if self.logic.nodes(role)]
        return list(dict.fromkeys([*names, *self.logic.value("follows")]))

    def bindCatalog(self, section: Section) -> None:
        ui, logic = self.ui, self.logic

        def setOption(key: str, value: float) -> None:
            """Zero stands for the automatic value."""
            options = {**logic.value("catalog"), key: value}
            logic.setValue("catalog", {name: each for name, each in options.items() if name != key or each})

        def build() -> None:
            self.placing.stop()
            section.run(logic.buildCatalog(wait=False), built)

        def built(_: object) -> None:
            for model in slicer.util.getNodesByClass("vtkMRMLModelNode"):
                if model.GetName() in logic.organs():  # It is opaque, and would hide the organ model that it became.
                    model.SetDisplayVisibility(False)
            self.show_anatomy()

        def load() -> None:
            if path := desktop.ask_file("Load an organ model", "Organ models (*.npz)"):
                logic.loadModel(path)
                self.show_anatomy()

        section.value(ui.rmsBox, lambda: logic.value("catalog").get("rms_mm") or 0, partial(setOption, "rms_mm"))
        section.value(ui.modesBox, lambda: logic.value("catalog").get("modes") or 0, partial(setOption, "modes"))
        section.button(ui.buildButton, build, "buildCatalog")
        section.on_refresh(self.showCatalog)
        section.saver(ui.saveModelButton, "saveModel", "Save the organ model", "organ-model.npz")
        section.button(ui.loadModelButton, load, "loadModel")
        section.button(ui.nextButton, lambda: desktop.open_module("ContourRegistration"))
        section.show_when(logic.modeCount, ui.nextButton)

    def showCatalog(self) -> None:
        logic, label = self.logic, self.ui.catalogLabel
        if not logic.modeCount():
            show_text(label, "")
        elif logic.outdated():
            show_text(label, "The anatomy or the settings have changed. Build the catalog again.", DOUBTFUL)
        else:
            show_text(label, f"Ready: {len(logic.shapeLabels())} shapes, {logic.modeCount()} modes.", GOOD)


class ShapeCatalogTest(PhantomTest):
    def test_aModeMovesTheTumourWithItsOrgan(self) -> None:
        logic: Any = ShapeCatalogLogic()
        self.open_phantom(logic)
        logic.buildCatalog()
        self.assertGreater(logic.modeCount(), 10)

        def centre() -> list[float]:
            bounds = [0.0] * 6
            logic.organNodes().models["tumour"].GetRASBounds(bounds)
            return [(low + high) / 2 for low, high in zip(bounds[::2], bounds[1::2], strict=True)]

        scanned = centre()
        logic.setWeight(0, 3.0)
        self.assertTrue(0.1 < math.dist(centre(), scanned) < 30)
        logic.resetShape()
        self.assertLess(math.dist(centre(), scanned), 0.01)
        self.delayDisplay("Test passed")
