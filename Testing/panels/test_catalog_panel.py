import numpy as np
import pytest
import slicer
from PySide6 import QtWidgets
from slicer_host import pythonqt, widgets
from vtkmodules.vtkFiltersSources import vtkSphereSource


def add_sphere(name, x_mm=0, radius_mm=30):
    sphere = vtkSphereSource()
    sphere.SetRadius(radius_mm)
    sphere.SetCenter(x_mm, 0, 0)
    sphere.Update()
    model = slicer.modules.models.logic().AddModel(sphere.GetOutput())
    model.SetName(name)
    return model


def test_a_name_with_markup_in_it_is_listed_and_picked_as_typed(user):
    name = "<b>liver</b> & <img src=x>"
    user.open("ShapeCatalog")
    add_sphere(name)
    user.tick("partsTable", name, 1)
    assert user.logic.candidates() == [(name, "organ")]
    user.tick("partsTable", name, 2)
    assert user.rows("partsTable") == [[name, False, True]]


def test_a_segmentation_loaded_while_the_panel_is_open_is_chosen_once(user):
    user.open("ShapeCatalog")
    segmentation = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    assert user.find("segmentationSelector").currentNode() is segmentation
    user.enter("segmentationSelector", None)
    assert user.logic.node("segmentation") is None


def test_a_deleted_input_is_not_replaced_by_its_neighbour(user):
    user.open("ShapeCatalog")
    _, second = (slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode") for _ in range(2))
    user.enter("landmarksSelector", second)
    slicer.mrmlScene.RemoveNode(second)
    assert user.find("landmarksSelector").currentNode() is None
    assert user.logic.node("landmarks") is None


def test_the_place_buttons_follow_slicers_place_mode(user):
    user.open("ShapeCatalog")
    user.press("landmarksButton")
    user.click_in_scene((1, 2, 3))
    user.press("ridgeButton")
    assert not user.find("landmarksButton").isChecked()
    for x in range(3):
        user.click_in_scene((10 * x, 0, 0))
    user.right_click()
    assert not user.find("ridgeButton").isChecked()
    assert slicer.util.arrayFromMarkupsControlPoints(user.logic.node("landmarks")).tolist() == [[1, 2, 3]]
    assert [curve.GetNumberOfControlPoints() for curve in user.logic.nodes("ridge")] == [3]
    user.press("heldButton")
    user.open("ContourRegistration")
    assert not user.is_placing()


def test_shapes_and_modes_can_be_browsed_and_the_model_saved(marked, tmp_path):
    user, logic = marked, marked.logic
    user.enter("shapeSlider", 3)
    assert logic.shapeLabels()[2] in user.reads()
    sliders = user.find("modeSliders").findChildren(widgets.ctkSliderWidget)
    np.testing.assert_allclose([each.value for each in sliders], logic.weights()[:5].clip(-3, 3), atol=0.006)
    user.press("resetShapeButton")
    sliders[1].setProperty("value", 2.0)
    assert np.flatnonzero(logic.weights()).tolist() == [1]
    user.press("allModesBox")
    assert len(user.find("modeSliders").findChildren(QtWidgets.QSlider)) == logic.modeCount()
    user.run("varianceButton")

    user.enter("rmsBox", 3.0)
    assert "Build the catalog again" in user.reads()
    modes = logic.modeCount()
    user.run("saveModelButton", tmp_path / "model")
    slicer.mrmlScene.Clear(0)
    user.settle()
    assert not user.find("shapesSection").isVisible()
    user.run("loadModelButton", tmp_path / "model.npz")
    assert logic.modeCount() == modes
    assert user.find("shapesSection").isVisible()


def test_a_job_shows_progress_wherever_the_user_goes_and_can_be_cancelled(user):
    user.open("ShapeCatalog")
    user.press("demoButton")
    assert not user.find("demoButton").isEnabled()
    user.open("ContourRegistration")
    form = pythonqt.unwrap(user.panel.parent)
    [cancel] = [each for each in form.findChildren(QtWidgets.QPushButton, "cancelButton") if each.isVisible()]
    cancel.click()
    user.wait()
    assert "Cancelled." in user.reads()
    assert user.find("demoButton").isEnabled()
    assert not user.logic.organs()


def test_a_bad_case_is_explained_and_earlier_work_is_replaced_only_with_consent(marked, tmp_path):
    (tmp_path / "case.toml").write_text("[anatomy]\norgna = 'kidney'\n")
    marked.press("demoButton", False)
    assert marked.panel.jobs.job is None
    marked.press("openCaseButton", tmp_path / "case.toml", True)
    marked.wait()
    assert "orgna" in marked.errors()[0]
    assert marked.logic.modeCount()


def test_with_two_organs_the_user_chooses_which_a_tumour_follows_and_which_to_work_on(user):
    user.open("ShapeCatalog")
    assert not user.find("organCombo").isVisible()
    for name, x_mm in (("kidney", 0), ("liver", 80)):
        add_sphere(name, x_mm)
        user.tick("partsTable", name, 1)
    assert not user.find("followsSection").isVisible()
    add_sphere("tumour", 34, radius_mm=8)
    user.tick("partsTable", "tumour", 2)
    user.enter("followerCombo", "tumour")
    user.enter("followedCombo", "liver")
    user.enter("modesBox", 8)
    user.run("buildButton")
    assert list(user.logic.organNodes("liver").models) == ["liver", "tumour"]
    assert user.view("Red").pixel_at((0, 0, 0)) == pytest.approx((320, 240), abs=3)
    user.enter("organCombo", "liver")
    user.enter("shapeSlider", 1)
    assert user.logic.weights("liver").any()
    assert not user.logic.weights("kidney").any()
    user.open("PreopIntraopSeg")
    assert user.find("organCombo").currentText() == "liver"
    user.open("ShapeCatalog")
    user.tick("partsTable", "liver", 1, False)
    assert user.logic.value("follows") == {}
