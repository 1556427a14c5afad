import re

import pytest
import slicer
from vtkmodules.vtkCommonCore import vtkOutputWindow, vtkStringOutputWindow

from prereglib import run_case
from prereglib.scene import ContourRegistrationLogic, PreopIntraopSegLogic, ShapeCatalogLogic
from prereglib.scene.headless import start_scene


@pytest.fixture(autouse=True)
def scene(caplog):
    """An empty scene. An error logged by VTK or by one of our observers fails the test."""
    start_scene().Clear(0)
    usual, errors = vtkOutputWindow.GetInstance(), vtkStringOutputWindow()
    vtkOutputWindow.SetInstance(errors)
    yield slicer.mrmlScene
    slicer.mrmlScene.Clear(0)
    ShapeCatalogLogic().setWorkerPython(None)
    vtkOutputWindow.SetInstance(usual)
    assert not re.search("ERROR|Warning", errors.GetOutput()), errors.GetOutput()
    assert [record.message for record in caplog.get_records("call") if record.name.startswith("prereglib")] == []


@pytest.fixture
def catalog(scene):
    return ShapeCatalogLogic()


@pytest.fixture
def registration(scene):
    return ContourRegistrationLogic()


@pytest.fixture
def tracking(scene):
    return PreopIntraopSegLogic()


@pytest.fixture(scope="session")
def command_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("command")


@pytest.fixture(scope="session")
def command_result(kidney_clip, command_folder):
    """What `prereg run` makes of the kidney clip."""
    return run_case(kidney_clip.case_path, command_folder)


@pytest.fixture(scope="session")
def bundles(kidney_clip, tmp_path_factory):
    """The kidney clip's scene, saved once opened and once tracked."""
    start_scene().Clear(0)
    folder, logic = tmp_path_factory.mktemp("bundles"), PreopIntraopSegLogic()
    logic.openCase(kidney_clip.case_path)
    slicer.mrmlScene.WriteToMRB(str(folder / "opened.mrb"))
    logic.track()
    slicer.mrmlScene.WriteToMRB(str(folder / "tracked.mrb"))
    return folder


@pytest.fixture
def opened(scene, bundles):
    assert scene.ReadFromMRB(str(bundles / "opened.mrb"), True)


@pytest.fixture
def tracked(scene, bundles):
    assert scene.ReadFromMRB(str(bundles / "tracked.mrb"), True)
