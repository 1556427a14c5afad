import numpy as np
import pytest
from catalog_shapes import (
    BULGE_MM,
    BULGE_RADIUS_MM,
    CENTRE_MM,
    RADII_MM,
    ellipsoid,
    height_mm,
    label_map,
    masks,
    meshes,
    scan,
)
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from prereglib.catalog import solid
from prereglib.catalog.cleaning import clean_organs
from prereglib.catalog.fill import fill
from prereglib.catalog.repair import join, manifold, repair
from prereglib.catalog.scan_edge import find_cut_vertices
from prereglib.catalog.volume import lattice_around
from prereglib.errors import InputError
from prereglib.geometry.mesh import Mesh
from prereglib.io.anatomy_meshes import read_meshes
from prereglib.io.anatomy_segments import read_segments

ORGAN_MM3 = 4 / 3 * np.pi * RADII_MM.prod()
MIRRORED_MM = CENTRE_MM * [-1, 1, 1]


@pytest.fixture
def _coarse(monkeypatch):
    """A coarser working lattice, for tests of what is chosen rather than of how exactly."""
    monkeypatch.setattr(solid, "WORKING_VOXELS", 6e4)


coarse = pytest.mark.usefixtures("_coarse")


def clean(shapes, **options):
    (organ,), notes = clean_organs(shapes, ["kidney"], **options)
    assert (organ.surface.neighbours >= 0).all()
    return organ, " ".join(notes)


@pytest.mark.parametrize(
    ("make", "rms_mm"),
    [
        (lambda: masks(label_map(spacing_mm=(0.9, -0.9, 1.0), turn=(0.3, -0.2, 0.5))), 0.15),
        (lambda: masks(label_map(spacing_mm=(1.0, 1.0, 5.0))), 0.4),
        (meshes, 0.15),
    ],
    ids=["oblique", "thick slices", "meshes"],
)
def test_the_surface_is_the_unshrunk_union_of_organ_and_bulging_tumour(make, rms_mm):
    shapes = make()
    organ, _ = clean(shapes)
    surface = organ.surface
    centres_mm = surface.vertices_mm[surface.faces].mean(axis=1)
    errors_mm = np.minimum(height_mm(centres_mm), height_mm(centres_mm, BULGE_MM, BULGE_RADIUS_MM))
    assert abs(errors_mm.mean()) < 0.1
    assert errors_mm.std() < rms_mm
    assert len(surface.faces) < 6100
    assert not len(organ.cut_vertices)
    buried = shapes["buried"]
    buried_mm3 = buried.volume_mm3 if isinstance(buried, Mesh) else buried.values.sum() * buried.voxel_mm3
    assert organ.structures["buried"].volume_mm3 == pytest.approx(buried_mm3, rel=0.03)
    assert organ.exposure_mm.keys() == {"tumour"}
    exposure_mm, outside_mm = organ.exposure_mm["tumour"], height_mm(surface.vertices_mm, BULGE_MM, BULGE_RADIUS_MM)
    assert (exposure_mm[height_mm(surface.vertices_mm) > 2.5] > 0).all()
    # The organ meets the tumour about squarely, so distance from the tumour is distance from the rim.
    near = (outside_mm > 2) & (outside_mm < 10)
    assert np.abs(exposure_mm[near] + outside_mm[near]).mean() < 0.4 + 2 * rms_mm


@given(st.integers(0, 1000), st.floats(0, 1), st.integers(0, 6))
def test_a_shuffled_soup_with_holes_and_inward_faces_is_repaired(seed, inward_share, holes):
    rng, whole = np.random.default_rng(seed), ellipsoid(count=300)
    faces = rng.permutation(whole.faces)[holes:]
    faces = np.where(rng.random((len(faces), 1)) < inward_share, faces[:, ::-1], faces)
    faces = np.vstack([faces, faces[:5]])
    mended = manifold(Mesh(whole.vertices_mm[faces].reshape(-1, 3), np.arange(faces.size).reshape(-1, 3)))
    assert (mended.neighbours >= 0).all()
    assert mended.volume_mm3 == pytest.approx(whole.volume_mm3, rel=1e-3)


