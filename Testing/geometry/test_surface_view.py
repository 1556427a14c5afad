import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shapes import scope, sphere

from prereglib.geometry.mesh import Mesh
from prereglib.geometry.raster import rasterise
from prereglib.geometry.silhouette import silhouette
from prereglib.geometry.view import SurfaceView

CAMERA = scope()["left"]
BALL = sphere(30)
centres = st.tuples(st.floats(-25, 25), st.floats(-15, 15), st.floats(90, 160)).map(np.array)


def miss_distance_mm(pixels, centre):
    rays = CAMERA.rays(pixels)
    return np.linalg.norm(np.cross(rays, centre), axis=1) / np.linalg.norm(rays, axis=1)


def test_a_sphere_has_its_volume_and_normals():
    assert BALL.volume_mm3 == pytest.approx(4 / 3 * np.pi * 30**3, rel=0.01)
    assert BALL.vertex_normals == pytest.approx(BALL.vertices_mm / 30, abs=0.03)
    assert len(BALL.vertices_mm) - len(BALL.edges) + len(BALL.faces) == 2


@given(centres)
def test_the_outline_of_a_sphere_is_where_rays_touch_it(centre):
    outline = SurfaceView(BALL, BALL.vertices_mm + centre, CAMERA).outline()
    assert len(outline.points) > 60
    assert outline.outer.all()
    assert miss_distance_mm(outline.pixels, centre) == pytest.approx(30, abs=0.15)
    assert (miss_distance_mm(outline.pixels + 5 * outline.normals_px, centre) > 30.5).all()


@given(centres)
def test_cast_finds_the_near_side_of_a_sphere(centre):
    view = SurfaceView(BALL, BALL.vertices_mm + centre, CAMERA)
    pixels = np.random.default_rng(0).uniform(0, (639, 479), (300, 2))
    points, depth_mm = view.cast(pixels)
    miss, hit = miss_distance_mm(pixels, centre), np.isfinite(depth_mm)
    assert hit[miss < 29.7].all()
    assert not hit[miss > 30.1].any()
    found = points.blend(view.vertices_mm)[hit]
    assert found == pytest.approx(CAMERA.rays(pixels[hit]) * depth_mm[hit, None], abs=0.05)
    assert (np.linalg.norm(found, axis=1) < np.linalg.norm(centre)).all()


def test_a_nearer_part_hides_a_farther_one():
    near, far = sphere(10, (10, 0, 60), 400), sphere(30, (0, 0, 140))
    both = Mesh(np.vstack([near.vertices_mm, far.vertices_mm]), np.vstack([near.faces, far.faces + 400]))
    view = SurfaceView(both, both.vertices_mm, CAMERA)
    assert view.shows(np.array([[-10, 0, 111.7], [15, 0, 114.0], [0, 0, 170.0]])).tolist() == [True, False, False]
    outline = view.outline()
    on_far = outline.points.corners[:, 0] >= 400
    assert (miss_distance_mm(outline.pixels[on_far], np.array([10, 0, 60])) > 9.8).all()
    assert outline.outer[on_far].all()
    assert not outline.outer[~on_far].all()


@pytest.mark.parametrize("centre", [(0, 0, 120), (50, -30, 90), (0, 0, -100)])
def test_both_ways_of_filling_a_silhouette_give_the_sphere(centre):
    vertices = BALL.vertices_mm + centre
    pixels = np.mgrid[:480, :640][::-1].reshape(2, -1).T.astype(float)
    miss = miss_distance_mm(pixels, np.array(centre)).reshape(480, 640) + 100 * (centre[2] < 0)
    faces, depth_mm = rasterise(CAMERA.project(vertices), vertices[:, 2], BALL.faces, 640, 480)
    for filled in (faces >= 0, np.isfinite(depth_mm), silhouette(BALL, vertices, CAMERA)):
        assert filled[miss < 29.7].all()
        assert not filled[miss > 30.1].any()
