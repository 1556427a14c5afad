import shutil

import cv2
import numpy as np
import pytest
import slicer

from prereglib.calibration.board import Board
from prereglib.io.calibration import read_calibration
from prereglib.io.network_file import read_network
from prereglib.io.pictures import write_picture
from prereglib.io.video_writer import VideoWriter
from prereglib.phantom.board import BoardRenderer, board_poses


@pytest.fixture
def registering(marked):
    marked.open("ContourRegistration")
    return marked


def picture(user, eye="left"):
    return slicer.util.arrayFromVolume(user.logic.node(eye + "Frame"))[0].copy()


def mask(user):
    from prereglib.scene import annotations

    return next(each.mask for each in annotations.read(user.logic.frame()) if each.mask is not None)


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def test_pairing_is_guided_shows_residuals_and_can_be_undone(registering, kidney_clip):
    user, clicks = registering, kidney_clip.annotations[0].clicks_px
    user.press("clearMarksButton", True)
    assert not user.find("registerButton").isEnabled()
    user.press("pairButton")
    for name in ("L1", "L2", "L3", "L4", "L5"):
        user.click_pixel(clicks[name])
    before_px = max(float(row[2].removesuffix(" px")) for row in user.rows("pairTable")[:5])
    user.click_pixel(clicks["L6"] + [0, 150])
    assert float(user.rows("pairTable")[5][2].removesuffix(" px")) > 3 * before_px
    user.press("undoButton")
    assert "click L6 in the left picture" in user.reads()

    user.select_row("pairTable", "L2")
    user.press("unpairButton")
    assert [row[0] for row in user.rows("pairTable") if row[1] == "not paired"] == ["L2", "L6", "L7"]
    user.go_to_frame(3)
    assert not user.is_placing()
    assert not user.find("pairButton").isChecked()


def test_the_model_is_brought_into_view_and_moved_by_steps(registering):
    user, logic = registering, registering.logic
    plain = picture(user)
    user.press("bringButton")
    assert "placed by hand" in user.reads()
    assert (picture(user) != plain).mean() > 0.005
    before = slicer.util.arrayFromTransformMatrix(logic.organNodes().pose)
    user.enter("stepMmBox", 4.0)
    user.press("moveAwayButton")
    moved = slicer.util.arrayFromTransformMatrix(logic.organNodes().pose) - before
    np.testing.assert_allclose(moved[:3, 3], [0, 0, 4], atol=1e-6)
    user.press("forgetButton")
    np.testing.assert_array_equal(picture(user), plain)


def test_each_eye_fills_its_view_upright_and_keeps_its_zoom_between_modules(registering):
    user = registering
    for eye in ("left", "right"):
        # The picture is 480×384, and the view 640×480.
        shown = cv2.resize(user.view(eye).picture()[:, 20:620], (480, 384), interpolation=cv2.INTER_AREA)
        assert abs(shown - picture(user, eye).astype(float)).mean() < 5
    user.view("left").node.SetFieldOfView(64, 48, 1)
    user.open("PreopIntraopSeg")
    assert user.view("left").node.GetFieldOfView()[1] == 48
    user.press("viewsButton")
    assert user.view("left").node.GetFieldOfView()[1] == pytest.approx(384)


def test_a_click_is_corrected_and_the_model_placed_by_dragging(registering, kidney_clip):
    user, logic, clicks = registering, registering.logic, kidney_clip.annotations[0].clicks_px
    user.drag_pixel(clicks["L1"], clicks["L1"] + [12, -8])
    np.testing.assert_allclose(logic.landmarkPairs()[0].pixel, clicks["L1"] + [12, -8], atol=0.5)

    user.go_to_frame(1)
    user.press("bringButton")
    before = slicer.util.arrayFromTransformMatrix(logic.organNodes().pose)
    handle_px = -slicer.util.arrayFromMarkupsControlPoints(logic.node("handle"))[0, :2]
    user.drag_pixel(handle_px, handle_px + np.array([40, 0]))
    moved_mm = (slicer.util.arrayFromTransformMatrix(logic.organNodes().pose) - before)[:3, 3]
    assert abs(moved_mm[0]) > 5
    assert abs(moved_mm[1]) < 1


