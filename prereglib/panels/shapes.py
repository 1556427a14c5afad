"""The form that steps through the catalog's shapes and tries its modes."""

from typing import Any

import ctk

from prereglib.panels import layouts
from prereglib.panels.controls import silenced
from prereglib.panels.panel import Panel

_FIRST_MODES = 5


class ShapesForm:
    def __init__(self, panel: Panel) -> None:
        self._ui, self._logic = ui, logic = panel.ui, panel.logic
        self._sliders: list[Any] = []
        self._shape_weights: list[float] = []

        self._section = section = panel.section(ui.shapesSection)
        ui.shapeSlider.connect("valueChanged(double)", lambda number: section.attempt(self._show_shape, number))
        ui.allModesBox.connect("toggled(bool)", lambda: panel.refresh_soon())
        section.only_when(logic.modeCount)
        section.on_refresh(self._update_shape)
        section.on_refresh(self._update_modes)
        section.button(ui.resetShapeButton, logic.resetShape)
        section.button(ui.varianceButton, self._show_variance)

    def _show_shape(self, number: float) -> None:
        """Shapes count from 1; 0 is the organ as scanned."""
        if number:
            self._logic.showShape(round(number) - 1)
        else:
            self._logic.resetShape()
        self._shape_weights = self._logic.weights().tolist()

    def _show_variance(self) -> None:
        layouts.show_ct_with_plot()
        self._logic.showPlot("variancePlot")

    def _update_shape(self) -> None:
        slider, weights = self._ui.shapeSlider, self._logic.weights()
        labels = ["As fitted, or as the sliders say" if weights.any() else "As scanned", *self._logic.shapeLabels()]
        with silenced(slider):
            slider.maximum = len(labels) - 1
            if weights.tolist() != self._shape_weights:
                slider.value = 0
        self._ui.shapeLabel.text = labels[round(slider.value)]

    def _update_modes(self) -> None:
        weights, shares = self._logic.weights(), self._logic.varianceShares()
        shown = len(weights) if self._ui.allModesBox.checked else min(len(weights), _FIRST_MODES)
        while len(self._sliders) < shown:
            self._add_slider()
        for mode, slider in enumerate(self._sliders):
            caption = self._ui.modeSliders.layout().labelForField(slider)
            slider.visible = caption.visible = mode < shown
            if mode < shown:
                caption.text = f"Mode {mode + 1} ({shares[mode]:.0%}):"
                with silenced(slider):
                    slider.value = float(weights[mode])

    def _add_slider(self) -> None:
        mode, slider = len(self._sliders), ctk.ctkSliderWidget()
        slider.minimum, slider.maximum, slider.singleStep, slider.pageStep = -3, 3, 0.1, 1
        slider.suffix = " SD"
        slider.connect(
            "valueChanged(double)", lambda weight: self._section.attempt(self._logic.setWeight, mode, weight)
        )
        self._ui.modeSliders.layout().addRow(f"Mode {mode + 1}:", slider)
        self._sliders.append(slider)
