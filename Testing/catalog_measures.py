"""How well an organ model matches its segmentation, and how much of a foreign deformation its modes can express."""

import numpy as np
from scipy.spatial.transform import Rotation

from prereglib.catalog.fill import fill
from prereglib.catalog.volume import lattice_around
from prereglib.phantom.deformation import random_deformation


def voxel_faces_mm(mask, count, rng):
    """The centres of faces that part the mask's voxels from the background, drawn by area."""
    mask = mask.padded(1)
    faces = [np.argwhere(np.diff(mask.values, axis=axis)) + np.eye(3)[axis] / 2 for axis in range(3)]
    areas = np.repeat(1 / mask.spacing_mm, list(map(len, faces)))
    return mask.positions_mm(rng.choice(np.vstack(faces), count, p=areas / areas.sum()))


def points_inside_mm(mesh, count, rng):
    lattice = lattice_around(mesh.vertices_mm, np.cbrt(mesh.volume_mm3 / (5 * count)), 1)
    return lattice.positions_mm(rng.choice(np.argwhere(fill(mesh, lattice) > 0.5), count))


def aligned_mm(points_mm, onto_mm):
    """The points after the rigid motion that brings them closest to the others."""
    points_mm, centre_mm = points_mm - points_mm.mean(axis=0), onto_mm.mean(axis=0)
    return Rotation.align_vectors(onto_mm - centre_mm, points_mm)[0].apply(points_mm) + centre_mm


def share_of_error_left(model, rng, rms_mm, trials=10):
    """For each of the phantom's deformations: the mean error inside the organ with modes, over that of a rigid fit."""
    points_mm = points_inside_mm(model.surface, 1000, rng)
    tissue = model.modes.embed(points_mm)
    solver = np.linalg.pinv(tissue.modes_mm.reshape(3 * len(points_mm), -1).astype(float))
    shares = []
    for _ in range(trials):
        true_mm = points_mm + random_deformation(model.surface.vertices_mm, rng, rms_mm)(points_mm)
        rigid_error_mm = np.linalg.norm(aligned_mm(true_mm, points_mm) - points_mm, axis=1).mean()
        fitted_mm = points_mm
        for _ in range(10):
            true_mm = aligned_mm(true_mm, fitted_mm)
            fitted_mm = tissue.at(solver @ (true_mm - tissue.mean_mm).ravel())
        shares.append(np.linalg.norm(true_mm - fitted_mm, axis=1).mean() / rigid_error_mm)
    return np.array(shares)
