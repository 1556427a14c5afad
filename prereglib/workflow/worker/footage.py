"""Where a scene's pictures come from, as plain data that the application and its worker open in the same way."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from prereglib.geometry.camera import Rig
from prereglib.io.recording import Images, Recording, open_video


@dataclass(frozen=True)
class Footage:
    """Every field is a JSON value."""

    kind: Literal["video", "stills", "sequence", "live"]
    identity: Sequence[str]
    """Digests that recognise the pictures wherever they are stored: one for each still, or one for all frames."""
    count: int
    width: int
    height: int
    """Of one eye."""
    eyes: Sequence[str]
    fps: float = 1.0
    paths: Sequence[str] = ()
    """A video's files, or its folders of pictures."""
    checksums: Sequence[str | None] = ()
    """Of each path's content. They are empty in an exported scene."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The other keys of a case's `[video]`."""
    excluded: Sequence[Sequence[int]] = ()
    """A case's `exclude`."""
    blank: bool = False
    """The stills of a case that has annotations and no pictures."""

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def is_video(self) -> bool:
        return self.kind != "stills"

    def picture_key(self, frame: int) -> str:
        """Names a frame's picture, so that marks stay with it and return when it is opened again."""
        return f"{self.identity[frame if self.kind == 'stills' else 0]}/{frame}"

    def open(self, rig: Rig | None, read: Callable[[int], Images], times_s: np.ndarray | None) -> Recording:
        """The recording, without an eye that is not calibrated. `read` and `times_s` serve frames in the scene."""
        if self.kind == "video":
            whole = open_files(self.paths, self.options, rig)
        else:
            assert times_s is not None
            whole = Recording(read, times_s, self.size, tuple(self.eyes), self.is_video, has_pictures=not self.blank)
        eyes = tuple(eye for eye in whole.eyes if not rig or eye in rig)
        return replace(
            whole,
            read=lambda frame: {eye: picture for eye, picture in whole.read(frame).items() if eye in eyes},
            eyes=eyes,
            excluded=[(left, top, width, height) for left, top, width, height in self.excluded],
        )


def open_files(paths: Sequence[str], options: Mapping[str, Any], rig: Rig | None) -> Recording:
    """A video, whether or not it suits the calibration. That only tells whether packed eyes were squeezed."""
    recording = open_video(*paths, **options)
    packing = recording.packing
    if packing and rig and "right" in rig and (rig["left"].width, rig["left"].height) == packing.frame_size:
        recording.close()
        return open_video(*paths, rig=rig, **options)
    return recording
