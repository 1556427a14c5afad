from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from prereglib.catalog.build import build_organs
from prereglib.errors import InputError
from prereglib.fitting.priors import ShapePrior
from prereglib.fitting.solver import State, solve
from prereglib.geometry.mesh import Mesh
from prereglib.geometry.pose import invert, make_pose, nudge, transform
from prereglib.io.anatomy_meshes import read_mesh
from prereglib.io.calibration import read_calibration
from prereglib.io.p2ilf import read_contours_2d, read_contours_3d
from prereglib.phantom.settings import PhantomSettings
from prereglib.phantom.truth import Phantom
from prereglib.registration.annotation import Annotation, Line
from prereglib.registration.register import register
from prereglib.registration.settings import RegistrationSettings
from prereglib.registration.sighting import Sighting
from prereglib.registration.still import OrganMarks, Still
from prereglib.registration.surface import PosedSurface
from prereglib.registration.ties import EFFORTS, find_ties, textures_of

NO_CLICKS, NO_MASK, NO_LINES = {"clicks_px": {}}, {"mask": None}, {"lines": ()}


def model_of(phantom):
    return build_organs(phantom.meshes, phantom.organs)[0][phantom.organs[0]]


@pytest.fixture(scope="module")
def liver(liver_still):
    return model_of(liver_still)


@pytest.fixture(scope="module")
def kidney(kidney_clip):
    return model_of(kidney_clip)


@pytest.fixture(scope="module")
def two_views():
    return Phantom(
        PhantomSettings(
            "liver", frames=2, width=640, height=360, stereo=False, evidence=("landmarks", "mask", "curves")
        )
    )


def marks_of(phantom):
    return OrganMarks(phantom.landmarks_ct_mm, list(phantom.curves_ct_mm.items()))


def still_of(phantom, frame=0, eyes=("left",), **changes):
    marked = [each for each in phantom.annotations if each.frame == frame and each.eye in eyes]
    return Still(
        frame, {eye: phantom.picture(frame, eye) for eye in eyes}, tuple(replace(a, **changes) for a in marked)
    )


def fit(phantom, model, still, start=None, **settings):
    return register(model, marks_of(phantom), phantom.rig, [still], RegistrationSettings(**settings), start=start)


def clicks_of(phantom):
    return dict(next(each for each in phantom.annotations if each.eye == "left").clicks_px)


def errors_mm(phantom, found, frame=0, ct_to_model=None, any_size=True):
    """The targets' errors, after checking that their radius is about large enough.

    One eye cannot tell a swollen organ from a near one, so with `any_size` the targets may slide together along their
    lines of sight. This patient's liver has swollen by 3.4%, which puts one eye's fit at the edge of its radius.
    """
    targets_mm = np.array(list(phantom.targets_ct_mm.values()))
    targets = found.model.modes.embed(targets_mm if ct_to_model is None else transform(ct_to_model, targets_mm))
    estimate, truth = found.estimates[frame], [phantom.targets_mm[name][frame] for name in phantom.targets_ct_mm]
    found_mm = estimate.locate(targets)
    assert np.linalg.norm(found_mm - truth, axis=1).mean() < 1.2 * estimate.radius95_mm(targets).mean()
    size = np.linalg.norm(truth) / np.linalg.norm(found_mm) if any_size else 1
    return np.linalg.norm(size * found_mm - truth, axis=1)


@pytest.mark.parametrize(
    ("eyes", "without", "limit_mm"),
    [
        (("left",), NO_LINES, 4),
        (("left", "right"), NO_LINES, 2.5),
        (("left",), NO_CLICKS | NO_MASK, 6),
        (("left",), NO_CLICKS | NO_LINES, 6),
    ],
    ids=["points", "stereo", "curves", "mask"],
)
def test_each_kind_of_evidence_finds_the_hidden_targets(liver_still, liver, eyes, without, limit_mm):
    found = fit(liver_still, liver, still_of(liver_still, eyes=eyes, **without))
    assert found.model is liver
    assert found.estimates[0].status != "lost"
    assert errors_mm(liver_still, found, any_size=len(eyes) == 1).mean() < limit_mm
    assert all(line.distance_px < 3 for line in found.lines)


