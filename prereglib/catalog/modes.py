"""From a catalog's displacements to whitened modes on the whole grid."""

import numpy as np
from scipy import ndimage
from scipy.interpolate import RBFInterpolator

from prereglib.catalog.elasticity import CORNERS, CellBody

SHAPES_AT_ONCE = 32
LEAST_VOLUME_RATIO = 0.1
"""No corner of any cell is squeezed to less than this share of its volume."""


def without_rigid_motion(displacements_mm: np.ndarray, points_mm: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """The displacements (S, N, 3) less the small rigid motion that best explains each."""
    arms_mm = points_mm - np.average(points_mm, axis=0, weights=masses)
    rigid = np.array(
        [*(np.broadcast_to(axis, arms_mm.shape) for axis in np.eye(3))]
        + [np.cross(axis, arms_mm) for axis in np.eye(3)]
    )
    weighted, rigid = (rigid * masses[:, None]).reshape(6, -1), rigid.reshape(6, -1)
    amounts = np.linalg.solve(weighted @ rigid.T, weighted @ displacements_mm.reshape(len(displacements_mm), -1).T)
    return displacements_mm - (amounts.T @ rigid).reshape(displacements_mm.shape)


def principal_modes(
    displacements_mm: np.ndarray, importance: np.ndarray, variance: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """PCA about zero of displacements (S, N, 3), with the fewest modes that explain the share `variance`.

    Gives the modes (K, N, 3), each one standard deviation long; the shapes' weights (S, K); the modes' variances
    (K,); and the total variance.
    """
    count = len(displacements_mm)
    scaled = (displacements_mm * np.sqrt(importance)[:, None]).reshape(count, -1)
    variances, vectors = np.linalg.eigh(scaled @ scaled.T / count)
    variances, vectors = variances[::-1], vectors[:, ::-1]
    total = float(variances.sum())
    kept = int(np.searchsorted(np.cumsum(variances), (variance - 1e-9) * total)) + 1
    # An eigenvector's sign is arbitrary, and would otherwise depend on the linear algebra library.
    vectors = vectors[:, :kept] * np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(count)])[:kept]
    modes_mm = np.tensordot(vectors.T, displacements_mm, 1) / np.sqrt(count)
    return modes_mm, vectors * np.sqrt(count), variances[:kept], total


def extend_to_grid(body: CellBody, fields_mm: np.ndarray) -> np.ndarray:
    """Continue fields (K, N, 3) smoothly from the body's nodes to the whole grid (X, Y, Z, 3, K), as float32."""
    grid_mm = np.zeros((*body.grid_shape, 3, len(fields_mm)), np.float32)
    known = np.zeros(body.grid_shape, bool)
    known[tuple(body.nodes.T)] = True
    grid_mm[known] = fields_mm.transpose(1, 2, 0)
    rind = known & ~ndimage.binary_erosion(known)
    spline = RBFInterpolator(np.argwhere(rind), grid_mm[rind], kernel="linear", degree=1)
    grid_mm[~known] = spline(np.argwhere(~known))
    return grid_mm


def unfolding_scales(body: CellBody, displacements_mm: np.ndarray) -> np.ndarray:
    """The factor (S,), at most one, by which each displacement (S, N, 3) must shrink so that no cell folds."""
    scales = np.ones(len(displacements_mm))
    for start in range(0, len(scales), SHAPES_AT_ONCE):
        folded = np.arange(start, min(start + SHAPES_AT_ONCE, len(scales)))
        while len(folded):
            moved = body.nodes + displacements_mm[folded] * (scales[folded, None, None] / body.spacing_mm)
            corners = np.ascontiguousarray(moved.transpose(1, 2, 0), np.float32)[body.cell_nodes.T]
            folded = folded[_least_volume_ratio(corners) < LEAST_VOLUME_RATIO]
            scales[folded] *= 0.85
    return scales


def _least_volume_ratio(corners: np.ndarray) -> np.ndarray:
    """The least Jacobian determinant (S,) at any corner, given the corners (8, C, 3, S) of deformed unit cells."""
    corners = corners.reshape(2, 2, 2, *corners.shape[1:])
    along_x, along_y, along_z = (np.diff(corners, axis=axis).squeeze(axis) for axis in range(3))
    least = []
    for i, j, k in CORNERS:
        a, b, c = along_x[j, k], along_y[i, k], along_z[i, j]
        volume = sum(a[:, n] * (b[:, n - 2] * c[:, n - 1] - b[:, n - 1] * c[:, n - 2]) for n in range(3))
        least.append(np.min(volume, axis=0))
    return np.min(least, axis=0)
