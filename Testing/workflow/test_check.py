import json
import re
import shutil
import tomllib
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import tomli_w
from click.testing import CliRunner

from prereglib.cli.main import main
from prereglib.geometry.pose import invert, make_pose
from prereglib.io.calibration import write_calibration
from prereglib.io.markups import read_points, write_points
from prereglib.io.pictures import write_picture
from prereglib.io.recording import Recording
from prereglib.io.shapes import write_shapes
from prereglib.phantom.truth import Phantom
from prereglib.workflow.check import check_case
from prereglib.workflow.check_depth import check_stereo_depth
from prereglib.workflow.job import Job
from prereglib.workflow.load import load_job


@pytest.fixture
def folder(kidney_clip, tmp_path):
    return shutil.copytree(
        kidney_clip.case_path.parent, tmp_path / "Fälle 肝臓 (2)", ignore=shutil.ignore_patterns("truth")
    )


@pytest.fixture
def tables(folder):
    return tomllib.loads((folder / "case.toml").read_text())


def problems(folder, tables, severity="error"):
    (folder / "case.toml").write_text(tomli_w.dumps(tables))
    return [problem.message for problem in check_case(folder / "case.toml") if problem.severity == severity]


def assert_lists(messages, *expected):
    assert [sum(part in message for message in messages) for part in expected] == [1] * len(expected), messages
    assert len(messages) == len(expected), messages


def with_baseline(rig, factor):
    pose = rig["right"].left_to_eye.copy()
    pose[:3, 3] *= factor
    return rig | {"right": replace(rig["right"], left_to_eye=pose)}


def test_a_sound_case_passes(kidney_clip, liver_still):
    result = CliRunner().invoke(main, ["check", str(kidney_clip.case_path), str(liver_still.case_path)])
    assert (result.exit_code, result.output.count("ready to run"), "warning" in result.output) == (0, 2, False)
    assert re.search(r"note: kidney \(\d+\.\d mL\) has \d+ modes, and carries tumour \(", result.output)


def test_every_problem_is_listed_at_once(kidney_clip, folder, tables):
    tables["output"] = {"mask_every": 5}
    tables["anatomy"]["targets"] = "gone.mrk.json"
    landmarks = read_points(folder / "landmarks.mrk.json")
    write_points(folder / "landmarks.mrk.json", {name: point * [-1, -1, 1] for name, point in landmarks.items()})
    write_calibration(folder / "calibration.yaml", with_baseline(kidney_clip.rig, 1e-3))
    (folder / "right-0.json").write_text("{")
    tables["annotations"].append({"frame": 12, "shapes": "left-0.json"})
    assert_lists(
        problems(folder, tables),
        "did you mean masks_every",
        "gone.mrk.json does not exist",
        "is in RAS",
        "the baseline is 0.00",
        "right-0.json is not valid JSON",
        "frames are numbered 0 to 11",
    )
    result = CliRunner().invoke(main, ["check", str(folder / "case.toml")])
    assert (result.exit_code, result.stderr.count("error: ")) == (1, 6)


@pytest.mark.parametrize("section", ["anatomy", "camera", "video", "annotations"])
def test_a_broken_section_is_one_problem(folder, tables, section):
    assert_lists(problems(folder, tables | {section: 7}), section)


def test_stereo_depth_must_agree_with_the_organs_size(kidney_clip, folder, tables):
    write_calibration(folder / "calibration.yaml", with_baseline(kidney_clip.rig, 2.54))
    assert_lists(problems(folder, tables), "check the calibration's baseline")


