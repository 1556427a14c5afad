import re
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

from scene_checks import largest_error_mm, largest_gap_mm
from test_docs import examples

from prereglib import load_result, run_case
from prereglib.scene import ContourRegistrationLogic, PreopIntraopSegLogic, ShapeCatalogLogic

PAGE = Path(__file__).parents[2] / "docs" / "slicer-console.md"


def test_the_examples_run_and_agree_with_the_command(kidney_clip, command_result, tmp_path):
    shutil.copytree(kidney_clip.case_path.parent, tmp_path / "demo" / "case")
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
        assert largest_error_mm(names["tracking"].result(), kidney_clip) < 5


def test_the_page_names_only_calls_and_settings_that_exist(catalog):
    calls, settings = PAGE.read_text(encoding="utf-8").split("## Calls")[1].split("## Settings")
    logics = ShapeCatalogLogic, ContourRegistrationLogic, PreopIntraopSegLogic
    assert [name for name in re.findall(r"`(\w+)\(", calls) if not any(hasattr(each, name) for each in logics)] == []
    for row in settings.splitlines()[4:]:
        for name in re.findall(r"`(\w+)`", row.split("|")[1]):
            catalog.value(name)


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
