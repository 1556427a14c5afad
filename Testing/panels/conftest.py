import re
import sys
from contextlib import suppress

import pytest
import slicer
from slicer_host import pythonqt
from slicer_host.application import Application
from slicer_host.user import User
from vtkmodules.vtkCommonCore import vtkOutputWindow, vtkStringOutputWindow

# PyTorch's CUDA build loads Triton to train, whose LLVM crashes if Mesa's, which draws the views, came first.
with suppress(ImportError):
    import triton  # noqa: F401


@pytest.fixture(scope="session")
def application(tmp_path_factory):
    return Application(tmp_path_factory.mktemp("slicer"))


@pytest.fixture
def qt(application):
    return sys.modules["qt"]


@pytest.fixture
def user(application, qt):
    """Someone at a fresh Slicer. A swallowed exception or a logged VTK warning fails the test."""
    slicer.mrmlScene.Clear(0)
    application.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)
    before, log = vtkOutputWindow.GetInstance(), vtkStringOutputWindow()
    vtkOutputWindow.SetInstance(log)
    yield User(application)
    application.close_panels()
    slicer.mrmlScene.Clear(0)
    vtkOutputWindow.SetInstance(before)
    qt.QSettings().clear()
    for recorded in (application.answers, application.questions, application.pip_calls):
        recorded.clear()
    faults = pythonqt.faults.copy()
    pythonqt.faults.clear()
    assert not faults, "\n".join(faults)
    assert not re.search(r"^(ERROR|(Generic )?Warning)", log.GetOutput(), re.MULTILINE), log.GetOutput()


@pytest.fixture(scope="session")
def marked_scene(application, kidney_clip, tmp_path_factory):
    """The phantom's case as a saved scene, which loads sooner than the case opens."""
    path, user = tmp_path_factory.mktemp("scene") / "marked.mrb", User(application)
    user.open("ShapeCatalog")
    user.run("openCaseButton", kidney_clip.case_path)
    assert slicer.mrmlScene.WriteToMRB(str(path))
    application.close_panels()
    slicer.mrmlScene.Clear(0)
    return path


@pytest.fixture
def marked(marked_scene, user):
    """A user with the phantom's catalog, video and marks."""
    assert slicer.mrmlScene.ReadFromMRB(str(marked_scene), True)
    user.open("ShapeCatalog")
    return user
