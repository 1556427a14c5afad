from dataclasses import replace

import cv2
import numpy as np
import pytest
from recordings import case_with, encode, save, stereo_pair
from shapes import scope

from prereglib.errors import InputError
from prereglib.io.calibration import read_calibration
from prereglib.io.recording import open_recording, open_video

RIG = scope()
MONO = {"left": RIG["left"]}
POINTS_MM = np.array([[0.0, 0, 70], [20, -15, 60], [-25, 18, 80]])


@pytest.fixture(scope="module")
def pair():
    return stereo_pair(RIG)


def packed(first, second, layout, half):
    if layout == "interleaved":
        rows = np.stack([first[::2], second[1::2]] if half else [first, second], axis=1)
        return rows.reshape(-1, *first.shape[1:])
    both = np.hstack([first, second]) if layout == "side-by-side" else np.vstack([first, second])
    return cv2.resize(both, first.shape[1::-1], interpolation=cv2.INTER_AREA) if half else both


def stills(folder, rig, left, right=None, camera=None, **keys):
    images = {eye: save(folder / f"{eye}.png", p) for eye, p in (("left", left), ("right", right)) if p is not None}
    return open_recording(case_with(folder, rig, camera, images=images | keys))


@pytest.mark.parametrize("swapped", [False, True])
@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize("layout", ["side-by-side", "top-bottom", "interleaved"])
def test_every_layout_gives_each_eye_where_the_calibration_expects_it(tmp_path, pair, layout, half, swapped):
    frame = packed(*list(pair.values())[:: -1 if swapped else 1], layout, half)
    images = stills(tmp_path, RIG, frame, layout=layout, swap_eyes=swapped).frame(0)
    for eye, picture in pair.items():
        assert np.abs(images[eye] - picture.astype(int)).mean() < (2 if half else 1e-9)
        shift, _ = cv2.phaseCorrelate(*(p[..., 0].astype(float) for p in (images[eye], picture)))
        assert np.abs(shift).max() < 0.1


@pytest.mark.parametrize("layout", ["side-by-side", "top-bottom"])
def test_a_full_size_layout_is_recognised_in_a_video(tmp_path, pair, layout):
    encode(tmp_path / "both.mp4", [packed(*pair.values(), layout, False)] * 2, options={"preset": "ultrafast"})
    with open_recording(case_with(tmp_path, RIG, video={"left": "both.mp4"})) as recording:
        assert np.abs(recording.frame(1)["right"] - pair["right"].astype(int)).mean() < 4
        assert layout in recording.notes[0]


@pytest.mark.parametrize("layout", ["side-by-side", "top-bottom", "interleaved"])
def test_a_half_size_layout_is_not_taken_for_one_eye(tmp_path, pair, layout):
    with pytest.raises(InputError, match=f'seems to hold both eyes; set layout = "{layout}"'):
        stills(tmp_path, RIG, packed(*pair.values(), layout, True))


def test_swapped_eyes_are_refused_until_the_case_says_so(tmp_path, pair):
    with pytest.raises(InputError, match="eyes look swapped"):
        stills(tmp_path, RIG, pair["right"], pair["left"])
    assert np.array_equal(
        stills(tmp_path, RIG, pair["right"], pair["left"], swap_eyes=True).frame(0)["left"], pair["left"]
    )


def test_identical_eyes_are_refused(tmp_path, pair):
    with pytest.raises(InputError, match="same picture"):
        stills(tmp_path, RIG, pair["left"], pair["left"])


def test_a_wrong_stereo_calibration_is_measured_and_one_eye_still_works(tmp_path, pair):
    lowered = np.roll(pair["right"], 5, axis=0)
    with pytest.raises(InputError, match=r"does not fit the recording.* 5\.\d px off"):
        stills(tmp_path, RIG, pair["left"], lowered)
    recording = stills(tmp_path, RIG, pair["left"], lowered, {"one_eye": True})
    assert list(recording.rig) == list(recording.frame(0)) == ["left"]


