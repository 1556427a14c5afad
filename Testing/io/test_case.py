import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prereglib.errors import InputError
from prereglib.io.case import load_case, save_case

ANATOMY = '[anatomy]\norgan = "kidney"\nsegmentation = "data/tumour.nrrd"\n'
CAMERA = '[camera]\ncalibration = "data/new.yaml"\n'
VIDEO = ANATOMY + CAMERA + '[video]\nleft = "data/new.yaml"\n'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases") / "Fälle 肝臓 (2)"
    (folder / "data").mkdir(parents=True)
    for name in ("tumour.nrrd", "new.yaml"):
        (folder / "data" / name).touch()
    return folder


def load(folder, text):
    (folder / "case.toml").write_bytes(text.encode())
    return load_case(folder / "case.toml")


@pytest.mark.parametrize(
    "path", ['"data/tumour.nrrd"', r'"data\tumour.nrrd"', r'"data\\tumour.nrrd"', r"'.\data\tumour.nrrd'"]
)
def test_windows_paths_and_line_ends_name_the_same_file(folder, path):
    text = "\ufeff" + f'# From "C:\\Users"\n[anatomy]\norgan = "kidney"\nsegmentation = {path}\n'.replace("\n", "\r\n")
    assert load(folder, text).anatomy.segmentation == folder / "data/tumour.nrrd"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (VIDEO + "rigth = 'x'", r"unknown key video\.rigth; did you mean right\?"),
        (VIDEO + "right = 'gone.mp4'", r"video\.right: .*gone\.mp4 does not exist"),
        (VIDEO + "layout = 'diagonal'", "video.layout: Input should be 'single'"),
        (VIDEO + "[images]\nleft = 'data/new.yaml'", "not both"),
        (VIDEO + "[[annotations]]\nframe = 0", r"annotations\[1\]: give mask"),
        (VIDEO + "[[annotations]]\nmask = 'data/new.yaml'", r"annotations\[1\]\.frame is missing"),
        (VIDEO + "[[annotations]]\nframe = true\nmask = 'data/new.yaml'", r"annotations\[1\]\.frame"),
        (VIDEO + "[registration]\nnetwork = 'gone'", "gone does not exist"),
        (ANATOMY + "[camera]\ncalibration = 'data/new.yaml'\nposes = 'data'", "is not a file"),
        (ANATOMY + "[video]\nleft = 'data'", r"\[camera\] with its calibration is missing"),
        (ANATOMY + "meshes = ['a.stl', 'b.stl']", r"anatomy\.meshes: .*a name, as in \{ kidney ="),
        (VIDEO + "[annotations]\nframe = 0", r"line 8: write \[\[annotations\]\]"),
        (VIDEO + "[annotations]\nframe = 0\n[annotations]\nframe = 1", r"line 8: write \[\[annotations\]\]"),
        (CAMERA, "anatomy is missing"),
        ("version = 2\n[new]", "format version 2"),
        ("[anatomy]\norgan = kidney", "not valid TOML.*line 2"),
    ],
)
def test_a_fault_is_named_by_its_key(folder, text, message):
    with pytest.raises(InputError, match=rf"case\.toml.*{message}"):
        load(folder, text)


@given(
    layout=st.sampled_from(["Side by side", "top_bottom", "single"]),
    frames=st.lists(st.integers(0, 500), max_size=3),
    offset_s=st.floats(-1e9, 1e9),
)
def test_a_saved_case_reads_the_same(folder, layout, frames, offset_s):
    text = f"{ANATOMY}{CAMERA}poses_offset_s = {offset_s}\n[video]\nleft = 'data'\nlayout = '{layout}'\n"
    case = load(folder, text + "".join(f"[[annotations]]\nframe = {n}\nmask = 'data/new.yaml'\n" for n in frames))
    save_case(case, folder / "saved.toml")
    assert load_case(folder / "saved.toml").model_dump() == case.model_dump()


def test_a_saved_case_moves_with_its_folder(folder, tmp_path):
    save_case(load(folder, ANATOMY + "[registration]\nnetwork = 'data/new.yaml'"), folder / "sub" / "saved.toml")
    moved = load_case(shutil.copytree(folder, tmp_path / "moved") / "sub" / "saved.toml")
    assert moved.anatomy.segmentation.samefile(tmp_path / "moved/data/tumour.nrrd")
    assert moved.registration.network.samefile(tmp_path / "moved/data/new.yaml")


def test_an_annotation_can_be_added_to_a_saved_case_as_the_manual_shows(folder):
    entry = "[[annotations]]\nframe = {}\nmask = 'data/new.yaml'\n"
    clicks = "[[annotations]]\nframe = 1\noutline = { inside = [[8, 9]] }\n"
    for first in (entry.format(1), clicks):
        save_case(case := load(folder, VIDEO + first), folder / "saved.toml")
        longer = load(folder, (folder / "saved.toml").read_text() + entry.format(7))
        assert [each.frame for each in longer.annotations] == [1, 7]
        assert longer.annotations[0] == case.annotations[0]
