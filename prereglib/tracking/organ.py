"""An organ model prepared for tracking, and what each eye should see of it in a given state."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from prereglib.catalog.model import OrganModel
from prereglib.fitting.solver import State
from prereglib.geometry.camera import Camera
from prereglib.geometry.mesh import Mesh
from prereglib.geometry.view import SurfacePoints, SurfaceView
from prereglib.registration.surface import PosedSurface


@dataclass(frozen=True, eq=False)
class Sight:
    """One eye's view of an organ, among the others."""

    view: SurfaceView
    ct_to_eye: np.ndarray
    others: list[SurfaceView]

    def unhidden(self, points_mm: np.ndarray) -> np.ndarray:
        """Whether no other organ lies in front of points (N, 3) in the eye's frame."""
        return np.all([np.ones(len(points_mm), bool), *(other.shows(points_mm) for other in self.others)], axis=0)

    def shows(self, points_mm: np.ndarray) -> np.ndarray:
        return self.view.shows(points_mm) & self.unhidden(points_mm)


class Organ:
    def __init__(
        self, model: OrganModel, patched: Collection[str], cameras: Sequence[Camera], scene: dict[str, list[Sight]]
    ) -> None:
        """`patched` are the labels whose colours are known. The organs share a `scene` of their latest sights."""
        self.model, self.surface = model, PosedSurface(model)
        self.vertices = self.surface.tissue
        self.labels = (model.name, *(label for label in model.exposure_mm if label in patched))
        """What its surface can look like: the organ itself, then each exposed structure that has patches."""
        self._cameras, self._scene = cameras, scene

    @cached_property
    def rims(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Each exposed structure's exposure (V,), and the direction (V, 3) in which its rim runs."""
        surface, rims = self.model.surface, {}
        start, end = surface.edges.T
        along_mm = surface.vertices_mm[end] - surface.vertices_mm[start]
        for label in self.labels[1:]:
            exposure_mm, rise = self.model.exposure_mm[label], np.zeros_like(surface.vertices_mm)
            np.add.at(rise, surface.edges, (along_mm * (exposure_mm[end] - exposure_mm[start])[:, None])[:, None])
            rims[label] = exposure_mm, np.cross(rise, surface.vertex_normals)
        return rims

    def labels_at(self, points: SurfacePoints) -> np.ndarray:
        """Positions (N,) in `labels`."""
        exposures_mm = [points.blend(exposure_mm) for exposure_mm, _ in self.rims.values()]
        return np.argmax([np.zeros(len(points)), *exposures_mm], axis=0)

    def deformed(self, weights: np.ndarray) -> Mesh:
        return Mesh(self.vertices.at(weights), self.model.surface.faces)

    def look(self, state: State) -> list[Sight]:
        """A sight for each camera. The other organs are then hidden behind the organ in this state."""
        others = [sights for name, sights in self._scene.items() if name != self.model.name]
        self._scene[self.model.name] = [
            Sight(
                self.surface.seen(state, 0, camera), camera.left_to_eye @ state.poses[0], [o[eye].view for o in others]
            )
            for eye, camera in enumerate(self._cameras)
        ]
        return self._scene[self.model.name]
