"""What Slicer asks of each module."""

import ast
import re
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
import slicer
from PySide6.QtWidgets import QPushButton, QWidget
from slicer_host import pythonqt
from slicer_host.application import CHECKOUT, MODULES

WIDGET_FILES = [*(CHECKOUT / "prereglib" / "panels").glob("*.py"), *(CHECKOUT / m / f"{m}.py" for m in MODULES)]


@pytest.mark.parametrize("name", MODULES)
def test_the_self_test_passes(user, name):
    getattr(user.application.modules[name].source, name + "Test")().runTest()


@pytest.mark.parametrize("name", MODULES)
def test_in_an_empty_scene_every_disabled_button_says_what_it_waits_for(user, name):
    user.open(name)
    buttons = [user.find(each) for each in vars(user.panel.ui) if each.endswith("Button")]
    disabled = [each for each in buttons if isinstance(each, QPushButton) and each.isVisible() and not each.isEnabled()]
    assert disabled
    for button in disabled:
        assert re.search(rf"{re.escape(button.text().rstrip('…'))}.*: \w", user.reads())
        assert button.toolTip().startswith("<p>")


@pytest.mark.parametrize("name", MODULES)
def test_in_an_empty_scene_no_enabled_button_ends_in_a_traceback(user, name):
    user.open(name)
    user.application.answers.extend([""] * 100)  # Cancel every dialog.
    for each in set(vars(user.panel.ui)) - {"demoButton"}:
        if each.endswith("Button") and (button := user.find(each)).isVisible():
            button.click()
            user.wait()
    assert not [error for error in user.errors() if error.startswith("Unexpected")]


@pytest.mark.parametrize("name", MODULES)
def test_cmake_ships_every_resource(name):
    listed = set(re.findall(r"Resources/\S+", (CHECKOUT / name / "CMakeLists.txt").read_text()))
    assert listed == {path.relative_to(CHECKOUT / name).as_posix() for path in (CHECKOUT / name).glob("Resources/*/*")}


@pytest.mark.parametrize("name", MODULES)
def test_the_forms_set_only_properties_that_their_widgets_have(user, name):
    user.open(name)
    for widget in pythonqt.unwrap(user.panel.parent).findChildren(QWidget):
        invented = [each.toStdString() for each in widget.dynamicPropertyNames()]
        assert all(each.startswith("_") for each in invented), widget.objectName()


def test_only_one_file_calls_the_desktop_application():
    desktop_only = re.compile(r"slicer\.app\b|slicer\.util\.(?!getNodesByClass)|QFileDialog|QSettings|QDesktopServices")
    assert [path.name for path in WIDGET_FILES if desktop_only.search(path.read_text(encoding="utf-8"))] == [
        "desktop.py"
    ]


def test_no_label_that_code_fills_reads_its_text_as_html():
    for path in [*CHECKOUT.glob("*/Resources/UI/*.ui"), *CHECKOUT.glob("prereglib/panels/ui/*.ui")]:
        for label in ElementTree.parse(path).iterfind(".//widget[@class='QLabel']"):
            if label.find("property[@name='text']") is None:
                assert label.findtext("property[@name='textFormat']/enum") == "Qt::PlainText", label.get("name")


@pytest.mark.parametrize("name", MODULES)
def test_drag_and_drop_recognises_the_module(name):
    tree = ast.parse((CHECKOUT / name / f"{name}.py").read_text(encoding="ascii"))  # Slicer reads it in any locale.
    bases = {node.name: [base.id for base in node.bases] for node in tree.body if isinstance(node, ast.ClassDef)}
    assert bases[name] == ["ScriptedLoadableModule"]
    assert {name + "Widget", name + "Logic", name + "Test"} < set(bases)


def test_sample_data_starts_the_demo(user):
    [sample] = user.application.samples
    assert Path(sample["thumbnailFileName"]).is_file()
    sample["customDownloader"](sample)
    assert user.application.current == "ShapeCatalog"
    assert user.logic.job.action == "openDemo"
    assert user.logic.job.running


@pytest.fixture
def reader(user):
    messages = slicer.vtkMRMLMessageCollection()
    parent = SimpleNamespace(userMessages=lambda: messages)
    return user.application.modules["PreopIntraopSeg"].source.PreopIntraopSegFileReader(parent)


def test_add_data_opens_either_file_of_a_stereo_pair_as_the_pair(user, reader, kidney_clip):
    folder = kidney_clip.case_path.parent
    assert reader.canLoadFileConfidence("OP 1.MP4") > reader.canLoadFileConfidence("ct.nrrd") == 0
    assert reader.load({"fileName": str(folder / "right.mp4")})
    left, right = (
        slicer.util.arrayFromVolume(slicer.mrmlScene.GetNodeByID(each))[0] for each in reader.parent.loadedNodes
    )
    truth = kidney_clip.picture(0, "left").astype(float)
    assert abs(left - truth).mean() < abs(right - truth).mean()
    user.open("PreopIntraopSeg")
    assert user.find("leftPath").currentPath == str(folder / "left.mp4")


def test_add_data_explains_a_file_that_is_no_video(reader, tmp_path):
    (tmp_path / "notes.mp4").write_text("Not a video.")
    assert not reader.load({"fileName": str(tmp_path / "notes.mp4")})
    assert "notes.mp4" in reader.parent.userMessages().GetAllMessagesAsString()
