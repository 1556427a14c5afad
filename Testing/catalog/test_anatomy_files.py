import locale
import struct
import unicodedata
from contextlib import suppress

import numpy as np
import pytest
import SimpleITK as sitk
from catalog_shapes import BULGE_MM, ellipsoid, label_map
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from prereglib.catalog.images import to_image
from prereglib.catalog.volume import Volume
from prereglib.errors import InputError
from prereglib.io import anatomy_volumes
from prereglib.io.anatomy import read_shapes
from prereglib.io.anatomy_meshes import read_mesh, read_meshes, write_mesh
from prereglib.io.anatomy_segments import read_segments
from prereglib.io.anatomy_volumes import read_volume, write_volume
from prereglib.io.case_anatomy import AnatomySection

MESH = ellipsoid(count=60)
LABELS = label_map(spacing_mm=(3, -3, 4), turn=(0.3, -0.2, 0.5))
MESH_SUFFIXES = [".stl", ".obj", ".ply", ".vtk", ".vtp"]
reusing_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def centre_mm(mask):
    return mask.positions_mm(np.argwhere(mask.values)).mean(axis=0)


def test_a_meshs_header_overrules_the_cases_coordinates(tmp_path):
    paths = [tmp_path / "Fälle 肝臓 (2)" / f"Kidney{suffix.upper()}" for suffix in MESH_SUFFIXES]
    for path in paths:
        write_mesh(written := path.with_name(path.name.lower()), MESH)
        written.rename(path)
    for found in read_meshes(paths, "RAS"):
        assert found.vertices_mm[found.faces] == pytest.approx(MESH.vertices_mm[MESH.faces], abs=1e-4)


@pytest.mark.parametrize(
    ("header", "coordinates", "sign"), [("", "LPS", 1), ("", "RAS", -1), ("# SPACE=RAS\n", "LPS", -1)]
)
def test_ras_is_turned_into_lps_and_quads_into_triangles(tmp_path, header, coordinates, sign):
    (tmp_path / "a.obj").write_text(header + "v 1 2 3\nv 5 2 3\nv 5 6 3\nv 1 6 3\nf 1 2 3 4\n")
    mesh = read_mesh(tmp_path / "a.obj", coordinates)
    assert mesh.vertices_mm.mean(axis=0) == pytest.approx([3 * sign, 4 * sign, 3])
    assert mesh.face_areas_mm2.sum(axis=0) == pytest.approx([0, 0, 16])


@pytest.mark.parametrize("suffix", MESH_SUFFIXES)
def test_a_truncated_mesh_is_refused(tmp_path, capfd, suffix):
    share = 0.7
    path = tmp_path / f"cut{suffix}"
    write_mesh(path, MESH)
    # An OBJ file states no counts, so one that is cut among its faces is an open surface like any other.
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size / (2 if suffix == ".obj" else 1))])
    with pytest.raises(InputError, match=path.name):
        read_mesh(path)
    assert not capfd.readouterr().err


@pytest.mark.parametrize("suffix", [".nii.gz", ".nii", ".nrrd", ".mha", ".mhd"])
def test_an_oblique_label_map_keeps_its_place(tmp_path, suffix):
    path = tmp_path / f"Fälle 肝臓 (2){suffix}"
    sitk.WriteImage(to_image(LABELS), path)
    shapes = read_segments(path, {"tumour": 2, "all": [1, 2, 3]})
    assert centre_mm(shapes["tumour"]) == pytest.approx(BULGE_MM, abs=0.5)
    assert shapes["all"].values.sum() == np.count_nonzero(LABELS.values)
    with pytest.raises(InputError, match=r"'cyst' \(7\) is empty. Its label values are: 1, 2, 3"):
        read_segments(path, {"cyst": 7})


@pytest.mark.parametrize("suffix", [".nii.gz", ".nii", ".nrrd", ".mha"])
@reusing_folder
@given(share=st.floats(0, 0.95))
def test_a_truncated_label_map_is_refused(tmp_path, suffix, share):
    path = tmp_path / f"cut{suffix}"
    write_volume(path, LABELS)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=path.name):
        read_segments(path, {"kidney": 1})


@pytest.mark.parametrize(
    ("name", "voxels"),
    [("a.nii.gz", "a.nii.gz"), ("a.nrrd", "a.nrrd"), ("a.mha", "a.mha"), ("a.mhd", "a.zraw"), ("a.nhdr", "a.raw.gz")],
)
@reusing_folder
@given(from_end=st.integers(1, 500), bit=st.integers(0, 7))
def test_a_flipped_bit_in_compressed_voxels_never_changes_the_labels(tmp_path, name, voxels, from_end, bit):
    sitk.WriteImage(to_image(LABELS), tmp_path / name, useCompression=True)
    assert (read_volume(tmp_path / name).values == LABELS.values).all()
    content = bytearray((tmp_path / voxels).read_bytes())
    content[-from_end] ^= 1 << bit
    (tmp_path / voxels).write_bytes(content)
    with suppress(InputError):
        assert (read_volume(tmp_path / name).values == LABELS.values).all()


