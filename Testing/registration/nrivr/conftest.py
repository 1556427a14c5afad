import pytest

from prereglib.io.case import load_case
from prereglib.registration.nrivr.settings import TrainingSettings
from prereglib.workflow.network import bind_network, train_network
from prereglib.workflow.prepare import prepare_anatomy


@pytest.fixture(scope="session")
def liver(liver_still):
    return prepare_anatomy(load_case(liver_still.case_path).anatomy).organs["liver"]


@pytest.fixture(scope="session")
def weights(liver):
    """A tenth of the default training."""
    pytest.importorskip("torch")
    return train_network({"liver": liver.surface}, TrainingSettings(steps=1600, contours=700))


@pytest.fixture(scope="session")
def network(weights, liver):
    return bind_network(weights, liver)
