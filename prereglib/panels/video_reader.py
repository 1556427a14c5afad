"""Opens a video through Slicer's Add Data."""

import re
from pathlib import Path
from typing import Any, ClassVar

from prereglib.errors import InputError
from prereglib.panels import desktop, layouts, packages

_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".mts")
_EYE = re.compile(r"(?<![a-z])(left|right)(?![a-z])", re.IGNORECASE)


def stereo_pair(path: Path) -> tuple[Path, Path | None]:
    """The left and right files if `path` is named as one of a pair, since Add Data hands over files one by one."""
    pair = [_EYE.sub(eye, path.name).lower() for eye in ("left", "right")]
    beside = {each.name.lower(): each for each in path.parent.iterdir()}
    if pair[0] != pair[1] and all(name in beside for name in pair):
        return beside[pair[0]], beside[pair[1]]
    return path, None


class VideoReader:
    """The methods are those that qSlicerScriptedFileReader calls."""

    logic_class: ClassVar[type]

    def __init__(self, parent: Any) -> None:
        self.parent = parent

    def description(self) -> str:
        return "Endoscope video"

    def fileType(self) -> str:  # noqa: N802
        return "PreRegVideo"

    def extensions(self) -> list[str]:
        return [f"Endoscope video (*{suffix})" for suffix in _SUFFIXES]

    def canLoadFileConfidence(self, path: str) -> float:  # noqa: N802
        # Below Slicer's default for a matching suffix, so that another extension's tracked .mkv files stay its own.
        return 0.5 if Path(path).suffix.lower() in _SUFFIXES else 0.0

    def load(self, properties: dict[str, Any]) -> bool:
        try:
            if lacking := packages.missing():
                raise InputError(f"Open Preop-Intraop Segmentation and install {packages.names(lacking)} first.")
            logic = self.logic_class()
            left, right = stereo_pair(Path(properties["fileName"]))
            logic.openVideo(left, right)
        except (InputError, OSError) as error:
            desktop.report_read_error(self.parent, str(error))
            return False
        layouts.show_eyes(logic)
        self.parent.loadedNodes = [logic.node(eye + "Frame").GetID() for eye in logic.eyes()]
        return True
