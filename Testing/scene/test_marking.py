"""What a user does in the views, which needs no worker."""

from dataclasses import replace

import numpy as np
import pytest
import slicer
from scene_checks import picture, place
from vtkmodules.vtkCommonCore import vtkCommand

from prereglib import InputError, load_job
from prereglib.geometry.pose import transform
from prereglib.scene import anatomy, annotations, coordinates, inputs, pictures, placement
from prereglib.scene.bundle import write_scene


def test_each_action_says_what_it_is_waiting_for(opened, catalog, registration, tracking, scene, kidney_clip, tmp_path):
    folder = kidney_clip.case_path.parent
    catalog.saveModel(tmp_path / "model.npz")
    scene.Clear(0)
    assert "segmentation" in catalog.waitingFor("buildCatalog")
    for words, step in (
        ("organ model", lambda: catalog.loadModel(tmp_path / "model.npz")),
        ("Open a video", lambda: registration.openVideo(folder / "left.mp4")),
        ("calibration", lambda: registration.loadCalibration(folder / "calibration.yaml")),
        ("Pair landmarks", lambda: registration.addLine("silhouette", [(10, 10), (90, 20)])),
    ):
        assert words in registration.waitingFor("register")
        with pytest.raises(InputError, match=words):
            registration.register()
        step()
    assert registration.waitingFor("register") == tracking.waitingFor("track") == ""
    assert "Register" in tracking.waitingFor("export")


def test_a_cases_marks_come_back_unchanged(opened, kidney_clip):
    with load_job(kidney_clip.case_path) as job:
        for ours, theirs in zip(annotations.read(), job.annotations, strict=True):
            assert (ours.frame, ours.eye, set(ours.patches)) == (theirs.frame, theirs.eye, set(theirs.patches))
            assert list(ours.clicks_px) == list(theirs.clicks_px)
            np.testing.assert_allclose(*(list(each.clicks_px.values()) for each in (ours, theirs)), rtol=1e-14)


def test_landmarks_are_paired_in_turn_with_skip_undo_and_residuals(opened, registration):
    clicks_px = {pair.name: pair.pixel for pair in registration.landmarkPairs()}
    registration.clearMarks()
    node = registration.marks("landmarks")
    place(node, clicks_px["L1"])
    registration.skipLandmark()
    assert registration.nextLandmark() == registration.node("nextLandmark").GetNthControlPointLabel(0) == "L3"
    place(node, clicks_px["L3"], (5, 5))
    registration.undoMark()
    assert [pair.residualPx for pair in registration.landmarkPairs()] == [None] * 7
    place(node, *(clicks_px[name] for name in ("L4", "L5", "L6", "L7")), np.add(clicks_px["L2"], 60))

    residuals_px = {pair.name: pair.residualPx for pair in registration.landmarkPairs()}
    assert max(residuals_px.values()) > 15
    assert registration.nextLandmark() == ""
    place(node, (1, 1))
    registration.setValue("landmark", "L2")
    place(node, clicks_px["L2"])
    assert {pair.name: pair.pixel for pair in registration.landmarkPairs()} == clicks_px
    assert max(pair.residualPx for pair in registration.landmarkPairs()) < 5


def test_marks_belong_to_their_frame_and_placing_stops_on_leaving_it(opened, registration, scene):
    node, interaction = registration.marks("outline"), scene.GetNodeByID("vtkMRMLInteractionNodeSingleton")
    scene.GetNodeByID("vtkMRMLSelectionNodeSingleton").SetActivePlaceNodeID(node.GetID())
    interaction.SetCurrentInteractionMode(interaction.Place)
    registration.showFrame(3)
    assert (node.GetDisplayVisibility(), interaction.GetCurrentInteractionMode()) == (0, interaction.ViewTransform)
    place(registration.marks("outline", eye="right"), (10, 20), (50, 20), (50, 40), (10, 40))
    assert registration.markedFrames() == [0, 3]
    (annotation,) = annotations.read(3)
    assert (annotation.eye, annotation.organ, annotation.mask.sum()) == ("right", "kidney", 41 * 21)
    assert annotation.mask[20:41, 10:51].all()


def test_a_mask_survives_the_segmentation_node_and_can_be_erased(opened, registration):
    mask = np.random.default_rng(0).random((384, 480)) > 0.5
    registration.showFrame(2)
    registration.setMask(255 * mask)
    np.testing.assert_array_equal(annotations.read(2)[0].mask, mask)
    registration.setMask(np.zeros_like(mask))
    assert registration.markedFrames() == [0]
    with pytest.raises(InputError, match="480×384"):
        registration.setMask(mask.T)


def test_marks_that_the_anatomy_no_longer_has_are_named(opened, registration):
    registration.node("landmarks").SetNthControlPointLabel(0, "apex")
    with pytest.raises(InputError, match="click on L1 in the left eye of frame 0"):
        registration.register()
    registration.node("landmarks").SetNthControlPointLabel(0, "L2")
    assert "two points named L2" in registration.waitingFor("register")


