"""The form at the top of every panel: whole cases, the organ being worked on, and the notes."""

from pathlib import Path
from typing import TYPE_CHECKING

from prereglib.panels import desktop
from prereglib.panels.status import DOUBTFUL, show_text

if TYPE_CHECKING:
    from prereglib.panels.panel import Panel


def _ask_case() -> Path | None:
    return desktop.ask_file("Open a case", "Cases (*.toml)")


class CaseForm:
    def __init__(self, panel: "Panel") -> None:
        self._panel, self._logic = panel, panel.logic
        ui, logic = panel.ui, panel.logic

        self.section = section = panel.section(ui.caseBox)
        section.button(ui.demoButton, self.open_demo, "openDemo")
        section.button(ui.openCaseButton, self._open_case, "openCase")
        section.button(ui.openResultsButton, self._open_results, "openResults")
        section.button(ui.saveCaseButton, self._save_case, "saveCase")
        section.show_when(logic.organs, ui.saveCaseButton)
        section.choice(ui.organCombo, logic.organs, lambda: logic.value("organ"), self._choose_organ)
        section.show_when(lambda: len(logic.organs()) > 1, ui.organLabel, ui.organCombo)
        section.on_refresh(lambda: show_text(ui.notesLabel, "\n".join(logic.notes()), DOUBTFUL))

    def open_demo(self) -> None:
        if self._may_replace_work():
            self.section.run(self._logic.openDemo(wait=False), self._demo_opened)

    def _demo_opened(self, _: object) -> None:
        self._panel.show_anatomy()
        self.section.status.say(
            "The demo's catalog is built and its first frame is marked. Press Register in Contour Registration, "
            "then Track in Preop-Intraop Segmentation."
        )

    def _open_case(self) -> None:
        if (path := _ask_case()) and self._may_replace_work():
            self.section.run(self._logic.openCase(path, wait=False), lambda _: self._panel.show_anatomy())

    def _open_results(self) -> None:
        if (folder := desktop.ask_folder("Folder of results")) and self._may_replace_work():
            with_case = desktop.confirm("Open the case that was run too? It brings the pictures and the marks.")
            job = self._logic.openResults(folder, _ask_case() if with_case else None, wait=False)
            self.section.run(job, lambda _: self._panel.show_anatomy())

    def _save_case(self) -> None:
        if folder := desktop.ask_empty_folder("Where to save the case", "case"):
            job = self._logic.saveCase(folder, wait=False)
            self.section.run(job, lambda path: self.section.status.say(f"Saved {path}."))

    def _choose_organ(self, organ: str) -> None:
        self._panel.placing.stop()
        self._logic.setValue("organ", organ)

    def _may_replace_work(self) -> bool:
        has_work = self._logic.organs() or self._logic.source()
        return not has_work or desktop.confirm("This replaces the extension's inputs and results. Go on?")
