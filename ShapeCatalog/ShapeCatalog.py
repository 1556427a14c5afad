"""Before surgery: from a segmented CT to an organ model that knows how the organ can deform."""

import math
import sys
from functools import partial
from pathlib import Path
from typing import Any

import ctk
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModule

# In a checkout the library is one folder up; once installed it lies beside this file.
_CHECKOUT = Path(__file__).resolve().parents[1]
if (_CHECKOUT / "prereglib").is_dir() and str(_CHECKOUT) not in sys.path:
    sys.path.insert(0, str(_CHECKOUT))

from prereglib.panels import desktop, layouts
from prereglib.panels.deferred import DeferredLogic
from prereglib.panels.panel import Panel, describe_module
from prereglib.panels.section import Section, silenced
from prereglib.panels.self_test import PhantomTest
from prereglib.panels.status import DOUBTFUL, GOOD, show_text

_FIRST_MODES = 5
_PRESELECTED = {"segmentation": "vtkMRMLSegmentationNode", "ct": "vtkMRMLScalarVolumeNode"}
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
        desktop.after_startup(
            lambda: desktop.add_sample(
                "Kidney phantom", thumbnail, lambda: desktop.open_module("ShapeCatalog").open_demo()
            )
        )


class ShapeCatalogLogic(DeferredLogic):
    """Builds the organ model from nodes in the scene. docs/slicer-console.md lists the calls."""

    implementation = "prereglib.scene.catalog_logic:ShapeCatalogLogic"


class ShapeCatalogWidget(Panel):
    logic_class = ShapeCatalogLogic

    def bind(self) -> None:
        self._modeSliders: list[Any] = []
        self._shapeWeights: list[float] = []
        self.bindAnatomy(self.section(self.ui.anatomySection))
        self.bindMarks(self.section(self.ui.marksSection))
        self.bindCatalog(self.section(self.ui.catalogSection))
        self.bindShapes(self.section(self.ui.shapesSection))

    def arrange(self) -> None:
        """Most scenes hold one segmentation and one CT, and the user came to use those."""
        is_new = not (self.logic.organs() or self.logic.node("segmentation") or self.logic.value("source"))
        for role, kind in _PRESELECTED.items() if is_new else ():
            offered = [node for node in slicer.util.getNodesByClass(kind) if node.GetClassName() == kind]
            if len(offered) == 1:
                self.logic.setNode(role, offered[0])
        layouts.leave_eyes()

    def bindAnatomy(self, section: Section) -> None:
        ui, logic = self.ui, self.logic

        def tick(row: int, column: int, ticked: bool) -> None:
            logic.setRole(logic.candidates()[row].name, ("organ", "structure")[column - 1] if ticked else "")

        section.node(ui.segmentationSelector, "segmentation")
        section.node(ui.ctSelector, "ct")
        section.text(
            ui.partsHint,
            lambda: (
                "Tick the organ, and the tumours and vessels that lie in it."
                if logic.candidates()
                else "Choose a segmentation, or load models. To try the extension, press Load demo."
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
        for role in ("ridge", "ligament"):
            section.text(getattr(ui, role + "Label"), partial(self.describeCurves, role))
            section.placer(getattr(ui, role + "Button"), partial(self.markupsOnScan, role))
            section.button(getattr(ui, role + "ClearButton"), partial(logic.setNodes, role, []))

    def markupsOnScan(self, role: str) -> Any:
        """Marks belong to the CT as it was scanned, so the views must not show it deformed."""
        if self.logic.modeCount():
            self.logic.resetShape()
        return self.logic.markups(role, new=True)

    def describeCurves(self, role: str) -> str:
        return ", ".join(node.GetName() for node in self.logic.nodes(role)) or "None (for livers)"

    def bindCatalog(self, section: Section) -> None:
        ui, logic = self.ui, self.logic

        def setOption(key: str, value: float) -> None:
            """Zero stands for the automatic value."""
            options = {**logic.value("catalog"), key: value}
            logic.setValue("catalog", {name: each for name, each in options.items() if name != key or each})

        def save() -> None:
            if path := desktop.ask_new_file("Save the organ model", "organ-model.npz"):
                logic.saveModel(path)
                section.status.say(f"Saved {path}.")

        def load() -> None:
            if path := desktop.ask_file("Load an organ model", "Organ models (*.npz)"):
                logic.loadModel(path)
                self.show_anatomy()

        section.value(ui.rmsBox, lambda: logic.value("catalog").get("rms_mm") or 0, partial(setOption, "rms_mm"))
        section.value(ui.modesBox, lambda: logic.value("catalog").get("modes") or 0, partial(setOption, "modes"))
        section.button(
            ui.buildButton, lambda: section.run(logic.buildCatalog(wait=False), self.show_anatomy), "buildCatalog"
        )
        section.on_refresh(self.showCatalog)
        section.button(ui.saveModelButton, save, "saveModel")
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

    def bindShapes(self, section: Section) -> None:
        ui, logic = self.ui, self.logic

        def showShape(number: float) -> None:
            """Shapes count from 1; 0 is the organ as scanned."""
            if number:
                logic.showShape(round(number) - 1)
            else:
                logic.resetShape()
            self._shapeWeights = logic.weights().tolist()

        def showVariance() -> None:
            layouts.show_ct_with_plot()
            logic.showPlot("variancePlot")

        self._shapes = section
        ui.shapeSlider.connect("valueChanged(double)", lambda number: section.attempt(showShape, number))
        ui.allModesBox.connect("toggled(bool)", lambda: self.refresh_soon())
        section.on_refresh(self.showShapes)
        section.button(ui.resetShapeButton, logic.resetShape)
        section.button(ui.varianceButton, showVariance)

    def refresh(self) -> None:
        super().refresh()
        self.ui.shapesSection.visible = self.logic is not None and self.logic.modeCount() > 0

    def showShapes(self) -> None:
        ui, logic = self.ui, self.logic
        count = logic.modeCount()
        if not count:
            return
        weights, shares = logic.weights(), logic.varianceShares()
        labels = ["As fitted, or as the sliders say" if weights.any() else "As scanned", *logic.shapeLabels()]
        with silenced(ui.shapeSlider):
            ui.shapeSlider.maximum = len(labels) - 1
            if weights.tolist() != self._shapeWeights:
                ui.shapeSlider.value = 0
        ui.shapeLabel.text = labels[round(ui.shapeSlider.value)]

        shown = count if ui.allModesBox.checked else min(count, _FIRST_MODES)
        while len(self._modeSliders) < shown:
            self.addModeSlider()
        for mode, slider in enumerate(self._modeSliders):
            caption = ui.modeSliders.layout().labelForField(slider)
            slider.visible = caption.visible = mode < shown
            if mode < shown:
                caption.text = f"Mode {mode + 1} ({shares[mode]:.0%}):"
                with silenced(slider):
                    slider.value = float(weights[mode])

    def addModeSlider(self) -> None:
        mode, slider = len(self._modeSliders), ctk.ctkSliderWidget()
        slider.minimum, slider.maximum, slider.singleStep, slider.pageStep = -3, 3, 0.1, 1
        slider.suffix = " SD"
        slider.connect("valueChanged(double)", lambda weight: self._shapes.attempt(self.logic.setWeight, mode, weight))
        self.ui.modeSliders.layout().addRow(f"Mode {mode + 1}:", slider)
        self._modeSliders.append(slider)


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
