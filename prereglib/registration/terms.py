"""The evidence on a still as terms for the solver. Each pairs its points afresh at every state."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from prereglib.catalog.deformation import TissuePoints
from prereglib.fitting.matches import Matches, pixel_planes, space_planes
from prereglib.fitting.solver import Equations, State
from prereglib.geometry.camera import NEAR_MM, Camera
from prereglib.geometry.pose import transform
from prereglib.registration.contours import line_normals, resample
from prereglib.registration.evidence import EyeEvidence
from prereglib.registration.noise import TAIL, Noise, weigh
from prereglib.registration.stereo import StereoPoints
from prereglib.registration.surface import PosedSurface, leading_modes
from prereglib.registration.traces import Trace

CLICK_ERROR = 0.008
"""In radians."""
LANDMARK_ERROR_MM = 1.0
"""How far the clicked spot on the tissue lies from the one marked in the CT."""
CURVE_SPACING_MM = 2.0
SURFACE_ERROR_MM = 0.3
"""How far the mesh lies from the true surface, however well it is deformed."""
DEPTH_VOTES = 800
"""The independent measurements in one picture's depths, whose errors are shared between neighbours."""
_TURNED = 0.05
"""In pairing, a radian between two lines' directions counts as this angle between their positions."""
_NEVER = 1e-7
"""The likelihood of a stray where none is expected, relative to a perfect match's."""
_ANYWHERE = np.sqrt(2 * np.pi) / 40
"""The same for an edge that is equally likely anywhere within some forty errors of the outline."""


@dataclass(frozen=True, eq=False)
class Pairs:
    """Observations paired with tissue at one state. `planes` and `depth` are as in `Matches`."""

    tissue: TissuePoints
    planes: np.ndarray
    depth: np.ndarray
    residuals: np.ndarray
    """(N,) in nominal standard deviations; infinite for an observation without a partner."""
    stray: np.ndarray | float
    """As in `weigh`."""
    expected: np.ndarray | float = 1.0
    """The chance that each observation has a partner on the model at all."""

    def followed(self, noise: Noise) -> float:
        """The share of the observations that should match which do."""
        expected = np.broadcast_to(self.expected, noise.trust.shape)
        return float(expected[noise.trust > 0.5].sum() / max(expected.sum(), 1e-9))


@dataclass(frozen=True, eq=False, kw_only=True)
class PairingTerm(ABC):
    surface: PosedSurface
    camera: Camera
    view: int = 0
    least_scale: float = 1.0
    """The errors are taken to be at least this many times their nominal size."""

    @property
    @abstractmethod
    def votes(self) -> float:
        """The share of one independent measurement that each point is worth."""

    @abstractmethod
    def pair(self, state: State) -> Pairs: ...

    def noise(self, pairs: Pairs) -> Noise:
        return weigh(pairs.residuals, self.votes, pairs.stray, self.least_scale)

    def add_to(self, equations: Equations, state: State) -> None:
        pairs = self.pair(state)
        noise = self.noise(pairs)
        cost = equations.cost + noise.cost
        planes, share = pairs.planes / noise.scale, self.votes * noise.trust
        Matches(pairs.tissue, planes, pairs.depth, self.view, (TAIL, TAIL), share).add_to(equations, state)
        equations.cost = cost

    def _locate(self, tissue: TissuePoints, state: State) -> np.ndarray:
        """Positions (N, 3) in this eye's frame."""
        deformed_mm = leading_modes(tissue, state).at(state.weights)
        return transform(self.camera.left_to_eye @ state.poses[self.view], deformed_mm)


