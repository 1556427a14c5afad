"""The pixels that a mesh covers. Needs no compiled code, so that a panel can draw with it."""

import numpy as np

from prereglib.geometry.camera import NEAR_MM, Camera
from prereglib.geometry.mesh import Mesh


def silhouette(mesh: Mesh, vertices_mm: np.ndarray, camera: Camera) -> np.ndarray:
    """A boolean picture of the mesh's faces, with its vertices moved to `vertices_mm` in the eye's frame.

    The edges that bound the front faces wind once around each layer of the surface. Counting their crossings
    along each row therefore fills the silhouette, exactly at pixel centres, without visiting the faces' pixels.
    """
    # `take` and flat indices are several times quicker here than indexing, and the overlay calls this for every frame.
    u, v = np.ascontiguousarray(camera.project(vertices_mm).T)
    corners = np.ascontiguousarray(mesh.faces.T, np.intp)
    (ua, ub, uc), (va, vb, vc) = u.take(corners), v.take(corners)
    front = (ub - ua) * (vc - va) < (vb - va) * (uc - ua)
    front &= (vertices_mm[:, 2] > NEAR_MM).take(corners).any(axis=0)
    faces = np.flatnonzero(front)
    place, corner = np.divmod(np.flatnonzero(~np.append(front, False).take(mesh.neighbours.take(faces, axis=0))), 3)
    start, end = mesh.faces[faces[place], corner], mesh.faces[faces[place], (corner + 1) % 3]

    u_start, u_end, v_start, v_end = u[start], u[end], v[start], v[end]
    start_row, end_row = np.ceil([v_start, v_end]).clip(0, camera.height).astype(int)
    counts = np.abs(end_row - start_row)
    edge = np.repeat(np.arange(len(counts)), counts)
    rows = np.arange(len(edge)) + (np.minimum(start_row, end_row) - np.cumsum(counts) + counts).take(edge)
    u_start, across, v_start, down = np.take([u_start, u_end - u_start, v_start, v_end - v_start], edge, axis=1)
    position = rows * camera.width + np.ceil(u_start + (rows - v_start) * across / down).clip(0, camera.width)

    # The last bit carries each crossing's direction through the sort.
    crossings = np.sort(2 * position.astype(np.int32) + (down > 0))
    covered = np.cumsum(2 * (crossings & 1) - 1) > 0
    bounds = np.concatenate([[0], crossings // 2, [camera.width * camera.height]])
    return np.repeat(np.append(False, covered), bounds[1:] - bounds[:-1]).reshape(camera.height, camera.width)
