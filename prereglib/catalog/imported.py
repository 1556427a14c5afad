"""Shapes from another simulator, carried over to the organ's grid."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from prereglib.catalog.fill import sample_vectors
from prereglib.catalog.tissue import Tissue
from prereglib.catalog.volume import Volume
from prereglib.errors import InputError

MOST_SPLINE_POINTS = 2500


@dataclass(frozen=True, eq=False)
class CorrespondingMeshes:
    """The vertices of a surface or volume mesh, at rest and in each deformed shape."""

    rest_mm: np.ndarray
    """(V, 3)."""
    shapes_mm: Iterable[np.ndarray]
    """(V, 3) each."""

    def move(self, tissue: Tissue) -> np.ndarray:
        """Where each shape (S, N, 3) takes the body's nodes, by the smoothest field through the vertices."""
        gap_mm = float(np.median(KDTree(self.rest_mm).query(tissue.organ.surface.vertices_mm)[0]))
        if gap_mm > 0.1 * tissue.size_mm:
            raise InputError(
                f"The imported rest mesh lies {gap_mm:.0f} mm from the surface of '{tissue.organ.name}'. It must be "
                "that organ, undeformed, in the same coordinates and in millimetres."
            )
        distinct = np.unique(self.rest_mm.round(3), axis=0, return_index=True)[1]
        used = np.random.default_rng(0).permutation(distinct)[:MOST_SPLINE_POINTS]
        shapes_mm = np.stack([shape_mm[used] for shape_mm in self.shapes_mm], axis=1)
        return RBFInterpolator(self.rest_mm[used], shapes_mm, kernel="linear", degree=1)(tissue.body.nodes_mm).swapaxes(
            0, 1
        )


@dataclass(frozen=True, eq=False)
class DisplacementFields:
    """Fields (X, Y, Z, 3) that give each CT point's displacement, in LPS millimetres."""

    fields: Iterable[Volume]

    def move(self, tissue: Tissue) -> np.ndarray:
        """Where each field (S, N, 3) takes the body's nodes."""
        moved_mm = []
        for number, field in enumerate(self.fields, 1):
            index = field.indices(tissue.organ.surface.vertices_mm)
            if (inside := ((index >= -1) & (index <= field.values.shape[:3])).all(axis=1).mean()) < 0.9:
                raise InputError(f"Imported field {number} covers only {inside:.0%} of '{tissue.organ.name}'.")
            moved_mm.append(tissue.body.nodes_mm + sample_vectors(field, tissue.body.nodes_mm))
        return np.array(moved_mm)


Imported = CorrespondingMeshes | DisplacementFields


def imported_displacements(imported: Imported, tissue: Tissue, rms_mm: float | None) -> np.ndarray:
    """Each shape's displacement (S, N, 3) of the body's nodes, less its rigid motion, however large that is."""
    masses = tissue.volumes_mm3
    rest_mm = tissue.body.nodes_mm - np.average(tissue.body.nodes_mm, axis=0, weights=masses)
    displacements_mm = imported.move(tissue)
    if not np.isfinite(displacements_mm).all():
        raise InputError(f"The shapes imported for '{tissue.organ.name}' hold values that are not numbers.")
    for shape_mm in displacements_mm:
        shape_mm -= np.average(shape_mm, axis=0, weights=masses)
        shape_mm[:] = Rotation.align_vectors(rest_mm, shape_mm, masses)[0].apply(shape_mm) - rest_mm
    found_mm = float(np.sqrt(np.mean(np.square(displacements_mm).sum(axis=2) @ tissue.importance)))
    if not 0.05 <= found_mm <= 0.3 * tissue.size_mm:
        raise InputError(
            f"The shapes imported for '{tissue.organ.name}' deform it by {found_mm:.3g} mm RMS, which is no organ's "
            "deformation. Check that they are in millimetres, and that meshes keep their vertices in one order."
        )
    return displacements_mm * (rms_mm or found_mm) / found_mm