def test_a_double_sided_surface_is_one_shell():
    whole = ellipsoid(count=300)
    (shell,), _ = repair(Mesh(whole.vertices_mm, np.vstack([whole.faces, whole.faces[:, ::-1]])))
    assert shell.volume_mm3 == pytest.approx(whole.volume_mm3)


@given(st.floats(2, 6), st.floats(0, 1))
def test_a_filled_mesh_has_its_volume(spacing_mm, shift_mm):
    mesh = ellipsoid(count=300)
    lattice = lattice_around(mesh.vertices_mm + shift_mm, spacing_mm, 2)
    assert fill(mesh, lattice).sum() * lattice.voxel_mm3 == pytest.approx(mesh.volume_mm3, rel=0.02)


@coarse
def test_a_sound_mesh_is_kept_to_a_micrometre_and_an_open_one_is_closed():
    whole = ellipsoid()
    organ, notes = clean({"kidney": whole})
    assert not notes
    assert np.abs(height_mm(organ.surface.vertices_mm)).max() < 1e-3
    open_faces = whole.faces[whole.vertices_mm[whole.faces, 2].max(axis=1) < CENTRE_MM[2] + 45]
    organ, notes = clean({"kidney": Mesh(whole.vertices_mm, open_faces[:, ::-1])})
    assert organ.surface.volume_mm3 == pytest.approx(ORGAN_MM3, rel=0.03)
    assert "closed 1 hole" in notes
    assert "inward" in notes


@coarse
def test_cavities_specks_and_a_vessels_channel_are_cleaned_on_a_copy_and_reported():
    volume, points_mm = scan()
    vessel = np.linalg.norm((points_mm - CENTRE_MM)[..., 1:], axis=-1) < 4
    mask = (height_mm(points_mm) < 0) & ~vessel & (height_mm(points_mm, CENTRE_MM + np.array([0, 0, 25]), 7.0) > 0)
    mask[2:5, 2:5, 2:5] = True
    before = mask.copy()
    organ, notes = clean({"kidney": volume.holding(mask), "renal vein": volume.holding(vessel)})
    assert (mask == before).all()
    assert organ.surface.volume_mm3 == pytest.approx(ORGAN_MM3, rel=0.015)
    assert -5 < height_mm(organ.surface.vertices_mm).min() < height_mm(organ.surface.vertices_mm).max() < 1
    assert "removed 1 detached speck(s), 0.03 mL" in notes
    assert "mL of cavities and channels" in notes
    assert np.ptp(organ.structures["renal vein"].vertices_mm[:, 0]) > 100


@coarse
def test_specks_and_distant_parts_of_a_tumours_label_are_dropped_but_a_second_lesion_stays():
    lesion, speck, distant = (ellipsoid(CENTRE_MM + np.array([0, 0, z]), r, 50) for z, r in ((20, 3), (5, 1), (150, 6)))
    organ, notes = clean({"kidney": ellipsoid(), "tumour": join([meshes()["buried"], lesion, speck, distant])})
    assert organ.structures["tumour"].volume_mm3 == pytest.approx(
        meshes()["buried"].volume_mm3 + lesion.volume_mm3, rel=1e-3
    )
    assert "removed 2 speck" in notes


@coarse
@pytest.mark.parametrize("slice_mm", [1, 5])
def test_an_organ_cut_by_the_scans_edge_is_closed_and_marked_at_both_ends(slice_mm):
    volume, points_mm = scan((1, 1, slice_mm), size_mm=(80, 70, 60), centre_mm=CENTRE_MM + np.array([0, 0, 5]))
    mask = height_mm(points_mm) < 0
    organ, notes = clean({"kidney": volume.holding(mask)})
    assert organ.surface.volume_mm3 == pytest.approx(mask.sum() * slice_mm, rel=0.02)
    assert "flat face" in notes
    is_cut = np.isin(np.arange(len(organ.surface.vertices_mm)), organ.cut_vertices)
    assert is_cut[height_mm(organ.surface.vertices_mm) < -3].all()
    from_ends_mm = np.abs(organ.surface.vertices_mm[:, 2, None] - volume.corners_mm[:2, 2]).min(axis=1)
    assert from_ends_mm[is_cut].max() < 7


