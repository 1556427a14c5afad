import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from prereglib.errors import InputError
from prereglib.geometry.pose import invert, transform
from prereglib.io.anatomy_volumes import read_volume
from prereglib.io.annotations import read_annotations
from prereglib.io.camera_poses import read_camera_poses
from prereglib.io.case import load_case
from prereglib.io.labels import Names
from prereglib.io.recording import open_recording
from prereglib.phantom.anatomy import kidney, liver
from prereglib.phantom.deformation import random_deformation
from prereglib.phantom.settings import PhantomSettings
from prereglib.phantom.solid import sphere
from prereglib.phantom.truth import Phantom
from prereglib.phantom.write import write_phantom


def small(**settings):
    return PhantomSettings(**{"width": 240, "height": 192, **settings})


@given(st.integers(0, 1000), st.floats(0.5, 8))
def test_a_deformation_has_its_size_and_no_rigid_part_and_never_folds(seed, rms_mm):
    points_mm = sphere(300).vertices_mm * [90, 60, 45] + [40, -20, 300]
    field = random_deformation(points_mm, np.random.default_rng(seed), rms_mm)
    moves_mm = field(points_mm)
    assert np.sqrt(np.square(moves_mm).sum(axis=1).mean()) == pytest.approx(rms_mm)
    assert moves_mm.mean(axis=0) == pytest.approx(0, abs=1e-9)
    assert np.cross(points_mm, moves_mm).mean(axis=0) == pytest.approx(0, abs=1e-6)
    gradients = np.dstack([(field(points_mm + step) - moves_mm) / 0.01 for step in 0.01 * np.eye(3)])
    assert np.linalg.det(np.eye(3) + gradients).min() > 0.2


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("make", [kidney, liver])
def test_organs_are_closed_and_of_human_size_and_hold_their_targets(make, seed):
    organ = make(np.random.default_rng(seed))
    low_ml, high_ml = {"kidney": (110, 220), "liver": (600, 1600)}[organ.name]
    assert (organ.surface.neighbours >= 0).all()
    assert low_ml < organ.surface.volume_mm3 / 1000 < high_ml
    assert organ.solid.level(np.array(list(organ.targets_mm.values()))).max() < -3
    buried = organ.meshes["buried-tumour" if make is kidney else "liver-tumour"]
    assert organ.solid.level(buried.vertices_mm).max() < -2


def test_the_written_case_reads_back_as_what_was_rendered(kidney_clip):
    case = load_case(kidney_clip.case_path)
    with open_recording(case) as recording:
        assert len(recording) == kidney_clip.frames
        assert np.abs(recording.frame(7)["right"].astype(int) - kidney_clip.picture(7, "right")).mean() < 3
        marks = read_annotations(
            case, recording, Names(["kidney"], [*kidney_clip.landmarks_ct_mm], [*kidney_clip.meshes])
        )
    assert {patch.label for patch in marks[0].patches} == {"kidney", "tumour", "background", "tool"}
    points_mm = kidney_clip.locate(0, np.array([kidney_clip.landmarks_ct_mm[name] for name in marks[0].clicks_px]))
    camera = kidney_clip.rig["left"]
    true_px = cv2.projectPoints(points_mm, np.zeros(3), np.zeros(3), camera.matrix, camera.distortion)[0][:, 0]
    assert len(true_px) == 7
    assert np.abs(true_px - list(marks[0].clicks_px.values())).max() < 4


def test_the_label_map_holds_the_rendered_shapes(kidney_clip):
    labels = read_volume(kidney_clip.case_path.with_name("segmentation.nii.gz"))
    assert (labels.values > 0).sum() == pytest.approx(kidney_clip.meshes["kidney"].volume_mm3, rel=0.01)
    centre_mm = transform(labels.index_to_ct, np.argwhere(labels.values == 3).mean(axis=0))
    assert centre_mm == pytest.approx(kidney_clip.targets_ct_mm["buried-tumour-centre"], abs=0.4)