@pytest.fixture(scope="module")
def twin_lenses(kidney_clip):
    """As on a da Vinci: principal points so far apart that the eyes converge, here on the kidney itself.

    Swapped eyes then fit the calibration, and put the kidney at its true depth too.
    """
    phantom = Phantom(kidney_clip.settings)
    left, left_to_right = replace(phantom.rig["left"], distortion=np.zeros(5)), make_pose(np.zeros(3), [-4, 0, 0])
    depth_mm = np.median(phantom.locate(0, np.array(list(phantom.landmarks_ct_mm.values())))[:, 2])
    matrix = left.matrix + np.array([[0, 0, 4 * left.focal_px / depth_mm], [0, 0, 0], [0, 0, 0]])
    phantom.rig = {"left": left, "right": replace(left, matrix=matrix, left_to_eye=left_to_right)}
    return phantom, {eye: phantom.picture(0, eye) for eye in phantom.rig}


@pytest.mark.parametrize(("marked", "clicks"), [("left", 4), ("right", 4), ("right", 7)])
def test_swapped_eyes_are_found_where_both_orders_fit_the_calibration(twin_lenses, folder, tables, marked, clicks):
    phantom, pictures = twin_lenses
    write_calibration(folder / "calibration.yaml", phantom.rig)
    for eye, picture in pictures.items():
        write_picture(folder / f"{eye}.png", picture)
    marks = next(marks for marks in phantom.annotations if marks.eye == marked)
    write_shapes(folder / "marks.json", replace(marks, clicks_px=dict([*marks.clicks_px.items()][:clicks])), (480, 384))
    del tables["video"]
    tables |= {"images": {"left": "left.png", "right": "right.png"}}
    assert problems(folder, tables | {"annotations": [{"eye": marked, "shapes": "marks.json"}]}) == []
    tables |= {"images": {"left": "right.png", "right": "left.png"}}
    mistaken = {"eye": "left" if marked == "right" else "right", "shapes": "marks.json"}
    assert_lists(problems(folder, tables | {"annotations": [mistaken]}), "inside out")


def test_three_clicks_alone_never_make_the_eyes_look_swapped(twin_lenses, folder):
    phantom, pictures = twin_lenses
    recording = Recording(lambda _: pictures, np.zeros(1), (480, 384), ("left", "right"), False, phantom.rig)
    marks = phantom.annotations[0]
    with load_job(folder / "case.toml") as job:
        for names in [*combinations(marks.clicks_px, 3)][::3]:
            three = replace(marks, clicks_px={name: marks.clicks_px[name] for name in names})
            assert check_stereo_depth(Job(job.anatomy, phantom.rig, recording, [three]), "") is None


def test_a_pose_that_puts_the_organ_behind_the_camera_is_measured(kidney_clip, folder, tables):
    pose = np.diag([-1.0, 1, -1, 1]) @ kidney_clip.ct_to_camera(0)
    tables["annotations"] = [{"frame": 0, "pose": pose.tolist()}]
    assert_lists(problems(folder, tables), "mm behind the camera")


def test_an_inverted_pose_is_recognised(kidney_clip, folder, tables):
    tables["annotations"] = [{"frame": 0, "pose": invert(kidney_clip.ct_to_camera(0)).tolist()}]
    assert_lists(problems(folder, tables), "its inverse would fit")


def test_mispaired_clicks_and_a_short_pose_log_are_warned_of(folder, tables):
    shapes = json.loads((folder / "left-0.json").read_text())
    clicks = [shape for shape in shapes["shapes"] if shape["shape_type"] == "point"]
    for click, label in zip(clicks, np.random.default_rng(1).permutation([c["label"] for c in clicks]), strict=True):
        click["label"] = label
    (folder / "left-0.json").write_text(json.dumps(shapes))
    (folder / "poses.csv").write_text("time,x,y,z,qx,qy,qz,qw\n0,90,0,0,0,0,0,1\n0.17,90,0,0,0,0,0,1")
    tables["camera"]["poses"] = "poses.csv"
    assert_lists(problems(folder, tables, "warning"), "no pose fits the clicks", "covers 50% of the video")


def test_a_case_with_nothing_to_register_is_refused(folder, tables):
    assert_lists(problems(folder, tables | {"annotations": []}), "no annotation has landmarks")
