"""Turning a surface as it was exported into closed shells that face outwards."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

from prereglib.geometry.mesh import Mesh

STEPS_PER_MM = 1000
"""Vertices are rounded to these steps, so that a mesh saved with three decimals gives the very same model."""
PATCHING_ROUNDS = 3


def repair(mesh: Mesh) -> tuple[list[Mesh], list[str]]:
    """The closed, outward shells of a surface, and what had to be changed."""
    welded = weld(mesh)
    if not len(welded.faces):
        return [], []
    oriented, turned = _orient(welded)
    closed, holes = _cap_holes(oriented)
    turned = np.pad(turned, (0, len(closed.faces) - len(turned)))
    shell_of = _groups(closed.faces[:, :2], closed.faces[:, 1:], len(closed.vertices_mm))[closed.faces[:, 0]]
    order = np.argsort(shell_of, kind="stable")
    shells = []
    for members in np.split(order, np.flatnonzero(np.diff(shell_of[order])) + 1):
        shell = compact(closed.vertices_mm, closed.faces[members])
        if shell.volume_mm3 < 0:
            shell = compact(shell.vertices_mm, shell.faces[:, ::-1])
            turned[members] ^= True
        shells.append(shell)
    areas_mm2 = np.linalg.norm(closed.face_areas_mm2, axis=1)
    patched = areas_mm2[len(welded.faces) :].sum() / max(areas_mm2.sum(), 1e-12)
    changes = [f"closed {holes} hole(s), which made up {patched:.1%} of the surface"] if holes else []
    if count := turned[: len(welded.faces)].sum():
        changes.append(f"turned {count} inward triangle(s) outwards")
    return shells, changes


def manifold(mesh: Mesh) -> Mesh:
    """The largest shell, with every place where more than two faces meet at an edge cut out and patched."""
    for _ in range(PATCHING_ROUNDS):
        whole = max(repair(mesh)[0], key=lambda shell: shell.volume_mm3)
        _, edge_of, uses = np.unique(_edge_keys(whole), return_inverse=True, return_counts=True)
        if uses.max() == 2:
            break
        mesh = Mesh(whole.vertices_mm, whole.faces[(uses[edge_of] == 2).reshape(-1, 3).all(axis=1)])
    return whole


def weld(mesh: Mesh) -> Mesh:
    """Merge coincident vertices, and drop the triangles that are then flat, repeated or back to back."""
    # Most files hold single precision, which a copy with six decimals then rounds back to.
    steps = np.rint(mesh.vertices_mm.astype(np.float32).astype(float) * STEPS_PER_MM).astype(np.int64)
    first, merged = _unique_rows(steps)
    faces = merged[mesh.faces]
    faces = faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]
    kept, copy_of = _unique_rows(np.sort(faces, axis=1))
    # Two triangles back to back are a fin that encloses nothing, unless the whole surface was saved double-sided.
    winding = np.bincount(copy_of, np.sign(faces - np.roll(faces, 1, axis=1)).sum(axis=1))
    if np.count_nonzero(winding) > len(kept) / 2:
        kept = kept[winding != 0]
    return compact(steps[first] / STEPS_PER_MM, faces[kept])


def compact(vertices_mm: np.ndarray, faces: np.ndarray) -> Mesh:
    """The mesh of these faces, without unused vertices. The order in which the faces came leaves no trace."""
    used, renumbered = np.unique(faces.ravel(), return_inverse=True)
    faces = renumbered.reshape(-1, 3).astype(np.int32)
    faces = np.take_along_axis(faces, (faces.argmin(axis=1)[:, None] + np.arange(3)) % 3, axis=1)
    return Mesh(vertices_mm[used], faces[np.lexsort(faces.T[::-1])])


def join(meshes: list[Mesh]) -> Mesh:
    starts = np.cumsum([0] + [len(mesh.vertices_mm) for mesh in meshes[:-1]])
    faces = np.vstack([mesh.faces + start for mesh, start in zip(meshes, starts, strict=True)])
    return Mesh(np.vstack([mesh.vertices_mm for mesh in meshes]), faces.astype(np.int32))


def edges_of(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """The vertices (3F,) at which the faces' edges start, and those at which they end."""
    return mesh.faces.ravel().astype(np.int64), np.roll(mesh.faces, -1, axis=1).ravel().astype(np.int64)