def test_a_kidney_in_its_bed_needs_no_mask_and_its_terms_give_the_same_fit_again(kidney_clip, kidney):
    found = fit(kidney_clip, kidney, still_of(kidney_clip, eyes=("left", "right")))
    estimate = found.estimates[0]
    assert estimate.status == "good"
    assert errors_mm(kidney_clip, found, any_size=False).mean() < 2
    again = solve(
        State((estimate.ct_to_camera,), 0 * estimate.weights, estimate.pivot_mm), [*found.terms, ShapePrior()], 10
    )
    assert errors_mm(kidney_clip, replace(found, estimates=[again.estimate(0, "doubtful")])).mean() < 2


def test_stills_share_one_deformation(two_views, liver):
    stills = [still_of(two_views, frame) for frame in range(2)]
    found = register(liver, marks_of(two_views), two_views.rig, stills, RegistrationSettings())
    assert np.array_equal(found.estimates[0].weights, found.estimates[1].weights)
    assert max(errors_mm(two_views, found, frame).mean() for frame in range(2)) < 4


def test_ties_join_the_same_tissue_in_two_stills(two_views, liver):
    stills, surface = [still_of(two_views, frame) for frame in range(2)], PosedSurface(liver)
    sightings = [
        Sighting("liver", surface, OrganMarks(), two_views.rig, s, None, RegistrationSettings()) for s in stills
    ]
    poses, camera = tuple(two_views.ct_to_camera(frame) for frame in range(2)), two_views.rig["left"]
    (ties,) = find_ties(sightings, textures_of(sightings), State(poses, np.zeros(0), surface.centre_mm), EFFORTS[0])
    x, y = np.rint(ties.pixels[0]).astype(int).T
    first_mm = camera.rays(ties.pixels[0]) * two_views.depth_mm(0, "left")[y, x, None]
    truth_px = camera.project(transform(poses[1] @ invert(poses[0]), first_mm))
    assert np.median(np.linalg.norm(ties.pixels[1] - truth_px, axis=1)) < 0.5


def test_a_rigid_fit_does_not_deform_and_owns_up_to_that(liver_still, liver):
    still = still_of(liver_still, eyes=("left", "right"), **NO_LINES)
    rigid, free = (fit(liver_still, liver, still, rigid=rigid) for rigid in (True, False))
    assert not rigid.estimates[0].weights.any()
    free_mm, rigid_mm = (errors_mm(liver_still, each, any_size=False).mean() for each in (free, rigid))
    assert free_mm < rigid_mm < 10


def test_swapped_landmarks_are_named_and_left_out(liver_still, liver):
    clicks = clicks_of(liver_still)
    first, second = list(clicks)[:2]
    clicks[first], clicks[second] = clicks[second], clicks[first]
    found = fit(liver_still, liver, still_of(liver_still, clicks_px=clicks, **NO_LINES))
    assert {each.name for each in found.landmarks if not each.used} == {first, second}
    assert any(f"Landmark {first} " in note and f"near {second}" in note for note in found.notes)
    assert errors_mm(liver_still, found).mean() < 4


def test_shuffled_landmarks_alone_are_never_good(liver_still, liver):
    clicks = clicks_of(liver_still)
    shuffled = dict(zip(clicks, np.roll(list(clicks.values()), 2, axis=0), strict=True))
    found = fit(liver_still, liver, still_of(liver_still, clicks_px=shuffled, **NO_LINES, **NO_MASK))
    assert found.estimates[0].status != "good"
    assert any("mispaired" in note for note in found.notes)


def test_too_few_landmarks_are_named(liver_still, liver):
    clicks = list(clicks_of(liver_still).items())
    with pytest.raises(InputError, match=f"too few landmarks.*{clicks[0][0]}, {clicks[1][0]}"):
        fit(liver_still, liver, still_of(liver_still, clicks_px=dict(clicks[:2]), **NO_LINES, **NO_MASK))
    found = fit(liver_still, liver, still_of(liver_still, clicks_px=dict(clicks[:3]), **NO_LINES, **NO_MASK))
    assert found.estimates[0].status == "doubtful"
    assert any("too few landmarks" in note for note in found.notes)


