"""The search over views: thousands of rigid poses, each slid onto the evidence by a quick, rough contour ICP."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from prereglib.compiled import kernel
from prereglib.geometry.mesh import Mesh
from prereglib.geometry.pose import invert
from prereglib.registration.annotation import SILHOUETTE
from prereglib.registration.contours import resample
from prereglib.registration.evidence import EyeEvidence
from prereglib.registration.priors import ViewPrior
from prereglib.registration.starts import view_rotation
from prereglib.registration.traces import OCCLUDED_BY_TOOL, Trace

STARTS = 2000
EDGES = 3000
"""So many of the mesh's edges give about a hundred points on its outline."""
OBSERVATIONS = 60
_REACHES = np.geomspace(0.15, 0.02, 14)
"""At each step, the angle at which a pair's weight halves."""
_MASK, _LINE, _CLICK = 0, 1, 2


def search_views(
    surface: Mesh,
    curves: Sequence[tuple[str, np.ndarray]],
    evidence: EyeEvidence,
    traces: Sequence[Trace],
    views: ViewPrior | None,
    seed: int = 0,
) -> np.ndarray:
    """Poses `ct_to_camera` (M, 4, 4), best first, that start within a range of views, or anywhere."""
    rng = np.random.default_rng(seed)
    labels = [SILHOUETTE, *sorted({label for label, _ in curves})]
    observed = _observations(evidence, traces, labels)
    centre_mm = surface.vertices_mm.mean(axis=0)
    vertices_mm = surface.vertices_mm - centre_mm
    ends = rng.permutation(surface.edges)[:EDGES].T
    heights_mm = np.sum(surface.vertex_normals * vertices_mm, axis=1)
    edges = np.column_stack([vertices_mm, surface.vertex_normals, heights_mm])[ends].transpose(0, 2, 1).copy()
    marks = [np.r_[point - centre_mm, 0, 0, 0, len(labels) + i] for i, point in enumerate(evidence.landmarks_mm)]
    for label, curve_mm in curves:
        points_mm = resample(curve_mm, 4.0) - centre_mm
        marks += list(np.c_[points_mm, np.gradient(points_mm, axis=0), np.full(len(points_mm), labels.index(label))])

    if views is None:
        rotations = Rotation.from_quat(rng.normal(size=(5 * STARTS, 4))).as_matrix()
    else:
        rotations = view_rotation(rng.uniform(-1, 1, (STARTS, 3)) * views.half_ranges_deg) @ views.turn
    poses = _placed(rotations, vertices_mm, observed[:, :2], rng)
    costs = _slide(poses, edges, np.array(marks, float).reshape(-1, 7), observed, _REACHES)
    poses[:, :3, 3] -= poses[:, :3, :3] @ centre_mm
    order = np.argsort(costs)
    return invert(evidence.camera.left_to_eye) @ poses[order[np.isfinite(costs[order])]]


