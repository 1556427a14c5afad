"""A result with known errors, made from a phantom without any fitting."""

import numpy as np

from prereglib.catalog.anatomy import Anatomy, AnatomyPoint
from prereglib.catalog.deformation import GridModes
from prereglib.catalog.model import OrganModel
from prereglib.fitting.fit import OrganFit
from prereglib.geometry.pose import make_pose, transform
from prereglib.io.results import FrameResult, Result, Target


def rigid_result(phantom, shift_mm=(0, 0, 0), statuses=None, radius95_mm=3.0):
    """The phantom's true rigid motion, shifted in the camera's frame. `statuses` gives frames that are not good."""
    organ = phantom.organs[0]
    still = GridModes(np.zeros(3), 1.0, np.zeros((2, 2, 2, 3), "f"), np.zeros((2, 2, 2, 3, 1), "f"))
    structures = {name: mesh for name, mesh in phantom.meshes.items() if name != organ}
    points = [
        {name: AnatomyPoint(organ, point_mm) for name, point_mm in named.items()}
        for named in (phantom.landmarks_ct_mm, phantom.targets_ct_mm)
    ]
    anatomy = Anatomy({organ: OrganModel(organ, phantom.meshes[organ], structures, {}, still)}, *points, [], [])
    result = Result(anatomy, phantom.rig, "video", phantom.frames)
    for frame in range(phantom.frames):
        status = (statuses or {}).get(frame, "good")
        pose, known = make_pose(np.zeros(3), shift_mm) @ phantom.ct_to_camera(frame), np.nan if status == "lost" else 1
        targets = {
            name: Target(known * transform(pose, point_mm), known * radius95_mm, status)
            for name, point_mm in phantom.targets_ct_mm.items()
        }
        radii_mm = dict.fromkeys(phantom.meshes, known * radius95_mm)
        result.frames.add(
            FrameResult(frame, frame / 30, {organ: OrganFit(pose, np.zeros(1), status)}, targets, radii_mm)
        )
    return result
