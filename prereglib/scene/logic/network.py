"""The calls that train, load and save LCENN."""

from typing import Any

import numpy as np

from prereglib.errors import InputError
from prereglib.io.network_file import read_network, write_network
from prereglib.registration.nrivr.settings import TrainingSettings
from prereglib.registration.nrivr.weights import NetworkWeights
from prereglib.scene import anatomy, camera, settings, state, tables
from prereglib.scene.jobs import Task, runner
from prereglib.scene.logic.base import BaseLogic
from prereglib.scene.logic.calls import File, absolute, idle, needs
from prereglib.scene.names import require_among


def _network() -> NetworkWeights:
    if (network := camera.network.get()) is None:
        raise InputError("Train or load a network.")
    return network


class NetworkLogic(BaseLogic):
    @needs(idle, anatomy.required_file)
    def trainNetwork(self, wait: bool = True, **training: Any) -> Any:
        """Train LCENN for the organ. `training` are fields of `TrainingSettings`. It resumes after a cancel."""
        organ = anatomy.organ_name()
        arguments = {"surfaces": {organ: anatomy.models()[organ].surface}, "settings": _training(training)}
        task = Task("preparing:train_for_patient", arguments, {"done": _keep}, [state.node("organData")])
        return runner.start("trainNetwork", task, wait)

    @needs(idle)
    def trainAcrossPatients(self, folder: File, coordinates: str = "LPS", wait: bool = True, **training: Any) -> Any:
        """`trainNetwork` on a folder with one mesh for each patient."""
        require_among(coordinates, "coordinate system", ("LPS", "RAS"))
        arguments = {"folder": absolute(folder), "coordinates": coordinates, "settings": _training(training)}
        task = Task("preparing:train_across_patients", arguments, {"done": _keep})
        return runner.start("trainAcrossPatients", task, wait)

    @needs(idle)
    def loadNetwork(self, path: File | None) -> None:
        """Use a trained LCENN, or with None no network."""
        _keep(read_network(absolute(path)) if path else None)

    @needs(_network)
    def saveNetwork(self, path: File) -> None:
        write_network(absolute(path), _network())

    def describeNetwork(self) -> str:
        return network.record.summary() if (network := camera.network.get()) else ""


def _training(given: dict[str, Any]) -> TrainingSettings:
    chosen = settings.get()
    implied: dict[str, Any] = {"view_range_deg": chosen.registration.half_ranges_deg, "seed": chosen.registration.seed}
    if chosen.trainingSteps:
        implied["steps"] = chosen.trainingSteps
    return settings.checked(TrainingSettings, implied | given)


def _keep(network: NetworkWeights | None) -> str:
    losses = network.record.losses if network else []
    columns = {name: np.array([getattr(each, name) for each in losses]) for name in ("step", "training", "validation")}
    with state.changing():
        camera.network.set(network)
        tables.set_plot("lossPlot", tables.set_columns("lossTable", "LCENN's training", columns), "Loss")
    return network.record.summary() if network else ""
