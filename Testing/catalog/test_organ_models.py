from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
from catalog_measures import aligned_mm, points_inside_mm, share_of_error_left
from catalog_shapes import BULGE_MM, BURIED_MM, CENTRE_MM, ellipsoid, height_mm, meshes, scan
from scipy.spatial.transform import Rotation

from prereglib.catalog.anatomy import attach_marks
from prereglib.catalog.build import build_organs, model_organs
from prereglib.catalog.cleaning import clean_organs
from prereglib.catalog.fill import sample
from prereglib.catalog.imported import CorrespondingMeshes
from prereglib.catalog.settings import GENERIC_LOADS, CatalogSettings, Load
from prereglib.catalog.tissue import lay_out
from prereglib.catalog.warp import warp_volume
from prereglib.errors import InputError
from prereglib.geometry.mesh import Mesh
from prereglib.io.anatomy_catalogs import read_catalog, write_catalog
from prereglib.io.anatomy_volumes import read_volume, write_volume
from prereglib.io.case_anatomy import ImportedCatalog
from prereglib.progress import silent

NOWHERE = np.zeros((0, 3))


@pytest.fixture(scope="module")
def organs():
    return clean_organs(meshes(), ["kidney"])[0]


def build(organs, preset="default", seed=0, held_mm=NOWHERE, imported=None, **settings):
    imported = {"kidney": imported} if imported else {}
    return model_organs(organs, CatalogSettings(**settings), preset, seed, held_mm, imported, silent)[0]["kidney"]


@pytest.fixture(scope="module")
def model(organs):
    return build(organs)


@pytest.fixture(scope="module")
def published(organs):
    return build(organs, "paper")


def spread_mm(model, points_mm):
    return np.sqrt(np.square(model.modes.embed(points_mm).modes_mm).sum(axis=(1, 2)).mean())


def gradients(model, points_mm):
    """(N, 3, 3, K): each mode's displacement gradient, by central differences."""
    steps = [
        model.modes.embed(points_mm + step).modes_mm - model.modes.embed(points_mm - step).modes_mm
        for step in np.eye(3) / 2
    ]
    return np.stack(steps, axis=2)


def test_the_modes_express_deformations_from_another_source(organs, model):
    # The phantom's pushes and bends resemble the generic loads, so the simulated causes must also manage alone.
    simulated = build(organs, shapes=300, loads=[load for load in get_args(Load) if load not in GENERIC_LOADS])
    assert share_of_error_left(simulated, np.random.default_rng(0), 2.0, trials=5).max() < 0.25
    assert share_of_error_left(model, np.random.default_rng(0), 2.0, trials=5).max() < 0.25


def test_the_modes_are_whitened_sorted_sized_and_free_of_rigid_motion(model):
    catalog, inside_mm = model.catalog, points_inside_mm(model.surface, 3000, np.random.default_rng(0))
    assert catalog.weights.T @ catalog.weights / len(catalog.loads) == pytest.approx(np.eye(72), abs=0.1)
    assert (np.diff(catalog.variance_share) <= 0).all()
    assert 0.97 < catalog.variance_share.sum() <= 1
    assert 2 < spread_mm(model, model.surface.vertices_mm) < 3
    tissue = model.modes.embed(inside_mm)
    for weights in np.eye(72)[:5]:
        assert np.abs(aligned_mm(tissue.at(weights), inside_mm) - tissue.at(weights)).max() < 0.25


def test_no_shape_folds_even_under_violent_loads(organs):
    model = build(organs, rms_mm=15, shapes=40, tumour_shapes=6)
    points_mm = points_inside_mm(model.surface, 1000, np.random.default_rng(0))
    jacobians = np.eye(3) + np.moveaxis(gradients(model, points_mm) @ model.catalog.weights.T, -1, 0)
    assert 0 < np.linalg.det(jacobians).min() < 0.5


