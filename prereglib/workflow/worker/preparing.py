"""The tasks before surgery: the organ model, the network and the calibration."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from prereglib.geometry.mesh import Mesh
from prereglib.io.case_anatomy import ImportedCatalog
from prereglib.io.model_file import ModelFile
from prereglib.registration.nrivr.settings import TrainingSettings
from prereglib.registration.nrivr.weights import NetworkWeights
from prereglib.workflow.worker.link import Link

if TYPE_CHECKING:
    from prereglib.calibration.result import Calibration


def build_catalog(link: Link, imported: dict[str, tuple[ImportedCatalog, str]], **arguments: Any) -> ModelFile:
    """`imported` has an organ's shapes from the user's simulator, and their coordinates."""
    from prereglib.io.anatomy_catalogs import read_catalog
    from prereglib.workflow.prepare import build_models

    catalogs = {organ: read_catalog(*entry) for organ, entry in imported.items()}
    return build_models(**arguments, imported=catalogs, progress=link.progress)


def train_for_patient(link: Link, surfaces: dict[str, Mesh], settings: TrainingSettings) -> NetworkWeights:
    from prereglib.workflow.network import train_network

    return train_network(surfaces, settings, progress=link.progress)


def train_across_patients(link: Link, folder: Path, coordinates: str, settings: TrainingSettings) -> NetworkWeights:
    from prereglib.workflow.network import read_cohort

    return train_for_patient(link, read_cohort(folder, coordinates, link.progress), settings)


def calibrate(link: Link, **arguments: Any) -> "Calibration":
    from prereglib.workflow.calibrate import calibrate

    return calibrate(**arguments, progress=link.progress)
