"""How the eyes are stored, above all two in one frame."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from prereglib.errors import InputError

Size = tuple[int, int]
"""Width and height in pixels."""


def size_text(size: Sequence[int]) -> str:
    return f"{size[0]}×{size[1]}"


@dataclass(frozen=True)
class Arrangement:
    """What the user says about the eyes, under the names of the case's keys."""

    layout: str | None = None
    swap_eyes: bool = False
    right_offset_frames: int = 0
    one_eye: bool = False


@dataclass(frozen=True)
class Packing:
    layout: str
    """`side-by-side`, `top-bottom` or `interleaved`. The left eye comes first unless `swapped`."""
    frame_size: Size
    swapped: bool = False
    stretched: bool = False
    """Each eye was squeezed into half of the frame, and is brought back to the frame's size."""

    def __post_init__(self) -> None:
        if self.layout not in ("side-by-side", "top-bottom", "interleaved"):
            raise InputError(f"the layout {self.layout!r} is not single, side-by-side, top-bottom or interleaved")
        if self.frame_size[self._axis] % 2:
            width, height = self.frame_size
            raise InputError(f"a {width}×{height} frame cannot be halved for the layout {self.layout}")

    @property
    def stored_size(self) -> Size:
        width, height = self.frame_size
        return (width // 2, height) if self._axis == 0 else (width, height // 2)

    @property
    def eye_size(self) -> Size:
        return self.frame_size if self.stretched else self.stored_size

    def picture(self, frame: np.ndarray, eye: str) -> np.ndarray:
        """One eye's part of a whole frame."""
        half = self._half(eye)
        if self.layout == "interleaved":
            rows = np.ascontiguousarray(frame[half::2])
            if not self.stretched:
                return rows
            # Each row stays where it was recorded. Resizing would move the eyes a row apart.
            stretch = np.array([[1.0, 0, 0], [0, 2, half]])
            return cv2.warpAffine(rows, stretch, self.eye_size, borderMode=cv2.BORDER_REPLICATE)
        part = np.split(frame, 2, axis=1 - self._axis)[half]
        return cv2.resize(part, self.eye_size, interpolation=cv2.INTER_CUBIC) if self.stretched else part.copy()

    def pixels(self, frame_px: np.ndarray, eye: str) -> np.ndarray:
        """Where pixels (N, 2) of the whole frame lie in one eye's picture."""
        pixels, axis, half = frame_px.astype(float), self._axis, self._half(eye)
        if self.layout != "interleaved":
            pixels[:, axis] -= half * self.stored_size[axis]
            if self.stretched:
                pixels[:, axis] = 2 * pixels[:, axis] + 0.5
        elif not self.stretched:
            pixels[:, axis] = (pixels[:, axis] - half) / 2
        return pixels

    @property
    def _axis(self) -> int:
        return 0 if self.layout == "side-by-side" else 1

    def _half(self, eye: str) -> int:
        return int((eye == "right") != self.swapped)


def guess_layout(picture: np.ndarray) -> str | None:
    """The way in which a picture seems to hold two views of one scene, if it does."""
    height, width = (side // 2 for side in picture.shape[:2])
    if min(height, width) < 32:
        return None
    grey = cv2.cvtColor(picture[: 2 * height, : 2 * width], cv2.COLOR_RGB2GRAY)
    next_row, same_eye = (cv2.norm(grey[:-rows], grey[rows:], cv2.NORM_L1) for rows in (1, 2))
    if next_row > 2 * same_eye and next_row > 3 * grey.size:
        return "interleaved"
    small = cv2.resize(grey, (256, 256), interpolation=cv2.INTER_AREA).astype(np.float32)
    detail = np.clip(small - cv2.GaussianBlur(small, (0, 0), 6), -10, 10)
    for layout, axis in (("side-by-side", 1), ("top-bottom", 0)):
        first, second = np.split(detail, 2, axis)
        rows, columns = first.shape
        middle = first[rows // 8 : -rows // 8, columns // 4 : -columns // 4]
        if middle.std() > 1 and cv2.matchTemplate(second, middle, cv2.TM_CCOEFF_NORMED).max() > 0.6:
            return layout
    return None
