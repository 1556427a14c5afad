"""What each tissue looks like, learnt from the user's patches."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from operator import itemgetter

import cv2
import numpy as np

from prereglib.errors import InputError
from prereglib.registration.annotation import BACKGROUND, Patch
from prereglib.tracking.colours import colour_counts
from prereglib.tracking.forest import Forest, pixel_features, train_forest

_TRAINING_PIXELS = 6000
_DISTILLING_PIXELS = 60_000
_PREVIEW_PIXELS = 250_000
_PATCH_PX = 20


@dataclass(frozen=True, eq=False)
class Appearance:
    labels: tuple[str, ...]
    forest: Forest
    colours: np.ndarray
    """(bins, labels): the forest distilled into each label's colour histogram."""

    def probabilities(self, picture: np.ndarray) -> np.ndarray:
        """The forest's probability (H, W, labels) of each label, evaluated on a grid and interpolated."""
        height, width = picture.shape[:2]
        step = max(np.sqrt(height * width / _PREVIEW_PIXELS), 1)
        rows, columns = (np.linspace(-0.5, size - 0.5, 2 * round(size / step) + 1)[1::2] for size in (height, width))
        grid = np.stack(np.meshgrid(columns, rows), axis=-1)
        coarse = self.forest.probabilities(pixel_features(picture, grid.reshape(-1, 2)))
        return np.dstack([cv2.resize(label.reshape(grid.shape[:2]), (width, height)) for label in coarse.T])


def train_appearance(samples: Sequence[tuple[np.ndarray, Sequence[Patch]]], seed: int = 0) -> Appearance:
    """Train the forest on patches of RGB pictures, under brighter and dimmer light too."""
    # Sorting makes the result independent of the order in which a file or a scene lists its patches.
    ordered = sorted(((picture, sorted(map(astuple, patches))) for picture, patches in samples), key=itemgetter(1))
    marked = [(picture, Patch(*patch)) for picture, patches in ordered for patch in patches]
    labels = tuple(sorted({patch.label for _, patch in marked}))
    if BACKGROUND not in labels or len(labels) < 2:
        raise InputError(
            f"Tracking needs patches of the organ and of the {BACKGROUND}, and there are "
            f"{'only patches of ' + ', '.join(labels) if labels else 'none'}. Mark a few of each, or give a mask."
        )
    random, count = np.random.default_rng(seed), max(_TRAINING_PIXELS // len(marked), 10)
    features = [
        pixel_features(
            picture,
            random.integers((patch.left, patch.top), (patch.right, patch.bottom), (count, 2)),
            _lighting(random, count),
        )
        for picture, patch in marked
    ]
    numbers = np.repeat([labels.index(patch.label) for _, patch in marked], count)
    forest = train_forest(np.concatenate(features), numbers, seed)

    # Only colours that the pictures hold are distilled, so that a tool which enters later belongs to no label.
    pictures = [picture for picture, patches in ordered if patches]
    colours, shares = [], []
    for picture in pictures:
        pixels = random.integers(picture.shape[1::-1], size=(_DISTILLING_PIXELS // len(pictures) + 1, 2))
        shares.append(forest.probabilities(pixel_features(picture, pixels)) ** 3)
        colours.append(picture[pixels[:, 1], pixels[:, 0]] * _lighting(random, len(pixels))[:, None])
    return Appearance(labels, forest, colour_counts(np.concatenate(colours), np.concatenate(shares)))


def patches_from_mask(mask: np.ndarray, organ: str, valid: np.ndarray | None = None) -> list[Patch]:
    """Patches spread over an organ's mask (H, W) and over the background around it, clear of the mask's edge."""
    patches = []
    for label, region in ((organ, mask), (BACKGROUND, ~mask)):
        room = (region if valid is None else region & valid).astype(np.uint8)
        window = np.ones((_PATCH_PX * 3 // 2,) * 2, np.uint8)
        clear = cv2.erode(room, window, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
        step = max(int(np.sqrt(np.count_nonzero(clear) / 40)), 1)
        for top, left in (np.argwhere(clear[::step, ::step]) * step - _PATCH_PX // 2).tolist():
            patches.append(Patch(label, left, top, left + _PATCH_PX, top + _PATCH_PX))
    return patches


def _lighting(random: np.random.Generator, count: int) -> np.ndarray:
    """Gains, mostly below one: patches are marked in good light, and an organ darkens towards its outline."""
    return np.exp(random.uniform(np.log(0.35), np.log(1.4), count))
