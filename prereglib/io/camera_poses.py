"""A robot's or tracker's log of where the camera was."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from prereglib.errors import InputError
from prereglib.io import limits
from prereglib.io.atomic import write_text
from prereglib.io.calibration import rigid_pose
from prereglib.io.calibration_formats import read_matrix, shaped
from prereglib.io.case import Case
from prereglib.io.markups import MM_PER_UNIT
from prereglib.io.table import Table, parse_table
from prereglib.io.text import read_counted

COLUMNS = {
    "time": ("time", "timestamp", "t", "seconds"),
    **{axis: (axis, f"t{axis}", f"p{axis}", f"position{axis}") for axis in "xyz"},
    **{f"q{axis}": (f"q{axis}", f"orientation{axis}") for axis in "xyzw"},
}
S_PER_UNIT = {"ms": 1e-3, "us": 1e-6, "ns": 1e-9}
DROPOUTS = ("", "nan", "na", "n/a", "#n/a", "null")
LONGEST_GAP_S = 0.5
"""The camera's path is not guessed across a longer break in the log."""
ROUNDING_S = 1e-3


@dataclass(frozen=True, eq=False)
class CameraPoses:
    times_s: np.ndarray
    """(N,), increasing, on the recording's clock."""
    positions_mm: np.ndarray
    quaternions: np.ndarray
    """(N, 4) as x, y, z, w."""
    camera_to_body: np.ndarray
    """The hand-eye calibration: from the left camera to the body that was logged."""

    def earlier_by(self, offset_s: float) -> "CameraPoses":
        return replace(self, times_s=self.times_s - offset_s)

    def at(self, time_s: float) -> np.ndarray | None:
        """`camera_to_base` (4, 4), or None outside the log and in its breaks."""
        poses, known = self.along(np.array([time_s]))
        return poses[0] if known[0] else None

    def along(self, times_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`camera_to_base` (N, 4, 4) at each time, and whether (N,) the log covers it."""
        after = np.searchsorted(self.times_s, times_s).clip(1, len(self.times_s) - 1)
        since_s, until_s = times_s - self.times_s[after - 1], self.times_s[after] - times_s
        logged = np.minimum(np.abs(since_s), np.abs(until_s)) <= ROUNDING_S
        between = (since_s > 0) & (until_s > 0) & (since_s + until_s <= LONGEST_GAP_S)
        share = (since_s / (since_s + until_s)).clip(0, 1)[:, None]
        quaternions = _slerp(self.quaternions[after - 1], self.quaternions[after], share)
        body_to_base = np.tile(np.eye(4), (len(times_s), 1, 1))
        body_to_base[:, :3, :3] = Rotation.from_quat(quaternions).as_matrix()
        body_to_base[:, :3, 3] = (1 - share) * self.positions_mm[after - 1] + share * self.positions_mm[after]
        return body_to_base @ self.camera_to_body, logged | between


def _slerp(start: np.ndarray, end: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Unnormalised quaternions (N, 4) between unit ones. SciPy's `Slerp` would add a fifth to a tracked frame."""
    cosine = (start * end).sum(axis=1, keepdims=True)
    angle = np.arccos(np.minimum(np.abs(cosine), 1)) + 1e-9
    return np.sin((1 - share) * angle) * start + np.copysign(np.sin(share * angle), cosine) * end


def read_camera_poses(case: Case) -> CameraPoses | None:
    """The case's pose log, if it has one."""
    if case.camera is None or case.camera.poses is None:
        return None
    camera = case.camera
    return read_pose_log(case.camera.poses, camera.poses_offset_s, camera.poses_unit, camera.hand_eye)


def read_pose_log(
    path: str | Path, offset_s: float = 0.0, unit: str | None = None, hand_eye: str | Path | None = None
) -> CameraPoses:
    """`offset_s` is the log's time at the first frame. `unit` is that of the positions, and of `hand_eye`'s."""
    path = Path(path)
    table = parse_table(path, read_counted(path, "\n", "rows", limits.POSES), COLUMNS)
    values = _values(path, table)
    times_s = values[:, 0] * S_PER_UNIT.get(table.units["time"], 1) - offset_s
    if (step_s := np.median(np.diff(times_s))) > LONGEST_GAP_S:
        raise InputError(f"{path}: its rows are {step_s:.4g} s apart; give times in seconds, or head them time_ms")
    if times_s[0] > 24 * 3600 or times_s[-1] < 0:
        raise InputError(
            f"{path} runs from {times_s[0]:.3f} to {times_s[-1]:.3f} s, and the video starts at 0; "
            "set poses_offset_s under [camera] to the log's time at the first frame"
        )
    unit = unit or table.units["x"]
    if not unit and 0 < (farthest := np.abs(values[:, 1:4]).max()) < 3:
        raise InputError(
            f"{path}: no position is more than {farthest:.3g} from the base, which suggests metres; "
            'set poses_unit = "m" or "mm" under [camera]'
        )
    scale = MM_PER_UNIT.get(unit, 1.0)
    camera_to_body = np.eye(4)
    if hand_eye is not None:
        matrix = shaped(hand_eye, "the matrix", read_matrix(Path(hand_eye)), 4, 4)
        camera_to_body = rigid_pose(f"{hand_eye}: the matrix", matrix)
        camera_to_body[:3, 3] *= scale
    return CameraPoses(times_s, scale * values[:, 1:4], values[:, 4:], camera_to_body)


def write_camera_poses(path: str | Path, times_s: np.ndarray, camera_to_base: np.ndarray) -> None:
    poses = np.asarray(camera_to_base)
    rows = np.column_stack([times_s, poses[:, :3, 3], Rotation.from_matrix(poses[:, :3, :3]).as_quat()])
    lines = [",".join(COLUMNS), *(",".join(f"{value:.8f}" for value in row) for row in rows)]
    write_text(path, "\n".join(lines) + "\n")


def _values(path: Path, table: Table) -> np.ndarray:
    """The rows (N, 8) that hold a pose, in order of time and each time once."""
    rows = (row for row in table.rows if any(row.cells[key].lower() not in DROPOUTS for key in ("x", "y", "z", "qw")))
    numbers = np.fromiter(((row.line, *map(row.number, COLUMNS)) for row in rows), np.dtype((float, 9))).clip(
        -1e20, 1e20
    )
    lines, values = numbers[:, 0].astype(int), numbers[:, 1:]
    times, first, group = np.unique(values[:, 0], return_index=True, return_inverse=True)
    if len(times) < 2:
        raise InputError(f"{path} has poses at {len(times)} times; it needs at least two")
    lengths, positions = np.linalg.norm(values[:, 4:], axis=1), values[:, 1:4]
    faults = {
        "the quaternion's length is {length:.3g}, not 1": np.abs(lengths - 1) > 0.02,
        "the position is more than 100 m from the base": np.abs(positions).max(axis=1) > 1e5,
        "line {earlier} gives another pose for the same time": np.abs(positions - positions[first[group]]).max(1) > 1,
    }
    for cause, faulty in faults.items():
        if faulty[row := faulty.argmax()]:
            raise InputError(
                f"{path}, line {lines[row]}: " + cause.format(length=lengths[row], earlier=lines[first[group[row]]])
            )
    return values[first]
