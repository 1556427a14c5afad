"""A result as a Slicer scene bundle (.mrb), written without the application."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import slicer

from prereglib.catalog.volume import Volume
from prereglib.io.atomic import atomic_path
from prereglib.io.model_file import ModelFile
from prereglib.io.results import Result
from prereglib.io.video_index import DEFAULT_FPS
from prereglib.scene import camera, cases, observers, organs, results, source, state, watching
from prereglib.scene.headless import start_scene
from prereglib.workflow.worker_inputs import Footage


def write_scene(path: str | Path, result: Result, *, ct: Volume | None = None) -> None:
    """Write the models, their transforms and the exact result. The bundle names no file, and asks for its video."""
    with _spare_scene() as scene, observers.quietly(), tempfile.TemporaryDirectory() as folder:
        cases.put_anatomy(result.anatomy, ModelFile(result.anatomy.organs, [], {}))
        if ct is not None:
            cases.put_ct(ct)
        if result.frames:
            _put_frames(result)
        watching.refresh()
        organs.plot_variance()
        # The bundle's inner folder takes the file's name, so it is given a plain one.
        written = Path(folder) / "scene.mrb"
        if not scene.WriteToMRB(str(written)):
            raise OSError(f"{path} could not be written; is the disk full?")
        with atomic_path(path) as temporary:
            shutil.copyfile(written, temporary)


def _put_frames(result: Result) -> None:
    camera.rig.set(result.rig)
    size, eyes = (result.rig["left"].width, result.rig["left"].height), list(result.rig)
    if result.kind == "video":
        steps_s = np.diff(result.frames.records["time_s"])
        fps = 1 / float(np.median(steps_s)) if len(steps_s) else DEFAULT_FPS
        names = [f"the {eye} eye's video" for eye in eyes]
        source.use_footage(Footage("video", ["exported"], result.frame_count, size, eyes, fps, names, [""] * len(eyes)))
        results.tracked.set(result, results.Basis(results.subject()))
    else:
        source.use_blank(result.frame_count, size, eyes)
        results.registered.set(result, results.Basis(results.subject()))
    state.set_value("frame", next(iter(result.frames)))


@contextmanager
def _spare_scene() -> Iterator[slicer.vtkMRMLScene]:
    """An empty scene in place of this process's own, which is left as it was."""
    own, spare = start_scene(), slicer.vtkMRMLScene()
    own.CopyRegisteredNodesToScene(spare)
    spare.AddNode(slicer.vtkMRMLSelectionNode())  # Markups ask it for their units.
    slicer.mrmlScene = spare
    try:
        yield spare
    finally:
        slicer.mrmlScene = own
        watching.drop_caches()
        watching.observe_nodes()
