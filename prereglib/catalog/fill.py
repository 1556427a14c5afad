"""How full of a structure each voxel of a lattice is. The structure's surface lies where that share is one half."""

import numpy as np
from scipy import ndimage

from prereglib.catalog.volume import Shape, Volume
from prereglib.geometry.mesh import Mesh

CROSSINGS_AT_ONCE = 1_000_000
SMOOTHING_MARGIN = 4
COARSE_VOXEL_MM = 1.5


def fill(shape: Shape, lattice: Volume, blur_mm: float = 0.0) -> np.ndarray:
    """The share (float32) of each voxel of a cubic lattice that the shape fills.

    A mesh must be closed. A mask loses its voxels' steps, and any detail finer than `blur_mm`.
    """
    if isinstance(shape, Mesh):
        corners = lattice.indices(shape.vertices_mm)[shape.faces]
        return np.mean([_fill_along(axis, corners, lattice.values.shape) for axis in range(3)], axis=0)
    if blur_mm and shape.spacing_mm.max() > COARSE_VOXEL_MM:
        depth_mm, far_mm = _depth_between_slices(shape, blur_mm)
        return ((resample(depth_mm, lattice, order=3) - far_mm) / (3 * float(lattice.spacing_mm[0])) + 0.5).clip(0, 1)
    mask = shape.padded(SMOOTHING_MARGIN)
    blur_mm = max(blur_mm, lattice.spacing_mm[0] / 2)
    smooth = smooth_without_shrinking(mask.values.astype(np.float32), np.maximum(blur_mm / mask.spacing_mm, 0.6))
    # Straight lines between the centres of coarse voxels would cut every bulge short.
    order = 3 if mask.spacing_mm.max() > 2 * lattice.spacing_mm[0] else 1
    return resample(mask.holding(smooth), lattice, order).clip(0, 1)


