from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shapes import scope, sphere

from prereglib.geometry.pose import make_pose, step_between, transform
from prereglib.registration.annotation import Annotation
from prereglib.registration.contours import mask_outlines
from prereglib.registration.evidence import gather
from prereglib.registration.noise import weigh
from prereglib.registration.starts import FRONTAL, pnp_poses, view_angles_deg, view_rotation
from prereglib.registration.stereo import match_stereo
from prereglib.registration.still import OrganMarks, Still
from prereglib.registration.surface import faired
from prereglib.registration.traces import OCCLUDED_BY_TOOL, traces_of


def disc(centre_px, radius_px, shape=(240, 320)):
    rows, columns = np.indices(shape)
    return np.hypot(columns - centre_px[0], rows - centre_px[1]) < radius_px


@given(st.floats(100, 220), st.floats(100, 140), st.floats(30, 80))
def test_a_discs_outline_is_its_circle_with_outward_normals(x, y, radius_px):
    (outline,) = mask_outlines(disc((x, y), radius_px))
    offsets_px = outline.points_px - (x, y)
    distances_px = np.hypot(*offsets_px.T)
    assert outline.closed
    assert abs(distances_px.mean() - radius_px) < 0.15
    assert np.sum(outline.normals * offsets_px / distances_px[:, None], axis=1).min() > 0.97


def test_the_border_the_field_stop_holes_and_specks_are_no_outline():
    field = disc((160, 120), 140)
    mask = (disc((230, 190), 110) & field & ~disc((200, 170), 15)) | disc((60, 60), 4)
    (outline,) = mask_outlines(mask, field)
    assert not outline.closed
    assert np.abs(np.hypot(*(outline.points_px - (230, 190)).T) - 110).max() < 1
    assert len(outline.points_px) > 40
    assert mask_outlines(field, field) == mask_outlines(np.ones_like(field)) == mask_outlines(field & False) == []


def test_the_frontal_view_has_the_head_up_and_the_patients_left_on_the_right():
    assert np.allclose(FRONTAL @ np.eye(3), np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]]).T)
    angles_deg = np.random.default_rng(0).uniform(-80, 80, (20, 3))
    assert np.allclose(view_angles_deg(view_rotation(angles_deg)), angles_deg)


@given(st.integers(0, 1000), st.integers(3, 7))
def test_pnp_finds_the_pose_through_distortion_wherever_the_cts_origin_is(seed, count):
    rng, camera, centre_mm = np.random.default_rng(seed), scope()["left"], np.array([200.0, -300, 900])
    points_mm = centre_mm + rng.uniform(-25, 25, (count, 3))
    pose = make_pose(rng.normal(size=3), np.zeros(3))
    pose[:3, 3] = (0, 0, 130) - pose[:3, :3] @ centre_mm
    poses = pnp_poses(points_mm, camera.project(transform(pose, points_mm)), camera)
    assert min(np.abs(step_between(pose, found, centre_mm)).max() for found in poses) < 0.01


@pytest.mark.parametrize("scale", [0.3, 2.0, 7.0])
def test_the_noise_is_measured_among_strays_but_never_below_its_nominal_size(scale):
    rng = np.random.default_rng(0)
    residuals = np.abs(np.r_[scale * rng.standard_t(8, 1000), rng.uniform(100, 400, 400)])
    noise = weigh(residuals, 1.0, 1e-3)
    assert noise.scale == pytest.approx(max(scale, 1), rel=0.12)
    assert noise.trust[:1000].mean() > 0.9
    assert noise.trust[1000:].max() < 0.01


def test_fairing_removes_bumps_and_keeps_the_size():
    smooth = sphere()
    radii = 1 + np.random.default_rng(0).normal(0, 0.01, (len(smooth.vertices_mm), 1))
    bumpy = replace(smooth, vertices_mm=smooth.vertices_mm * radii)
    before, after = (np.linalg.norm(mesh.vertices_mm, axis=1) for mesh in (bumpy, faired(bumpy)))
    assert after.std() < 0.85 * before.std()
    assert after.mean() == pytest.approx(before.mean(), rel=0.002)


def test_edges_beside_a_tool_are_told_from_the_organs_own(liver_still):
    tool = np.zeros((360, 640), np.uint8)
    mask = liver_still.visible(0, "left", "liver")
    row, column = np.argwhere(mask).mean(axis=0).astype(int)
    cv2.line(tool, (column, row), (column + 100, 0), 1, 24)
    picture = np.where(tool[..., None], np.uint8(120), liver_still.picture(0))
    still = Still(0, {}, (Annotation(0, "left", "liver", mask=mask & (tool == 0)),))
    (trace,) = traces_of(gather("liver", OrganMarks(), liver_still.rig, still)[0], picture)
    x, y = np.rint(trace.points_px + 3 * trace.normals).astype(int).T
    assert tool[y, x].sum() > 10
    assert np.mean(trace.occluded[tool[y, x] > 0] == OCCLUDED_BY_TOOL) > 0.9
    assert np.mean(trace.occluded[y < row][tool[y, x][y < row] == 0] == OCCLUDED_BY_TOOL) < 0.2


def test_stereo_measures_depth_within_its_stated_error_and_notices_misaligned_eyes(kidney_clip):
    images = {eye: kidney_clip.picture(0, eye) for eye in kidney_clip.rig}
    points = match_stereo(images, kidney_clip.rig, kidney_clip.visible(0, "left", "kidney"))
    x, y = np.rint(points.pixels).astype(int).T
    errors_mm = points.points_mm[:, 2] - kidney_clip.depth_mm(0, "left")[y, x]
    assert len(points) > 200
    assert abs(np.median(errors_mm)) < 0.3
    assert np.mean(np.abs(errors_mm) < 3 * points.sigma_mm) > 0.85
    assert points.misalignment_px < 0.3
    images["right"] = np.roll(images["right"], 5, axis=0)
    assert match_stereo(images, kidney_clip.rig).misalignment_px == pytest.approx(5, abs=0.7)
