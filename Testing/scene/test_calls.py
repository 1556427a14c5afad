"""The console's calls as a user types them, slips included."""

import time
from dataclasses import replace

import numpy as np
import pytest
import slicer
from scene_checks import largest_gap_mm, node_names, picture, place, volume_of

from prereglib import InputError
from prereglib.geometry.mesh import Mesh
from prereglib.io.anatomy_meshes import write_mesh
from prereglib.io.markups import write_curves
from prereglib.scene import anatomy, annotations, inputs, placement, source

MISTAKES = {
    "setting 'opacty'": lambda it: it.setValue("opacty", 0.2),
    "setting 'frame'": lambda it: it.value("frame"),
    "opacity: .* less than or equal to 1": lambda it: it.setValue("opacity", 45),
    "margin_mm": lambda it: it.setValue("marginMm", -5),
    "preset": lambda it: it.setValue("preset", "published"),
    "did you mean rms_mm": lambda it: it.setValue("catalog", {"rms": 3}),
    "organ 'liver'": lambda it: it.setValue("organ", "liver"),
    "structure 'tumor'": lambda it: it.setValue("hidden", ["tumor"]),
    "hidden: .* list": lambda it: it.setValue("hidden", "tumour"),
    "role 'CT'": lambda it: it.node("CT"),
    "takes a vtkMRMLScalarVolumeNode": lambda it: it.setNode("ct", it.node("segmentation")),
    "takes a vtkMRMLMarkupsFiducialNode": lambda it: it.setNode("landmarks", "Landmarks"),
    "no frame 2.5": lambda it: it.showFrame(2.5),
    "eye 'both'": lambda it: it.pairLandmark("L1", (5, 5), "both"),
    "two pixels": lambda it: it.addLine("silhouette", [(5, 5)]),
    "out of view": lambda it: it.placeModel(np.diag([1.0, -1, -1, 1]) + np.eye(4, k=3) * 1e4),
    "function 'run'": lambda it: it.runLibrary("run"),
    "absent.mp4 does not exist": lambda it: it.openVideo("absent.mp4"),
}


def test_a_slip_is_named_and_changes_nothing(opened, registration):
    def everything():
        holder = registration.getParameterNode()
        return node_names(), [holder.GetParameter(name) for name in holder.GetParameterNames()]

    before = everything()
    for words, mistake in MISTAKES.items():
        with pytest.raises(InputError, match=words):
            mistake(registration)
        assert everything() == before
    with pytest.raises(AttributeError):
        registration.waitingFor("regster")


def test_settings_take_what_python_users_have_and_agree_with_the_cases_tables(opened, registration, tmp_path):
    given = {"seed": np.int64(3), "marginMm": np.float32(2.5), "hidden": {"tumour"}, "clickModelFolder": tmp_path}
    for name, value in given.items():
        registration.setValue(name, value)
    assert [registration.value(name) for name in given] == [3, 2.5, ["tumour"], str(tmp_path)]

    registration.setValue("tracking", {"preset": "paper", "smooth": True})
    assert registration.value("smooth")
    registration.setValue("preset", "default")
    job = inputs.gather().job
    assert (job.tracking.preset, job.tracking.smooth, job.registration.seed) == ("default", True, 3)


def test_another_scans_ct_is_pointed_out(opened, catalog):
    before, ct = catalog.notes(), catalog.node("ct")
    ct.SetOrigin(np.add(ct.GetOrigin(), 500))
    catalog.resetShape()
    assert [note[:19] for note in catalog.notes() if note not in before] == ["Only 0% of 'kidney'"]


def test_a_curve_of_any_label_can_be_traced(opened, catalog, registration):
    curve, landmarks = catalog.newCurve("hilum"), catalog.node("landmarks")
    for index in (0, 1):
        curve.AddControlPoint(landmarks.GetNthControlPointPosition(index))
    registration.addLine("hilum", [(10, 10), (90, 20)])
    assert [label for label, _ in inputs.gather().job.marks("kidney").curves] == ["hilum"]


def test_a_volume_that_is_overwritten_does_not_pass_for_the_marked_picture(registration):
    first, second = (volume_of(np.full((60, 80, 3), level, np.uint8), "Grab") for level in (10, 20))
    registration.useVolumes([first, second])
    slicer.util.arrayFromVolume(second)[:] = 30
    with pytest.raises(InputError, match="Grab holds another picture"):
        registration.showFrame(1)
    registration.useVolumes([first, second])
    registration.showFrame(1)
    assert (picture(registration) == 30).all()


def test_seeking_in_steps_shows_what_showing_does(tracked, tracking):
    tracking.showFrame(9)
    expected = picture(tracking, "right")
    tracking.showFrame(0)
    tracking.seekFrame(4)  # The slider moves on before this one has been shown.
    deadline = time.monotonic() + 20
    while not tracking.seekFrame(9):
        assert time.monotonic() < deadline
    assert tracking.frame() == 9
    np.testing.assert_array_equal(picture(tracking, "right"), expected)


