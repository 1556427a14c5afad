import zipfile

import numpy as np
import pytest
import slicer

from prereglib.io.camera_poses import write_camera_poses


@pytest.fixture
def tracking(marked):
    marked.open("PreopIntraopSeg")
    return marked


def picture(user):
    return slicer.util.arrayFromVolume(user.logic.node("leftFrame"))[0].copy()


def test_a_tracked_video_is_reviewed_corrected_evaluated_and_exported(tracking, kidney_clip, tmp_path):
    user, logic, last = tracking, tracking.logic, kidney_clip.frames - 1
    plain = picture(user)
    user.run("previewButton")
    assert (picture(user) != plain).mean() > 0.5
    user.press("clearPreviewButton")
    np.testing.assert_array_equal(picture(user), plain)

    user.enter("lastFrameBox", 4)
    user.run("trackButton")
    assert f"5 of {kidney_clip.frames} frames" in user.reads()
    user.enter("lastFrameBox", 1000)
    user.run("trackButton")
    assert f"{kidney_clip.frames} of {kidney_clip.frames} frames" in user.reads()
    [plot_view] = slicer.util.getNodesByClass("vtkMRMLPlotViewNode")
    assert plot_view.GetPlotChartNode() is logic.node("statusPlot")
    user.go_to_frame(0)
    user.press("playButton")
    user.wait(lambda: logic.frame() == last)
    assert (user.find("playButton").text(), user.find("frameSlider").value) == ("Play", last)
    user.press("nextDoubtfulButton")
    assert "No later frame is doubtful" in user.reads()

    drawn = picture(user)
    user.tick("structureTable", "buried-tumour", 1, False)
    assert (picture(user) != drawn).any()
    user.tick("structureTable", "buried-tumour", 1)
    np.testing.assert_array_equal(picture(user), drawn)

    user.press("correctButton")
    user.press("pairButton")
    for point_mm in kidney_clip.locate(last, np.array(list(kidney_clip.landmarks_ct_mm.values()))):
        user.click_pixel(kidney_clip.rig["left"].project(point_mm[None])[0])
    user.open("PreopIntraopSeg")
    user.run("trackButton")
    assert logic.result().frames[last].marked
    assert f"Marked frames: 0, {last}." in user.reads()

    user.enter("truthPath", kidney_clip.case_path.with_name("truth"))
    user.run("evaluateButton")
    assert "tumour-centre" in [row[1] for row in user.rows("evaluationTable")]
    user.run("reportButton", tmp_path / "report.html")
    assert user.application.opened_urls[-1] == (tmp_path / "report.html").as_posix()
    assert "tumour-centre" in (tmp_path / "report.html").read_text(encoding="utf-8")
    user.press("masksExportBox")
    user.press("thisFrameBox")
    user.run("exportButton", tmp_path)
    assert {path.name for path in (tmp_path / "exports").rglob("*.png")} == {f"{logic.frame():06d}.png"}
    user.run("exportButton", tmp_path)
    assert f"Exported to {tmp_path / 'exports-2'}" in user.reads()
    user.run("saveResultsButton", tmp_path)
    assert (tmp_path / "results" / "targets.csv").is_file()
    (tmp_path / "empty").mkdir()
    user.run("saveCaseButton", tmp_path / "empty")
    assert (tmp_path / "empty" / "case.toml").is_file()
    user.run("exportSceneButton", tmp_path / "shared")
    assert zipfile.is_zipfile(tmp_path / "shared.mrb")

    tumour_mm = logic.targets(last)["tumour-centre"].position_mm
    user.run("openResultsButton", tmp_path / "results", True, False)
    np.testing.assert_allclose(logic.targets(last)["tumour-centre"].position_mm, tumour_mm, atol=1e-3)
    user.run("locateButton", *(kidney_clip.case_path.with_name(f"{eye}.mp4") for eye in ("left", "right")))
    assert not logic.missingVideos()


def test_sequences_in_the_scene_are_marked_and_tracked(tracking, kidney_clip):
    user, frames = tracking, 4
    user.open("ContourRegistration")
    user.enter("sourceCombo", "Sequence in the scene")
    for eye in ("left", "right"):
        sequence = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceNode", eye)
        volume = slicer.vtkMRMLVectorVolumeNode()
        for frame in range(frames):
            slicer.util.updateVolumeFromArray(volume, kidney_clip.picture(frame, eye)[None])
            sequence.SetDataNodeAtValue(volume, f"{frame / 30:.4f}")
        user.enter(eye + "Selector", sequence)
    user.run("openButton")
    user.press("pairButton")
    for pixel in kidney_clip.annotations[0].clicks_px.values():
        user.click_pixel(pixel)
    user.open("PreopIntraopSeg")
    user.run("trackButton")
    assert f"{frames} of {frames} frames" in user.reads()
    found_mm = user.logic.targets(frames - 1)["tumour-centre"].position_mm
    assert np.linalg.norm(found_mm - kidney_clip.targets_mm["tumour-centre"][frames - 1]) < 4


def test_closing_the_scene_during_tracking_leaves_an_empty_panel(tracking):
    tracking.press("trackButton")
    slicer.mrmlScene.Clear(0)
    tracking.wait()
    assert not tracking.logic.job.running
    assert not tracking.find("trackButton").isEnabled()
    assert not tracking.find("frameSlider").isVisible()
    assert tracking.find("demoButton").isEnabled()


def test_a_robots_log_is_loaded_with_its_offset_and_removed(user, tmp_path):
    poses = np.tile(np.eye(4), (3, 1, 1))
    poses[:, 0, 3] = 0.1, 0.2, 0.3
    write_camera_poses(tmp_path / "poses.csv", np.array([100.0, 100.1, 100.2]), poses)
    user.open("PreopIntraopSeg")
    user.enter("posesPath", tmp_path / "poses.csv")
    user.enter("offsetBox", 100.05)
    user.enter("unitCombo", "Metres")
    user.run("loadPosesButton")
    assert "3 poses, from -0.05 to 0.15 s" in user.reads()
    user.run("removePosesButton")
    assert "3 poses" not in user.reads()
