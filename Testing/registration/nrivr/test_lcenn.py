from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shapes import scope, sphere

from prereglib.errors import InputError
from prereglib.geometry.camera import Camera
from prereglib.geometry.mesh import Mesh
from prereglib.geometry.pose import make_pose, step_between, transform
from prereglib.geometry.silhouette import silhouette
from prereglib.registration.contours import Outline, mask_outlines
from prereglib.registration.nrivr.brute_force import BruteForceSearch
from prereglib.registration.nrivr.frames import Frames, Views, centre_and_size
from prereglib.registration.nrivr.prior_set import build_prior_set, contour_of, view_grid
from prereglib.registration.nrivr.settings import TrainingSettings
from prereglib.registration.starts import view_rotation
from prereglib.workflow.network import bind_network

WIDE = Camera(900, 900, np.array([[420.0, 0, 460], [0, 400, 440], [0, 0, 1]]))


def view_of(surface, angles_deg, camera, position_mm=(10, -8, 240)):
    pose = np.eye(4)
    pose[:3, :3] = view_rotation(np.array(angles_deg))
    pose[:3, 3] = position_mm - pose[:3, :3] @ centre_and_size(surface)[0]
    return pose, mask_outlines(silhouette(surface, transform(pose, surface.vertices_mm), camera))


def apart(first, second, surface):
    step = step_between(first, second, centre_and_size(surface)[0])
    return np.degrees(np.linalg.norm(step[:3])), np.linalg.norm(step[3:])


def test_the_grid_has_the_papers_steps_and_can_be_narrowed():
    grid = view_grid(TrainingSettings())
    assert len(grid) == 31 * 31
    assert np.array_equal(np.unique(grid[:, 0]), np.arange(-45, 46, 3))
    assert np.abs(view_grid(TrainingSettings(view_range_deg=(10, 0, 45)))).max(axis=0).tolist() == [9, 0, 0]


def test_a_spheres_outline_in_the_prior_set_is_its_tangent_cone():
    angles = np.array([[[0, 0, 0], [30, -45, 0]]])
    prior = build_prior_set(
        [sphere(40, (5, 60, -200))], angles, TrainingSettings(), np.random.default_rng(0), deform=False
    )
    assert prior.rays.shape == (2, 240, 3)
    assert np.allclose(np.hypot(prior.rays[..., 0], prior.rays[..., 1]), 1 / prior.views.centres[:, 2:], rtol=0.006)


@given(st.integers(0, 10**6))
def test_decoding_undoes_encoding_in_any_frame(seed):
    rng = np.random.default_rng(seed)
    views = Views(view_rotation(rng.uniform(-170, 170, (4, 3))), rng.uniform((-1, -1, 2), (1, 1, 4), (4, 3)))
    frames = Frames.around_views(views).disturbed(rng.normal(0, 0.2, (4, 4)))
    back = frames.decode(frames.encode(views))
    assert np.allclose(back.rotations, views.rotations)
    assert np.allclose(back.centres, views.centres)


def test_a_broken_contour_is_not_joined_across_its_gap():
    lines = [np.linspace((100, 100), (300, 100), 50), np.linspace((100, 300), (200, 300), 20)]
    pixels, joined = contour_of([Outline(line, line * 0, False) for line in lines], WIDE)
    assert set(pixels[:, 1]) == {100, 300}
    assert np.flatnonzero(~joined).tolist() == [np.count_nonzero(pixels[:, 1] == 100) - 1, 239]


@pytest.mark.parametrize("angles_deg", [(20, -25, 31), (-16, 34, -10)])
def test_one_network_serves_any_calibration(network, liver, angles_deg):
    estimates = []
    for camera in (WIDE, scope()["left"]):
        truth, outlines = view_of(liver.surface, angles_deg, camera, (5, -4, 265))
        estimates.append(network.propose(outlines, camera)[0])
        assert np.less(apart(truth, estimates[-1], liver.surface), (7, 12)).all()
    assert np.less(apart(*estimates, liver.surface), (2, 4)).all()


def test_a_cut_contour_still_gives_a_start_whichever_way_it_runs(network, liver):
    truth, (whole,) = view_of(liver.surface, (10, 15, -20), WIDE)
    points_px = whole.points_px[: int(0.7 * len(whole.points_px))]
    forwards, backwards = (
        network.estimate([Outline(each, each * 0, False)], WIDE) for each in (points_px, points_px[::-1])
    )
    assert np.less(apart(truth, forwards, liver.surface), (15, 25)).all()
    assert np.less(apart(forwards, backwards, liver.surface), 0.5).all()
    assert network.propose([], WIDE) == []


def test_the_gradient_by_the_contour_follows_a_turn_of_the_camera(network, liver):
    truth, outlines = view_of(liver.surface, (10, 15, -20), WIDE)
    pixels, joined = contour_of(outlines, WIDE)
    sensitivity = network.sensitivity(pixels, joined, WIDE, truth)
    turn = make_pose(np.array([0.004, -0.005, 0.01]), np.zeros(3))
    shifts_px = WIDE.project(transform(turn, 100 * WIDE.rays(pixels))) - pixels
    predicted, true = (
        np.einsum("snj,nj->s", sensitivity, shifts_px),
        step_between(truth, turn @ truth, network.centre_mm),
    )
    assert np.linalg.norm(predicted[:3] - true[:3]) < 0.5 * np.linalg.norm(true[:3])
    assert np.linalg.norm(predicted[3:] - true[3:]) < 0.5 * np.linalg.norm(true[3:])


def test_one_patients_network_follows_its_organ_but_refuses_another(weights, liver):
    moved = Mesh(liver.surface.vertices_mm + 300, liver.surface.faces)
    truth, outlines = view_of(moved, (0, 10, 5), WIDE)
    estimate = bind_network(weights, replace(liver, surface=moved)).estimate(outlines, WIDE)
    assert np.less(apart(truth, estimate, moved), (7, 12)).all()
    with pytest.raises(InputError, match="another organ"):
        bind_network(weights, replace(liver, surface=Mesh(moved.vertices_mm * 1.15, moved.faces)))


def test_brute_force_comes_within_a_step_or_two(liver):
    search = BruteForceSearch(liver.surface, TrainingSettings(view_range_deg=(6, 6, 30)))
    truth, outlines = view_of(liver.surface, (4, -5, 22), WIDE, (0, 0, 220))
    assert np.less(apart(truth, search.estimate(outlines, WIDE), liver.surface), (6, 8)).all()
