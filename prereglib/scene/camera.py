"""The calibration, the robot's camera poses and the trained network, each stored in the scene."""

from collections.abc import Mapping

import numpy as np

from prereglib.errors import InputError
from prereglib.geometry.camera import Camera, Rig
from prereglib.io.camera_poses import CameraPoses
from prereglib.io.network_file import network_from_arrays, network_to_arrays
from prereglib.scene.stored import Stored

_EYES = ("left", "right")


def _rig_to_arrays(rig: Rig) -> dict[str, np.ndarray]:
    fields = ("width", "height", "matrix", "distortion", "left_to_eye")
    return {f"{eye}.{name}": np.asarray(getattr(rig[eye], name), float) for eye in rig for name in fields}


def _rig_from_arrays(arrays: Mapping[str, np.ndarray]) -> Rig:
    return {
        eye: Camera(
            int(arrays[f"{eye}.width"]),
            int(arrays[f"{eye}.height"]),
            arrays[f"{eye}.matrix"],
            arrays[f"{eye}.distortion"],
            arrays[f"{eye}.left_to_eye"],
        )
        for eye in _EYES
        if f"{eye}.matrix" in arrays
    }


def _poses_to_arrays(poses: CameraPoses) -> dict[str, np.ndarray]:
    return {name: getattr(poses, name) for name in ("times_s", "positions_mm", "quaternions", "camera_to_body")}


rig = Stored("cameraData", "Calibration", _rig_to_arrays, _rig_from_arrays)
poses = Stored("cameraPosesData", "Camera poses", _poses_to_arrays, lambda arrays: CameraPoses(**arrays))
network = Stored("networkData", "LCENN", network_to_arrays, network_from_arrays)


def required_rig() -> Rig:
    if (stored := rig.get()) is None:
        raise InputError("Load a calibration, or calibrate from a board.")
    return stored
