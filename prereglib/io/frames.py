"""A recording, whatever it came from: each eye's picture for each frame."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from prereglib.calibration.valid_region import find_valid_region, is_lit, within_lens
from prereglib.errors import InputError
from prereglib.geometry.camera import Rig
from prereglib.io.packing import Arrangement, Packing, Size
from prereglib.io.video_index import DEFAULT_FPS
from prereglib.threads import thread_count

Images = dict[str, np.ndarray]
"""Each eye's (H, W, 3) uint8 RGB picture."""

FRAMES_AHEAD = 6
SAMPLES = 4


@dataclass(eq=False)
class Recording:
    """A video or a set of stills. Frames are decoded when asked for, and none is kept for long."""

    read: Callable[[int], Images]
    times_s: np.ndarray
    size: Size
    """One eye's width and height."""
    eyes: tuple[str, ...]
    is_video: bool = True
    calibration: Rig | None = None
    has_pictures: bool = True
    """False for the blank stills of a case that has only annotations."""
    read_eye: Callable[[int, str], np.ndarray] | None = None
    """Where one eye's picture costs less than both."""
    arrangement: Arrangement = field(default_factory=Arrangement)
    packing: Packing | None = None
    key_frames: np.ndarray | None = None
    """The frames that are quick to reach, if not all are."""
    reference_frame: int = 0
    """A frame known to show the operation, such as the first annotated one."""
    regions: dict[str, np.ndarray] = field(default_factory=dict)
    """The user's valid region for each eye that has one."""
    excluded: Sequence[tuple[int, int, int, int]] = ()
    """Boxes (left, top, width, height) that are valid in neither eye."""
    notes: list[str] = field(default_factory=list)
    """What the user should be told about how the recording was read."""
    release: Callable[[], None] = lambda: None
    _lock: threading.Lock = field(default_factory=threading.Lock, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.times_s)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self.release()

    @property
    def rig(self) -> Rig:
        if self.calibration is None:
            raise InputError("the recording has no calibration; choose one first")
        return self.calibration

    @property
    def fps(self) -> float:
        """The usual rate. `times_s` has each frame's own time."""
        if len(self) < 2:
            return DEFAULT_FPS
        steps_s = np.diff(self.times_s)
        usual_s = np.sort(steps_s)[len(steps_s) // 2]
        # Some files round their times to a millisecond.
        return round(float(1 / steps_s[np.abs(steps_s - usual_s) <= 0.2 * usual_s].mean()), 6)

    @property
    def quick_frames(self) -> np.ndarray:
        return np.arange(len(self)) if self.key_frames is None else self.key_frames

    def frame(self, index: int) -> Images:
        with self._lock:
            return self.read(self._existing(index))

    def picture(self, index: int, eye: str) -> np.ndarray:
        """One eye of a frame."""
        if self.read_eye is None:
            return self.frame(index)[eye]
        with self._lock:
            return self.read_eye(self._existing(index), eye)

    def frames(self, start: int = 0, stop: int | None = None, backwards: bool = False) -> Iterator[tuple[int, Images]]:
        """Frames `start` to `stop - 1`, or the same from last to first, decoded ahead if a thread can be spared."""
        indices = range(max(start, 0), len(self) if stop is None else min(stop, len(self)))[:: -1 if backwards else 1]
        if thread_count() == 1:
            yield from ((index, self.frame(index)) for index in indices)
            return
        decoder = ThreadPoolExecutor(1, "decoder")
        try:
            ahead = deque(decoder.submit(self.frame, index) for index in indices[:FRAMES_AHEAD])
            for position, index in enumerate(indices, FRAMES_AHEAD):
                if position < len(indices):
                    ahead.append(decoder.submit(self.frame, indices[position]))
                yield index, ahead.popleft().result()
        finally:
            decoder.shutdown(cancel_futures=True)

    def sample_frames(self) -> list[int]:
        """The reference frame, then a few that are quick to reach and far enough from it to show movement."""
        if not self.is_video:
            return list(dict.fromkeys([self.reference_frame, *range(min(len(self), SAMPLES))]))
        quick = self.quick_frames
        later = quick[(quick > self.reference_frame + 10) & (quick < self.reference_frame + 2000)]
        if not len(later):
            later = np.array([min(self.reference_frame + 15, len(self) - 1)])
        spread = later[np.linspace(len(later) - 1, 0, SAMPLES, endpoint=False).astype(int)[::-1]]
        return list(dict.fromkeys([self.reference_frame, *spread.tolist()]))

    @cached_property
    def valid(self) -> dict[str, np.ndarray]:
        """For each eye, the pixels (H, W) that show the scene and that the lens model covers."""
        automatic = [eye for eye in self.eyes if eye not in self.regions and self.has_pictures]
        samples = self._lit_samples() if automatic else []
        valid = {}
        for eye in self.eyes:
            valid[eye] = np.ones(self.size[::-1], bool)
            if eye in self.regions:
                valid[eye] &= self.regions[eye]
            elif samples:
                valid[eye] = find_valid_region([images[eye] for images in samples])
            if self.calibration:
                valid[eye] &= within_lens(self.calibration[eye])
            for left, top, width, height in self.excluded:
                valid[eye][max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)] = False
        return valid

    def _existing(self, index: int) -> int:
        if not 0 <= index < len(self):
            raise InputError(f"there is no frame {index}; the recording has frames 0 to {len(self) - 1}")
        return int(index)

    def _lit_samples(self) -> list[Images]:
        samples = (self.frame(index) for index in self.sample_frames())
        return [images for images in samples if all(map(is_lit, images.values()))]
