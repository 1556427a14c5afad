"""The forces that surgery puts on an organ. Each load is drawn at random, and sized afterwards in millimetres.

Places are drawn on the simulation's grid and never among the triangles, so that one organ gets the same catalog
however its surface was meshed or saved.
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from prereglib.catalog.settings import CatalogSettings
from prereglib.catalog.tissue import Tissue

POSTERIOR, SUPERIOR = np.array([0.0, 1, 0]), np.array([0.0, 0, 1])
SHIFT_WIDTHS = (0.22, 0.65)
"""How broad a shift of the surroundings is, as a multiple of the organ's size."""
PLACE_PERIOD = 48
"""Random numbers for places repeat after so many nodes along an axis."""


class Loads:
    """Each public method is named after its load, and gives forces (N, 3) on the body's nodes."""

    def __init__(self, tissue: Tissue, settings: CatalogSettings, bed: np.ndarray, rng: np.random.Generator) -> None:
        """`bed` (N,) is the stiffness of the springs that stand for whatever surrounds the organ."""
        self.tissue, self.settings, self.bed, self.rng = tissue, settings, bed, rng
        surface, body = tissue.organ.surface, tissue.body
        self.faces_mm = surface.vertices_mm[surface.faces].mean(axis=1)
        areas_mm2 = np.linalg.norm(surface.face_areas_mm2, axis=1)
        self.face_normals = _unit(surface.face_areas_mm2)
        self.faces_to_nodes = (body.interpolation(self.faces_mm).T * areas_mm2).tocsr()
        # A place is the piece of surface that falls to one node.
        nodes = np.flatnonzero(tissue.areas_mm2 > 0)
        self.place_areas_mm2 = tissue.areas_mm2[nodes]
        self.places_mm = (self.faces_to_nodes @ self.faces_mm)[nodes] / self.place_areas_mm2[:, None]
        self.place_normals = _unit((self.faces_to_nodes @ self.face_normals)[nodes])
        self.place_cells = np.floor(body.nodes[nodes] - (np.array(body.grid_shape) - 1) / 2).astype(int)
        self.waits = rng.exponential(size=(PLACE_PERIOD,) * 3)
        self.centre_mm = np.average(body.nodes_mm, axis=0, weights=tissue.volumes_mm3)
        arms_mm2 = np.square(self.faces_mm - np.average(self.faces_mm, axis=0, weights=areas_mm2)).sum(axis=1)
        self.radius_mm = np.sqrt(np.average(arms_mm2, weights=areas_mm2))
        self.tool_places = np.argsort(self._race(1.0))
        self.tool_turn = self.tumour_turn = 0

    def pneumoperitoneum(self) -> np.ndarray:
        """Gas presses on the side that the abdominal wall has lifted off, and the far side bears it."""
        front = self._direction(-POSTERIOR, 0.5)
        pressure = np.abs(self.face_normals @ front) * self._patch(self._facing(front), self.tissue.size_mm)
        return self.faces_to_nodes @ (-pressure[:, None] * self.face_normals)

    def gravity(self) -> np.ndarray:
        """The organ's weight turns as the table is tilted, and it sags about where it rests."""
        change = self._direction(POSTERIOR, 0.8) - POSTERIOR
        reaction = self.faces_to_nodes @ self._patch(self._facing(POSTERIOR), 0.5 * self.tissue.size_mm)
        return np.outer(self.tissue.volumes_mm3 / self.tissue.volumes_mm3.sum() - reaction / reaction.sum(), change)

    def breathing(self) -> np.ndarray:
        """The diaphragm pushes the upper side towards the feet."""
        up = self._direction(SUPERIOR, 0.3)
        dome = np.maximum(self.face_normals @ up, 0) * self._patch(self._facing(up), 0.7 * self.tissue.size_mm)
        return np.outer(self.faces_to_nodes @ dome, -up)

    def tool(self) -> np.ndarray:
        """A tool pushes or pulls, each time in another place."""
        place = self.tool_places[self.tool_turn % len(self.tool_places)]
        self.tool_turn += 1
        # The radius is that of the dent. The contact is half as wide, and cannot be finer than the grid.
        least_mm, most_mm = sorted(self.settings.tool_radius_mm)
        width_mm = max(self.rng.uniform(least_mm, most_mm), self.tissue.body.spacing_mm) / 2
        normal = self.place_normals[place]
        contact = self._patch(place, width_mm) * np.square(1 + self.face_normals @ normal)
        return np.outer(self.faces_to_nodes @ contact, self.rng.choice([-1, 1]) * self._direction(normal, 0.3))

    def lift(self) -> np.ndarray:
        """A retractor lifts an outlying lobe or pole across its length."""
        arms_mm = self.places_mm - self.centre_mm
        place = self._race(np.linalg.norm(arms_mm, axis=1) ** 3).argmin()
        across = np.cross(arms_mm[place], self.rng.normal(size=3))
        return np.outer(self.faces_to_nodes @ self._patch(place, 0.3 * self.tissue.size_mm), across)

    def neighbours(self) -> np.ndarray:
        """The fat and the organs around it shift over a broad region, and carry it along."""
        width_mm = self.tissue.size_mm * self.rng.uniform(*SHIFT_WIDTHS)
        shift = _bell(self.tissue.body.nodes_mm, self.places_mm[self._race(1.0).argmin()], width_mm)
        return np.outer(self.bed * shift, self.rng.normal(size=3))

    def tumour(self) -> np.ndarray:
        """One tumour is pushed, squeezed and sheared against the tissue around it."""
        centre_mm, radius_mm = self.tissue.tumours[self.tumour_turn % len(self.tissue.tumours)]
        self.tumour_turn += 1
        nodes_mm, radius_mm = self.tissue.body.nodes_mm, max(radius_mm, self.tissue.body.spacing_mm)
        pull = self.rng.normal(size=3) + (nodes_mm - centre_mm) / radius_mm @ self.rng.normal(size=(3, 3))
        return (self.tissue.volumes_mm3 * _bell(nodes_mm, centre_mm, 0.7 * radius_mm))[:, None] * pull

    def bend(self) -> np.ndarray:
        """The organ bends evenly, like a beam, about any axis."""
        along = self._direction(np.zeros(3), 1)
        across = _unit(np.cross(along, self.rng.normal(size=3)))
        x, y = np.array([along, across]) @ (self.tissue.body.nodes_mm - self.centre_mm).T
        return self._causing(np.outer(x * x, across) - np.outer(2 * x * y, along))

    def flow(self) -> np.ndarray:
        """Tissue slides around a place without changing its volume."""
        nodes_mm, place_mm = self.tissue.body.nodes_mm, self.places_mm[self._race(1.0).argmin()]
        reach = _bell(nodes_mm, place_mm, 0.5 * self.radius_mm)
        return self._causing(reach[:, None] * np.cross(nodes_mm - place_mm, self.rng.normal(size=3)))

    def swell(self) -> np.ndarray:
        """A region shifts into its surroundings, which gain or lose volume as perfused tissue can."""
        reach = _bell(self.tissue.body.nodes_mm, self.places_mm[self._race(1.0).argmin()], 0.45 * self.radius_mm)
        return self._causing(np.outer(reach, self.rng.normal(size=3)))

    def stretch(self) -> np.ndarray:
        """The whole organ is drawn out along some axes and squeezed along others, keeping its volume."""
        strain = self.rng.normal(size=(3, 3))
        strain += strain.T - np.eye(3) * np.trace(strain) * 2 / 3
        return self._causing((self.tissue.body.nodes_mm - self.centre_mm) @ strain)

    def _causing(self, displacement: np.ndarray) -> np.ndarray:
        """The forces that would give uniform tissue this displacement. Stiff and held parts then resist them."""
        return (self._uniform_stiffness @ displacement.ravel()).reshape(-1, 3) + self.bed[:, None] * displacement

    @cached_property
    def _uniform_stiffness(self) -> sparse.csr_array:
        return self.tissue.body.stiffness(1.0, self.settings.poisson_ratio)

    def _patch(self, place: np.intp, width_mm: float) -> np.ndarray:
        return _bell(self.faces_mm, self.places_mm[place], width_mm)

    def _facing(self, direction: np.ndarray) -> np.intp:
        """A place on the side that looks that way."""
        return self._race(np.maximum(self.place_normals @ direction, 1e-6)).argmin()

    def _race(self, odds: np.ndarray | float) -> np.ndarray:
        """Each place's time in a race that it wins in proportion to its area times its odds.

        Unlike a draw from the cumulative odds, a race seldom changes its winner when the odds change a little.
        """
        cells = (self.place_cells + self.rng.integers(PLACE_PERIOD, size=3)) % PLACE_PERIOD
        return self.waits[tuple(cells.T)] / (self.place_areas_mm2 * odds)

    def _direction(self, about: np.ndarray, scatter: float) -> np.ndarray:
        return _unit(about + scatter * self.rng.normal(size=3))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def _bell(points_mm: np.ndarray, centre_mm: np.ndarray, width_mm: float) -> np.ndarray:
    return np.exp(-np.square(points_mm - centre_mm).sum(axis=1) / (2 * width_mm**2))
