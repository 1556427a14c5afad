"""From a CT and a video to tracked targets by clicks alone, across a saved scene, against the command line."""

import csv
import shutil
import subprocess
import sys
import tomllib
from dataclasses import replace

import numpy as np
import slicer
import tomli_w

from prereglib.io.shapes import write_shapes

PATCH_PX = 16


def case_with_first_marks(phantom, folder):
    """The phantom's case, with only the marks that the user below makes. Nothing in it has passed through a scene."""
    shutil.copytree(phantom.case_path.parent, folder)
    marks = phantom.annotations[0]
    patches = sorted(
        (each for each in marks.patches if each.right - each.left == PATCH_PX), key=lambda each: each.label
    )
    marks = replace(marks, patches=tuple(patches))
    camera = phantom.rig["left"]
    write_shapes(folder / "marks.json", marks, (camera.width, camera.height), "left.png")
    case = tomllib.loads(phantom.case_path.read_text())
    case["annotations"] = [{"frame": 0, "eye": "left", "shapes": "marks.json"}]
    (folder / "case.toml").write_text(tomli_w.dumps(case))
    return case, marks


def add_data(folder, labels):
    """What Slicer's own Add Data does with the segmentation and the point lists."""
    segmentation = slicer.modules.segmentations.logic().LoadSegmentationFromFile(str(folder / "segmentation.nii.gz"))
    segments, names = segmentation.GetSegmentation(), {value: name for name, value in labels.items()}
    for segment in map(segments.GetNthSegment, range(segments.GetNumberOfSegments())):
        segment.SetName(names[segment.GetLabelValue()])
    markups = slicer.modules.markups.logic()
    points = [markups.LoadMarkups(str(folder / f"{name}.mrk.json")) for name in ("landmarks", "targets")]
    return segmentation, *map(slicer.mrmlScene.GetNodeByID, points)


def node_names():
    """Without the model and transform that each slice view keeps for itself."""
    nodes = slicer.util.getNodesByClass("vtkMRMLDisplayableNode")
    return sorted(node.GetName() for node in nodes if node.GetSaveWithScene() or not node.GetHideFromEditors())


def test_clicking_through_the_panels_agrees_with_prereg_run(user, kidney_clip, tmp_path):
    folder = tmp_path / "Fälle 肝臓 (2)"
    case, marks = case_with_first_marks(kidney_clip, folder)
    segmentation, landmarks, targets = add_data(folder, case["anatomy"]["labels"])

    user.open("ShapeCatalog")
    assert user.find("segmentationSelector").currentNode() is segmentation
    assert not user.find("buildButton").isEnabled()
    for name in case["anatomy"]["labels"]:
        user.tick("partsTable", name, 1 if name == "kidney" else 2)
    user.enter("landmarksSelector", landmarks)
    user.enter("targetsSelector", targets)
    user.run("buildButton")
    user.press("nextButton")

    assert user.application.current == "ContourRegistration"
    user.enter("leftPath", folder / "left.mp4")
    user.enter("rightPath", folder / "right.mp4")
    user.run("openButton")
    user.run("loadCalibrationButton", folder / "calibration.yaml")
    user.press("pairButton")
    for name in kidney_clip.landmarks_ct_mm:
        assert f"click {name} in the left picture" in user.reads()
        if name in marks.clicks_px:
            user.click_pixel(marks.clicks_px[name])
        else:
            user.press("skipButton")
    user.run("registerButton")
    assert not user.is_placing()
    registered = user.logic.targets(0)

    before = node_names()
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))
    user.application.close_panels()
    slicer.mrmlScene.Clear(0)
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)
    user.open("ContourRegistration")
    assert node_names() == before
    for name, target in user.logic.targets(0).items():
        np.testing.assert_array_equal(target.position_mm, registered[name].position_mm)
    user.press("nextButton")

    assert user.application.current == "PreopIntraopSeg"
    user.enter("patchSizeBox", PATCH_PX)
    user.press("patchButton")
    for patch in marks.patches:
        user.enter("patchCombo", patch.label)
        user.click_pixel(((patch.left + patch.right - 1) / 2, (patch.top + patch.bottom - 1) / 2))
    user.run("trackButton")

    command = [sys.executable, "-c", "from prereglib.cli.main import main; main()"]
    subprocess.run([*command, "run", folder / "case.toml", "-o", tmp_path / "out"], check=True)
    with (tmp_path / "out" / "targets.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == kidney_clip.frames * len(kidney_clip.targets_mm)
    found = np.array([user.logic.targets(int(row["frame"]))[row["name"]].position_mm for row in rows])
    apart_mm = np.linalg.norm(found - [[float(row[axis]) for axis in "xyz"] for row in rows], axis=1)
    assert apart_mm.max() < 0.05
    truth = [kidney_clip.targets_mm[row["name"]][int(row["frame"])] for row in rows]
    assert np.linalg.norm(found - truth, axis=1).mean() < 4
