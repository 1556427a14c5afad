"""Finding where the scan ended inside an organ, which leaves a flat face that the real organ does not have.

The surface's shape decides, because meshes and cropped masks do not say how far the scan reached.
"""

import numpy as np

from prereglib.geometry.mesh import Mesh

SKIN_MM, BELOW_MM = 1.0, 6.0
"""The depths under a plane at which the organ's cross-sections are compared."""
PARALLEL = np.cos(np.radians(3.5))
LEAST_FLAT_MM2 = 100.0
LEAST_BLUNTNESS, LEAST_AXIAL_BLUNTNESS = 0.43, 0.375
"""A sheer cut gives 1, a ball 0.1 and the flattest side of a whole liver 0.4. Most scans end in an axial slice."""
RIM_MM = 2.5
"""Smoothing bends the face and rounds its rim by about this much."""
PLANES_AT_ONCE = 500


def find_cut_vertices(surface: Mesh) -> np.ndarray:
    """The vertices (N,) of every flat face at which the organ ends while it is still broad."""
    areas_mm2 = np.linalg.norm(surface.face_areas_mm2, axis=1)
    normals = surface.face_areas_mm2 / np.maximum(areas_mm2, 1e-12)[:, None]
    centres_mm = surface.vertices_mm[surface.faces].mean(axis=1)
    heights_mm = (normals * centres_mm).sum(axis=1)
    is_cut = np.zeros(len(surface.vertices_mm), bool)
    for start in range(0, len(normals), PLANES_AT_ONCE):
        # Each face proposes its own plane, which counts if none of the organ lies beyond it.
        planes = np.arange(start, min(start + PLANES_AT_ONCE, len(normals)))
        vertex_depths_mm = heights_mm[planes, None] - normals[planes] @ surface.vertices_mm.T
        outermost = vertex_depths_mm.min(axis=1) > -RIM_MM
        planes, vertex_depths_mm = planes[outermost], vertex_depths_mm[outermost]

        depths_mm = heights_mm[planes, None] - normals[planes] @ centres_mm.T
        cosines = normals[planes] @ normals.T
        flat_mm2 = ((cosines > PARALLEL) & (np.abs(depths_mm) < SKIN_MM / 2)) @ areas_mm2
        # The faces above a cross-section project onto exactly that section.
        skin_mm2 = (cosines * (depths_mm < SKIN_MM)) @ areas_mm2
        below_mm2 = (cosines * (depths_mm < BELOW_MM)) @ areas_mm2
        least = np.where(np.abs(normals[planes, 2]) > PARALLEL, LEAST_AXIAL_BLUNTNESS, LEAST_BLUNTNESS)
        cuts = (flat_mm2 > LEAST_FLAT_MM2) & ((flat_mm2 + skin_mm2) / 2 > least * below_mm2)
        is_cut |= (vertex_depths_mm[cuts] < RIM_MM).any(axis=0)
    return np.flatnonzero(is_cut).astype(np.int32)
