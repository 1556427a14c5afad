"""What the three Widgets have in common: their forms, their life in Slicer, and following the scene."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any, ClassVar

import qt
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget

from prereglib.panels import desktop, layouts
from prereglib.panels.case import CaseForm
from prereglib.panels.first_use import FirstUseForm
from prereglib.panels.jobs import JobWatcher
from prereglib.panels.placing import Placing, interaction_node
from prereglib.panels.section import Section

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

        self.ui = SimpleNamespace()
        self._add_shared_form("FirstUse")
        self._needing_logic = [
            *map(self._add_shared_form, ("Case", *self.forms_above)),
            self._add_form(self.resourcePath(f"UI/{self.moduleName}.ui")),
            *map(self._add_shared_form, self.forms_below),
        ]
        self._add_shared_form("Settings")
        self._needing_logic += [self.ui.presetCombo, self.ui.presetCaption, self.ui.seedBox, self.ui.seedCaption]
        self.layout.addStretch(1)
        self._settings = self.section(self.ui.settingsSection)
        self._first_use = FirstUseForm(self, self._settings)
        self._start()

    def _add_shared_form(self, name: str) -> Any:
        return self._add_form(Path(__file__).parent / "ui" / f"{name}.ui")

    def _add_form(self, path: Path | str) -> Any:
        form, children = desktop.load_form(path)
        self.layout.addWidget(form)
        vars(self.ui).update(vars(children))
        return form

    def _start(self) -> None:
        """Brings the panel to life, unless something must be installed first."""
        self.logic = self._first_use.make_logic()
        for widget in self._needing_logic:
            widget.visible = self.logic is not None
        if self.logic is not None:
            self.case = CaseForm(self)
            self._settings.setting(self.ui.presetCombo, "preset", lambda: _PRESETS)
            self._settings.setting(self.ui.seedBox, "seed")
            self.bind()

    def bind(self) -> None:
        """Ties the widgets to `self.logic`. Called once, when all packages are there."""

    def arrange(self) -> None:
        """Sets up the views for what the scene holds. Called on entering the module and after opening a case."""

    def section(self, box: Any) -> Section:
        self._sections.append(Section(self, box))
        return self._sections[-1]

    def show_anatomy(self) -> None:
        """Centres the views on a new organ model and its CT."""
        layouts.centre_on_organ(self.logic)
        if self._entered:
            self.arrange()

    def is_busy(self) -> bool:
        return self.logic is not None and self.logic.job is not None and self.logic.job.running

    # What Slicer calls

    def enter(self) -> None:
        self._entered = True
        self._first_use.show_worker_python()
        if self.logic is None:  # Another of the three panels may have installed the packages.
            self._start()
        if self.logic is not None:
            self._observe()
            self.arrange()
            self.refresh()

    def exit(self) -> None:
        self._entered = False
        self.placing.stop()

    def cleanup(self) -> None:
        self.exit()
        self.jobs.stop()
        self._refresh_timer.stop()
        self._forget_observers()
        if self.logic is not None:
            self.logic.shutdown()

    # Following the scene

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
            self.case.section.run(self.logic.job)
        for section in self._sections:
            section.refresh()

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
        qt.QTimer.singleShot(0, self._enter_again)

    def _enter_again(self) -> None:
        if self._entered:
            self.enter()
