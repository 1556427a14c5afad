"""One frame as the trackers read it: each eye's picture, and grey copies of the part that they look at."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from prereglib.compiled import kernel
from prereglib.geometry.camera import Camera

LEVELS = 3
"""Each level of grey has half the size of the one before."""
_WORKING_FOCAL_PX = 650
"""The greatest focal length at the finest level, so that a patch covers the same tissue at any resolution."""


@dataclass(frozen=True, eq=False)
class Grey:
    pixels: np.ndarray
    """(h, w) uint8."""
    origin_px: np.ndarray
    """(2,): where the centre of its first pixel lies in the recorded picture."""
    step: int
    """Recorded pixels for each of its own."""


class Pyramid:
    """Levels of grey around some pixels (N, 2), made when first asked for."""

    def __init__(self, picture: np.ndarray, around_px: np.ndarray, step: int, margin: int) -> None:
        """`margin` is in pixels of the finest level."""
        block, size = step << (LEVELS - 1), picture.shape[1::-1]
        low = [
            int(min(max(edge - margin * step, 0), end - block))
            for edge, end in zip(around_px.min(0), size, strict=True)
        ]
        high = [min(edge + margin * step + block, end) for edge, end in zip(around_px.max(0), size, strict=True)]
        width, height = (max(int(end - start) // block, 1) * block for start, end in zip(low, high, strict=True))
        if step == 1:
            grey = cv2.cvtColor(picture[low[1] : low[1] + height, low[0] : low[0] + width], cv2.COLOR_RGB2GRAY)
            finest = Grey(grey, np.array(low, float), 1)
        else:
            finest = Grey(np.empty((height // 2, width // 2), np.uint8), np.add(low, 0.5), 2)
            _half_grey(picture.reshape(len(picture), -1), low[0], low[1], finest.pixels)
        while finest.step < step:
            finest = _halved(finest)
        self._levels = [finest]

    def __getitem__(self, level: int) -> Grey:
        while len(self._levels) <= level:
            self._levels.append(_halved(self._levels[-1]))
        return self._levels[level]


@kernel
def _half_grey(rows: np.ndarray, left: int, top: int, grey: np.ndarray) -> None:
    """Convert and halve in one pass, which is several times faster than OpenCV's two."""
    for y in range(len(grey)):
        upper, lower, out = rows[top + 2 * y, 3 * left :], rows[top + 2 * y + 1, 3 * left :], grey[y]
        for x in range(len(out)):
            total = np.uint16(8)
            for k in range(6):
                at = np.uint64(6 * x + k)
                total += (np.uint16(upper[at]) + lower[at]) << (k % 3 == 1)
            out[x] = total >> 4


def _halved(grey: Grey) -> Grey:
    pixels = cv2.resize(grey.pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return Grey(pixels, grey.origin_px + grey.step / 2, grey.step * 2)


@dataclass(frozen=True, eq=False)
class Eye:
    camera: Camera
    picture: np.ndarray
    """(H, W, 3) uint8 RGB."""
    valid: np.ndarray
    """(H, W) bool: where the picture shows the scene."""

    @cached_property
    def step(self) -> int:
        """How many recorded pixels make one pixel of the finest grey level."""
        return 2 ** max(math.ceil(math.log2(self.camera.focal_px / _WORKING_FOCAL_PX)), 0)

    def pyramid(self, around_px: np.ndarray, margin: int) -> Pyramid:
        return Pyramid(self.picture, around_px, self.step, margin)

    @cached_property
    def whole(self) -> Pyramid:
        """The pyramid of the whole picture."""
        return self.pyramid(np.array([[0, 0], self.picture.shape[1::-1]]), 0)

    def colours(self, pixels: np.ndarray) -> np.ndarray:
        """RGB (M, 3) at those of the pixels (..., 2) that show the scene."""
        u, v = np.rint(pixels).astype(np.intp).reshape(-1, 2)[self.shows(pixels.reshape(-1, 2))].T
        return self.picture[v, u]

    def shows(self, pixels: np.ndarray) -> np.ndarray:
        """Whether pixels (N, 2) are in the picture's valid region."""
        u, v = np.rint(pixels).astype(np.intp).T
        inside = (u >= 0) & (u < self.camera.width) & (v >= 0) & (v < self.camera.height)
        return inside & self.valid[v * inside, u * inside]
