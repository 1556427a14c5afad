"""The demo, and every Python example in the manual, run beside the demo's output."""

import re
import shutil
from contextlib import chdir
from pathlib import Path
from textwrap import dedent

from click.testing import CliRunner

from prereglib.cli.main import main

ROOT = Path(__file__).parents[1]
# The Slicer pages need a scene, and their own tests run them.
PAGES = [ROOT / "README.md", *(page for page in sorted(ROOT.glob("docs/**/*.md")) if not page.match("slicer*"))]
BLOCK = re.compile(r"^( *)```python *\n(.*?)^\1```", re.MULTILINE | re.DOTALL)


def examples(page):
    """Each block, compiled so that a traceback gives its line in the page."""
    text = page.read_text(encoding="utf-8")
    for block in BLOCK.finditer(text):
        yield compile("\n" * text.count("\n", 0, block.start(2)) + dedent(block[2]), str(page), "exec")


def test_the_demo_and_the_examples_run(tmp_path, subtests):
    """One test, so that the demo is made once. A page's examples run in order, and share their variables."""
    done = CliRunner().invoke(main, ["demo", "-o", str(tmp_path / "demo")], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    assert float(re.search(r"Mean error.*: ([\d.]+) mm", done.output)[1]) < 2
    assert Path(re.search(r"Overlay: (.*)", done.output)[1]) == tmp_path / "demo/result/overlay.mp4"
    assert (tmp_path / "demo/result/overlay.mp4").stat().st_size

    pages = {page: blocks for page in PAGES if (blocks := list(examples(page)))}
    assert ROOT / "docs/library.md" in pages
    for page, blocks in pages.items():
        folder = shutil.copytree(tmp_path / "demo", tmp_path / "pages" / page.stem / "demo").parent
        with subtests.test(page.name), chdir(folder):
            variables = {"__name__": "__main__"}
            for block in blocks:
                exec(block, variables)
