"""The things on the stage: organs, the cavity around them, vessels and tools."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from prereglib.catalog.deformation import TissuePoints
from prereglib.geometry.mesh import Mesh
from prereglib.geometry.pose import invert, look_at, make_pose, transform
from prereglib.phantom.anatomy import Organ
from prereglib.phantom.motion import OrganMotion
from prereglib.phantom.solid import unit, waves
from prereglib.registration.annotation import BACKGROUND, TOOL

_BARE = -9.0
"""A cover that leaves its layer out."""


@dataclass(frozen=True, eq=False)
class Body:
    name: str
    """An organ's name, `background` or `tool`."""
    faces: np.ndarray
    at: Callable[[float], tuple[np.ndarray, np.ndarray]]
    """Its vertices and their normals on the stage, at a time in seconds."""
    materials: tuple[str, str, str]
    """From the bottom layer up."""
    tile_mm: np.ndarray
    """(V, 2): each vertex's place on the tiles."""
    cover: np.ndarray
    """(V, 2): positive where the second and the third material show."""
    openness: np.ndarray
    """(V,): under 1 in the crevices that little light reaches."""


def organ_body(organ: Organ, motion: OrganMotion, soiled: bool, rng: np.random.Generator) -> Body:
    """An organ with its bulging tumour or its ligament, and traces of fat. A soiled one has more, and blood."""
    surface, solid = organ.surface, organ.solid
    points_mm, tissue = surface.vertices_mm, motion.embed(surface.vertices_mm)
    rest, *moved = (Mesh(tissue.at(weights), surface.faces).vertex_normals for weights in np.eye(3)[:, 1:])
    normals = TissuePoints(rest, (np.dstack(moved) - rest[..., None]).astype(np.float32))

    def at(time_s: float) -> tuple[np.ndarray, np.ndarray]:
        pose, weights = motion.ct_to_stage(time_s), motion.weights(time_s)
        return transform(pose, tissue.at(weights)), normals.at(weights) @ pose[:3, :3].T

    # Unroll the surface about the point that faces the scope. The map's only tear is at the very back.
    rotation = motion.rest_to_stage[:3, :3]
    directions = unit((points_mm - solid.centre_mm) / solid.radii_mm)
    angle = np.arccos(np.clip(-directions @ rotation[2], -1, 1))
    tile_mm = (points_mm - solid.centre_mm) @ rotation[:2].T / np.maximum(np.sinc(angle / np.pi), 0.05)[:, None] ** 0.8
    ragged = waves(rng, 30, 10)(points_mm)
    if organ.name == "liver":
        ligament = 0.6 - 0.3 * KDTree(organ.curves_mm["ligament"]).query(points_mm)[0] + 0.1 * ragged
        cover = np.column_stack([ligament, np.full(len(points_mm), _BARE)])
        return Body(organ.name, surface.faces, at, ("liver", "wall", "wall"), tile_mm, cover, np.ones(len(cover)))
    rim_mm = organ.solids["tumour"].level(points_mm)
    hilum = 7 * (directions[:, 0] - 0.72) + 0.6 * ragged
    cover = np.column_stack([1.2 - 1.6 * rim_mm, 3 * (ragged - 0.95) if soiled else hilum])
    openness = 1 - 0.2 * np.exp(-(((rim_mm - 1.8) / 2.0) ** 2))
    return Body(
        organ.name, surface.faces, at, ("kidney", "tumour", "blood" if soiled else "fat"), tile_mm, cover, openness
    )


