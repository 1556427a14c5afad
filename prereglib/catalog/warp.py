"""Deforming the CT with its organ."""

import numpy as np
import SimpleITK as sitk

from prereglib.catalog.fill import sample_vectors
from prereglib.catalog.images import from_image, to_image
from prereglib.catalog.model import OrganModel, check_ct_holds
from prereglib.catalog.volume import Volume, lattice_around

MARGIN_MM = 20
INVERSION_STEPS = 40


def displacement_field(model: OrganModel, weights: np.ndarray) -> Volume:
    """How far each CT point moves (X, Y, Z, 3), on the modes' own grid."""
    modes = model.modes
    index_to_ct = np.diag([*[modes.spacing_mm] * 3, 1.0])
    index_to_ct[:3, 3] = modes.origin_mm
    return Volume(modes.mean_mm + modes.modes_mm @ np.asarray(weights, np.float32), index_to_ct)


def warp_volume(ct: Volume, model: OrganModel, weights: np.ndarray) -> Volume:
    """The part of the CT around the organ, deformed by the weights. It keeps the CT's frame, slices and type."""
    check_ct_holds(ct, model)
    forward = displacement_field(model, weights)
    moved_mm = model.embed_surface().at(np.asarray(weights))
    square = _squared(ct)
    reach, margin = square.indices(moved_mm), MARGIN_MM / square.spacing_mm
    low, high = np.floor(reach.min(axis=0) - margin).astype(int), np.ceil(reach.max(axis=0) + margin).astype(int)
    window = square.holding(np.zeros(high - low + 1, np.uint8), low)

    # Resampling asks where each point came from. Half steps find that even where tissue was much compressed.
    lattice = lattice_around(window.corners_mm, model.modes.spacing_mm / 2, 1)
    points_mm = lattice.positions_mm(np.argwhere(lattice.values == 0))
    back_mm = np.zeros_like(points_mm)
    for _ in range(INVERSION_STEPS):
        miss_mm = back_mm + sample_vectors(forward, points_mm + back_mm)
        if np.abs(miss_mm).max() < 0.01:
            break
        back_mm -= miss_mm / 2
    transform = sitk.DisplacementFieldTransform(to_image(lattice.holding(back_mm.reshape(*lattice.values.shape, 3))))
    return from_image(sitk.Resample(to_image(ct), to_image(window), transform, sitk.sitkLinear, float(ct.values.min())))


def _squared(ct: Volume) -> Volume:
    """The CT's lattice without the shear of a tilted gantry, which a NIfTI file could not hold."""
    axes, shear = np.linalg.qr(ct.index_to_ct[:3, :3])
    index_to_ct = ct.index_to_ct.copy()
    index_to_ct[:3, :3] = axes * np.diag(shear)
    return Volume(ct.values, index_to_ct)
