"""An organ as found in one frame. Needs no compiled code, so that a panel can draw it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from prereglib.catalog.deformation import TissuePoints
from prereglib.geometry.pose import transform

Status = Literal["good", "doubtful", "lost"]


@dataclass(frozen=True, eq=False)
class OrganFit:
    ct_to_camera: np.ndarray
    """(4, 4): from the deformed CT to the left eye."""
    weights: np.ndarray
    """(K,): the weights of the organ model's modes."""
    status: Status

    def locate(self, points: TissuePoints) -> np.ndarray:
        """Where tissue points lie (N, 3) in the left eye's frame."""
        return transform(self.ct_to_camera, points.at(self.weights))


@dataclass(frozen=True, eq=False)
class Estimate(OrganFit):
    """A fit with its uncertainty."""

    pivot_mm: np.ndarray
    """(3,): the CT point about which the pose's uncertainty turns."""
    covariance: np.ndarray
    """(6 + K, 6 + K): of a `nudge` to the pose, then of the weights."""
    unmodelled_mm: float = 0.0
    """The standard deviation, along each axis, of what the pose and modes cannot express."""

    def jacobian(self, points: TissuePoints) -> np.ndarray:
        """The derivative (N, 3, 6 + K) of `locate` by the unknowns."""
        rotation = self.ct_to_camera[:3, :3]
        x, y, z = rotation @ (points.mean_mm - self.pivot_mm).T
        jacobian = np.zeros((len(points), 3, len(self.covariance)))
        jacobian[:, 0, 1], jacobian[:, 1, 2], jacobian[:, 2, 0] = z, x, y
        jacobian[:, 0, 2], jacobian[:, 1, 0], jacobian[:, 2, 1] = -y, -z, -x
        jacobian[:, :, 3:6] = np.eye(3)
        jacobian[:, :, 6:] = rotation.astype(np.float32) @ points.modes_mm
        return jacobian

    def radius95_mm(self, points: TissuePoints) -> np.ndarray:
        """The distances (N,) from `locate` within which the true points lie 95% of the time."""
        jacobian = self.jacobian(points)
        weighted = (jacobian.reshape(-1, len(self.covariance)) @ self.covariance).reshape(jacobian.shape)
        spread = weighted @ jacobian.transpose(0, 2, 1) + self.unmodelled_mm**2 * np.eye(3)
        # The squared distance is close to a scaled chi-square (Satterthwaite), whose quantile is Wilson and Hilferty's.
        mean = spread.trace(axis1=1, axis2=2)
        width = 2 / 9 * np.square(spread).sum(axis=(1, 2)) / mean**2
        return np.sqrt(mean * (1 - width + 1.645 * np.sqrt(width)) ** 3)
