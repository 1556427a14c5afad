"""The model file: organ models as a zip of plain NumPy arrays, which is safe to open because nothing is pickled."""

import json
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from prereglib.catalog.deformation import GridModes
from prereglib.catalog.model import Catalog, OrganModel
from prereglib.errors import InputError
from prereglib.geometry.mesh import Mesh
from prereglib.io.atomic import atomic_path
from prereglib.io.schema import clean_name

FORMAT, VERSION = "PreRegExtension organ model", 1
MODEL_BYTES = 2**30
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError, RuntimeError, MemoryError)
"""What reading a damaged .npz can raise."""

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class ModelFile:
    organs: dict[str, OrganModel]
    notes: list[str]
    record: dict[str, Any]
    """How the models were made: the settings, and digests of the inputs, never their paths."""


def write_models(
    path: str | Path,
    organs: Mapping[str, OrganModel],
    notes: Sequence[str] = (),
    record: Mapping[str, Any] | None = None,
) -> None:
    write_arrays(path, models_to_arrays(ModelFile(dict(organs), list(notes), dict(record or {}))), compress=True)


def read_models(path: str | Path) -> ModelFile:
    try:
        return models_from_arrays(read_arrays(path))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or 'this is damaged'}") from None
    except (*DAMAGE, LookupError, TypeError, AttributeError):
        raise InputError(
            f"{path}: this is damaged, or is no organ model. Build it again with `prereg model`."
        ) from None


def write_arrays(path: str | Path, arrays: Mapping[str, Any], compress: bool = False) -> None:
    """Write a .npz. NumPy's own `savez` would pickle objects, and in 2.0 leaves the zip open on a full disk."""
    compression = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    with atomic_path(path) as temporary, zipfile.ZipFile(temporary, "w", compression) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def read_arrays(path: str | Path) -> Arrays:
    """Every array of a .npz, each checked against its CRC."""
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MODEL_BYTES:
            raise InputError(f"it unpacks to more than the limit of {MODEL_BYTES // 2**20} MB")
        arrays = {}
        for name in archive.namelist():
            with archive.open(name) as member:
                arrays[name.removesuffix(".npy")] = np.lib.format.read_array(member, allow_pickle=False)
        return arrays


def models_to_arrays(content: ModelFile) -> Arrays:
    header = {"format": FORMAT, "version": VERSION, "organs": len(content.organs)}
    arrays = {"header": _from_json(header | {"notes": content.notes, "record": content.record})}
    for number, model in enumerate(content.organs.values()):
        arrays |= {f"organ{number}.{key}": array for key, array in model_to_arrays(model).items()}
    return arrays


def models_from_arrays(arrays: Mapping[str, np.ndarray]) -> ModelFile:
    header = json.loads(arrays["header"].tobytes())
    if header["format"] != FORMAT or header["organs"] < 1:
        raise ValueError("another format")
    if header["version"] != VERSION:
        raise InputError(
            f"this model file has version {header['version']!r}, and version {VERSION} is the one that can be read. "
            "Update PreRegExtension, or build the model again."
        )
    organs = {}
    for number in range(header["organs"]):
        prefix = f"organ{number}."
        model = model_from_arrays({key[len(prefix) :]: arrays[key] for key in arrays if key.startswith(prefix)})
        organs[model.name] = model
    return ModelFile(organs, [str(note) for note in header["notes"]], dict(header["record"]))


def model_to_arrays(model: OrganModel) -> Arrays:
    """One model as numeric arrays. Its names are JSON in an array of bytes."""
    names = {
        "meshes": list(model.meshes),
        "healthy": model.healthy,
        "loads": model.catalog.loads if model.catalog else None,
    }
    arrays = {
        "names": _from_json(names),
        "grid_mm": np.append(model.modes.origin_mm, model.modes.spacing_mm),
        "mean_mm": model.modes.mean_mm,
        "modes_mm": model.modes.modes_mm,
        "cut_vertices": model.cut_vertices,
    }
    for number, (name, mesh) in enumerate(model.meshes.items()):
        arrays |= {f"vertices{number}_mm": mesh.vertices_mm, f"faces{number}": mesh.faces}
        if name in model.exposure_mm:
            arrays[f"exposure{number}_mm"] = model.exposure_mm[name]
    if model.catalog:
        arrays |= {"catalog_weights": model.catalog.weights, "variance_share": model.catalog.variance_share}
    return arrays


def model_from_arrays(arrays: Mapping[str, np.ndarray]) -> OrganModel:
    """The inverse of `model_to_arrays`. Arrays that do not fit together raise ValueError or KeyError."""

    def take(key: str, dtype: type, *shape: int) -> np.ndarray:
        """The array, which must be finite and of that shape, where -1 allows any size."""
        array = arrays[key]
        sizes = zip(shape, array.shape, strict=True)
        if any(wanted not in (-1, size) for wanted, size in sizes) or not (np.abs(array) < 1e9).all():
            raise ValueError(f"{key} is damaged")
        return np.ascontiguousarray(array, dtype)

    names = json.loads(arrays["names"].tobytes())
    grid_mm, mean_mm = take("grid_mm", float, 4), take("mean_mm", np.float32, -1, -1, -1, 3)
    modes = GridModes(grid_mm[:3], float(grid_mm[3]), mean_mm, take("modes_mm", np.float32, *mean_mm.shape, -1))
    if modes.spacing_mm <= 0 or min(mean_mm.shape) < 2:
        raise ValueError("the grid is damaged")
    meshes, exposure_mm = {}, {}
    for number, name in enumerate(map(clean_name, names["meshes"])):
        mesh = Mesh(take(f"vertices{number}_mm", float, -1, 3), take(f"faces{number}", np.int32, -1, 3))
        # Compiled loops index with these unchecked.
        if mesh.faces.min() < 0 or mesh.faces.max() >= len(mesh.vertices_mm):
            raise ValueError(f"the faces of {name} are damaged")
        meshes[name] = mesh
        if f"exposure{number}_mm" in arrays:
            exposure_mm[name] = take(f"exposure{number}_mm", float, len(arrays["vertices0_mm"]))
    catalog = None
    if names["loads"] is not None:
        loads = tuple(map(clean_name, names["loads"]))
        weights = take("catalog_weights", float, len(loads), modes.mode_count)
        catalog = Catalog(loads, weights, take("variance_share", float, modes.mode_count))
    organ = clean_name(names["meshes"][0])
    surface, cut_vertices = meshes.pop(organ), take("cut_vertices", np.int32, -1)
    if ((cut_vertices < 0) | (cut_vertices >= len(surface.vertices_mm))).any():
        raise ValueError("the cut is damaged")
    healthy = tuple(map(clean_name, names["healthy"]))
    return OrganModel(organ, surface, meshes, exposure_mm, modes, catalog, healthy, cut_vertices)


def _from_json(value: object) -> np.ndarray:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)
