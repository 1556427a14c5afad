"""The network file: LCENN's weights as safetensors, which holds only numbers, with its record as JSON."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from prereglib.errors import InputError
from prereglib.extras import require_extra
from prereglib.io.atomic import write_bytes
from prereglib.io.text import read_bytes
from prereglib.registration.nrivr.weights import VERSION, NetworkWeights, TrainingRecord

NETWORK_BYTES = 64 * 2**20
_RECORD = "record"


def write_network(path: str | Path, weights: NetworkWeights) -> None:
    require_extra("network", "safetensors")
    from safetensors.numpy import save

    write_bytes(path, save(network_to_arrays(weights)))


def read_network(path: str | Path) -> NetworkWeights:
    require_extra("network", "safetensors")
    from safetensors import SafetensorError
    from safetensors.numpy import load

    content = read_bytes(Path(path), NETWORK_BYTES)
    try:
        weights = network_from_arrays(load(content))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (SafetensorError, ValueError, KeyError, TypeError, RecursionError):
        raise InputError(f"{path}: this is damaged, or is no network from `prereg train`.") from None
    if not weights.finished:
        raise InputError(f"{path}: this network's training was not finished.")
    return weights


def network_to_arrays(weights: NetworkWeights) -> dict[str, np.ndarray]:
    """A network as numeric arrays. Its record is JSON in an array of bytes."""
    return weights.arrays | {_RECORD: np.frombuffer(weights.record.model_dump_json().encode(), np.uint8)}


def network_from_arrays(arrays: Mapping[str, np.ndarray]) -> NetworkWeights:
    """The inverse of `network_to_arrays`. Arrays that are no network raise ValueError, KeyError or TypeError."""
    record = json.loads(arrays[_RECORD].tobytes())
    if record["version"] != VERSION:
        raise InputError(
            f"this network has version {record['version']!r}, and version {VERSION} is the one that can be read. "
            "Update PreRegExtension, or train the network again."
        )
    numbers = {name: array for name, array in arrays.items() if name != _RECORD}
    if not all((np.abs(array) < 1e9).all() for array in numbers.values()):
        raise ValueError("the weights are not finite")
    return NetworkWeights(numbers, TrainingRecord.model_validate(record))
