"""An organ's mask, from a picture of it and from the areas drawn around it."""

from pathlib import Path

import cv2
import numpy as np

from prereglib.errors import InputError
from prereglib.io.packing import Packing, Size
from prereglib.io.shapes import Shape


def unpack(mask: np.ndarray, packing: Packing | None, eye: str) -> np.ndarray:
    """One eye's part of a mask that was drawn on a frame packed in that way, or else the mask itself."""
    return mask if packing is None else packing.picture(mask * np.uint8(255), eye) > 127


def paint(areas: list[Shape], hiders: set[str], size: Size) -> np.ndarray:
    """Two masks (2, H, W): of the areas whose labels are not among the `hiders`, and of those that are."""
    layers = np.zeros((2, size[1], size[0]), np.uint8)
    for shape in areas:
        canvas = layers[int(shape.label in hiders)]
        if shape.mask is None:
            cv2.fillPoly(canvas, [np.rint(shape.points_px * 16).astype(np.int32)], 1, shift=4)
        else:
            shift = np.column_stack([np.eye(2), np.rint(shape.points_px.min(axis=0))])
            canvas[cv2.warpAffine(shape.mask.view(np.uint8), shift, size, flags=cv2.INTER_NEAREST) > 0] = 1
    return layers > 0


def check_mask(path: Path | None, mask: np.ndarray) -> None:
    if (count := np.count_nonzero(mask)) < 25:
        raise InputError(f"{path} marks {count} pixels; mark the organ's visible part")
    if np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean() > 0.9 or mask[[0, -1]][:, [0, -1]].all():
        raise InputError(
            f"{path} marks {mask.mean():.0%} of the picture, out to its corners; "
            "the organ should be white on black, with every other label removed"
        )
