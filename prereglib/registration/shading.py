"""The scope carries its own light, so tissue darkens as it turns away. That shows the folds and ridges of an organ.

Only fine shading is used: over longer distances it cannot be told from the tissue's own colour.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from prereglib.fitting.matches import Matches, shift_planes
from prereglib.fitting.solver import Equations, State
from prereglib.geometry.camera import Camera
from prereglib.registration.noise import TAIL
from prereglib.registration.surface import PosedSurface

CELL = 0.01
"""The picture is averaged over cells of this angle."""
DETAIL_CELLS = 3.0
"""Shading broader than a Gaussian of this size is ignored."""
STEEPEST = 1200
"""So many cells, where the predicted shading changes fastest, hold nearly all the information."""
AMBIENT = 0.3
"""The light scattered back from around, as a share of the direct light."""
CLIP = 8.0
"""Detail stronger than this many times the median is a stain or a reflection, and is held to that."""
SATURATION = 300.0
"""Beyond this gain in log-likelihood, more counts less and less: on plain tissue the light's model is what errs."""
FEWEST_CELLS = 200


@dataclass(frozen=True, eq=False)
class Cells:
    """A picture's brightness and colour on a coarse grid."""

    camera: Camera
    """The camera whose pixels are the cells."""
    usable: np.ndarray
    """(h, w) bool: on the organ, and neither a highlight nor an instrument."""
    channels: np.ndarray
    """(h, w, 3) float32: the log of the brightness, then two log ratios of colours, which shading leaves alone."""