@pytest.mark.parametrize(
    ("codes", "sform", "message"),
    [
        ((0, 0), np.eye(3), "which way the patient lies"),
        ((1, 1), [[1, 0, 0], [0, 1, 0.3], [0, 0, 0.95]], "tilted gantry"),
        ((1, 2), np.diag([-1, 1, 1]), "mirrored"),
        ((0, 2), np.diag([1, 1, 3]), "scaled"),
    ],
)
def test_a_nifti_header_that_leaves_the_shape_in_doubt_is_refused(tmp_path, codes, sform, message):
    write_volume(path := tmp_path / "a.nii", Volume(LABELS.values, np.eye(4)))
    content = bytearray(path.read_bytes())
    struct.pack_into("<2h", content, 252, *codes)
    struct.pack_into("<12f", content, 280, *np.column_stack([sform, [40, 0, 0]]).ravel())
    path.write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_volume(path)


def test_a_nrrd_file_without_directions_is_refused(tmp_path):
    header = b"NRRD0004\ntype: uint8\ndimension: 3\nsizes: 2 2 2\nspacings: 1 1 1\nencoding: raw\n\n"
    (tmp_path / "a.nrrd").write_bytes(header + bytes(8))
    with pytest.raises(InputError, match="which way the patient lies"):
        read_volume(tmp_path / "a.nrrd")


def test_the_locale_that_windows_needs_for_paths_is_put_back(tmp_path, monkeypatch):
    before = locale.setlocale(locale.LC_CTYPE)
    monkeypatch.setattr(anatomy_volumes, "PATH_LOCALE", "C")
    with pytest.raises(InputError), anatomy_volumes.utf8_paths():  # noqa: PT012
        assert locale.setlocale(locale.LC_CTYPE) == "C"
        read_volume(tmp_path / "missing.nrrd")
    assert locale.setlocale(locale.LC_CTYPE) == before


def test_accented_names_are_found_in_headers_and_as_macos_spells_files(tmp_path):
    name, image = "Läsion 肝", to_image(LABELS)
    for key, value in (("Name", name), ("Layer", "0"), ("LabelValue", "2")):
        image.SetMetaData(f"Segment0_{key}", value)
    sitk.WriteImage(image, tmp_path / "a.seg.nrrd")
    write_volume(tmp_path / "masks" / f"{unicodedata.normalize('NFD', name)}.nii", LABELS.holding(LABELS.values == 2))
    for source in ("a.seg.nrrd", "masks"):
        assert centre_mm(read_segments(tmp_path / source, {"a": name})["a"]) == pytest.approx(BULGE_MM, abs=0.5)


def test_a_plain_mask_is_the_one_structure_asked_for_and_a_quoted_number_is_a_value(tmp_path):
    write_volume(path := tmp_path / "a.nrrd", LABELS.holding(np.uint8(255) * (LABELS.values == 2)))
    for segment in ("kidney", "255"):
        assert centre_mm(read_segments(path, {"kidney": segment})["kidney"]) == pytest.approx(BULGE_MM, abs=0.5)
    with pytest.raises(InputError, match="no segment is named"):
        read_segments(path, {"kidney": "kidney", "tumour": "tumour"})


def test_a_volume_in_metres_is_refused(tmp_path):
    write_volume(tmp_path / "a.nrrd", Volume(LABELS.values, np.diag([0.003, 0.003, 0.004, 1])))
    with pytest.raises(InputError, match=r"0\.003 × 0\.003 × 0\.004 mm.*metres"):
        read_volume(tmp_path / "a.nrrd")


def test_a_scan_a_whole_label_map_or_a_mesh_is_not_taken_for_an_organs_mask(tmp_path):
    def read(values, key, name="a.nii.gz"):
        write_volume(tmp_path / "a.nii.gz", LABELS.holding(values.astype(np.int16)))
        source = {"kidney": tmp_path / name} if key == "masks" else tmp_path / name
        return read_shapes(AnatomySection(organ="kidney", **{key: source}))["kidney"]

    noise = np.random.default_rng(0).integers(-1000, 1000, LABELS.values.shape)
    for key in ("masks", "segmentation"):
        with pytest.raises(InputError, match="a scan, not its segmentation"):
            read(noise, key)
    with pytest.raises(InputError, match="39 different values, so it is not one organ's mask"):
        read(noise % 40, "masks")
    write_mesh(tmp_path / "a.stl", MESH)
    with pytest.raises(InputError, match="Give surfaces under meshes"):
        read(noise, "segmentation", "a.stl")
    resampled = np.where(LABELS.values, LABELS.values, np.int16(-1024))
    assert read(resampled, "masks").values.sum() == np.count_nonzero(LABELS.values)


