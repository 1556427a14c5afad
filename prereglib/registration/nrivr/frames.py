"""The virtual cameras in which LCENN sees contours, so that it depends on no calibration.

Turning a camera about its own centre changes its picture by a known warp, whatever the scene. A contour is therefore
kept as unit rays and shown to the network in a virtual camera that is turned and zoomed to centre it. Lengths are in
organ sizes, which lets one network serve many patients. All functions work on a batch of B contours.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.transform import Rotation

from prereglib.geometry.mesh import Mesh
from prereglib.registration.starts import FRONTAL

OUTPUTS = 9
"""Two rows of the rotation from the frontal view, the centre's offset in the picture, and its log distance."""
_TYPICAL_SPREAD = 1.05
"""The RMS radius of an organ's outline, in organ sizes."""


def centre_and_size(surface: Mesh) -> tuple[np.ndarray, float]:
    """The surface's centroid (3,) and its RMS distance from there, in millimetres, whatever its triangulation."""
    middles_mm = surface.vertices_mm[surface.faces].mean(axis=1)
    areas_mm2 = np.linalg.norm(surface.face_areas_mm2, axis=1)
    centre_mm = np.average(middles_mm, axis=0, weights=areas_mm2)
    return centre_mm, float(np.sqrt(np.average(np.square(middles_mm - centre_mm).sum(axis=1), weights=areas_mm2)))


def extents_mm(surface: Mesh) -> np.ndarray:
    """How far the surface reaches from its centre (6,), down and then up each axis. Tells organs apart."""
    offsets_mm = surface.vertices_mm - centre_and_size(surface)[0]
    return np.append(offsets_mm.min(axis=0), offsets_mm.max(axis=0))


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def facing(directions: np.ndarray) -> np.ndarray:
    """The smallest rotations (B, 3, 3) that bring directions (B, 3) onto the optical axis."""
    x, y, z = unit(directions).T
    return Rotation.from_quat(np.column_stack([y, -x, np.zeros_like(x), 1 + z])).as_matrix()


@dataclass(frozen=True, eq=False)
class Views:
    """Organs' poses in a camera."""

    rotations: np.ndarray
    """(B, 3, 3): from the CT to the camera."""
    centres: np.ndarray
    """(B, 3): the organ's centre in the camera's frame, in organ sizes."""

    def poses(self, centre_mm: np.ndarray, size_mm: float) -> np.ndarray:
        """(B, 4, 4) `ct_to_camera` for an organ of that centre and size."""
        poses = np.tile(np.eye(4), (len(self.centres), 1, 1))
        poses[:, :3, :3] = self.rotations
        poses[:, :3, 3] = size_mm * self.centres - self.rotations @ centre_mm
        return poses

    def errors(self, truth: "Views") -> tuple[np.ndarray, np.ndarray]:
        """The absolute errors about (B, 3), in degrees, and along (B, 3), in organ sizes, the camera's axes."""
        turns = Rotation.from_matrix(self.rotations @ truth.rotations.transpose(0, 2, 1))
        return np.abs(turns.as_rotvec(degrees=True)), np.abs(self.centres - truth.centres)


@dataclass(frozen=True, eq=False)
class Frames:
    turns: np.ndarray
    """(B, 3, 3): from the real camera to the virtual one."""
    distances: np.ndarray
    """(B,): the guessed distance to the organ's centre, in organ sizes. It sets the zoom."""
    guided: np.ndarray
    """(B,) bool: whether the frame comes from an earlier estimate, and not from the contour alone."""

    def __getitem__(self, selection: slice) -> "Frames":
        return Frames(self.turns[selection], self.distances[selection], self.guided[selection])

    @classmethod
    def around_contours(cls, rays: np.ndarray, joined: np.ndarray) -> Self:
        """Frames centred on contours' rays (B, N, 3), of which those `joined` (B, N) to their next count."""
        chords = np.roll(rays, -1, axis=1) - rays
        lengths = np.sqrt(np.einsum("bni,bni->bn", chords, chords)) * joined + 1e-12
        means = (lengths[:, None] @ rays)[:, 0] / lengths.sum(axis=1, keepdims=True)
        spreads = np.sqrt(np.maximum(2 - 2 * np.linalg.norm(means, axis=1), 1e-4))
        return cls(facing(means), _TYPICAL_SPREAD / spreads, np.zeros(len(rays), bool))

    @classmethod
    def around_views(cls, views: Views) -> Self:
        """Frames in which organs at these poses are central, upright and of standard size."""
        turns = facing(views.centres)
        tilt = turns @ views.rotations @ FRONTAL.T
        roll = np.arctan2(tilt[:, 1, 0] - tilt[:, 0, 1], tilt[:, 0, 0] + tilt[:, 1, 1])
        upright = Rotation.from_rotvec(np.outer(-roll, (0, 0, 1))).as_matrix()
        return cls(upright @ turns, np.linalg.norm(views.centres, axis=1), np.ones(len(roll), bool))

    def disturbed(self, offsets: np.ndarray) -> "Frames":
        """These frames shifted (in organ sizes), rolled (radians) and zoomed (log) by the columns of (B, 4)."""
        vectors = np.column_stack([offsets[:, :2] / self.distances[:, None], offsets[:, 2]])
        turns = Rotation.from_rotvec(vectors).as_matrix() @ self.turns
        return Frames(turns, self.distances * np.exp(offsets[:, 3]), self.guided)

    def encode(self, views: Views) -> np.ndarray:
        """What the network should output (B, 9) for organs at these poses."""
        centres = (self.turns @ views.centres[:, :, None])[:, :, 0]
        # Measured from the line of sight, the rotation describes the contour's shape wherever in the frame it lies.
        tilt = facing(centres) @ self.turns @ views.rotations @ FRONTAL.T - np.eye(3)
        offsets = centres[:, :2] / centres[:, 2:] * self.distances[:, None]
        zoom = np.log(np.linalg.norm(centres, axis=1) / self.distances)
        return np.column_stack([tilt[:, 0], tilt[:, 1], offsets, 2 * zoom])

    def decode(self, outputs: np.ndarray) -> Views:
        """The inverse of `encode`, taking the nearest rotation."""
        directions = unit(np.column_stack([outputs[:, 6:8] / self.distances[:, None], np.ones(len(outputs))]))
        left, _, right = np.linalg.svd(outputs[:, :6].reshape(-1, 2, 3) + np.eye(2, 3), full_matrices=False)
        rows = left @ right
        tilt = np.concatenate([rows, np.cross(rows[:, :1], rows[:, 1:])], axis=1)
        back = self.turns.transpose(0, 2, 1)
        centres = directions * (self.distances * np.exp(outputs[:, 8].clip(-2, 2) / 2))[:, None]
        rotations = back @ facing(directions).transpose(0, 2, 1) @ tilt @ FRONTAL
        return Views(rotations, (back @ centres[:, :, None])[:, :, 0])
