"""On one picture: finds the organ's pose and deformation, so that the hidden tumour can be drawn on it."""

import sys
from functools import partial
from pathlib import Path
from typing import Any

from slicer.ScriptedLoadableModule import ScriptedLoadableModule

# In a checkout the library is one folder up; once installed it lies beside this file.
_CHECKOUT = Path(__file__).resolve().parents[1]
if (_CHECKOUT / "prereglib").is_dir() and str(_CHECKOUT) not in sys.path:
    sys.path.insert(0, str(_CHECKOUT))

from prereglib.errors import InputError
from prereglib.panels import desktop, packages
from prereglib.panels.camera import paint_on_frame
from prereglib.panels.module import DeferredLogic, describe_module
from prereglib.panels.paths import browse_for_folders
from prereglib.panels.picture_panel import PicturePanel
from prereglib.panels.section import Section
from prereglib.panels.self_test import PhantomTest
from prereglib.panels.status import show_text

# For each argument of moveModel, the buttons that step it down and up.
_STEPS = {
    "rightMm": ("moveLeftButton", "moveRightButton"),
    "downMm": ("moveUpButton", "moveDownButton"),
    "awayMm": ("moveNearerButton", "moveAwayButton"),
    "tiltDeg": ("tiltLessButton", "tiltMoreButton"),
    "turnDeg": ("turnLessButton", "turnMoreButton"),
    "rollDeg": ("rollLessButton", "rollMoreButton"),
}


