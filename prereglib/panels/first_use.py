"""The forms that work before the Logic can: installing the packages, and choosing the worker's Python."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import ctk

from prereglib.errors import InputError
from prereglib.panels import desktop, packages
from prereglib.panels.paths import typed_path
from prereglib.panels.section import Section
from prereglib.panels.status import DOUBTFUL, show_text

if TYPE_CHECKING:
    from prereglib.panels.panel import Panel


def apply_worker_setting(logic: Any) -> None:
    if python := desktop.setting("WorkerPython"):
        logic.setWorkerPython(python, desktop.startup_environment())
    else:
        logic.setWorkerPython(None)


class FirstUseForm:
    def __init__(self, panel: "Panel", settings: Section) -> None:
        self._panel, self._settings = panel, settings
        self._ui = ui = panel.ui

        self._section = Section(panel, ui.firstUseBox)
        self._section.button(ui.installButton, self._install)
        self._section.button(ui.installWheelsButton, self._install_from_wheels)

        # A virtual environment's Python is a link, and what it points to has none of its packages.
        ui.workerPythonPath.options = ctk.ctkPathLineEdit.DontResolveSymlinks
        settings.button(ui.workerPythonButton, self._use_worker_python)

    def make_logic(self) -> Any:
        """The panel's Logic, or None while the form says what stands in its way."""
        logic, problem = None, ""
        if lacking := packages.missing():
            problem = f"This extension needs some Python packages: {packages.names(lacking)}."
        else:
            try:
                logic = self._panel.logic_class()
            except ImportError as error:
                problem = f"A package is installed but does not load: {error}. Restart Slicer, or reinstall it."
        show_text(self._ui.firstUseLabel, problem, DOUBTFUL)
        self._ui.firstUseBox.visible = bool(problem)
        self._ui.installBox.visible = bool(lacking)
        return logic

    def show_worker_python(self) -> None:
        self._ui.workerPythonPath.currentPath = desktop.setting("WorkerPython")

    def _install(self, wheels: Path | None = None) -> None:
        self._section.status.say("Installing. This takes a few minutes.", DOUBTFUL)
        self._ui.installBox.enabled = False  # Slicer 5.10 runs the event loop meanwhile, with no dialog in the way.
        try:
            packages.install(packages.missing(), wheels)
        except InputError:
            self._ui.settingsSection.collapsed = False  # The message points there.
            raise
        finally:
            self._ui.installBox.enabled = True
        self._section.status.say("")
        self._panel.enter()

    def _install_from_wheels(self) -> None:
        if folder := desktop.ask_folder("Folder of wheels"):
            self._install(folder)

    def _use_worker_python(self) -> None:
        python = typed_path(self._ui.workerPythonPath)
        if python and not python.is_file():
            raise InputError(f"There is no program at {python}.")
        if self._panel.is_busy():
            raise InputError("Wait for the running job, or cancel it.")
        desktop.store_setting("WorkerPython", str(python.absolute()) if python else "")
        if self._panel.logic is not None:
            apply_worker_setting(self._panel.logic)
        self._panel.enter()
        self._settings.status.say(f"Long work now runs in {python or 'the Python that comes with Slicer'}.")
