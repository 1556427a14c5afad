"""Procedural tiles of tissue and metal. Each repeats without a seam."""

from collections.abc import Sequence
from functools import cached_property

import cv2
import numpy as np
from scipy import fft

TILE_MM = 128.0

Colour = tuple[int, int, int]
_BLOOD: Colour = (118, 12, 18)


def make_tiles(materials: Sequence[str], size_px: int, rng: np.random.Generator) -> np.ndarray:
    """(M, size, size, 8) uint8: red, green, blue, gloss, two slopes about 128, and a grain that frays its edges."""
    painter = _Painter(size_px, rng)
    return np.stack([getattr(painter, material)() for material in materials])


class _Painter:
    """Each public method paints one material. They share a few noise fields, shifted so that none lines up."""

    def __init__(self, size_px: int, rng: np.random.Generator):
        self._size, self._rng, self._per_mm = size_px, rng, size_px / TILE_MM
        self._white = fft.rfft2(rng.standard_normal((size_px, size_px), np.float32))
        self._frequency = np.hypot(fft.fftfreq(size_px)[:, None], fft.rfftfreq(size_px)).astype(np.float32)
        self._fields: dict[float, np.ndarray] = {}

    def kidney(self) -> np.ndarray:
        colour = self._mottled((132, 56, 62), (146, 88, 104))
        colour = _over(colour, (205, 170, 178), 0.4 * self._fibres())
        colour = _over(colour, (112, 24, 40), 0.6 * self._vessels())
        return self._tile(colour, gloss=0.9, relief_mm=0.025 * self._noise(2.5) + 0.09 * self._noise(9))

    def tumour(self) -> np.ndarray:
        colour = self._mottled((196, 110, 106), (218, 162, 140))
        colour = _over(colour, (168, 36, 44), np.minimum(0.85 * self._vessels() + 0.6 * self._vessels(), 1))
        return self._tile(colour, gloss=0.9, relief_mm=0.02 * self._noise(2.5) + 0.14 * self._noise(9))

    def liver(self) -> np.ndarray:
        colour = self._mottled((104, 42, 42), (122, 62, 64))
        colour = _over(colour, (172, 120, 108), 0.3 * (1 - self._lobules(2.4)) ** 2 + 0.2 * self._fibres())
        colour = _over(colour, (84, 24, 36), 0.35 * self._vessels())
        return self._tile(colour, gloss=0.9, relief_mm=0.03 * self._noise(2.5) + 0.08 * self._noise(9))

    def fat(self) -> np.ndarray:
        # A film of tissue smooths the lobules over in places.
        large = 1 - (1 - self._lobules(11.0)) * _step(self._noise(30) + 0.3, 3.0)
        small = 1 - (1 - self._lobules(4.0)) * _step(self._noise(30), 3.0)
        colour = self._mottled((244, 182, 92), (246, 200, 140), contrast=0.5)
        colour = _over(colour, (176, 78, 50), 0.6 * (1 - large) ** 2 + 0.35 * (1 - small) ** 2)
        colour = _over(colour, (186, 62, 50), 0.6 * _step(self._noise(30) + 0.3 * self._noise(2.5) - 0.6, 2.0))
        colour = _over(colour, (176, 36, 34), 0.55 * self._vessels())
        return self._tile(colour, gloss=1.0, relief_mm=0.8 * large + 0.25 * small + 0.12 * self._noise(9))

    def wall(self) -> np.ndarray:
        colour = self._mottled((208, 112, 104), (226, 160, 146), contrast=0.7)
        colour = _over(colour, (226, 196, 188), 0.4 * self._fibres())
        colour = _over(colour, (104, 52, 96), 0.5 * cv2.GaussianBlur(self._vessels(), (0, 0), 0.3 * self._per_mm))
        colour = _over(colour, (166, 32, 40), 0.6 * self._vessels())
        return self._tile(colour, gloss=0.8, relief_mm=0.03 * self._noise(2.5) + 0.2 * self._noise(9))

    def blood(self) -> np.ndarray:
        return self._tile(self._mottled(_BLOOD, (146, 20, 22), contrast=0.5), 1.0, 0.05 * self._noise(9))

    def vein(self) -> np.ndarray:
        colour = _over(self._mottled((122, 84, 118), (168, 116, 136)), (150, 36, 52), 0.7 * self._vessels())
        return self._tile(colour, gloss=1.0, relief_mm=0.02 * self._noise(2.5) + 0.1 * self._noise(9))

    def steel(self) -> np.ndarray:
        return self._tile(self._flat((128, 120, 120)), gloss=1.0, relief_mm=0.004 * self._noise(2.5))

    def sheath(self) -> np.ndarray:
        return self._tile(self._flat((30, 30, 35)), gloss=0.45, relief_mm=0.002 * self._noise(2.5))

    def _shifted(self, field: np.ndarray) -> np.ndarray:
        return np.roll(field, self._rng.integers(self._size, size=2), axis=(0, 1))

    def _noise(self, wavelength_mm: float) -> np.ndarray:
        """Unit variance, with detail down to about that wavelength and fading above it."""
        if wavelength_mm not in self._fields:
            relative = self._frequency * (wavelength_mm * self._per_mm)
            field = fft.irfft2(self._white * (np.exp(-np.minimum(relative**2, 30)) * relative / (0.1 + relative**2)))
            self._fields[wavelength_mm] = field / field.std()
        return self._shifted(self._fields[wavelength_mm])

    def _flat(self, colour: Colour) -> np.ndarray:
        return np.tile(np.array(colour, np.float32)[:, None, None], (1, self._size, self._size))

    def _mottled(self, first: Colour, second: Colour, contrast: float = 1.0) -> np.ndarray:
        colour = _over(self._flat(first), second, _step(self._noise(30) + 0.5 * self._noise(9), 3.5))
        colour *= 1 + contrast * (0.03 * self._noise(2.5) + 0.035 * self._noise(0.8))
        return colour

    def _fibres(self) -> np.ndarray:
        """Pale wisps of connective tissue, between 0 and 1."""
        return _step(0.1 - np.abs(self._noise(9) + 0.3 * self._noise(2.5)), 0.6) * _step(self._noise(30), 2.0)

    def _lobules(self, size_mm: float) -> np.ndarray:
        """Cushions that are 1 at their centres and fall towards 0 in the creases between them."""
        margin = round(2 * size_mm * self._per_mm)
        apart = np.ones((self._size, self._size), np.uint8)
        apart[*self._rng.integers(self._size, size=(2, round(1.6 * (TILE_MM / size_mm) ** 2)))] = 0
        cells = cv2.distanceTransformWithLabels(np.pad(apart, margin, "wrap"), cv2.DIST_L2, 5)[1].astype(np.float32)
        places = np.indices(cells.shape, np.float32)[::-1]
        places += [np.pad(self._noise(9), margin, "wrap") * (0.04 * size_mm * self._per_mm) for _ in "xy"]
        warped = cv2.remap(cells, places[0], places[1], cv2.INTER_NEAREST)
        inside = cv2.morphologyEx(warped, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) == 0
        distance = cv2.distanceTransform(inside.view(np.uint8), cv2.DIST_L2, 5)
        cushions = cv2.GaussianBlur(1 - np.exp(-6 * distance / (size_mm * self._per_mm)), (0, 0), 1.5)
        return cushions[margin:-margin, margin:-margin]

    def _vessels(self) -> np.ndarray:
        return self._shifted(np.rot90(self._trees, int(self._rng.integers(4))))

    @cached_property
    def _trees(self) -> np.ndarray:
        """Winding vessels that branch and thin, between 0 and 1."""
        rng, canvas = self._rng, np.zeros((3 * self._size, 3 * self._size), np.uint8)
        cells = np.argwhere(np.ones((5, 5)))  # A root in each leaves no large patch bare.
        starts_mm, headings = TILE_MM * (1 + rng.uniform(cells, cells + 1) / 5), rng.uniform(0, 2 * np.pi, len(cells))
        generations = []
        for length_mm, width_mm, strength in (34, 0.33, 255), (17, 0.15, 235), (9, 0.1, 160), (4, 0.1, 100):
            turns = headings[:, None] + rng.normal(0, 0.24, (len(headings), 24)).cumsum(axis=1)
            steps_mm = np.dstack([np.cos(turns), np.sin(turns)]) * length_mm / 24
            paths_mm = starts_mm[:, None] + steps_mm.cumsum(axis=1) - steps_mm
            generations.append((paths_mm, width_mm, strength))
            forks = np.repeat(np.arange(len(headings)), 4), rng.integers(2, 24, 4 * len(headings))
            starts_mm, headings = paths_mm[forks], turns[forks] + rng.choice([-0.8, 0.8], len(forks[0]))
        for paths_mm, width_mm, strength in reversed(generations):
            paths = list((16 * self._per_mm * paths_mm).astype(np.int32))
            cv2.polylines(canvas, paths, False, (strength,), max(round(width_mm * self._per_mm), 1), cv2.LINE_AA, 4)
        folded = canvas.reshape(3, self._size, 3, self._size).max(axis=(0, 2))
        return cv2.GaussianBlur(folded.astype(np.float32) / 255, (0, 0), 0.8)

    def _tile(self, colour: np.ndarray, gloss: float, relief_mm: np.ndarray) -> np.ndarray:
        slopes = [(np.roll(relief_mm, -1, axis) - np.roll(relief_mm, 1, axis)) * self._per_mm / 2 for axis in (1, 0)]
        wetness = 255 * gloss * _step(self._noise(2.5) + 1, 2.5)
        grain = 128 + 30 * self._noise(9) + 12 * self._noise(2.5)
        channels = [*colour, wetness, *(128 + 127 * slope for slope in slopes), grain, grain]
        return cv2.merge([channel.clip(0, 255).astype(np.uint8) for channel in channels])


def _step(values: np.ndarray, width: float) -> np.ndarray:
    """From 0 to 1 as values cross zero, over that width."""
    return np.clip(0.5 + values / width, 0, 1)


def _over(under: np.ndarray, colour: Colour, opacity: np.ndarray) -> np.ndarray:
    for plane, value in zip(under, colour, strict=True):
        plane += opacity * (value - plane)
    return under