@dataclass(frozen=True, eq=False, kw_only=True)
class LandmarkTerm(PairingTerm):
    """Each landmark appears at its click."""

    evidence: EyeEvidence

    @property
    def votes(self) -> float:
        return 2.0

    @cached_property
    def _tissue(self) -> TissuePoints:
        return self.surface.modes.embed(self.evidence.landmarks_mm)

    @cached_property
    def _planes(self) -> tuple[np.ndarray, np.ndarray]:
        return pixel_planes(self.camera, self.evidence.clicks_px, 1.0)

    def positions_mm(self, state: State) -> np.ndarray:
        """The landmarks (N, 3) in this eye's frame."""
        return self._locate(self._tissue, state)

    def pair(self, state: State) -> Pairs:
        positions_mm = self.positions_mm(state)
        angle = np.hypot(CLICK_ERROR, LANDMARK_ERROR_MM / np.maximum(positions_mm[:, 2], 20))
        sigma_px = np.maximum(angle * self.camera.focal_px, 1.0)
        distance_px = np.linalg.norm(self.camera.project(positions_mm) - self.evidence.clicks_px, axis=1)
        planes, depth = self._planes
        # Two votes on the root mean square of a click's two coordinates equal one vote on each.
        sigma_px *= np.sqrt(2)
        residuals = np.where(positions_mm[:, 2] > NEAR_MM, distance_px / sigma_px, np.inf)
        return Pairs(leading_modes(self._tissue, state), planes / sigma_px[:, None, None], depth, residuals, 1e-3)


