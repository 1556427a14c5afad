"""Pictures of the stage through the scope."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from prereglib.geometry.camera import Camera, Rig
from prereglib.geometry.pose import transform
from prereglib.geometry.raster import rasterise
from prereglib.phantom.settings import PhantomSettings
from prereglib.phantom.shading import NORMAL, POSITION, TILE, shade
from prereglib.phantom.solid import waves
from prereglib.phantom.stage import Stage
from prereglib.phantom.textures import TILE_MM, make_tiles

_LIGHT_MM = np.array([2.5, -3.0, 0.0])


@dataclass(frozen=True, eq=False)
class Shot:
    """The stage as one eye sees it at one moment, before shading."""

    eye: str
    time_s: float
    vertices_mm: np.ndarray
    normals: np.ndarray
    pixels: np.ndarray
    face_picture: np.ndarray
    depth_mm: np.ndarray


class Renderer:
    def __init__(self, stage: Stage, rig: Rig, settings: PhantomSettings, rng: np.random.Generator) -> None:
        self._stage, self._rig, self._settings, self._rng = stage, rig, settings, rng
        bodies = stage.bodies
        offsets = np.cumsum([0, *(len(body.cover) for body in bodies[:-1])], dtype=np.int32)
        self._faces = np.vstack([body.faces + offset for body, offset in zip(bodies, offsets, strict=True)])
        self._materials = sorted({material for body in bodies for material in body.materials})
        layers = np.array([[self._materials.index(name) for name in body.materials] for body in bodies], np.int32)
        face_counts = [len(body.faces) for body in bodies]
        self._layers = np.repeat(layers, face_counts, axis=0)
        self._owners = np.repeat([body.name for body in bodies], face_counts)
        # Texels are about as large as pixels, since finer ones would flicker.
        self._tile_px = 64 * int(np.clip(round(2 * rig["left"].focal_px / stage.distance_mm), 4, 16))
        self._skin = np.vstack(
            [np.column_stack([body.tile_mm * self._tile_px / TILE_MM, body.cover, body.openness]) for body in bodies]
        ).astype(np.float32)
        self._smoke = waves(rng, 0.7, 8)
        self._vignettes = {eye: _vignette(camera, field_stop=settings.stills) for eye, camera in rig.items()}

    @cached_property
    def tiles(self) -> np.ndarray:
        return make_tiles(self._materials, self._tile_px, self._rng)

    def field(self, eye: str) -> np.ndarray:
        """(H, W) bool: the pixels inside the field stop."""
        return self._vignettes[eye] > 0.3

    def shoot(self, frame: int, time_s: float, eye: str) -> Shot:
        camera = self._rig[eye]
        stage_to_eye = camera.left_to_eye @ self._stage.scope.stage_to_camera(frame, time_s)
        vertices_mm, normals = map(np.vstack, zip(*(body.at(time_s) for body in self._stage.bodies), strict=True))
        vertices_mm, normals = transform(stage_to_eye, vertices_mm), normals @ stage_to_eye[:3, :3].T
        pixels = camera.project(vertices_mm)
        face_picture, depth_mm = rasterise(pixels, vertices_mm[:, 2].copy(), self._faces, camera.width, camera.height)
        return Shot(eye, time_s, vertices_mm, normals, pixels, face_picture, depth_mm)

    def shows(self, shot: Shot, name: str, material: str | None = None) -> np.ndarray:
        """(H, W) bool: the pixels of the named bodies, or only those where a material clearly lies on top."""
        chosen = self._owners == name
        if material is not None:
            cover = self._skin[:, 2:4][self._faces]
            on, off = cover.min(axis=1) > 1, cover.max(axis=1) < -1
            on_top = np.column_stack([off.all(axis=1), on[:, 0] & off[:, 1], on[:, 1]])
            chosen &= (on_top & (np.array(self._materials)[self._layers] == material)).any(axis=1)
        return np.append(chosen, False)[shot.face_picture] & self.field(shot.eye)

    def picture(self, shot: Shot) -> np.ndarray:
        camera = self._rig[shot.eye]
        vertices = np.empty((len(self._skin), TILE + self._skin.shape[1]), np.float32)
        vertices[:, POSITION:NORMAL], vertices[:, NORMAL:TILE] = shot.vertices_mm, shot.normals
        vertices[:, TILE:] = self._skin
        picture = np.empty((camera.height, camera.width, 3), np.uint8)
        shade(
            shot.face_picture,
            self._faces,
            self._layers,
            shot.pixels,
            vertices,
            self.tiles,
            transform(camera.left_to_eye, _LIGHT_MM).astype(np.float32),
            1.04 * self._stage.distance_mm,
            self._vignettes[shot.eye],
            picture,
        )
        soft = cv2.GaussianBlur(picture, (3, 3), 0.6)
        return self._through_smoke(soft, shot) if self._settings.scene == "occluded" else soft

    def _through_smoke(self, picture: np.ndarray, shot: Shot) -> np.ndarray:
        """A rising veil that thickens and clears every three seconds."""
        x, y = np.meshgrid(np.linspace(0, 1, 32), np.linspace(0, 0.8, 26))
        billows = self._smoke(np.dstack([x, y + 0.25 * shot.time_s, np.full_like(x, 0.15 * shot.time_s)]))
        density = np.sin(np.pi * shot.time_s / 3) ** 4 * np.clip(0.33 + 0.13 * billows, 0, 0.65)
        opacity = cv2.resize(density.astype(np.float32), picture.shape[1::-1], interpolation=cv2.INTER_CUBIC)
        return cv2.blendLinear(picture, np.full_like(picture, 185), 1 - opacity, opacity)


def _vignette(camera: Camera, field_stop: bool) -> np.ndarray:
    """(H, W) float32: the share of light that reaches each pixel."""
    rows, columns = np.ogrid[: camera.height, : camera.width]
    radius_px = np.hypot(columns - camera.matrix[0, 2], rows - camera.matrix[1, 2])
    corner_px = np.hypot(camera.width, camera.height) / 2
    light = 1 - 0.36 * (radius_px / corner_px) ** 2
    return (light * np.clip((0.84 * corner_px - radius_px) / 3, 0, 1) if field_stop else light).astype(np.float32)
