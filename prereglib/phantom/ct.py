"""The phantom's scan and its segmentation."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter

from prereglib.catalog.volume import Volume
from prereglib.phantom.anatomy import Organ

_FAT_HU, _NOISE_HU = -95, 9
_ENHANCED_HU = {"kidney": 185, "tumour": 95, "buried-tumour": 70, "liver": 110, "liver-tumour": 50}
_MARGIN_MM = 14


def scan(organs: Sequence[Organ], rng: np.random.Generator) -> tuple[Volume, Volume, dict[str, int]]:
    """A contrast CT of the organs in fat, their label map on the same grid, and each structure's label."""
    spacing_mm = 1.5 if any(organ.name == "liver" for organ in organs) else 1.0
    corners_mm = np.vstack([organ.surface.vertices_mm for organ in organs])
    origin_mm = np.floor(corners_mm.min(axis=0)) - _MARGIN_MM
    label_map = np.zeros(((corners_mm.max(axis=0) + _MARGIN_MM - origin_mm) / spacing_mm).astype(int), np.uint8)
    labels: dict[str, int] = {}
    for organ in organs:
        for name, solid in organ.solids.items():
            labels[name] = len(labels) + 1
            voxels = (organ.meshes[name].vertices_mm - origin_mm) / spacing_mm
            box = tuple(map(slice, voxels.min(axis=0).astype(int), voxels.max(axis=0).astype(int) + 2))
            inside = solid.level(origin_mm + spacing_mm * np.moveaxis(np.mgrid[box], 0, -1)) < 0
            label_map[box][inside] = labels[name]

    hounsfield = np.array([_FAT_HU, *(_ENHANCED_HU[name] for name in labels)], np.float32)[label_map]
    hounsfield = gaussian_filter(hounsfield, 0.7) + _NOISE_HU * rng.standard_normal(label_map.shape, np.float32)
    index_to_ct = np.diag([spacing_mm, spacing_mm, spacing_mm, 1.0])
    index_to_ct[:3, 3] = origin_mm
    return Volume(hounsfield.astype(np.int16), index_to_ct), Volume(label_map, index_to_ct), labels
