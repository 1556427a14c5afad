"""A calibration, with the evidence for it."""

from dataclasses import dataclass

import cv2
import numpy as np

from prereglib.geometry.camera import Rig

_PICTURE_WIDTH_PX = 480


@dataclass(frozen=True)
class ViewError:
    frame: int
    errors_px: dict[str, float]
    """Each eye's RMS distance from the corners to their projections."""


@dataclass(frozen=True, eq=False)
class Calibration:
    rig: Rig
    rms_px: float
    views: list[ViewError]
    """The views that it was fitted to."""
    dropped_frames: list[int]
    """Views left out because they disagreed with the others."""
    corners_px: dict[str, np.ndarray]
    """Each eye's corners (N, 2), over all views."""
    tilt_range_deg: float
    """The widest angle between the board's planes in two views."""
    focal_uncertainty: float
    """The standard deviation of the least certain focal length, as a share of it."""

    @property
    def baseline_mm(self) -> float | None:
        return float(np.linalg.norm(self.rig["right"].left_to_eye[:3, 3])) if "right" in self.rig else None

    @property
    def coverage(self) -> dict[str, float]:
        """The share of each eye's picture that lies among the corners. Beyond them the lens model is a guess."""
        return {
            eye: cv2.contourArea(cv2.convexHull(self.corners_px[eye])) / (camera.width * camera.height)
            for eye, camera in self.rig.items()
        }

    def summary(self) -> str:
        """The figures and each view's error, as lines of text."""
        lines = [f"RMS error {self.rms_px:.2f} px over {len(self.views)} views, {self.tilt_range_deg:.0f}° of tilt."]
        for eye, camera in self.rig.items():
            (fx, _, cx), (_, fy, cy), _ = camera.matrix
            lines.append(
                f"{eye.capitalize()}: {camera.width}×{camera.height}, focal length {fx:.1f} × {fy:.1f} px, "
                f"centre ({cx:.1f}, {cy:.1f}), corners cover {self.coverage[eye]:.0%} of the picture."
            )
        lines.append(f"Focal length is known to ±{self.focal_uncertainty:.2%} (one standard deviation).")
        if self.baseline_mm is not None:
            lines.append(f"Baseline {self.baseline_mm:.2f} mm.")
        if self.dropped_frames:
            lines.append(f"Left out for their large errors: frames {', '.join(map(str, self.dropped_frames))}.")
        lines.append("Frame" + "".join(f"{eye + ' px':>10}" for eye in self.rig))
        lines += [f"{v.frame:5}" + "".join(f"{error:10.2f}" for error in v.errors_px.values()) for v in self.views]
        return "\n".join(lines)

    def coverage_picture(self) -> np.ndarray:
        """RGB: the eyes side by side, with every corner that was used and the area that they span."""
        panels = []
        for eye, camera in self.rig.items():
            scale = _PICTURE_WIDTH_PX / camera.width
            panel = np.full((round(camera.height * scale), _PICTURE_WIDTH_PX, 3), 40, np.uint8)
            corners = (self.corners_px[eye] * scale).astype(np.int32)
            cv2.fillConvexPoly(panel, cv2.convexHull(corners), (0, 72, 112), cv2.LINE_AA)
            for corner in corners.tolist():
                cv2.circle(panel, corner, 1, (240, 228, 66), -1, cv2.LINE_AA)
            caption = f"{eye}: {self.coverage[eye]:.0%} covered"
            cv2.putText(panel, caption, (8, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255), 1, cv2.LINE_AA)
            panels.append(np.pad(panel, ((2, 2), (2, 2), (0, 0)), constant_values=255))
        return np.hstack(panels)
