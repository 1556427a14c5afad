import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest
import SimpleITK as sitk
from catalog_shapes import BULGE_MM, CENTRE_MM, RADII_MM, ellipsoid, label_map
from click.testing import CliRunner
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from prereglib.catalog.images import to_image
from prereglib.cli.main import main
from prereglib.errors import InputError
from prereglib.io.anatomy import content_of, read_marks
from prereglib.io.anatomy_meshes import write_mesh
from prereglib.io.case import load_case
from prereglib.io.case_anatomy import AnatomySection
from prereglib.io.markups import write_points
from prereglib.io.model_file import model_to_arrays, read_arrays, read_models
from prereglib.io.schema import validated
from prereglib.workflow import cache
from prereglib.workflow.cache import cache_key, cached
from prereglib.workflow.prepare import prepare_anatomy

CASE = """[anatomy]
organ = "kidney"
meshes = { kidney = "Jane Doe.ply" }
targets = "targets.mrk.json"
catalog = { shapes = 8, modes = 4 }
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A folder with a case, and under out/ what `prereg model` made of it."""
    folder = tmp_path_factory.mktemp("model")
    write_mesh(folder / "Jane Doe.ply", ellipsoid(count=400))
    write_points(folder / "targets.mrk.json", {"deep": CENTRE_MM})
    (folder / "case.toml").write_text(CASE)
    result = CliRunner().invoke(
        main, ["model", str(folder / "case.toml"), "-o", str(folder / "out"), "--export-catalog"]
    )
    assert result.exit_code == 0, result.output
    assert "4 modes" in result.output
    return folder


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PREREG_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_the_command_writes_a_model_with_its_record_pictures_and_shapes(built):
    record = read_models(built / "out/model.npz").record
    assert (record["preset"], record["seed"], record["settings"]["shapes"]) == ("default", 0, 8)
    assert not any(b"Jane" in array.tobytes() for array in read_arrays(built / "out/model.npz").values())
    for name in ("catalog", "modes", "variance"):
        assert cv2.imread(str(built / f"out/pictures/kidney/{name}.png")).std() > 10
    assert len(list(built.glob("out/catalog/kidney/*/*"))) == 16


def test_a_model_file_of_version_1_opens_whole():
    content = read_models(Path(__file__).parents[1] / "stored" / "model-v1.npz")
    kidney = content.organs["kidney"]
    assert kidney.summary() == "kidney (136.5 mL) has 3 modes, and carries tumour (8.3 mL), Nierenvene ä (0.6 mL)"
    assert [len(mesh.faces) for mesh in kidney.meshes.values()] == [600, 116, 56]
    assert kidney.tumours == ("tumour",)
    assert np.count_nonzero(kidney.exposure_mm["tumour"] > 0) == 38
    assert kidney.surface.vertices_mm[kidney.cut_vertices, 2] == pytest.approx([-71.5] * 37, abs=2)
    moved_mm = kidney.modes.embed(np.array([[98.0, 40, -90]])).at(np.array([1, -2, 0.5]))
    assert moved_mm[0] == pytest.approx([98.5684, 40.1530, -90.1430], abs=1e-4)
    assert kidney.catalog.loads == ("lift", "neighbours", "bend", "bend", "flow", "swell", "tumour", "tumour")
    assert kidney.catalog.weights[0] == pytest.approx([-0.1313, -0.5864, 0.0561], abs=1e-4)
    assert kidney.catalog.variance_share == pytest.approx([0.3120, 0.2383, 0.1855], abs=1e-4)
    assert (content.record["preset"], content.record["seed"], content.record["settings"]["shapes"]) == ("default", 7, 6)
    assert content.notes[0].startswith("kidney: it ends in a flat face")


