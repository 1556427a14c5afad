"""One still on its own: its terms, and the poses that could explain it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

import cv2
import numpy as np

from prereglib.errors import InputError
from prereglib.fitting.priors import GaussianPrior
from prereglib.fitting.solver import Solution, State, Term
from prereglib.geometry.camera import Camera, Rig
from prereglib.geometry.silhouette import silhouette
from prereglib.registration.annotation import SILHOUETTE
from prereglib.registration.contours import Outline
from prereglib.registration.evidence import EyeEvidence, gather
from prereglib.registration.landmarks import consensus_poses, landmark_poses, shortcoming
from prereglib.registration.priors import ViewPrior
from prereglib.registration.race import race, surprise
from prereglib.registration.search import search_views
from prereglib.registration.settings import RegistrationSettings
from prereglib.registration.stereo import match_stereo
from prereglib.registration.still import OrganMarks, Still
from prereglib.registration.surface import PosedSurface
from prereglib.registration.terms import CurveTerm, DepthTerm, LandmarkTerm, PairingTerm, SilhouetteTerm
from prereglib.registration.traces import traces_of

MISALIGNED = 0.0015
"""The angle from their epipolar lines at which matches show that the stereo calibration is wrong."""
FEWEST_DEPTHS = 30
POOR_SCALE = 2.0
"""A fit is poor if a term's errors are over this many times their nominal size."""
DRAG_INFORMATION = np.diag(1 / np.array([0.35, 0.35, 0.35, 30, 30, 50]) ** 2)
"""A pose set by hand is good to about 20°, 30 mm across the picture and 50 mm in depth."""


class PoseProposer(Protocol):
    def propose(self, outlines: list[Outline], camera: Camera) -> list[np.ndarray]:
        """Poses of the organ in this eye's frame that could give the outlines, best first."""


class Sighting:
    """Terms here refer to pose 0 of a state."""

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
        self.organ, self.surface, self.marks, self.rig = organ, surface, marks, rig
        self.still, self.valid, self.settings = still, valid, settings
        self.eyes = gather(organ, marks, rig, still, valid)
        self.traces = {eye.eye: traces_of(eye, still.images.get(eye.eye)) for eye in self.eyes}
        self.evidence: list[PairingTerm] = [term for eye in self.eyes for term in self._terms_of(eye)]
        self.priors: list[GaussianPrior | ViewPrior] = []
        self.notes: list[str] = []

    def terms(self, view: int = 0) -> list[Term]:
        terms = [*self.evidence, *self.priors]
        return [replace(term, view=view) if view else term for term in terms]

    def explain(
        self, start: np.ndarray | None, network: PoseProposer | None, tick: Callable[[], None]
    ) -> list[Solution]:
        """The distinct fits to this still, best first. The search widens only as far as it has to."""
        poses = [pose for eye in self.eyes for pose in landmark_poses(eye)]
        anchored = any(shortcoming(eye) is None for eye in self.eyes)
        traced = max(self.eyes, key=lambda eye: len(self.traces[eye.eye]), default=None)
        traced = traced if traced and self.traces[traced.eye] else None
        if start is not None:
            poses.insert(0, start)
        if not anchored:
            self._explain_shortcoming(bool(traced or poses))
            ranged = ViewPrior(self.settings.half_ranges_deg)
            self.priors.append(ranged if start is None else GaussianPrior(start, DRAG_INFORMATION))

        solutions = self._race(poses, tick) if anchored or not traced else []
        if not solutions or self._poor(solutions[0].state):
            poses += [pose for eye in self.eyes for pose in consensus_poses(eye, self.settings.seed)[:12]]
            if traced:
                if network is not None and traced.outlines:
                    to_left = np.linalg.inv(traced.camera.left_to_eye)
                    poses += [to_left @ pose for pose in network.propose(traced.outlines, traced.camera)]
                poses += list(self._search(traced, self.settings.half_ranges_deg))
            solutions = self._race(poses, tick)
        labelled = traced and (traced.names or any(line.label != SILHOUETTE for line in traced.lines))
        if traced and labelled and (not solutions or self._poor(solutions[0].state)):
            solutions = sorted(solutions + self._race(list(self._search(traced, None)), tick), key=surprise)
        if not solutions:
            raise InputError(
                f"No pose puts the {self.organ} in front of the camera in frame {self.still.frame}. "
                "Check that each click is on the landmark that it names, and that the calibration is this scope's."
            )
        if self._add_depth(solutions[0].state):
            solutions = self._refine([solution.state for solution in solutions], tick)
        return solutions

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

    def _explain_shortcoming(self, can_go_on: bool) -> None:
        most = max(self.eyes, key=lambda eye: len(eye.names), default=None)
        reason = shortcoming(most) if most and most.names else None
        if not can_go_on:
            raise InputError(
                f"The {self.organ} cannot be registered in frame {self.still.frame}: "
                f"{reason or 'it has no landmarks, traced lines or mask with an edge inside the picture'}. "
                "Click four or more landmarks spread over the organ, or outline it."
            )
        if reason:
            self.notes.append(f"In frame {self.still.frame}, {reason}.")

    def _search(self, eye: EyeEvidence, half_ranges_deg: tuple[float, float, float] | None) -> np.ndarray:
        traces, seed = self.traces[eye.eye], self.settings.seed
        return search_views(self.surface.mesh, self.marks.curves, eye, traces, half_ranges_deg, seed)

    def _race(self, poses: Sequence[np.ndarray], tick: Callable[[], None]) -> list[Solution]:
        return self._refine([State((pose,), np.zeros(0), self.surface.centre_mm) for pose in poses], tick)

    def _refine(self, states: Sequence[State], tick: Callable[[], None]) -> list[Solution]:
        return race(states, self.terms(), self.surface.modes.mode_count, self.surface.radius_mm, tick)

    def _poor(self, state: State) -> bool:
        for term in self.evidence:
            noise = term.noise(term.pair(state))
            fewest_trusted = 0.999 if isinstance(term, LandmarkTerm) else 0.5
            if noise.scale > POOR_SCALE or np.mean(noise.trust > 0.5) < fewest_trusted:
                return True
        return False

    def _add_depth(self, state: State) -> bool:
        """Match the eyes over the mask, or else around where the organ now appears. Returns whether terms changed."""
        if not (self.settings.stereo and {"left", "right"} <= self.still.images.keys() & self.rig.keys()):
            return False
        left = self.rig["left"]
        mask = region = next((eye.mask for eye in self.eyes if eye.eye == "left"), None)
        if region is None:
            covered = silhouette(self.surface.mesh, self.surface.seen(state, 0, left).vertices_mm, left)
            region = cv2.dilate(covered.astype(np.uint8), np.ones((1 + round(0.02 * left.focal_px),) * 2)) > 0
        points = match_stereo(self.still.images, self.rig, region, self.valid)
        if points.misalignment_px > max(MISALIGNED * left.focal_px, 1):
            self.notes.append(
                f"In frame {self.still.frame} the eyes are {points.misalignment_px:.1f} px out of line with their "
                "calibration, so stereo was not used. Calibrate the scope again."
            )
            self.evidence = [term for term in self.evidence if term.camera is self.eyes[0].camera]
            return True
        if len(points) < FEWEST_DEPTHS:
            self.notes.append(f"In frame {self.still.frame} the eyes' pictures could not be matched to measure depth.")
            return False
        self.evidence.append(DepthTerm(surface=self.surface, camera=left, points=points, masked=mask is not None))
        return True
