"""A result as a Slicer scene bundle (.mrb) that holds nothing of its inputs."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import slicer

from prereglib.catalog.volume import Volume
from prereglib.io.atomic import atomic_path
from prereglib.io.results import Result
from prereglib.scene import cases, lifetime, observers, watching
from prereglib.scene.headless import start_scene


def write_scene(path: str | Path, result: Result, *, ct: Volume | None = None) -> None:
    """Write the models, their transforms and the exact result. The bundle names no file, and asks for its video."""
    with _spare_scene() as scene, observers.quietly(), tempfile.TemporaryDirectory() as folder:
        cases.put_result(result)
        if ct is not None:
            with watching.editing():
                cases.put_ct(ct)
        # The bundle's inner folder takes the file's name, so it is given a plain one.
        written = Path(folder) / "scene.mrb"
        if not scene.WriteToMRB(str(written)):
            raise OSError(f"{path} could not be written; is the disk full?")
        with atomic_path(path) as temporary:
            shutil.copyfile(written, temporary)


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
        lifetime.drop_caches()
        watching.observe_nodes()