@dataclass(frozen=True, eq=False, kw_only=True)
class TraceTerm(PairingTerm):
    """Each traced point lies on a line of the model. The line need not be traced in full."""

    trace: Trace

    @property
    def votes(self) -> float:
        return self.trace.votes

    @cached_property
    def _planes(self) -> tuple[np.ndarray, np.ndarray]:
        return pixel_planes(self.camera, self.trace.points_px, self.trace.sigma_px)

    def _unpaired(self, state: State) -> Pairs:
        count = len(self.trace.points_px)
        tissue = leading_modes(self.surface.tissue[np.zeros(count, int)], state)
        return Pairs(tissue, *self._planes, np.full(count, np.inf), _NEVER)

    def _nearest(
        self, pixels: np.ndarray, normals: np.ndarray, gaps_px: np.ndarray, handicap_px: np.ndarray | float = 0.0
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each traced point: its partner among a line's points, its two planes, and its residual.

        A point may slide along the line by its partner's gap. Any more, as past the line's end, is an error.
        """
        trace = self.trace
        agreement = trace.normals @ normals.T
        turn = 2 - 2 * (np.abs(agreement) if trace.occluded is None else agreement)
        own = np.square(pixels).sum(axis=1) + np.square(handicap_px)
        partner = np.argmin(own - 2 * trace.points_px @ pixels.T + (_TURNED * self.camera.focal_px) ** 2 * turn, axis=1)

        # The mean of the two normals measures the distance between two arcs without an error from their curvature.
        side = np.where(agreement[np.arange(len(partner)), partner] < 0, -1, 1)
        across = trace.normals + side[:, None] * normals[partner]
        across /= np.maximum(np.hypot(*across.T), 1e-9)[:, None]
        along, offset_px = across[:, ::-1] * (-1, 1), pixels[partner] - trace.points_px
        slid_px = np.abs(np.sum(along * offset_px, axis=1))
        along *= (np.maximum(slid_px - gaps_px[partner], 0) / np.maximum(slid_px, 1e-9))[:, None]
        axes = np.stack([across, along], axis=1)
        residuals = np.linalg.norm(axes @ offset_px[:, :, None], axis=(1, 2)) / trace.sigma_px
        return partner, axes @ self._planes[0], residuals


@dataclass(frozen=True, eq=False, kw_only=True)
class SilhouetteTerm(TraceTerm):
    """A mask's edge or a traced silhouette lies on the model's outline.

    A mask's edge may instead be an occluder's, but only where the model covers it. Beside the scan's cut the model
    has no outline to compare with.
    """

    def pair(self, state: State) -> Pairs:
        seen, trace = self.surface.seen(state, self.view, self.camera), self.trace
        outline = seen.outline(within_picture=False)
        depth_mm = outline.points.blend(seen.vertices_mm[:, 2])
        usable = np.flatnonzero((depth_mm > NEAR_MM) & (outline.outer | (trace.occluded is None)))
        if not len(usable):
            return self._unpaired(state)
        edges_mm = np.linalg.norm(np.subtract(*seen.vertices_mm[outline.points.corners[usable].T]), axis=1)
        gaps_px = edges_mm * self.camera.focal_px / depth_mm[usable]
        partner, planes, residuals = self._nearest(outline.pixels[usable], outline.normals_px[usable], gaps_px)
        stray, expected = np.full(len(partner), 1e-4), np.ones(len(partner))
        if trace.occluded is not None:
            covered = np.isfinite(seen.cast(trace.points_px - 2 * trace.sigma_px * trace.normals)[1])
            expected = 1 - trace.occluded
            stray = np.where(covered, trace.occluded / expected * _ANYWHERE, _NEVER)
        points = outline.points[usable]
        if (on_cut := self.surface.model.touches_cut(points.corners)).any():
            nearest = cdist(trace.points_px, outline.pixels[usable]).argmin(axis=1)
            beside = on_cut[nearest] | on_cut[partner]
            residuals[beside], stray[beside], expected[beside] = np.inf, np.maximum(stray[beside], _ANYWHERE), 0
        return Pairs(
            self.surface.tissue_at(points[partner], state), planes, self._planes[1], residuals, stray, expected
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class CurveTerm(TraceTerm):
    """A traced ridge or ligament lies on the visible part of the CT's curves with the same label."""

    curves_mm: list[np.ndarray]

    @cached_property
    def _curves(self) -> tuple[TissuePoints, np.ndarray]:
        """The curves' points, and the index at which each curve after the first begins."""
        curves_mm = [resample(curve, CURVE_SPACING_MM) for curve in self.curves_mm]
        return self.surface.modes.embed(np.vstack(curves_mm)), np.cumsum([len(curve) for curve in curves_mm])[:-1]

    def pair(self, state: State) -> Pairs:
        tissue, breaks = self._curves
        points_mm = self._locate(tissue, state)
        pixels, depth_mm = self.camera.project(points_mm), points_mm[:, 2]
        if (depth_mm <= NEAR_MM).all():
            return self._unpaired(state)
        normals = np.vstack([line_normals(curve) for curve in np.split(pixels, breaks)])
        px_per_mm = self.camera.focal_px / np.maximum(depth_mm, NEAR_MM)
        # A hidden point must move to come into sight: about as far as on a sphere with that chord in front of it.
        behind_mm = depth_mm - self.surface.seen(state, self.view, self.camera).cast(pixels)[1]
        handicap_px = np.square(behind_mm.clip(0, self.surface.radius_mm)) / (8 * self.surface.radius_mm) * px_per_mm
        partner, planes, residuals = self._nearest(pixels, normals, CURVE_SPACING_MM * px_per_mm, handicap_px)
        residuals = np.hypot(residuals, handicap_px[partner] / self.trace.sigma_px)
        return Pairs(leading_modes(tissue[partner], state), planes, self._planes[1], residuals, 1e-4)


@dataclass(frozen=True, eq=False, kw_only=True)
class DepthTerm(PairingTerm):
    """Stereo points lie on the surface, unless they belong to an instrument or other tissue. `camera` is the left."""

    points: StereoPoints
    masked: bool
    """Whether a mask says that the points are the organ's."""

    @property
    def votes(self) -> float:
        return min(DEPTH_VOTES / len(self.points), 1.0)

    def pair(self, state: State) -> Pairs:
        seen, points_mm = self.surface.seen(state, self.view, self.camera), self.points.points_mm
        hits, depth_mm = self.surface.cast(seen, self.points.pixels)
        normals = hits.blend(seen.normals)
        normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-9)
        facing = -np.sum(normals * points_mm, axis=1) / np.linalg.norm(points_mm, axis=1)
        sigma_mm = np.hypot(self.points.sigma_mm * facing, SURFACE_ERROR_MM)
        heights_mm = np.sum(normals * (hits.blend(seen.vertices_mm) - points_mm), axis=1)
        # At a grazing angle, a point far behind the organ would still lie near the plane that touches it.
        residuals = np.where(np.isfinite(depth_mm) & (facing > 0.2), np.abs(heights_mm) / sigma_mm, np.inf)
        planes, depth = space_planes(points_mm, normals, sigma_mm)
        return Pairs(self.surface.tissue_at(hits, state), planes, depth, residuals, 0.003 if self.masked else 0.03)
