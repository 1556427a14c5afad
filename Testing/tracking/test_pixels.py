"""The parts of the tracker that read pixels, against pictures whose answer is known."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shapes import scope
from sklearn.ensemble import RandomForestClassifier

from prereglib import InputError
from prereglib.registration.annotation import Patch
from prereglib.tracking.appearance import patches_from_mask, train_appearance
from prereglib.tracking.colours import ColourTable
from prereglib.tracking.eye import Eye, Grey, Pyramid
from prereglib.tracking.forest import train_forest
from prereglib.tracking.lines import find_edges
from prereglib.tracking.patches import cut_templates, find_templates

KIDNEY, FAT, STEEL = np.array([150, 40, 60]), np.array([200, 150, 70]), np.array([140, 140, 145])
PATCHES = [Patch("kidney", 310, 230, 330, 250), Patch("background", 10, 10, 30, 30)]
VALID = np.ones((480, 640), bool)


def disc(radius_px):
    inside = np.clip(radius_px + 0.5 - np.hypot(*(np.mgrid[:480, :640] - [[[240]], [[320]]])), 0, 1)[..., None]
    noise = np.random.default_rng(0).normal(0, 3, (480, 640, 3))
    return (inside * KIDNEY + (1 - inside) * FAT + noise).astype(np.uint8)


@pytest.fixture(scope="module")
def appearance():
    return train_appearance([(disc(100), PATCHES)])


def edges_of(picture, appearance, valid=VALID):
    table, angles = ColourTable(appearance.labels, appearance.colours, 0), np.linspace(0, 6, 40)
    normals = np.column_stack([np.cos(angles), np.sin(angles)])
    sides = np.tile([table.bits(["kidney"]), table.bits(["background"])], (40, 1))
    return find_edges(Eye(scope()["left"], picture, valid), table, (320, 240) + 100 * normals, normals, sides, 1.0)


def test_the_flattened_forest_votes_as_scikit_learn_does():
    random = np.random.default_rng(0)
    features, unseen = random.normal(size=(2, 400, 5)).astype(np.float32)
    labels = np.argmax(features[:, :3], axis=1)
    reference = RandomForestClassifier(20, min_samples_leaf=5, class_weight="balanced", random_state=3)
    expected = reference.fit(features, labels).predict_proba(unseen)
    assert train_forest(features, labels, 3).probabilities(unseen) == pytest.approx(expected, abs=1e-5)


def test_the_forest_finds_the_organ_under_dimmer_light_whatever_the_order_of_its_patches(appearance):
    found = appearance.probabilities((disc(150) * 0.7).astype(np.uint8))[..., appearance.labels.index("kidney")] > 0.5
    assert found.sum() == pytest.approx(np.pi * 150**2, rel=0.04)
    assert np.array_equal(train_appearance([(disc(100), PATCHES[::-1])]).colours, appearance.colours)


def test_patches_of_the_background_are_asked_for():
    with pytest.raises(InputError, match="only patches of kidney"):
        train_appearance([(disc(100), PATCHES[:1])])


def test_patches_from_a_mask_keep_to_their_side_and_to_the_valid_region():
    mask, valid = disc(100)[..., 1] < 95, np.broadcast_to(np.arange(640) > 100, (480, 640))
    patches = patches_from_mask(mask, "kidney", valid)
    assert {patch.label for patch in patches} == {"kidney", "background"}
    for patch in patches:
        box = np.s_[patch.top : patch.bottom, patch.left : patch.right]
        assert valid[box].sum() == 400
        assert (mask[box] == (patch.label == "kidney")).all()


@pytest.mark.parametrize("offset_px", [-3.3, 0.0, 2.6])
def test_an_edge_is_found_to_a_fraction_of_a_pixel(appearance, offset_px):
    offsets_px, sigmas_px = edges_of(disc(100 + offset_px), appearance)
    assert np.isfinite(sigmas_px).all()
    assert offsets_px.mean() == pytest.approx(offset_px, abs=0.1)
    assert offsets_px.std() < 0.4


def test_the_edge_of_an_unknown_tool_or_of_the_field_stop_is_no_edge(appearance):
    picture = disc(98)
    hidden = picture[..., 1] > 95
    assert np.isinf(edges_of(picture, appearance, ~hidden)[1]).all()
    picture[hidden] = STEEL
    assert np.isinf(edges_of(picture, appearance)[1]).all()


def test_the_table_learns_a_new_colour_and_keeps_the_old(appearance):
    table, darkened = ColourTable(appearance.labels, appearance.colours, 0), np.tile([60, 20, 70], (100, 1))
    assert table.probability(darkened, table.bits(["kidney"])).max() < 0.1
    for _ in range(50):
        table.learn("kidney", darkened)
    assert table.probability(np.array([darkened[0], KIDNEY]), table.bits(["kidney"])).min() > 0.9


@given(st.floats(-1.5, 1.5), st.floats(-1.5, 1.5), st.floats(-0.5, 0.5), st.floats(0.4, 1.2))
def test_a_patch_is_found_after_a_shift_a_turn_and_a_change_of_light(across, down, turn, gain):
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(200, 200)), (0, 0), 2)
    picture = (100 + 25 * noise / noise.std()).clip(0, 255)
    rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    offset = (100, 100) - rotation @ (100, 100)
    moved = cv2.warpAffine(picture, np.column_stack([rotation, offset + np.array([across, down])]), (200, 200))
    before, after = (Grey(each.astype(np.uint8), np.zeros(2), 1) for each in (picture, moved * gain + 20))
    pixels, pose = np.mgrid[60:141:16, 60:141:16].reshape(2, -1).T.astype(float), np.eye(4)
    pose[:2, :2] = rotation
    templates = cut_templates(before, pixels, np.tile(np.eye(2), (36, 1, 1)))
    axes, slopes = np.tile(np.eye(3, 2), (36, 1, 1)), np.tile(np.eye(2, 3), (36, 1, 1))
    found, shifts_px, _ = find_templates(
        after, VALID, templates, axes, np.arange(36), pixels @ rotation.T + offset, slopes, pose, 1, 0.1
    )
    assert found.mean() > 0.7
    assert np.median(shifts_px[found], axis=0) == pytest.approx([across, down], abs=0.1)


@given(st.sampled_from([1, 2, 4]), st.floats(-100, 700), st.floats(-100, 600))
def test_every_level_of_grey_knows_where_it_lies(step, u, v):
    down, across = np.mgrid[:250, :247]
    for axis, ramp in enumerate((across, down)):
        pyramid = Pyramid(np.dstack([ramp.astype(np.uint8)] * 3), np.array([[u, v], [u + 60, v + 30]]), step, 5)
        for grey in (pyramid[0], pyramid[2]):
            expected = grey.origin_px[axis] + np.indices(grey.pixels.shape)[1 - axis] * grey.step
            assert np.abs(grey.pixels - expected).max() <= 0.5 * np.log2(grey.step)
