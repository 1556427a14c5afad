"""The forms for what is done with a result: the overlay, the evaluation, the report and the exports."""

import qt

from prereglib.panels import desktop
from prereglib.panels.controls import tool_tip
from prereglib.panels.panel import Panel
from prereglib.panels.paths import browse_for_folders, typed_path

_EXPORT_COLUMNS = 3


class ReviewForm:
    def __init__(self, panel: Panel) -> None:
        self._ui, self._logic = ui, logic = panel.ui, panel.logic

        overlay = panel.section(ui.overlaySection)
        for widget, name in (
            (ui.overlayBox, "overlay"),
            (ui.opacitySlider, "opacity"),
            (ui.marginBox, "marginMm"),
            (ui.uncertaintyBox, "showUncertainty"),
            (ui.depthShadingBox, "depthShading"),
            (ui.toolsInFrontBox, "toolsInFront"),
        ):
            overlay.setting(widget, name)
        overlay.table(
            ui.structureTable,
            lambda: [(name, name not in logic.value("hidden")) for name in logic.structures()],
            self._show_structure,
        )

        self._evaluation = evaluation = panel.section(ui.evaluationSection)
        browse_for_folders(ui.truthPath)
        evaluation.table_node(ui.targetTable, "targetTable")
        evaluation.button(ui.evaluateButton, self._evaluate, "evaluate")
        evaluation.table_node(ui.evaluationTable, "evaluationTable")

        self._export = export = panel.section(ui.exportSection)
        self._export_boxes = {}
        for number, (kind, description) in enumerate(logic.exportKinds().items()):
            box = self._export_boxes[kind] = qt.QCheckBox(kind)
            box.objectName, box.toolTip, box.checked = kind + "ExportBox", tool_tip(description), kind == "targets"
            box.connect("toggled(bool)", lambda: panel.refresh_soon())
            ui.exportKindsBox.layout().addWidget(box, *divmod(number, _EXPORT_COLUMNS))
        export.button(
            ui.exportButton,
            self._export_chosen,
            lambda: logic.waitingFor("export") or ("" if self._ticked_kinds() else "Tick what to export."),
        )
        export.button(ui.reportButton, self._write_report, "writeReport")
        export.button(ui.saveResultsButton, self._save_results, "saveResults")
        export.saver(ui.exportSceneButton, "exportScene", "Save a scene to share", "result.mrb")

    def _show_structure(self, row: int, column: int, shown: bool) -> None:
        name = self._logic.structures()[row]
        others = [each for each in self._logic.value("hidden") if each != name]
        self._logic.setValue("hidden", others if shown else [*others, name])

    def _evaluate(self) -> None:
        self._evaluation.run(
            self._logic.evaluate(typed_path(self._ui.truthPath), wait=False), self._evaluation.status.say
        )

    def _ticked_kinds(self) -> list[str]:
        return [kind for kind, box in self._export_boxes.items() if box.checked]

    def _export_chosen(self) -> None:
        if folder := desktop.ask_empty_folder("Where to export", "exports"):
            frames = [self._logic.frame()] if self._ui.thisFrameBox.checked else None
            job = self._logic.export(folder, self._ticked_kinds(), frames=frames, wait=False)
            self._export.run(job, lambda _: self._export.status.say(f"Exported to {folder}."))

    def _write_report(self) -> None:
        if path := desktop.ask_new_file("Save the report", "report.html"):
            self._export.run(self._logic.writeReport(path, wait=False), lambda _: desktop.open_in_browser(path))

    def _save_results(self) -> None:
        if folder := desktop.ask_empty_folder("Where to save the results", "results"):
            job = self._logic.saveResults(folder, wait=False)
            self._export.run(job, lambda _: self._export.status.say(f"Saved the results in {folder}."))
