"""The tracked frames as Slicer's own nodes: a sequence of poses with its browser, and a plot of the status."""

from collections.abc import Iterator

import numpy as np
import slicer

from prereglib.io.frame_table import STATUSES
from prereglib.io.results import FrameResult, Result
from prereglib.scene import coordinates, observers, organs, results, state, tables

MOST_ITEMS = 2000
"""A longer video's sequences hold every second or third frame, and so on.

An item takes 10 kB, and the time to load a sequence grows with the square of its length: 16 s for ten minutes.
"""
_ITEMS_AT_ONCE = 20
_selected: list[int] = []
"""The item at which we left the browser."""


def update(old: Result | None, new: Result, fps: float) -> Iterator[None]:
    """Bring the sequences from one result to another, a few frames at a time."""
    before, after = _items(old) if old else {}, _items(new)
    with observers.quietly():
        sequences = _sequences(new, fps)
        if any(each.GetNumberOfDataNodes() != len(before) for each in sequences):
            before = {}
            for sequence in sequences:
                sequence.RemoveAllDataNodes()
    changed = sorted({frame for frame, _ in before.items() ^ after.items()})
    for count, frame in enumerate(changed, 1):
        if frame in after:
            add(new, new.frames[frame])
        elif old is not None:
            with observers.quietly():
                for sequence in sequences:
                    sequence.RemoveDataNodeAtValue(_index(old.frames[frame]))
        if count % _ITEMS_AT_ONCE == 0:
            yield


def restore(result: Result, fps: float) -> None:
    """Make whatever is missing: after a scene is loaded, or once a hidden result applies again."""
    if any(sequence.GetNumberOfDataNodes() != len(_items(result)) for sequence in _sequences(result, fps)):
        list(update(None, result, fps))
    if state.node("statusPlot") is None:
        plot_status()


def add(result: Result, found: FrameResult) -> None:
    item = slicer.vtkMRMLLinearTransformNode()
    with observers.quietly():
        for index, fit in enumerate(found.fits.values()):
            if found.frame % _stride(result) == 0 and (sequence := state.node(f"poseSequence{index}")) is not None:
                coordinates.set_pose(item, fit.ct_to_camera)
                item.SetName(f"Frame {found.frame}")
                sequence.SetDataNodeAtValue(item, _index(found))


def select(found: FrameResult | None) -> None:
    """Move the browser to the frame shown. It stays where it is if that frame was not tracked."""
    browser = state.node("browser")
    if browser is None:
        return
    if found is not None and (sequence := browser.GetMasterSequenceNode()) and sequence.GetNumberOfDataNodes():
        browser.SetSelectedItemNumber(max(sequence.GetItemNumberFromIndexValue(_index(found), False), 0))
    _selected[:] = [browser.GetSelectedItemNumber()]


def newly_selected_frame(result: Result) -> int | None:
    """The frame that the user has moved the browser to, if they have."""
    item, frames = state.node("browser").GetSelectedItemNumber(), list(_items(result))
    return frames[item] if [item] != _selected and 0 <= item < len(frames) else None


def is_selected_pose(index: int, pose: np.ndarray) -> bool:
    """Whether an organ's pose is the one that the browser copies to it."""
    browser, sequence = state.node("browser"), state.node(f"poseSequence{index}")
    item = -1 if browser is None or sequence is None else browser.GetSelectedItemNumber()
    if item < 0 or item >= sequence.GetNumberOfDataNodes():
        return False
    return np.array_equal(coordinates.read_pose(sequence.GetNthDataNode(item)), pose)


def clear() -> None:
    state.remove(state.node("browser"))
    state.remove(*(node for role, node in state.outputs() if role.startswith(("poseSequence", "status"))))


def plot_status() -> None:
    """Each frame's largest target radius, in a series for each status. Lost frames lie on zero."""
    frames, status, radii_mm = results.tracked.columns("frame", "status", "target_radius95_mm")
    status = status.max(axis=1)
    radius_mm = np.where(status == STATUSES.index("lost"), 0, np.nan_to_num(radii_mm).max(axis=1))
    columns: dict[str, np.ndarray] = {
        name: np.where(status == index, radius_mm, np.nan) for index, name in enumerate(STATUSES)
    }
    table = tables.set_columns("statusTable", "Tracking status", {"Frame": frames, **columns})
    tables.set_plot("statusPlot", table, "95% radius (mm)", dots=True)


def _stride(result: Result) -> int:
    return -(-result.frame_count // MOST_ITEMS)


def _items(result: Result) -> dict[int, bytes]:
    """The frames that a sequence holds, with their records."""
    frames = range(0, result.frame_count, _stride(result))
    return {frame: result.frames.row(frame) for frame in frames if frame in result.frames}


def _index(found: FrameResult) -> str:
    return f"{found.time_s:.3f}"


def _sequences(result: Result, fps: float) -> list[state.Node]:
    browser, sequences = state.output("browser", "vtkMRMLSequenceBrowserNode", "Tracking"), []
    for index, organ in enumerate(result.anatomy.organs):
        sequence = state.output(f"poseSequence{index}", "vtkMRMLSequenceNode", f"{organ} poses")
        sequence.SetName(f"{organ} poses")  # Loading a scene renames it.
        sequences.append(sequence)
        if not browser.IsSynchronizedSequenceNode(sequence, True):
            with slicer.util.NodeModify(browser):
                browser.SetPlaybackRateFps(fps / _stride(result))
                browser.AddSynchronizedSequenceNodeID(sequence.GetID())
                browser.AddProxyNode(organs.organ_nodes(organ).pose, sequence, False)
                browser.SetOverwriteProxyName(sequence, False)
    return sequences
