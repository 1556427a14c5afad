"""A quick, rough, rigid contour ICP for many poses at once. Nothing is hidden here; the solver's terms see to that.

Positions in the picture are x and y at unit depth. Positions on the organ are about its centre. Label 0 is the outline.
"""

import numpy as np

from prereglib.compiled import kernel

MASK, LINE, CLICK = 0, 1, 2
"""The kinds of observation."""
_CUT_COST = 1.0
"""Of an observation beside the scan's cut, which must not cost less than one that fits roughly."""


@kernel
def slide(
    poses: np.ndarray, edges: np.ndarray, marks: np.ndarray, observed: np.ndarray, reaches: np.ndarray
) -> np.ndarray:
    """Improve each pose (P, 4, 4) in place by one step for each reach, and return its cost.

    `edges` (2, 8, E) holds for both ends of each edge a position, a normal, their product, and 1 on the scan's cut.
    `marks` (M, 7) holds a position, a tangent and a label, in the order of the labels.
    `observed` (N, 7) holds a position, a normal, a label, a kind and a weight.
    """
    costs = np.zeros(len(poses))
    features, system = np.empty((edges.shape[2] + len(marks), 7)), np.empty((6, 7))
    for i in range(len(poses)):
        for reach in reaches:
            count = _project_features(poses[i], edges, marks, features)
            costs[i] = _pair(poses[i], features[:count], observed, reach, system)
            _step(poses[i], system)
    return costs


@kernel
def _project_features(pose: np.ndarray, edges: np.ndarray, marks: np.ndarray, features: np.ndarray) -> int:
    """Fill rows of x, y, depth, the normal's x and y, label, and whether on the cut. Returns how many."""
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
            label, on_cut = 0.0, edges[0, 7, j] + edges[1, 7, j] > 0
            for a in range(6):
                source[a] = (second * edges[0, a, j] - first * edges[1, a, j]) / (second - first)
        else:
            label, on_cut = marks[j - edges.shape[2], 6], False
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
        features[count, 0], features[count, 1], features[count, 2], features[count, 6] = x, y, depth, on_cut
        features[count, 3], features[count, 4], features[count, 5] = nx / length, ny / length, label
        count += 1
    return count


@kernel
def _pair(pose: np.ndarray, features: np.ndarray, observed: np.ndarray, reach: float, system: np.ndarray) -> float:
    """Pair each observation with its nearest feature, fill the normal equations (6, 7), and return the cost."""
    system[:] = 0
    for a in range(6):  # Damping keeps steps to about 0.2 rad and 40 mm.
        system[a, a] = reach**2 * (25.0 if a < 3 else 6e-4)
    row, cost = np.empty(7), 0.0
    firsts = np.searchsorted(features[:, 5], np.arange(observed[:, 4].max() + 2))
    for i in range(len(observed)):
        u, v, nx, ny, label, kind, weight = observed[i]
        best, partner = np.inf, -1
        for j in range(firsts[int(label)], firsts[int(label) + 1]):
            agreement = nx * features[j, 3] + ny * features[j, 4]
            turn = 1 - (agreement if kind == MASK else abs(agreement))
            distance = (features[j, 0] - u) ** 2 + (features[j, 1] - v) ** 2 + 0.02 * turn
            if distance < best:
                best, partner = distance, j
        if partner < 0:
            return np.inf
        if features[partner, 6]:
            cost += _CUT_COST
            continue
        x, y, depth = features[partner, 0], features[partner, 1], features[partner, 2]
        across, along = (x - u) * nx + (y - v) * ny, (y - v) * nx - (x - u) * ny
        grip = 1.0 if kind == CLICK else 0.05
        ratio = (across**2 + grip * along**2) / reach**2
        if kind == MASK and across > 0:  # The organ may go on behind an occluder.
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
