"""Organ models together with the points and curves marked on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from prereglib.catalog.model import OrganModel
from prereglib.errors import InputError
from prereglib.geometry.mesh import Mesh

FARTHEST_MARK_MM = 15.0
"""How far outside its organ and that organ's structures a landmark, curve or held point may lie."""
FARTHEST_TARGET_MM = 30.0
MOST_MARKS = 2000
OTHER_AXES = np.array([-1.0, -1.0, 1.0])
"""Takes RAS to LPS, and back."""
AXES_ADVICE = (
    'One file is in RAS and another in LPS: for meshes or tables without a header, set coordinates = "RAS" or "LPS" '
    "under [anatomy]."
)

Points = Mapping[str, np.ndarray]
Curves = Sequence[tuple[str, np.ndarray]]


@dataclass(frozen=True, eq=False)
class AnatomyPoint:
    organ: str
    position_mm: np.ndarray
    """(3,) in the CT's frame."""


@dataclass(frozen=True, eq=False)
class AnatomyCurve:
    organ: str
    label: str
    points_mm: np.ndarray
    """(N, 3) in the CT's frame."""


@dataclass(frozen=True, eq=False)
class Anatomy:
    organs: dict[str, OrganModel]
    landmarks: dict[str, AnatomyPoint]
    targets: dict[str, AnatomyPoint]
    curves: list[AnatomyCurve]
    notes: list[str]
    """What cleaning changed, and whatever else the user should know."""


def attach_marks(
    organs: dict[str, OrganModel],
    landmarks: Points | None = None,
    targets: Points | None = None,
    curves: Curves = (),
    notes: Sequence[str] = (),
    follows: Mapping[str, str] | None = None,
) -> Anatomy:
    """Give each point and curve to the organ that holds it or lies nearest, or to the one that `follows` names."""
    landmarks, targets, follows = landmarks or {}, targets or {}, follows or {}
    meshes = {name: model.meshes for name, model in organs.items()}
    if shared := landmarks.keys() & targets.keys():
        raise InputError(f"'{min(shared)}' is both a landmark and a target. Give each point its own name.")
    if unknown := set(follows).difference(landmarks, targets, dict(curves), *meshes.values()):
        raise InputError(f"`follows` names '{min(unknown)}', which is no structure, point or curve of this anatomy.")

    _check_axes([mesh for organ in meshes.values() for mesh in organ.values()], landmarks, curves)

    def attached(kind: str, points: Points, farthest_mm: float) -> dict[str, AnatomyPoint]:
        owners = find_owners(meshes, kind, [(name, point[None]) for name, point in points.items()], farthest_mm)
        return {
            name: AnatomyPoint(follows.get(name, owner), point)
            for (name, point), owner in zip(points.items(), owners, strict=True)
        }

    return Anatomy(
        organs,
        attached("landmark", landmarks, FARTHEST_MARK_MM),
        attached("target", targets, FARTHEST_TARGET_MM),
        [
            AnatomyCurve(follows.get(label, owner), label, points_mm)
            for (label, points_mm), owner in zip(curves, find_owners(meshes, "curve", curves), strict=True)
        ],
        list(notes),
    )


def _check_axes(meshes: Sequence[Mesh], landmarks: Points, curves: Curves) -> None:
    """An organ near the origin overlaps its own half turn, so there only the surface tells RAS from LPS."""
    on_curves = [point for _, points_mm in curves for point in points_mm]
    for kind, points in (("landmarks", list(landmarks.values())), ("curves", on_curves)):
        if len(points) < 3:
            continue
        points_mm = np.array(points[:: len(points) // 20 + 1])
        given_mm, turned_mm = (
            np.min([_distance_to_surface_mm(mesh, points_mm * axes) for mesh in meshes], axis=0).mean()
            for axes in (1, OTHER_AXES)
        )
        if given_mm > 3 * max(turned_mm, 1):
            raise InputError(
                f"The {kind} lie {given_mm:.0f} mm from the organ's surface on average, but {turned_mm:.1f} mm with x "
                f"and y negated. {AXES_ADVICE}"
            )


def _distance_to_surface_mm(mesh: Mesh, points_mm: np.ndarray) -> np.ndarray:
    """Nearly the distance (N,) to the mesh: near a vertex, only the way along its normal counts."""
    nearest = [np.square(mesh.vertices_mm - point_mm).sum(axis=1).argmin() for point_mm in points_mm]
    offsets_mm = points_mm - mesh.vertices_mm[nearest]
    edge_mm = np.sqrt(2 * np.linalg.norm(mesh.face_areas_mm2, axis=1).mean())
    along_mm = np.abs((offsets_mm * mesh.vertex_normals[nearest]).sum(axis=1))
    return np.maximum(along_mm, np.linalg.norm(offsets_mm, axis=1) - edge_mm)


def find_owners(
    organs: Mapping[str, Mapping[str, Mesh]], kind: str, marks: Curves, farthest_mm: float = FARTHEST_MARK_MM
) -> list[str]:
    """The organ of each named set of points (N, 3). An organ is its surface, then its structures.

    Marks that lie far from every organ are refused.
    """
    if len(marks) > MOST_MARKS:
        raise InputError(f"{len(marks)} {kind}s is past the limit of {MOST_MARKS}.")

    def gaps_mm(points_mm: np.ndarray) -> list[tuple[float, float, str]]:
        """For each organ: the distance outside any of its meshes, and that outside its surface alone."""
        points_mm = points_mm[:: len(points_mm) // 8 + 1]
        gaps = {
            name: np.array([distance_outside_mm(m, points_mm) for m in meshes.values()])
            for name, meshes in organs.items()
        }
        return [(float(gap.min(axis=0).mean()), float(gap[0].mean()), name) for name, gap in gaps.items()]

    nearest = [min(gaps_mm(points_mm)) for _, points_mm in marks]
    if nearest and (worst := max(nearest))[0] > farthest_mm:
        if all(min(gaps_mm(points_mm * OTHER_AXES))[0] <= farthest_mm for _, points_mm in marks):
            advice = f"It would fit with x and y negated. {AXES_ADVICE}"
        else:
            advice = "Check that it was placed on this scan and on this organ, in millimetres."
        raise InputError(
            f"The {kind} '{marks[nearest.index(worst)][0]}' lies {worst[0]:.0f} mm outside '{worst[2]}'. {advice}"
        )
    return [name for _, _, name in nearest]


def distance_outside_mm(mesh: Mesh, points_mm: np.ndarray) -> np.ndarray:
    """For a few points (N, 3): zero inside the closed mesh, and otherwise the distance to its nearest vertex."""
    distances_mm = []
    for point_mm in points_mm:
        rays = mesh.vertices_mm - point_mm
        lengths = np.linalg.norm(rays, axis=1)
        a, b, c = (rays / np.maximum(lengths, 1e-9)[:, None])[mesh.faces.T]
        # Half of each triangle's solid angle (Van Oosterom and Strackee). They sum to 2π around an inner point.
        angles = np.arctan2(np.einsum("ij,ij->i", a, np.cross(b, c)), 1 + (a * b + b * c + c * a).sum(axis=1))
        distances_mm.append(0.0 if angles.sum() > np.pi else lengths.min())
    return np.array(distances_mm)
