"""Catalogs as folders of meshes or displacement fields, for exchange with other simulators."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from prereglib.catalog.imported import CorrespondingMeshes, DisplacementFields, Imported
from prereglib.catalog.model import OrganModel
from prereglib.catalog.warp import displacement_field
from prereglib.errors import InputError
from prereglib.geometry.mesh import Mesh
from prereglib.io.anatomy_mesh_parser import READERS
from prereglib.io.anatomy_meshes import read_vertices, write_mesh
from prereglib.io.anatomy_volumes import read_field, volume_suffix, write_volume
from prereglib.io.case_anatomy import ImportedCatalog

MOST_SHAPES = 2000


def read_catalog(entry: ImportedCatalog, coordinates: str = "LPS") -> Imported:
    """The shapes that a case imports. Each file is read when its turn comes."""
    files = []
    for path in entry.shapes:
        found = [file for file in sorted(path.iterdir()) if _holds_shape(file, entry)] if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path}: it holds no {'meshes' if entry.rest else 'fields; meshes need a rest mesh'}")
        files += found
    if len(files) > MOST_SHAPES:
        raise InputError(f"{entry.shapes[0]}: {len(files)} shapes is past the limit of {MOST_SHAPES}")
    if not entry.rest:
        return DisplacementFields(map(read_field, files))
    vertices = read_vertices([entry.rest, *files], coordinates)
    rest_mm = next(vertices)

    def shapes_mm() -> Iterator[np.ndarray]:
        for file, vertices_mm in zip(files, vertices, strict=True):
            if len(vertices_mm) != len(rest_mm):
                raise InputError(f"{file}: it has {len(vertices_mm)} vertices, but the rest mesh has {len(rest_mm)}")
            yield vertices_mm

    return CorrespondingMeshes(rest_mm, shapes_mm())


def write_catalog(folder: str | Path, model: OrganModel) -> None:
    """Write rest.vtp, and each shape both as a mesh under meshes/ and as a displacement field under fields/."""
    if not model.catalog:
        raise InputError(f"The model of '{model.name}' has no catalog to export.")
    folder, tissue = Path(folder), model.embed_surface()
    write_mesh(folder / "rest.vtp", model.surface)
    for number, (load, weights) in enumerate(zip(model.catalog.loads, model.catalog.weights, strict=True)):
        name = f"{number:04d}-{''.join(filter(str.isalnum, load))}"
        write_mesh(folder / "meshes" / f"{name}.vtp", Mesh(tissue.at(weights), model.surface.faces))
        write_volume(folder / "fields" / f"{name}.nrrd", displacement_field(model, weights))


def _holds_shape(file: Path, entry: ImportedCatalog) -> bool:
    if file.name.startswith(".") or (entry.rest and file.samefile(entry.rest)):
        return False
    return file.suffix.lower() in READERS if entry.rest else volume_suffix(file) is not None
