"""A mask from a few colour patches, by the tracker's random forest. Needs no download."""

from collections.abc import Collection, Sequence

import cv2
import numpy as np

from prereglib.errors import InputError
from prereglib.outlining.cleaning import clean_mask
from prereglib.registration.annotation import BACKGROUND, Patch
from prereglib.tracking.appearance import train_appearance

_BLUR_SHARE = 0.005
"""Of the picture's width. Neighbours outvote single pixels."""


def mask_from_patches(
    picture: np.ndarray, patches: Sequence[Patch], organ_labels: Collection[str], valid: np.ndarray | None = None
) -> np.ndarray:
    """The regions (H, W) that look like the patches with any of `organ_labels`, and that hold such a patch."""
    own = [patch for patch in patches if patch.label in organ_labels]
    if not own or not any(patch.label == BACKGROUND for patch in patches):
        raise InputError(f"An outline from patches needs a rectangle on the organ and one on the {BACKGROUND}.")
    appearance = train_appearance([(picture, patches)])
    chance = appearance.probabilities(picture)[:, :, np.isin(appearance.labels, list(organ_labels))].sum(axis=2)
    mask = cv2.GaussianBlur(chance, (0, 0), _BLUR_SHARE * picture.shape[1]) > 0.5
    _, parts = cv2.connectedComponents((mask if valid is None else mask & valid).astype(np.uint8))
    marked = np.concatenate([parts[patch.top : patch.bottom, patch.left : patch.right].ravel() for patch in own])
    return clean_mask(np.isin(parts, marked[marked > 0]), valid)
