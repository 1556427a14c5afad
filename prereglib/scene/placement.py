"""Poses that the user gives by hand. Each is where a frame's registration starts, or its fit if it has no marks."""

import numpy as np
from scipy.spatial.transform import Rotation

from prereglib.catalog.model import OrganModel
from prereglib.fitting.fit import OrganFit
from prereglib.geometry.camera import Camera
from prereglib.geometry.pose import make_pose, transform
from prereglib.registration.starts import FRONTAL
from prereglib.scene import anatomy, source, state

_SHARE_OF_PICTURE = 0.75


def starts() -> dict[int, dict[str, OrganFit]]:
    """By frame and organ, on the pictures now open."""
    footage, models = source.footage(), anatomy.models()
    found: dict[int, dict[str, OrganFit]] = {}
    for key, poses in state.value("placements").items():
        frame = int(key.rpartition("/")[2])
        if footage is not None and frame < footage.count and key == footage.picture_key(frame):
            for organ in poses.keys() & models.keys():
                weights = np.zeros(models[organ].modes.mode_count)
                found.setdefault(frame, {})[organ] = OrganFit(np.array(poses[organ]), weights, "doubtful")
    return found


def digests() -> dict[str, str]:
    """By frame and organ, as `frame/organ`."""
    return {
        f"{frame}/{o}": state.digest(fit.ct_to_camera) for frame, fits in starts().items() for o, fit in fits.items()
    }


def place(frame: int, organ: str, ct_to_camera: np.ndarray | None) -> None:
    placements = state.value("placements")
    poses = placements.setdefault(source.required().picture_key(frame), {})
    poses.pop(organ, None)
    if ct_to_camera is not None:
        poses[organ] = ct_to_camera.tolist()
    state.set_value("placements", placements)


def centre_mm(model: OrganModel) -> np.ndarray:
    return model.surface.vertices_mm.mean(axis=0)


def frontal(model: OrganModel, camera: Camera) -> np.ndarray:
    """The usual view, with the whole organ in the middle of the picture."""
    pose = np.eye(4)
    pose[:3, :3] = FRONTAL
    turned_mm = transform(pose, model.surface.vertices_mm - centre_mm(model))
    half_view = _SHARE_OF_PICTURE * np.array([camera.width, camera.height]) / (2 * camera.matrix.diagonal()[:2])
    distance_mm = np.max(np.abs(turned_mm[:, :2]) / half_view - turned_mm[:, 2:])
    middle_px = np.array([[camera.width - 1, camera.height - 1]]) / 2
    pose[:3, 3] = distance_mm * camera.rays(middle_px)[0] - transform(pose, centre_mm(model))
    return pose


def dragged(pose: np.ndarray, model: OrganModel, camera: Camera, pixel: np.ndarray) -> np.ndarray:
    """The pose that moves the organ's centre to a pixel, at the same depth."""
    seen_mm = transform(pose, centre_mm(model))
    inside_px = np.clip(pixel, 0, [camera.width - 1, camera.height - 1])
    return make_pose(np.zeros(3), seen_mm[2] * camera.rays(inside_px[None])[0] - seen_mm) @ pose


def nearest_rigid(matrix: np.ndarray, model: OrganModel) -> np.ndarray | None:
    """A matrix from Slicer's Transforms without its scale, keeping the organ's centre. None for a mirror."""
    if not np.linalg.det(matrix[:3, :3]) > 0:
        return None
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_matrix(matrix[:3, :3]).as_matrix()
    pose[:3, 3] = transform(matrix, centre_mm(model)) - transform(pose, centre_mm(model))
    return pose
