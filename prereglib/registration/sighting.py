"""One organ in one still: the evidence, as terms for the solver."""

from dataclasses import replace

import cv2
import numpy as np

from prereglib.fitting.priors import GaussianPrior
from prereglib.fitting.solver import State, Term
from prereglib.geometry.camera import Rig
from prereglib.geometry.silhouette import silhouette
from prereglib.registration.annotation import SILHOUETTE
from prereglib.registration.evidence import STEP_MM, EyeEvidence, gather, snapped
from prereglib.registration.priors import ViewPrior
from prereglib.registration.settings import RegistrationSettings
from prereglib.registration.shading import ShadingTerm
from prereglib.registration.sightlines import Sightlines
from prereglib.registration.still import OrganMarks, Still
from prereglib.registration.surface import PosedSurface
from prereglib.registration.terms import CurveTerm, LandmarkTerm, PairingTerm, SilhouetteTerm
from prereglib.registration.traces import traces_of


class Sighting:
    """It starts with what the user marked. Priors, shading and depth are added as the fit proceeds."""

    def __init__(
        self,
        organ: str,
        surface: PosedSurface,
        marks: OrganMarks,
        rig: Rig,
        still: Still,
        valid: dict[str, np.ndarray] | None,
        settings: RegistrationSettings,
    ) -> None:
        self.organ, self.surface, self.rig = organ, surface, rig
        self.marks = replace(marks, curves=[(label, snapped(curve, STEP_MM)) for label, curve in marks.curves])
        self.still, self.valid, self.settings = still, valid, settings
        self.eyes = gather(organ, marks, rig, still, valid)
        self.traces = {eye.eye: traces_of(eye, still.images.get(eye.eye)) for eye in self.eyes}
        self.evidence: list[PairingTerm] = [term for eye in self.eyes for term in self._terms_of(eye)]
        self.shading: list[ShadingTerm] = []
        self.priors: list[GaussianPrior | ViewPrior | Sightlines] = []
        self.notes: list[str] = []
        self.doubts: list[str] = []
        """Clauses that say why the result cannot be `good`."""

    @property
    def left_mask(self) -> np.ndarray | None:
        return next((eye.mask for eye in self.eyes if eye.eye == "left"), None)

    def terms(self, view: int = 0) -> list[Term]:
        """The terms for a state in which this still has that pose."""
        terms: list[PairingTerm | ShadingTerm | GaussianPrior | ViewPrior | Sightlines] = [
            *self.evidence,
            *self.shading,
            *self.priors,
        ]
        return [replace(term, view=view) if view else term for term in terms]

    def region(self, state: State, margin: float) -> np.ndarray:
        """The left eye's mask, or else where the organ now appears there, grown or shrunk by an angle."""
        camera, mask = self.rig["left"], self.left_mask
        if mask is None:
            covered = silhouette(self.surface.mesh, self.surface.seen(state, 0, camera).vertices_mm, camera)
            square = np.ones((1 + 2 * round(abs(margin) * camera.focal_px),) * 2)
            mask = (cv2.dilate if margin > 0 else cv2.erode)(covered.astype(np.uint8), square) > 0
        return mask & self.valid["left"] if self.valid and "left" in self.valid else mask

    def _terms_of(self, eye: EyeEvidence) -> list[PairingTerm]:
        terms: list[PairingTerm] = []
        if eye.names:
            terms.append(LandmarkTerm(surface=self.surface, camera=eye.camera, evidence=eye))
        for trace in self.traces[eye.eye]:
            if trace.label == SILHOUETTE:
                terms.append(SilhouetteTerm(surface=self.surface, camera=eye.camera, trace=trace))
            else:
                curves_mm = [curve for label, curve in self.marks.curves if label == trace.label]
                terms.append(CurveTerm(surface=self.surface, camera=eye.camera, trace=trace, curves_mm=curves_mm))
        return terms
