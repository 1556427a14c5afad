"""The overlay that panels, reports and exports all draw. Needs no compiled code."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import cycle
from typing import TYPE_CHECKING

import cv2
import numpy as np

from prereglib.catalog.model import OrganModel
from prereglib.fitting.fit import OrganFit
from prereglib.geometry.camera import Camera, Rig
from prereglib.geometry.pose import transform
from prereglib.geometry.silhouette import silhouette
from prereglib.review.captions import write_caption
from prereglib.review.overlay_depth import nearest_range_mm
from prereglib.review.overlay_lines import Colour, outlines_px, stroke

if TYPE_CHECKING:
    from prereglib.io.results import Result

# Tissue is red to yellow and fairly dark, so these differ from it in lightness, and from each other along the
# blue-yellow axis, which red-green colour blindness keeps. No meaning rests on colour alone.
_ORGAN_COLOURS = ((255, 255, 255), (200, 190, 255))
_STRUCTURE_COLOURS = ((250, 240, 60), (90, 200, 255), (170, 255, 200), (70, 110, 255), (255, 170, 220))
_DEEPEST_MM = 40.0
"""The depth at which shading is faintest."""
_SIGHT_LINES = 20
"""Along the longer side of a structure, for its depth."""


@dataclass(frozen=True)
class OverlayStyle:
    hidden: frozenset[str] = frozenset()
    """Organs and structures to leave out."""
    colours: dict[str, Colour] = field(default_factory=dict)
    opacity: float = 0.45
    """Of a structure's fill where it reaches the surface. With 0, only outlines are drawn."""
    margin_mm: float = 0.0
    """The resection margin, drawn as a thin line around each tumour."""
    uncertainty: bool = True
    """Draw a dotted line `radius95` beyond each tumour and its margin."""
    depth_shading: bool = True
    tools_in_front: bool = True
    caption: bool = True


def structure_colours(names: Iterable[str], organs: Collection[str]) -> dict[str, Colour]:
    """Default colours, which colour-blind readers can tell apart."""
    for_organs, for_others = cycle(_ORGAN_COLOURS), cycle(_STRUCTURE_COLOURS)
    return {name: next(for_organs if name in organs else for_others) for name in names}


@dataclass(frozen=True, eq=False)
class _Posed:
    """A mesh's vertices in one eye."""

    vertices_mm: np.ndarray
    pixels: np.ndarray
    fit: OrganFit