def cavity(organs: Sequence[Body], depth_mm: float, wide: bool, soiled: bool, rng: np.random.Generator) -> Body:
    """A bed of fat `depth_mm` from the scope that rises into the abdominal wall. Soiled, it laps over the organs."""
    yaw, pitch = np.meshgrid(np.arange(-1.1, 2.2 if wide else 1.1, 0.018), np.arange(-0.95, 0.95, 0.018))
    directions = np.dstack([np.sin(yaw) * np.cos(pitch), np.sin(pitch), np.cos(yaw) * np.cos(pitch)]).reshape(-1, 3)
    across, down = yaw.ravel(), pitch.ravel()
    shell_mm = depth_mm * directions
    wall = -7 * (down + 0.17 - 0.2 * across) + 0.9 * waves(rng, 110)(shell_mm)
    lobes = np.abs(waves(rng, 60, 8)(shell_mm)) * 4.5 + np.abs(waves(rng, 28, 10)(shell_mm)) * 1.6
    folds = 2.5 * waves(rng, 50)(shell_mm * [0.35, 1, 1])
    on_wall = np.clip(0.5 + wall / 2, 0, 1)
    reach = 1.04 + 0.42 * np.minimum(across**2 + down**2, 0.5) - 0.3 * np.tanh(2 * down) * np.abs(np.tanh(2 * down))
    reach_mm = depth_mm * reach - (1 - on_wall) * lobes - on_wall * folds
    if organs[0].name == "kidney":  # The fat that its vessels run into.
        reach_mm -= 0.13 * depth_mm * np.exp(-((across - 0.08) ** 2) / 0.07 - (down - 0.36) ** 2 / 0.018)
    if soiled:
        reach_mm -= 0.3 * depth_mm * np.exp(-((across + 0.24) ** 2 + (down - 0.2) ** 2) / 0.035)
    mesh = Mesh(reach_mm[:, None] * directions, _grid_faces(*yaw.shape))

    organs_mm = np.vstack([body.at(0)[0][::8] for body in organs])
    gap_mm = KDTree(organs_mm).query(mesh.vertices_mm)[0]
    openness = (1.15 - 0.6 * np.exp(-gap_mm / 9)) * (1 - 0.3 * (1 - on_wall) * np.exp(-lobes / 2.2))
    blood = 2.2 * (waves(rng, 45, 10)(shell_mm) - (0.8 if soiled else 1.7) + 1.5 * np.exp(-gap_mm / 10) - 0.2 * lobes)
    blood -= 6 * on_wall
    breath_mm = np.exp(-gap_mm / 40)[:, None]
    start_mm = organs[0].at(0)[0][0]

    def at(time_s: float) -> tuple[np.ndarray, np.ndarray]:
        return mesh.vertices_mm + 0.5 * breath_mm * (organs[0].at(time_s)[0][0] - start_mm), mesh.vertex_normals

    tile_mm = depth_mm * np.column_stack([across, down])
    return Body(BACKGROUND, mesh.faces, at, ("fat", "wall", "blood"), tile_mm, np.column_stack([wall, blood]), openness)


def renal_vessels(organ: Organ, motion: OrganMotion, rng: np.random.Generator) -> list[Body]:
    """The vein and the artery, from the hilum into the fat."""
    along = np.linspace(0, 1, 30)[:, None]

    def vessel(material: str, start_mm: list[float], bend_mm: list[float], radius_mm: float) -> Body:
        path_mm = organ.solid.centre_mm + start_mm + along * [70, -8, 0] + along**2 * bend_mm
        mesh, tile_mm = _tube(path_mm, radius_mm * (1 + 0.06 * waves(rng, 25)(path_mm)))
        out_mm = organ.solid.level(mesh.vertices_mm)
        fat = 1.1 * waves(rng, 22)(mesh.vertices_mm) + (out_mm - 11) / 5
        cover = np.column_stack([fat, np.full(len(fat), _BARE)])

        def at(time_s: float) -> tuple[np.ndarray, np.ndarray]:
            pose = motion.ct_to_stage(time_s)
            return transform(pose, mesh.vertices_mm), mesh.vertex_normals @ pose[:3, :3].T

        openness = 0.9 - 0.45 * np.exp(-np.maximum(out_mm, 0) / 6)
        return Body(BACKGROUND, mesh.faces, at, (material, "fat", "fat"), tile_mm, cover, openness)

    return [vessel("vein", [10, 1, 3], [0, 34, 14], 6.0), vessel("wall", [10, 4, -7], [0, 30, -16], 3.2)]


