import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from shapes import scope

from prereglib.geometry.pose import invert, look_at, make_pose, nudge, step_between, transform

seeds = st.integers(0, 2**32 - 1)


def points_in_view(seed):
    return np.random.default_rng(seed).uniform([-30, -20, 70], [30, 20, 150], (20, 3))


@given(seeds)
def test_projection_agrees_with_opencv(seed):
    camera, points = scope()["left"], points_in_view(seed)
    expected, jacobian = cv2.projectPoints(points, np.zeros(3), np.zeros(3), camera.matrix, camera.distortion)
    assert camera.project(points) == pytest.approx(expected[:, 0], abs=1e-8)
    assert camera.project_jacobian(points) == pytest.approx(jacobian[:, 3:6].reshape(-1, 2, 3), abs=1e-5)


@given(seeds)
def test_rays_undo_projection(seed):
    camera, points = scope()["left"], points_in_view(seed)
    assert camera.rays(camera.project(points)) == pytest.approx(points / points[:, 2:], abs=1e-9)


def test_a_point_where_the_lens_model_folds_back_is_not_seen():
    camera, far_off = scope((-0.3, 0, 0, 0, 0))["left"], np.array([[180.0, 0, 100]])
    folded = cv2.projectPoints(far_off, np.zeros(3), np.zeros(3), camera.matrix, camera.distortion)[0].ravel()
    assert 0 < folded[0] < camera.width
    assert not camera.sees(far_off)[0]
    assert camera.project(far_off)[0, 0] > camera.width


def test_scaling_keeps_the_corners_of_the_picture():
    camera = scope()["left"]
    corner = camera.rays(np.array([[-0.5, -0.5], [639.5, 479.5]]))
    assert camera.scaled(160, 120).project(corner * 50) == pytest.approx(np.array([[-0.5, -0.5], [159.5, 119.5]]))


@given(seeds, st.sampled_from([1e-7, 0.01, 1.7]))
def test_step_between_recovers_a_nudge(seed, size):
    random = np.random.default_rng(seed)
    pose, pivot = make_pose(random.normal(size=3), random.normal(size=3) * 100), random.normal(size=3) * 100
    step = random.uniform(-1, 1, 6) * size
    moved = nudge(pose, step, pivot)
    assert moved[:3, :3] == pytest.approx(Rotation.from_rotvec(step[:3]).as_matrix() @ pose[:3, :3])
    assert step_between(pose, moved, pivot) == pytest.approx(step, abs=1e-9)
    assert invert(moved) @ moved == pytest.approx(np.eye(4), abs=1e-10)


def test_look_at_puts_the_target_ahead_and_up_at_the_top():
    pose = look_at(np.array([0.0, -100, 0]), np.zeros(3), np.array([0.0, 0, 1]))
    assert transform(pose, np.array([0.0, 0, 10])) == pytest.approx([0, -10, 100])
