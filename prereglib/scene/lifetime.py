"""Following the scene as it is loaded and closed, and as nodes come and go."""

from typing import Any

import slicer
from vtkmodules.util.misc import calldata_type
from vtkmodules.vtkCommonCore import VTK_OBJECT

from prereglib.scene import anatomy, camera, display, frames, marks, observers, picking, results, state, watching
from prereglib.scene.jobs import runner
from prereglib.scene.state import Node

_watched_scenes: list[Any] = []


def start() -> None:
    """Begin to watch the scene, unless that has been done."""
    scene = slicer.mrmlScene
    if scene in _watched_scenes:
        return
    _watched_scenes.append(scene)
    scene.AddObserver(scene.StartCloseEvent, lambda *_: forget())
    # Before the panels hear of it, so that they find the scene complete.
    scene.AddObserver(scene.EndImportEvent, lambda *_: _resume(), 1.0)
    scene.AddObserver(scene.NodeAddedEvent, _on_node_added)
    scene.AddObserver(scene.NodeRemovedEvent, _on_node_removed)
    _resume()


def forget() -> None:
    """End the worker, and let go of all that was taken from the scene."""
    runner.shutdown()
    drop_caches()


def drop_caches() -> None:
    observers.release()
    marks.history.clear()
    frames.close()
    for holder in (display, picking, anatomy, anatomy.model_file, camera.rig, camera.poses, camera.network):
        holder.forget()
    for kept in (results.registered, results.tracked):
        kept.forget()


@observers.logged
def _resume() -> None:
    """After a scene is loaded. Loaded into a scene of ours, it takes the place of the outputs that were there."""
    with state.changing(), observers.quietly():
        for role, node in state.outputs():
            if state.node(role) is not node:
                state.remove(node)
        if runner.job is not None and not all(node is None or node.GetScene() for node in runner.job.inputs):
            runner.job.stop("Another scene was loaded.")
        ours = state.nodes("marks")
        for node in slicer.mrmlScene.GetNodes():
            if marks.is_mark(node) and node not in ours:
                node.SetDisplayVisibility(False)
        watching.refresh()


@calldata_type(VTK_OBJECT)
def _on_node_added(scene: Any, event: str, node: Node) -> None:
    if node.IsA("vtkMRMLModelNode") and not (observers.is_quiet() or scene.IsBatchProcessing()):
        with state.changing():  # It is a new candidate.
            pass


@calldata_type(VTK_OBJECT)
def _on_node_removed(scene: Any, event: str, node: Node) -> None:
    observers.release(node)
    if scene.IsClosing() or scene.IsImporting() or not node.IsA("vtkMRMLStorableNode") or observers.is_quiet():
        return
    if runner.job is not None and runner.job.running and node in runner.job.inputs:
        runner.job.stop(f"{node.GetName()} was deleted, so the work has stopped.")
    with state.changing():
        if marks.is_mark(node) or (node.IsA("vtkMRMLVolumeNode") and not state.is_output(node)):
            observers.logged(watching.show)()
