"""The work before surgery: from a case's `[anatomy]` to organ models with their points and curves.

VTK, SimpleITK and SciPy are imported only on the way to building, so that a model from the cache arrives quickly.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from prereglib.catalog.anatomy import Anatomy, attach_marks
from prereglib.catalog.model import OrganModel
from prereglib.errors import InputError
from prereglib.geometry.mesh import Mesh
from prereglib.io.anatomy import content_of, read_marks, read_positions_mm, read_shapes
from prereglib.io.case_anatomy import AnatomySection
from prereglib.io.model_file import Arrays, ModelFile, models_from_arrays, models_to_arrays, read_models
from prereglib.progress import Progress, silent
from prereglib.workflow.cache import cache_key, cached

if TYPE_CHECKING:
    from prereglib.catalog.solid import CleanOrgan

BUILDING_CODE = ("catalog", "geometry/mesh.py", "io/anatomy*.py", "io/model_file.py", "workflow/prepare.py")
SAME_ANATOMY_MM = 0.5


def prepare_anatomy(
    section: AnatomySection,
    *,
    preset: str = "default",
    seed: int = 0,
    use_cache: bool = True,
    progress: Progress = silent,
) -> Anatomy:
    """The case's organ models, from its model file, from the cache or newly built, with its marks attached."""
    landmarks, targets, curves = read_marks(section)
    content = prepare_models(section, preset=preset, seed=seed, use_cache=use_cache, progress=progress)
    return attach_marks(content.organs, landmarks, targets, curves, content.notes, section.follows)


def prepare_models(
    section: AnatomySection,
    *,
    preset: str = "default",
    seed: int = 0,
    use_cache: bool = True,
    progress: Progress = silent,
) -> ModelFile:
    """The organ models alone, with the record of how they were made."""
    if section.model:
        return _open_model(section, section.model, preset)
    record = {
        "anatomy": _anatomy_digest(section),
        "held_mm": read_positions_mm(section.held, section.coordinates).tolist(),
        "imported": {
            organ: cache_key(content_of(entry.model_dump()), code=()) for organ, entry in section.imported.items()
        },
        "settings": section.catalog.model_dump(mode="json"),
        "preset": preset,
        "seed": seed,
        "code": cache_key(code=BUILDING_CODE),
    }

    def build() -> Arrays:
        from prereglib.catalog.build import model_organs

        imported = {}
        if section.imported:
            from prereglib.io.anatomy_catalogs import read_catalog

            imported = {organ: read_catalog(entry, section.coordinates) for organ, entry in section.imported.items()}
        cleaned, notes = _clean(section, progress)
        held_mm = np.reshape(record["held_mm"], (-1, 3))
        organs, more = model_organs(cleaned, section.catalog, preset, seed, held_mm, imported, progress)
        return models_to_arrays(ModelFile(organs, notes + more, record))

    return models_from_arrays(cached("organs", cache_key(record, code=()), build, use_cache=use_cache))


def check_ct(section: AnatomySection, organs: Mapping[str, OrganModel]) -> None:
    """Refuse a CT that cannot be read, or that does not hold the organs."""
    if section.ct:
        from prereglib.catalog.warp import check_ct_holds
        from prereglib.io.anatomy_volumes import read_volume

        ct = read_volume(section.ct)
        for model in organs.values():
            check_ct_holds(ct, model)


def named_network(section: AnatomySection) -> Path | None:
    """The trained network that the case's model file names, which lies beside that file."""
    if not section.model or not (name := read_models(section.model).record.get("network")):
        return None
    return section.model.parent / Path(str(name)).name


def _clean(section: AnatomySection, progress: Progress = silent) -> tuple[list["CleanOrgan"], list[str]]:
    from prereglib.catalog.cleaning import clean_organs

    progress("Reading the anatomy", 0, 1)
    shapes = read_shapes(section)
    progress("Reading the anatomy", 1, 1)
    return clean_organs(
        shapes,
        section.organs,
        tumours=section.catalog.tumours,
        side=section.side,
        landmarks_mm=read_positions_mm(section.landmarks, section.coordinates),
        follows=section.follows,
        progress=progress,
    )


def _anatomy_digest(section: AnatomySection) -> str:
    """Covers all that cleaning depends on."""
    inputs: dict[str, Any] = section.model_dump(
        include={"segmentation", "labels", "masks", "meshes", "coordinates", "side", "follows"}
    )
    landmarks_mm = read_positions_mm(section.landmarks, section.coordinates)
    return cache_key(section.organs, content_of(inputs), landmarks_mm, section.catalog.tumours, code=())


def _open_model(section: AnatomySection, path: Path, preset: str) -> ModelFile:
    """The model file's organs, if they are the case's."""
    content = read_models(path)
    rebuild = "Build it again with `prereg model`, or leave `model` out of the case."
    if missing := [name for name in section.organs if name not in content.organs]:
        raise InputError(f"{path}: it has no model of '{missing[0]}', only of {', '.join(content.organs)}. {rebuild}")
    organs = {name: content.organs[name] for name in section.organs}
    settings = section.catalog.model_dump(mode="json")
    if section.catalog.model_fields_set and content.record.get("settings", settings) != settings:
        raise InputError(f"{path}: it was built with other settings than [anatomy.catalog] gives. {rebuild}")
    # Other bytes may still be the same anatomy, saved again or with other landmarks, so the surfaces decide.
    if section.has_shapes and content.record.get("anatomy") != _anatomy_digest(section):
        for organ in _clean(section)[0]:
            if difference := _difference(organ.meshes, organs[organ.name].meshes):
                raise InputError(f"{path}: it was built for another anatomy: {difference}. {rebuild}")
    built_with = content.record.get("preset", preset)
    notes = [f"The model file's catalog is that of the preset '{built_with}'."] if built_with != preset else []
    return ModelFile(organs, content.notes + notes, content.record)


def _difference(case: dict[str, Mesh], model: dict[str, Mesh]) -> str | None:
    from prereglib.catalog.surfaces import surface_gap_mm

    if case.keys() != model.keys():
        return f"it has {', '.join(model)}, and the case has {', '.join(case)}"
    gap_mm, name = max((surface_gap_mm(case[name], model[name]), name) for name in case)
    return f"its '{name}' lies {gap_mm:.1f} mm from the case's" if gap_mm > SAME_ANATOMY_MM else None
