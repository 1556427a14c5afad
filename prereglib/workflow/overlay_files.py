"""Writing the overlay, with the eyes side by side: as one video, or as a picture for each still."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from prereglib.io.frames import Images
from prereglib.io.pictures import write_picture
from prereglib.io.results import FrameResult, Result
from prereglib.io.video_writer import VideoWriter
from prereglib.review.burned_text import shareable_pixels
from prereglib.review.overlay import Overlay, OverlayStyle
from prereglib.workflow.drawing import FrameWriter

_GROUP_FRAMES = 8
"""Text is sought in the first and last of so many frames, and hidden in all. What lasts longer cannot slip through."""
_BLANK = np.full((1, 1, 3), 64, np.uint8)


@contextmanager
def overlay_writer(
    folder: Path, result: Result, style: OverlayStyle | None, fps: float, width_px: int | None = None
) -> Iterator[FrameWriter]:
    """Takes frames in order. A video is shrunk by a whole factor to at most `width_px` an eye."""
    left, is_video = result.rig["left"], result.kind == "video"
    factor = -(-left.width // width_px) if width_px and is_video else 1
    with VideoWriter(folder / "overlay.mp4", fps) if is_video else nullcontext() as video:
        writer = _Writer(folder, video, result, style, (left.width // factor, left.height // factor))
        yield writer.add
        writer.flush()


class _Writer:
    def __init__(
        self, folder: Path, video: VideoWriter | None, result: Result, style: OverlayStyle | None, size: tuple[int, int]
    ) -> None:
        self._folder, self._video, self._result, self._style, self._size = folder, video, result, style, size
        self._valid = {eye: self._sized(valid * np.uint8(255)) == 255 for eye, valid in result.valid.items()}
        self._group: list[tuple[FrameResult, Images]] = []
        self._start_s: float | None = None

    def add(self, found: FrameResult, images: Images) -> None:
        if self._group and found.frame != self._group[-1][0].frame + 1:
            self.flush()
        images = images or dict.fromkeys(self._result.rig, _BLANK)
        self._group.append((found, {eye: self._sized(picture) for eye, picture in images.items()}))
        if len(self._group) == (_GROUP_FRAMES if self._video else 1):
            self.flush()

    def flush(self) -> None:
        group, self._group, shown = self._group, [], self._valid
        for _, images in group if len(group) < 2 else (group[0], group[-1]):
            shown = {eye: shareable_pixels(picture, shown.get(eye)) for eye, picture in images.items()}
        for found, images in group:
            eyes = [
                self._overlay.draw(cv2.copyTo(picture, shown[eye]), eye, found.fits, found.radius95_mm)
                for eye, picture in images.items()
            ]
            self._write(found, cv2.hconcat(eyes))

    @cached_property
    def _overlay(self) -> Overlay:
        """Made late, since the tools' colours are known only once the first frame is done."""
        return Overlay.of(self._result, self._style)

    def _write(self, found: FrameResult, drawn: np.ndarray) -> None:
        if self._video:
            self._start_s = found.time_s if self._start_s is None else self._start_s
            self._video.write(drawn, found.time_s - self._start_s)
        else:
            write_picture(self._folder / f"overlay-{found.frame:06d}.jpg", drawn)

    def _sized(self, picture: np.ndarray) -> np.ndarray:
        # Halving bilinearly averages the same pixels as INTER_AREA, which is slow at other factors.
        return cv2.resize(picture, self._size, interpolation=cv2.INTER_LINEAR)
