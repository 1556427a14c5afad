"""The pixels that a mesh covers. Needs no compiled code, so that a panel can draw with it."""

import numpy as np

from prereglib.geometry.camera import NEAR_MM, Camera
from prereglib.geometry.mesh import Mesh


def silhouette(mesh: Mesh, vertices_mm: np.ndarray, camera: Camera) -> np.ndarray:
    """A boolean picture of the mesh's faces, with its vertices moved to `vertices_mm` in the eye's frame.

    The edges that bound the front faces wind once around each layer of the surface. Counting their crossings
    along each row therefore fills the silhouette, exactly at pixel centres, without visiting the faces' pixels.
    """
    u, v = camera.project(vertices_mm).T
    a, b, c = mesh.faces.T
    front = (u[b] - u[a]) * (v[c] - v[a]) < (v[b] - v[a]) * (u[c] - u[a])
    ahead = vertices_mm[:, 2] > NEAR_MM
    front &= ahead[a] | ahead[b] | ahead[c]
    face, corner = np.nonzero(front[:, None] & ~np.append(front, False)[mesh.neighbours])
    start, end = mesh.faces[face, corner], mesh.faces[face, (corner + 1) % 3]

    start_row, end_row = np.ceil(v[[start, end]]).clip(0, camera.height).astype(int)
    counts = np.abs(end_row - start_row)
    edge = np.repeat(np.arange(len(counts)), counts)
    rows = np.arange(len(edge)) + (np.minimum(start_row, end_row) - np.cumsum(counts) + counts)[edge]
    start, end = start[edge], end[edge]
    crossing = u[start] + (rows - v[start]) * (u[end] - u[start]) / (v[end] - v[start])
    position = rows * camera.width + np.ceil(crossing).clip(0, camera.width).astype(int)

    order = np.argsort(position)
    covered = np.cumsum(np.where(v[end] > v[start], 1, -1)[order]) > 0
    lengths = np.diff(position[order], prepend=0, append=camera.width * camera.height)
    return np.repeat(np.append(False, covered), lengths).reshape(camera.height, camera.width)
