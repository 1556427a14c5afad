"""An organ model prepared for tracking, and what each eye should see of it in a given state."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from prereglib.catalog.deformation import TissuePoints
from prereglib.catalog.model import OrganModel
from prereglib.fitting.solver import State
from prereglib.geometry.camera import Camera
from prereglib.geometry.mesh import Mesh
from prereglib.geometry.pose import transform
from prereglib.geometry.view import SurfacePoints, SurfaceView


@dataclass(frozen=True, eq=False)
class Organ:
    model: OrganModel
    labels: tuple[str, ...]
    """What its surface can look like: the organ itself, then each exposed structure that has patches."""

    @cached_property
    def vertices(self) -> TissuePoints:
        return self.model.modes.embed(self.model.surface.vertices_mm)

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

    def sights(self, state: State, cameras: Sequence[Camera], others: Sequence[Sequence["Sight"]]) -> list["Sight"]:
        """One for each camera. `others` holds the same for each other organ."""
        vertices_mm, sights = self.vertices.at(state.weights), []
        for index, camera in enumerate(cameras):
            ct_to_eye = camera.left_to_eye @ state.poses[0]
            view = SurfaceView(self.model.surface, transform(ct_to_eye, vertices_mm), camera)
            sights.append(Sight(view, ct_to_eye, [other[index].view for other in others]))
        return sights


@dataclass(frozen=True, eq=False)
class Sight:
    view: SurfaceView
    ct_to_eye: np.ndarray
    others: list[SurfaceView]

    def unhidden(self, points_mm: np.ndarray) -> np.ndarray:
        """Whether no other organ lies in front of points (N, 3) in the eye's frame."""
        return np.all([np.ones(len(points_mm), bool), *(other.shows(points_mm) for other in self.others)], axis=0)

    def shows(self, points_mm: np.ndarray) -> np.ndarray:
        return self.view.shows(points_mm) & self.unhidden(points_mm)