@pytest.fixture(scope="module")
def nodding():
    """A small rig, and 22 frames in which its view slides down at a changing speed."""
    rig = {eye: replace(camera.scaled(320, 240), distortion=np.zeros(5)) for eye, camera in RIG.items()}
    pair = stereo_pair(rig)
    return rig, {eye: [np.roll(pair[eye], index + index**2 // 20, axis=0) for index in range(22)] for eye in rig}


@pytest.mark.parametrize(("late", "lag", "offset"), [("right", 3, 3), ("left", 1, -1)])
def test_a_late_eye_is_found_with_the_offset_that_mends_it(tmp_path, nodding, late, lag, offset):
    rig, clips = nodding
    for eye, clip in clips.items():
        encode(tmp_path / f"{eye}.mp4", clip[:-lag] if eye == late else clip[lag:], options={"preset": "ultrafast"})
    video = {"left": "left.mp4", "right": "right.mp4"}
    with pytest.raises(InputError, match=f"{late} eye is late by {lag}.* right_offset_frames = {offset}"):
        open_recording(case_with(tmp_path, rig, video=video))
    with open_recording(case_with(tmp_path, rig, video=video | {"right_offset_frames": offset})) as recording:
        assert len(recording) == 22 - 2 * lag


def test_a_poor_calibration_is_not_taken_for_a_late_eye(tmp_path, nodding):
    rig, clips = nodding
    encode(tmp_path / "left.mp4", clips["left"], options={"preset": "ultrafast"})
    encode(tmp_path / "right.mp4", [np.roll(p, 3, axis=0) for p in clips["right"]], options={"preset": "ultrafast"})
    with pytest.raises(InputError, match="calibration does not fit"):
        open_recording(case_with(tmp_path, rig, video={"left": "left.mp4", "right": "right.mp4"}))


def test_two_eyes_need_a_stereo_calibration(tmp_path, pair):
    with pytest.raises(InputError, match="calibrates one eye"):
        stills(tmp_path, MONO, *pair.values())


@pytest.mark.parametrize(("size", "advice"), [((320, 240), "scaled, set resized"), ((640, 360), "cut or padded")])
def test_another_size_is_never_guessed_at(tmp_path, pair, size, advice):
    picture = cv2.resize(pair["left"], size)
    with pytest.raises(InputError, match=f"is for 640×480 pictures.* has {size[0]}×{size[1]}.*{advice}"):
        stills(tmp_path, MONO, picture)
    camera = stills(tmp_path, MONO, picture, camera={"resized": True}).rig["left"]
    expected = (RIG["left"].project(POINTS_MM) + 0.5) * size / (640, 480) - 0.5
    assert camera.project(POINTS_MM) == pytest.approx(expected)


@pytest.mark.parametrize("crop", [(30, 20, 500, 400), (-100, 0, 840, 480)])
def test_a_cropped_or_padded_recording_moves_the_principal_point(tmp_path, crop):
    camera = stills(tmp_path, MONO, np.zeros((crop[3], crop[2], 3), np.uint8), camera={"crop": crop}).rig["left"]
    assert camera.project(POINTS_MM) == pytest.approx(RIG["left"].project(POINTS_MM) - crop[:2])


def test_a_calibration_without_a_size_must_suit_the_pictures(tmp_path, pair):
    (tmp_path / "calibration.yaml").write_text("M1: [520, 0, 330, 0, 515, 231, 0, 0, 1]\nD1: [0, 0, 0, 0]")
    assert stills(tmp_path, None, pair["left"]).rig["left"].width == 640
    small = cv2.resize(pair["left"], (480, 360))
    with pytest.raises(InputError, match="far from the middle"):
        stills(tmp_path, None, small)
    camera = stills(tmp_path, None, small, camera={"calibration_size": [640, 480], "resized": True}).rig["left"]
    assert camera.matrix[0, 0] == pytest.approx(390)


@pytest.mark.parametrize(
    ("centre", "size", "whole"),
    [
        ((640, 520), (1264, 1016), "1280×1024"),
        ((640, 520), (1280, 960), "1280×1024"),
        ((885, 554), (1800, 1080), "1920×1080"),
        ((362, 285), (720, 480), "720×576"),
        ((640, 520), (1280, 1024), None),
        ((885, 554), (1920, 1080), None),
        ((998, 582), (1920, 1080), None),
        ((345, 255), (640, 480), None),
        ((404, 316), (800, 640), None),
    ],
)
def test_a_calibration_without_a_size_is_not_used_on_what_may_be_a_crop(tmp_path, centre, size, whole):
    (tmp_path / "calibration.yaml").write_text(
        f"M1: [900, 0, {centre[0]}, 0, 900, {centre[1]}, 0, 0, 1]\nD1: [0,0,0,0]"
    )
    picture = np.zeros((size[1], size[0], 3), np.uint8)
    if whole:
        with pytest.raises(InputError, match=f"suits {whole}.*may have been cut"):
            stills(tmp_path, None, picture)
    camera = stills(tmp_path, None, picture, camera=whole and {"calibration_size": size}).rig["left"]
    assert (camera.width, camera.height, *camera.matrix[:2, 2]) == (*size, *centre)


def test_annotations_alone_get_blank_pictures(tmp_path):
    (tmp_path / "marks.json").touch()
    recording = open_recording(case_with(tmp_path, RIG, annotations=[{"frame": 1, "shapes": "marks.json"}]))
    assert (len(recording), recording.has_pictures, recording.frame(1)["left"].shape) == (2, False, (480, 640, 3))
    assert recording.valid["left"].all()


def test_the_valid_region_can_be_replaced_and_cut_but_never_exceeds_the_lens(tmp_path, pair):
    region = np.zeros((480, 640), np.uint8)
    region[:, :600] = 255
    folding = {"left": replace(RIG["left"], distortion=np.array([-0.3, 0, 0, 0, 0]))}
    camera = {"valid_region": save(tmp_path / "region.png", region), "exclude": [[300, 200, 20, 10]]}
    valid = stills(tmp_path, folding, pair["left"], camera=camera).valid["left"]
    assert [valid[240, 599], valid[240, 600], valid[0, 0]] == [True, False, False]
    assert (~valid[150:300, 250:400]).sum() == (~valid[200:210, 300:320]).sum() == 200


def test_a_real_side_by_side_clip_fits_its_scared_calibration(shared, tmp_path):
    folder = shared / "data/video/kidney-side-by-side"
    case = case_with(
        tmp_path, None, {"calibration": str(folder / "calibration.yaml")}, video={"left": str(folder / "video.mp4")}
    )
    with open_recording(case) as recording:
        assert (len(recording), recording.size, recording.eyes) == (10, (1280, 1024), ("left", "right"))
        assert recording.valid["left"].mean() > 0.99
        assert not any("loosely" in note for note in recording.notes)
    rig = read_calibration(folder / "calibration.yaml", size=(1280, 1024))
    with open_video(folder / "video.mp4", rig=rig, layout="side-by-side") as recording:
        assert np.linalg.norm(recording.rig["right"].left_to_eye[:3, 3]) == pytest.approx(4.143, abs=1e-3)
