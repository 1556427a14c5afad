"""Pictures whose even and odd rows were taken at different moments."""

import cv2
import numpy as np

COLUMNS = 24
RUN_ROWS = 32
NOISE_LEVELS = 2
COMBED_SHARE = 0.03
"""Of the runs of rows that are sampled. Thin lines in console graphics comb fewer."""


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


def top_field(picture: np.ndarray) -> np.ndarray:
    """The picture with each odd row replaced by the mean of its neighbours.

    Unlike FFmpeg's deinterlacers it needs no other frame, so it shows one moment, however the frame was reached.
    """
    field = picture[::2]
    below = np.concatenate([field[1:], field[-1:]])
    whole = np.repeat(field, 2, axis=0)
    whole[1::2] = cv2.addWeighted(field, 0.5, below, 0.5, 0)
    return whole[: len(picture)]
