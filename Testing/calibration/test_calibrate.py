import re
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

from prereglib.calibration.board import Board
from prereglib.calibration.choice import choose_views
from prereglib.calibration.corners import BoardView, Corners, find_corners, pair_corners, suggest_board
from prereglib.calibration.solve import calibrate_views
from prereglib.cli.main import main
from prereglib.errors import InputError
from prereglib.geometry.pose import nudge, transform
from prereglib.io.calibration import read_calibration
from prereglib.io.pictures import read_picture, write_picture
from prereglib.io.video_writer import VideoWriter
from prereglib.phantom.board import BoardRenderer, board_poses
from prereglib.phantom.settings import PhantomSettings
from prereglib.phantom.stage import make_rig
from prereglib.workflow.calibrate import calibrate

SIZE = 560, 448
RIG = make_rig(PhantomSettings(width=SIZE[0], height=SIZE[1]), np.random.default_rng(0))
CHECKERBOARD, CHARUCO = Board(7, 5, 5.0), Board(7, 6, 5.0, 3.5)


def poses(count=12, **options):
    return board_poses(CHECKERBOARD, RIG["left"], count, np.random.default_rng(1), **options)


def projected(board_poses, noise_px=0.1, rig=RIG):
    rng, corners_mm = np.random.default_rng(2), CHECKERBOARD.corners_mm
    return [
        BoardView(
            frame,
            np.arange(len(corners_mm)),
            {
                eye: rng.normal(camera.project(transform(camera.left_to_eye @ pose, corners_mm)), noise_px).astype("f")
                for eye, camera in rig.items()
            },
        )
        for frame, pose in enumerate(board_poses)
    ]


def rendered(board, count, legacy=False):
    rng, renderers = np.random.default_rng(3), [BoardRenderer(board, camera, legacy) for camera in RIG.values()]
    return [[eye.picture(pose, rng) for eye in renderers] for pose in board_poses(board, RIG["left"], count, rng)]


def assert_is_the_rig(rig):
    for eye, camera in rig.items():
        assert camera.matrix.diagonal() == pytest.approx(RIG[eye].matrix.diagonal(), rel=0.005)
        assert camera.matrix[:2, 2] == pytest.approx(RIG[eye].matrix[:2, 2], abs=3)
        assert camera.left_to_eye[0, 3] == pytest.approx(RIG[eye].left_to_eye[0, 3], rel=0.01)


@pytest.fixture(scope="module")
def picture_folders(tmp_path_factory):
    folder = tmp_path_factory.mktemp("boards") / "Fälle 肝臓 (2)"
    for frame, pictures in enumerate(rendered(CHECKERBOARD, 10)):
        for eye, picture in zip(RIG, pictures, strict=True):
            write_picture(folder / eye / f"{frame}.png", picture)
    return folder / "left", folder / "right"


def test_the_command_recovers_a_stereo_scope_from_pictures_of_a_turning_board(picture_folders, tmp_path):
    output, coverage = tmp_path / "calibration.yaml", tmp_path / "coverage.png"
    options = ["--board", "7x5", "--square", "5", "-o", output, "--coverage", coverage]
    done = CliRunner().invoke(main, ["calibrate", *map(str, [*picture_folders, *options])])
    assert done.exit_code == 0, done.output
    assert_is_the_rig(read_calibration(output))
    assert re.search(r"Baseline 5\.0\d mm", done.output)
    assert read_picture(coverage).std() > 0


@pytest.mark.parametrize("legacy", [False, True])
def test_a_side_by_side_charuco_clip_in_either_layout_recovers_the_scope(tmp_path, legacy):
    with VideoWriter(tmp_path / "board.mp4", 30, crf=18) as writer:
        for pictures in rendered(CHARUCO, 14, legacy):
            writer.write(np.hstack(pictures))
    calibration = calibrate(tmp_path / "board.mp4", CHARUCO, layout="side-by-side")
    assert list(calibration.rig) == ["left", "right"]
    assert_is_the_rig(calibration.rig)


def test_squares_counted_in_place_of_inner_corners_get_the_right_size_and_no_file(picture_folders, tmp_path):
    for frame in range(2):
        shutil.copy(picture_folders[0] / f"{frame}.png", tmp_path)
    with pytest.raises(InputError, match="7x5 inner corners"):
        calibrate(tmp_path, Board(8, 6, 5.0), output=tmp_path / "calibration.yaml")
    assert not (tmp_path / "calibration.yaml").exists()


@pytest.mark.parametrize(("board", "pack"), [(CHECKERBOARD, np.hstack), (CHARUCO, np.vstack)])
def test_packed_eyes_are_not_calibrated_as_one(tmp_path, board, pack):
    write_picture(tmp_path / "0.png", pack(rendered(board, 1)[0]))
    with pytest.raises(InputError, match="hold both eyes"):
        calibrate(tmp_path, board)


def test_the_wrong_kind_of_board_or_dictionary_is_named():
    greys = [left[..., 0].copy() for left, _ in rendered(CHARUCO, 2)]
    assert "DICT_4X4" in suggest_board(greys, replace(CHARUCO, dictionary="DICT_6X6_250"))
    assert "ChArUco" in suggest_board(greys, CHECKERBOARD)


