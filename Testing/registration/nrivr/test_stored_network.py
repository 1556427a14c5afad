"""A network file of version 1. Its weights repeat, so that it packs small."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from shapes import sphere

from prereglib.geometry.camera import Camera
from prereglib.geometry.mesh import Mesh
from prereglib.io.network_file import read_network
from prereglib.registration.contours import Outline, line_normals

STORED = Path(__file__).parents[2] / "stored/network-v1.safetensors.gz"


@pytest.fixture
def stored(tmp_path):
    pytest.importorskip("safetensors")
    path = tmp_path / "network.safetensors"
    path.write_bytes(gzip.decompress(STORED.read_bytes()))
    return read_network(path)


def test_it_opens_whole(stored):
    assert stored.record.model_dump() == {
        "version": 1,
        "camera": "any calibration; undistorted rays, OpenCV axes, LPS anatomy",
        "settings": {
            "steps": 32,
            "view_range_deg": (30, 30, 20),
            "view_step_deg": 3,
            "clearance": (0.6, 2.4),
            "contours": 500,
            "seed": 7,
        },
        "patients": (1, 1, 1),
        "extents_mm": (-70, -50, -30, 70, 50, 30),
        "step": 32,
        "losses": [{"step": 32, "training": 0.5, "validation": 0.75}],
        "whole": {"translation_mm": 0.5, "rotation_deg": 0.25},
        "spoilt": {"translation_mm": 3, "rotation_deg": 4},
    }
    assert {name: array.shape for name, array in stored.arrays.items()} == {
        "spline_weights.weight": (512, 590),
        "spline_weights.bias": (512,),
        "lstm.weight_ih_l0": (384, 128),
        "lstm.weight_hh_l0": (384, 96),
        "lstm.bias_ih_l0": (384,),
        "lstm.bias_hh_l0": (384,),
        "head.0.weight": (128, 384),
        "head.0.bias": (128,),
        "head.2.weight": (9, 128),
        "head.2.bias": (9,),
    }
    for array in stored.arrays.values():
        assert np.array_equal(array.ravel(), (np.arange(array.size, dtype=np.int64) ** 2 % 251 - 125) / 1024)


def test_its_weights_still_mean_what_they_did(stored):
    """If this pose changes, so has the meaning of every user's network, and `VERSION` must rise."""
    pytest.importorskip("torch")
    from prereglib.registration.nrivr.estimator import PoseNetwork

    ball, angles = sphere(1.0, count=200), np.linspace(0, 5, 100)
    network = PoseNetwork(stored, Mesh(ball.vertices_mm * (70, 50, 30), ball.faces))
    points_px = np.column_stack([300 + 200 * np.cos(angles), 260 + 90 * np.sin(angles)])
    camera = Camera(640, 480, np.array([[500.0, 0, 320], [0, 500, 240], [0, 0, 1]]))
    pose = network.estimate([Outline(points_px, line_normals(points_px), False)], camera)
    assert pose[:2, :3].ravel() == pytest.approx([0.9864, -0.1635, -0.0134, -0.0098, 0.0232, -0.9997], abs=0.001)
    assert pose[:3, 3] == pytest.approx([-25.72, 6.95, 198.55], abs=0.05)
