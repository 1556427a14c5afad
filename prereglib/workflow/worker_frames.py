"""Frames passed between the application and the worker through shared memory."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

Images = dict[str, np.ndarray]


class FrameSlot:
    """Room for one frame of every eye, in a file that both processes map.

    One side puts and the other takes, so a frame is never read while it is being written.
    `multiprocessing.shared_memory` would start a tracker process from inside Slicer.
    """

    def __init__(self, path: Path, eyes: list[str], size: tuple[int, int]) -> None:
        width, height = size
        layout = np.dtype([("full", "i8"), ("frame", "i8"), ("pixels", "u1", (len(eyes), height, width, 3))])
        self._arguments = path, eyes, size
        self._eyes = eyes
        self._memory = np.memmap(path, layout, "r+" if path.exists() else "w+", shape=1)

    def __reduce__(self) -> tuple:
        return FrameSlot, self._arguments

    def put(self, frame: int, images: Mapping[str, np.ndarray]) -> None:
        """Offer a frame. It is dropped if the last one has not been taken."""
        if not self._memory["full"][0]:
            for pixels, eye in zip(self._memory["pixels"][0], self._eyes, strict=True):
                pixels[:] = images[eye]
            self._memory["frame"] = frame
            self._memory["full"] = True

    def take(self) -> tuple[int, Images] | None:
        """The frame on offer, if there is one."""
        if not self._memory["full"][0]:
            return None
        taken = int(self._memory["frame"][0]), dict(zip(self._eyes, np.array(self._memory["pixels"][0]), strict=True))
        self._memory["full"] = False
        return taken