def test_the_published_catalog_has_its_counts_and_modes_local_to_the_tumours(published):
    loads = np.array(published.catalog.loads)
    assert ((loads != "tumour").sum(), (loads == "tumour").sum()) == (40, 15)
    assert 0.97 <= published.catalog.variance_share.sum() < 0.985
    local = np.abs(published.catalog.weights[loads == "tumour"]).max(axis=0) > 0
    near, far = (
        np.linalg.norm(published.modes.embed(points_mm).modes_mm[..., local])
        for points_mm in (np.array([BULGE_MM, BURIED_MM]), CENTRE_MM + np.array([[0, 0, 45], [-20, 0, 30]]))
    )
    assert near > 3 * far


def test_the_same_anatomy_and_seed_give_the_same_model_however_the_mesh_was_saved(organs, published):
    rng = np.random.default_rng(0)
    saved = {name: Mesh(mesh.vertices_mm, rng.permutation(mesh.faces)[:, ::-1]) for name, mesh in meshes().items()}
    again = build_organs(saved, ["kidney"], preset="paper")[0]["kidney"]
    assert np.array_equal(again.modes.modes_mm, published.modes.modes_mm)
    assert np.array_equal(again.surface.vertices_mm, published.surface.vertices_mm)
    assert not np.allclose(build(organs, "paper", seed=1).modes.mean_mm, published.modes.mean_mm)


def test_a_rounding_error_moves_no_tissue_between_cells():
    (organ,), _ = clean_organs({"kidney": ellipsoid(count=300)}, ["kidney"])
    fills = []
    for error_mm in (-1e-6, 1e-6):
        tissue = lay_out(replace(organ, surface=Mesh(organ.surface.vertices_mm + error_mm, organ.surface.faces)))
        assert tissue.volumes_mm3.sum() == pytest.approx(organ.surface.volume_mm3, rel=0.005)
        fills.append(tissue.body.fill)
    assert fills[0] == pytest.approx(fills[1], abs=1e-4)


def test_an_organ_stays_put_where_it_is_held(organs):
    pole_mm = CENTRE_MM + np.array([[0, 0, 48]])
    model = build(organs, held_mm=pole_mm, shapes=30)
    assert spread_mm(model, pole_mm) < 0.01 * spread_mm(model, 2 * CENTRE_MM - pole_mm)
    with pytest.raises(InputError, match="held point '1' lies"):
        build(organs, held_mm=pole_mm + 100)


def test_a_stiff_structure_strains_less(organs):
    def strain(kpa):
        model = build(organs, shapes=20, loads=["lift"], stiffness_kpa={"buried": kpa})
        gradient = gradients(model, BURIED_MM[None])
        return np.linalg.norm(gradient + gradient.swapaxes(1, 2))

    assert strain(500) < 0.3 * strain(5)
    with pytest.raises(InputError, match="'burried'"):
        build(organs, stiffness_kpa={"burried": 5})


def test_an_imported_shape_is_reproduced_inside_the_organ_without_its_rigid_motion(organs):
    def bent(points_mm):
        return points_mm + np.outer(np.square((points_mm - CENTRE_MM)[:, 2] / 50), [6, 0, 0])

    inside_mm = points_inside_mm(organs[0].surface, 500, np.random.default_rng(0))
    rest_mm = organs[0].surface.vertices_mm[::6]
    moved_mm = Rotation.from_rotvec([0.5, 1, 0]).apply(bent(rest_mm)) + 40
    model = build(organs, imported=CorrespondingMeshes(rest_mm, [moved_mm]))
    found_mm = model.modes.embed(inside_mm).at(model.catalog.weights[0])
    assert np.linalg.norm(aligned_mm(bent(inside_mm), inside_mm) - found_mm, axis=1).mean() < 0.35
    for wrong, message in (
        ((rest_mm / 1000, [moved_mm]), "rest mesh lies"),
        ((rest_mm, [moved_mm[::-1] * 3]), "one order"),
    ):
        with pytest.raises(InputError, match=message):
            build(organs, imported=CorrespondingMeshes(*wrong))


