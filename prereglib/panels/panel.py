"""What the three Widgets have in common: first use, the case buttons, settings, and following the scene."""

from pathlib import Path
from typing import Any, ClassVar

import qt
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget

from prereglib.errors import InputError
from prereglib.panels import desktop, layouts, packages
from prereglib.panels.deferred import apply_worker_setting
from prereglib.panels.jobs import JobWatcher
from prereglib.panels.placing import Placing, interaction_node
from prereglib.panels.section import Section
from prereglib.panels.status import DOUBTFUL, show_text

_BUSY_REFRESH_MS = 150  # A job may change the scene for every frame.
_PRESETS = {"default": "Best available", "paper": "As published"}


class Panel(ScriptedLoadableModuleWidget):
    """A subclass names its Logic and its shared forms, and ties its own widgets in `bind`."""

    logic_class: ClassVar[type]
    forms_above: ClassVar[tuple[str, ...]] = ()
    forms_below: ClassVar[tuple[str, ...]] = ()

    def setup(self) -> None:
        super().setup()
        self.logic: Any = None
        self.jobs, self.placing = JobWatcher(), Placing()
        self._sections: list[Section] = []
        self._observers: list[tuple[Any, int]] = []
        self._entered = False
        self._refresh_timer = qt.QTimer()
        self._refresh_timer.setSingleShot(True)
        self._refresh_timer.connect("timeout()", self.refresh)

        self._forms, self.ui = self._load_forms()
        self._first_use = Section(self, self.ui.firstUseBox)
        self._first_use.button(self.ui.installButton, self._install)
        self._first_use.button(self.ui.installWheelsButton, self._install_from_wheels)
        self._settings = self.section(self.ui.settingsSection)
        self.ui.workerPythonPath.currentPath = desktop.setting("WorkerPython")
        self._settings.button(self.ui.workerPythonButton, self._use_worker_python)
        self._start()

    def _load_forms(self) -> tuple[list[Any], Any]:
        shared = Path(__file__).parent / "ui"
        paths = [
            *(shared / f"{name}.ui" for name in ("FirstUse", "Case", *self.forms_above)),
            self.resourcePath(f"UI/{self.moduleName}.ui"),
            *(shared / f"{name}.ui" for name in (*self.forms_below, "Settings")),
        ]
        forms, children = zip(*map(desktop.load_form, paths), strict=True)
        for form, more in zip(forms, children, strict=True):
            self.layout.addWidget(form)
            vars(children[0]).update(vars(more))
        self.layout.addStretch(1)
        return list(forms[1:-1]), children[0]

    def _start(self) -> None:
        """Brings the panel to life, or says what must be installed first."""
        if self.logic is not None:
            return
        problem = ""
        if lacking := packages.missing():
            problem = f"This extension needs some Python packages: {packages.names(lacking)}."
        else:
            try:
                self.logic = self.logic_class()
            except ImportError as error:
                problem = f"A package is installed but does not load: {error}. Restart Slicer, or reinstall it."
        show_text(self.ui.firstUseLabel, problem, DOUBTFUL)
        self.ui.firstUseBox.visible = bool(problem)
        self.ui.installBox.visible = bool(lacking)
        self.ui.presetCombo.enabled = self.ui.seedBox.enabled = not problem
        for form in self._forms:
            form.visible = not problem
        if not problem:
            self._bind_case()
            self._settings.setting(self.ui.presetCombo, "preset", lambda: _PRESETS)
            self._settings.setting(self.ui.seedBox, "seed")
            self.bind()
            self._observe()

    def bind(self) -> None:
        """Ties the widgets to `self.logic`. Called once, when all packages are there."""

    def arrange(self) -> None:
        """Sets up the views for what the scene holds. Called on entering the module and after opening a case."""

    def section(self, box: Any) -> Section:
        self._sections.append(Section(self, box))
        return self._sections[-1]

    def enter(self) -> None:
        self._entered = True
        self._start()  # Another of the three panels may have installed the packages.
        if self.logic is not None:
            self._observe()
            self.arrange()
            self.refresh()

    def exit(self) -> None:
        self._entered = False
        self.placing.stop()

    def cleanup(self) -> None:
        self._entered = False
        self.jobs.stop()
        self._refresh_timer.stop()
        self._forget_observers()
        if self.logic is not None:
            self.logic.shutdown()

    # Following the scene

    def _observe(self) -> None:
        self._forget_observers()
        scene = slicer.mrmlScene
        for subject, event, react in (
            (self.logic.getParameterNode(), "ModifiedEvent", self.refresh_soon),
            (interaction_node(), "ModifiedEvent", self.refresh_soon),
            (scene, scene.NodeAddedEvent, self.refresh_soon),
            (scene, scene.NodeRemovedEvent, self.refresh_soon),
            (scene, scene.StartCloseEvent, self.placing.stop),
            (scene, scene.EndCloseEvent, self._scene_replaced),
            (scene, scene.EndImportEvent, self._scene_replaced),
        ):
            self._observers.append((subject, subject.AddObserver(event, lambda *_, react=react: react())))

    def _forget_observers(self) -> None:
        for subject, tag in self._observers:
            subject.RemoveObserver(tag)
        self._observers.clear()

    def _scene_replaced(self) -> None:
        for section in self._sections:
            section.status.say("")
        qt.QTimer.singleShot(0, lambda: self.enter() if self._entered else None)

    def is_busy(self) -> bool:
        return self.logic is not None and self.logic.job is not None and self.logic.job.running

    def refresh_soon(self) -> None:
        if self._entered and not (self.jobs.job and self._refresh_timer.isActive()):
            self._refresh_timer.start(_BUSY_REFRESH_MS if self.jobs.job else 0)

    def refresh(self) -> None:
        if self.logic is None:
            return
        if slicer.mrmlScene.IsBatchProcessing():
            self._refresh_timer.start(_BUSY_REFRESH_MS)
            return
        if self.is_busy() and self.jobs.job is None:  # Started in another panel or in the console.
            self._case.run(self.logic.job)
        for section in self._sections:
            section.refresh()

    # First use and settings

    def _install(self, wheels: Path | None = None) -> None:
        packages.install(packages.missing(), wheels)
        self.enter()

    def _install_from_wheels(self) -> None:
        if folder := desktop.ask_folder("Folder of wheels"):
            self._install(folder)

    def _use_worker_python(self) -> None:
        python = self.ui.workerPythonPath.currentPath.strip()
        if python and not Path(python).is_file():
            raise InputError(f"There is no program at {python}.")
        if self.is_busy():
            raise InputError("Wait for the running job, or cancel it.")
        desktop.store_setting("WorkerPython", python)
        if self.logic is not None:
            apply_worker_setting(self.logic)
        self.enter()
        self._settings.status.say(f"Long work now runs in {python or 'the Python that comes with Slicer'}.")

    # The case

    def _bind_case(self) -> None:
        ui, logic = self.ui, self.logic
        self._case = case = self.section(ui.caseBox)
        case.button(ui.demoButton, self.open_demo, "openDemo")
        case.button(ui.openCaseButton, self._open_case, "openCase")
        case.button(ui.saveCaseButton, self._save_case, "saveCase")
        case.choice(ui.organCombo, logic.organs, lambda: logic.value("organ"), self._choose_organ)
        case.show_when(lambda: len(logic.organs()) > 1, ui.organLabel, ui.organCombo)
        case.on_refresh(lambda: show_text(ui.notesLabel, "\n".join(logic.notes()), DOUBTFUL))

    def _choose_organ(self, organ: str) -> None:
        self.placing.stop()
        self.logic.setValue("organ", organ)

    def _may_replace_work(self) -> bool:
        has_work = self.logic.organs() or self.logic.value("source")
        return not has_work or desktop.confirm("This replaces the extension's inputs and results. Go on?")

    def show_anatomy(self, _: object = None) -> None:
        """Centres the views on a new organ model and its CT."""
        self.logic.showViews()
        desktop.fit_views()
        if self._entered:
            self.arrange()

    def open_demo(self) -> None:
        if self.logic is not None and self._may_replace_work():
            self._case.run(self.logic.openDemo(wait=False), self._demo_opened)

    def _demo_opened(self, _: object) -> None:
        self.show_anatomy()
        self._case.status.say(
            "The demo's catalog is built and its first frame is marked. Press Register in Contour Registration, "
            "then Track in Preop-Intraop Segmentation."
        )

    def _open_case(self) -> None:
        path = desktop.ask_file("Open a case", "Cases (*.toml)")
        if path and self._may_replace_work():
            self._case.run(self.logic.openCase(path, wait=False), self.show_anatomy)

    def _save_case(self) -> None:
        if folder := desktop.ask_folder("Folder for the case"):
            self._case.run(
                self.logic.saveCase(folder, wait=False), lambda path: self._case.status.say(f"Saved {path}.")
            )


def describe_module(parent: Any, title: str, help_text: str) -> None:
    """Fills in what Slicer shows about a module, and adds the extension's layouts."""
    parent.title = title
    parent.categories = ["IGT"]
    parent.dependencies = []
    parent.contributors = ["The PreRegExtension authors"]
    parent.helpText = help_text + " For research only; not for clinical use."
    parent.acknowledgementText = "Part of PreRegExtension."
    desktop.after_startup(layouts.register)
