"""Finds and installs the Python packages that are missing from Slicer, leaving Slicer's own as they are."""

import importlib
import importlib.metadata
import importlib.util
import subprocess
import tempfile
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

from prereglib.errors import InputError
from prereglib.panels import desktop

SLICERS_OWN = ("numpy", "scipy", "SimpleITK", "vtk")
_PROJECT = Path(__file__).parents[2] / "pyproject.toml"  # CMake installs it beside the library.


def _version(name: str) -> str | None:
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return None


def _is_met(requirement: Requirement) -> bool:
    if requirement.name in SLICERS_OWN or (requirement.marker and not requirement.marker.evaluate()):
        return True
    if requirement.name.startswith("opencv"):  # Its variants overwrite each other's files, so any will do.
        return importlib.util.find_spec("cv2") is not None
    if requirement.name == "numba" and desktop.setting("WorkerPython"):  # Only the worker imports it.
        return True
    version = _version(requirement.name)
    return version is not None and requirement.specifier.contains(version, prereleases=True)


def missing(extra: str | None = None) -> list[Requirement]:
    """What Slicer's Python lacks of the project's dependencies, or of one of its extras."""
    project = tomllib.loads(_PROJECT.read_text(encoding="utf-8"))["project"]
    listed = project["optional-dependencies"][extra] if extra else project["dependencies"]
    return [requirement for requirement in map(Requirement, listed) if not _is_met(requirement)]


def names(requirements: list[Requirement]) -> str:
    return ", ".join(requirement.name for requirement in requirements)


def install(requirements: list[Requirement], wheels: Path | None = None) -> None:
    """Installs from the package index or, on a computer with no network, from the folder `wheels`."""
    source = ["--no-index", "--find-links", str(wheels)] if wheels else ["--retries", "1"]
    pins = [f"{name}=={version}\n" for name in SLICERS_OWN if (version := _version(name))]
    with tempfile.TemporaryDirectory() as folder:
        constraints = Path(folder) / "constraints.txt"
        constraints.write_text("".join(pins), encoding="utf-8")
        try:
            desktop.pip_install([*map(str, requirements), "--only-binary", ":all:", "-c", str(constraints), *source])
        except subprocess.CalledProcessError as error:
            raise InputError(
                f"Could not install {names(requirements)}; the Python console has pip's reason. With no network, "
                "install from a folder of wheels. If there is no build for this Slicer, as with numba and torch on "
                "macOS, name another Python under Settings."
            ) from error
    importlib.invalidate_caches()


def offer_extra(extra: str, purpose: str) -> bool:
    """Asks before installing what an optional feature lacks. False if the user declines."""
    requirements = [] if desktop.setting("WorkerPython") else missing(extra)
    if not requirements:
        return True
    if not desktop.confirm(f"{purpose} needs {names(requirements)}, a large download. Install into Slicer's Python?"):
        return False
    install(requirements)
    return True
