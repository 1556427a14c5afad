"""A right kidney and a liver with their tumours, in LPS millimetres. Each seed gives another patient."""

from dataclasses import dataclass, field

import numpy as np

from prereglib.geometry.mesh import Mesh
from prereglib.phantom.solid import Level, Solid, ellipsoid, intersection, union, waves

_TUMOUR_VERTICES = 700


@dataclass(frozen=True, eq=False)
class Organ:
    name: str
    solids: dict[str, Solid]
    """The organ, with any tumour that bulges from it, and then each tumour."""
    meshes: dict[str, Mesh]
    landmarks_mm: dict[str, np.ndarray]
    targets_mm: dict[str, np.ndarray]
    curves_mm: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def solid(self) -> Solid:
        return self.solids[self.name]

    @property
    def surface(self) -> Mesh:
        return self.meshes[self.name]


def kidney(rng: np.random.Generator) -> Organ:
    """A bean about 11 cm long. One tumour bulges from its front, and another is buried in its lower half."""
    centre_mm, radii_mm = np.array([-68.0, 42.0, -215.0]), np.array([29.0, 24.0, 54.0]) * rng.uniform(0.94, 1.06, 3)
    body, lumps = ellipsoid(centre_mm, radii_mm), waves(rng, 55)
    hilum = ellipsoid(centre_mm + np.array([radii_mm[0] + 2, -2, 0]), np.array([12.0, 30.0, 16.0]))

    def parenchyma(points_mm: np.ndarray) -> np.ndarray:
        straightened_mm = points_mm.copy()
        straightened_mm[..., 0] -= 11 * ((points_mm[..., 2] - centre_mm[2]) / radii_mm[2]) ** 2 - 2
        return intersection(body(straightened_mm) + 0.55 * lumps(points_mm), -hilum(points_mm), 9)

    seat_mm = Solid(parenchyma, centre_mm, radii_mm).surface_mm(rng.normal([-0.4, -0.8, 0.42], 0.04))
    bulging = _tumour(rng, centre_mm + 0.88 * (seat_mm - centre_mm), 15)
    buried = _tumour(rng, centre_mm + rng.normal([-1, -3, -22], 0.7), 8.5)
    whole = Solid(lambda points_mm: union(parenchyma(points_mm), bulging.level(points_mm), 2), centre_mm, radii_mm)
    spots = [(-0.5, -0.6), (0.35, -0.72), (0.05, 0.82), (0.5, 0.45), (0.2, -0.15), (-0.65, -0.15), (-0.35, 0.42)]
    return _organ(
        "kidney",
        {"kidney": whole, "tumour": bulging, "buried-tumour": buried},
        vertex_count=7000,
        landmarks_mm=_on_front(whole, spots, "L"),
        deep_mm=_under_front(whole, [(0.1, 0.6), (0.1, 0.0), (-0.1, -0.7)], "deep-", 12),
    )


