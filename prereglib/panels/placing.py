"""Slicer's place mode, switched on and off by a panel's buttons."""

from collections.abc import Callable
from typing import Any

import slicer


def interaction_node() -> Any:
    return slicer.mrmlScene.GetNodeByID("vtkMRMLInteractionNodeSingleton")


def _selection_node() -> Any:
    return slicer.mrmlScene.GetNodeByID("vtkMRMLSelectionNodeSingleton")


class Placing:
    """Which button, if any, the user's clicks in the views are being collected for."""

    def __init__(self) -> None:
        self._button: Any = None
        self._markups: Any = None
        self._observer: int | None = None
        self._was_persistent = 0

    def start(self, button: Any, markups: Any, on_point: Callable[[], None] | None = None) -> None:
        self.stop()
        interaction = interaction_node()
        self._button, self._markups, self._was_persistent = button, markups, interaction.GetPlaceModePersistence()
        if on_point:
            self._observer = markups.AddObserver(markups.PointPositionDefinedEvent, lambda *_: on_point())
        _selection_node().SetReferenceActivePlaceNodeClassName(markups.GetClassName())
        _selection_node().SetActivePlaceNodeID(markups.GetID())
        interaction.SetPlaceModePersistence(1)
        interaction.SetCurrentInteractionMode(interaction.Place)

    def stop(self) -> None:
        if self._button is None:
            return
        interaction = interaction_node()
        if self.is_for(self._button):
            interaction.SetCurrentInteractionMode(interaction.ViewTransform)
        interaction.SetPlaceModePersistence(self._was_persistent)
        if self._observer is not None:
            self._markups.RemoveObserver(self._observer)
        self._button = self._markups = self._observer = None

    def is_for(self, button: Any) -> bool:
        """False once the user has left place mode by a right click, or has picked other markups in the toolbar."""
        interaction = interaction_node()
        return (
            self._button is button
            and interaction.GetCurrentInteractionMode() == interaction.Place
            and _selection_node().GetActivePlaceNodeID() == self._markups.GetID()
        )