@given(st.sampled_from([(7, 5), (6, 6)]), st.floats(-np.pi, np.pi), st.integers(0, 3), st.booleans())
def test_corner_order_is_reconciled_between_the_eyes(grid, turn, quarter_turns, mirrored):
    board = Board(*grid, 5.0)
    pose = nudge(np.eye(4), np.array([0.1, 0.1, turn, -20, -15, 90]), board.corners_mm.mean(axis=0))
    true_px = {
        eye: camera.project(transform(camera.left_to_eye @ pose, board.corners_mm)) for eye, camera in RIG.items()
    }
    turned_px = np.rot90(true_px["right"].reshape(*grid[::-1], 2), quarter_turns * (1 if grid[0] == grid[1] else 2))
    ids = np.arange(len(board.corners_mm))
    found = {"left": true_px["left"], "right": turned_px[:: -1 if mirrored else 1].reshape(-1, 2)}
    view = pair_corners(0, {eye: Corners(ids, pixels) for eye, pixels in found.items()}, board)
    assert view.pixels["right"] == pytest.approx(true_px["right"], abs=1e-3)


def test_one_eye_calibrates_alone():
    calibration = calibrate_views(projected(poses(20), rig={"left": RIG["left"]}), CHECKERBOARD, SIZE)
    assert calibration.baseline_mm is None
    assert calibration.rms_px == pytest.approx(0.1 * np.sqrt(2), rel=0.15)
    assert_is_the_rig(calibration.rig)


def test_a_bad_pair_is_dropped():
    views = projected(poses(20))
    views[4].pixels["right"][:] += 6
    calibration = calibrate_views(views, CHECKERBOARD, SIZE)
    assert calibration.dropped_frames == [4]
    assert_is_the_rig(calibration.rig)


def test_blurred_frames_are_not_chosen():
    rng, renderer, views = np.random.default_rng(0), BoardRenderer(CHECKERBOARD, RIG["left"]), []
    for frame, pose in enumerate(poses(6)):
        grey = renderer.picture(pose, rng, blur_px=2.6 if frame == 2 else 0.7)[..., 0].copy()
        views.append(pair_corners(frame, {"left": find_corners(grey, CHECKERBOARD)}, CHECKERBOARD))
    assert [view.frame for view in choose_views(views, CHECKERBOARD, SIZE)] == [0, 1, 3, 4, 5]


def test_an_almost_still_board_is_refused():
    steps = np.random.default_rng(0).normal(0, [0.003] * 3 + [0.15] * 3, (900, 6))
    start, centre_mm = poses(1)[0], CHECKERBOARD.corners_mm.mean(axis=0)
    with pytest.raises(InputError, match=r"900 frames, which give \d sharp and different views"):
        calibrate_views(projected([nudge(start, step, centre_mm) for step in steps]), CHECKERBOARD, SIZE)


@pytest.mark.parametrize("tilt_rad", [0, 0.4])
def test_a_board_seen_from_one_angle_is_refused_despite_its_low_error(tilt_rad):
    centre_mm, tilt = CHECKERBOARD.corners_mm.mean(axis=0), np.array([tilt_rad, 0, 0, 0, 0, 0])
    views = projected([nudge(pose, tilt, centre_mm) for pose in poses(tilt_deg=1)])
    with pytest.raises(InputError, match="focal length"):
        calibrate_views(views, CHECKERBOARD, SIZE)


@pytest.mark.parametrize(
    ("rig", "message"),
    [
        ({"left": RIG["right"], "right": RIG["left"]}, "Swap the eyes"),
        ({"left": RIG["left"], "right": RIG["left"]}, "two different eyes"),
    ],
)
def test_swapped_or_identical_eyes_are_refused(rig, message):
    with pytest.raises(InputError, match=message):
        calibrate_views(projected(poses(), rig=rig), CHECKERBOARD, SIZE)


def test_eyes_that_are_out_of_step_are_refused():
    steps = np.random.default_rng(0).normal(0, [0.005] * 3 + [0.3] * 3, (12, 6))
    late = projected([nudge(pose, step, np.zeros(3)) for pose, step in zip(poses(), steps, strict=True)])
    views = projected(poses())
    for view, later in zip(views, late, strict=True):
        view.pixels["right"] = later.pixels["right"]
    with pytest.raises(InputError, match="same moments"):
        calibrate_views(views, CHECKERBOARD, SIZE)


@pytest.mark.parametrize(
    "values",
    [
        (2, 5, 3),
        (7, 500, 3),
        (7, 5, 0.003),
        (7, 5, np.nan),
        (7, 5, 3, 4),
        (7, 5, 3, 2, "X"),
        (12, 12, 3, 2, "DICT_4X4_50"),
    ],
)
def test_an_impossible_board_is_refused(values):
    with pytest.raises(InputError):
        Board(*values)


def test_a_real_laparoscope_calibrates_and_its_corners_are_found(shared):
    folder, board = shared / "data/calibration/stereo-laparoscope", Board(14, 10, 3.0)
    lists = {eye: [np.loadtxt(path) for path in sorted(folder.glob(f"{eye}/*.txt"))] for eye in RIG}
    views = [
        pair_corners(frame, {eye: Corners(np.arange(140), lists[eye][frame]) for eye in RIG}, board)
        for frame in range(9)
    ]
    calibration = calibrate_views(views, board, (1920, 1080))
    assert len(calibration.views) == 9
    assert calibration.rms_px < 1.0
    assert calibration.baseline_mm == pytest.approx(
        np.linalg.norm(np.loadtxt(folder / "calib.r2l.txt")[:3, 3]), rel=0.05
    )
    for path in folder.glob("*/*.png"):
        grey = cv2.cvtColor(read_picture(path), cv2.COLOR_RGB2GRAY)
        assert KDTree(np.loadtxt(f"{path}.points.txt")).query(find_corners(grey, board).pixels)[0].mean() < 0.5
    assert "14x10" in suggest_board([grey], Board(15, 11, 3.0))