def liver(rng: np.random.Generator) -> Organ:
    """A wedge about 20 cm wide, with a sharp lower edge, a notch at the ligament and a tumour in the right lobe."""
    centre_mm, size = np.array([-45.0, 0.0, -95.0]), rng.uniform(0.93, 1.07, 3)
    right_lobe = ellipsoid(centre_mm + size * [-12, 6, -18], size * [68, 68, 72])
    left_lobe = ellipsoid(centre_mm + size * [42, -10, 4], size * [84, 47, 38])
    lumps, ripples, ligament_mm = waves(rng, 95), waves(rng, 60), centre_mm[0] + rng.uniform(34, 42)

    def groove(points_mm: np.ndarray) -> np.ndarray:
        return np.exp(-(((points_mm[..., 0] - ligament_mm) / 7) ** 2))

    def dome(points_mm: np.ndarray) -> np.ndarray:
        return union(right_lobe(points_mm), left_lobe(points_mm), 22) + 1.1 * lumps(points_mm) + groove(points_mm)

    def underside(points_mm: np.ndarray) -> np.ndarray:
        x, y, z = np.moveaxis(points_mm - centre_mm, -1, 0)
        return 0.85 * (0.27 * x + 0.3 * y - z - 21) + 1.3 * ripples(points_mm) + 4 * groove(points_mm)

    whole = Solid(
        lambda points_mm: intersection(dome(points_mm), underside(points_mm), 7), centre_mm, size * [100, 62, 50]
    )
    across, along = np.meshgrid(np.linspace(-1, 1, 48), np.linspace(0, 1, 160), indexing="ij")
    ridge_mm = _trace(whole, 1.25 * across + 0.1, 0.5 - 1.9 * along, lambda at_mm: dome(at_mm) - underside(at_mm))
    midline_mm = _trace(whole, -0.1 + 1.4 * along, 0.4 + 0.6 * across, lambda at_mm: at_mm[..., 0] - ligament_mm)
    spots = [(-0.6, -0.35), (-0.45, 0.4), (0.0, 0.5), (-0.1, -0.35), (0.4, 0.2), (0.8, 0.15), (0.15, 0.05)]
    return _organ(
        "liver",
        {"liver": whole, "liver-tumour": _tumour(rng, centre_mm + rng.normal([-18, -28, 2], 2), 13)},
        vertex_count=12000,
        landmarks_mm=_on_front(whole, spots, "H"),
        deep_mm=_under_front(whole, [(-0.6, 0.1), (0.1, 0.3), (0.65, 0.3)], "liver-deep-", 18),
        curves_mm={"ridge": ridge_mm, "ligament": midline_mm},
    )


def _tumour(rng: np.random.Generator, centre_mm: np.ndarray, radius_mm: float) -> Solid:
    radii_mm = radius_mm * rng.uniform(0.92, 1.08, 3)
    body, lobes = ellipsoid(centre_mm, radii_mm), waves(rng, 1.3 * radius_mm)
    return Solid(lambda points_mm: body(points_mm) + 0.025 * radius_mm * lobes(points_mm), centre_mm, radii_mm)


def _on_front(solid: Solid, spots: list[tuple[float, float]], prefix: str) -> dict[str, np.ndarray]:
    """Numbered points of the anterior surface, from their leftward and upward parts of a unit direction."""
    x, z = np.transpose(spots)
    points_mm = solid.surface_mm(np.column_stack([x, -np.sqrt(1 - x * x - z * z), z]))
    return {f"{prefix}{number}": point_mm for number, point_mm in enumerate(points_mm, 1)}


def _under_front(solid: Solid, spots: list[tuple[float, float]], prefix: str, depth_mm: float) -> dict[str, np.ndarray]:
    return {name: point_mm + np.array([0, depth_mm, 0]) for name, point_mm in _on_front(solid, spots, prefix).items()}


def _trace(solid: Solid, azimuths: np.ndarray, elevations: np.ndarray, level: Level) -> np.ndarray:
    """For each row of directions (N, M) from the anterior, the point of the surface where a level is nearest zero."""
    flat = np.cos(elevations)
    points_mm = solid.surface_mm(np.dstack([flat * np.sin(azimuths), -flat * np.cos(azimuths), np.sin(elevations)]))
    return points_mm[np.arange(len(points_mm)), np.abs(level(points_mm)).argmin(axis=1)]


def _organ(
    name: str,
    solids: dict[str, Solid],
    vertex_count: int,
    landmarks_mm: dict[str, np.ndarray],
    deep_mm: dict[str, np.ndarray],
    curves_mm: dict[str, np.ndarray] | None = None,
) -> Organ:
    meshes = {part: solid.mesh(vertex_count if part == name else _TUMOUR_VERTICES) for part, solid in solids.items()}
    centres_mm = {f"{part}-centre": solid.centre_mm for part, solid in solids.items() if part != name}
    return Organ(name, solids, meshes, landmarks_mm, centres_mm | deep_mm, curves_mm or {})
