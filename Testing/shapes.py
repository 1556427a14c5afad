"""Surfaces and cameras whose geometry is known in closed form."""

import numpy as np
from scipy.spatial import ConvexHull

from prereglib.geometry.camera import Camera
from prereglib.geometry.mesh import Mesh
from prereglib.geometry.pose import make_pose


def sphere(radius_mm=30.0, centre_mm=(0, 0, 0), count=1500):
    height = np.linspace(-1, 1, count + 2)[1:-1]
    angle = np.arange(count) * np.pi * (3 - np.sqrt(5))
    unit = np.column_stack([np.sqrt(1 - height**2) * np.cos(angle), np.sqrt(1 - height**2) * np.sin(angle), height])
    faces = ConvexHull(unit).simplices.astype(np.int32)
    inward = np.linalg.det(unit[faces]) < 0
    faces[inward] = faces[inward, ::-1]
    return Mesh(unit * radius_mm + centre_mm, faces)


def scope(distortion=(-0.2, 0.05, 0.001, -0.002, 0.0)):
    """A stereo rig with an off-centre principal point."""
    matrix = np.array([[520.0, 0, 330], [0, 515, 231], [0, 0, 1]])
    left_to_right = make_pose([0.002, 0.03, -0.001], [-5, 0.1, 0.2])
    return {
        "left": Camera(640, 480, matrix, np.array(distortion)),
        "right": Camera(640, 480, matrix, np.array(distortion), left_to_right),
    }
