"""The work before surgery: from a case's `[anatomy]` to organ models with their points and curves."""

import numpy as np

from prereglib.catalog.anatomy import Anatomy, attach_marks
from prereglib.io.anatomy import read_shapes
from prereglib.io.case_anatomy import AnatomySection
from prereglib.io.markups import read_curves, read_points
from prereglib.io.model_file import Arrays, ModelFile, models_from_arrays, models_to_arrays, read_models
from prereglib.progress import Progress, silent
from prereglib.workflow.cache import cache_key, cached

BUILDING_CODE = ("catalog", "geometry/mesh.py", "io/anatomy*.py", "io/model_file.py", "workflow/prepare.py")


def prepare_anatomy(
    section: AnatomySection,
    *,
    preset: str = "default",
    seed: int = 0,
    use_cache: bool = True,
    progress: Progress = silent,
) -> Anatomy:
    landmarks, targets, held = (
        read_points(path, section.coordinates) if path else {}
        for path in (section.landmarks, section.targets, section.held)
    )
    curves = [
        (label, curve)
        for label, paths in section.curves.items()
        for path in paths
        for curve in read_curves(path, section.coordinates)
    ]

    def build() -> Arrays:
        from prereglib.catalog.build import build_organs

        organs, notes = build_organs(
            read_shapes(section),
            section.organs,
            section.catalog,
            preset=preset,
            seed=seed,
            side=section.side,
            landmarks_mm=np.reshape(list(landmarks.values()), (-1, 3)),
            held_mm=np.reshape(list(held.values()), (-1, 3)),
            follows=section.follows,
            progress=progress,
        )
        return models_to_arrays(ModelFile(organs, notes, {}))

    if section.model:
        content = read_models(section.model)
    else:
        inputs = section.model_dump(exclude={"targets", "curves", "ct"})
        key = cache_key(inputs, preset, seed, code=BUILDING_CODE)
        content = models_from_arrays(cached("organs", key, build, use_cache=use_cache))
    return attach_marks(content.organs, landmarks, targets, curves, content.notes, section.follows)


def check_anatomy(section: AnatomySection) -> list[str]:
    return prepare_anatomy(section).notes
