import shutil
import zipfile

import numpy as np
import pytest
import slicer
from scene_checks import carried, largest_gap_mm, node_names, picture

from prereglib import InputError
from prereglib.scene import camera, state


def test_a_saved_scene_resumes_where_it_was(tracked, catalog, tracking, scene, command_result, tmp_path):
    assert largest_gap_mm(tracking.result(), command_result) < 0.05
    tracking.showFrame(7)
    tracking.setValue("marginMm", 5.0)
    names, records, shown = node_names(), tracking.result().frames.records, picture(tracking, "right")
    for _ in range(2):
        scene.WriteToMRB(str(tmp_path / "scene.mrb"))
        scene.Clear(0)
        assert (tracking.result(), tracking.source(), catalog.organs(), node_names()) == (None, "", [], [])
        scene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)
        assert (tracking.frame(), node_names(), catalog.outdated()) == (7, names, False)
        assert tracking.result().frames.records.tobytes() == records.tobytes()
        np.testing.assert_array_equal(picture(tracking, "right"), shown)
    assert not [name for name in zipfile.ZipFile(tmp_path / "scene.mrb").namelist() if "eye" in name]
    tracking.node("browser").SelectNextItem()
    assert tracking.frame() == 8


def test_loading_a_scene_into_itself_leaves_one_set_of_outputs(tracked, tracking, scene, bundles):
    roles = sorted(role for role, _ in state.outputs())
    scene.ReadFromMRB(str(bundles / "tracked.mrb"), False)
    assert sorted(role for role, _ in state.outputs()) == roles
    assert tracking.trackedFrames() == 12


def test_a_moved_video_is_asked_for_and_only_it_is_accepted(tracked, tracking, scene, kidney_clip, tmp_path):
    folder = shutil.copytree(kidney_clip.case_path.parent, tmp_path / "before")
    tracking.relocateVideo(folder / "left.mp4", folder / "right.mp4")
    shown = picture(tracking)
    scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    scene.Clear(0)
    moved = folder.rename(tmp_path / "Fälle 肝臓 (2)")
    scene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)

    assert tracking.missingVideos() == [str(folder / "left.mp4"), str(folder / "right.mp4")]
    assert "Locate the video" in tracking.waitingFor("track")
    assert tracking.status() == "good"
    assert (tracking.export(tmp_path / "out", "poses") / "poses.csv").is_file()
    with pytest.raises(InputError, match="not the video that this scene was made from"):
        tracking.relocateVideo(moved / "right.mp4", moved / "left.mp4")
    tracking.relocateVideo(moved / "left.mp4", moved / "right.mp4")
    assert (tracking.missingVideos(), tracking.waitingFor("track"), tracking.trackedFrames()) == ([], "", 12)
    np.testing.assert_array_equal(picture(tracking), shown)


def test_marks_and_results_stay_with_their_video_and_calibration(tracked, tracking, kidney_clip):
    left, right = tracking.videoPaths()
    tracking.openVideo(right, left)
    assert (tracking.markedFrames(), tracking.result(), tracking.status()) == ([], None, "")
    assert not any(node.GetDisplayVisibility() for node in tracking.nodes("marks"))
    tracking.openVideo(left, right)
    assert (tracking.markedFrames(), tracking.trackedFrames()) == ([0], 12)
    assert tracking.node("browser").GetNumberOfItems() == 12
    tracking.fitCalibration(crop=(10, 8, 460, 368))
    assert (tracking.markedFrames(), tracking.result()) == ([0], None)


def test_scenes_in_one_folder_cannot_take_each_others_hidden_files(tracked, tracking, scene):
    """Slicer 5.10 names those files after their nodes."""
    first = state.node("cameraData").GetName(), slicer.util.arrayFromVolume(state.node("cameraData")).copy()
    tracking.fitCalibration(crop=(10, 8, 460, 368))
    assert state.node("cameraData").GetName() != first[0]
    slicer.util.updateVolumeFromArray(state.node("cameraData"), first[1])
    camera.rig.forget()
    assert "Its file was replaced" in tracking.waitingFor("track")


def test_a_scene_from_a_newer_release_is_refused(tracked, tracking, scene, tmp_path, caplog):
    tracking.getParameterNode().SetAttribute("PreReg.Version", "2")
    scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    scene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)
    assert "newer PreRegExtension" in tracking.waitingFor("track")
    assert "newer PreRegExtension" in caplog.text
    caplog.clear()


def test_an_exported_scene_holds_the_result_and_names_no_input(
    tracked, tracking, scene, command_result, kidney_clip, tmp_path
):
    names, path = node_names(), tmp_path / "Erika Mustermann" / "Mustermann.mrb"
    tracking.exportScene(path)
    assert (node_names(), tracking.markedFrames()) == (names, [0])
    with zipfile.ZipFile(path) as bundle:
        content = b"".join(name.encode() + bundle.read(name) for name in bundle.namelist())
    assert not [word for word in ("Mustermann", tmp_path.name, ".mp4") if word.encode() in content]

    scene.ReadFromMRB(str(path), True)
    assert largest_gap_mm(tracking.result(), command_result) < 0.05
    assert len(tracking.missingVideos()) == 2
    tracking.relocateVideo(*(kidney_clip.case_path.with_name(f"{eye}.mp4") for eye in ("left", "right")))
    tracking.node("browser").SetSelectedItemNumber(6)
    tumour = tracking.organNodes().models["tumour"]
    vertices_mm = slicer.util.arrayFromModelPoints(tumour)[::20] * [-1, -1, 1]
    found_mm = carried(vertices_mm, tumour.GetParentTransformNode(), tracking.node("camera").GetParentTransformNode())
    np.testing.assert_allclose(found_mm, tracking.result().mesh("tumour", 6).vertices_mm[::20], atol=1e-3)
