"""From a score for each pixel to a mask without specks or pinholes."""

from collections.abc import Sequence

import cv2
import numpy as np

_SPECK_SHARE = 0.02
"""Parts and holes smaller than this share of the mask are noise, highlights or drops of blood."""


def clean_mask(
    mask: np.ndarray,
    valid: np.ndarray | None = None,
    inside: Sequence[Sequence[float]] = (),
    outside: Sequence[Sequence[float]] = (),
) -> np.ndarray:
    """The mask (H, W) within the field stop. A small part or hole stays only if the user pointed at it."""
    field = np.ones_like(mask) if valid is None else valid
    mask = mask & field
    least_px = _SPECK_SHARE * np.count_nonzero(mask)
    mask = _large_parts(mask, least_px, inside)
    return ~_large_parts(~mask, least_px, outside) & field


def _large_parts(mask: np.ndarray, least_px: float, pixels: Sequence[Sequence[float]]) -> np.ndarray:
    _, parts, statistics, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    kept = statistics[:, cv2.CC_STAT_AREA] >= least_px
    x, y = np.rint(np.reshape(pixels, (-1, 2))).astype(int).clip(0, np.subtract(mask.shape[::-1], 1)).T
    kept[parts[y, x]] = True
    return kept.take(np.asarray(parts, np.intp)) & mask
