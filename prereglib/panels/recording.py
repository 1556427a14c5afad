"""The form that opens a recording, and asks for one that has moved."""

from pathlib import Path, PureWindowsPath
from typing import Any

import slicer

from prereglib.panels import desktop, layouts
from prereglib.panels.controls import choose, offer
from prereglib.panels.panel import Panel
from prereglib.panels.paths import browse_for_files, browse_for_folders, typed_path
from prereglib.panels.status import DOUBTFUL, show_text

_SOURCES = {
    "video": "Video file",
    "frames": "Folder of video frames",
    "still": "Still picture",
    "stills": "Folder of stills of one moment",
    "volume": "Picture in the scene",
    "sequence": "Sequence in the scene",
    "live": "Live volume (OpenIGTLink)",
}
_VIDEOS = ("video", "frames")
_IN_SCENE = {"volume": "vtkMRMLVolumeNode", "sequence": "vtkMRMLSequenceNode", "live": "vtkMRMLVolumeNode"}
PACKINGS = {
    "single": "One eye in each file",
    "side-by-side": "Side by side",
    "top-bottom": "Top and bottom",
    "interleaved": "Interleaved rows",
}


def _is_path(known: str) -> bool:
    """An exported scene has only a description of each video."""
    return bool(PureWindowsPath(known).anchor)  # It understands either separator, wherever the scene was saved.


def _is_folder(known: str) -> bool:
    return Path(known).is_dir() or (_is_path(known) and not PureWindowsPath(known).suffix)


class RecordingForm:
    def __init__(self, panel: Panel) -> None:
        self._panel, self._ui, self._logic = panel, panel.ui, panel.logic
        ui, logic = panel.ui, panel.logic
        self._source = "video"
        self._open_video: object = None

        self._section = section = panel.section(ui.recordingSection)
        section.on_refresh(self._show_open_video)
        section.choice(ui.sourceCombo, lambda: _SOURCES, lambda: self._source, self._choose_source)
        section.show_when(
            lambda: self._source not in _IN_SCENE, ui.leftPath, ui.rightPath, ui.packingLabel, ui.packingBox
        )
        section.show_when(lambda: self._source in _IN_SCENE, ui.leftSelector, ui.rightSelector)
        corrections = ui.correctionsCaption, ui.fpsBox, ui.rightOffsetBox, ui.ignoreRotationBox
        section.show_when(lambda: self._source in _VIDEOS, *corrections)
        offer(ui.packingCombo, PACKINGS)
        section.button(ui.openButton, self._open, self._open_waits)
        section.text(ui.sourceLabel, logic.describeSource)
        for edit in (ui.leftPath, ui.rightPath):
            edit.connect("currentPathChanged(QString)", lambda: panel.refresh_soon())
        for selector in (ui.leftSelector, ui.rightSelector):
            selector.setMRMLScene(slicer.mrmlScene)
            selector.connect("currentNodeChanged(vtkMRMLNode*)", lambda: panel.refresh_soon())
        self._choose_source("video")

        moved = panel.section(ui.movedBox)
        moved.only_when(logic.missingVideos)
        moved.on_refresh(self._show_moved)
        moved.button(ui.locateButton, self._locate)

    def _choose_source(self, source: str) -> None:
        self._source = source
        browse = browse_for_folders if source in ("frames", "stills") else browse_for_files
        browse(self._ui.leftPath, self._ui.rightPath)
        if source in _IN_SCENE:
            self._ui.leftSelector.nodeTypes = self._ui.rightSelector.nodeTypes = [_IN_SCENE[source]]

    def _show_open_video(self) -> None:
        """Fills the form with the video that a case or scene brought, ready to be opened another way."""
        ui, logic = self._ui, self._logic
        paths, options = video = logic.videoPaths(), logic.videoOptions()
        if video != self._open_video and (paths or self._source == "video"):
            ui.leftPath.currentPath, ui.rightPath.currentPath = [*filter(_is_path, paths), "", ""][:2]
            choose(ui.packingCombo, options.get("layout", "single"))
            ui.swapEyesBox.checked = options.get("swapEyes", False)
            ui.fpsBox.value = options.get("fps", 0)
            ui.rightOffsetBox.value = options.get("rightOffsetFrames", 0)
            ui.ignoreRotationBox.checked = options.get("ignoreRotation", False)
            if paths:
                self._choose_source("frames" if _is_folder(paths[0]) else "video")
        self._open_video = video

    def _packing(self) -> dict[str, Any]:
        return {"layout": self._ui.packingCombo.currentData, "swapEyes": self._ui.swapEyesBox.checked}

    def _video_options(self) -> dict[str, Any]:
        ui = self._ui
        return self._packing() | {
            "fps": ui.fpsBox.value or None,
            "rightOffsetFrames": ui.rightOffsetBox.value,
            "ignoreRotation": ui.ignoreRotationBox.checked,
        }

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
        elif self._source in _VIDEOS:
            logic.openVideo(*self._chosen(), **self._video_options())
        else:
            logic.openPictures(*self._chosen(), **self._packing())
        layouts.show_eyes(logic)

    def _show_moved(self) -> None:
        listed = "\n".join(self._logic.missingVideos())
        show_text(self._ui.movedLabel, f"This scene's video cannot be found:\n{listed}", DOUBTFUL)

    def _locate(self) -> None:
        logic = self._logic
        found: list[Path] = []
        is_packed = self._ui.packingCombo.currentData != "single"
        for known in logic.videoPaths()[: 1 if is_packed else 2]:
            name = PureWindowsPath(known).name
            ask = desktop.ask_folder if _is_folder(known) else desktop.ask_file
            if known not in logic.missingVideos():
                found.append(Path(known))
            elif found and (beside := found[0].parent / name).exists() and beside not in found:
                found.append(beside)
            elif chosen := ask(f"Where is {name}?"):
                found.append(chosen)
            else:
                return
        # An exported scene knows nothing of its files, not even how they hold the eyes.
        logic.relocateVideo(*found, **self._video_options())
        layouts.show_eyes(logic)
