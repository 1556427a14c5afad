"""Smooth outlines of masks, and the strokes that draw them."""

import cv2
import numpy as np

Colour = tuple[int, int, int]
"""Red, green and blue, from 0 to 255."""

_FRACTION_BITS = 4
_SHADOW = (20, 20, 20)


def outlines_px(mask: np.ndarray) -> list[np.ndarray]:
    """The mask's edges as lines (N, 2) of points about a pixel apart. Where it runs out of the picture, so do they."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    left, top, pad = max(left - 1, 0), max(top - 1, 0), 8
    window = mask[top : top + height + 2, left : left + width + 2].view(np.uint8)
    padded = cv2.copyMakeBorder(window, pad, pad, pad, pad, cv2.BORDER_REPLICATE)
    lines = []
    for contour in cv2.findContours(padded, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE, offset=(left - pad, top - pad))[0]:
        wrapped = contour[np.arange(-4, len(contour) + 5) % len(contour), 0].astype(np.float32)
        smooth = cv2.blur(wrapped, (1, 7))[3:-3]
        along = smooth[2:] - smooth[:-2]
        # A contour runs through the centres of the outermost pixels, which lie 0.45 px inside the edge on average.
        outward = along[:, ::-1] * (-0.45, 0.45) / np.maximum(np.hypot(*along.T), 1e-6)[:, None]
        lines.append(smooth[1:-1] + outward)
    return lines


def stroke(
    picture: np.ndarray, lines_px: list[np.ndarray], colour: Colour, width_px: int, dash_px: tuple[int, int] | None
) -> None:
    """Draw lines, whole or with `dash_px` drawn and skipped in turn, with a shadow that sets them off on any tissue."""
    for line in lines_px:
        fixed = np.rint(line * 2**_FRACTION_BITS).astype(np.int32)
        if dash_px is None or len(fixed) < sum(dash_px):
            pieces = np.concatenate([fixed[:: 4 * width_px], fixed[-1:]])[None]
        else:
            starts = np.arange(0, len(fixed) - dash_px[0], sum(dash_px))
            pieces = fixed[starts[:, None] + np.array([0, dash_px[0] // 2, dash_px[0]])]
        for shade, shift in ((_SHADOW, 2**_FRACTION_BITS), (colour, 0)):
            cv2.polylines(picture, pieces + shift, False, shade, width_px, cv2.LINE_AA, _FRACTION_BITS)
