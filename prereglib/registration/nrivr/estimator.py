"""A trained LCENN at work on one organ."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import torch

from prereglib.errors import InputError
from prereglib.geometry.camera import Camera
from prereglib.geometry.mesh import Mesh
from prereglib.geometry.pose import step_between
from prereglib.registration.contours import Outline
from prereglib.registration.nrivr.frames import Frames, Views, centre_and_size, extents_mm, unit
from prereglib.registration.nrivr.lcenn import Lcenn, spline_activations
from prereglib.registration.nrivr.prior_set import POINTS, contour_of
from prereglib.registration.nrivr.weights import NetworkWeights

_PASSES = 4
_SHORTEST = 12
"""Outline points below which a contour has no shape to speak of."""
_NUDGES = np.array([(0, 0, 0, 0), *product((-0.2, 0.2), (-0.2, 0.2), (-0.25, 0.25), (-0.15, 0.15))])
"""Other framings to start from, since a partial contour does not show where the organ's centre is."""


def estimate_views(lcenn: Lcenn, rays: np.ndarray, joined: np.ndarray, frames: Frames | None = None) -> Views:
    """The poses for contours (B, 240, 3). Each pass after the first sees them framed by the estimate before it."""
    frames = frames or Frames.around_contours(rays, joined)
    device = next(lcenn.parameters()).device
    tensors = torch.tensor(rays, dtype=torch.float32, device=device), torch.tensor(joined, device=device)
    with torch.inference_mode():
        for _ in range(_PASSES):
            views = frames.decode(lcenn(spline_activations(*tensors, frames)).cpu().numpy().astype(float))
            frames = Frames.around_views(views)
    return views


class PoseNetwork:
    """Turns an organ's outline in any calibrated eye into `ct_to_camera` poses in that eye's frame."""

    def __init__(self, weights: NetworkWeights, surface: Mesh) -> None:
        self.record = weights.record
        self.centre_mm, self.size_mm = centre_and_size(surface)
        trained_on = self.record.extents_mm
        if trained_on and not np.allclose(trained_on, extents_mm(surface), rtol=0, atol=0.06 * self.size_mm):
            raise InputError(
                "This network was trained for another organ. Train one for this patient, or one across patients."
            )
        self._lcenn = Lcenn.from_arrays(weights.arrays).requires_grad_(False)

    def estimate(self, outlines: Sequence[Outline], camera: Camera) -> np.ndarray:
        """The network's pose."""
        return self._poses(outlines, camera, _NUDGES[:1])[0]

    def propose(self, outlines: Sequence[Outline], camera: Camera) -> list[np.ndarray]:
        """Up to eight distinct poses to start from, the network's own estimate first."""
        if sum(len(each.points_px) for each in outlines) < _SHORTEST:
            return []
        distinct: list[np.ndarray] = []
        for pose in self._poses(outlines, camera, _NUDGES):
            steps = [step_between(other, pose, self.centre_mm) for other in distinct]
            if all(np.hypot(np.linalg.norm(s[:3]), np.linalg.norm(s[3:]) / self.size_mm) > 0.12 for s in steps):
                distinct.append(pose)
        return distinct[:8]

    def sensitivity(self, pixels: np.ndarray, joined: np.ndarray, camera: Camera, near: np.ndarray) -> np.ndarray:
        """The derivative (6, 240, 2) of the network's pose by a contour's pixels (240, 2), by back-propagation.

        The contour is framed by the pose `near`. The six rows are those of a `nudge` about the organ's centre.
        """
        rays = unit(camera.rays(pixels))
        centre = (near[:3, :3] @ self.centre_mm + near[:3, 3]) / self.size_mm
        frames = Frames.around_views(Views(near[None, :3, :3], centre[None]))
        contour = torch.tensor(rays[None], dtype=torch.float32, requires_grad=True)
        outputs = self._lcenn(spline_activations(contour, torch.tensor(joined), frames))[0]
        by_ray = np.array([torch.autograd.grad(each, contour, retain_graph=True)[0][0].numpy() for each in outputs])
        delta = 1e-4
        values = outputs.detach().numpy() + delta * np.eye(len(outputs) + 1, len(outputs))
        *moved, pose = frames.decode(values).poses(self.centre_mm, self.size_mm)
        by_output = np.array([step_between(pose, each, self.centre_mm) for each in moved]) / delta
        ray_by_pixel = np.linalg.pinv(camera.project_jacobian(rays * self.size_mm)) / self.size_mm
        return np.einsum("os,oni,nij->snj", by_output, by_ray, ray_by_pixel)

    def _poses(self, outlines: Sequence[Outline], camera: Camera, nudges: np.ndarray) -> np.ndarray:
        pixels, joined = contour_of(outlines, camera)
        rays = np.broadcast_to(unit(camera.rays(pixels)), (len(nudges), POINTS, 3))
        joined = np.broadcast_to(joined, rays.shape[:2])
        frames = Frames.around_contours(rays, joined).disturbed(nudges)
        return estimate_views(self._lcenn, rays, joined, frames).poses(self.centre_mm, self.size_mm)