def test_the_model_is_brought_into_view_and_dragged(opened, registration, kidney_clip):
    registration.showFrame(5)
    plain = picture(registration)
    registration.bringIntoView()
    camera, model = kidney_clip.rig["left"], anatomy.models()["kidney"]

    def seen_mm(points_mm):
        return transform(placement.starts()[5]["kidney"].ct_to_camera, points_mm)

    assert camera.sees(seen_mm(model.surface.vertices_mm)).all()
    assert (registration.status(), registration.targets()) == ("doubtful", {})
    assert (picture(registration) != plain).any()
    centre_mm = placement.centre_mm(model)[None]
    registration.node("handle").SetNthControlPointPosition(0, -100, -300, 0)
    np.testing.assert_allclose(camera.project(seen_mm(centre_mm)), [[100, 300]], atol=0.01)
    before_mm = seen_mm(centre_mm)
    registration.moveModel(awayMm=20, rollDeg=30)
    np.testing.assert_allclose(seen_mm(centre_mm) - before_mm, [[0, 0, 20]], atol=1e-6)

    pose = registration.organNodes().pose
    matrix = slicer.util.arrayFromTransformMatrix(pose)
    matrix[0, 3] += 4
    slicer.util.updateTransformMatrixFromArray(pose, matrix)
    np.testing.assert_allclose(seen_mm(centre_mm) - before_mm, [[-4, 0, 20]], atol=1e-6)
    registration.forgetPlacement()
    np.testing.assert_array_equal(picture(registration), plain)
    assert registration.node("handle") is None


def test_browsing_places_nothing_and_keeps_the_exact_pose(tracked, tracking):
    browser = tracking.node("browser")
    for item in (4, 9):
        browser.SetSelectedItemNumber(item)
        browser.Modified()
        pose = coordinates.read_pose(tracking.organNodes().pose)
        np.testing.assert_allclose(pose, tracking.result().fit(item).ct_to_camera, rtol=0, atol=1e-12)
    tracking.showFrame(2)
    assert (browser.GetSelectedItemNumber(), tracking.markedFrames()) == (2, [0])


def test_an_edited_valid_region_reaches_the_job(opened, registration):
    node = registration.editValidRegion("right")
    region = pictures.read_mask(node, (480, 384))
    assert region.mean() > 0.9
    region[:50] = False
    pictures.set_mask(node, region)
    np.testing.assert_equal(inputs.gather().regions, {"right": region})
    registration.resetValidRegion()
    assert inputs.gather().regions == {}


def test_editing_a_segment_outdates_the_model_and_tells_the_panels(opened, catalog, registration):
    heard = []
    tag = catalog.getParameterNode().AddObserver(vtkCommand.ModifiedEvent, lambda *_: heard.append(catalog.outdated()))
    node = catalog.node("segmentation")
    segment_id = node.GetSegmentation().GetSegmentIdBySegmentName("tumour")
    mask = coordinates.segment_shape(node, segment_id)
    mask.values[len(mask.values) // 2] = False
    coordinates.set_segment(node, segment_id, mask)
    catalog.getParameterNode().RemoveObserver(tag)
    assert heard[-1]
    assert "Build the catalog again" in registration.waitingFor("register")


def test_deleted_outputs_are_made_again(tracked, tracking, scene):
    for node in (tracking.node("leftFrame"), tracking.organNodes().pose, tracking.organNodes().models["tumour"]):
        scene.RemoveNode(node)
    tracking.showFrame(4)
    nodes = tracking.organNodes()
    assert nodes.models["tumour"].GetParentTransformNode().GetParentTransformNode() is nodes.pose
    assert picture(tracking).shape == (384, 480, 3)


def test_a_long_results_sequence_is_bounded_and_its_doubtful_stretches_are_found(
    tracking, scene, command_result, tmp_path
):
    result, first = replace(command_result, frame_count=4500), command_result.frames[0]
    for frame in range(4500):
        status = "doubtful" if 100 <= frame < 130 else "lost" if 4001 <= frame < 4010 else "good"
        fits = {"kidney": replace(first.fits["kidney"], status=status)}
        result.frames.add(replace(first, frame=frame, time_s=frame / 30, fits=fits))
    write_scene(tmp_path / "long.mrb", result)
    scene.ReadFromMRB(str(tmp_path / "long.mrb"), True)

    browser = tracking.node("browser")
    assert browser.GetNumberOfItems() == 1500
    assert tracking.describeTracking() == "4500 of 4500 frames: 4461 good, 30 doubtful, 9 lost."
    assert [tracking.jumpToDoubtful() for _ in range(3)] == [100, 4001, None]
    assert (tracking.status(), tracking.organNodes().models["tumour"].GetDisplayVisibility()) == ("lost", 0)
    assert browser.GetSelectedItemNumber() == 4001 // 3
    browser.SetSelectedItemNumber(40)
    assert (tracking.frame(), tracking.status()) == (120, "doubtful")
    assert tracking.organNodes().models["tumour"].GetDisplayVisibility()
    assert np.isfinite(slicer.util.arrayFromTableColumn(tracking.node("statusTable"), "lost")).sum() == 9
