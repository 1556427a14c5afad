"""Which frames are registered and tracked, and from where."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

import prereglib
from prereglib.fitting.fit import OrganFit
from prereglib.phantom.settings import PhantomSettings
from prereglib.phantom.write import write_phantom
from prereglib.registration.annotation import Annotation
from prereglib.tracking.settings import TrackingSettings


@pytest.fixture(scope="module")
def job(kidney_clip):
    with prereglib.load_job(kidney_clip.case_path) as loaded:
        yield loaded


@pytest.fixture(scope="module")
def plain(job):
    return tracked(job)[0]


def tracked(job, result=None, **options):
    result = result or prereglib.new_result(job)
    return result, [found.frame for found, _ in prereglib.track(job, result, **options)]


def errors_mm(result, phantom):
    """(frames, targets), NaN where lost."""
    return np.array(
        [
            [np.linalg.norm(at.position_mm - phantom.targets_mm[name][frame]) for name, at in found.targets.items()]
            for frame, found in result.frames.items()
        ]
    )


def clicks(phantom, frame, organ="kidney"):
    """Every landmark of an organ, clicked exactly in both eyes."""
    points = {name: point for name, point in phantom.landmarks_ct_mm.items() if name[0] == "LH"[organ == "liver"]}
    left_mm = phantom.locate(frame, np.array(list(points.values())), organ)
    marks = []
    for eye, camera in phantom.rig.items():
        eye_mm = left_mm @ camera.left_to_eye[:3, :3].T + camera.left_to_eye[:3, 3]
        pixels = zip(points, camera.project(eye_mm), camera.sees(eye_mm), strict=True)
        marks.append(Annotation(frame, eye, clicks_px={name: pixel for name, pixel, seen in pixels if seen}))
    return marks


def patches_only(job):
    return [Annotation(marks.frame, marks.eye, patches=marks.patches) for marks in job.annotations]


def test_a_frame_uses_no_later_frame(job, plain):
    short, order = tracked(job, frames=range(6))
    assert order == list(range(6))
    np.testing.assert_allclose(short.frames.records["target_mm"], plain.frames.records["target_mm"][:6], atol=1e-6)


def test_tracking_runs_both_ways_from_the_first_marks_and_needs_no_patches(job, kidney_clip):
    result, order = tracked(replace(job, annotations=clicks(kidney_clip, 5)))
    assert order == [*range(5, 12), *range(4, -1, -1)]
    assert [frame for frame, found in result.frames.items() if found.marked] == [5]
    assert errors_mm(result, kidney_clip).mean(axis=1).max() < 3


def test_a_correction_leaves_earlier_good_frames_as_they_were(job, plain, kidney_clip):
    result, _ = tracked(replace(job, annotations=[*job.annotations, *clicks(kidney_clip, 7)]))
    assert result.frames[7].marked
    np.testing.assert_allclose(result.frames.records["target_mm"][:7], plain.frames.records["target_mm"][:7], atol=1e-6)
    assert errors_mm(result, kidney_clip).mean(axis=1).max() < 3


def test_a_correction_mends_the_frames_on_both_sides(job, kidney_clip):
    astray = kidney_clip.ct_to_camera(0).copy()
    astray[0, 3] += 400
    starts = {0: {"kidney": OrganFit(astray, np.zeros(0), "doubtful")}}
    bad = replace(job, annotations=patches_only(job), starts=starts)
    result, _ = tracked(bad, frames=range(7))
    assert "good" not in {found.status for found in result.frames.values()}
    _, order = tracked(replace(bad, annotations=[*bad.annotations, *clicks(kidney_clip, 6)]), result)
    assert sorted(order) == list(range(1, 12))
    assert errors_mm(result, kidney_clip)[1:].mean(axis=1).max() < 3


def two_clicks(phantom, frame, shift_px=0.0):
    left = clicks(phantom, frame)[0]
    return replace(left, clicks_px={name: pixel + shift_px for name, pixel in islice(left.clicks_px.items(), 2)})


def test_two_clicks_keep_what_tracking_knew_and_its_uncertainty(job, plain, kidney_clip):
    result, _ = tracked(replace(job, annotations=[*job.annotations, two_clicks(kidney_clip, 7)]))
    assert {found.status for found in result.frames.values()} == {"good"}
    assert errors_mm(result, kidney_clip)[7:].mean() < errors_mm(plain, kidney_clip)[7:].mean() + 0.25
    radii_mm = [each.frames.records["target_radius95_mm"][7:].mean() for each in (result, plain)]
    assert radii_mm[0] == pytest.approx(radii_mm[1], rel=0.2)


def test_a_correction_that_is_marked_again_forgets_its_old_marks(job, kidney_clip):
    right, wrong = (replace(job, annotations=[*job.annotations, two_clicks(kidney_clip, 7, by)]) for by in (0, 4))
    at_once, again = tracked(right)[0], tracked(right, tracked(wrong)[0], redo=[7])[0]
    assert np.linalg.norm(again.frames.records["target_mm"] - at_once.frames.records["target_mm"], axis=2).mean() < 0.2


def test_clicks_made_in_the_other_eye_are_noted(job, kidney_clip):
    left, right = clicks(kidney_clip, 0)
    exchanged = [replace(left, eye="right"), replace(right, eye="left")]
    right_way, wrong_way = (prereglib.register(replace(job, annotations=marks)) for marks in ([left, right], exchanged))
    assert "in that eye" in " ".join(wrong_way.notes)
    assert "in that eye" not in " ".join(right_way.notes)


def test_resuming_does_only_what_is_left(job, plain):
    result = prereglib.new_result(job)
    assert len(list(islice(prereglib.track(job, result), 7))) == len(result.frames) == 7
    assert tracked(job, result)[1] == list(range(7, 12))
    assert np.linalg.norm(result.frames.records["target_mm"] - plain.frames.records["target_mm"], axis=2).max() < 0.7
    assert tracked(job, result)[1] == []


def test_smoothing_moves_targets_with_their_fits_and_happens_once(job, plain, kidney_clip):
    smoothing = replace(job, tracking=TrackingSettings(smooth=True))
    result, order = tracked(smoothing)
    assert order == 2 * list(range(12))
    assert not np.array_equal(result.frames.records["target_mm"], plain.frames.records["target_mm"])
    located_mm = result.locate(kidney_clip.targets_ct_mm["deep-1"], 6)[0]
    np.testing.assert_allclose(result.frames[6].targets["deep-1"].position_mm, located_mm, atol=1e-3)
    assert errors_mm(result, kidney_clip).mean() < errors_mm(plain, kidney_clip).mean() + 0.2
    assert tracked(smoothing, result)[1] == []


def test_live_frames_give_the_recordings_result(job, plain):
    follower = prereglib.Follower(job, prereglib.new_result(job), 0, job.images(0), 0.0)
    found = follower.step(1, job.images(1), job.recording.times_s[1])
    np.testing.assert_allclose(
        found.targets["deep-1"].position_mm, plain.frames[1].targets["deep-1"].position_mm, atol=0.05
    )


def test_without_targets_each_structures_centre_is_reported(job, kidney_clip):
    result = prereglib.register(replace(job, anatomy=replace(job.anatomy, targets={})))
    assert list(result.frames[0].targets) == ["tumour-centre", "buried-tumour-centre"]
    assert errors_mm(result, kidney_clip).max() < 4


@pytest.fixture(scope="module")
def two_organs(tmp_path_factory):
    settings = PhantomSettings("two-organs", frames=6, width=480, height=384)
    phantom = write_phantom(tmp_path_factory.mktemp("two-organs"), settings)
    with prereglib.load_job(phantom.case_path) as job:
        yield phantom, job


def test_an_organ_that_is_lost_at_anothers_correction_is_found_again(two_organs):
    phantom, job = two_organs
    result, _ = tracked(job, frames=range(4))
    lost = replace(result.frames[3].fits["kidney"], status="lost")
    result.frames.add(replace(result.frames[3], fits=result.frames[3].fits | {"kidney": lost}))
    tracked(replace(job, annotations=[*job.annotations, *clicks(phantom, 3, "liver")]), result)
    assert result.frames[5].fits["kidney"].status == "good"
    assert errors_mm(result, phantom)[5].mean() < 3


def test_an_organ_that_is_marked_later_is_tracked_back_to_the_start(two_organs):
    phantom, job = two_organs
    marks = [*patches_only(job), *clicks(phantom, 0), *clicks(phantom, 3, "liver")]
    result, _ = tracked(replace(job, annotations=marks))
    assert {fit.status for found in result.frames.values() for fit in found.fits.values()} <= {"good", "doubtful"}
    assert errors_mm(result, phantom).mean(axis=1).max() < 5