def test_outlines_come_from_patches_a_curve_or_the_brush(registering, kidney_clip):
    user, truth = registering, kidney_clip.visible(0, "left", "kidney")
    user.run("forestButton")
    assert dice(mask(user), truth) > 0.8

    user.go_to_frame(1)
    user.press("outlineButton")
    for corner in ((100, 100), (199, 100), (199, 149), (100, 149)):
        user.click_pixel(corner)
    user.right_click()
    assert mask(user).sum() == 100 * 50
    user.press("lineButton")
    user.click_pixel((10, 10))
    assert user.logic.marks("line", "silhouette").GetNumberOfDefinedControlPoints() == 1

    editor = user.application.segment_editor
    user.press("paintButton")
    user.open("ContourRegistration")
    assert (editor.segmentation, editor.volume) == (user.logic.marks("mask"), user.logic.node("leftFrame"))
    user.press("editRegionButton")
    user.open("ContourRegistration")
    assert editor.segmentation is user.logic.editValidRegion()


def test_clicks_download_nothing_without_consent(registering, monkeypatch):
    monkeypatch.setattr(registering.logic, "clickModelReady", lambda: False)
    registering.press("insideButton", False)
    assert "Nothing was downloaded" in registering.errors()[0]
    assert not registering.is_placing()
    assert not registering.find("insideButton").isChecked()


def test_a_box_gives_the_organs_mask_once_the_model_folder_is_right(registering, kidney_clip, tmp_path):
    user, truth = registering, kidney_clip.visible(0, "left", "kidney")
    left, top, width, height = cv2.boundingRect(truth.astype(np.uint8))
    user.enter("clickModelPath", tmp_path / "absent")
    user.press("boxButton")
    point_lists = slicer.util.getNodesByClass("vtkMRMLMarkupsFiducialNode")
    user.click_pixel((left, top))
    user.click_pixel((left + width - 1, top + height - 1))
    user.wait()
    assert "absent" in user.errors()[0]
    assert not user.is_placing()
    assert slicer.util.getNodesByClass("vtkMRMLMarkupsFiducialNode") == point_lists

    user.enter("clickModelPath", "")
    consent = [] if user.logic.clickModelReady() else [True]
    user.press("outsideButton", *consent)
    user.click_pixel((left, top))
    user.wait()
    assert not user.errors()
    assert dice(mask(user), truth) > 0.85


def test_a_pose_network_is_trained_saved_and_loaded(registering, tmp_path):
    user = registering
    user.enter("stepsBox", 4)
    user.run("trainButton")
    [plot_view] = slicer.util.getNodesByClass("vtkMRMLPlotViewNode")
    assert plot_view.GetPlotChartNode() is user.logic.node("lossPlot")
    user.run("saveNetworkButton", tmp_path / "network")
    assert read_network(tmp_path / "network.safetensors").record.losses[-1].step == 4
    summary = user.logic.describeNetwork()
    user.logic.loadNetwork(None)
    user.run("loadNetworkButton", tmp_path / "network.safetensors")
    assert summary in user.reads()


def test_a_packed_video_is_split_swapped_and_given_a_scaled_calibration(user, kidney_clip, tmp_path):
    left, right = (kidney_clip.picture(0, eye)[::2, ::2] for eye in ("left", "right"))
    with VideoWriter(tmp_path / "packed.mp4", 30, crf=10) as writer:
        writer.write(np.hstack([right, left]))
    user.open("ContourRegistration")
    user.enter("leftPath", f'"{tmp_path / "packed.mp4"}"')
    user.enter("packingCombo", "Side by side")
    for expected in (right, left):
        user.run("openButton")
        assert abs(picture(user) - expected.astype(float)).mean() < 4
        user.press("swapEyesBox")

    user.run("loadCalibrationButton", kidney_clip.case_path.with_name("calibration.yaml"))
    user.run("scaledButton")
    assert not user.find("scaledButton").isVisible()
    assert f"240×192, focal length {kidney_clip.rig['left'].focal_px / 2:.0f} px" in user.reads()


def test_a_videos_corrections_are_applied_and_come_back_into_the_form(user, kidney_clip, tmp_path):
    for eye in ("left", "right"):
        for frame in range(3):
            write_picture(tmp_path / eye / f"{frame}.png", kidney_clip.picture(frame, eye))
    user.open("ContourRegistration")
    user.enter("sourceCombo", "Folder of video frames")
    entered = {"leftPath": tmp_path / "left", "rightPath": tmp_path / "right", "fpsBox": 12.5, "rightOffsetBox": 1}
    for name, value in entered.items():
        user.enter(name, value)
    user.run("openButton")
    user.open("PreopIntraopSeg")
    user.run("openButton")
    assert "2 frames at 12.5 a second" in user.reads()
    np.testing.assert_array_equal(picture(user, "right"), kidney_clip.picture(1, "right"))


