"""What a pose must not do, however well it follows the outline: leave the mask uncovered, or hide a landmark."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from prereglib.catalog.deformation import TissuePoints
from prereglib.fitting.solver import Equations, State
from prereglib.geometry.pose import transform
from prereglib.registration.evidence import EyeEvidence
from prereglib.registration.surface import PosedSurface, leading_modes

SPACING = 0.12
"""The angle between the pixels that stand for the mask."""
BLUNDER = 4.0
"""The cost of each such pixel that is left uncovered, and of each hidden landmark."""
HIDDEN_MM = 30.0


@dataclass(frozen=True, eq=False)
class Sightlines:
    """A term with a cost but no gradient: it ranks poses and does not move them."""

    surface: PosedSurface
    evidence: EyeEvidence
    view: int = 0

    @cached_property
    def _inside_px(self) -> np.ndarray:
        if self.evidence.mask is None:
            return np.empty((0, 2))
        step = max(round(SPACING * self.evidence.camera.focal_px / 2), 1)
        coarse = np.pad(self.evidence.mask[::step, ::step], 1)
        inner = coarse[1:-1, 1:-1] & coarse[2:, 1:-1] & coarse[:-2, 1:-1] & coarse[1:-1, 2:] & coarse[1:-1, :-2]
        return 2.0 * step * np.argwhere(inner[::2, ::2])[:, ::-1]

    @cached_property
    def _landmarks(self) -> TissuePoints:
        return self.surface.modes.embed(self.evidence.landmarks_mm)

    def add_to(self, equations: Equations, state: State) -> None:
        camera, seen = self.evidence.camera, self.surface.seen(state, self.view, self.evidence.camera)
        deformed_mm = leading_modes(self._landmarks, state).at(state.weights)
        landmarks_mm = transform(camera.left_to_eye @ state.poses[self.view], deformed_mm)
        hidden = seen.cast(camera.project(landmarks_mm))[1] < landmarks_mm[:, 2] - HIDDEN_MM
        uncovered_px = self._inside_px[np.isinf(seen.cast(self._inside_px)[1])]
        # The real organ goes on past the scan's cut.
        past_cut = self.surface.model.touches_cut(cdist(uncovered_px, seen.pixels).argmin(axis=1)[:, None])
        equations.cost += BLUNDER * float(hidden.sum() + (~past_cut).sum())