def test_a_result_opens_alone_and_takes_only_its_own_video(
    tracking, command_result, command_folder, kidney_clip, liver_still
):
    with pytest.raises(InputError, match="as it now stands"):
        tracking.openResults(command_folder, liver_still.case_path)
    tracking.openResults(command_folder)
    assert largest_gap_mm(tracking.result(), command_result) == 0
    left, right = (kidney_clip.case_path.with_name(f"{eye}.mp4") for eye in ("left", "right"))
    with pytest.raises(InputError, match="swap"):
        tracking.relocateVideo(right, left)
    tracking.relocateVideo(left, right)
    assert (tracking.missingVideos(), tracking.status()) == ([], "good")


def test_a_typed_pose_a_valid_region_and_one_eye_reach_the_job(opened, registration, command_result):
    pose, region = command_result.fit(3).ct_to_camera, np.tri(384, 480, 100, bool)
    registration.showFrame(3)
    registration.placeModel(pose.round(5).tolist())
    registration.setValidRegion(region)
    registration.useOneEye()
    gathered = inputs.gather()
    np.testing.assert_allclose(placement.starts()[3]["kidney"].ct_to_camera, pose, atol=1e-4)
    np.testing.assert_equal(gathered.regions, {"left": region})
    assert (list(gathered.job.rig), {each.eye for each in annotations.read()}) == (["left"], {"left"})


def test_an_organ_is_built_from_imported_shapes(opened, catalog, tmp_path):
    surface = inputs.anatomy_job().anatomy.organs["kidney"].surface
    centred_mm = surface.vertices_mm - surface.vertices_mm.mean(axis=0)
    write_mesh(tmp_path / "rest.vtp", surface)
    for axis in range(3):
        stretched_mm = surface.vertices_mm + 0.05 * centred_mm * np.eye(3)[axis]
        write_mesh(tmp_path / f"stretch-{axis}.vtp", Mesh(stretched_mm, surface.faces))
    catalog.importCatalog("kidney", tmp_path, tmp_path / "rest.vtp")
    assert catalog.outdated()
    catalog.buildCatalog()
    assert (catalog.shapeLabels(), catalog.outdated()) == (["imported"] * 3, False)


def test_marks_do_not_pass_to_another_right_picture(registration):
    left, right, other = (volume_of(np.full((60, 80, 3), level, np.uint8)) for level in (10, 20, 30))
    registration.useVolumes(left, right)
    place(registration.marks("patches", "background", "right"), (5, 5))
    assert len(annotations.read()) == 1
    registration.useVolumes(left, other)
    assert annotations.read() == []


def test_excluded_boxes_outlive_opening_the_video_again(opened, registration):
    source.use(replace(source.required(), excluded=[[0, 0, 90, 20]]))
    registration.openVideo(*registration.videoPaths(), swapEyes=True)
    assert source.required().excluded == [[0, 0, 90, 20]]


def test_a_loaded_curve_has_the_points_that_a_case_reads(catalog, scene, tmp_path):
    points_mm = np.array([[0.0, 0, 0], [20, 10, 0], [40, 0, 5]])
    write_curves(tmp_path / "ridge.mrk.json", [points_mm])
    curve = scene.GetNodeByID(slicer.modules.markups.logic().LoadMarkups(str(tmp_path / "ridge.mrk.json")))
    catalog.setNode("ridge", curve)
    np.testing.assert_allclose(anatomy.marked_points()[2][0][1], points_mm)


def test_a_correction_is_tracked_before_it_is_exported_and_outdates_the_evaluation(
    tracked, registration, tracking, kidney_clip
):
    tracking.evaluate(kidney_clip.case_path.with_name("truth"))
    registration.showFrame(10)
    registration.bringIntoView()
    registration.register()
    assert "Track again" in tracking.waitingFor("export")
    assert tracking.evaluation() is not None
    tracking.track()
    assert (tracking.waitingFor("export"), tracking.evaluation(), tracking.node("evaluationTable")) == ("", None, None)


def test_a_network_is_trained_across_patients(opened, registration, tmp_path):
    pytest.importorskip("torch")
    surface = anatomy.models()["kidney"].surface
    for number, scale in enumerate((0.9, 1, 1.1)):
        write_mesh(tmp_path / f"{number}.vtp", Mesh(scale * surface.vertices_mm, surface.faces))
    assert registration.trainAcrossPatients(tmp_path, steps=2, contours=500) == registration.describeNetwork()
    assert registration.node("lossTable").GetNumberOfRows()


def test_a_target_that_was_moved_is_neither_shown_nor_exported_where_it_was(tracked, tracking):
    points = tracking.node("targets")
    name, position = points.GetNthControlPointLabel(0), points.GetNthControlPointPosition(0)
    points.SetNthControlPointPosition(0, np.add(position, 3))
    assert name not in tracking.targets().keys() | tracking.targets(3).keys()
    assert f"{name} has been moved" in tracking.waitingFor("export")
    points.SetNthControlPointPosition(0, position)
    assert (name in tracking.targets(), tracking.waitingFor("export")) == (True, "")
