"""An organ's surface at the solver's state, worked out once for all the terms that look at it."""

import numpy as np

from prereglib.catalog.deformation import TissuePoints
from prereglib.catalog.model import OrganModel
from prereglib.fitting.solver import State
from prereglib.geometry.camera import Camera
from prereglib.geometry.mesh import Mesh
from prereglib.geometry.pose import transform
from prereglib.geometry.view import SurfacePoints, SurfaceView


class PosedSurface:
    def __init__(self, model: OrganModel) -> None:
        self.model = model
        self.mesh = model.surface
        self.modes = model.modes
        self.tissue = model.embed_surface()
        self.centre_mm = self.mesh.vertices_mm.mean(axis=0)
        self.radius_mm = self.mesh.radius_mm
        self._state: State | None = None
        self._views: dict[tuple[int, Camera], SurfaceView] = {}

    def undeformed(self, pose: np.ndarray) -> State:
        """The rigid state with this `ct_to_camera`."""
        return State((pose,), np.zeros(0), self.centre_mm)

    def seen(self, state: State, view: int, camera: Camera) -> SurfaceView:
        if state is not self._state:
            self._state, self._views = state, {}
            self._deformed_mm = leading_modes(self.tissue, state).at(state.weights)
        if (view, camera) not in self._views:
            vertices_mm = transform(camera.left_to_eye @ state.poses[view], self._deformed_mm)
            self._views[view, camera] = SurfaceView(self.mesh, vertices_mm, camera)
        return self._views[view, camera]

    def cast(self, seen: SurfaceView, pixels: np.ndarray) -> tuple[SurfacePoints, np.ndarray]:
        """`SurfaceView.cast`, in which the face where the scan ended is no hit, since the real organ has none."""
        hits, depth_mm = seen.cast(pixels)
        return hits, np.where(self.model.touches_cut(hits.corners), np.inf, depth_mm)

    def tissue_at(self, points: SurfacePoints, state: State) -> TissuePoints:
        return leading_modes(self.tissue, state).blended(points)


def faired(mesh: Mesh) -> Mesh:
    """The mesh after a smoothing step and a smaller one back, which rounds its corners and hardly shrinks it.

    An organ is smoother than a mesh of it, and a fit to fine evidence would slide along to match the mesh's bumps.
    """
    starts, ends = mesh.edges.ravel(), mesh.edges[:, ::-1].ravel()
    vertices_mm, count = mesh.vertices_mm, len(mesh.vertices_mm)
    neighbours = np.maximum(np.bincount(starts, minlength=count), 1)[:, None]
    for share in (0.5, -0.3):
        pulls_mm = [np.bincount(starts, axis[ends] - axis[starts], count) for axis in vertices_mm.T]
        vertices_mm = vertices_mm + share * np.column_stack(pulls_mm) / neighbours
    return Mesh(vertices_mm, mesh.faces)


def leading_modes(tissue: TissuePoints, state: State) -> TissuePoints:
    """The points with as many modes as the state has weights: none if it is rigid."""
    return TissuePoints(tissue.mean_mm, tissue.modes_mm[:, :, : len(state.weights)])