class Overlay:
    """Draws fitted organs on pictures. A `good` organ has whole outlines and filled structures, a `doubtful` one has
    dashed outlines only, and a `lost` one is not drawn. Keep it from frame to frame, since making it takes a while.
    """

    def __init__(
        self,
        models: Mapping[str, OrganModel],
        rig: Rig,
        style: OverlayStyle | None = None,
        valid: Mapping[str, np.ndarray] | None = None,
        tool_colours: np.ndarray | None = None,
    ) -> None:
        self.style = style or OverlayStyle()
        self._rig, self._valid, self._tool_colours = rig, valid or {}, tool_colours
        self._organ_of = {name: organ for organ, model in models.items() for name in model.meshes}
        self._tumours = {name for model in models.values() for name in model.tumours}
        self._meshes = {name: mesh for model in models.values() for name, mesh in model.meshes.items()}
        self._tissue = {
            name: models[self._organ_of[name]].modes.embed(mesh.vertices_mm) for name, mesh in self._meshes.items()
        }
        self._corners = {name: np.ascontiguousarray(mesh.faces.T, np.intp) for name, mesh in self._meshes.items()}
        self._colours = structure_colours(self._meshes, models)
        self._views: dict[str, tuple[Camera, np.ndarray]] = {}

    @classmethod
    def of(cls, result: "Result", style: OverlayStyle | None = None) -> "Overlay":
        """The default style has the margin that the result's case asked for."""
        style = style or OverlayStyle(margin_mm=result.margin_mm)
        return cls(result.anatomy.organs, result.rig, style, result.valid, result.tool_colours)

    def draw(
        self,
        picture: np.ndarray,
        eye: str,
        fits: Mapping[str, OrganFit],
        radius95_mm: Mapping[str, float] | None = None,
    ) -> np.ndarray:
        """A copy of one eye's RGB picture, which may have been resized, with the overlay on it."""
        camera, blocked = self._view(eye, picture)
        style, drawn, colours = self.style, picture.copy(), self._colours | self.style.colours
        posed = self._pose(camera, fits)
        masks = {
            name: silhouette(self._meshes[name], part.vertices_mm, camera)
            for name, part in posed.items()
            if name not in style.hidden
        }
        radii_mm = {name: radius for name, radius in (radius95_mm or {}).items() if np.isfinite(radius)}
        for name, mask in masks.items():
            if name not in fits and posed[name].fit.status == "good" and style.opacity > 0:
                self._fill(drawn, name, mask, posed, colours[name])
        unit_px = max(1, round(camera.width / 700))
        for name, mask in masks.items():
            dashes = (9 * unit_px, 7 * unit_px) if posed[name].fit.status == "doubtful" else None
            if name in self._tumours and style.margin_mm > 0:
                margin = self._grown(name, posed[name], style.margin_mm, camera)
                stroke(drawn, outlines_px(margin), colours[name], unit_px, dashes)
            if name in self._tumours and style.uncertainty and name in radii_mm:
                reach = self._grown(name, posed[name], style.margin_mm + radii_mm[name], camera)
                stroke(drawn, outlines_px(reach), colours[name], unit_px, (2 * unit_px, 5 * unit_px))
            stroke(drawn, outlines_px(mask), colours[name], unit_px + (name not in fits), dashes)
        if style.tools_in_front and self._tool_colours is not None:
            blocked = blocked | tool_mask(picture, self._tool_colours)
        cv2.copyTo(picture, blocked, drawn)
        if style.caption:
            rows = self._caption(fits, masks, radii_mm)
            write_caption(drawn, [(f"{name}: {text}", colours[name]) for name, text in rows.items()])
        return drawn

    def depths_mm(self, fits: Mapping[str, OrganFit], eye: str = "left") -> dict[str, float]:
        """How far each structure in view lies under the visible surface at its shallowest, along the line of sight."""
        camera, depths_mm = self._rig[eye], {}
        posed = self._pose(camera, fits)
        for name, part in posed.items():
            box = cv2.boundingRect(silhouette(self._meshes[name], part.vertices_mm, camera).view(np.uint8))
            if name not in fits and box[2] and np.isfinite(depth_mm := self._depth_mm(name, posed, box).min()):
                depths_mm[name] = float(depth_mm)
        return depths_mm

    def _view(self, eye: str, picture: np.ndarray) -> tuple[Camera, np.ndarray]:
        """The camera for a picture of this size, and the pixels that do not show the scene."""
        height, width = picture.shape[:2]
        if eye not in self._views or self._views[eye][1].shape != (height, width):
            valid = self._valid.get(eye, np.ones((1, 1), bool))
            blocked = cv2.resize((~valid).view(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST)
            self._views[eye] = self._rig[eye].scaled(width, height), blocked
        return self._views[eye]

    def _pose(self, camera: Camera, fits: Mapping[str, OrganFit]) -> dict[str, _Posed]:
        posed = {}
        for name, organ in self._organ_of.items():
            if organ in fits and (fit := fits[organ]).status != "lost":
                vertices_mm = transform(camera.left_to_eye @ fit.ct_to_camera, self._tissue[name].at(fit.weights))
                posed[name] = _Posed(vertices_mm, camera.project(vertices_mm), fit)
        return posed

    def _grown(self, name: str, part: _Posed, distance_mm: float, camera: Camera) -> np.ndarray:
        """The silhouette of all that lies within a distance of a structure."""
        mesh, rotation = self._meshes[name], (camera.left_to_eye @ part.fit.ct_to_camera)[:3, :3]
        return silhouette(mesh, part.vertices_mm + mesh.vertex_normals @ (distance_mm * rotation.T), camera)

    def _depth_mm(self, name: str, posed: Mapping[str, _Posed], box: Collection[int]) -> np.ndarray:
        """A structure's depth under the nearest organ, on a grid of cells over a box. Infinite beside it."""
        left, top, width, height = box
        pitch_px = max(width, height) / _SIGHT_LINES
        shape = max(1, round(height / pitch_px)), max(1, round(width / pitch_px))

        def range_mm(of: str) -> np.ndarray:
            u, v = posed[of].pixels.T
            cells = np.array([(u - left + 0.5) * (shape[1] / width), (v - top + 0.5) * (shape[0] / height)]) - 0.5
            return nearest_range_mm(self._corners[of], posed[of].vertices_mm, cells, shape)

        own_mm = range_mm(name)
        surface_mm = np.min([own_mm, *(range_mm(other) for other in posed if other == self._organ_of[other])], axis=0)
        return own_mm - np.where(np.isfinite(own_mm), surface_mm, 0)

    def _fill(
        self, drawn: np.ndarray, name: str, mask: np.ndarray, posed: Mapping[str, _Posed], colour: Colour
    ) -> None:
        """Tint a structure: the deeper it lies, the fainter and darker."""
        left, top, width, height = box = cv2.boundingRect(mask.view(np.uint8))
        if not width:
            return
        depth = np.zeros((1, 1), np.float32)
        if self.style.depth_shading:
            depth = (self._depth_mm(name, posed, box) / _DEEPEST_MM).astype(np.float32)
            beside = np.isinf(depth)
            depth = np.where(beside, cv2.dilate(np.where(beside, 0, depth), np.ones((3, 3))), depth).clip(0, 1)
        opacity = self.style.opacity * (1 - 0.5 * depth)
        tint = cv2.resize(((opacity * (1 - 0.6 * depth))[..., None] * colour).astype(np.uint8), (width, height))
        kept = cv2.resize(cv2.cvtColor((255 * (1 - opacity)).astype(np.uint8), cv2.COLOR_GRAY2RGB), (width, height))
        window = np.s_[top : top + height, left : left + width]
        blended = cv2.add(cv2.multiply(drawn[window], kept, scale=1 / 255), tint)
        drawn[window] = cv2.copyTo(blended, mask[window].view(np.uint8), drawn[window].copy())

    def _caption(
        self, fits: Mapping[str, OrganFit], shown: Iterable[str], radii_mm: Mapping[str, float]
    ) -> dict[str, str]:
        rows = {organ: fit.status if fit.status == "good" else fit.status.upper() for organ, fit in fits.items()}
        margin = f"; margin {self.style.margin_mm:g} mm" if self.style.margin_mm else ""
        tumours = [name for name in shown if name in self._tumours and name in radii_mm][:6]
        return rows | {name: f"position ± {radii_mm[name]:.1f} mm{margin}" for name in tumours}


def tool_mask(picture: np.ndarray, tool_colours: np.ndarray) -> np.ndarray:
    """(H, W) uint8, non-zero on areas of a tool's colours that are too wide to be highlights."""
    height, width = picture.shape[:2]
    small = cv2.resize(picture, (width // 4, height // 4), interpolation=cv2.INTER_LINEAR)
    red, green, blue = np.moveaxis(small // (256 // len(tool_colours)), 2, 0)
    share = cv2.blur(tool_colours[red, green, blue].view(np.uint8) * np.uint8(255), (5, 5))
    return (cv2.resize(share, (width, height)) > 140).view(np.uint8)
