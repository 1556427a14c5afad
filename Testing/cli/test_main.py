import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
from click.testing import CliRunner

import prereglib
from prereglib.cli.main import COMMANDS, main


def loaded_by(code):
    program = f"import sys\n{code}\nprint(*sys.modules)"
    return set(
        subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    )


def test_help_and_import_load_no_numerical_library():
    calls = [f"main({[*command, '--help']}, standalone_mode=False)" for command in [[], *([name] for name in COMMANDS)]]
    assert not loaded_by("\n".join(["from prereglib.cli.main import main", *calls])) & {"numpy", "cv2", "pydantic"}


def test_opening_and_drawing_a_result_load_no_compiler():
    loaded = loaded_by("from prereglib import Job, Overlay, export, load_result")
    assert not loaded & {"numba", "torch", "sklearn", "SimpleITK", "vtkmodules"}


def test_every_public_name_exists():
    assert all(getattr(prereglib, name).__name__ == name for name in prereglib.__all__)
    assert prereglib.__version__ == metadata.version("PreRegExtension")


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_one_thread_holds_every_library_to_one(kidney_clip, tmp_path):
    program = """
import os, sys, threading
from prereglib.cli.main import main
threading.Thread.start = None
main(sys.argv[1:], standalone_mode=False)
print(len(os.listdir("/proc/self/task")))
"""
    unlimited = {name: value for name, value in os.environ.items() if "THREADS" not in name}
    command = [sys.executable, "-c", program, "run", kidney_clip.case_path, "-o", tmp_path, "--threads", "1"]
    done = subprocess.run(command, capture_output=True, text=True, env=unlimited)
    assert (done.stderr, done.stdout.split()[-1:]) == ("", ["1"])


def test_a_folder_that_cannot_be_made_gives_one_line(kidney_clip, tmp_path):
    (tmp_path / "file").touch()
    done = CliRunner().invoke(main, ["run", str(kidney_clip.case_path), "-o", str(tmp_path / "file/out")])
    assert (done.exit_code, len(done.stderr.splitlines())) == (1, 1)
    assert "file" in done.stderr


def test_a_path_that_the_output_cannot_encode_is_still_printed(tmp_path):
    """As when output is sent to a file on a Western Windows."""
    stored = Path(__file__).parents[1] / "stored/result-v1.npz"
    command = [sys.executable, "-m", "prereglib", "export", stored, "targets", "-o", tmp_path / "Fälle 肝臓"]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert (done.returncode, done.stderr) == (0, b"")
    assert done.stdout.decode("cp1252").strip().endswith(r"Fälle \u809d\u81d3")


@pytest.mark.parametrize("command", ["model", "run", "check", "train"])
@pytest.mark.parametrize(
    ("name", "content"),
    [("liver.ply", b"ply\nformat ascii 1.0\n"), ("ct.nii.gz", b"\x1f\x8b\x08\0"), ("left.mp4", bytes(2**21))],
    ids=["mesh", "volume", "video"],
)
def test_data_in_place_of_a_case_is_answered_with_what_is_needed(tmp_path, command, name, content):
    if command == "train":
        pytest.importorskip("torch")
    (tmp_path / name).write_bytes(content)
    output = [] if command == "check" else ["-o", str(tmp_path / "out.safetensors")]
    done = CliRunner().invoke(main, [command, str(tmp_path / name), *output])
    assert done.exit_code == 1
    assert f"{name} is not a case file; give a .toml file" in done.output


def test_calibrating_from_the_folder_above_the_eyes_says_what_to_give(tmp_path):
    command = ["calibrate", str(tmp_path), "--board", "9x6", "--square", "4", "-o", str(tmp_path / "scope.yaml")]
    assert "give the folder that they are in" in CliRunner().invoke(main, command).stderr
    for eye in ("Right", "Left"):
        (tmp_path / eye).mkdir()
    assert f"left first: {tmp_path / 'Left'} and {tmp_path / 'Right'}" in CliRunner().invoke(main, command).stderr
