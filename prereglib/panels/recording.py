"""The forms for the recording and the frame shown, which ContourRegistration and PreopIntraopSeg share."""

import functools
import time
from pathlib import Path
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


def may_replace_recording(logic: Any) -> bool:
    return not logic.markedFrames() or desktop.confirm(
        "The marks and results on the open recording will be lost. Go on?"
    )


class RecordingForm:
    def __init__(self, panel: Panel) -> None:
        self._panel, self._ui, self._logic = panel, panel.ui, panel.logic
        ui, logic = panel.ui, panel.logic
        self._source = "video"
        self._open_video: object = None

        self._section = section = panel.section(ui.recordingSection)
        section.choice(ui.sourceCombo, lambda: _SOURCES, lambda: self._source, self._choose_source)
        section.show_when(lambda: self._source not in _IN_SCENE, ui.leftPath, ui.rightPath)
        section.show_when(lambda: self._source in _IN_SCENE, ui.leftSelector, ui.rightSelector)
        section.show_when(lambda: self._source in ("video", "frames"), ui.packingLabel, ui.packingBox)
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
            ui.leftPath.currentPath, ui.rightPath.currentPath = [*paths, "", ""][:2]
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
        if not may_replace_recording(logic):
            return
        packing = list(PACKINGS)[self._ui.packingCombo.currentIndex]
        open_video = functools.partial(logic.openVideo, layout=packing, swapEyes=self._ui.swapEyesBox.checked)
        openers = {
            "video": open_video,
            "frames": open_video,
            "still": logic.openPictures,
            "stills": logic.openPictures,
            "volume": logic.useVolumes,
            "sequence": logic.useSequences,
            "live": logic.useLiveVolumes,
        }
        self._panel.placing.stop()
        openers[self._source](*self._chosen())
        layouts.show_eyes(logic)

    def _show_moved(self) -> None:
        listed = "\n".join(self._logic.missingVideos())
        show_text(self._ui.movedLabel, f"Where is this scene's video? It is no longer at\n{listed}", DOUBTFUL)

    def _locate(self) -> None:
        found = []
        for path in map(Path, self._logic.videoPaths()):
            beside = found[0].with_name(path.name) if found else path
            if path.exists():
                found.append(path)
            elif beside.exists() and beside not in found:
                found.append(beside)
            elif chosen := (desktop.ask_file if path.suffix else desktop.ask_folder)(f"Where is {path.name}?"):
                found.append(chosen)
            else:
                return
        self._logic.relocateVideo(*found)
        layouts.show_eyes(self._logic)


class FrameBar:
    """The slider through the recording, the eye being marked, and how far to trust the frame shown."""

    def __init__(self, panel: Panel) -> None:
        self._panel, self._ui, self._logic = panel, panel.ui, panel.logic
        ui, logic = panel.ui, panel.logic
        self._marking: tuple[int, str] | None = None
        self._played_from = (0, 0.0)
        self._player = qt.QTimer()

        section = panel.section(ui.frameBox)
        self._player.connect("timeout()", lambda: section.attempt(self._advance))
        section.show_when(logic.source, ui.frameBox)
        section.on_refresh(self._update)
        section.value(ui.frameSlider, logic.frame, lambda frame: logic.showFrame(round(frame)))
        section.show_when(lambda: logic.frameCount() > 1 and logic.source() != "live", ui.scrubBox)
        section.show_when(lambda: logic.source() == "live", ui.grabButton)
        section.show_when(lambda: len(logic.eyes()) > 1, ui.eyeCombo)
        section.choice(
            ui.eyeCombo,
            lambda: {eye: f"Mark the {eye} eye" for eye in logic.eyes()},
            lambda: logic.value("eye"),
            lambda eye: logic.setValue("eye", eye),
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
        show_text(ui.frameLabel, logic.describeFrame(), _STATUS_STYLES[logic.status()])
        marking = logic.frame(), logic.value("eye")
        if marking != self._marking:  # The markups in place mode belong to the picture that was shown before.
            self._panel.placing.stop()
        self._marking = marking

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