def _edge_keys(mesh: Mesh) -> np.ndarray:
    """A number (3F,) for each face's edges, which is the same whichever way an edge is run."""
    starts, ends = edges_of(mesh)
    return np.minimum(starts, ends) * len(mesh.vertices_mm) + np.maximum(starts, ends)


def _unique_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each distinct row first occurs, and which of them each row is. Far quicker than `np.unique` by axis."""
    order = np.lexsort(rows.T)
    fresh = np.ones(len(rows), bool)
    fresh[1:] = np.diff(rows[order], axis=0).any(axis=1)
    inverse = np.empty(len(rows), np.int64)
    inverse[order] = np.cumsum(fresh) - 1
    return order[fresh], inverse


def _groups(these: np.ndarray, those: np.ndarray, count: int) -> np.ndarray:
    """The connected group (count,) of each item, given pairs of linked items."""
    links = coo_array((np.ones(these.size, bool), (these.ravel(), those.ravel())), shape=(count, count))
    return connected_components(links, directed=False)[1]


def _orient(mesh: Mesh) -> tuple[Mesh, np.ndarray]:
    """Wind each face as most of its sheet is wound. Also says which faces (F,) were turned."""
    count = len(mesh.faces)
    starts, keys = mesh.faces.ravel(), _edge_keys(mesh)
    order = np.argsort(keys, kind="stable")
    _, first, uses = np.unique(keys[order], return_index=True, return_counts=True)
    one, other = order[first[uses == 2]], order[first[uses == 2] + 1]
    clash = starts[one] == starts[other]
    # Each face appears as it is and reversed. Linking those that agree splits a sheet into its two windings.
    winding = _groups(
        np.concatenate([one // 3, one // 3 + count]),
        np.concatenate([other // 3 + count * clash, other // 3 + count * ~clash]),
        2 * count,
    )
    votes = np.bincount(winding[:count], minlength=2 * count) + np.arange(2 * count) / (2 * count)
    turned = votes[winding[count:]] > votes[winding[:count]]
    return Mesh(mesh.vertices_mm, np.where(turned[:, None], mesh.faces[:, ::-1], mesh.faces)), turned


def _cap_holes(mesh: Mesh) -> tuple[Mesh, int]:
    """Span each rim with a fan about its centre, so that every edge is run as often one way as the other."""
    count = len(mesh.vertices_mm)
    runs = csr_array((np.ones(mesh.faces.size, np.int32), edges_of(mesh)), shape=(count, count))
    excess = (runs - runs.T).tocoo()
    starts, ends = (np.repeat(index, np.maximum(excess.data, 0)) for index in excess.coords)
    vertices_mm, faces = [mesh.vertices_mm], [mesh.faces]
    for number, rim in enumerate(_loops(starts.tolist(), ends.tolist())):
        vertices_mm.append(mesh.vertices_mm[rim].mean(axis=0))
        faces.append(np.column_stack([rim[1:] + rim[:1], rim, [count + number] * len(rim)]))
    return Mesh(np.vstack(vertices_mm), np.vstack(faces).astype(np.int32)), len(faces) - 1


def _loops(starts: list[int], ends: list[int]) -> Iterator[list[int]]:
    """Split directed edges, as many of which enter each vertex as leave it, into loops that repeat no vertex."""
    onward = defaultdict(list)
    for start, end in zip(starts, ends, strict=True):
        onward[start].append(end)
    for start in starts:
        path, place = [start], {start: 0}
        while onward[path[-1]]:
            vertex = onward[path[-1]].pop()
            if vertex in place:
                yield path[place[vertex] :]
                while path[-1] != vertex:
                    del place[path.pop()]
            else:
                place[vertex] = len(path)
                path.append(vertex)
