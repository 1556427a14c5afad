"""The exact results in the scene, each with a record of what it was computed from."""

import json
from dataclasses import asdict, replace

import numpy as np
import slicer

from prereglib.errors import InputError
from prereglib.io.results import FrameResult, Result, Target
from prereglib.io.results_file import result_from_arrays, result_to_arrays
from prereglib.scene import coordinates, state, stored
from prereglib.scene.basis import Basis, subject

_ROWS = "PreReg.Rows"
_BASIS = "PreReg.Basis"
_SAME_POINT_MM = 0.01


class KeptResult:
    """A result's frames go to a log of their own, so that a scene saved midway holds every one that is finished."""

    def __init__(self, name: str, title: str) -> None:
        self._name, self._title = name, title
        self._header = stored.Stored(
            f"{name}Data", title, lambda result: result_to_arrays(replace(result)), result_from_arrays
        )
        self._with_frames: Result | None = None

    @property
    def digest(self) -> str:
        """Of all but the frames."""
        return self._header.digest

    @property
    def basis(self) -> Basis:
        node = state.node(f"{self._name}Data")
        return Basis("") if node is None else Basis(**json.loads(node.GetAttribute(_BASIS)))

    def get(self) -> Result | None:
        """The result, if it is of what the scene now holds."""
        log = state.node(f"{self._name}Frames")
        result = self._header.get() if log is not None and self.basis.subject == subject() else None
        if result is not None and result is not self._with_frames:
            result.frames.add_rows(stored.get_bytes(log)[: int(log.GetAttribute(_ROWS))].tobytes())
            result.frame_count = max([result.frame_count - 1, *result.frames]) + 1
        self._with_frames = result if result is not None else self._with_frames
        return result

    def set(self, result: Result, basis: Basis) -> None:
        serial = max(registered.basis.serial, tracked.basis.serial) + 1
        self._header.set(result)
        state.node(f"{self._name}Data").SetAttribute(_BASIS, json.dumps(asdict(replace(basis, serial=serial))))
        self._with_frames = result
        self._write_log(result)

    def unshare(self) -> None:
        """Go on with a copy, so that a result that the user holds does not change as frames are added."""
        if (result := self.get()) is not None:
            self._header.hold(replace(result))

    def add(self, found: FrameResult) -> None:
        """Add a frame to the result that was last set."""
        result, log = self._with_frames, state.node(f"{self._name}Frames")
        assert result is not None
        result.frames.add(found)
        result.frame_count = max(result.frame_count, found.frame + 1)
        rows, count = stored.get_bytes(log), int(log.GetAttribute(_ROWS))
        if count == len(rows):
            self._write_log(result)
            return
        rows[count] = np.frombuffer(result.frames.row(found.frame), np.uint8)
        log.SetAttribute(_ROWS, str(count + 1))
        slicer.util.arrayFromVolumeModified(log)

    def columns(self, *names: str) -> list[np.ndarray]:
        """Fields of the frames' records, in the frames' order. Quick even for hours of video."""
        result, log = self.get(), state.node(f"{self._name}Frames")
        assert result is not None
        newest_first = stored.get_bytes(log)[: int(log.GetAttribute(_ROWS))].view(result.frames.dtype)[::-1, 0]
        _, rows = np.unique(newest_first["frame"], return_index=True)
        return [newest_first[name][rows] for name in names]

    def forget(self) -> None:
        self._with_frames = None
        self._header.forget()

    def _write_log(self, result: Result) -> None:
        count = len(result.frames)
        rows = np.zeros((count + count // 4 + 64, result.frames.dtype.itemsize), np.uint8)
        rows[:count] = result.frames.records.view(np.uint8).reshape(count, rows.shape[1])
        log = stored.set_bytes(f"{self._name}Frames", f"{self._title} frames", self.digest, rows)
        log.SetAttribute(_ROWS, str(count))


registered = KeptResult("registered", "Registration")
tracked = KeptResult("tracked", "Tracking")


def main() -> Result | None:
    """The result to export: the tracked one if there is one."""
    return tracked.get() or registered.get()


def required() -> Result:
    if (result := main()) is None or not result.frames:
        raise InputError("Register a picture, or track a video.")
    if moved := _moved_targets(result):
        raise InputError(f"The target {min(moved)} has been moved. Register or track again.")
    new, old = registered.basis, tracked.basis
    corrected = new.serial > old.serial and (new.settings, new.marks) != (old.settings, old.marks)
    if corrected and registered.get() and tracked.get():
        raise InputError("A frame has been registered anew since tracking. Track again, so that the result has it.")
    return result


def key() -> str:
    """Changes whenever `main` does."""
    kept = tracked if tracked.get() else registered
    return state.digest(asdict(kept.basis), len(result.frames)) if (result := kept.get()) else ""


def keep(result: Result, basis: Basis) -> None:
    """A result from outside the scene."""
    (tracked if result.kind == "video" else registered).set(result, basis)


def of_frame(frame: int) -> KeptResult | None:
    """The newest result that has a frame."""
    having = [kept for kept in (registered, tracked) if (result := kept.get()) and frame in result.frames]
    return max(having, key=lambda kept: kept.basis.serial, default=None)


def targets(result: Result, frame: int) -> dict[str, Target]:
    """A frame's targets, without those that the user has since moved on the CT."""
    moved = _moved_targets(result)
    return {name: target for name, target in result.frames[frame].targets.items() if name not in moved}


def _moved_targets(result: Result) -> set[str]:
    if (node := state.node("targets")) is None:
        return set()
    names = [node.GetNthControlPointLabel(index).strip() for index in coordinates.placed(node)]
    then = result.anatomy.targets
    return {
        name
        for name, point_mm in zip(names, coordinates.control_points(node), strict=True)
        if name in then and np.linalg.norm(point_mm - then[name].position_mm) > _SAME_POINT_MM
    }
