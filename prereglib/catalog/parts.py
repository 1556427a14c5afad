"""A structure's connected parts, and which of them are the organ."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np
from scipy import ndimage
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from prereglib.catalog.fill import unite
from prereglib.catalog.repair import join, repair
from prereglib.catalog.settings import Side
from prereglib.catalog.volume import Shape, Volume
from prereglib.errors import InputError
from prereglib.geometry.mesh import Mesh

MOST_PARTS = 200
"""A structure's smaller parts beyond this many are specks."""
LARGE_SHARE = 0.2
"""A part with this share of the largest part's volume may be an organ in its own right."""
MOST_BODIES = 4
"""Between more large parts than this, naming a side would not choose."""
TOUCHING_MM = 2.0


@dataclass(frozen=True, eq=False)
class Part:
    shape: Shape
    volume_mm3: float

    @cached_property
    def points_mm(self) -> np.ndarray:
        """(N, 3): points all over the part's boundary."""
        if isinstance(self.shape, Mesh):
            return np.vstack([self.shape.vertices_mm, self.shape.vertices_mm[self.shape.faces].mean(axis=1)])
        mask = self.shape.values
        return self.shape.positions_mm(np.argwhere(mask & ~ndimage.binary_erosion(mask)))

    @property
    def roundness(self) -> float:
        """Its share of the ball about its centre that holds it: about 0.2 for a kidney, 0.45 for a tumour."""
        radius_mm = np.linalg.norm(self.points_mm - self.points_mm.mean(axis=0), axis=1).max()
        return float(self.volume_mm3 / max(4 / 3 * np.pi * radius_mm**3, self.volume_mm3))

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points_mm, balanced_tree=False)

    @cached_property
    def _point_spacing_mm(self) -> float:
        if isinstance(self.shape, Mesh):
            return float(np.sqrt(np.linalg.norm(self.shape.face_areas_mm2, axis=1).mean()))
        return float(self.shape.spacing_mm.max())

    def distances_mm(self, points_mm: np.ndarray) -> np.ndarray:
        """From the boundary to some of the points: at most a few hundred, spread through the list."""
        return self._tree.query(points_mm[:: len(points_mm) // 400 + 1])[0]

    def meets(self, other: "Part") -> bool:
        """Whether the other part touches this one, or lies wholly within its bounds."""
        if (other.points_mm >= self._tree.mins).all() and (other.points_mm <= self._tree.maxes).all():
            return True
        reach_mm = TOUCHING_MM + self._point_spacing_mm
        return bool(self._tree.query(other.points_mm, distance_upper_bound=reach_mm)[0].min() < reach_mm)

    def gap_mm(self, body: Sequence["Part"]) -> float:
        """How far this part lies outside a body."""
        if any(own.meets(self) for own in body):
            return 0.0
        return min(float(own.distances_mm(self.points_mm).min()) for own in body)


Body = list[Part]
"""The parts that make up one organ."""


def millilitres(parts: Sequence[Part]) -> float:
    return sum(part.volume_mm3 for part in parts) / 1000


def split(name: str, shape: Shape, notes: list[str]) -> list[Part]:
    """A structure's parts, largest first. What had to be repaired is added to the notes."""
    if isinstance(shape, Mesh):
        shells, changes = repair(shape)
        notes += [f"{name}: {change}." for change in changes]
        parts = [Part(shell, volume_mm3) for shell in shells if (volume_mm3 := shell.volume_mm3) > 0]
        parts.sort(key=lambda part: -part.volume_mm3)
        count = len(parts)
    else:
        parts, count = _largest_parts(shape.cropped()) if shape.values.any() else ([], 0)
    if not parts:
        raise InputError(f"'{name}' is empty or encloses no volume. Segment it, or leave it out.")
    if count > MOST_PARTS:
        notes.append(f"{name}: left out the {count - MOST_PARTS} smallest of {count} separate parts.")
    return parts[:MOST_PARTS]


def _largest_parts(mask: Volume) -> tuple[list[Part], int]:
    """At most `MOST_PARTS` of a mask's connected parts, largest first, and how many it has in all."""
    # Transposed, the voxels are visited in the order in which they lie in memory.
    labels, count = ndimage.label(mask.values.T, np.ones((3, 3, 3)))
    voxels = np.zeros(count + 1, int)
    for plane in labels:
        voxels += np.bincount(plane[plane > 0], minlength=count + 1)
    boxes, parts = ndimage.find_objects(labels), []
    for label in np.argsort(-voxels, kind="stable")[: min(count, MOST_PARTS)]:
        box = boxes[label - 1]
        start = tuple(along.start for along in reversed(box))
        parts.append(Part(mask.holding((labels[box] == label).T, start), voxels[label] * mask.voxel_mm3))
    return parts, count


def merge(parts: Sequence[Part]) -> list[Shape]:
    """All the parts' masks as one, on the first mask's lattice, and all their meshes as one."""
    meshes = [part.shape for part in parts if isinstance(part.shape, Mesh)]
    masks = [part.shape for part in parts if isinstance(part.shape, Volume)]
    return [*([join(meshes)] if meshes else []), *([unite(masks)] if masks else [])]


def bodies(name: str, parts: Sequence[Part], tumours: Sequence[Part], notes: list[str]) -> list[Body]:
    """An organ's parts, grouped into the large bodies that they make up. Specks belong to none, and are noted.

    A tumour may be all that joins two parts.
    """
    pieces = [*parts, *tumours]
    large = [i for i, piece in enumerate(pieces) if piece.volume_mm3 >= 0.01 * parts[0].volume_mm3]
    meets = np.zeros((len(pieces), len(pieces)), bool)
    for i in large:
        meets[i] = [j != i and pieces[i].meets(other) for j, other in enumerate(pieces)]
    group_of = connected_components(meets, directed=False)[1][: len(parts)]
    volumes = np.bincount(group_of, [part.volume_mm3 for part in parts])
    is_large = volumes >= LARGE_SHARE * volumes.max()
    if specks := list(compress(parts, ~is_large[group_of])):
        notes.append(f"{name}: removed {len(specks)} detached speck(s), {millilitres(specks):.2f} mL in all.")
    return [list(compress(parts, group_of == group)) for group in np.flatnonzero(is_large)]


def nearest(candidates: Sequence[Body], points_mm: np.ndarray) -> int:
    """Which body lies nearest to the points on the whole."""
    if len(candidates) == 1:
        return 0
    return int(np.argmin([np.min([p.distances_mm(points_mm) for p in body], axis=0).mean() for body in candidates]))


def choose_body(
    name: str, candidates: list[Body], side: Side | None, landmarks_mm: np.ndarray, tumours: Sequence[Part]
) -> tuple[int, str]:
    """Which of several bodies under one label is meant, and why."""
    leftwards_mm = [body[0].points_mm[:, 0].mean() for body in candidates]
    if side:
        return int(np.argmax(leftwards_mm) if side == "left" else np.argmin(leftwards_mm)), f"is on the {side}"
    holders = {nearest(candidates, point_mm[None]) for point_mm in landmarks_mm}
    if len(holders) == 1:
        return holders.pop(), "holds the landmarks"
    largest_mm3 = max((tumour.volume_mm3 for tumour in tumours), default=0)
    holders = {nearest(candidates, part.points_mm) for part in tumours if part.volume_mm3 > 0.01 * largest_mm3}
    if len(holders) == 1:
        return holders.pop(), "holds the tumour"
    if len(candidates) > MOST_BODIES:
        raise InputError(f"'{name}' is in {len(candidates)} scattered pieces. Check that this is the right segment.")
    sizes = " and ".join(f"{millilitres(body):.0f} mL" for body in candidates)
    raise InputError(
        f"'{name}' has {len(candidates)} large parts ({sizes}), and neither landmarks nor a tumour single one out. "
        'Give the patient\'s side: side = "left" or "right" under [anatomy].'
    )
