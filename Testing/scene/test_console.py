import re
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

from scene_checks import largest_error_mm, largest_gap_mm
from test_docs import examples

from prereglib import load_result, run_case
from prereglib.scene import ContourRegistrationLogic, PreopIntraopSegLogic, ShapeCatalogLogic, settings

PAGE = Path(__file__).parents[2] / "docs" / "slicer-console.md"


def test_the_examples_run_and_agree_with_the_command(kidney_clip, command_result, command_folder, tmp_path):
    shutil.copytree(kidney_clip.case_path.parent, tmp_path / "demo" / "case")
    shutil.copytree(command_folder, tmp_path / "demo" / "result")
    whole_run, from_nodes, *others = examples(PAGE)
    names = {}
    with chdir(tmp_path):
        exec(whole_run, names)
        assert largest_gap_mm(names["tracking"].result(), command_result) < 0.05
        assert (tmp_path / "exports" / "targets.csv").read_text().count("tumour-centre") >= 12

        exec(from_nodes, names)
        assert largest_gap_mm(names["result"], command_result) < 0.05
        assert largest_gap_mm(names["result"], run_case(names["case"], tmp_path / "again")) < 0.05
        names["tracking"].saveResults(tmp_path / "saved")
        assert largest_gap_mm(names["result"], load_result(tmp_path / "saved")) == 0

        for block in others:
            exec(block, names)
        corrected = names["tracking"].result()
        assert largest_error_mm(corrected, kidney_clip) < 5
        assert corrected.frames[8].marked
        assert corrected.frames.row(1) == command_result.frames.row(1)


def test_the_page_lists_exactly_the_calls_settings_and_roles_that_exist(catalog):
    def first_column(section):
        return " ".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))

    _, nodes, calls, listed = map(first_column, re.split("## Nodes|## Calls|## Settings", PAGE.read_text("utf-8")))
    logics = ShapeCatalogLogic, ContourRegistrationLogic, PreopIntraopSegLogic
    public = {name for each in logics for name in dir(each) if name[0] != "_" and callable(getattr(each, name))}
    assert set(re.findall(r"`(\w+)\(", calls)) == public
    assert set(re.findall(r"`(\w+)`", listed)) == set(settings.NAMES)
    assert [catalog.nodes(role) for role in re.findall(r"`(\w+)`", nodes)] == [[]] * 26


def test_slicers_own_process_imports_neither_numba_nor_torch(bundles):
    script = """
import sys
from prereglib.scene.headless import start_scene
from prereglib.scene import ContourRegistrationLogic, PreopIntraopSegLogic, ShapeCatalogLogic
start_scene().ReadFromMRB(sys.argv[1], True)
catalog, registration, tracking = ShapeCatalogLogic(), ContourRegistrationLogic(), PreopIntraopSegLogic()
catalog.setWeight(0, 1), registration.landmarkPairs(), registration.clickModelReady(), registration.bringIntoView()
tracking.showFrame(4), tracking.describeFrame(), tracking.editValidRegion(), tracking.track(), tracking.evaluate()
print(tracking.status(), {"numba", "torch", "PySide6"} & sys.modules.keys())
"""
    output = subprocess.run([sys.executable, "-c", script, bundles / "tracked.mrb"], capture_output=True, text=True)
    assert (output.stdout, output.stderr) == ("good set()\n", "")
