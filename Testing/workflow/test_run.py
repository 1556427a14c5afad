"""Whole runs and their exports, read back as other tools would."""

import csv
import gzip
import json
import shutil
import zipfile
from dataclasses import replace

import av
import cv2
import numpy as np
import pytest
import SimpleITK as sitk
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import prereglib
from prereglib.cli.main import main
from prereglib.io.anatomy_meshes import read_vertices
from prereglib.io.case import load_case, save_case
from prereglib.io.pictures import read_mask, read_picture
from prereglib.io.results_file import result_from_arrays, result_to_arrays

PATIENT = "Quixotica"
HOSTILE = "=cmd|' ../../x"


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def position(row):
    return np.array([float(row[axis]) for axis in "xyz"])


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def prereg(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def case(kidney_clip, tmp_path_factory):
    """The clip with a patient's name in its folder, a file's name, the video's metadata and the CT's header."""
    folder = tmp_path_factory.mktemp("run") / f"Fälle 肝臓 (2) {PATIENT}"
    shutil.copytree(kidney_clip.case_path.parent, folder)
    with av.open(folder / "left.mp4") as source, av.open(folder / f"{PATIENT}.mp4", "w") as named:
        named.metadata["title"] = PATIENT
        stream = named.add_stream_from_template(source.streams.video[0])
        for packet in source.demux():
            if packet.dts is not None:
                packet.stream = stream
                named.mux(packet)
    ct = sitk.ReadImage(folder / "ct.nii.gz")
    ct.SetMetaData("PatientName", PATIENT)
    sitk.WriteImage(ct, folder / "ct.nrrd")
    text = (folder / "case.toml").read_text().replace("left.mp4", f"{PATIENT}.mp4").replace("ct.nii.gz", "ct.nrrd")
    (folder / "case.toml").write_text(text)
    return folder / "case.toml"


@pytest.fixture(scope="module")
def out(case):
    done = prereg("run", case, "-o", case.parent / "Ergebnis 結果")
    assert done.exit_code == 0, done.output
    return case.parent / "Ergebnis 結果"


@pytest.fixture(scope="module")
def exported(case, out):
    pytest.importorskip("slicer")
    kinds = ("poses", "meshes", "transforms", "displacement", "ct", "masks", "labels", "overlay", "report", "scene")
    done = prereg("export", out, *kinds, "--frames", "10", "--case", case, "-o", out.parent / "export")
    assert done.exit_code == 0, done.output
    return out.parent / "export"


def test_a_video_gives_targets_masks_timings_and_an_overlay(out, kidney_clip):
    table = rows(out / "targets.csv")
    assert list(table[0]) == ["frame", "name", "x", "y", "z", "radius95", "status"]
    assert len(table) == 12 * len(kidney_clip.targets_mm)
    errors = [np.linalg.norm(position(row) - kidney_clip.targets_mm[row["name"]][int(row["frame"])]) for row in table]
    assert np.mean(errors) < 2.5
    masks = {path.relative_to(out / "masks").as_posix() for path in (out / "masks").rglob("*.*")}
    assert masks == {f"{e}/{s}/{f:06d}.png" for e in kidney_clip.rig for s in kidney_clip.meshes for f in (0, 10)}
    ours, true = read_mask(out / "masks/right/kidney/000010.png"), kidney_clip.silhouette(10, "right", "kidney")
    assert 2 * (ours & true).sum() / (ours.sum() + true.sum()) > 0.96
    timing = json.loads((out / "summary.json").read_text(encoding="utf-8"))["timing"]
    assert min(timing["prepare_s"], timing["register_s"], timing["frame_ms"]) > 0
    assert timing["frame_p99_ms"] >= timing["frame_ms"]
    with av.open(out / "overlay.mp4") as video:
        assert [(frame.width, frame.height) for frame in video.decode(video=0)] == [(960, 384)] * 12
    assert not (out / "partial").exists()


def test_the_stored_result_opens_alone_and_holds_no_pictures(out, tmp_path, kidney_clip):
    result = prereglib.load_result(shutil.copy(out / "result.npz", tmp_path / "kept.npz"))
    for row in rows(out / "targets.csv"):
        found = result.frames[int(row["frame"])].targets[row["name"]]
        assert (found.status, found.radius95_mm) == (row["status"], pytest.approx(float(row["radius95"]), abs=1e-3))
        located_mm = result.locate(kidney_clip.targets_ct_mm[row["name"]], int(row["frame"]))[0]
        np.testing.assert_allclose(located_mm, position(row), atol=1e-3)
    assert np.array_equal(result.mask("tumour", 10, "right"), read_mask(out / "masks/right/tumour/000010.png"))
    assert result.frames.dtype.itemsize < 2000
    arrays = result_to_arrays(result)
    again = result_to_arrays(result_from_arrays(arrays))
    assert all(np.array_equal(arrays[name], again[name]) for name in arrays)


@given(st.floats(0, 0.999), st.booleans())
def test_a_damaged_result_is_refused_or_read_right(out, share, cut):
    content = bytearray((out / "result.npz").read_bytes())
    at = int(share * len(content))
    content[at] ^= 0xFF
    path = out.parent / "damaged.npz"
    path.write_bytes(content[:at] if cut else content)
    try:
        records = prereglib.load_result(path).frames.records
    except prereglib.InputError as error:
        assert "damaged.npz" in str(error)  # noqa: PT017
    else:
        assert records.tobytes() == prereglib.load_result(out).frames.records.tobytes()


def test_bad_input_gives_one_message_and_leaves_the_earlier_result(case, out, tmp_path):
    broken = case.with_name("broken.toml")
    broken.write_text(case.read_text().replace("right.mp4", "calibration.yaml"))
    before = contents(out)
    for folder in (out, tmp_path / "new"):
        done = prereg("run", broken, "-o", folder)
        assert (done.exit_code, len(done.stderr.splitlines())) == (1, 1)
        assert "calibration.yaml" in done.stderr
    assert contents(out) == before
    assert not (tmp_path / "new").exists()


def test_a_full_disk_leaves_the_earlier_result(case, out, tmp_path):
    resource = pytest.importorskip("resource")
    before = contents(shutil.copytree(out, tmp_path / "out"))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, ((out / "result.npz").stat().st_size // 2, limits[1]))
    try:
        done = prereg("run", case, "-o", tmp_path / "out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (done.exit_code, len(done.stderr.splitlines())) == (1, 1)
    assert before.items() <= contents(tmp_path / "out").items()


def test_an_interrupted_run_keeps_its_frames_and_resumes(case, out, tmp_path):
    def interrupt(step, done, total):
        if (step, done) == ("Tracking", 8):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt, match="same command to resume"):
        prereglib.run_case(case, tmp_path, progress=interrupt)
    assert not (tmp_path / "targets.csv").exists()
    kept = rows(tmp_path / "partial/targets.csv")
    assert kept == rows(out / "targets.csv")[: 8 * 5]
    with (tmp_path / "partial/frames.bin").open("ab") as journal:
        journal.write(b"half a record")
    assert list(prereglib.load_result(tmp_path / "partial").frames) == list(range(8))
    for command in (["export", tmp_path, "targets", "-o", tmp_path / "export"], ["evaluate", tmp_path]):
        assert f"to resume, or give {tmp_path / 'partial'} for" in prereg(*command).stderr

    counts = []
    prereglib.run_case(case, tmp_path, progress=lambda step, done, total: step == "Tracking" and counts.append(done))
    assert counts == [9, 10, 11, 12]
    assert rows(tmp_path / "targets.csv")[: 8 * 5] == kept
    assert len(rows(tmp_path / "targets.csv")) == 12 * 5
    assert not (tmp_path / "partial").exists()


def test_a_job_is_written_as_its_case_asks(case, tmp_path):
    asking = case.with_name("asking.toml")
    asking.write_text(case.read_text() + "\n[output]\nmasks_every = 0\noverlay_width = 0\nmargin_mm = 4\n")
    with prereglib.load_job(asking) as job:
        result = prereglib.run_job(replace(job, tracking=job.tracking.model_copy(update={"smooth": True})), tmp_path)
    assert result.margin_mm == 4
    assert not [*tmp_path.glob("overlay*"), *tmp_path.glob("masks")]
    assert (tmp_path / "report.html").read_text(encoding="utf-8").count("<img") == 4


def test_stills_and_then_anatomy_alone_share_a_folder_without_mixing(liver_still, tmp_path):
    result = prereglib.run_case(liver_still.case_path, tmp_path / "out")
    assert cv2.imread(tmp_path / "out/overlay-000000.jpg").shape == (360, 1280, 3)
    ct_mm = result.anatomy.organs["liver"].structures["liver-tumour"].vertices_mm
    (camera_mm,) = read_vertices([tmp_path / "out/meshes/left-camera/liver-tumour/000000.ply"])
    assert np.linalg.norm(camera_mm - liver_still.locate(0, ct_mm), axis=1).mean() < 5
    field = sitk.DisplacementFieldTransform(
        sitk.ReadImage(tmp_path / "out/displacement-ct-lps/liver/000000.nrrd", sitk.sitkVectorFloat64)
    )
    (pose,) = rows(tmp_path / "out/poses.csv")
    turn = Rotation.from_quat([float(pose[f"q{axis}"]) for axis in "xyzw"])
    moved_mm = turn.apply([field.TransformPoint(point) for point in ct_mm[::50]]) + position(pose)
    np.testing.assert_allclose(moved_mm, camera_mm[::50], atol=0.01)

    alone = load_case(liver_still.case_path).model_copy(update={"camera": None, "images": None, "annotations": []})
    save_case(alone, tmp_path / "alone.toml")
    assert prereg("run", tmp_path / "alone.toml", "-o", tmp_path / "out").exit_code == 0
    names = {path.name for path in (tmp_path / "out").iterdir()} - {".prereg"}
    assert names == {"meshes", "model.npz", "report.html", "result.npz", "summary.json", "targets.csv"}
    assert rows(tmp_path / "out/targets.csv") == []


def test_a_users_names_stay_text_and_stay_in_the_folder(out, tmp_path):
    arrays = result_to_arrays(prereglib.load_result(out))
    for key, name in (("header", b"deep-1"), ("organ0.names", b"buried-tumour")):
        arrays[key] = np.frombuffer(arrays[key].tobytes().replace(name, HOSTILE.encode()), np.uint8)
    prereglib.export(result_from_arrays(arrays), tmp_path / "a/b/c", ["targets", "masks", "meshes"], frames=[0])
    assert f"'{HOSTILE}" in {row["name"] for row in rows(tmp_path / "a/b/c/targets.csv")}
    assert {len(path.relative_to(tmp_path / "a/b/c").parts) for path in tmp_path.rglob("000000.*")} == {4}
    assert len(list(tmp_path.rglob("000000.png"))) == 6


def test_no_result_or_export_names_the_patient_or_an_input(out, exported):
    for path, content in (contents(out) | contents(exported)).items():
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                content = b"".join(name.encode() + archive.read(name) for name in archive.namelist())
        elif path.suffix == ".gz":
            content = gzip.decompress(content)
        for secret in (PATIENT, "calibration.yaml", out.parents[1].name + "/"):
            assert secret.encode() not in content, path.name


def test_exported_transforms_move_points_as_we_do_in_simpleitk_and_in_slicer(out, exported):
    import slicer

    from prereglib.scene.headless import start_scene

    result = prereglib.load_result(out)
    model = result.anatomy.organs["kidney"]
    ct_mm = np.vstack([mesh.vertices_mm[::20] for mesh in model.meshes.values()])
    camera_mm = result.locate(ct_mm, 10)
    forward, back = (
        exported / f"transforms/{way}/kidney/000010.h5" for way in ("ct-lps-to-left-camera", "left-camera-to-ct-lps")
    )
    for path, start_mm, end_mm in ((forward, ct_mm, camera_mm), (back, camera_mm, ct_mm)):
        transform = sitk.ReadTransform(path)
        assert np.linalg.norm([transform.TransformPoint(p) for p in start_mm] - end_mm, axis=1).max() < 0.1
        node, storage = start_scene().AddNewNodeByClass("vtkMRMLTransformNode"), slicer.vtkMRMLTransformStorageNode()
        storage.SetFileName(str(path))
        assert storage.ReadData(node)
        ras = np.array([-1, -1, 1])
        moved_mm = [node.GetTransformToParent().TransformPoint(point * ras) for point in end_mm] * ras
        start_scene().RemoveNode(node)
        assert np.linalg.norm(moved_mm - start_mm, axis=1).max() < 0.1


def test_labels_show_what_is_visible(exported, kidney_clip):
    key = json.loads((exported / "labels/labels.json").read_text())["labels"]
    labels = cv2.imdecode(np.fromfile(exported / "labels/right/000010.png", np.uint8), cv2.IMREAD_UNCHANGED)
    assert {key[str(value)] for value in np.unique(labels)} - {"ignored"} == {"background", "kidney", "tumour"}
    agree = (labels > 0) == kidney_clip.visible(10, "right", "kidney")
    assert agree[labels != 255].mean() > 0.97
    assert (exported / "images/right/000010.png").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["overlay"], "--case"),
        (["ct"], "--ct"),
        (["poses", "--frames", "5-99"], "frame 12 has no result; the result holds frames 0-11"),
        (["poses", "--frames", "x"], "not a frame"),
    ],
)
def test_an_export_says_what_it_lacks(out, tmp_path, arguments, message):
    done = prereg("export", out, *arguments, "-o", tmp_path / "export")
    assert done.exit_code
    assert message in done.stderr
    assert not (tmp_path / "export").exists()


def test_an_overlay_is_not_drawn_on_another_recording(case, out, tmp_path):
    with prereglib.load_job(case) as job:
        mirrored = replace(job.recording, read=lambda frame: {"left": job.images(frame)["left"][::-1]})
        with pytest.raises(prereglib.InputError, match="not the picture that was registered"):
            prereglib.export(prereglib.load_result(out), tmp_path, ["overlay"], case=replace(job, recording=mirrored))
        with pytest.raises(prereglib.InputError, match="not the picture that was registered"):
            prereglib.evaluate(out, case.with_name("truth"), replace(job, recording=mirrored), output=tmp_path)


def test_a_box_that_is_excluded_after_the_run_is_hidden_in_exports(case, out, tmp_path):
    later = case.with_name("later.toml")
    later.write_text(case.read_text().replace("[camera]", "[camera]\nexclude = [[200, 100, 60, 30]]"))
    prereglib.export(out, tmp_path, ["labels"], frames=[3], case=later)
    shown = read_picture(tmp_path / "images/left/000003.png").any(axis=2)
    assert not shown[100:130, 200:260].any()
    assert shown[135:160, 200:260].all()