def cells_of(picture: np.ndarray, camera: Camera, region: np.ndarray, masked: bool) -> Cells:
    """The cells that lie well inside the organ's `region` (H, W) bool, which is the user's mask or a guess."""
    side = max(round(CELL * camera.focal_px), 2)
    size = (camera.width // side, camera.height // side)
    colours = cv2.resize(picture, size, interpolation=cv2.INTER_AREA).astype(np.float32) + 4
    inside = cv2.resize(region.astype(np.uint8) * 255, size, interpolation=cv2.INTER_AREA) == 255
    saturation = np.ptp(colours, axis=2) / colours.max(axis=2)
    if inside.any():
        inside &= saturation > np.median(saturation[inside]) / 2
    red, green, blue = np.log(colours).transpose(2, 0, 1)
    channels = np.dstack([np.log(colours.sum(axis=2)), red - green, green - blue])
    if not masked and inside.any():  # Whatever covers the organ seldom has its colour.
        offsets = np.abs(channels[:, :, 1:] - np.median(channels[inside, 1:], axis=0))
        alike = (offsets <= 5 * np.median(offsets[inside], axis=0)).all(axis=2)
        inside &= cv2.erode(alike.astype(np.uint8), np.ones((3, 3))) > 0
    return Cells(camera.scaled(*size), inside, channels)


@dataclass(frozen=True, eq=False, kw_only=True)
class ShadingTerm:
    """The picture's fine shading follows the model's. Its strength is fitted, so a picture without any has no say."""

    surface: PosedSurface
    camera: Camera
    cells: Cells
    view: int = 0

    @cached_property
    def _pixels(self) -> np.ndarray:
        """Where the usable cells lie in the full picture."""
        rows, columns = np.nonzero(self.cells.usable)
        side = np.array([self.camera.width, self.camera.height]) / self.cells.usable.shape[::-1]
        return (np.column_stack([columns, rows]) + 0.5) * side - 0.5

    @cached_property
    def _coverage(self) -> np.ndarray:
        return _blur(self.cells.usable.astype(np.float32))[self.cells.usable]

    @cached_property
    def _colour_basis(self) -> np.ndarray:
        colours = self.cells.channels[self.cells.usable, 1:]
        return np.linalg.qr(np.column_stack([self._detail(colour) for colour in colours.T]))[0]

    @cached_property
    def _observed(self) -> np.ndarray:
        detail = self._colourless(self._detail(self.cells.channels[self.cells.usable, 0]))
        limit = CLIP * np.median(np.abs(detail))
        return detail.clip(-limit, limit)

    def add_to(self, equations: Equations, state: State) -> None:
        if len(self._pixels) < FEWEST_CELLS:
            return
        seen = self.surface.seen(state, self.view, self.camera)
        hits, depth_mm = self.surface.cast(seen, self._pixels)
        hit = np.isfinite(depth_mm)
        if hit.sum() < FEWEST_CELLS:
            return
        points_mm, normals = hits.blend(seen.vertices_mm), hits.blend(seen.normals)
        distance_mm = np.maximum(np.linalg.norm(points_mm, axis=1), 1)
        facing = -np.sum(normals * points_mm, axis=1) / distance_mm / np.maximum(np.linalg.norm(normals, axis=1), 1e-9)
        shading = np.log((facing.clip(0, 1) + AMBIENT) / np.where(hit, distance_mm, np.median(distance_mm[hit])) ** 2)
        predicted = self._colourless(self._detail(shading))
        gain = float(predicted @ self._observed / max(predicted @ predicted, 1e-12))
        if gain <= 0:
            return
        errors = self._observed - gain * predicted
        variance = max(float(np.mean(errors**2)), 1e-5)
        votes = self._independence(errors)
        explained = votes * len(errors) / 2 * np.log(max(float(np.mean(self._observed**2)), variance) / variance)
        votes /= 1 + explained / SATURATION
        cost = equations.cost - SATURATION * float(np.log1p(explained / SATURATION))

        slopes = np.column_stack([self._detail(slope) for slope in self._slopes(shading)])
        chosen = np.argsort(-np.square(slopes).sum(axis=1) * hit)[: min(STEEPEST, hit.sum())]
        sigma = np.sqrt(variance)
        by_point = -gain / sigma * slopes[chosen, None] @ self.cells.camera.project_jacobian(points_mm[chosen])
        planes, depth = shift_planes(self.camera, points_mm[chosen], by_point, errors[chosen, None] / sigma)
        tissue = self.surface.tissue_at(hits[chosen], state)
        Matches(tissue, planes, depth, self.view, (TAIL, TAIL), votes).add_to(equations, state)
        equations.cost = cost

    def _picture(self, values: np.ndarray, elsewhere: float = 0.0) -> np.ndarray:
        picture = np.full(self.cells.usable.shape, elsewhere, np.float32)
        picture[self.cells.usable] = values
        return picture

    def _detail(self, values: np.ndarray) -> np.ndarray:
        """The usable cells' values less their local mean."""
        return values - _blur(self._picture(values))[self.cells.usable] / self._coverage

    def _colourless(self, values: np.ndarray) -> np.ndarray:
        """The values less what the tissue's changes of colour explain."""
        return values - self._colour_basis @ (values @ self._colour_basis)

    def _slopes(self, values: np.ndarray) -> list[np.ndarray]:
        """The change per cell along x and along y, one-sided beside an unusable cell."""
        picture = np.pad(self._picture(values, np.nan), 1, constant_values=np.nan)
        across, down = np.diff(picture[1:-1], axis=1), np.diff(picture[:, 1:-1], axis=0)
        slopes = []
        for before, after in ((across[:, :-1], across[:, 1:]), (down[:-1], down[1:])):
            sides = np.array([before[self.cells.usable], after[self.cells.usable]])
            slopes.append(np.nansum(sides, axis=0) / np.maximum(np.isfinite(sides).sum(axis=0), 1))
        return slopes

    def _independence(self, errors: np.ndarray) -> float:
        """The share of one measurement that a cell is worth, from how much its error resembles its neighbours'."""
        picture = self._picture(errors)
        products = np.array([np.sum(picture[1:] * picture[:-1]), np.sum(picture[:, 1:] * picture[:, :-1])])
        likeness = (products / max(errors @ errors, 1e-12)).clip(0, 1)
        return float(np.prod((1 - likeness) / (1 + likeness)))


def _blur(picture: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(picture, (0, 0), DETAIL_CELLS, borderType=cv2.BORDER_CONSTANT)
