"""Reading the structures and marks that a case's `[anatomy]` lists."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from prereglib.catalog.anatomy import Curves, Points
from prereglib.catalog.volume import Shape
from prereglib.errors import InputError
from prereglib.io.anatomy_meshes import named_coordinates, read_meshes
from prereglib.io.case_anatomy import AnatomySection
from prereglib.io.markups import TO_LPS, read_curves, read_points
from prereglib.io.p2ilf import read_contours_3d

if TYPE_CHECKING:
    from prereglib.catalog.imported import Imported

DETACHED_HEADERS = (".mhd", ".nhdr")


def read_shapes(section: AnatomySection) -> dict[str, Shape]:
    """Each structure as it was segmented, by name."""
    shapes: dict[str, Shape] = {}
    if section.segmentation or section.masks:
        from prereglib.io.anatomy_segments import read_mask_volume, read_segments

        if section.segmentation:
            shapes |= read_segments(section.segmentation, section.segments)
        for name, path in section.masks.items():
            shapes[name] = mask = read_mask_volume(path, is_organ=name in section.organs)
            if not mask.values.any():
                raise InputError(f"{path}: the mask of '{name}' is empty. Segment it, or leave it out.")
    return shapes | dict(
        zip(section.meshes, read_meshes(list(section.meshes.values()), section.coordinates), strict=True)
    )


def read_imported(section: AnatomySection) -> dict[str, "Imported"]:
    """The catalogs from the user's own simulator, by organ."""
    if not section.imported:
        return {}
    from prereglib.io.anatomy_catalogs import read_catalog

    return {organ: read_catalog(entry, section.coordinates) for organ, entry in section.imported.items()}


def read_marks(section: AnatomySection) -> tuple[Points, Points, Curves]:
    """The landmarks, the targets and the curves."""
    landmarks, targets = (
        read_points(path, section.coordinates) if path else {} for path in (section.landmarks, section.targets)
    )
    curves = [
        (label, curve)
        for label, paths in section.curves.items()
        for path in paths
        for curve in read_curves(path, section.coordinates)
    ]
    if section.contours:
        path = section.meshes[section.organs[0]]
        to_lps = TO_LPS[named_coordinates(path) or section.coordinates]
        curves += [(label, curve * to_lps) for label, curve in read_contours_3d(section.contours, path)]
    return landmarks, targets, curves


def read_positions_mm(path: Path | None, coordinates: str) -> np.ndarray:
    """The points (N, 3) of a markups file, or none."""
    return np.reshape(list(read_points(path, coordinates).values()) if path else [], (-1, 3))


def content_of(inputs: object) -> object:
    """Inputs as a cache key should see them: a header whose voxels are in other files stands for those too."""
    if isinstance(inputs, dict):
        return {key: content_of(value) for key, value in inputs.items()}
    if isinstance(inputs, list):
        return list(map(content_of, inputs))
    if isinstance(inputs, Path) and inputs.suffix.lower() in DETACHED_HEADERS:
        from prereglib.io.anatomy_volumes import voxel_digest

        return [inputs, voxel_digest(inputs)]
    return inputs