@given(missing_mm=st.floats(8, 50), turn=st.tuples(*[st.floats(-2, 2)] * 3), open_end=st.booleans())
def test_a_mesh_that_was_cut_is_marked_in_any_direction(missing_mm, turn, open_end):
    whole, end_mm = ellipsoid(np.zeros(3), count=600), RADII_MM[2] - missing_mm
    vertices_mm = np.minimum(whole.vertices_mm, [np.inf, np.inf, end_mm])
    faces = whole.faces[(vertices_mm[whole.faces, 2] < end_mm).any(axis=1)] if open_end else whole.faces
    rotation = Rotation.from_rotvec(turn)
    surface = manifold(Mesh(rotation.apply(vertices_mm), faces))
    depths_mm = end_mm - rotation.inv().apply(surface.vertices_mm)[:, 2]
    cut = find_cut_vertices(surface)
    assert set(np.flatnonzero(depths_mm < 1)) <= set(cut)
    assert depths_mm[cut].max() < 6


@coarse
def test_cuts_are_found_in_real_scans_and_seldom_in_whole_livers(shared):
    scanned = read_segments(shared / "data/anatomy/totalsegmentator/example_seg.nii.gz", {"kidney": "kidney_left"})
    organ, _ = clean(scanned)
    assert np.ptp(organ.surface.vertices_mm[organ.cut_vertices], axis=0) == pytest.approx([53, 57, 4], abs=5)
    livers = read_meshes(sorted(shared.glob("data/liver-cohort/*.obj"))[:15])
    assert not any(len(find_cut_vertices(manifold(liver))) for liver in livers)


@coarse
@pytest.mark.parametrize("decimals", [3, 6])
def test_binary_meshes_saved_again_as_text_give_the_very_same_surfaces(decimals):
    exact = meshes() | {"kidney": ellipsoid(count=4000)}
    shapes = {name: Mesh(np.float32(mesh.vertices_mm).astype(float), mesh.faces) for name, mesh in exact.items()}
    rounded = {name: Mesh(mesh.vertices_mm.round(decimals), mesh.faces) for name, mesh in shapes.items()}
    before, after = clean(shapes)[0].meshes, clean(rounded)[0].meshes
    for name in shapes:
        assert np.array_equal(before[name].vertices_mm, after[name].vertices_mm)
        assert np.array_equal(before[name].faces, after[name].faces)


@pytest.mark.parametrize("name", ["case_00033.nii.gz", "case_00101.nii.gz"])
def test_exchanged_labels_of_real_kidneys_are_refused(shared, name):
    with pytest.raises(InputError, match="exchanged"):
        clean(read_segments(shared / "data/anatomy/kits" / name, {"kidney": 2, "tumour": 1}))


@coarse
def test_a_round_tumour_may_outgrow_its_kidney_and_a_neighbouring_organ_is_no_tumour():
    large = ellipsoid(CENTRE_MM + np.array([55, 0, 0]), 40.0)
    for name, tumours in (("tumour", ("tumour",)), ("spleen", ())):
        assert clean({"kidney": ellipsoid(), name: large})[0].tumours == tumours


def test_an_organ_that_bears_a_tumours_name_is_refused_on_the_real_organ():
    with pytest.raises(InputError, match="exchanged"):
        clean_organs(meshes(), ["tumour"])


@coarse
def test_a_tumour_that_only_abuts_its_organ_joins_it_but_a_gallbladder_does_not():
    lump = ellipsoid(CENTRE_MM + np.array([42.3, 0, 0]), 12.0, 400)
    for name, reach_mm in (("Segment_2", 54.3), ("gallbladder", 30)):
        organ, _ = clean({"kidney": ellipsoid(), name: lump})
        assert organ.surface.vertices_mm[:, 0].max() - CENTRE_MM[0] == pytest.approx(reach_mm, abs=1)