def _depth_between_slices(mask: Volume, blur_mm: float) -> tuple[Volume, float]:
    """A smooth depth below the surface of a mask with coarse voxels, raised by the second value to be zero far outside.

    Blurring by a whole slice removes the terraces, and keeping each voxel on its own side keeps the detail.
    """
    thickness_mm = float(mask.spacing_mm.max())
    stride = (
        np.maximum(COARSE_VOXEL_MM // mask.spacing_mm, 1).astype(int) if mask.values.size > 3e6 else np.ones(3, int)
    )
    mask = Volume(mask.values[:: stride[0], :: stride[1], :: stride[2]], mask.index_to_ct * [*stride, 1])
    spacing_mm, far_mm = mask.spacing_mm, 3 * max(thickness_mm, 2.0)
    margin = np.ceil(far_mm / spacing_mm).astype(int) + 1
    inside = np.pad(mask.values, margin[:, None])
    gap_mm = ndimage.distance_transform_edt(inside, spacing_mm) + ndimage.distance_transform_edt(~inside, spacing_mm)
    gap_mm = np.minimum(gap_mm - spacing_mm.min() / 2, far_mm).astype(np.float32)
    least_mm = 0.3 * np.minimum(gap_mm, thickness_mm / 2)
    depth_mm = far_mm + np.where(inside, gap_mm, -gap_mm)
    for _ in range(2):
        depth_mm = smooth_without_shrinking(depth_mm, 0.7 * thickness_mm / spacing_mm)
        depth_mm = np.where(inside, np.maximum(depth_mm, far_mm + least_mm), np.minimum(depth_mm, far_mm - least_mm))
    return mask.holding(smooth_without_shrinking(depth_mm, np.maximum(blur_mm / spacing_mm, 0.5)), -margin), far_mm


def smooth_without_shrinking(values: np.ndarray, sigma: float | np.ndarray) -> np.ndarray:
    """A Gaussian blur pulls a curved boundary inwards. Adding back the blurred residual (twicing) cancels that."""
    once = ndimage.gaussian_filter(values, sigma, mode="constant", truncate=3)
    return 2 * once - ndimage.gaussian_filter(once, sigma, mode="constant", truncate=3)


def resample(volume: Volume, lattice: Volume, order: int) -> np.ndarray:
    """The volume's values at another lattice's voxels, by a spline of that order. They are zero outside it."""
    reach = lattice.indices(volume.corners_mm)
    low = np.clip(np.floor(reach.min(axis=0)).astype(int), 0, lattice.values.shape)
    high = np.clip(np.ceil(reach.max(axis=0)).astype(int) + 1, low, lattice.values.shape)
    values = np.zeros(lattice.values.shape, volume.values.dtype)
    window = lattice.holding(values[tuple(map(slice, low, high))], low)
    if window.values.size:
        matrix = np.linalg.inv(volume.index_to_ct) @ window.index_to_ct
        mode = "constant" if order else "grid-constant"
        window.values[...] = ndimage.affine_transform(
            volume.values, matrix, output_shape=window.values.shape, order=order, mode=mode
        )
    return values


def unite(masks: list[Volume]) -> Volume:
    """The union of masks, on the first one's lattice."""
    if len(masks) == 1:
        return masks[0]
    reach = masks[0].indices(np.vstack([mask.corners_mm for mask in masks]))
    low, high = np.floor(reach.min(axis=0)).astype(int), np.ceil(reach.max(axis=0)).astype(int)
    union = masks[0].holding(np.zeros(high - low + 1, bool), low)
    for mask in masks:
        union.values[...] |= resample(mask, union, order=0)
    return union


def sample(volume: Volume, points_mm: np.ndarray) -> np.ndarray:
    """The values (N,) at CT points, by trilinear interpolation."""
    return ndimage.map_coordinates(volume.values, volume.indices(points_mm).T, order=1, output=float)


def sample_vectors(field: Volume, points_mm: np.ndarray) -> np.ndarray:
    """The vectors (N, 3) of a field (X, Y, Z, 3) at CT points. Outside the field, its edge's values continue."""
    index = field.indices(points_mm).T
    return np.column_stack(
        [ndimage.map_coordinates(field.values[..., axis], index, float, order=1, mode="nearest") for axis in range(3)]
    )


def _fill_along(axis: int, corners: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Winding numbers along the lattice's rows, shared out exactly between the voxels either side of a crossing."""
    turn = [(axis + 1) % 3, (axis + 2) % 3, axis]
    size = np.array(shape)[turn]
    # The odd shift keeps rows from passing exactly through the edges of a mesh that was itself made on a lattice.
    corners = corners[:, :, turn] + [np.pi * 1e-6, np.e * 1e-6, 0]
    low = np.maximum(np.ceil(corners[:, :, :2].min(axis=1)), 0).astype(int)
    high = np.minimum(np.floor(corners[:, :, :2].max(axis=1)), size[:2] - 1).astype(int)
    spans = np.maximum(high - low + 1, 0)
    counts = spans.prod(axis=1)
    steps = np.zeros((size[0], size[1], size[2] + 2), np.float32)
    batches = np.flatnonzero(np.diff(np.cumsum(counts) // CROSSINGS_AT_ONCE)) + 1
    for batch in np.split(np.arange(len(corners)), batches):
        face = np.repeat(batch, counts[batch])
        within = np.arange(len(face)) - np.repeat(np.cumsum(counts[batch]) - counts[batch], counts[batch])
        row = low[face] + np.column_stack(np.divmod(within, spans[face, 1]))
        x, y = corners[face, :, 0] - row[:, :1], corners[face, :, 1] - row[:, 1:]
        areas = x[:, [1, 2, 0]] * y[:, [2, 0, 1]] - x[:, [2, 0, 1]] * y[:, [1, 2, 0]]
        hit = (areas > 0).all(axis=1) | (areas < 0).all(axis=1)
        areas, row = areas[hit], row[hit]
        depth = np.clip((areas * corners[face[hit], :, 2]).sum(axis=1) / areas.sum(axis=1), 0, size[2])
        before, entering = depth.astype(int), -np.sign(areas[:, 0])
        np.add.at(steps, (*row.T, before), entering * (1 - depth + before))
        np.add.at(steps, (*row.T, before + 1), entering * (depth - before))
    winding = np.cumsum(steps[:, :, :-2], axis=2)
    return np.minimum(np.abs(winding), 1).transpose(np.argsort(turn))
