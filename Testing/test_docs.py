"""Every example in the manual, run beside the demo's output.

Python blocks and `prereg` commands run as they stand. A case, or a part of one, is laid over the demo's and loaded.
Installing and benchmarking take minutes, so for those lines we check the extras, scripts and options that they name.
"""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from contextlib import chdir
from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest
from click.testing import CliRunner

from prereglib import Board, PhantomSettings
from prereglib.cli.main import main
from prereglib.io.case import load_case, read_case_tables, write_case_tables
from prereglib.io.video_writer import VideoWriter
from prereglib.phantom.board import BoardRenderer, board_poses
from prereglib.phantom.stage import make_rig
from prereglib.workflow.load import input_paths

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
CONSOLE = ROOT / "docs/slicer-console.md"
"""Its Python needs a scene, so scene/test_console.py runs it."""
BLOCK = re.compile(r"^( *)```(\w*) *\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["optional-dependencies"]


def blocks(page):
    """Each block's language, the number of lines before it, and its text."""
    text = page.read_text(encoding="utf-8")
    return [(block[2], text.count("\n", 0, block.start(3)), dedent(block[3])) for block in BLOCK.finditer(text)]


def compiled(page, line, text):
    """Such that a traceback gives the line in the page."""
    return compile("\n" * line + text, str(page), "exec")


def examples(page):
    return [compiled(page, line, text) for language, line, text in blocks(page) if language == "python"]


def prereg(*arguments):
    done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    if done.exit_code and 'pip install "PreRegExtension[' in done.output:
        pytest.skip(done.output)
    assert done.exit_code == 0, done.output
    return done.output


def run_shell(text, demo):
    for command in re.split(r"&&|\n", text.replace("\\\n", " ")):
        if not (words := shlex.split(command, comments=True)):
            continue
        match [Path(words[0]).name, *words[1:]]:
            case ["prereg", "demo", "-o", folder]:  # The fixture has run this very command.
                shutil.copytree(demo, folder, dirs_exist_ok=True)
            case ["prereg", *arguments]:
                prereg(
                    *(found for word in arguments for found in (sorted(Path().glob(word)) if "*" in word else [word]))
                )
            case ["python", script, *arguments] if script.startswith("Testing/"):
                source = (ROOT / script).read_text(encoding="utf-8")
                assert [word for word in arguments if word.startswith("--") and f'"{word}"' not in source] == []
            case ["pip", *_] | ["python" | "python3", "-m", "pip", *_]:
                assert {extra for names in re.findall(r"\[(.*?)\]", command) for extra in names.split(",")} <= {*EXTRAS}
            case ["python3", "-m", "venv", _] | ["pytest", *_] | ["", ".venv/bin/activate"]:
                pass  # .ci/run starts this test in just this way.
            case _:
                pytest.fail(f"nothing runs or checks this command: {command}")


def load_case_part(text, folder):
    """Empty files stand in for those that the demo lacks. With none of them, the case must also pass its check."""
    tables, part = read_case_tables(folder / "case.toml"), tomllib.loads(text)
    for name, table in part.items():
        is_whole = not isinstance(table, dict) or "organ" in table
        tables[name] = table if is_whole else tables.get(name, {}) | table
    if "images" in part:
        del tables["video"]
    write_case_tables(folder / "example.toml", tables)
    absent = {folder / name for name in re.findall(r'"([^"/][^"]*)"', text) if not (folder / name).exists()}
    for path in absent:
        (path.parent if path.suffix else path).mkdir(parents=True, exist_ok=True)
        path.touch()
    if not absent & {path for _, path in input_paths(load_case(folder / "example.toml"))} and "download" not in text:
        prereg("check", folder / "example.toml")


def write_board_clips(folder):
    rng = np.random.default_rng(0)
    rig = make_rig(PhantomSettings(), rng)
    checkerboard, charuco = Board(9, 6, 4.0), Board(9, 7, 4.0, 2.8)
    poses = board_poses(charuco, rig["left"], 14, rng)
    clips = {"left": (checkerboard, ["left"]), "right": (checkerboard, ["right"]), "charuco": (charuco, list(rig))}
    for name, (board, eyes) in clips.items():
        renderers = [BoardRenderer(board, rig[eye]) for eye in eyes]
        with VideoWriter(folder / f"{name}.mp4", 30) as writer:
            for pose in poses:
                writer.write(np.hstack([renderer.picture(pose, rng) for renderer in renderers]))


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """Its folder, and what it printed."""
    folder = tmp_path_factory.mktemp("docs") / "demo"
    return folder, prereg("demo", "-o", folder)


def test_the_demo_prints_its_error_and_its_overlay(demo):
    folder, output = demo
    assert float(re.search(r"Mean error.*: ([\d.]+) mm", output)[1]) < 2
    assert Path(re.search(r"Overlay: (.*)", output)[1]) == folder / "result/overlay.mp4"
    assert (folder / "result/overlay.mp4").stat().st_size


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(page, demo, tmp_path):
    shutil.copytree(demo[0], tmp_path / "demo")
    if any("board/" in text for _, _, text in blocks(page)):
        write_board_clips(tmp_path / "board")
    variables = {"__name__": "__main__"}
    with chdir(tmp_path):
        for language, line, text in blocks(page):
            assert language in ("python", "sh", "toml", "text"), f"line {line} opens a block in no language that runs"
            if language == "python" and page != CONSOLE:
                exec(compiled(page, line, text), variables)
            elif language == "sh":
                run_shell(text, demo[0])
            elif language == "toml":
                load_case_part(text, shutil.copytree(demo[0] / "case", tmp_path / f"line-{line}"))


def test_every_benchmark_imports():
    program = "import runpy, sys\nfor script in sys.argv[1:]: runpy.run_path(script)"
    scripts = sorted(ROOT.glob("Testing/benchmarks/*.py"))
    done = subprocess.run(
        [sys.executable, "-c", program, *scripts], cwd=scripts[0].parent, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
