"""What was found in each frame, packed so that hours of video fit in memory."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import get_args

import numpy as np

from prereglib.catalog.anatomy import Anatomy
from prereglib.fitting.fit import OrganFit, Status

STATUSES: tuple[Status, ...] = get_args(Status)
"""From best to worst."""


@dataclass(frozen=True, eq=False)
class Target:
    """A named point as found in one frame. Its figures are NaN while its organ is lost."""

    position_mm: np.ndarray
    """(3,), in the left camera's frame."""
    radius95_mm: float
    """The true point should lie within this distance 95% of the time."""
    status: Status


@dataclass(frozen=True, eq=False)
class FrameResult:
    frame: int
    """A video frame, or a position among the stills."""
    time_s: float
    fits: dict[str, OrganFit]
    """Every organ's pose, mode weights and status."""
    targets: dict[str, Target]
    radius95_mm: dict[str, float]
    """The uncertainty of each organ and structure: the largest over its extremities."""
    elapsed_ms: float = 0.0
    """From the decoded pictures to this result."""
    marked: bool = False
    """Whether the frame was registered from the user's marks, rather than tracked."""

    @property
    def status(self) -> Status:
        """The worst organ's."""
        return max((fit.status for fit in self.fits.values()), key=STATUSES.index)


class FrameTable(Mapping[int, FrameResult]):
    """Results by frame number, in that order. Frames that have no result yet are absent."""

    def __init__(self, anatomy: Anatomy) -> None:
        self._mode_counts = {name: model.modes.mode_count for name, model in anatomy.organs.items()}
        self._target_organs = {name: point.organ for name, point in anatomy.targets.items()}
        self._structures = [name for model in anatomy.organs.values() for name in model.meshes]
        organs, targets = len(self._mode_counts), len(self._target_organs)
        self.dtype = np.dtype(
            [
                ("frame", "<i8"),
                ("time_s", "<f8"),
                ("elapsed_ms", "<f8"),
                ("marked", "u1"),
                ("status", "u1", (organs,)),
                ("ct_to_camera", "<f8", (organs, 4, 4)),
                ("weights", "<f4", (sum(self._mode_counts.values()),)),
                ("target_mm", "<f8", (targets, 3)),
                ("target_radius95_mm", "<f8", (targets,)),
                ("radius95_mm", "<f8", (len(self._structures),)),
            ]
        )
        self._rows: dict[int, bytes] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[int]:
        return iter(sorted(self._rows))

    def __contains__(self, frame: object) -> bool:
        return frame in self._rows

    def __getitem__(self, frame: int) -> FrameResult:
        row = np.frombuffer(bytearray(self._rows[frame]), self.dtype)[0]
        weights = np.split(row["weights"].astype(float), np.cumsum(list(self._mode_counts.values()))[:-1])
        fits = {
            organ: OrganFit(row["ct_to_camera"][i].copy(), weights[i], STATUSES[row["status"][i]])
            for i, organ in enumerate(self._mode_counts)
        }
        targets = {
            name: Target(row["target_mm"][i].copy(), float(row["target_radius95_mm"][i]), fits[organ].status)
            for i, (name, organ) in enumerate(self._target_organs.items())
        }
        radii = dict(zip(self._structures, row["radius95_mm"].tolist(), strict=True))
        time_s, elapsed_ms = float(row["time_s"]), float(row["elapsed_ms"])
        return FrameResult(int(row["frame"]), time_s, fits, targets, radii, elapsed_ms, bool(row["marked"]))

    def add(self, result: FrameResult) -> None:
        """Store a frame's result, in place of any earlier one."""
        fits = [result.fits[organ] for organ in self._mode_counts]
        targets = [result.targets[name] for name in self._target_organs]
        row = (
            result.frame,
            result.time_s,
            result.elapsed_ms,
            result.marked,
            [STATUSES.index(fit.status) for fit in fits],
            [fit.ct_to_camera for fit in fits],
            np.concatenate([fit.weights for fit in fits]),
            np.reshape([target.position_mm for target in targets], (-1, 3)),
            [target.radius95_mm for target in targets],
            [result.radius95_mm[name] for name in self._structures],
        )
        self._rows[result.frame] = np.array(row, self.dtype).tobytes()

    def discard(self, frames: range) -> None:
        for frame in frames:
            self._rows.pop(frame, None)

    def row(self, frame: int) -> bytes:
        """One frame as a record of `dtype`."""
        return self._rows[frame]

    @property
    def records(self) -> np.ndarray:
        """Every frame as a read-only structured array. Organs, targets and structures are in the anatomy's order."""
        return self.records_of(self)

    def records_of(self, frames: Iterable[int]) -> np.ndarray:
        """`records` for some frames, in the order given."""
        return np.frombuffer(b"".join([self._rows[frame] for frame in frames]), self.dtype)

    def add_rows(self, rows: bytes) -> None:
        """Store records of `dtype`, later ones winning. A last record that was cut short is left out."""
        size = self.dtype.itemsize
        records = np.frombuffer(rows, self.dtype, len(rows) // size)
        if (records["status"] >= len(STATUSES)).any() or (records["frame"] < 0).any():
            raise ValueError("a frame's record is damaged")
        for index, frame in enumerate(records["frame"].tolist()):
            self._rows[frame] = rows[index * size : (index + 1) * size]