@pytest.mark.parametrize(("frame", "eye"), [(0, "right"), (3, "left")])
def test_the_texture_moves_as_the_true_surface_does(kidney_clip, frame, eye):
    points_mm, camera = np.array(list(kidney_clip.landmarks_ct_mm.values())), kidney_clip.rig[eye]
    start_px = kidney_clip.rig["left"].project(kidney_clip.locate(0, points_mm)).astype("f")
    true_px = camera.project(transform(camera.left_to_eye, kidney_clip.locate(frame, points_mm))).astype("f")
    greens = [picture[..., 1].astype("f") for picture in (kidney_clip.picture(0), kidney_clip.picture(frame, eye))]
    details = [(128 + 4 * (green - cv2.blur(green, (9, 9)))).clip(0, 255).astype(np.uint8) for green in greens]
    found_px = cv2.calcOpticalFlowPyrLK(
        *details, start_px, true_px + 1, maxLevel=0, flags=cv2.OPTFLOW_USE_INITIAL_FLOW
    )[0]
    assert np.median(np.linalg.norm(found_px - true_px, axis=1)) < 0.3


def test_a_still_shows_the_liver_within_its_silhouette_with_every_mark(liver_still):
    marks, whole = liver_still.annotations[0], liver_still.silhouette(0, "left", "liver")
    assert (marks.mask & ~whole).sum() <= 2
    assert marks.mask.sum() > 0.8 * whole.sum()
    assert {line.label for line in marks.lines} == {"ridge", "ligament", "silhouette"}
    assert len(marks.clicks_px) >= 5


def test_a_seed_gives_one_phantom_whatever_its_length():
    first, longer, other = (Phantom(small(seed=seed, frames=frames)) for seed, frames in [(1, 3), (1, 60), (2, 3)])
    assert longer.annotations
    assert (first.picture(2) == longer.picture(2)).all()
    assert (first.picture(2) != other.picture(2)).mean() > 0.5


def test_the_scope_swings_away_and_back():
    phantom = Phantom(small(scene="away", stereo=False))
    assert phantom.in_view[[0, 45, 89]].tolist() == [True, False, True]
    assert np.isfinite(phantom.depth_mm(45)).all()


def test_the_robot_logs_the_scope_s_motion(tmp_path):
    phantom = write_phantom(tmp_path, small(scene="away", frames=8, stereo=False))
    log = read_camera_poses(load_case(phantom.case_path))
    logged = invert(log.at(phantom.times_s[7])) @ log.at(0)
    assert logged == pytest.approx(phantom.stage_to_camera(7) @ invert(phantom.stage_to_camera(0)), abs=0.25)


def test_a_user_s_case_is_not_overwritten(tmp_path):
    (tmp_path / "case.toml").write_text("mine")
    with pytest.raises(InputError, match="new folder"):
        write_phantom(tmp_path, small(frames=1))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_tools_and_fat_hide_much_of_the_occluded_kidney():
    phantom = Phantom(small(scene="occluded"))
    assert 0.4 < phantom.visible(45, "left", "kidney").sum() / phantom.silhouette(45, "left", "kidney").sum() < 0.85


def test_two_organs_overlap_and_move_independently():
    phantom = Phantom(small(scene="two-organs"))
    assert (phantom.silhouette(0, "left", "kidney") & phantom.visible(0, "left", "liver")).sum() > 100
    kidney_mm = transform(
        invert(phantom.ct_to_camera(0, "liver")), phantom.locate(0, phantom.meshes["kidney"].vertices_mm)
    )
    assert phantom.stage.organs["liver"].solid.level(kidney_mm).min() > 0
    centre_mm = phantom.targets_ct_mm["tumour-centre"]
    in_liver_mm = [
        transform(invert(phantom.ct_to_camera(frame, "liver")) @ phantom.ct_to_camera(frame, "kidney"), centre_mm)
        for frame in (0, 45)
    ]
    assert np.linalg.norm(np.subtract(*in_liver_mm)) > 2


def test_without_deformation_the_organ_is_rigid():
    phantom = Phantom(small(deformation_mm=0))
    points_mm = phantom.meshes["kidney"].vertices_mm
    assert phantom.locate(42, points_mm) == pytest.approx(transform(phantom.ct_to_camera(42), points_mm))


@pytest.mark.parametrize("settings", [{"scene": "lung"}, {"width": 241}, {"frames": 0}, {"evidence": ()}])
def test_impossible_settings_are_refused(settings):
    with pytest.raises(InputError):
        PhantomSettings(**settings)
