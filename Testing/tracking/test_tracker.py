"""The tracker on phantoms, whose deformation comes from no catalog."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from prereglib import InputError, PhantomSettings
from prereglib.catalog.build import build_organs
from prereglib.fitting.fit import OrganFit
from prereglib.fitting.priors import ShapePrior
from prereglib.fitting.solver import State, state_of
from prereglib.geometry.pose import invert, nudge
from prereglib.geometry.silhouette import silhouette
from prereglib.phantom.truth import Phantom
from prereglib.registration.register import register
from prereglib.registration.result import Registration
from prereglib.registration.settings import RegistrationSettings
from prereglib.registration.still import OrganMarks, Still
from prereglib.registration.terms import DepthTerm
from prereglib.tracking.appearance import train_appearance
from prereglib.tracking.boundaries import find_boundary
from prereglib.tracking.colours import ColourTable
from prereglib.tracking.eye import Eye
from prereglib.tracking.keyframes import Keyframes
from prereglib.tracking.organ import Organ
from prereglib.tracking.settings import TrackingSettings
from prereglib.tracking.smoothing import smooth
from prereglib.tracking.tracker import Tracker


class Operation:
    def __init__(self, scene):
        self.phantom = phantom = Phantom(PhantomSettings(scene=scene, seed=7, width=480, height=384))
        self.models = build_organs(phantom.meshes, phantom.organs)[0]
        self.images = cache(lambda frame: {eye: phantom.picture(frame, eye) for eye in phantom.rig})
        marks = tuple(annotation for annotation in phantom.annotations if annotation.frame == 0)
        self.appearance = train_appearance([(self.images(0)[each.eye], each.patches) for each in marks])
        self.registrations = [
            register(
                model,
                OrganMarks(phantom.stage.organs[name].landmarks_mm, []),
                phantom.rig,
                [Still(0, self.images(0), marks)],
                RegistrationSettings(),
            )
            for name, model in self.models.items()
        ]

    def tracker(self, registrations=None, frame=0, rig=None, robot=None, appearance=None, **settings):
        start = registrations or self.registrations, rig or self.phantom.rig, appearance or self.appearance
        return Tracker(*start, self.images(frame), frame / 30, TrackingSettings(**settings), camera_to_base=robot)

    def follow(self, tracker, frames, change=lambda picture: picture):
        return [
            tracker.step({eye: change(picture) for eye, picture in self.images(frame).items()}, frame / 30)["kidney"]
            for frame in frames
        ]

    def errors_mm(self, fit, frame, organ="kidney"):
        points_mm = self.targets_mm(organ)
        found_mm = fit.locate(self.models[organ].modes.embed(points_mm))
        return np.linalg.norm(found_mm - self.phantom.locate(frame, points_mm, organ), axis=1)

    def targets_mm(self, organ="kidney"):
        return np.array(list(self.phantom.stage.organs[organ].targets_mm.values()))

    def camera_to_base(self, frame):
        return invert(self.phantom.stage_to_camera(frame))


@pytest.fixture(scope="module")
def kidney():
    return Operation("kidney")


def test_hidden_targets_are_followed_within_their_radius(kidney):
    frames = range(2, 60, 2)
    estimates = kidney.follow(kidney.tracker(), frames)
    errors_mm = np.array([kidney.errors_mm(estimate, frame) for estimate, frame in zip(estimates, frames, strict=True)])
    tissue = kidney.models["kidney"].modes.embed(kidney.targets_mm())
    radii_mm = np.array([estimate.radius95_mm(tissue) for estimate in estimates])
    assert {estimate.status for estimate in estimates} == {"good"}
    assert errors_mm.mean() < 1.5 < kidney.errors_mm(kidney.registrations[0].estimates[0], frames[-1]).mean() / 3
    assert np.mean(errors_mm < radii_mm) > 0.85


def test_playing_forwards_then_backwards_does_not_drift(kidney):
    tracker = kidney.tracker()
    start = tracker.estimates["kidney"]
    end = kidney.follow(tracker, [*range(2, 30, 2), *range(30, -1, -2)])[-1]
    tissue = kidney.models["kidney"].modes.embed(kidney.targets_mm())
    assert np.linalg.norm(end.locate(tissue) - start.locate(tissue), axis=1).mean() < 0.6


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda picture: (picture * 0.3 + 120).astype(np.uint8), id="smoke"),
        pytest.param(lambda picture: picture // 2, id="dimmed light"),
        pytest.param(lambda picture: np.where(np.arange(480)[:, None] // 80 % 2, picture, 150), id="tools"),
    ],
)
def test_it_holds_through_what_the_patches_never_showed(kidney, change):
    last = kidney.follow(kidney.tracker(), range(2, 22, 2), change)[-1]
    assert last.status == "good"
    assert kidney.errors_mm(last, 20).mean() < 2


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(np.zeros_like, id="scope withdrawn"),
        pytest.param(lambda picture: np.full_like(picture, 150), id="covered by a tool"),
        pytest.param(lambda picture: picture[:, ::-1], id="a mirror image"),
        pytest.param(lambda picture: np.random.default_rng(0).integers(0, 256, picture.shape, np.uint8), id="noise"),
    ],
)
def test_a_loss_is_reported_and_the_organ_is_found_again_elsewhere(kidney, change):
    tracker = kidney.tracker()
    assert {estimate.status for estimate in kidney.follow(tracker, range(2, 8, 2), change)} == {"lost"}
    found = kidney.follow(tracker, (40, 42, 44))[-1]
    assert found.status == "good"
    assert kidney.errors_mm(found, 44).mean() < 2


def test_no_patch_is_anchored_on_what_lies_off_the_surface(kidney):
    (registration,) = kidney.registrations
    state, cameras = state_of(registration.estimates[0]), list(kidney.phantom.rig.values())
    organ = Organ(registration.model, kidney.appearance.labels, cameras, {})
    table = ColourTable(kidney.appearance.labels, kidney.appearance.colours, 0)

    def eyes(nearer_px):
        left, right = kidney.images(0).values()
        pictures = left, np.roll(right, -nearer_px, axis=1)
        return [Eye(*each, np.ones(left.shape[:2], bool)) for each in zip(cameras, pictures, strict=True)]

    def anchored_later(nearer_px):
        keyframes = Keyframes(organ, table, state, [ShapePrior(), *registration.terms], 0.3)
        list(keyframes.add(eyes(0), state, now=0, steps=0))
        keyframes.anchors.last_found[:] = -1
        list(keyframes.add(eyes(nearer_px), state, now=1, steps=0))
        return len(keyframes.anchors.slots)

    assert anchored_later(2) < 0.15 * anchored_later(0)


def test_no_edge_is_sought_where_the_scan_cut_the_organ(kidney):
    surface = kidney.phantom.meshes["kidney"]
    top_mm = np.quantile(surface.vertices_mm[:, 2], 0.93)
    cut = replace(surface, vertices_mm=np.minimum(surface.vertices_mm, (np.inf, np.inf, top_mm)))
    model = build_organs(kidney.phantom.meshes | {"kidney": cut}, ["kidney"])[0]["kidney"]
    state = State((kidney.phantom.ct_to_camera(0),), np.zeros(model.modes.mode_count), surface.vertices_mm.mean(axis=0))
    organ = Organ(model, (), [kidney.phantom.rig["left"]], {})
    table = ColourTable(kidney.appearance.labels, kidney.appearance.colours, 0)
    (sight,) = organ.look(state)
    assert sight.view.outline().points.blend(model.surface.vertices_mm)[:, 2].max() > top_mm - 0.5
    assert find_boundary(organ, sight, table, sparse=False).tissue.mean_mm[:, 2].max() < top_mm - 0.5


def test_the_robots_poses_carry_an_unseen_organ_as_doubtful(kidney):
    tracker = kidney.tracker(robot=kidney.camera_to_base(0))
    blank = {eye: np.zeros_like(picture) for eye, picture in kidney.images(0).items()}
    carried = tracker.step(blank, 1.0, kidney.camera_to_base(30))["kidney"]
    tissue = kidney.models["kidney"].modes.embed(kidney.targets_mm())
    assert carried.status == "doubtful"
    assert (kidney.errors_mm(carried, 30) < carried.radius95_mm(tissue)).all()
    assert kidney.errors_mm(carried, 30).mean() < kidney.errors_mm(kidney.registrations[0].estimates[0], 30).mean()
    assert tracker.step(blank, 1.1, None)["kidney"].status == "lost"


def test_a_doubtful_start_that_the_outline_contradicts_never_becomes_good(kidney):
    start = kidney.registrations[0].estimates[0]
    wrong = nudge(start.ct_to_camera, np.array([0, 0, 0.8, 5, 0, -20]), start.pivot_mm)
    doubted = Registration(kidney.models["kidney"], [replace(start, ct_to_camera=wrong, status="doubtful")])
    assert "good" not in {estimate.status for estimate in kidney.follow(kidney.tracker([doubted]), range(2, 12, 2))}


def test_an_outline_clears_a_doubtful_start_unless_its_marks_or_stereo_disagree(kidney):
    (registration,) = kidney.registrations
    doubted = replace(registration, estimates=[replace(registration.estimates[0], status="doubtful")])
    refused = replace(doubted, terms=[term for term in doubted.terms if not isinstance(term, DepthTerm)])
    starts = (doubted, refused, replace(doubted, contradicted=True))
    assert [kidney.follow(kidney.tracker([each]), [2])[0].status for each in starts] == ["good", "doubtful", "doubtful"]


def test_a_wrong_baseline_stays_doubtful_and_within_its_radius(kidney):
    right = kidney.phantom.rig["right"]
    rig = kidney.phantom.rig | {"right": replace(right, left_to_eye=right.left_to_eye * (1, 1, 1, 1.12))}
    rig["right"].left_to_eye[3, 3] = 1
    landmarks = OrganMarks(kidney.phantom.stage.organs["kidney"].landmarks_mm, [])
    marks = tuple(annotation for annotation in kidney.phantom.annotations if annotation.frame == 0)
    still = Still(0, kidney.images(0), marks)
    start = register(kidney.models["kidney"], landmarks, rig, [still], RegistrationSettings())
    last = kidney.follow(kidney.tracker([start], rig=rig), (2, 4, 6))[-1]
    assert last.status == "doubtful"
    assert (kidney.errors_mm(last, 6) < last.radius95_mm(start.model.modes.embed(kidney.targets_mm()))).all()


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_rigid_tracking_keeps_the_first_shape(kidney, preset):
    first, *_, last = kidney.follow(kidney.tracker(rigid=True, preset=preset), range(2, 10, 2))
    assert last.weights == pytest.approx(first.weights, abs=0.01)


def test_a_rigid_registration_stays_undeformed_and_keeps_its_uncertainty(kidney):
    (registration,) = kidney.registrations
    start = replace(registration.estimates[0], weights=0 * registration.estimates[0].weights)
    last = kidney.follow(kidney.tracker([replace(registration, estimates=[start])], rigid=True), (2, 4))[-1]
    tissue = kidney.models["kidney"].modes.embed(kidney.targets_mm())
    assert np.abs(last.weights).max() < 0.01
    assert last.radius95_mm(tissue).mean() > 0.7 * start.radius95_mm(tissue).mean()


def test_the_published_method_follows_the_organ_but_never_vouches_for_its_depth(kidney):
    estimates = kidney.follow(kidney.tracker(preset="paper"), range(2, 32, 2))
    assert {estimate.status for estimate in estimates} == {"doubtful"}
    model, true = kidney.models["kidney"], kidney.phantom.silhouette(30, "left", "kidney")
    vertices_mm = estimates[-1].locate(model.modes.embed(model.surface.vertices_mm))
    found = silhouette(model.surface, vertices_mm, kidney.phantom.rig["left"])
    assert 2 * (found & true).sum() / (found.sum() + true.sum()) > 0.92


def test_one_eye_is_enough(kidney):
    last = kidney.follow(kidney.tracker(rig={"left": kidney.phantom.rig["left"]}), range(2, 32, 2))[-1]
    assert kidney.errors_mm(last, 30).mean() < 2.5


def test_two_organs_move_independently():
    operation = Operation("two-organs")
    tracker = operation.tracker()
    operation.follow(tracker, range(2, 22, 2))
    for organ, estimate in tracker.estimates.items():
        assert operation.errors_mm(estimate, 20, organ).mean() < 2.5


def test_a_picture_of_another_size_and_an_organ_without_patches_are_named(kidney):
    with pytest.raises(InputError, match="480×384"):
        kidney.follow(kidney.tracker(), [2], lambda picture: picture[:200])
    renamed = replace(
        kidney.appearance, labels=tuple(label.replace("kidney", "x") for label in kidney.appearance.labels)
    )
    with pytest.raises(InputError, match="No patch is labelled 'kidney'"):
        kidney.tracker(appearance=renamed)


def test_smoothing_removes_jitter_but_not_a_jump_after_a_loss(kidney):
    model, random = kidney.models["kidney"], np.random.default_rng(0)
    pivot_mm, times_s = model.surface.vertices_mm.mean(axis=0), np.cumsum(random.uniform(0.02, 0.05, 60))
    path_mm = np.outer(times_s**2, (5, 2, 0)) + (np.arange(60) > 30)[:, None] * 20
    fits = [
        OrganFit(nudge(np.eye(4), np.r_[0, 0, 0, shift], pivot_mm), np.zeros(1), "lost" if index == 30 else "good")
        for index, shift in enumerate(path_mm + random.normal(0, 0.1, (60, 3)))
    ]
    before, after = (
        np.array([fit.ct_to_camera[:3, 3] for fit in each]) for each in (fits, smooth(fits, times_s, model))
    )
    assert np.abs(after - path_mm).mean() < 0.75 * np.abs(before - path_mm).mean()
    assert np.abs(after - path_mm).max() < 0.4