def test_calibrating_from_a_board_recovers_the_lens(user, kidney_clip, tmp_path):
    board, camera, rng = Board(7, 5, 5.0), kidney_clip.rig["left"], np.random.default_rng(1)
    renderer = BoardRenderer(board, camera)
    for number, pose in enumerate(board_poses(board, camera, 12, rng)):
        write_picture(tmp_path / "board" / f"{number}.png", renderer.picture(pose, rng, 0.8))
    user.open("ContourRegistration")
    user.enter("boardLeftPath", tmp_path / "board")
    assert "Give the size of its squares" in user.reads()
    for name, value in (("columnsBox", 7), ("rowsBox", 5), ("squareBox", 5.0)):
        user.enter(name, value)
    user.run("calibrateButton")
    assert user.find("calibrationTable").rowCount() >= 8
    user.run("coverageButton")
    user.run("saveCalibrationButton", tmp_path / "found.yaml")
    assert read_calibration(tmp_path / "found.yaml")["left"].focal_px == pytest.approx(camera.focal_px, rel=0.02)


def test_a_scene_asks_for_its_video_once_that_has_moved(user, kidney_clip, tmp_path):
    folder = shutil.copytree(kidney_clip.case_path.parent, tmp_path / "before")
    user.open("ContourRegistration")
    user.enter("leftPath", folder / "left.mp4")
    user.enter("rightPath", folder / "right.mp4")
    user.run("openButton")
    user.go_to_frame(5)
    shown = picture(user, "right")
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))
    slicer.mrmlScene.Clear(0)
    moved = folder.rename(tmp_path / "after")

    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)
    user.settle()
    assert str(folder / "left.mp4") in user.reads()
    user.run("locateButton", moved / "left.mp4")
    assert not user.find("locateButton").isVisible()
    np.testing.assert_array_equal(picture(user, "right"), shown)


def test_a_live_volume_is_frozen_for_marking(user, kidney_clip):
    first, later = (kidney_clip.picture(frame, "left") for frame in (0, 9))
    live = slicer.util.addVolumeFromArray(first[None], np.diag([-1, -1, 1, 1]), "Scope", "vtkMRMLVectorVolumeNode")
    user.open("ContourRegistration")
    user.enter("sourceCombo", "Live volume (OpenIGTLink)")
    user.enter("leftSelector", live)
    user.run("openButton")
    slicer.util.updateVolumeFromArray(live, later[None])
    np.testing.assert_array_equal(picture(user), first)
    user.run("grabButton")
    np.testing.assert_array_equal(picture(user), later)


def test_a_still_is_registered_from_a_loaded_mask_and_its_landmarks(user, liver_still):
    folder = liver_still.case_path.parent
    user.open("ContourRegistration")
    user.run("openCaseButton", liver_still.case_path)
    user.press("clearMarksButton", True)
    user.enter("sourceCombo", "Still picture")
    user.enter("leftPath", folder / "left-0.png")
    user.run("openButton")
    assert user.logic.eyes() == ["left"]
    user.run("loadMaskButton", folder / "left-0-mask.png")
    user.press("pairButton")
    clicks = liver_still.annotations[0].clicks_px
    for name in liver_still.landmarks_ct_mm:
        user.click_pixel(clicks[name]) if name in clicks else user.press("skipButton")
    user.press("rigidBox")
    user.run("registerButton")
    assert not user.logic.result().frames[0].fits["liver"].weights.any()
    found = user.logic.targets()["liver-tumour-centre"].position_mm
    assert np.linalg.norm(found - liver_still.targets_mm["liver-tumour-centre"][0]) < 20
    user.press("residualsBox")
    assert set(clicks) <= {row[0] for row in user.rows("residualTable")}
    assert not user.find("nextButton").isVisible()


def test_a_baseline_applies_to_one_file_and_the_right_eye_can_be_left_out(registering, kidney_clip):
    user = registering
    for name, value in (("calibrationWidthBox", 480), ("calibrationHeightBox", 384), ("baselineBox", 7.5)):
        user.enter(name, value)
    user.run("loadCalibrationButton", kidney_clip.case_path.with_name("calibration.yaml"))
    assert "baseline 7.50 mm" in user.logic.describeCalibration()
    assert user.find("baselineBox").value() == 0
    user.run("oneEyeButton", True)
    assert user.logic.eyes() == ["left"]