@coarse
@pytest.mark.parametrize(
    ("tumour", "options", "expected_mm"),
    [
        (True, {}, CENTRE_MM),
        (True, {"landmarks_mm": (MIRRORED_MM + np.array([0, 24, 0]))[None]}, MIRRORED_MM),
        (False, {"side": "right"}, MIRRORED_MM),
        (False, {"side": "left"}, CENTRE_MM),
    ],
)
def test_of_two_kidneys_the_side_the_landmarks_or_the_tumour_picks_one(tumour, options, expected_mm):
    shapes = {"kidney": join([ellipsoid(), ellipsoid(MIRRORED_MM, 1.1 * RADII_MM)])}
    organ, notes = clean(shapes | ({"tumour": meshes()["buried"]} if tumour else {}), **options)
    assert organ.surface.vertices_mm.mean(axis=0) == pytest.approx(expected_mm, abs=1)
    assert ("tumour" in organ.structures) == (tumour and expected_mm is CENTRE_MM)
    assert "of 2 large parts" in notes


@coarse
def test_structures_follow_the_nearest_organ_unless_told():
    shapes = {"kidney": ellipsoid(), "spleen": ellipsoid(CENTRE_MM + np.array([0, 60, 0])), "cyst": meshes()["buried"]}
    shapes["artery"] = ellipsoid(CENTRE_MM + np.array([0, 26, 0]), 3.0, 100)
    (kidney, spleen), _ = clean_organs(shapes, ["kidney", "spleen"], follows={"artery": "spleen"})
    assert (list(kidney.structures), list(spleen.structures)) == (["cyst"], ["artery"])


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({"kidney": join([ellipsoid(), ellipsoid(MIRRORED_MM)])}, 'side = "left" or "right"'),
        ({"kidney": join([ellipsoid(CENTRE_MM + 80 * i, count=60) for i in range(5)])}, "5 scattered pieces"),
        ({"kidney": ellipsoid(CENTRE_MM / 1000, RADII_MM / 1000)}, r"0\.0999 mm long.*metres"),
        ({"kidney": ellipsoid(CENTRE_MM / 10, np.array([12, 9, 7]))}, "centimetres"),
        ({"kidney": ellipsoid(CENTRE_MM, RADII_MM * 1000)}, "unit"),
        ({"kidney": ellipsoid(CENTRE_MM, np.array([50, 50, 0.01]))}, "no solid"),
        ({"kidney": ellipsoid(CENTRE_MM * np.nan)}, "not numbers"),
        ({"kidney": scan(spacing_mm=(5, 5, 5))[0]}, "empty"),
        ({"kidney": ellipsoid(), "tumour": ellipsoid(BULGE_MM * [-1, -1, 1], 10.0)}, r"lies \d+ mm from.*RAS"),
        ({"kidney": meshes()["tumour"], "tumour": ellipsoid()}, r"'kidney' has 9.1 mL and 'tumour' has 150.*exchanged"),
        ({"kidney": meshes()["tumour"], "tumour": join([ellipsoid(), ellipsoid(MIRRORED_MM, 60.0)])}, "exchanged"),
        ({"kidney": ellipsoid(CENTRE_MM, np.array([40, 4, 4])), "renal vein": ellipsoid()}, "exchanged"),
        ({"kidney": ellipsoid(BULGE_MM, 25.0), "tumour": ellipsoid()}, "exchanged"),
        ({"kidney": ellipsoid(CENTRE_MM, np.array([5, 5, 20])), "Segment_1": ellipsoid()}, "exchanged"),
        ({"liver": ellipsoid()}, "not among the structures"),
    ],
)
def test_implausible_anatomy_is_refused_with_its_cause(shapes, message):
    with pytest.raises(InputError, match=message):
        clean(shapes)