def test_labels_saved_as_floats_are_read_in_slabs(tmp_path, monkeypatch):
    monkeypatch.setattr(anatomy_volumes, "SLAB_VOXELS", 10_000)
    write_volume(tmp_path / "a.nii.gz", LABELS.holding(LABELS.values * 0.999999))
    tumour = read_segments(tmp_path / "a.nii.gz", {"tumour": 2})["tumour"]
    assert centre_mm(tumour) == pytest.approx(centre_mm(LABELS.holding(LABELS.values == 2)), abs=1e-3)


def test_slicers_segments_are_found_by_name_in_overlapping_layers(tmp_path):
    image = to_image(LABELS.holding(np.stack([LABELS.values > 0, LABELS.values == 2], axis=-1).astype(np.uint8)))
    for number, name in enumerate(["Left Kidney", "Tumor 1"]):
        for key, value in (("Name", name), ("Layer", str(number)), ("LabelValue", "1")):
            image.SetMetaData(f"Segment{number}_{key}", value)
    sitk.WriteImage(image, path := tmp_path / "a.seg.nrrd")
    shapes = read_segments(path, {"kidney": "kidney_left", "tumour": "tumor 1"})
    assert shapes["kidney"].values.sum() == np.count_nonzero(LABELS.values)
    assert centre_mm(shapes["tumour"]) == pytest.approx(BULGE_MM, abs=0.5)
    for wanted, message in ((1, "several layers"), ("liver", "Its segments are: Left Kidney, Tumor 1")):
        with pytest.raises(InputError, match=message):
            read_segments(path, {"organ": wanted})


def test_totalsegmentators_names_are_read_from_one_file_or_a_folder(tmp_path):
    write_volume(path := tmp_path / "total.nii", LABELS)
    plain = path.read_bytes()
    table = b'<Label Key="2" Red="0.0"><![CDATA[kidney_cyst_left]]></Label>'.ljust(72)
    header = plain[:108] + struct.pack("<f", 352 + 80) + plain[112:348] + struct.pack("<4B2i", 1, 0, 0, 0, 80, 0)
    path.write_bytes(header + table + plain[352:])
    write_volume(tmp_path / "masks" / "kidney_cyst_left.nii.gz", LABELS.holding(LABELS.values == 2))
    write_volume(tmp_path / "masks" / "kidney_cyst_right.nii.gz", LABELS.holding(LABELS.values == 9))
    for source in (path, tmp_path / "masks"):
        assert centre_mm(read_segments(source, {"cyst": "kidney cyst"})["cyst"]) == pytest.approx(BULGE_MM, abs=0.5)


def test_a_header_that_promises_too_many_voxels_is_refused_unread(tmp_path):
    (tmp_path / "a.nrrd").write_text("NRRD0004\ntype: uint8\ndimension: 3\nsizes: 9000 9000 9000\nencoding: raw\n\n")
    with pytest.raises(InputError, match="past the limit"):
        read_volume(tmp_path / "a.nrrd")


def write_series(folder, ct):
    writer = sitk.ImageFileWriter()
    writer.KeepOriginalImageUIDOn()
    for k in range(ct.values.shape[2]):
        picture = sitk.GetImageFromArray(ct.values[:, :, k].T)
        picture.SetSpacing(ct.spacing_mm[:2].tolist())
        position = "\\".join(map(str, ct.positions_mm(np.array([0, 0, k]))))
        tags = {"0008|0060": "CT", "0020|000e": "1.2.3.4", "0020|0032": position, "0020|0037": "1\\0\\0\\0\\1\\0"}
        for tag, value in tags.items():
            picture.SetMetaData(tag, value)
        writer.SetFileName(str(folder / f"{7 * k % 10}.dcm"))
        writer.Execute(picture)


def test_a_dicom_series_is_ordered_by_position_with_its_tilt_and_a_gap_is_refused(tmp_path):
    tilted = np.array([[0.5, 0, 0, -30], [0, 0.75, 0.5, 12], [0, 0, 2.5, 100], [0, 0, 0, 1]])
    ct = Volume(np.random.default_rng(0).integers(-1000, 1000, (8, 6, 10), np.int16), tilted)
    write_series(tmp_path, ct)
    found = read_volume(tmp_path)
    assert (found.values == ct.values).all()
    assert found.index_to_ct == pytest.approx(tilted)
    (tmp_path / "8.dcm").unlink()
    with pytest.raises(InputError, match="slices are missing"):
        read_volume(tmp_path)


def test_a_real_dicom_series_lies_under_its_segmentation(shared):
    folder = shared / "data/anatomy/totalsegmentator"
    ct = read_volume(folder / "example_ct_dicom")
    liver = read_segments(folder / "example_seg_dicom.nii.gz", {"liver": "liver"})["liver"]
    voxels = np.rint(ct.indices(liver.positions_mm(np.argwhere(liver.values)))).astype(int)
    assert 30 < np.quantile(ct.values[tuple(voxels.T)], 0.1) < 150  # Hounsfield units
