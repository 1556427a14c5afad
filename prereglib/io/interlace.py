"""Pictures whose even and odd rows were taken at different moments."""

from contextlib import suppress

import cv2
import numpy as np

from prereglib.errors import InputError
from prereglib.io.video import Source

SAMPLED_KEY_FRAMES = 6
SAMPLED_FIRST_FRAMES = 3
COLUMNS = 24
RUN_ROWS = 32
NOISE_LEVELS = 2
COMBED_SHARE = 0.03
"""Of the runs of rows that are sampled. Thin lines in console graphics comb fewer."""


def is_interlaced(source: Source) -> bool:
    """Whether the file says so or, since many recorders do not, a few frames that are quick to reach show it.

    One answer serves all frames: a picture whose sharpness came and went would upset tracking.
    """
    if source.interlaced:
        return True
    spread = np.linspace(0, len(source.key_frames) - 1, SAMPLED_KEY_FRAMES).astype(int)
    frames = np.union1d(range(min(len(source.times_s), SAMPLED_FIRST_FRAMES)), source.key_frames[spread])
    with suppress(InputError):  # A damaged frame is reported when it is needed.
        return any(is_combed(source.picture(frame)) for frame in frames.tolist())
    return False


def is_combed(picture: np.ndarray) -> bool:
    """Whether, in part of an RGB picture, rows are more like the next but one than like the next."""
    runs, step = (len(picture) - 2) // RUN_ROWS, max(picture.shape[1] // COLUMNS, 1)
    if runs == 0:
        return False
    green = picture[: runs * RUN_ROWS + 2, step // 2 :: step, 1].astype(np.int16)
    other_field, same_field = (
        np.abs(rows - green[:-2]).reshape(runs, RUN_ROWS, -1).sum(axis=1) for rows in (green[1:-1], green[2:])
    )
    return bool((other_field > 1.3 * same_field + NOISE_LEVELS * RUN_ROWS).mean() > COMBED_SHARE)


class TopFields:
    """A source in which each odd row is replaced by the mean of its neighbours.

    Unlike FFmpeg's deinterlacers it needs no other frame, so it shows one moment, however the frame was reached.
    """

    def __init__(self, source: Source) -> None:
        self._source = source
        self.path, self.size, self.notes, self.interlaced = source.path, source.size, source.notes, False
        self.times_s, self.key_frames = source.times_s, source.key_frames

    def picture(self, frame: int) -> np.ndarray:
        field = self._source.picture(frame)[::2]
        below = np.concatenate([field[1:], field[-1:]])
        whole = np.repeat(field, 2, axis=0)
        whole[1::2] = cv2.addWeighted(field, 0.5, below, 0.5, 0)
        return whole[: self.size[1]]

    def close(self) -> None:
        self._source.close()
