"""The search over views: thousands of rigid poses slide onto the evidence, and the worse ones drop out in heats."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from prereglib.geometry.pose import invert
from prereglib.registration.annotation import SILHOUETTE
from prereglib.registration.contours import resample
from prereglib.registration.evidence import EyeEvidence
from prereglib.registration.priors import ViewPrior
from prereglib.registration.slide import CLICK, LINE, MASK, slide
from prereglib.registration.starts import view_rotation
from prereglib.registration.surface import PosedSurface
from prereglib.registration.traces import OCCLUDED_BY_TOOL, Trace

STARTS, STARTS_ANYWHERE = 2000, 10_000
EDGES = 2000
"""So many of the mesh's edges give about seventy points on its outline."""
OBSERVATIONS = 60
CURVE_SPACING_MM = 6.0
CLICK_WEIGHT = 4.0


@dataclass(frozen=True)
class Heat:
    share: float
    """Of all the starts, the best of which enter."""
    stride: int
    """Only every so-manyth edge and traced point is used."""
    reaches: tuple[float, ...]
    """For each step, the angle at which a pair's weight halves."""


HEATS = (
    Heat(1.0, 3, (0.15, 0.12, 0.09)),
    Heat(0.3, 2, (0.08, 0.06, 0.05, 0.04)),
    Heat(0.1, 1, (0.035, 0.03, 0.025, 0.02, 0.02, 0.02)),
)


def search_views(
    surface: PosedSurface,
    curves: Sequence[tuple[str, np.ndarray]],
    evidence: EyeEvidence,
    traces: Sequence[Trace],
    views: ViewPrior | None,
    seed: int,
) -> np.ndarray:
    """Promising poses `ct_to_camera` (M, 4, 4), best first, that start within a range of views, or anywhere."""
    rng = np.random.default_rng(seed)
    labels = [SILHOUETTE, *(trace.label for trace in traces if trace.label != SILHOUETTE)]
    edges, marks = _edges(surface, rng), _marks(surface.centre_mm, curves, labels, evidence.landmarks_mm)
    traced, clicked = _traced(evidence, traces, labels), _clicked(evidence, len(labels))
    if views is None:
        rotations = Rotation.from_quat(rng.normal(size=(STARTS_ANYWHERE, 4))).as_matrix()
    else:
        rotations = view_rotation(rng.uniform(-1, 1, (STARTS, 3)) * views.half_ranges_deg) @ views.turn
    poses = _placed(rotations, surface.mesh.vertices_mm - surface.centre_mm, np.vstack([traced, clicked])[:, :2], rng)
    for heat in HEATS:
        poses = poses[: round(heat.share * len(rotations))]
        some_edges = np.ascontiguousarray(edges[:, :, :: heat.stride])
        costs = slide(poses, some_edges, marks, np.vstack([traced[:: heat.stride], clicked]), np.array(heat.reaches))
        order = np.argsort(costs)
        poses, costs = poses[order], costs[order]
    # No deformation has been seen to redeem a rigid fit that is much over twice as bad as the best.
    poses = poses[costs < 2 * costs[0] + 10]
    poses[:, :3, 3] -= poses[:, :3, :3] @ surface.centre_mm
    return invert(evidence.camera.left_to_eye) @ poses


def _edges(surface: PosedSurface, rng: np.random.Generator) -> np.ndarray:
    """`slide`'s `edges`, chosen at random."""
    vertices_mm, normals = surface.mesh.vertices_mm - surface.centre_mm, surface.mesh.vertex_normals
    on_cut = surface.model.touches_cut(np.arange(len(vertices_mm))[:, None])
    vertices = np.column_stack([vertices_mm, normals, np.sum(normals * vertices_mm, axis=1), on_cut])
    return vertices[rng.permutation(surface.mesh.edges)[:EDGES]].transpose(1, 2, 0).astype(np.float32)


def _marks(
    centre_mm: np.ndarray, curves: Sequence[tuple[str, np.ndarray]], labels: list[str], landmarks_mm: np.ndarray
) -> np.ndarray:
    """`slide`'s `marks`: the curves that were traced, and then the landmarks, each with a label of its own."""
    rows = []
    for index, label in enumerate(labels[1:], 1):
        for curve_mm in (curve_mm for name, curve_mm in curves if name == label):
            points_mm = resample(curve_mm, CURVE_SPACING_MM) - centre_mm
            rows.append(np.column_stack([points_mm, np.gradient(points_mm, axis=0), np.full(len(points_mm), index)]))
    indices = len(labels) + np.arange(len(landmarks_mm))
    return np.vstack([*rows, np.column_stack([landmarks_mm - centre_mm, np.zeros_like(landmarks_mm), indices])])


def _traced(evidence: EyeEvidence, traces: Sequence[Trace], labels: list[str]) -> np.ndarray:
    """Rows of `slide`'s `observed` for some of the traced points."""
    camera, blocks = evidence.camera, []
    for trace in traces:
        kept = np.ones(len(trace.points_px), bool) if trace.occluded is None else trace.occluded < OCCLUDED_BY_TOOL
        points_px, normals = trace.points_px[kept], trace.normals[kept]
        points = camera.rays(points_px)[:, :2]
        along = camera.rays(points_px + normals[:, ::-1] * (-1, 1))[:, :2] - points
        normals = along[:, ::-1] * (1, -1) / np.maximum(np.hypot(*along.T), 1e-12)[:, None]
        alike = [labels.index(trace.label), LINE if trace.occluded is None else MASK, 1]
        blocks.append(np.column_stack([points, normals, np.tile(alike, (len(points), 1))]))
    rows = np.vstack(blocks)
    return rows[:: len(rows) // OBSERVATIONS + 1]


def _clicked(evidence: EyeEvidence, first_label: int) -> np.ndarray:
    """Rows of `slide`'s `observed` for the clicks."""
    rays = evidence.camera.rays(evidence.clicks_px)
    rows = [(x, y, 1, 0, label, CLICK, CLICK_WEIGHT) for label, (x, y, _) in enumerate(rays, first_label)]
    return np.array(rows, float).reshape(-1, 7)


def _placed(
    rotations: np.ndarray, vertices_mm: np.ndarray, observed: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Poses that lay the organ, or some part of it, over the observed points (N, 2) at about their size."""
    count = len(rotations)
    turned_mm = vertices_mm[:: len(vertices_mm) // 100 + 1] @ rotations.transpose(0, 2, 1)
    share = rng.triangular(0.15, 0.8, 1.15, count)
    aim_mm = turned_mm[np.arange(count), rng.integers(turned_mm.shape[1], size=count)] * (1.2 - share)[:, None]
    size_mm = np.linalg.norm(np.ptp(turned_mm[:, :, :2], axis=1), axis=1)
    depth_mm = share * size_mm / max(float(np.linalg.norm(np.ptp(observed, axis=0))), 0.05)
    middle = np.append((observed.min(axis=0) + observed.max(axis=0)) / 2, 1)
    poses = np.tile(np.eye(4), (count, 1, 1))
    poses[:, :3, :3], poses[:, :3, 3] = rotations, depth_mm[:, None] * middle - aim_mm * (1, 1, 0)
    poses[:, 2, 3] = np.maximum(poses[:, 2, 3], 20 - turned_mm[:, :, 2].min(axis=1))
    return poses