def grasper(tip_mm: Callable[[float], np.ndarray], port_mm: np.ndarray) -> Body:
    """A 5 mm instrument that pivots in its port: two steel jaws, a wrist and an insulated shaft."""
    profile = [
        (14, 0.1),
        (14.2, 2.0),
        (16, 2.4),
        (21, 2.4),
        (21.2, 1.8),
        (22, 1.8),
        (22.2, 2.5),
        (28, 2.5),
        (28.2, 2.8),
    ]
    back_mm, radii_mm = np.transpose([*profile, *((back, 2.8) for back in range(29, 260, 6))])
    parts = [_tube(back_mm[:, None] * [0, 0, 1], radii_mm)]
    back_mm = np.array([0, 0.3, *np.arange(1, 17, 0.5)])
    for side in (-1, 1):
        jaw_mm = np.column_stack([side * (2.6 - 0.11 * back_mm), 0.006 * (16 - back_mm) ** 2, back_mm])
        teeth_mm = 0.08 * (np.arange(len(back_mm)) % 2) * (back_mm < 11)
        parts.append(_tube(jaw_mm, np.minimum(0.1 + 2 * back_mm, 0.85 + 0.045 * back_mm) + teeth_mm))
    offsets = np.cumsum([0, *(len(part.vertices_mm) for part, _ in parts[:-1])], dtype=np.int32)
    mesh = Mesh(
        np.vstack([part.vertices_mm for part, _ in parts]),
        np.vstack([part.faces + offset for (part, _), offset in zip(parts, offsets, strict=True)]),
    )

    def at(time_s: float) -> tuple[np.ndarray, np.ndarray]:
        roll = make_pose(np.array([0, 0, 0.4 * np.sin(1.3 * time_s)]), np.zeros(3))
        pose = invert(look_at(tip_mm(time_s), port_mm, np.array([0, 0, -1.0]))) @ roll
        return transform(pose, mesh.vertices_mm), mesh.vertex_normals @ pose[:3, :3].T

    cover = np.column_stack([20 * (mesh.vertices_mm[:, 2] - 28.1), np.full(len(mesh.vertices_mm), _BARE)])
    tile_mm = np.vstack([tile_mm for _, tile_mm in parts])
    return Body(TOOL, mesh.faces, at, ("steel", "sheath", "sheath"), tile_mm, cover, np.ones(len(cover)))


def _tube(path_mm: np.ndarray, radii_mm: np.ndarray) -> tuple[Mesh, np.ndarray]:
    """An open tube along a path that never runs along y, and its vertices' places on the tiles."""
    forward = unit(np.gradient(path_mm, axis=0))
    side = unit(np.cross(forward, [0, 1, 0]))
    turn = np.linspace(0, 2 * np.pi, 21)[:, None]
    rings = np.sin(turn) * side[:, None] + np.cos(turn) * np.cross(side, forward)[:, None]
    length_mm = np.linalg.norm(path_mm - path_mm[0], axis=1)
    tile_mm = np.dstack(np.meshgrid(turn * radii_mm.mean(), length_mm)).reshape(-1, 2)
    vertices_mm = (path_mm[:, None] + radii_mm[:, None, None] * rings).reshape(-1, 3)
    return Mesh(vertices_mm, _grid_faces(len(path_mm), len(turn))[:, ::-1].copy()), tile_mm


def _grid_faces(rows: int, columns: int) -> np.ndarray:
    """Triangles that face a viewer who sees the rows run down and the columns run right."""
    corners = np.arange(rows * columns, dtype=np.int32).reshape(rows, columns)[:-1, :-1].reshape(-1, 1)
    return (corners + np.array([0, columns, 1, 1, columns, columns + 1], np.int32)).reshape(-1, 3)
