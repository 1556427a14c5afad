"""The modules open in a Slicer that has none of our packages, and install them without touching its own."""

import importlib.metadata
import json
import subprocess
import sys
from pathlib import Path

import pytest
import slicer
from slicer_host.application import CHECKOUT, MODULES

# Run in a process of its own, which finds neither the packages nor the library, as after a drag and drop.
FRESH_SLICER = """
import importlib.metadata, json, sys
from pathlib import Path
testing, folder = sys.argv[1:]
ABSENT = {"av", "click", "cv2", "matplotlib", "numba", "platformdirs", "pydantic", "sklearn", "torch", "tqdm"}
sys.modules.update(dict.fromkeys(ABSENT))
version = importlib.metadata.version
importlib.metadata.version = lambda name: version("no-such-package" if name in ABSENT else name)

sys.path[:] = [testing, *(each for each in sys.path if Path(each).resolve() != Path(testing).resolve().parent)]
from slicer_host import application, user
host = application.Application(folder)
person, seen = user.User(host), {}
for name in application.MODULES:
    person.open(name)
    seen[name] = person.reads(), person.find("installButton").isVisible(), person.find("demoButton").isVisible()
print(json.dumps(seen))
"""


def test_every_module_opens_with_nothing_installed(tmp_path):
    command = [sys.executable, "-c", FRESH_SLICER, CHECKOUT / "Testing", tmp_path]
    seen = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout)
    assert list(seen) == list(MODULES)
    for text, offers_install, offers_demo in seen.values():
        assert "needs some Python packages: av," in text
        assert "opencv-python-headless" in text
        assert offers_install
        assert not offers_demo


@pytest.fixture
def absent(monkeypatch):
    """The names of the distributions that Slicer's Python seems to lack."""
    names, version = {"av", "numba"}, importlib.metadata.version
    monkeypatch.setattr(
        importlib.metadata, "version", lambda name: version("no-such-package" if name in names else name)
    )
    return names


def test_installing_pins_slicers_own_packages_and_brings_the_panels_to_life(user, absent, monkeypatch, tmp_path):
    def pip_install(arguments):
        calls.append((arguments, Path(arguments[arguments.index("-c") + 1]).read_text().split()))
        absent.clear()

    calls = []
    monkeypatch.setattr(slicer.packaging, "pip_install", pip_install)
    user.open("PreopIntraopSeg")
    user.open("ShapeCatalog")
    user.press("installWheelsButton", tmp_path)

    [(arguments, pins)] = calls
    assert [each.partition(">")[0] for each in arguments[:2]] == ["av", "numba"]
    assert arguments[2:4] == ["--only-binary", ":all:"]
    assert arguments[-3:] == ["--no-index", "--find-links", str(tmp_path)]
    assert pins == [f"{name}=={importlib.metadata.version(name)}" for name in ("numpy", "scipy", "SimpleITK", "vtk")]
    for module in ("ShapeCatalog", "PreopIntraopSeg"):
        user.open(module)
        assert user.find("demoButton").isVisible()
        assert not user.find("installButton").isVisible()


def test_a_failed_installation_names_the_packages(user, absent, monkeypatch):
    def pip_install(arguments):
        raise subprocess.CalledProcessError(1, arguments)

    monkeypatch.setattr(slicer.packaging, "pip_install", pip_install)
    user.open("ShapeCatalog")
    user.press("installButton")
    assert user.errors()[0].startswith("Could not install av, numba")
    assert not user.panel.ui.settingsSection.collapsed
    assert user.find("installButton").isEnabled()


def test_with_another_python_for_the_worker_slicer_needs_no_numba(user, absent):
    absent.remove("av")
    user.open("ShapeCatalog")
    assert "numba" in user.reads()
    user.enter("workerPythonPath", "no such program")
    user.press("workerPythonButton")
    assert user.errors() == ["There is no program at no such program."]
    user.enter("workerPythonPath", f'"{sys.executable}"')
    user.press("workerPythonButton")
    assert user.find("demoButton").isVisible()


def test_an_extra_is_installed_only_with_consent(user, absent):
    from prereglib.panels import packages

    absent.add("torch")
    user.application.answers.extend([False, True])
    assert not packages.offer_extra("network", "The pose network")
    assert not user.application.pip_calls
    assert packages.offer_extra("network", "The pose network")
    assert any(argument.startswith("torch") for argument in user.application.pip_calls[0])
