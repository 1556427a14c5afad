"""The forces that surgery puts on an organ. Each load is drawn at random, and sized afterwards in millimetres."""

import numpy as np

from prereglib.catalog.settings import CatalogSettings
from prereglib.catalog.tissue import Tissue

POSTERIOR, SUPERIOR = np.array([0.0, 1, 0]), np.array([0.0, 0, 1])
SHIFT_WIDTHS = (0.22, 0.65)
"""How broad a shift of the surroundings is, as a multiple of the organ's size."""


class Loads:
    """Each method is named after its load, and gives forces (N, 3) on the body's nodes."""

    def __init__(self, tissue: Tissue, settings: CatalogSettings, bed: np.ndarray, rng: np.random.Generator) -> None:
        """`bed` (N,) is the stiffness of the springs that stand for whatever surrounds the organ."""
        self.tissue, self.settings, self.bed, self.rng = tissue, settings, bed, rng
        surface = tissue.organ.surface
        self.faces_mm = surface.vertices_mm[surface.faces].mean(axis=1)
        self.areas_mm2 = np.linalg.norm(surface.face_areas_mm2, axis=1)
        self.normals = surface.face_areas_mm2 / np.maximum(self.areas_mm2, 1e-12)[:, None]
        self.faces_to_nodes = (tissue.body.interpolation(self.faces_mm).T * self.areas_mm2).tocsr()
        self.centre_mm = np.average(tissue.body.nodes_mm, axis=0, weights=tissue.volumes_mm3)
        self.untouched_mm2 = np.full(len(self.faces_mm), 1e6)
        self.tumour_turn = 0

    def pneumoperitoneum(self) -> np.ndarray:
        """Gas presses on the side that the abdominal wall has lifted off, and the far side bears it."""
        front = self._direction(-POSTERIOR, 0.5)
        return self._pressure(np.abs(self.normals @ front) * self._patch(self._face(front), self.tissue.size_mm))

    def gravity(self) -> np.ndarray:
        """The organ's weight turns as the table is tilted, and it sags about where it rests."""
        change = self._direction(POSTERIOR, 0.8) - POSTERIOR
        support = self._patch(self._face(POSTERIOR), 0.5 * self.tissue.size_mm)
        reaction = self.faces_to_nodes @ support
        return np.outer(self.tissue.volumes_mm3 / self.tissue.volumes_mm3.sum() - reaction / reaction.sum(), change)

    def breathing(self) -> np.ndarray:
        """The diaphragm pushes the upper side towards the feet."""
        up = self._direction(SUPERIOR, 0.3)
        dome = np.maximum(self.normals @ up, 0) * self._patch(self._face(up), 0.7 * self.tissue.size_mm)
        return np.outer(self.faces_to_nodes @ dome, -up)

    def tool(self) -> np.ndarray:
        """A tool pushes or pulls. Each one lands far from the earlier ones, so that few cover the surface."""
        face = int(np.argmax(self.untouched_mm2 * self.rng.uniform(0.5, 1, len(self.faces_mm))))
        self.untouched_mm2 = np.minimum(self.untouched_mm2, np.square(self.faces_mm - self.faces_mm[face]).sum(axis=1))
        contact = self._patch(face, self.rng.uniform(*sorted(self.settings.tool_radius_mm)) / 2)
        contact *= self.normals @ self.normals[face] > 0
        return np.outer(
            self.faces_to_nodes @ contact, self.rng.choice([-1, 1]) * self._direction(self.normals[face], 0.3)
        )

    def lift(self) -> np.ndarray:
        """A retractor lifts an outlying lobe or pole across its length."""
        reach_mm = np.linalg.norm(self.faces_mm - self.centre_mm, axis=1)
        face = self._draw(self.areas_mm2 * reach_mm**3)
        across = np.cross(self.faces_mm[face] - self.centre_mm, self.rng.normal(size=3))
        return np.outer(self.faces_to_nodes @ self._patch(face, 0.3 * self.tissue.size_mm), across)

    def neighbours(self) -> np.ndarray:
        """The fat and the organs around it shift over a broad region, and carry it along."""
        width_mm = self.tissue.size_mm * self.rng.uniform(*SHIFT_WIDTHS)
        shift = _bell(self.tissue.body.nodes_mm, self.faces_mm[self._draw(self.areas_mm2)], width_mm)
        return np.outer(self.bed * shift, self.rng.normal(size=3))

    def tumour(self) -> np.ndarray:
        """One tumour is pushed, squeezed and sheared against the tissue around it."""
        centre_mm, radius_mm = self.tissue.tumours[self.tumour_turn % len(self.tissue.tumours)]
        self.tumour_turn += 1
        nodes_mm, radius_mm = self.tissue.body.nodes_mm, max(radius_mm, self.tissue.body.spacing_mm)
        pull = self.rng.normal(size=3) + (nodes_mm - centre_mm) / radius_mm @ self.rng.normal(size=(3, 3))
        return (self.tissue.volumes_mm3 * _bell(nodes_mm, centre_mm, 0.7 * radius_mm))[:, None] * pull

    def _pressure(self, pressure: np.ndarray) -> np.ndarray:
        return self.faces_to_nodes @ (-pressure[:, None] * self.normals)

    def _patch(self, face: int, width_mm: float) -> np.ndarray:
        return _bell(self.faces_mm, self.faces_mm[face], width_mm)

    def _face(self, facing: np.ndarray) -> int:
        """A face on the side that looks that way."""
        return self._draw(self.areas_mm2 * np.maximum(self.normals @ facing, 0))

    def _draw(self, odds: np.ndarray) -> int:
        return int(self.rng.choice(len(odds), p=odds / odds.sum()))

    def _direction(self, about: np.ndarray, scatter: float) -> np.ndarray:
        direction = about + scatter * self.rng.normal(size=3)
        return direction / np.linalg.norm(direction)


def _bell(points_mm: np.ndarray, centre_mm: np.ndarray, width_mm: float) -> np.ndarray:
    return np.exp(-np.square(points_mm - centre_mm).sum(axis=1) / (2 * width_mm**2))
