import cv2
import numpy as np
import pytest
from recordings import tissue
from scipy.spatial.transform import Rotation

from prereglib.geometry.camera import Camera
from prereglib.io.camera_poses import CameraPoses, read_camera_poses
from prereglib.io.case import load_case
from prereglib.io.recording import Recording, open_recording
from prereglib.workflow.check_poses import log_in_step

CAMERA = Camera(240, 180, np.array([[220.0, 0, 120], [0, 220, 90], [0, 0, 1]]))
WALL = tissue((700, 700))
WALL_TO_MM = np.array([[0.35, 0, -122], [0, 0.35, -122], [0, 0, 80]])
TIMES_S = np.arange(150) / 30


def panning(times_s):
    """The camera's turns and positions before a wall: a slow wander, and a quick move at 2.5 s."""
    move = np.tanh((times_s - 2.5) / 0.25)
    turns = np.column_stack([0.04 * np.sin(1.3 * times_s), 0.15 * move, 0.05 * np.sin(0.9 * times_s)])
    return Rotation.from_rotvec(turns), np.column_stack([5 * move, 3 * np.sin(times_s), 4 * np.cos(0.7 * times_s)])


def resting(times_s):
    return panning(0 * times_s)


def filmed(path, breath_mm=2.0):
    def read(frame):
        turn, position_mm = path(TIMES_S[[frame]])
        wall_to_mm = WALL_TO_MM - np.outer(position_mm[0] + [0, breath_mm * np.sin(1.6 * TIMES_S[frame]), 0], [0, 0, 1])
        return {"left": cv2.warpPerspective(WALL, CAMERA.matrix @ turn.as_matrix()[0].T @ wall_to_mm, (240, 180))}

    return Recording(read, TIMES_S, (240, 180), ("left",), calibration={"left": CAMERA})


def logged(path, late_s=0.0):
    times_s = np.arange(-5, 10, 0.02)
    turns, positions_mm = path(times_s - late_s)
    noise_mm = np.random.default_rng(0).normal(0, 0.2, positions_mm.shape)
    return CameraPoses(times_s, positions_mm + noise_mm, turns.as_quat(), np.eye(4))


@pytest.mark.parametrize("late_s", [0.1, -0.1, 0.6, -1.5, 3.0])
def test_a_late_or_early_log_is_moved_to_within_a_frame(late_s):
    log = logged(panning, late_s)
    moved, notes = log_in_step(log, filmed(panning))
    assert log.times_s - moved.times_s == pytest.approx(late_s, abs=1 / 30)
    assert ("late" if late_s > 0 else "early") in notes[0]


@pytest.mark.parametrize("path", [panning, resting])
def test_a_log_in_step_is_left_alone_while_the_scene_breathes(path):
    log = logged(path)
    assert log_in_step(log, filmed(path, breath_mm=5)) == (log, [])


def test_the_log_of_another_motion_is_not_used():
    poses, notes = log_in_step(logged(lambda times_s: panning(5 - times_s)), filmed(panning))
    assert poses is None
    assert "does not match" in notes[0]


def test_a_swing_too_fast_to_follow_still_tells_the_time(shared):
    case = load_case(shared / "cases/kidney-away/robot.toml")
    log = read_camera_poses(case)
    with open_recording(case) as recording:
        assert log_in_step(log, recording) == (log, [])
        assert log_in_step(log.earlier_by(-0.1), recording)[0].times_s == pytest.approx(log.times_s, abs=0.02)
