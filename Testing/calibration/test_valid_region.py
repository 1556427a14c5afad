import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from recordings import tissue

from prereglib.calibration.valid_region import find_valid_region, within_lens
from prereglib.geometry.camera import Camera
from prereglib.io.pictures import read_picture
from prereglib.io.recording import open_video

SIZE = (960, 540)
Y, X = np.mgrid[:540, :960]
SCENES = [tissue(SIZE, seed) for seed in range(3)]


def framed(picture, field, level=4):
    border = np.random.default_rng(0).normal(level, 1.5, picture.shape).clip(0, 255)
    return np.where(field[..., None], picture, border).astype(np.uint8)


def shadowed(picture, x, y):
    """Tissue that fades to black around a point."""
    return (picture * np.clip(np.hypot(X - x, Y - y) / 120 - 1, 0, 1)[..., None]).astype(np.uint8)


def assert_matches(valid, field, margin_px=7):
    assert not (valid & ~field).any()
    assert valid[cv2.erode(field.view(np.uint8), np.ones((2 * margin_px + 1,) * 2), borderValue=0) > 0].all()


@settings(max_examples=8)
@given(x=st.integers(430, 530), y=st.integers(240, 300), radius=st.integers(230, 480), level=st.integers(0, 20))
def test_a_field_stop_is_found_even_where_shadow_meets_it(x, y, radius, level):
    field = np.hypot(X - x, Y - y) < radius
    assert_matches(find_valid_region([framed(shadowed(SCENES[0], x - radius, y), field, level)]), field)


def test_a_field_stop_that_shifts_leaves_what_is_always_inside():
    fields = [np.hypot(X - x, Y - 270) < 400 for x in (480, 500)]
    assert_matches(find_valid_region(list(map(framed, SCENES, fields))), fields[0] & fields[1])


def test_side_bars_are_found_with_text_in_them():
    field = (X >= 143) & (X < 817) & (Y >= 14)
    picture = cv2.putText(framed(SCENES[0], field, 16), "12:01", (20, 60), 0, 1, (255, 255, 255), 2)
    assert_matches(find_valid_region([picture]), field)


@pytest.mark.parametrize("where", [(0, 0), (0, 270), (480, 540), (480, 270)])
def test_dark_tissue_is_not_border(where):
    assert find_valid_region([shadowed(SCENES[0], *where)]).all()


def test_vignetting_and_an_organ_on_black_are_not_borders():
    falloff = np.exp(-(((X - 480) / 260) ** 2 + ((Y - 270) / 260) ** 2))
    assert find_valid_region([(SCENES[0] * falloff[..., None]).astype(np.uint8)]).all()
    assert find_valid_region([framed(SCENES[0], np.hypot((X - 480) / 1.5, Y - 270) < 190)]).all()


def test_a_level_tool_is_not_a_toolbar():
    picture = SCENES[0].copy()
    cv2.line(picture, (960, 300), (500, 300), (90, 90, 95), 50)
    assert find_valid_region([picture]).all()


def test_a_toolbar_and_an_inset_are_found_in_one_still():
    picture, field = SCENES[0].copy(), np.ones((540, 960), bool)
    picture[490:] = picture[490:] // 3 + 10
    picture[:150, 720:] = tissue((240, 150), 9)[..., 1:2]
    field[490:] = field[:150, 720:] = False
    assert_matches(find_valid_region([picture]), field, 18)


def test_lettering_is_found_where_the_scene_moves_but_a_still_scene_is_kept():
    lettered = [cv2.putText(scene.copy(), "2 MONOPOLAR", (300, 100), 0, 1, (255, 255, 255), 2) for scene in SCENES]
    valid = find_valid_region(lettered)
    assert not valid[(lettered[0] != SCENES[0]).any(axis=2)].any()
    assert valid[120:].all()
    assert find_valid_region([SCENES[0]] * 3).all()


def test_pixels_beyond_the_lens_models_fold_are_left_out():
    """P2ILF's camera folds back 839 px from its principal point."""
    matrix = np.array([[952.07, 0, 884.47], [0, 952.07, 553.69], [0, 0, 1]])
    valid = within_lens(Camera(1920, 1080, matrix, np.array([-0.2318, 0.3405, 0, 0, -0.2386])))
    assert valid[554, 884 + 835]
    assert not valid[554, 884 + 841]
    assert 1 - valid.mean() == pytest.approx(0.19, abs=0.01)


@pytest.mark.parametrize(
    ("name", "share"),
    [("000000l.png", 1.0), ("image0232.png", 0.645), ("image.jpg", 0.575), ("davinci-instruments/frame.png", 0.61)],
)
def test_real_frames(shared, name, share):
    valid = find_valid_region([read_picture(shared / "data/frames" / name)])
    assert valid.mean() == pytest.approx(share, abs=0.01)


def test_a_real_clip_agrees_with_its_published_labels(shared):
    labels = read_picture(shared / "data/video/frame_100_endo_watershed_mask.png")[..., 0]
    with open_video(shared / "data/video/liver-mono.mp4") as recording:
        valid = cv2.resize(recording.valid["left"].view(np.uint8), labels.shape[::-1]) > 0
    assert valid[labels == 50].mean() < 0.01
    assert valid[(labels != 50) & (labels != 255)].mean() > 0.95  # The field stop shifts by 12 px in this clip.