@pytest.mark.parametrize("kind", ["meshes", "fields"])
def test_an_exported_catalog_comes_back(organs, published, tmp_path, kind):
    few = replace(published.catalog, loads=published.catalog.loads[:4], weights=published.catalog.weights[:4])
    write_catalog(tmp_path, replace(published, catalog=few))
    entry = ImportedCatalog(shapes=tmp_path / kind, **({"rest": tmp_path / "rest.vtp"} if kind == "meshes" else {}))
    back = build(organs, imported=read_catalog(entry))
    before, after = (model.modes.embed(published.surface.vertices_mm) for model in (published, back))
    for old, new in zip(few.weights, back.catalog.weights, strict=True):
        assert np.linalg.norm(aligned_mm(before.at(old), after.at(new)) - after.at(new), axis=1).mean() < 0.25


@pytest.mark.parametrize("gantry_shear_mm", [0, 0.8])
def test_the_ct_moves_as_the_tissue_does(model, tmp_path, gantry_shear_mm):
    ct, _ = scan(spacing_mm=(2, -2, 3), turn=(0.2, 0, 0.3), size_mm=(150, 190, 170))
    ct.index_to_ct[1, 2] += gantry_shear_mm
    points_mm = ct.positions_mm(np.moveaxis(np.indices(ct.values.shape), 0, -1))
    weights = np.random.default_rng(0).normal(0, 1.5, 72)
    inside_mm = points_inside_mm(model.surface, 200, np.random.default_rng(0))
    moved_mm = model.modes.embed(inside_mm).at(weights)
    direction = np.array([0.6, 0.48, 0.64])
    warped = warp_volume(ct.holding((points_mm @ direction).astype(np.float32)), model, weights)
    write_volume(tmp_path / "a.nii", warped)
    warped = read_volume(tmp_path / "a.nii")
    assert np.abs((moved_mm - inside_mm) @ direction).max() > 2
    assert np.abs(sample(warped, moved_mm) - inside_mm @ direction).mean() < 0.1
    with pytest.raises(InputError, match="0% of 'kidney' lies within the CT"):
        warp_volume(ct.holding(ct.values, (500, 0, 0)), model, weights)


def test_ras_landmarks_are_noticed_even_where_they_fall_inside_an_organ_at_the_origin(model):
    surface = ellipsoid(np.array([6.0, 3, 0]))
    organs = {"kidney": replace(model, surface=surface, structures={})}
    landmarks = {str(n): point for n, point in enumerate(surface.vertices_mm[surface.vertices_mm[:, 0] < -18][::30])}
    assert len(attach_marks(organs, landmarks).landmarks) > 3
    with pytest.raises(InputError, match=r"landmarks lie \d+ mm from the organ's surface.*RAS"):
        attach_marks(organs, {name: point * [-1, -1, 1] for name, point in landmarks.items()})


def test_marks_go_to_the_organ_that_holds_them_unless_told(model):
    spleen_mm = CENTRE_MM + np.array([0, 50, 0])
    both = {"kidney": model, "spleen": replace(model, name="spleen", surface=ellipsoid(spleen_mm), structures={})}
    curve_mm = ellipsoid(spleen_mm).vertices_mm[:20]
    targets = {"deep": CENTRE_MM + np.array([0, 22, 0]), "told": CENTRE_MM}
    anatomy = attach_marks(both, {"L": spleen_mm}, targets, [("ridge", curve_mm)], follows={"told": "spleen"})
    assert height_mm(targets["deep"]) < 0
    owners = [anatomy.landmarks["L"], anatomy.targets["deep"], anatomy.targets["told"], anatomy.curves[0]]
    assert [mark.organ for mark in owners] == ["spleen", "kidney", "spleen", "spleen"]


@pytest.mark.parametrize(
    ("marks", "message"),
    [
        ({"landmarks": {"L": BULGE_MM * [-1, -1, 1]}}, r"'L' lies \d+ mm outside 'kidney'.*RAS"),
        ({"targets": {"T": CENTRE_MM + np.array([0, 0, 150])}}, "'T' lies 100 mm outside.*this scan"),
        ({"landmarks": {"A": CENTRE_MM}, "targets": {"A": CENTRE_MM}}, "its own name"),
        ({"follows": {"tumor": "kidney"}}, "names 'tumor'"),
    ],
)
def test_implausible_marks_are_refused(model, marks, message):
    with pytest.raises(InputError, match=message):
        attach_marks({"kidney": model}, **marks)
