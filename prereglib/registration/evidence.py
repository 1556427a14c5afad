"""One organ's annotations on a still, merged for each eye and paired with the CT's marks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from prereglib.geometry.camera import Camera, Rig
from prereglib.registration.annotation import SILHOUETTE, Line
from prereglib.registration.contours import Outline, mask_outlines
from prereglib.registration.still import OrganMarks, Still

STEP_PX, STEP_MM = 1 / 64, 1 / 256


def snapped(values: np.ndarray, step: float) -> np.ndarray:
    """The nearest multiples of a step, so that how a file or a scene rounded the marks does not change the fit."""
    return np.rint(values / step) * step


@dataclass(frozen=True, eq=False)
class EyeEvidence:
    eye: str
    camera: Camera
    names: list[str]
    """The landmarks clicked in this eye."""
    landmarks_mm: np.ndarray
    """(N, 3): those landmarks in the CT."""
    clicks_px: np.ndarray
    """(N, 2)."""
    mask: np.ndarray | None
    """(H, W) bool: the organ's visible part."""
    lines: list[Line]
    """Traced silhouettes, and traced curves that the CT has too."""
    valid: np.ndarray | None
    """(H, W) bool: the pixels inside the field stop."""

    @cached_property
    def outlines(self) -> list[Outline]:
        """The mask's edges."""
        return [] if self.mask is None else mask_outlines(self.mask, self.valid)


def gather(
    organ: str, marks: OrganMarks, rig: Rig, still: Still, valid: dict[str, np.ndarray] | None = None
) -> list[EyeEvidence]:
    """The evidence in each eye that has any for this organ, in the rig's order."""
    labels = {SILHOUETTE, *(label for label, _ in marks.curves)}
    gathered = []
    for eye, camera in rig.items():
        annotations = [each for each in still.annotations if each.eye == eye]
        own = [each for each in annotations if each.organ in (None, organ)]
        clicks = {name: px for each in annotations for name, px in each.clicks_px.items() if name in marks.landmarks}
        masks = [each.mask for each in own if each.mask is not None and each.mask.any()]
        lines = [
            Line(line.label, snapped(line.points_px, STEP_PX))
            for each in own
            for line in each.lines
            if line.label in labels and np.ptp(line.points_px, 0).any()
        ]
        if clicks or masks or lines:
            landmarks_mm = snapped(np.reshape([marks.landmarks[name] for name in clicks], (-1, 3)), STEP_MM)
            clicks_px = snapped(np.reshape(list(clicks.values()), (-1, 2)), STEP_PX)
            mask = np.logical_or.reduce(masks) if masks else None
            field = valid.get(eye) if valid else None
            gathered.append(EyeEvidence(eye, camera, list(clicks), landmarks_mm, clicks_px, mask, lines, field))
    return gathered