def test_a_model_file_alone_gives_the_anatomy_that_built_it(built):
    section = load_case(built / "case.toml").anatomy
    direct = prepare_anatomy(section)
    loaded = prepare_anatomy(AnatomySection(organ="kidney", model=built / "out/model.npz", targets=section.targets))
    np.testing.assert_equal(model_to_arrays(loaded.organs["kidney"]), model_to_arrays(direct.organs["kidney"]))
    assert loaded.targets["deep"].position_mm == pytest.approx(CENTRE_MM)


def test_a_model_file_serves_its_anatomy_saved_again_and_no_other(built, tmp_path):
    def prepare(mesh, organ="kidney"):
        write_mesh(tmp_path / "a.stl", mesh)
        return prepare_anatomy(
            AnatomySection(organ=organ, meshes={organ: tmp_path / "a.stl"}, model=built / "out/model.npz")
        )

    assert prepare(ellipsoid(count=400)).organs["kidney"].modes.mode_count == 4
    with pytest.raises(InputError, match=r"model\.npz: it was built for another anatomy"):
        prepare(ellipsoid(radii_mm=RADII_MM + np.array([0, 0, 3]), count=400))
    with pytest.raises(InputError, match="no model of 'liver'"):
        prepare(ellipsoid(), "liver")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"held": "targets.mrk.json"}, "points that `held` gives"),
        ({"imported": {"kidney": {"shapes": "out/catalog/kidney/fields"}}}, r"shapes that \[anatomy.imported\] gives"),
        ({"catalog": {"modes": 5}}, "other settings"),
    ],
)
def test_a_model_file_is_refused_where_the_case_asks_for_another_catalog(built, keys, message):
    section = validated(AnatomySection, {"organ": "kidney", "model": "out/model.npz", **keys}, built / "case.toml")
    with pytest.raises(InputError, match=message):
        prepare_anatomy(section)


@pytest.mark.parametrize(
    ("key", "change", "message"),
    [
        (
            "header",
            lambda a: np.frombuffer(a.tobytes().replace(b'"version": 1', b'"version": 9'), np.uint8),
            "version 9",
        ),
        ("header", lambda a: np.array([{"pickled": True}]), "damaged"),
        ("organ0.faces0", lambda a: a + 1, "damaged"),
        ("organ0.cut_vertices", lambda a: np.array([400]), "damaged"),
        ("organ0.modes_mm", lambda a: a * np.nan, "damaged"),
        ("organ0.mean_mm", lambda a: a[1:], "damaged"),
    ],
)
def test_a_model_file_that_cannot_be_trusted_is_refused(built, tmp_path, key, change, message):
    arrays = read_arrays(built / "out/model.npz")
    np.savez(tmp_path / "m.npz", **arrays | {key: change(arrays[key])})
    with pytest.raises(InputError, match=message):
        read_models(tmp_path / "m.npz")


def test_a_cached_model_arrives_without_the_heavy_libraries(built):
    script = (
        "import sys; from prereglib.io.case import load_case; from prereglib.workflow.prepare import prepare_anatomy;"
        "prepare_anatomy(load_case(sys.argv[1]).anatomy);"
        "print({'vtkmodules', 'SimpleITK', 'sklearn', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, built / "case.toml"], text=True).strip() == "set()"


def test_the_key_follows_content_settings_and_code_but_not_names(tmp_path):
    for name, content in (("a", b"1"), ("b", b"1"), ("c", b"2")):
        (tmp_path / name).write_bytes(content)
    a, b, c = (cache_key({"file": tmp_path / name}, 0, code=["catalog"]) for name in "abc")
    assert a == b
    others = (
        cache_key({"file": tmp_path / "a"}, 1, code=["catalog"]),
        cache_key({"file": tmp_path / "a"}, 0, code=["io"]),
    )
    assert len({a, c, *others}) == 4


def test_the_key_covers_voxels_kept_apart_from_their_header(tmp_path):
    labels, keys = label_map(spacing_mm=(6, 6, 6)), set()
    for value in (1, 2):
        sitk.WriteImage(to_image(labels.holding(labels.values == value)), tmp_path / "a.mhd")
        keys.add(cache_key(content_of({"segmentation": tmp_path / "a.mhd"}), code=()))
    assert len(keys) == 2


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=100)
@given(place=st.floats(0, 0.999), truncate=st.booleans())
def test_a_damaged_entry_is_rebuilt(own_cache, place, truncate):
    arrays = {"a": np.arange(40.0), "b": np.ones((2, 3), np.float32)}
    cached("test", "key", lambda: arrays)
    (path,) = own_cache.iterdir()
    content = bytearray(path.read_bytes())
    content[int(place * len(content))] ^= 0x55
    path.write_bytes(content[: int(place * len(content))] if truncate else content)
    np.testing.assert_equal(cached("test", "key", lambda: arrays), arrays)
    np.testing.assert_equal(cached("test", "key", pytest.fail), arrays)
    path.unlink()