def _observations(evidence: EyeEvidence, traces: Sequence[Trace], labels: list[str]) -> np.ndarray:
    """Rows of x and y at unit depth, a normal's x and y, the label's index, the kind, and a weight."""
    camera, rows = evidence.camera, []
    for trace in traces:
        kept = np.ones(len(trace.points_px), bool) if trace.occluded is None else trace.occluded < OCCLUDED_BY_TOOL
        points_px, normals = trace.points_px[kept], trace.normals[kept]
        points = camera.rays(points_px)[:, :2]
        along = camera.rays(points_px + normals[:, ::-1] * (-1, 1))[:, :2] - points
        normals = along[:, ::-1] * (1, -1) / np.maximum(np.hypot(*along.T), 1e-12)[:, None]
        kind = _LINE if trace.occluded is None else _MASK
        rows += list(np.c_[points, normals, np.tile([labels.index(trace.label), kind, 1], (len(points), 1))])
    rows = rows[:: -(-len(rows) // OBSERVATIONS) or 1]
    for i, ray in enumerate(camera.rays(evidence.clicks_px)):
        rows.append(np.r_[ray[:2], 1, 0, len(labels) + i, _CLICK, 4])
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


@kernel
def _slide(
    poses: np.ndarray, edges: np.ndarray, marks: np.ndarray, observed: np.ndarray, reaches: np.ndarray
) -> np.ndarray:
    """Improve each pose in place, and return its cost. Nothing is hidden here; the solver's terms see to that."""
    costs = np.zeros(len(poses))
    features, system = np.empty((edges.shape[2] + len(marks), 6)), np.empty((6, 7))
    for i in range(len(poses)):
        for reach in reaches:
            count = _project_features(poses[i], edges, marks, features)
            costs[i] = _pair(poses[i], features[:count], observed, reach, system)
            _step(poses[i], system)
    return costs


@kernel
def _project_features(pose: np.ndarray, edges: np.ndarray, marks: np.ndarray, features: np.ndarray) -> int:
    """Fill rows of x, y, depth, the normal's x and y, and label, for the outline and the marks. Returns how many."""
    ex = -(pose[0, 0] * pose[0, 3] + pose[1, 0] * pose[1, 3] + pose[2, 0] * pose[2, 3])
    ey = -(pose[0, 1] * pose[0, 3] + pose[1, 1] * pose[1, 3] + pose[2, 1] * pose[2, 3])
    ez = -(pose[0, 2] * pose[0, 3] + pose[1, 2] * pose[1, 3] + pose[2, 2] * pose[2, 3])
    source, count = np.empty(6), 0
    for j in range(edges.shape[2] + len(marks)):
        if j < edges.shape[2]:
            first = edges[0, 6, j] - edges[0, 3, j] * ex - edges[0, 4, j] * ey - edges[0, 5, j] * ez
            second = edges[1, 6, j] - edges[1, 3, j] * ex - edges[1, 4, j] * ey - edges[1, 5, j] * ez
            if first * second >= 0:
                continue
            label = 0.0
            for a in range(6):
                source[a] = (second * edges[0, a, j] - first * edges[1, a, j]) / (second - first)
        else:
            label = marks[j - edges.shape[2], 6]
            for a in range(6):
                source[a] = marks[j - edges.shape[2], a]
        depth = pose[2, 0] * source[0] + pose[2, 1] * source[1] + pose[2, 2] * source[2] + pose[2, 3]
        if depth < 10:
            continue
        x = (pose[0, 0] * source[0] + pose[0, 1] * source[1] + pose[0, 2] * source[2] + pose[0, 3]) / depth
        y = (pose[1, 0] * source[0] + pose[1, 1] * source[1] + pose[1, 2] * source[2] + pose[1, 3]) / depth
        nx = pose[0, 0] * source[3] + pose[0, 1] * source[4] + pose[0, 2] * source[5]
        ny = pose[1, 0] * source[3] + pose[1, 1] * source[4] + pose[1, 2] * source[5]
        if label:  # A curve comes with its tangent.
            nz = pose[2, 0] * source[3] + pose[2, 1] * source[4] + pose[2, 2] * source[5]
            nx, ny = ny - y * nz, x * nz - nx
        length = np.sqrt(nx * nx + ny * ny) + 1e-12
        features[count, 0], features[count, 1], features[count, 2] = x, y, depth
        features[count, 3], features[count, 4], features[count, 5] = nx / length, ny / length, label
        count += 1
    return count


@kernel
def _pair(pose: np.ndarray, features: np.ndarray, observed: np.ndarray, reach: float, system: np.ndarray) -> float:
    """Pair each observation with its nearest feature, fill the normal equations (6, 7), and return the cost."""
    system[:] = 0
    row, cost = np.empty(7), 0.0
    for i in range(len(observed)):
        u, v, nx, ny, label, kind, weight = observed[i]
        best, partner = np.inf, -1
        for j in range(len(features)):
            agreement = nx * features[j, 3] + ny * features[j, 4]
            turn = 1 - (agreement if kind == _MASK else abs(agreement))
            distance = (features[j, 0] - u) ** 2 + (features[j, 1] - v) ** 2 + 0.02 * turn
            if distance < best and features[j, 5] == label:
                best, partner = distance, j
        if partner < 0:
            return np.inf
        x, y, depth = features[partner, 0], features[partner, 1], features[partner, 2]
        across, along = (x - u) * nx + (y - v) * ny, (y - v) * nx - (x - u) * ny
        grip = 1.0 if kind == _CLICK else 0.05
        ratio = (across**2 + grip * along**2) / reach**2
        if kind == _MASK and across > 0:  # The organ may go on behind an occluder.
            cost += ratio / (1 + ratio / 2)
            weight /= (1 + ratio / 2) ** 2
        else:
            cost += weight * 2 * np.log1p(ratio / 2)
            weight /= 1 + ratio / 2
        ax, ay, az = x * depth - pose[0, 3], y * depth - pose[1, 3], depth - pose[2, 3]
        for dx, dy, residual, share in ((nx, ny, across, weight), (-ny, nx, along, weight * grip)):
            gx, gy, gz = dx / depth, dy / depth, -(dx * x + dy * y) / depth
            row[0], row[1], row[2] = ay * gz - az * gy, az * gx - ax * gz, ax * gy - ay * gx
            row[3], row[4], row[5], row[6] = gx, gy, gz, -residual
            for a in range(6):
                for b in range(7):
                    system[a, b] += share * row[a] * row[b]
    for a in range(6):  # Damping keeps steps to about 0.2 rad and 40 mm.
        system[a, a] += reach**2 * (25.0 if a < 3 else 6e-4)
    return cost


@kernel
def _step(pose: np.ndarray, system: np.ndarray) -> None:
    """Solve the equations by elimination, then turn the pose about the organ's centre and shift it."""
    for a in range(6):
        for b in range(6):
            if b != a:
                factor = system[b, a] / system[a, a]
                for c in range(7):
                    system[b, c] -= factor * system[a, c]
    x, y, z = system[0, 6] / system[0, 0] / 2, system[1, 6] / system[1, 1] / 2, system[2, 6] / system[2, 2] / 2
    scale = 2 / (1 + x * x + y * y + z * z)
    for a in range(3):  # Cayley's rotation, column by column.
        px, py, pz = pose[0, a], pose[1, a], pose[2, a]
        cx, cy, cz = y * pz - z * py, z * px - x * pz, x * py - y * px
        pose[0, a] += scale * (cx + y * cz - z * cy)
        pose[1, a] += scale * (cy + z * cx - x * cz)
        pose[2, a] += scale * (cz + x * cy - y * cx)
        pose[a, 3] += system[3 + a, 6] / system[3 + a, 3 + a]
