import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recordings import case_with
from shapes import scope

from prereglib.errors import InputError
from prereglib.geometry.pose import make_pose
from prereglib.io.camera_poses import read_camera_poses, read_pose_log, write_camera_poses

TIMES_S = np.arange(11) / 10
HEADER = "time,x,y,z,qx,qy,qz,qw"


def true_pose(time_s):
    """A steady turn through more than half a circle, and a steady slide."""
    return make_pose([0, 0, 4 * time_s], [300 + 50 * time_s, -20, 100])


def log(path, header=HEADER, times_s=TIMES_S, clock=lambda time_s: time_s, scale=1.0):
    rows = [[clock(t), *true_pose(t)[:3, 3] * scale, 0, 0, np.sin(2 * t), np.cos(2 * t)] for t in times_s]
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    return path


@given(st.floats(0, 1))
def test_poses_between_rows_are_interpolated(tmp_path_factory, time_s):
    path = tmp_path_factory.getbasetemp() / "poses.csv"
    write_camera_poses(path, TIMES_S, np.array([true_pose(t) for t in TIMES_S]))
    assert read_pose_log(path).at(time_s) == pytest.approx(true_pose(time_s), abs=1e-6)


def test_there_is_no_pose_outside_the_log_or_in_a_long_dropout(tmp_path):
    path = log(tmp_path / "poses.csv", times_s=[0, 0.1, 0.2, 0.9, 1.0])
    path.write_text(path.read_text() + "\n0.5,NaN,NaN,NaN,,,,")
    poses = read_pose_log(path)
    assert [poses.at(time_s) is None for time_s in (-0.1, 0.2, 0.5, 0.95, 1.1)] == [True, False, True, False, True]


def test_units_and_order_are_taken_from_the_file(tmp_path):
    header = "Timestamp [ms],X (m),Y (m),Z (m),q_x,q_y,q_z,q_w"
    path = log(tmp_path / "poses.csv", header, [*TIMES_S[::-1], 0.5], lambda time_s: 1000 * time_s, 1e-3)
    assert read_pose_log(path).at(0.25) == pytest.approx(true_pose(0.25))


def test_the_case_gives_the_offset_the_unit_and_the_hand_eye_calibration(tmp_path):
    log(tmp_path / "poses.csv", clock=lambda time_s: 1.7e9 + time_s, scale=1e-3)
    np.savetxt(tmp_path / "hand-eye.txt", make_pose([0.3, 0, 0], [0, 0.01, 0.2]))
    camera = {"poses": "poses.csv", "poses_offset_s": 1.7e9 + 0.1, "poses_unit": "m", "hand_eye": "hand-eye.txt"}
    poses = read_camera_poses(case_with(tmp_path, scope(), camera))
    assert poses.at(0.25) == pytest.approx(true_pose(0.35) @ make_pose([0.3, 0, 0], [0, 10, 200]), abs=1e-3)


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"scale": 1e-3}, r"0\.35 from the base, which suggests metres"),
        ({"clock": lambda time_s: 1000 * time_s}, "100 s apart"),
        ({"clock": lambda time_s: 1.7e9 + time_s}, "set poses_offset_s"),
        ({"clock": round}, "another pose for the same time"),
        ({"header": "time,qx,qy,qz,qw,x,y,z"}, "line 2: the quaternion's length"),
        ({"times_s": [0]}, "at least two"),
    ],
)
def test_an_implausible_log_is_named_with_its_value(tmp_path, how, message):
    with pytest.raises(InputError, match=rf"poses\.csv.*{message}"):
        read_pose_log(log(tmp_path / "poses.csv", **how))
