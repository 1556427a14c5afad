"""The form for the scope: its calibration and its valid region."""

import itertools
from typing import Any

from prereglib.panels import desktop, layouts
from prereglib.panels.controls import offer
from prereglib.panels.panel import Panel
from prereglib.panels.paths import browse_for_files, browse_for_folders, typed_path
from prereglib.panels.recording import PACKINGS


class CameraForm:
    def __init__(self, panel: Panel) -> None:
        self._ui, self._logic = ui, logic = panel.ui, panel.logic

        camera = panel.section(ui.cameraSection)
        camera.text(ui.calibrationLabel, lambda: logic.describeCalibration() or "No calibration yet.")
        camera.button(ui.loadCalibrationButton, self._load_calibration)
        camera.saver(ui.saveCalibrationButton, "saveCalibration", "Save the calibration", "calibration.yaml")
        camera.button(ui.oneEyeButton, self._use_one_eye, "useOneEye")
        camera.show_when(lambda: not logic.calibrationFits(), ui.otherSizeBox)
        camera.button(ui.scaledButton, logic.fitCalibration)
        crop = ui.cropLeftBox, ui.cropTopBox, ui.cropWidthBox, ui.cropHeightBox
        camera.button(ui.croppedButton, lambda: logic.fitCalibration([box.value for box in crop]))
        camera.setting(ui.checkStereoBox, "checkStereo")
        camera.show_when(lambda: len(logic.eyes()) > 1, ui.checkStereoBox, ui.oneEyeButton)
        camera.button(ui.editRegionButton, self._edit_valid_region, "editValidRegion")
        camera.button(ui.resetRegionButton, logic.resetValidRegion, "editValidRegion")

        self._board = board = panel.section(ui.boardSection)
        board.only_when(lambda: not ui.cameraSection.collapsed or not ui.boardSection.collapsed)
        offer(ui.boardPackingCombo, PACKINGS)
        ui.boardFoldersBox.connect("toggled(bool)", lambda: self._choose_board_source())
        self._choose_board_source()
        ui.boardLeftPath.connect("currentPathChanged(QString)", lambda: panel.refresh_soon())
        ui.squareBox.connect("valueChanged(double)", lambda: panel.refresh_soon())
        board.button(ui.calibrateButton, self._calibrate, self._calibrate_waits)
        board.button(ui.coverageButton, self._show_coverage)
        board.show_when(lambda: logic.node("calibrationCoverage"), ui.coverageButton)
        board.table_node(ui.calibrationTable, "calibrationTable")

    def _load_calibration(self) -> None:
        if self._ui.calibrationPairBox.checked:
            titles = ["The left eye's calibration", "The right eye's calibration"]
        else:
            titles = ["Load a calibration"]
        paths = list(itertools.takewhile(bool, map(desktop.ask_file, titles)))
        if len(paths) == len(titles):
            boxes = self._ui.calibrationWidthBox, self._ui.calibrationHeightBox, self._ui.baselineBox
            *size, baseline_mm = (box.value for box in boxes)
            self._logic.loadCalibration(
                *paths, calibrationSize=size if any(size) else None, baselineMm=baseline_mm or None
            )
            for box in boxes:  # Or they would silently apply to the next scope's file.
                box.value = 0
            # The recording is settled, and the marks need the room.
            self._ui.recordingSection.collapsed = bool(self._logic.source()) and self._logic.calibrationFits()

    def _choose_board_source(self) -> None:
        browse = browse_for_folders if self._ui.boardFoldersBox.checked else browse_for_files
        browse(self._ui.boardLeftPath, self._ui.boardRightPath)

    def _use_one_eye(self) -> None:
        if desktop.confirm("This drops the right eye from the calibration. To get it back, load that again. Go on?"):
            self._logic.useOneEye()

    def _edit_valid_region(self) -> None:
        paint_on_frame(self._logic, self._logic.editValidRegion())

    def _calibrate_waits(self) -> str:
        if not typed_path(self._ui.boardLeftPath):
            return "Choose the recording of the board."
        return self._logic.waitingFor("calibrate") if self._ui.squareBox.value else "Give the size of its squares."

    def _calibrate(self) -> None:
        ui = self._ui
        job = self._logic.calibrate(
            typed_path(ui.boardLeftPath),
            ui.columnsBox.value,
            ui.rowsBox.value,
            ui.squareBox.value,
            right=typed_path(ui.boardRightPath),
            markerMm=ui.markerBox.value or None,
            layout=ui.boardPackingCombo.currentData,
            swapEyes=ui.boardSwapBox.checked,
            wait=False,
        )
        self._board.run(job, self._board.status.say)

    def _show_coverage(self) -> None:
        layouts.show_picture(self._logic.node("calibrationCoverage"))


def paint_on_frame(logic: Any, segmentation: Any) -> None:
    """Opens Segment Editor on the frame of the eye being marked."""
    layouts.show_eyes(logic)
    desktop.edit_segmentation(segmentation, logic.node(logic.value("eye") + "Frame"))
