"""A result as plain arrays, and as a file that opens without its inputs."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from prereglib.catalog.anatomy import Anatomy, AnatomyCurve, AnatomyPoint
from prereglib.errors import InputError
from prereglib.fitting.fit import OrganFit
from prereglib.geometry.camera import Camera
from prereglib.io.model_file import DAMAGE, model_from_arrays, model_to_arrays, read_arrays, write_arrays
from prereglib.io.results import Result
from prereglib.io.results_folder import undo_interrupted_swap
from prereglib.registration.result import LandmarkResidual, LineResidual, Rival

RESULT_NAME = "result.npz"
PARTIAL_NAME = "partial"
"""The folder, under the output folder, of an unfinished run."""
JOURNAL_NAME = "frames.bin"
"""Beside the result of an unfinished run: all its frames' records, in the order in which they were found."""
_FORMAT, _VERSION = "PreRegExtension result", 1


def result_to_arrays(result: Result) -> dict[str, np.ndarray]:
    """Numeric arrays that hold the whole result. All text is JSON in the array `header`."""
    anatomy = result.anatomy
    header = {
        "format": _FORMAT,
        "version": _VERSION,
        "kind": result.kind,
        "frame_count": result.frame_count,
        "organs": list(anatomy.organs),
        "landmarks": {name: asdict(point) for name, point in anatomy.landmarks.items()},
        "targets": {name: asdict(point) for name, point in anatomy.targets.items()},
        "curves": [asdict(curve) for curve in anatomy.curves],
        "rig": {eye: asdict(camera) for eye, camera in result.rig.items()},
        "valid": list(result.valid),
        "landmark_residuals": [asdict(residual) for residual in result.landmarks],
        "line_residuals": [asdict(residual) for residual in result.lines],
        "rivals": {organ: [_rival_fields(rival) for rival in rivals] for organ, rivals in result.rivals.items()},
        "notes": result.notes,
        "settings": result.settings,
        "versions": result.versions,
        "timing": result.timing,
        "fingerprints": result.fingerprints,
    }
    text = json.dumps(header, default=lambda array: array.tolist())
    arrays = {"header": np.frombuffer(text.encode(), np.uint8), "frames": result.frames.records.view(np.uint8)}
    for index, model in enumerate(anatomy.organs.values()):
        arrays |= {f"organ{index}.{key}": array for key, array in model_to_arrays(model).items()}
    arrays |= {f"valid{index}": np.packbits(mask, axis=1) for index, mask in enumerate(result.valid.values())}
    if result.tool_colours is not None:
        arrays["tool_colours"] = result.tool_colours.astype(np.uint8)
    return arrays


def result_from_arrays(arrays: Mapping[str, np.ndarray]) -> Result:
    header = json.loads(arrays["header"].tobytes())
    if header["format"] != _FORMAT:
        raise ValueError("another format")
    if header["version"] != _VERSION:
        raise InputError(
            f"the result has format version {header['version']}, and this release reads {_VERSION}; "
            "update PreRegExtension"
        )
    organs = {}
    for index, name in enumerate(header["organs"]):
        prefix = f"organ{index}."
        organs[name] = model_from_arrays({k.removeprefix(prefix): arrays[k] for k in arrays if k.startswith(prefix)})
    anatomy = Anatomy(
        organs,
        {name: AnatomyPoint(**_with_arrays(point)) for name, point in header["landmarks"].items()},
        {name: AnatomyPoint(**_with_arrays(point)) for name, point in header["targets"].items()},
        [AnatomyCurve(**_with_arrays(curve)) for curve in header["curves"]],
        [],
    )
    rig = {eye: Camera(**_with_arrays(camera)) for eye, camera in header["rig"].items()}
    result = Result(
        anatomy,
        rig,
        header["kind"],
        header["frame_count"],
        {
            eye: np.unpackbits(arrays[f"valid{index}"], axis=1)[:, : rig[eye].width].astype(bool)
            for index, eye in enumerate(header["valid"])
        },
        [LandmarkResidual(**residual) for residual in header["landmark_residuals"]],
        [LineResidual(**residual) for residual in header["line_residuals"]],
        {
            organ: [Rival(**rival | {"fit": OrganFit(**_with_arrays(rival["fit"]))}) for rival in rivals]
            for organ, rivals in header["rivals"].items()
        },
        header["notes"],
        header["settings"],
        header["versions"],
        header["timing"],
        arrays["tool_colours"].astype(bool) if "tool_colours" in arrays else None,
        {int(frame): levels for frame, levels in header["fingerprints"].items()},
    )
    result.frames.add_rows(arrays["frames"].tobytes())
    return result


def save_result(path: str | Path, result: Result) -> None:
    write_arrays(path, result_to_arrays(result))


def load_result(path: str | Path) -> Result:
    """Open the result in an output folder, in its `partial` folder, or in a file written by `save_result`."""
    path = Path(path)
    if path.is_dir():
        undo_interrupted_swap(path)
        path /= RESULT_NAME
    if not path.is_file():
        if path.name == RESULT_NAME and ((partial := path.with_name(PARTIAL_NAME)) / RESULT_NAME).is_file():
            raise InputError(
                f"the run into {path.parent} has not finished; if it was interrupted, repeat its `prereg run` command "
                f"to resume, or give {partial} for the frames done so far"
            )
        raise InputError(f"{path} does not exist; give the folder that `prereg run` wrote")
    try:
        result = result_from_arrays(read_arrays(path))
        if path.name == RESULT_NAME and (journal := path.with_name(JOURNAL_NAME)).is_file():
            result.frames.add_rows(journal.read_bytes())
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (*DAMAGE, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged, or is not a result of `prereg run`") from error
    return result


def _rival_fields(rival: Rival) -> dict[str, Any]:
    return vars(rival) | {"fit": asdict(OrganFit(rival.fit.ct_to_camera, rival.fit.weights, rival.fit.status))}


def _with_arrays(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: np.array(value, float) if isinstance(value, list) else value for key, value in fields.items()}
