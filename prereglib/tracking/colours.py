"""A table from a pixel's colour to its label, which follows the light as it changes."""

from collections.abc import Iterable

import cv2
import numpy as np

LEVELS = 32
"""Bins along each of red, green and blue."""
UNKNOWN = np.float32(2e-5)
"""The histogram density at which a colour is as likely to belong to no label at all."""
_RENEWAL = 0.3


def colour_bins(colours: np.ndarray) -> np.ndarray:
    """The table's rows (N,) for RGB colours (N, 3)."""
    return (np.clip(colours, 0, 255).astype(np.intp) // (256 // LEVELS)) @ (LEVELS**2, LEVELS, 1)


def colour_counts(colours: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Smoothed histograms (bins, labels), each summing to one, of colours (N, 3) shared (N, labels) among labels."""
    bins, histograms = colour_bins(colours), []
    smoothing = cv2.sepFilter2D(np.eye(LEVELS), -1, np.array([0.15, 0.7, 0.15]), np.ones(1))
    for share in shares.T:
        cube: np.ndarray = np.bincount(bins, share, LEVELS**3).reshape((LEVELS,) * 3)
        for _ in range(3):
            cube = (cube @ smoothing).transpose(2, 0, 1)
        histograms.append(cube.ravel() / max(cube.sum(), 1e-9))
    return np.ascontiguousarray(np.column_stack(histograms), np.float32)


class ColourTable:
    """Half of each histogram stays as the user's patches made it, so that no run of bad frames can spoil it."""

    def __init__(self, labels: tuple[str, ...], histograms: np.ndarray, seed: int) -> None:
        self.labels = labels
        self.densities = np.array(histograms.T, order="C")
        """(labels, bins)."""
        self._lasting = self.densities / 2
        self._random = np.random.default_rng(seed)

    def bits(self, labels: Iterable[str]) -> int:
        """A set of labels as one number. Those without patches are left out."""
        return sum(1 << self.labels.index(label) for label in set(labels) if label in self.labels)

    def probability(self, colours: np.ndarray, bits: int) -> np.ndarray:
        """That each of the colours (N, 3) belongs to one of a set of labels."""
        densities = self.densities[:, colour_bins(colours)]
        return (bits >> np.arange(len(self.labels)) & 1) @ densities / (densities.sum(axis=0) + UNKNOWN)

    def learn(self, label: str, colours: np.ndarray) -> None:
        """Move one label's histogram towards colours (N, 3) that are known to be its own."""
        if label in self.labels and len(colours) >= 50:
            row = self.labels.index(label)
            self.densities[row] += _RENEWAL * (self._lasting[row] - self.densities[row])
            jittered = np.repeat(colours, 2, axis=0) + self._random.integers(-5, 6, (2 * len(colours), 3))
            np.add.at(self.densities[row], colour_bins(jittered), np.float32(_RENEWAL / 2 / len(jittered)))
