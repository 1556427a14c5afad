"""The forms for the recording and the frame shown, which ContourRegistration and PreopIntraopSeg share."""

import time
from pathlib import Path, PureWindowsPath
from typing import Any

import ctk
import qt
import slicer

from prereglib.errors import InputError
from prereglib.panels import desktop, layouts
from prereglib.panels.panel import Panel
from prereglib.panels.section import silenced
from prereglib.panels.status import BAD, DOUBTFUL, GOOD, show_text

_SOURCES = {
    "video": "Video file",
    "frames": "Folder of video frames",
    "still": "Still picture",
    "stills": "Folder of stills of one moment",
    "volume": "Picture in the scene",
    "sequence": "Sequence in the scene",
    "live": "Live volume (OpenIGTLink)",
}
_IN_SCENE = {"volume": "vtkMRMLVolumeNode", "sequence": "vtkMRMLSequenceNode", "live": "vtkMRMLVolumeNode"}
PACKINGS = {
    "single": "One eye in each file",
    "side-by-side": "Side by side",
    "top-bottom": "Top and bottom",
    "interleaved": "Interleaved rows",
}
_STATUS_STYLES = {"": "", "good": GOOD, "doubtful": DOUBTFUL, "lost": BAD}


def typed_path(edit: Any) -> Path | None:
    """The path in a path box, without the quotes that Windows' "Copy as path" adds."""
    text = edit.currentPath.strip().strip('"')
    return Path(text) if text else None


def browse_for(folders: bool, *edits: Any) -> None:
    for edit in edits:
        edit.filters = ctk.ctkPathLineEdit.Dirs if folders else ctk.ctkPathLineEdit.Files | ctk.ctkPathLineEdit.Readable


def _is_path(known: str) -> bool:
    """An exported scene has only a description of each video."""
    return bool(PureWindowsPath(known).anchor)


class RecordingForm:
    def __init__(self, panel: Panel) -> None:
        self._panel, self._ui, self._logic = panel, panel.ui, panel.logic
        ui, logic = panel.ui, panel.logic
        self._source = "video"
        self._open_video: object = None

        self._section = section = panel.section(ui.recordingSection)
        section.choice(ui.sourceCombo, lambda: _SOURCES, lambda: self._source, self._choose_source)
        section.show_when(
            lambda: self._source not in _IN_SCENE, ui.leftPath, ui.rightPath, ui.packingLabel, ui.packingBox
        )
        section.show_when(lambda: self._source in _IN_SCENE, ui.leftSelector, ui.rightSelector)
        section.on_refresh(self._show_open_video)
        ui.packingCombo.addItems(list(PACKINGS.values()))
        section.button(ui.openButton, self._open, self._open_waits)
        section.text(ui.sourceLabel, logic.describeSource)
        for edit in (ui.leftPath, ui.rightPath):
            edit.connect("currentPathChanged(QString)", lambda: panel.refresh_soon())
        for selector in (ui.leftSelector, ui.rightSelector):
            selector.setMRMLScene(slicer.mrmlScene)
            selector.connect("currentNodeChanged(vtkMRMLNode*)", lambda: panel.refresh_soon())
        self._choose_source("video")

        moved = panel.section(ui.movedBox)
        moved.show_when(logic.missingVideos, ui.movedBox)
        moved.on_refresh(self._show_moved)
        moved.button(ui.locateButton, self._locate)

    def _choose_source(self, source: str) -> None:
        self._source = source
        browse_for(source in ("frames", "stills"), self._ui.leftPath, self._ui.rightPath)
        if source in _IN_SCENE:
            self._ui.leftSelector.nodeTypes = self._ui.rightSelector.nodeTypes = [_IN_SCENE[source]]

    def _show_open_video(self) -> None:
        """Fills the form with the video that a case or scene brought, ready to be opened another way."""
        ui, logic = self._ui, self._logic
        paths, packing, swapped = video = logic.videoPaths(), logic.value("videoLayout"), logic.value("swapEyes")
        if video != self._open_video and (paths or self._source == "video"):
            ui.leftPath.currentPath, ui.rightPath.currentPath = [*filter(_is_path, paths), "", ""][:2]
            ui.packingCombo.currentIndex = list(PACKINGS).index(packing)
            ui.swapEyesBox.checked = swapped
        self._open_video = video

    def _chosen(self) -> tuple[Any, Any]:
        if self._source in _IN_SCENE:
            return self._ui.leftSelector.currentNode(), self._ui.rightSelector.currentNode()
        return typed_path(self._ui.leftPath), typed_path(self._ui.rightPath)

    def _open_waits(self) -> str:
        return self._logic.waitingFor("openVideo") or (
            "Choose the left or only eye." if self._chosen()[0] is None else ""
        )

    def _open(self) -> None:
        logic = self._logic
        self._panel.placing.stop()
        if self._source in _IN_SCENE:
            use = {"volume": logic.useVolumes, "sequence": logic.useSequences, "live": logic.useLiveVolumes}
            use[self._source](*self._chosen())
        else:
            open_files = logic.openVideo if self._source in ("video", "frames") else logic.openPictures
            open_files(*self._chosen(), layout=self._packing(), swapEyes=self._ui.swapEyesBox.checked)
        layouts.show_eyes(logic)

    def _show_moved(self) -> None:
        listed = "\n".join(self._logic.missingVideos())
        show_text(self._ui.movedLabel, f"This scene's video cannot be found:\n{listed}", DOUBTFUL)

    def _locate(self) -> None:
        logic, packing = self._logic, self._packing()
        found: list[Path] = []
        for known in logic.videoPaths()[: 2 if packing == "single" else 1]:
            path = PureWindowsPath(known)  # It understands either separator, wherever the scene was saved.
            was_folder = _is_path(known) and not path.suffix
            if known not in logic.missingVideos():
                found.append(Path(known))
            elif found and (beside := found[0].parent / path.name).exists() and beside not in found:
                found.append(beside)
            elif chosen := (desktop.ask_folder if was_folder else desktop.ask_file)(f"Where is {path.name}?"):
                found.append(chosen)
            else:
                return
        # An exported scene knows nothing of its files, not even how they hold the eyes.
        logic.setValue("videoLayout", packing)
        logic.setValue("swapEyes", self._ui.swapEyesBox.checked)
        logic.relocateVideo(*found)
        layouts.show_eyes(logic)

    def _packing(self) -> str:
        return list(PACKINGS)[self._ui.packingCombo.currentIndex]


