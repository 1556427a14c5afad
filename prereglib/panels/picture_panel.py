"""The base of the two panels that work on the scope's pictures."""

from typing import Any

from prereglib.panels import layouts
from prereglib.panels.camera import CameraForm
from prereglib.panels.frame_bar import FrameBar
from prereglib.panels.panel import Panel
from prereglib.panels.recording import RecordingForm
from prereglib.panels.review import ReviewForm
from prereglib.panels.section import Section


class PicturePanel(Panel):
    forms_above = ("Recording", "Camera", "Frame")
    forms_below = ("Review",)
    _frame_bar: FrameBar | None = None

    def bind(self) -> None:
        self._frame_bar = FrameBar(self)
        self._shared_forms = RecordingForm(self), CameraForm(self), ReviewForm(self)

    def arrange(self) -> None:
        """Folds away the steps that are done."""
        self.ui.recordingSection.collapsed = bool(self.logic.source())
        self.ui.cameraSection.collapsed = bool(self.logic.describeCalibration()) and self.logic.calibrationFits()
        if self.logic.source():
            layouts.show_eyes(self.logic)

    def exit(self) -> None:
        super().exit()
        if self._frame_bar:
            self._frame_bar.stop()

    def show_plot(self, role: str) -> None:
        layouts.show_eyes(self.logic)
        self.logic.showPlot(role)

    def bind_patches(self, section: Section) -> None:
        """Ties the widgets that mark colour samples."""
        ui, logic = self.ui, self.logic

        def markups() -> Any:
            return logic.marks("patches", ui.patchCombo.currentText)

        def choose(label: str) -> None:
            if self.placing.is_for(button):
                self.placing.start(button, markups())

        button = ui.patchButton
        section.choice(ui.patchCombo, logic.patchLabels, lambda: ui.patchCombo.currentText, choose)
        section.placer(button, markups, "marks")
        section.setting(ui.patchSizeBox, "patchSizePx")
