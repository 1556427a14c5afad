"""A rendered operation, and everything that is true of it."""

from functools import cached_property
from pathlib import Path

import numpy as np

from prereglib.catalog.deformation import TissuePoints
from prereglib.geometry.pose import transform
from prereglib.geometry.silhouette import silhouette
from prereglib.phantom.marks import mark_frame
from prereglib.phantom.render import Renderer, Shot
from prereglib.phantom.settings import FRAME_RATE_HZ, PhantomSettings
from prereglib.phantom.stage import make_rig, make_stage
from prereglib.registration.annotation import Annotation

_IN_VIEW_SHARE = 0.03
_PATCHES_EVERY = 50


class Phantom:
    """Built in memory from its settings. `write_phantom` also writes it as a case, and sets `case_path`."""

    def __init__(self, settings: PhantomSettings, case_path: Path | None = None) -> None:
        self.settings, self.case_path = settings, case_path
        self.rig = make_rig(settings, self.rng("lens"))
        self.stage = make_stage(settings, self.rng("stage"))
        self.frames = settings.frame_count
        self.times_s = np.zeros(self.frames) if settings.stills else np.arange(self.frames) / FRAME_RATE_HZ
        organs = self.stage.organs.values()
        self.organs = tuple(self.stage.organs)
        self.organ_of = {name: organ.name for organ in organs for name in (*organ.meshes, *organ.targets_mm)}
        """The organ that carries each structure and target."""
        self.meshes = {name: mesh for organ in organs for name, mesh in organ.meshes.items()}
        self.landmarks_ct_mm = {name: point for organ in organs for name, point in organ.landmarks_mm.items()}
        self.targets_ct_mm = {name: point for organ in organs for name, point in organ.targets_mm.items()}
        self.curves_ct_mm = {label: points for organ in organs for label, points in organ.curves_mm.items()}

    def rng(self, purpose: str) -> np.random.Generator:
        """A stream for one purpose, so that no part depends on which others were asked for first."""
        return np.random.default_rng([self.settings.seed, *purpose.encode()])

    @cached_property
    def renderer(self) -> Renderer:
        return Renderer(self.stage, self.rig, self.settings, self.rng("textures"))

    def stage_to_camera(self, frame: int) -> np.ndarray:
        return self.stage.scope.stage_to_camera(frame, self.times_s[frame])

    def ct_to_camera(self, frame: int, organ: str | None = None) -> np.ndarray:
        """The rigid part of an organ's motion; by default the first organ's."""
        return self.stage_to_camera(frame) @ self.stage.motions[organ or self.organs[0]].ct_to_stage(
            self.times_s[frame]
        )

    def locate(self, frame: int, points_ct_mm: np.ndarray, organ: str | None = None) -> np.ndarray:
        """Where points (N, 3) of an organ's CT truly lie, in the left eye's frame."""
        organ = organ or self.organs[0]
        return self._posed(frame, self.stage.motions[organ].embed(points_ct_mm), organ)

    def _posed(self, frame: int, tissue: TissuePoints, organ: str) -> np.ndarray:
        weights = self.stage.motions[organ].weights(self.times_s[frame])
        return transform(self.ct_to_camera(frame, organ), tissue.at(weights))

    @cached_property
    def _tissue(self) -> dict[str, TissuePoints]:
        motions = self.stage.motions
        return {name: motions[self.organ_of[name]].embed(mesh.vertices_mm) for name, mesh in self.meshes.items()}

    @cached_property
    def targets_mm(self) -> dict[str, np.ndarray]:
        """Each target's true positions (F, 3) in the left eye's frame."""
        found: dict[str, np.ndarray] = {}
        for organ in self.stage.organs.values():
            points_mm = np.array(list(organ.targets_mm.values()))
            paths_mm = np.stack([self.locate(frame, points_mm, organ.name) for frame in range(self.frames)], axis=1)
            found |= dict(zip(organ.targets_mm, paths_mm, strict=True))
        return found

    @cached_property
    def in_view(self) -> np.ndarray:
        """(F,) bool: whether the first organ's silhouette fills 3% of the left picture."""
        shares = [self.silhouette(frame, "left", self.organs[0]).mean() for frame in range(self.frames)]
        return np.array(shares) >= _IN_VIEW_SHARE

    def silhouette(self, frame: int, eye: str, structure: str) -> np.ndarray:
        """(H, W) bool: the whole structure, hidden parts included."""
        mesh, camera = self.meshes[structure], self.rig[eye]
        vertices_mm = self._posed(frame, self._tissue[structure], self.organ_of[structure])
        return silhouette(mesh, transform(camera.left_to_eye, vertices_mm), camera)

    def shot(self, frame: int, eye: str) -> Shot:
        return self.renderer.shoot(frame, self.times_s[frame], eye)

    def picture(self, frame: int, eye: str = "left") -> np.ndarray:
        """(H, W, 3) uint8 RGB, before any compression."""
        return self.renderer.picture(self.shot(frame, eye))

    def visible(self, frame: int, eye: str, organ: str) -> np.ndarray:
        """(H, W) bool: where an organ, or `tool` or `background`, is what one sees."""
        return self.renderer.shows(self.shot(frame, eye), organ)

    def depth_mm(self, frame: int, eye: str = "left") -> np.ndarray:
        """(H, W): the depth of whatever one sees, along the eye's axis."""
        return self.shot(frame, eye).depth_mm

    @cached_property
    def annotations(self) -> list[Annotation]:
        """What a user would mark: every still, or a clip's first frame and then patches in 2% of frames."""
        if self.settings.stills:
            marked = [(frame, eye) for frame in range(self.frames) for eye in self.rig]
        else:
            later = range(_PATCHES_EVERY, self.frames, _PATCHES_EVERY)
            marked = [*((0, eye) for eye in self.rig), *((frame, "left") for frame in later)]
        found = (mark_frame(self, frame, eye) for frame, eye in marked)
        return [marks for marks in found if marks.clicks_px or marks.patches or marks.organ]