class FrameBar:
    """The slider through the recording, the eye being marked, and how far to trust the frame shown."""

    def __init__(self, panel: Panel) -> None:
        self._panel, self._ui, self._logic = panel, panel.ui, panel.logic
        ui, logic = panel.ui, panel.logic
        self._played_from = (0, 0.0)
        self._player = qt.QTimer()

        section = panel.section(ui.frameBox)
        self._player.connect("timeout()", lambda: section.attempt(self._advance))
        section.show_when(logic.source, ui.frameBox)
        section.on_refresh(self._update)
        section.value(ui.frameSlider, logic.frame, lambda frame: logic.showFrame(round(frame)))
        section.show_when(lambda: logic.frameCount() > 1 and logic.source() != "live", ui.scrubBox)
        section.show_when(lambda: logic.source() != "stills", ui.playButton)
        section.show_when(lambda: logic.source() == "live", ui.grabButton)
        section.show_when(lambda: len(logic.eyes()) > 1, ui.eyeCombo)
        section.choice(
            ui.eyeCombo,
            lambda: {eye: f"Mark the {eye} eye" for eye in logic.eyes()},
            lambda: logic.value("eye"),
            self._choose_eye,
        )
        section.button(ui.playButton, self._play_or_pause)
        section.button(ui.grabButton, logic.grabLiveFrame, "grabLiveFrame")
        section.button(ui.undoButton, logic.undoMark)
        section.button(ui.clearMarksButton, self._clear_marks)
        section.button(ui.viewsButton, lambda: layouts.show_eyes(logic))

    def _update(self) -> None:
        ui, logic = self._ui, self._logic
        with silenced(ui.frameSlider):
            ui.frameSlider.maximum = max(logic.frameCount() - 1, 0)
        ui.playButton.text = "Pause" if self._player.isActive() else "Play"
        # While frames go by, the text must not move Cancel from under the mouse.
        moving = self._panel.is_busy() or self._player.isActive()
        ui.frameLabel.minimumHeight = ui.frameLabel.height if moving and ui.frameLabel.visible else 0
        worst = max(map(logic.status, logic.organs()), key=list(_STATUS_STYLES).index, default="")
        show_text(ui.frameLabel, logic.describeFrame(), _STATUS_STYLES[worst])

    def _choose_eye(self, eye: str) -> None:
        self._panel.placing.stop()
        self._logic.setValue("eye", eye)

    def _clear_marks(self) -> None:
        if desktop.confirm("Remove every mark on this frame?"):
            self._panel.placing.stop()
            self._logic.clearMarks()

    def _play_or_pause(self) -> None:
        if self._player.isActive():
            self.pause()
            return
        at_end = self._logic.frame() >= self._logic.frameCount() - 1
        self._played_from = 0 if at_end else self._logic.frame(), time.monotonic()
        self._player.start(round(1000 / self._logic.framesPerSecond()))

    def pause(self) -> None:
        self._player.stop()

    def _advance(self) -> None:
        """Follows the clock, so a slow computer skips frames instead of playing in slow motion."""
        first, started = self._played_from
        last = self._logic.frameCount() - 1
        if last < 0:
            self.pause()
            return
        frame = min(first + int((time.monotonic() - started) * self._logic.framesPerSecond()), last)
        try:
            self._logic.showFrame(frame)
        except InputError:
            self.pause()
            raise
        if frame == last:
            self.pause()
