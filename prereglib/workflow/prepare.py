"""The work before surgery: from a case's `[anatomy]` to organ models with their points and curves.

VTK, SimpleITK and SciPy are imported only on the way to building, so that a model from the cache arrives quickly.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from prereglib.catalog.anatomy import Anatomy, attach_marks
from prereglib.catalog.model import OrganModel, check_ct_holds
from prereglib.catalog.settings import CatalogSettings
from prereglib.catalog.volume import Shape
from prereglib.errors import InputError
from prereglib.io.anatomy import content_of, read_imported, read_marks, read_positions_mm, read_shapes
from prereglib.io.case_anatomy import AnatomySection
from prereglib.io.model_file import Arrays, ModelFile, models_from_arrays, models_to_arrays, read_models
from prereglib.progress import Progress, silent
from prereglib.workflow.cache import cache_key, cached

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
    sources = {
        "anatomy": _anatomy_digest(section),
        "imported": _imported_digests(section),
        "code": cache_key(code=BUILDING_CODE),
    }
    held_mm = read_positions_mm(section.held, section.coordinates)

    def build() -> Arrays:
        progress("Reading the anatomy", 0, 1)
        shapes = read_shapes(section)
        progress("Reading the anatomy", 1, 1)
        content = build_models(
            shapes,
            section.organs,
            section.catalog,
            preset=preset,
            seed=seed,
            held_mm=held_mm,
            side=section.side,
            landmarks_mm=read_positions_mm(section.landmarks, section.coordinates),
            follows=section.follows,
            imported=read_imported(section),
            progress=progress,
        )
        return models_to_arrays(replace(content, record=content.record | sources))

    key = cache_key(sources, held_mm, section.catalog, preset, seed, code=())
    return models_from_arrays(cached("organs", key, build, use_cache=use_cache))


def build_models(
    shapes: Mapping[str, Shape],
    organs: Sequence[str],
    settings: CatalogSettings,
    *,
    preset: str,
    seed: int,
    held_mm: np.ndarray,
    **options: Any,
) -> ModelFile:
    """What `build_organs` makes of these arguments, with its record, exactly as it will be once stored."""
    from prereglib.catalog.build import build_organs

    models, notes = build_organs(shapes, organs, settings, preset=preset, seed=seed, held_mm=held_mm, **options)
    record = {"settings": settings.model_dump(mode="json"), "held_mm": held_mm.tolist(), "preset": preset, "seed": seed}
    return models_from_arrays(models_to_arrays(ModelFile(models, notes, record)))


def check_ct(section: AnatomySection, organs: Mapping[str, OrganModel]) -> None:
    """Refuse a CT that cannot be read, or that does not hold the organs."""
    if section.ct:
        from prereglib.io.anatomy_volumes import read_volume

        ct = read_volume(section.ct)
        for model in organs.values():
            check_ct_holds(ct, model)


def named_network(section: AnatomySection) -> Path | None:
    """The trained network that the case's model file names, which lies beside that file."""
    if not section.model or not (name := read_models(section.model).record.get("network")):
        return None
    return section.model.parent / Path(str(name)).name


def _anatomy_digest(section: AnatomySection) -> str:
    """Covers all that cleaning depends on."""
    inputs: dict[str, Any] = section.model_dump(
        include={"segmentation", "labels", "masks", "meshes", "coordinates", "side", "follows"}
    )
    landmarks_mm = read_positions_mm(section.landmarks, section.coordinates)
    return cache_key(section.organs, content_of(inputs), landmarks_mm, section.catalog.tumours, code=())


def _imported_digests(section: AnatomySection) -> dict[str, str]:
    return {organ: cache_key(content_of(entry.model_dump()), code=()) for organ, entry in section.imported.items()}


def _open_model(section: AnatomySection, path: Path, preset: str) -> ModelFile:
    """The model file's organs, if they are the case's."""
    content = read_models(path)
    if missing := [name for name in section.organs if name not in content.organs]:
        fault: str | None = f"it has no model of '{missing[0]}', only of {', '.join(content.organs)}"
    else:
        fault = _other_catalog(section, content.record) or _other_anatomy(section, content)
    if fault:
        raise InputError(f"{path}: {fault}. Build it again with `prereg model`, or leave `model` out of the case.")
    built_with = content.record.get("preset", preset)
    notes = [f"The model file's catalog is that of the preset '{built_with}'."] if built_with != preset else []
    return ModelFile({name: content.organs[name] for name in section.organs}, content.notes + notes, content.record)


def _other_catalog(section: AnatomySection, record: dict[str, Any]) -> str | None:
    """What the case asks of the catalog that the model was not built with."""
    settings = section.catalog.model_dump(mode="json")
    if section.catalog.model_fields_set and record.get("settings") != settings:
        return "it was built with other settings than [anatomy.catalog] gives"
    if section.imported and record.get("imported") != _imported_digests(section):
        return "it was not built from the shapes that [anatomy.imported] gives"
    held_mm, built_mm = read_positions_mm(section.held, section.coordinates), np.array(record.get("held_mm", []))
    if len(held_mm) and (held_mm.shape != built_mm.shape or np.abs(held_mm - built_mm).max() > SAME_ANATOMY_MM):
        return "it was not built with the points that `held` gives"
    return None


def _other_anatomy(section: AnatomySection, content: ModelFile) -> str | None:
    """How the case's shapes differ from the model's. Other bytes may be the same anatomy, so the surfaces decide."""
    if not section.has_shapes or content.record.get("anatomy") == _anatomy_digest(section):
        return None
    from prereglib.catalog.cleaning import clean_organs
    from prereglib.catalog.surfaces import surface_gap_mm

    organs, _ = clean_organs(
        read_shapes(section),
        section.organs,
        tumours=section.catalog.tumours,
        side=section.side,
        landmarks_mm=read_positions_mm(section.landmarks, section.coordinates),
        follows=section.follows,
    )
    for organ in organs:
        case, model = organ.meshes, content.organs[organ.name].meshes
        if case.keys() != model.keys():
            return f"it was built for another anatomy: it has {', '.join(model)}, and the case has {', '.join(case)}"
        gap_mm, name = max((surface_gap_mm(case[name], model[name]), name) for name in case)
        if gap_mm > SAME_ANATOMY_MM:
            return f"it was built for another anatomy: its '{name}' lies {gap_mm:.1f} mm from the case's"
    return None
