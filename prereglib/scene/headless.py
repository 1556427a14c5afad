"""A scene outside the Slicer application, on the slicer-core package."""

import atexit
import shutil
import tempfile
from functools import cache
from types import SimpleNamespace

import slicer

# All of VTK, as the application has. `slicer.util` would otherwise import it in the middle of a job.
import vtk  # type: ignore[import-untyped]

_LOGICS = {
    "Colors": "vtkSlicerColorLogic",
    "Volumes": "vtkSlicerVolumesLogic",
    "Models": "vtkSlicerModelsLogic",
    "Transforms": "vtkSlicerTransformLogic",
    "Markups": "vtkSlicerMarkupsLogic",
    "Sequences": "vtkSlicerSequencesLogic",
    "Tables": "vtkSlicerTablesLogic",
    "Plots": "vtkSlicerPlotsLogic",
    "Segmentations": "vtkSlicerSegmentationsModuleLogic",
    "Cameras": "vtkSlicerCamerasModuleLogic",
    "SubjectHierarchy": "vtkSlicerSubjectHierarchyModuleLogic",
}


def start_scene() -> slicer.vtkMRMLScene:
    """Set up `slicer.mrmlScene` and the core modules' logics, unless the application or an earlier call has."""
    if getattr(slicer, "mrmlScene", None) is None:
        slicer.mrmlScene = application_logic().GetMRMLScene()
    return slicer.mrmlScene


@cache
def application_logic() -> slicer.vtkSlicerApplicationLogic:
    """The one application logic of this process, with its scene."""
    scene = slicer.vtkMRMLScene()
    application = slicer.vtkSlicerApplicationLogic()
    application.SetMRMLScene(scene)
    application.SetSliceLogics(vtk.vtkCollection())
    application.SetViewLogics(vtk.vtkCollection())

    # A bundle is unpacked in a folder of its own under the cache, which is removed after reading.
    files = slicer.vtkCacheManager()
    files.SetRemoteCacheDirectory(tempfile.mkdtemp(prefix="prereg-scene-"))
    atexit.register(shutil.rmtree, files.GetRemoteCacheDirectory(), ignore_errors=True)
    transfers = slicer.vtkDataIOManager()
    transfers.SetCacheManager(files)
    scene.SetCacheManager(files)
    scene.SetDataIOManager(transfers)

    scene.AddNode(slicer.vtkMRMLCrosshairNode())
    slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene, True)
    slicer.modules = getattr(slicer, "modules", SimpleNamespace())
    for name, class_name in _LOGICS.items():
        logic = getattr(slicer, class_name)()
        logic.SetMRMLApplicationLogic(application)
        application.SetModuleLogic(name, logic)
        # The colour logic reports that the application's colour files are absent. We use none of them.
        vtk.vtkObject.SetGlobalWarningDisplay(name != "Colors")
        logic.SetMRMLScene(scene)
        setattr(slicer.modules, name.lower(), SimpleNamespace(logic=lambda logic=logic: logic))
    return application
