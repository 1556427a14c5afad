"""The tracked frames as Slicer's own nodes: a sequence of poses with its browser, and a plot of the status."""

from collections.abc import Iterator

import numpy as np
import slicer

from prereglib.io.frame_table import STATUSES
from prereglib.io.results import FrameResult, Result
from prereglib.scene import coordinates, observers, organs, state, tables

_ITEMS_AT_ONCE = 20
_selected: list[int] = []
"""The item at which we left the browser."""


def update(old: Result | None, new: Result, fps: float) -> Iterator[None]:
    """Bring the sequences from one result to another, a few frames at a time."""
    with observers.quietly():
        sequences = _sequences(new, fps)
        if old is None or any(each.GetNumberOfDataNodes() != len(old.frames) for each in sequences):
            old = None
            for sequence in sequences:
                sequence.RemoveAllDataNodes()
    earlier = set(old.frames if old else ())
    stale = [f for f in new.frames if old is None or f not in earlier or old.frames.row(f) != new.frames.row(f)]
    # From the end, since a sequence is quick to change only there.
    for count, frame in enumerate([*sorted(earlier - set(new.frames), reverse=True), *stale], 1):
        if frame in new.frames:
            add(new.frames[frame])
        elif old is not None:
            with observers.quietly():
                for sequence in sequences:
                    sequence.RemoveDataNodeAtValue(_index(old.frames[frame]))
        if count % _ITEMS_AT_ONCE == 0:
            yield


def restore(result: Result, fps: float) -> None:
    """Make whatever is missing: after a scene is loaded, or once a hidden result applies again."""
    if any(sequence.GetNumberOfDataNodes() != len(result.frames) for sequence in _sequences(result, fps)):
        list(update(None, result, fps))
    if state.node("statusPlot") is None:
        plot_status(result)


def add(found: FrameResult) -> None:
    item = slicer.vtkMRMLLinearTransformNode()
    with observers.quietly():
        for index, fit in enumerate(found.fits.values()):
            if (sequence := state.node(f"poseSequence{index}")) is not None:
                coordinates.set_pose(item, fit.ct_to_camera)
                item.SetName(f"Frame {found.frame}")
                sequence.SetDataNodeAtValue(item, _index(found))


def select(found: FrameResult | None) -> None:
    """Move the browser to the frame shown. It stays where it is if that frame was not tracked."""
    browser = state.node("browser")
    if browser is None:
        return
    if found is not None and (sequence := browser.GetMasterSequenceNode()) is not None:
        browser.SetSelectedItemNumber(max(sequence.GetItemNumberFromIndexValue(_index(found)), 0))
    _selected[:] = [browser.GetSelectedItemNumber()]


def newly_selected_frame(result: Result) -> int | None:
    """The frame that the user has moved the browser to, if they have."""
    item = state.node("browser").GetSelectedItemNumber()
    return list(result.frames)[item] if [item] != _selected and 0 <= item < len(result.frames) else None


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


def plot_status(result: Result) -> None:
    """Each frame's largest target radius, in a series for each status. Lost frames lie on zero."""
    records = result.frames.records
    status = records["status"].max(axis=1)
    radius_mm = np.where(status == STATUSES.index("lost"), 0, np.nan_to_num(records["target_radius95_mm"]).max(axis=1))
    columns = {name: np.where(status == index, radius_mm, np.nan) for index, name in enumerate(STATUSES)}
    table = tables.set_columns("statusTable", "Tracking status", {"Frame": records["frame"], **columns})
    tables.set_plot("statusPlot", table, "95% radius (mm)", dots=True)


def _index(found: FrameResult) -> str:
    return f"{found.time_s:.3f}"


def _sequences(result: Result, fps: float) -> list[state.Node]:
    browser, sequences = state.output("browser", "vtkMRMLSequenceBrowserNode", "Tracking"), []
    browser.SetPlaybackRateFps(fps)
    for index, organ in enumerate(result.anatomy.organs):
        sequence = state.output(f"poseSequence{index}", "vtkMRMLSequenceNode", f"{organ} poses")
        sequence.SetName(f"{organ} poses")  # Loading a scene renames it.
        sequences.append(sequence)
        if not browser.IsSynchronizedSequenceNode(sequence, True):
            with slicer.util.NodeModify(browser):
                browser.AddSynchronizedSequenceNodeID(sequence.GetID())
                browser.AddProxyNode(organs.organ_nodes(organ).pose, sequence, False)
                browser.SetOverwriteProxyName(sequence, False)
    return sequences