class ContourRegistration(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        describe_module(
            parent,
            "Contour Registration",
            "Step 2 of 3. Open a picture or a video with its calibration, pair landmarks or outline the organ, and "
            "register the model from Shape Catalog to it.",
        )


class ContourRegistrationLogic(DeferredLogic):
    """Registers the organ model to a marked picture. docs/slicer-console.md lists the calls."""

    implementation = "prereglib.scene:ContourRegistrationLogic"


class ContourRegistrationWidget(PicturePanel):
    logic_class = ContourRegistrationLogic

    def bind(self) -> None:
        super().bind()
        self._clicksChanged = self._mayDownload = False
        self.bindLandmarks(self.section(self.ui.landmarksSection))
        self.bindOutline(self.section(self.ui.outlineSection))
        self.bindPlacement(self.section(self.ui.placementSection))
        self.bindNetwork(self.section(self.ui.networkSection))
        self.bindRegister(self.section(self.ui.registerSection))

    def arrange(self) -> None:
        super().arrange()
        if self.logic.organs() and not self.logic.landmarkNames():
            self.ui.outlineSection.collapsed = False

    def bindLandmarks(self, section: Section) -> None:
        ui, logic = self.ui, self.logic

        def waits() -> str:
            return "" if logic.landmarkNames() else "Place landmarks in Shape Catalog, or outline the organ."

        def selected() -> Any:
            pairs, row = logic.landmarkPairs(), ui.pairTable.currentRow()
            return pairs[row] if 0 <= row < len(pairs) else None

        def unpair() -> None:
            if (pair := selected()) is None:
                raise InputError("Select a landmark in the table first.")
            logic.unpairLandmark(pair.name)

        section.on_refresh(self.showGuide)
        section.show_when(logic.landmarkNames, ui.skipButton, ui.unpairButton)
        section.placer(ui.pairButton, lambda: logic.marks("landmarks"), lambda: waits() or logic.waitingFor("marks"))
        section.button(ui.skipButton, logic.skipLandmark)
        section.button(ui.unpairButton, unpair)
        section.table(ui.pairTable, lambda: [self.pairRow(pair) for pair in logic.landmarkPairs()])
        ui.pairTable.connect(
            "cellClicked(int,int)", lambda: section.attempt(logic.setValue, "landmark", selected().name)
        )

    @staticmethod
    def pairRow(pair: Any) -> tuple[str, str, str]:
        pixel = "not paired" if pair.pixel is None else "{:.0f}, {:.0f}".format(*pair.pixel)
        return pair.name, pixel, "" if pair.residualPx is None else f"{pair.residualPx:.1f} px"

    def showGuide(self) -> None:
        name, pairing = self.logic.nextLandmark(), self.placing.is_for(self.ui.pairButton)
        if name and pairing:
            guide = f"Next: click {name} in the {self.logic.value('eye')} picture. It is highlighted in the 3D view."
        elif name:
            guide = f"Press Pair landmarks to place {name}." if self.logic.source() else ""
        else:
            guide = "Every landmark is paired. Drag a point to correct it." if self.logic.landmarkNames() else ""
            if pairing:
                self.placing.stop()
        show_text(self.ui.guideLabel, guide)

    def bindOutline(self, section: Section) -> None:
        ui, logic = self.ui, self.logic

        def waits() -> str:
            return logic.waitingFor("marks") or ("" if logic.organs() else "Build the catalog in Shape Catalog.")

        def halfABox() -> bool:
            return self.placing.is_for(ui.boxButton) and logic.marks("box").GetNumberOfDefinedControlPoints() < 2

        def clicked() -> None:
            self._clicksChanged = True
            if self.placing.is_for(ui.boxButton) and not halfABox():
                self.placing.stop()  # At once, or Slicer begins a new point list when the mouse moves on.
            self.refresh_soon()

        def followClicks() -> None:
            """Clicks that come during a job are all answered by the next one."""
            if self._clicksChanged and not halfABox() and not logic.waitingFor("outlineFromClicks"):
                self._clicksChanged = False
                section.attempt(lambda: section.run(logic.outlineFromClicks(download=self._mayDownload, wait=False)))

        def loadMask() -> None:
            if path := desktop.ask_file("Load the organ's mask"):
                logic.setMask(path)

        for kind in ("inside", "outside", "box"):
            section.placer(getattr(ui, kind + "Button"), partial(self.clickMarkups, kind), waits, clicked)
        section.on_refresh(followClicks)
        browse_for_folders(ui.clickModelPath)
        section.value(
            ui.clickModelPath,
            lambda: logic.value("clickModelFolder"),
            lambda text: logic.setValue("clickModelFolder", text.strip('"')),
        )
        self.bind_patches(section)
        section.button(ui.forestButton, lambda: section.run(logic.outlineFromPatches(wait=False)), "outlineFromPatches")
        section.placer(ui.outlineButton, lambda: logic.marks("outline", new=True), waits)
        section.button(ui.paintButton, lambda: paint_on_frame(logic, logic.marks("mask")), waits)
        section.button(ui.loadMaskButton, loadMask, waits)
        section.choice(ui.lineCombo, logic.lineLabels, lambda: ui.lineCombo.currentText, lambda _: self.placing.stop())
        section.placer(ui.lineButton, lambda: logic.marks("line", ui.lineCombo.currentText, new=True), waits)

    def clickMarkups(self, kind: str) -> Any:
        """The markups for one-click outlines, once the user has agreed to whatever must be fetched."""
        if not packages.offer_extra("clicks", "Outlining from clicks"):
            raise InputError("Nothing was installed. Patches give an outline with no download.")
        if not (self.logic.clickModelReady() or self._mayDownload):
            self._mayDownload = desktop.confirm("Download SAM 2.1 tiny (156 MB) from huggingface.co?")
            if not self._mayDownload:
                raise InputError("Nothing was downloaded. Name a folder that holds the model, or use patches.")
        markups = self.logic.marks(kind)
        if kind == "box":  # A new box takes the place of the last.
            markups.RemoveAllControlPoints()
        return markups

    def bindPlacement(self, section: Section) -> None:
        ui, logic = self.ui, self.logic

        def step(argument: str, sign: int) -> None:
            size = ui.stepMmBox if argument.endswith("Mm") else ui.stepDegBox
            logic.moveModel(**{argument: sign * size.value})

        section.button(ui.bringButton, logic.bringIntoView, "bringIntoView")
        section.button(ui.forgetButton, logic.forgetPlacement)
        section.show_when(lambda: not logic.waitingFor("moveModel"), ui.stepsOfPlacementBox)
        for argument, buttons in _STEPS.items():
            for name, sign in zip(buttons, (-1, 1), strict=True):
                section.button(getattr(ui, name), partial(step, argument, sign))

    def bindNetwork(self, section: Section) -> None:
        ui, logic = self.ui, self.logic

        def train() -> None:
            if packages.offer_extra("network", "The pose network"):
                section.run(logic.trainNetwork(wait=False), lambda _: self.show_plot("lossPlot"))

        def load() -> None:
            if packages.offer_extra("network", "The pose network") and (
                path := desktop.ask_file("Load a pose network", "Pose networks (*.safetensors)")
            ):
                logic.loadNetwork(path)

        section.text(
            ui.networkLabel,
            lambda: logic.describeNetwork() or "Optional: the published method's first guess from an outline alone.",
        )
        section.setting(ui.stepsBox, "trainingSteps")
        section.button(ui.trainButton, train, "trainNetwork")
        section.button(ui.loadNetworkButton, load)
        section.saver(ui.saveNetworkButton, "saveNetwork", "Save the pose network", "pose-network.safetensors")
        section.button(ui.lossButton, lambda: self.show_plot("lossPlot"), "saveNetwork")

    def bindRegister(self, section: Section) -> None:
        ui, logic = self.ui, self.logic

        def register() -> None:
            self.placing.stop()
            if logic.value("preset") != "paper" or packages.offer_extra("network", "The published method"):
                section.run(logic.register(wait=False))

        section.setting(ui.rigidBox, "rigid")
        section.setting(ui.stereoBox, "useStereo")
        section.show_when(lambda: len(logic.eyes()) > 1, ui.stereoBox)
        section.setting(ui.viewRangeBox, "viewRangeDeg")
        section.button(ui.registerButton, register, "register")
        section.text(ui.fitLabel, logic.describeFit)
        section.table_node(ui.residualTable, "residualTable")
        section.show_when(logic.describeFit, ui.residualsBox)
        section.show_when(lambda: ui.residualsBox.checked, ui.residualBox)
        ui.residualsBox.connect("toggled(bool)", lambda: self.refresh_soon())
        section.button(ui.nextButton, lambda: desktop.open_module("PreopIntraopSeg"))
        section.show_when(lambda: logic.describeFit() and logic.source() != "stills", ui.nextButton)


class ContourRegistrationTest(PhantomTest):
    def test_registrationFindsTheHiddenTargets(self) -> None:
        logic: Any = ContourRegistrationLogic()
        self.open_phantom(logic)
        logic.register()
        self.assertNotEqual(logic.status(), "lost")
        self.assertLess(self.target_error_mm(logic, 0), 4)
        self.delayDisplay("Test passed")
