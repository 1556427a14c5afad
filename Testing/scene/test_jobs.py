"""Long work in the real worker."""

import os
import sys
import time

import numpy as np
import pytest
import slicer
from scene_checks import carried, largest_error_mm, largest_gap_mm, picture, volume_of

from prereglib import InputError, PhantomSettings, run_case, write_phantom
from prereglib.geometry.pose import invert, transform
from prereglib.io.camera_poses import write_camera_poses
from prereglib.io.case import load_case, save_case
from prereglib.io.recording import open_video
from prereglib.scene import annotations
from prereglib.scene.jobs import runner
from prereglib.threads import thread_environment


def poll_until(job, condition):
    deadline = time.monotonic() + 100
    while job.poll() and not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)
    assert not job.error


def frames_of(logic):
    with open_video(*logic.videoPaths()) as video:
        return [images for _, images in video.frames()], video.times_s


def mark(registration, tracking, marked):
    for annotation in marked:
        for name, pixel in annotation.clicks_px.items():
            registration.pairLandmark(name, pixel, annotation.eye)
        for patch in annotation.patches:
            tracking.addPatch(patch.label, patch.left, patch.top, patch.right, patch.bottom, annotation.eye)


def use_sequences(registration, tracking):
    marked, (frames, times_s), sequences = annotations.read(), frames_of(tracking), []
    for eye in ("left", "right"):
        sequences.append(slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceNode", eye))
        for images, time_s in zip(frames, times_s, strict=True):
            sequences[-1].SetDataNodeAtValue(volume_of(images[eye]), str(time_s))
    tracking.useSequences(*sequences)
    mark(registration, tracking, marked)
    return sequences


def test_a_sequence_is_tracked_cancelled_saved_and_resumed(
    opened, registration, tracking, scene, command_result, kidney_clip, tmp_path
):
    use_sequences(registration, tracking)
    tracking.setWorkerPython(sys.executable, {**os.environ, **thread_environment(1)})
    assert largest_gap_mm(tracking.track(), command_result) < 0.05
    assert largest_gap_mm(run_case(tracking.saveCase(tmp_path / "case"), tmp_path / "out"), tracking.result()) < 0.05

    # On one thread the worker waits for each frame of a sequence, so it cannot run far ahead of this cancel.
    job = tracking.track(restart=True, wait=False)
    assert "cancel" in registration.waitingFor("register")
    poll_until(job, lambda: 2 <= tracking.trackedFrames() < 12)
    scene.WriteToMRB(str(tmp_path / "midway.mrb"))
    saved = tracking.trackedFrames()
    job.cancel()
    job.wait()
    assert job.cancelled
    assert saved <= tracking.trackedFrames() == tracking.node("browser").GetNumberOfItems() < 12

    tracking.setWorkerPython(None)
    scene.ReadFromMRB(str(tmp_path / "midway.mrb"), True)
    before = tracking.result().frames.records
    assert len(before) == saved
    assert tracking.track().frames.records[:saved].tobytes() == before.tobytes()
    assert tracking.node("browser").GetNumberOfItems() == 12
    assert largest_error_mm(tracking.result(), kidney_clip) < 4


def test_direction_correction_smoothing_and_preview(opened, registration, tracking, kidney_clip):
    def pair_truly(frame):
        registration.showFrame(frame)
        for eye, camera in kidney_clip.rig.items():
            for name, point_mm in kidney_clip.landmarks_ct_mm.items():
                seen_mm = transform(camera.left_to_eye, kidney_clip.locate(frame, point_mm[None]))
                registration.pairLandmark(name, camera.project(seen_mm)[0], eye)

    plain = picture(tracking)
    assert {"kidney", "background"} <= set(tracking.previewProbabilities())
    brighter = picture(tracking)[..., 1] - 0.4 * plain[..., 1]
    organ = kidney_clip.visible(0, "left", "kidney")
    assert brighter[organ].mean() > 2 * brighter[~organ].mean()
    tracking.clearPreview()
    assert (registration.outlineFromPatches() == organ).mean() > 0.9

    registration.clearMarks()
    pair_truly(5)
    assert list(tracking.track(frames=range(4, 7)).frames) == [4, 5, 6]
    assert list(tracking.track("backwards", restart=True).frames) == [0, 1, 2, 3, 4, 5]
    tracking.showFrame(5)
    first = tracking.track("forwards").frames.records
    assert len(first) == 12

    pair_truly(9)
    corrected = tracking.track()
    assert corrected.frames[9].marked
    assert corrected.frames.records[:6].tobytes() == first[:6].tobytes()
    assert (corrected.frames.records["target_mm"][9:] != first["target_mm"][9:]).all()

    tracking.setValue("smooth", True)
    assert 0 < largest_gap_mm(tracking.track(), corrected) < 1
    assert largest_error_mm(tracking.result(), kidney_clip) < 4
    assert slicer.util.arrayFromTableColumn(tracking.node("statusTable"), "Frame").tolist() == list(range(12))

    tracking.showFrame(9)
    registration.clearMarks()
    assert not tracking.track().frames[9].marked


def test_live_frames_are_dropped_and_a_loss_hides_the_overlay(opened, registration, tracking, kidney_clip):
    marked, (frames, _) = annotations.read(), frames_of(tracking)
    volumes = {eye: volume_of(pixels) for eye, pixels in frames[0].items()}
    tracking.useLiveVolumes(*volumes.values())
    mark(registration, tracking, marked)

    def deliver(*delivered):
        count = tracking.trackedFrames()
        for images in delivered:
            for eye, node in volumes.items():
                slicer.util.updateVolumeFromArray(node, images[eye][None])
        poll_until(job, lambda: tracking.trackedFrames() > count and tracking.frame() == count)

    job = tracking.track(wait=False)
    poll_until(job, lambda: tracking.trackedFrames() == 2)
    for newest in (3, 6, 9):
        deliver(*frames[newest - 2 : newest + 1])
        found_mm = tracking.targets()["tumour-centre"].position_mm
        assert np.linalg.norm(found_mm - kidney_clip.targets_mm["tumour-centre"][newest]) < 3
    assert tracking.trackedFrames() == 5

    for _ in range(20):
        deliver(dict.fromkeys(volumes, np.full((384, 480, 3), 90, np.uint8)))
    assert tracking.status() == "lost"
    assert (picture(tracking)[60:] == 90).all()
    assert not tracking.node("camera").GetDisplayVisibility()
    job.cancel()
    job.wait()
    assert tracking.describeTracking().startswith("25 of 25 frames")
    assert (tracking.frame(), tracking.status()) == (0, "good")


@pytest.mark.parametrize("how", ["close the scene", "delete an input"])
def test_no_worker_is_left_behind(opened, registration, tracking, scene, how):
    left, _ = use_sequences(registration, tracking)
    job, worker = tracking.track(wait=False), runner.worker
    if how == "close the scene":
        scene.Clear(0)
    else:
        scene.RemoveNode(left)
        assert "left was deleted" in job.error
    assert (job.poll(), worker.process.poll() is None, worker.folder.exists()) == (False, False, False)
    assert tracking.source() == ""


def test_a_bad_case_changes_nothing_and_an_unmarked_one_opens(tracked, tracking, kidney_clip, tmp_path):
    (tmp_path / "case.toml").write_text('[anatomy]\norgan = "kidney"\nmodle = "model.npz"')
    with pytest.raises(InputError, match="modle"):
        tracking.openCase(tmp_path / "case.toml")
    assert tracking.trackedFrames() == 12
    unmarked = load_case(kidney_clip.case_path).model_copy(update={"annotations": []})
    save_case(unmarked, tmp_path / "unmarked.toml")
    marked = tracking.saveCase(tmp_path / "marked")
    tracking.openCase(tmp_path / "unmarked.toml")
    assert (tracking.frameCount(), tracking.result(), tracking.nodes("marks")) == (12, None, [])
    assert "Mark one frame" in tracking.waitingFor("track")
    tracking.openCase(marked)
    tracking.setWorkerPython(str(tmp_path / "python"))
    with pytest.raises(InputError, match="could not be started"):
        tracking.track()


def test_stills_with_a_mask_curves_and_a_placement_go_both_ways(registration, liver_still, tmp_path):
    registration.openCase(liver_still.case_path)
    assert largest_gap_mm(registration.register(), run_case(liver_still.case_path, tmp_path / "first")) < 0.05
    table = registration.node("residualTable")
    assert {"ridge", "H1"} <= {table.GetCellText(row, 0) for row in range(table.GetNumberOfRows())}

    registration.bringIntoView()
    registration.moveModel(downMm=3)
    registration.editValidRegion()
    registration.setValue("rigid", True)
    assert "changed since" in registration.describeFit()
    result = registration.register()
    assert "placed by hand" not in registration.describeFrame()
    assert largest_gap_mm(result, run_case(registration.saveCase(tmp_path / "case"), tmp_path / "second")) < 0.001

    assert "mm" in registration.evaluate(liver_still.case_path.parent / "truth")
    assert "All targets" in registration.writeReport(tmp_path / "report.html").read_text(encoding="utf-8")


def test_two_organs_with_a_robots_poses_go_both_ways(registration, tracking, tmp_path):
    phantom = write_phantom(tmp_path / "in", PhantomSettings("two-organs", frames=4, width=480, height=384))
    write_camera_poses(
        tmp_path / "poses.csv", phantom.times_s + 7, [invert(phantom.stage_to_camera(f)) for f in range(4)]
    )
    tracking.openCase(phantom.case_path)
    tracking.loadCameraPoses(tmp_path / "poses.csv", offsetS=7)
    result = tracking.track()
    assert largest_gap_mm(result, run_case(tracking.saveCase(tmp_path / "case"), tmp_path / "out")) < 0.05
    assert "camera-poses.csv" in (tmp_path / "case" / "case.toml").read_text()
    for organ, model in result.anatomy.organs.items():
        points_mm, camera_frame = model.surface.vertices_mm[::50], tracking.node("camera").GetParentTransformNode()
        found_mm = carried(points_mm, tracking.organNodes(organ).deformation, camera_frame)
        np.testing.assert_allclose(found_mm, result.locate(points_mm, tracking.frame(), organ), atol=1e-3)
