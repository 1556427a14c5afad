"""Through the video: follows the registered organs in both eyes, and says when not to trust the overlay."""

import sys
from pathlib import Path
from typing import Any

from slicer.ScriptedLoadableModule import ScriptedLoadableModule

# In a checkout the library is one folder up; once installed it lies beside this file.
_CHECKOUT = Path(__file__).resolve().parents[1]
if (_CHECKOUT / "prereglib").is_dir() and str(_CHECKOUT) not in sys.path:
    sys.path.insert(0, str(_CHECKOUT))

from prereglib.panels import desktop
from prereglib.panels.controls import offer
from prereglib.panels.module import DeferredLogic, describe_module
from prereglib.panels.paths import browse_for_files, typed_path
from prereglib.panels.picture_panel import PicturePanel
from prereglib.panels.section import Section
from prereglib.panels.self_test import PhantomTest
from prereglib.panels.video_reader import VideoReader

_DIRECTIONS = {"both": "Forwards and backwards", "forwards": "Forwards", "backwards": "Backwards"}
_UNITS = {"": "As the log says, or mm", "mm": "Millimetres", "m": "Metres"}
_MOST_FRAMES_LISTED = 12


class PreopIntraopSeg(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        describe_module(
            parent,
            "Preop-Intraop Segmentation",
            "Step 3 of 3. Mark a few patches of each tissue, and track the registered organ through the video. "
            "A doubtful overlay looks different, and a lost one is hidden.",
        )


class PreopIntraopSegLogic(DeferredLogic):
    """Tracks the registered organs through a recording. docs/slicer-console.md lists the calls."""

    implementation = "prereglib.scene:PreopIntraopSegLogic"


class PreopIntraopSegFileReader(VideoReader):
    logic_class = PreopIntraopSegLogic


class PreopIntraopSegWidget(PicturePanel):
    logic_class = PreopIntraopSegLogic

    def bind(self) -> None:
        super().bind()
        self.bindSamples(self.section(self.ui.patchesSection))
        self.bindRobot(self.section(self.ui.robotSection))
        self.bindTrack(self.section(self.ui.trackSection))
        self.bindCheck(self.section(self.ui.checkSection))

    def arrange(self) -> None:
        super().arrange()
        if self.logic.trackedFrames():
            self.show_plot("statusPlot")

    def bindSamples(self, section: Section) -> None:
        ui, logic = self.ui, self.logic

        def preview() -> None:
            logic.setValue("preview", ui.patchCombo.currentText)
            section.run(logic.previewProbabilities(wait=False))

        self.bind_patches(section)
        section.button(ui.previewButton, preview, "previewProbabilities")
        section.button(ui.clearPreviewButton, logic.clearPreview)

    def bindRobot(self, section: Section) -> None:
        ui, logic = self.ui, self.logic

        def load() -> None:
            unit = ui.unitCombo.currentData or None
            logic.loadCameraPoses(typed_path(ui.posesPath), ui.offsetBox.value, typed_path(ui.handEyePath), unit)

        offer(ui.unitCombo, _UNITS)
        browse_for_files(ui.posesPath, ui.handEyePath)
        ui.posesPath.connect("currentPathChanged(QString)", lambda: self.refresh_soon())
        section.text(
            ui.posesLabel,
            lambda: (
                logic.describeCameraPoses() or "Optional: carries the organ through frames where it is out of view."
            ),
        )
        section.button(
            ui.loadPosesButton,
            load,
            lambda: logic.waitingFor("loadCameraPoses") if typed_path(ui.posesPath) else "Choose the pose log.",
        )
        section.button(ui.removePosesButton, lambda: logic.loadCameraPoses(None))
        section.show_when(logic.describeCameraPoses, ui.removePosesButton)

    def bindTrack(self, section: Section) -> None:
        ui, logic = self.ui, self.logic

        def frames() -> range:
            """Zero stands for the last frame."""
            last = min(ui.lastFrameBox.value or logic.frameCount(), logic.frameCount() - 1)
            return range(ui.firstFrameBox.value, last + 1)

        def track(**options: bool) -> None:
            self.placing.stop()
            job = logic.track(ui.directionCombo.currentData, frames(), wait=False, **options)
            section.run(job, lambda _: logic.showPlot("statusPlot"))

        offer(ui.directionCombo, _DIRECTIONS)
        section.show_when(lambda: logic.source() != "live", ui.framesCaption, ui.firstFrameBox, ui.lastFrameBox)
        section.setting(ui.rigidBox, "rigidTracking")
        section.setting(ui.motionPriorBox, "motionPrior")
        section.setting(ui.smoothBox, "smooth")
        section.setting(ui.watchBox, "watch")
        section.button(ui.trackButton, track, "track")
        section.button(ui.restartButton, lambda: track(restart=True), "track")
        section.show_when(logic.trackedFrames, ui.restartButton)
        section.text(ui.trackingLabel, logic.describeTracking)

    def bindCheck(self, section: Section) -> None:
        ui, logic = self.ui, self.logic

        def jump(step: int) -> None:
            if logic.jumpToDoubtful(step) is None:
                section.status.say(f"No {'later' if step > 0 else 'earlier'} frame is doubtful or lost.")

        section.only_when(lambda: not logic.waitingFor("jumpToDoubtful"))
        section.button(ui.previousDoubtfulButton, lambda: jump(-1))
        section.button(ui.nextDoubtfulButton, lambda: jump(1))
        section.button(ui.statusPlotButton, lambda: self.show_plot("statusPlot"))
        section.button(ui.correctButton, lambda: desktop.open_module("ContourRegistration"))
        section.text(ui.markedLabel, self.describeMarkedFrames)

    def describeMarkedFrames(self) -> str:
        frames = self.logic.markedFrames()
        listed = ", ".join(map(str, frames[:_MOST_FRAMES_LISTED]))
        more = " and more" if len(frames) > _MOST_FRAMES_LISTED else ""
        return f"Marked frames: {listed}{more}." if frames else ""


class PreopIntraopSegTest(PhantomTest):
    def test_trackingFollowsTheHiddenTargets(self) -> None:
        logic: Any = PreopIntraopSegLogic()
        self.open_phantom(logic)
        logic.track()
        self.assertEqual(logic.trackedFrames(), self.frames)
        self.assertLess(self.target_error_mm(logic, self.frames - 1), 4)
        self.delayDisplay("Test passed")
