import json
import subprocess
import sys
from pathlib import PurePosixPath, PureWindowsPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prereglib.errors import InputError
from prereglib.io.atomic import atomic_path, write_text
from prereglib.io.results_folder import file_name, source_of, staged_outputs, undo_interrupted_swap

OLD = {"targets.csv": "old", "masks/left/a/0.png": "old", "summary.json": "old"}
NEW = {"targets.csv": "new", "masks/left/b/0.png": "new", "summary.json": "new"}


def publish(folder, files, owner="result", **options):
    with staged_outputs(folder, owner, **options) as staging:
        for name, text in files.items():
            write_text(staging / name, text)


def visible(folder):
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    return {name: path.read_text() for name, path in files.items() if not name.startswith(".prereg")}


def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(tmp_path):
    write_text(tmp_path / "a.txt", "old")
    with pytest.raises(ZeroDivisionError), atomic_path(tmp_path / "a.txt") as temporary:
        temporary.write_text(str(1 / temporary.write_text("")))
    assert visible(tmp_path) == {"a.txt": "old"}


def test_a_new_run_removes_our_earlier_files_and_keeps_the_users(tmp_path):
    publish(tmp_path, OLD | {"masks/right/a/0.png": "old"}, source="same inputs")
    mine = {"notes.txt": "mine", "masks/left/a/drawn.png": "mine"}
    for name, text in mine.items():
        write_text(tmp_path / name, text)
    publish(tmp_path, NEW, source="same inputs")
    assert visible(tmp_path) == NEW | mine
    assert not (tmp_path / "masks/right").exists()


def test_a_users_file_is_never_overwritten(tmp_path):
    write_text(tmp_path / "targets.csv", "mine")
    with pytest.raises(InputError, match=r"targets\.csv is not from an earlier run"):
        publish(tmp_path, NEW)
    assert [path.name for path in tmp_path.iterdir()] == ["targets.csv"]
    assert visible(tmp_path) == {"targets.csv": "mine"}


def test_an_earlier_output_that_is_now_an_input_is_not_replaced(tmp_path):
    publish(tmp_path, {"model.npz": "model"})
    with pytest.raises(InputError, match="is an input"):
        publish(tmp_path, NEW, inputs=[tmp_path / "model.npz"])


def test_an_export_does_not_replace_a_result_but_joins_an_export_of_the_same_source(tmp_path):
    publish(tmp_path / "result", OLD)
    with pytest.raises(InputError, match="already holds an earlier result"):
        publish(tmp_path / "result", {"poses.csv": ""}, "export")
    for name, source in (("a", "first"), ("b", "second"), ("c", "second")):
        publish(tmp_path / "export", {name: ""}, "export", source=source, join=True)
    assert set(visible(tmp_path / "export")) == {"b", "c"}
    assert source_of(tmp_path / "export") == "second"
    (tmp_path / "export/b").unlink()
    assert source_of(tmp_path / "export") is None


def test_what_macos_leaves_among_new_files_is_not_taken_for_ours(tmp_path):
    publish(tmp_path, NEW | {"._targets.csv": "attributes", "masks/.DS_Store": "view"})
    assert visible(tmp_path) == NEW


def test_two_runs_cannot_write_one_folder_at_once(tmp_path):
    with staged_outputs(tmp_path, "result") as staging:
        write_text(staging / "targets.csv", "first")
        with pytest.raises(InputError, match="another run"):
            publish(tmp_path, NEW)
    assert visible(tmp_path) == {"targets.csv": "first"}


def test_a_changed_list_cannot_have_files_elsewhere_deleted(tmp_path):
    publish(tmp_path / "out", OLD)
    write_text(tmp_path / "precious", "mine")
    names = [*OLD, "../precious", str(tmp_path / "precious")]
    write_text(tmp_path / "out/.prereg/files.json", json.dumps({"owner": "result", "files": names}))
    publish(tmp_path / "out", NEW)
    assert (tmp_path / "precious").read_text() == "mine"


def test_a_file_that_cannot_be_placed_leaves_the_earlier_result(tmp_path):
    publish(tmp_path, OLD)
    write_text(tmp_path / "masks/left/b", "in the way")
    with pytest.raises(FileExistsError):
        publish(tmp_path, NEW)
    assert visible(tmp_path) == OLD | {"masks/left/b": "in the way"}


KILLED = f"""
import os, sys
from prereglib.io.results_folder import staged_outputs
from prereglib.io.atomic import write_text
left = int(sys.argv[2])
def die(event, arguments):
    global left
    if event == "os.rename" and (left := left - 1) < 0:
        os._exit(9)
with staged_outputs(sys.argv[1], "result") as staging:
    for name, text in {NEW!r}.items():
        write_text(staging / name, text)
    sys.addaudithook(die)
"""


@pytest.mark.parametrize("renames", [1, 3, 6, 8, 9])
def test_a_kill_during_the_swap_never_mixes_runs_and_is_undone(tmp_path, renames):
    publish(tmp_path, OLD)
    assert subprocess.run([sys.executable, "-c", KILLED, tmp_path, str(renames)]).returncode == 9
    left = visible(tmp_path)
    assert len(set(left.values())) <= 1
    assert "targets.csv" not in left or left == OLD
    undo_interrupted_swap(tmp_path)
    assert visible(tmp_path) == OLD
    publish(tmp_path, NEW)
    assert visible(tmp_path) == NEW


names = st.text(min_size=1, max_size=100) | st.sampled_from(["..", ".", "../x", "C:\\x", "CON", "nul.txt", "a.", "%2E"])


@given(names, names)
def test_any_name_becomes_one_distinct_part_of_a_path(name, other):
    safe = file_name(name)
    assert PurePosixPath(safe).parts == PureWindowsPath(safe).parts == (safe,)
    assert not safe.endswith((".", " "))
    assert safe.split(".")[0].lower() not in ("con", "nul", "")
    assert len(safe.encode()) < 200
    assert (safe == file_name(other)) == (name == other)


def test_ordinary_names_stay_as_they_are():
    assert [file_name(name) for name in ("portal vein", "肝臓 (2)", "cone")] == ["portal vein", "肝臓 (2)", "cone"]
