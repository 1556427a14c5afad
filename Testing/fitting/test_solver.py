import numpy as np
import pytest
from shapes import scope

from prereglib.catalog.deformation import TissuePoints
from prereglib.fitting.matches import Matches, pixel_planes, shift_planes, space_planes
from prereglib.fitting.priors import GaussianPrior, ShapePrior
from prereglib.fitting.solver import State, linearise, solve
from prereglib.geometry.pose import make_pose, transform

RIG = scope()
PIVOT = np.array([200.0, -100, 50])


def scene(seed, count=30, views=1):
    random = np.random.default_rng(seed)
    tissue = TissuePoints(PIVOT + random.uniform(-25, 25, (count, 3)), random.normal(size=(count, 3, 4)).astype("f4"))
    poses = [make_pose(random.normal(size=3), np.zeros(3)) for _ in range(views)]
    for pose in poses:
        pose[:3, 3] = (0, 0, 120) - pose[:3, :3] @ PIVOT
    return random, tissue, State(tuple(poses), random.normal(size=4), PIVOT)


def in_eye(tissue, state, camera, view=0):
    return transform(camera.left_to_eye @ state.poses[view], tissue.at(state.weights))


def clicks(tissue, state, camera, view=0, noise_px=0.0, **options):
    pixels = camera.project(in_eye(tissue, state, camera, view)) + noise_px
    return Matches(tissue, *pixel_planes(camera, pixels, 1.0), view, **options)


def test_the_gradient_is_that_of_the_cost():
    random, tissue, truth = scene(0, views=2)
    terms = [
        clicks(tissue, truth, RIG["right"], 1, inlier=(2.0, 2.0), share=random.uniform(size=30)),
        Matches(tissue, *space_planes(in_eye(tissue, truth, RIG["left"]), np.eye(3)[[2] * 30], 0.5), inlier=(1.0, 4.0)),
        ShapePrior(2.0),
        GaussianPrior(truth.poses[0], np.eye(6)),
    ]
    scale = np.array([*[0.01] * 3, 1, 1, 1] * 2 + [1] * 4)
    state = truth.moved(random.normal(size=16) * scale * 0.5)
    slopes = [
        (linearise(state.moved(step), terms).cost - linearise(state.moved(-step), terms).cost) / step.sum() / 2
        for step in np.diag(scale * 1e-3)
    ]
    assert linearise(state, terms).gradient == pytest.approx(slopes, rel=2e-3, abs=0.01)


def test_two_views_recover_their_poses_and_the_shared_weights_despite_a_wrong_click():
    random, tissue, truth = scene(1, views=2)
    noise_px = np.zeros((30, 2))
    noise_px[0] = 150
    terms = [clicks(tissue, truth, camera, view, noise_px) for view in range(2) for camera in RIG.values()]
    found = solve(truth.moved(random.normal(size=16) * ([*[0.05] * 3, 3, 3, 3] * 2 + [1] * 4)), terms, 50, 1e-6).state
    for view in range(2):
        assert in_eye(tissue, found, RIG["left"], view) == pytest.approx(
            in_eye(tissue, truth, RIG["left"], view), abs=0.03
        )


def test_shifts_from_a_prediction_give_the_same_residuals_as_pixels():
    random, tissue, state = scene(2)
    camera, shifts = RIG["right"], random.normal(size=(30, 2))
    points = in_eye(tissue, state, camera)
    shifted = Matches(tissue, *shift_planes(camera, points, camera.project_jacobian(points), shifts))
    assert shifted.residuals(state) == pytest.approx(-shifts)
    moved = state.moved(np.full(10, 0.01))
    assert shifted.residuals(moved) == pytest.approx(
        clicks(tissue, state, camera, 0, shifts).residuals(moved), abs=0.01
    )


def test_radius95_covers_the_truth_95_times_in_100():
    covered = []
    for seed in range(300):
        random, tissue, truth = scene(seed, count=9)
        seen = clicks(tissue[1:], truth, RIG["left"], 0, random.normal(size=(8, 2)), inlier=(np.inf, np.inf))
        estimate = solve(truth, [seen, ShapePrior()], 10).estimate(0, "good")
        error_mm = np.linalg.norm(estimate.locate(tissue[:1]) - in_eye(tissue[:1], truth, RIG["left"]))
        covered.append(error_mm < estimate.radius95_mm(tissue[:1])[0])
    assert np.mean(covered) == pytest.approx(0.95, abs=0.03)


def test_without_evidence_the_state_stays_and_is_reported_as_unknown():
    _, tissue, state = scene(3)
    solution = solve(state, [clicks(tissue[:0], state, RIG["left"])], 3)
    assert solution.state.poses[0] == pytest.approx(state.poses[0])
    assert (solution.estimate(0, "lost").radius95_mm(tissue) > 1000).all()