def test_collinear_landmarks_are_named(liver_still, liver):
    line_mm = np.linspace(*list(liver_still.landmarks_ct_mm.values())[:2], 4)
    pixels = liver_still.rig["left"].project(liver_still.locate(0, line_mm))
    still = Still(0, {}, (Annotation(0, "left", clicks_px=dict(zip("ABCD", pixels, strict=True))),))
    marks = OrganMarks(dict(zip("ABCD", line_mm, strict=True)))
    with pytest.raises(InputError, match="A, B, C, D are collinear"):
        register(liver, marks, liver_still.rig, [still], RegistrationSettings())


def test_a_scrap_of_outline_has_rivals_and_is_doubtful(liver_still, liver):
    mask = liver_still.silhouette(0, "left", "liver")
    columns = np.flatnonzero(mask.any(axis=0))
    columns = columns[len(columns) // 3 : len(columns) // 2]
    scrap = Line("silhouette", np.column_stack([columns, mask[:, columns].argmax(axis=0)]).astype(float))
    found = fit(liver_still, liver, Still(0, {}, (Annotation(0, "left", "liver", lines=(scrap,)),)))
    assert found.estimates[0].status == "doubtful"
    assert found.rivals
    assert all(rival.distance_mm > 10 for rival in found.rivals)


def test_a_dragged_start_leads_to_a_view_outside_the_stated_range(liver_still, liver):
    start = nudge(liver_still.ct_to_camera(0), np.array([0.1, -0.1, 0.1, 8, -8, 15]), liver.surface.vertices_mm.mean(0))
    found = fit(liver_still, liver, still_of(liver_still, **NO_CLICKS, **NO_LINES), start, view_range_deg=0)
    assert errors_mm(liver_still, found).mean() < 6


def test_every_still_may_have_its_own_start(two_views, liver):
    poses = [two_views.ct_to_camera(frame) for frame in range(2)]
    stills = [Still(frame, {}, (), pose) for frame, pose in enumerate(poses)]
    found = register(liver, OrganMarks(), two_views.rig, stills, RegistrationSettings())
    assert np.allclose([estimate.ct_to_camera for estimate in found.estimates], poses)


def test_a_start_alone_is_kept_as_doubtful_and_one_out_of_sight_is_explained(liver_still, liver):
    pose, blank = liver_still.ct_to_camera(0), Still(0, {}, ())
    (estimate,) = fit(liver_still, liver, blank, pose).estimates
    assert estimate.status == "doubtful"
    assert np.allclose(estimate.ct_to_camera, pose)
    behind = make_pose([0, np.pi, 0], np.zeros(3)) @ pose
    with pytest.raises(InputError, match="mm behind the camera"):
        fit(liver_still, liver, blank, behind)
    found = fit(liver_still, liver, still_of(liver_still, **NO_LINES), make_pose(np.zeros(3), [2000, 0, 0]) @ pose)
    assert any("outside the picture" in note for note in found.notes)
    assert errors_mm(liver_still, found).mean() < 4


def test_curves_find_a_mesh_whose_axes_are_unknown(two_views):
    turn = make_pose([2.0, 1.0, -1.5], [300, 0, -200])
    surface = two_views.meshes["liver"]
    model = build_organs({"liver": Mesh(transform(turn, surface.vertices_mm), surface.faces)}, ["liver"])[0]["liver"]
    marks = OrganMarks({}, [(label, transform(turn, curve)) for label, curve in two_views.curves_ct_mm.items()])
    stills = [still_of(two_views, frame, **NO_MASK) for frame in range(2)]
    found = register(model, marks, two_views.rig, stills, RegistrationSettings())
    assert errors_mm(two_views, found, ct_to_model=turn).mean() < 6


def test_misaligned_eyes_fall_back_to_one_and_cast_doubt_on_its_calibration(liver_still, liver):
    still = still_of(liver_still, eyes=("left", "right"), **NO_LINES)
    still.images["right"] = np.roll(still.images["right"], 5, axis=0)
    found = fit(liver_still, liver, still)
    assert found.estimates[0].status == "doubtful"
    assert any("out of line with their calibration" in note for note in found.notes)
    assert {each.eye for each in found.landmarks} == {"left"}
    assert errors_mm(liver_still, found).mean() < 4


@pytest.mark.parametrize("factor", [0.5, 0.87, 1.06])
def test_a_wrong_baseline_is_not_believed(liver_still, liver, factor):
    right = liver_still.rig["right"]
    left_to_right = right.left_to_eye.copy()
    left_to_right[:3, 3] *= factor
    rig = liver_still.rig | {"right": replace(right, left_to_eye=left_to_right)}
    still = still_of(liver_still, eyes=("left", "right"), **NO_LINES)
    found = register(liver, marks_of(liver_still), rig, [still], RegistrationSettings())
    assert found.estimates[0].status == "doubtful"
    assert found.contradicted
    assert any("baseline" in note for note in found.notes)
    assert errors_mm(liver_still, found).mean() < 15


@pytest.mark.parametrize("zoom", [0.8, 1.2])
def test_a_calibration_at_another_zoom_is_not_believed(kidney_clip, kidney, zoom):
    scales = np.diag([zoom, zoom, 1])
    rig = {eye: replace(camera, matrix=camera.matrix @ scales) for eye, camera in kidney_clip.rig.items()}
    still = still_of(kidney_clip, eyes=("left", "right"))
    found = register(kidney, marks_of(kidney_clip), rig, [still], RegistrationSettings())
    assert found.estimates[0].status == "doubtful"
    assert any("this scope's" in note for note in found.notes)
    assert errors_mm(kidney_clip, found).mean() < 10


def test_another_patients_organ_is_not_believed_though_every_click_fits(kidney_clip, kidney):
    """The other kidney has hills and dales between the landmarks."""
    landmarks_mm, vertices_mm = np.array(list(kidney_clip.landmarks_ct_mm.values())), kidney.surface.vertices_mm
    between = np.minimum(cdist(vertices_mm, landmarks_mm).min(axis=1) / 12, 1)
    heights_mm = 5 * between * np.sin(vertices_mm[:, 2] / 7)
    other = Mesh(vertices_mm + heights_mm[:, None] * kidney.surface.vertex_normals, kidney.surface.faces)
    found = fit(kidney_clip, replace(kidney, surface=other), still_of(kidney_clip, eyes=("left", "right")))
    assert all(each.used for each in found.landmarks)
    assert found.estimates[0].status == "doubtful"
    assert any("this patient's" in note for note in found.notes)


@pytest.fixture(scope="module")
def cut_liver(liver_still):
    """The liver from a scan that misses its top 25 mm."""
    surface = liver_still.meshes["liver"]
    vertices_mm = np.minimum(surface.vertices_mm, [np.inf, np.inf, surface.vertices_mm[:, 2].max() - 25])
    return build_organs({"liver": Mesh(vertices_mm, surface.faces)}, ["liver"])[0]["liver"]


@pytest.mark.parametrize(
    ("eyes", "without", "limit_mm"),
    [(("left",), NO_LINES, 4), (("left", "right"), NO_LINES, 2.5), (("left",), NO_CLICKS | NO_LINES, 6)],
    ids=["points", "stereo", "mask"],
)
def test_the_face_where_the_scan_ends_is_no_outline(liver_still, cut_liver, eyes, without, limit_mm):
    found = fit(liver_still, cut_liver, still_of(liver_still, eyes=eyes, **without))
    assert not found.contradicted
    assert errors_mm(liver_still, found, any_size=len(eyes) == 1).mean() < limit_mm


def test_progress_can_cancel_a_search(liver_still, liver):
    def cancel(step, done, total):
        raise KeyboardInterrupt

    still = still_of(liver_still, **NO_CLICKS)
    with pytest.raises(KeyboardInterrupt):
        register(liver, marks_of(liver_still), liver_still.rig, [still], RegistrationSettings(), progress=cancel)


def test_a_real_patients_ridge_is_followed(shared):
    folder = shared / "data/p2ilf/patient2_1"
    model = build_organs({"liver": read_mesh(folder / "3d-liver-model.obj")}, ["liver"])[0]["liver"]
    curves = read_contours_3d(folder / "patient2_1_3D-contours.json", folder / "3d-liver-model.obj")
    lines = tuple(Line(*line) for line in read_contours_2d(folder / "patient2_1_2D-contours.json"))
    rig = read_calibration(folder / "acquisition-camera-metadata.json")
    still = Still(0, {}, (Annotation(0, "left", "liver", lines=lines),))
    found = register(model, OrganMarks({}, curves), rig, [still], RegistrationSettings())
    distances_px = {line.label: line.distance_px for line in found.lines}
    assert max(distances_px["ridge"], distances_px["silhouette"]) < 15
    assert found.estimates[0].status == "doubtful"