def test_runs_share_the_cache_and_may_bypass_it(own_cache):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: cached("test", str(n % 2), lambda: {"a": np.full(9999, n % 2)}), range(16)))
    assert [result["a"].mean() for result in results] == [0, 1] * 8
    assert len(list(own_cache.iterdir())) == 2
    assert cached("test", "0", lambda: {"a": np.array(7)}, use_cache=False)["a"] == 7


def test_a_full_cache_drops_only_its_own_entries_and_an_unwritable_one_is_no_fault(own_cache, monkeypatch):
    own_cache.mkdir()
    (own_cache / "mine.npz").write_bytes(bytes(99_999))
    monkeypatch.setattr(cache, "CACHE_BYTES", 20_000)
    for key in "abcd":
        cached("test", key, lambda: {"a": np.zeros(1000)})
    assert len(list(own_cache.glob("test-*"))) == 2
    monkeypatch.setenv("PREREG_CACHE_DIR", str(own_cache / "mine.npz"))
    assert cached("test", "a", lambda: {"a": np.array(7)})["a"] == 7
    assert (own_cache / "mine.npz").stat().st_size == 99_999


def test_an_organs_name_may_differ_in_letter_case_from_its_structures(built):
    assert AnatomySection(organ="KIDNEY", meshes={"kidney": built / "Jane Doe.ply"}).organs == ["kidney"]


def test_p2ilf_contours_turn_with_their_mesh(tmp_path):
    (tmp_path / "a.obj").write_text("v 0 0 0\nv {} {} {}\nv 1 2 3\nf 1 2 3\n".format(*BULGE_MM))
    contour = {"contourType": "Ridge", "modelPoints": {"vertices": [1, 2]}}
    (tmp_path / "a.json").write_text(json.dumps({"contour": [contour]}))
    section = AnatomySection(
        organ="a", meshes={"a": tmp_path / "a.obj"}, contours=tmp_path / "a.json", coordinates="ras"
    )
    ((label, points_mm),) = read_marks(section)[2]
    assert label == "ridge"
    assert points_mm[0] == pytest.approx(BULGE_MM * [-1, -1, 1])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "give a segmentation, masks, meshes or a model"),
        ({"meshes": {"liver": "case.toml"}}, "the organ 'kidney' is not among"),
        ({"meshes": {"kidney": "case.toml"}, "labels": {"tumour": 2}}, "labels need a segmentation"),
        ({"meshes": {"kidney": "case.toml", "Kidney": "case.toml"}}, "given twice"),
        ({"meshes": {"kidney": "case.toml"}, "follows": {"a": "liver"}}, "'liver' is not one of the organs"),
        ({"segmentation": "case.toml", "labels": {"kidney": 0}}, r"labels\.kidney: give a label value from 1"),
        ({"segmentation": "case.toml", "catalog": {"mode": 3}}, "did you mean modes"),
    ],
)
def test_a_faulty_section_names_its_fault(built, keys, message):
    with pytest.raises(InputError, match=message):
        validated(AnatomySection, {"organ": "kidney", **keys}, built / "case.toml")
