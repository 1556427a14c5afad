"""Small pictures of the surface, and finding them again under other light and from another angle."""

import numpy as np

from prereglib.compiled import kernel
from prereglib.tracking.eye import Grey

SIDE = 10
"""Samples along each side of a patch, about a pixel of its level apart."""
TEMPLATE_SIZE = 3 * SIDE**2 + 4
"""A template is three orthonormal pictures free of shading (the patch, and how it changes as it slides two ways),
then the 2×2 matrix from the last two's coefficients to a slide."""
_SHADING = np.linalg.qr(np.c_[np.ones(SIDE**2), np.indices((SIDE, SIDE)).reshape(2, -1).T])[0].T.astype("f4", order="C")
"""An even glow and two ramps, orthonormal. They move with the scope's light, not with the tissue, so are ignored."""
_MIN_CORRELATION = 0.75
_CORRELATED_NOISE = 3.0
"""Compression and interpolation make neighbouring samples err together. This scales their standard deviation."""


def cut_templates(grey: Grey, pixels: np.ndarray, warps: np.ndarray) -> np.ndarray:
    """Templates (N, TEMPLATE_SIZE) at pixels (N, 2). One that leaves the picture or has no texture is all zeros.

    `warps` (N, 2, 2) takes a step between samples to this level's pixels.
    """
    count, centres = len(pixels), (pixels - grey.origin_px) / grey.step
    samples = _cut(grey.pixels, centres, np.ascontiguousarray(warps)).reshape(count, SIDE + 2, SIDE + 2)
    across, down = samples[:, 1:-1, 2:] - samples[:, 1:-1, :-2], samples[:, 2:, 1:-1] - samples[:, :-2, 1:-1]
    columns = np.stack([samples[:, 1:-1, 1:-1], across / 2, down / 2], axis=-1).reshape(count, SIDE**2, 3)
    basis, upper = np.linalg.qr(columns - _SHADING.T @ (_SHADING @ columns))
    basis[:, :, 0] *= np.sign(upper[:, :1, 0])
    usable = (np.abs(upper.diagonal(axis1=1, axis2=2)) > 1).all(axis=1)
    templates = np.zeros((count, TEMPLATE_SIZE), np.float32)
    templates[usable, :-4] = basis[usable].transpose(0, 2, 1).reshape(-1, 3 * SIDE**2)
    templates[usable, -4:] = (np.linalg.inv(upper[usable, 1:, 1:]) * np.abs(upper[usable, :1, :1])).reshape(-1, 4)
    return templates


def find_templates(
    grey: Grey,
    valid: np.ndarray,
    templates: np.ndarray,
    axes_mm: np.ndarray,
    chosen: np.ndarray,
    pixels: np.ndarray,
    slopes: np.ndarray,
    pose: np.ndarray,
    finest_step: int,
    floor: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Search for `templates[chosen]` within a few of the level's pixels of `pixels`, by Lucas and Kanade's method.

    Each is warped by its `axes_mm` (3, 2), turned by the pose and projected by its `slopes` (2, 3). Returns whether
    each was found, its shift (N, 2) in recorded pixels, and the equations (N, 2, 4) for a move in space that would
    cause that shift. No standard deviation is under `floor`, in the level's pixels.
    """
    count, turn = len(chosen), pose[:3, :3] / finest_step
    found, shifts, rows = np.zeros(count, np.bool_), np.zeros((count, 2)), np.zeros((count, 2, 4))
    placing = (float(grey.origin_px[0]), float(grey.origin_px[1]), float(grey.step), floor)
    _find(grey.pixels, valid, templates, axes_mm, chosen, pixels, slopes, turn, placing, found, shifts, rows)
    return found, shifts, rows


@kernel
def _sample(grey: np.ndarray, u: float, v: float, warp: np.ndarray, side: int, samples: np.ndarray) -> bool:
    """Fill `samples` bilinearly with a square centred on (u, v), unless it leaves the picture."""
    half = (side - 1) / 2
    reach_u, reach_v = half * (abs(warp[0, 0]) + abs(warp[0, 1])), half * (abs(warp[1, 0]) + abs(warp[1, 1]))
    if not (reach_u + 0.1 < u < grey.shape[1] - 1.1 - reach_u and reach_v + 0.1 < v < grey.shape[0] - 1.1 - reach_v):
        return False
    # Positions are in 65536ths of a pixel and unsigned, which spares a conversion and a sign test for each read.
    flat, width, one = grey.reshape(-1), np.uint64(grey.shape[1]), np.uint64(1)
    step_u, step_v = int(warp[0, 0] * 65536), int(warp[1, 0] * 65536)
    for row in range(side):
        x = int((u - half * warp[0, 0] + (row - half) * warp[0, 1]) * 65536)
        y = int((v - half * warp[1, 0] + (row - half) * warp[1, 1]) * 65536)
        for column in range(side):
            at, right, down = np.uint64(y >> 16) * width + np.uint64(x >> 16), (x >> 8) & 255, (y >> 8) & 255
            top = flat[at] * (256 - right) + flat[at + one] * right
            bottom = flat[at + width] * (256 - right) + flat[at + width + one] * right
            samples[np.uint64(row * side + column)] = np.float32(top * (256 - down) + bottom * down) / np.float32(65536)
            x, y = x + step_u, y + step_v
    return True


@kernel
def _cut(grey: np.ndarray, centres: np.ndarray, warps: np.ndarray) -> np.ndarray:
    samples = np.zeros((len(centres), (SIDE + 2) ** 2), np.float32)
    for i in range(len(centres)):
        _sample(grey, centres[i, 0], centres[i, 1], warps[i], SIDE + 2, samples[i])
    return samples


@kernel
def _find(
    grey: np.ndarray,
    valid: np.ndarray,
    templates: np.ndarray,
    axes_mm: np.ndarray,
    chosen: np.ndarray,
    pixels: np.ndarray,
    slopes: np.ndarray,
    turn: np.ndarray,
    placing: tuple[float, float, float, float],
    found: np.ndarray,
    shifts: np.ndarray,
    rows: np.ndarray,
) -> None:
    origin_u, origin_v, step, floor = placing
    size, samples, warp = SIDE**2, np.empty(SIDE**2, np.float32), np.empty((2, 2))
    for i in range(len(chosen)):
        template, axes = templates[chosen[i]], axes_mm[chosen[i]]
        warp[:] = 0
        for k in range(3):
            for j in range(2):
                turned = turn[k, 0] * axes[0, j] + turn[k, 1] * axes[1, j] + turn[k, 2] * axes[2, j]
                warp[0, j], warp[1, j] = warp[0, j] + slopes[i, 0, k] * turned, warp[1, j] + slopes[i, 1, k] * turned
        if warp[0, 0] * warp[1, 1] - warp[0, 1] * warp[1, 0] < 0.1:  # Edge on, turned away or far off.
            continue
        a, b, c, d = template[-4], template[-3], template[-2], template[-1]
        uu, uv = warp[0, 0] * a + warp[0, 1] * c, warp[0, 0] * b + warp[0, 1] * d
        vu, vv = warp[1, 0] * a + warp[1, 1] * c, warp[1, 0] * b + warp[1, 1] * d
        u, v, du, dv = (pixels[i, 0] - origin_u) / step, (pixels[i, 1] - origin_v) / step, 0.0, 0.0
        for _ in range(6):
            if not _sample(grey, u + du, v + dv, warp, SIDE, samples):
                break
            glow = ramp = other_ramp = energy = gain = first = second = np.float32(0)
            for k in range(size):
                value = samples[k] - samples[0]
                glow += value * _SHADING[0, k]
                ramp += value * _SHADING[1, k]
                other_ramp += value * _SHADING[2, k]
                energy += value * value
                gain += value * template[k]
                first += value * template[size + k]
                second += value * template[2 * size + k]
            energy -= glow**2 + ramp**2 + other_ramp**2
            explained = gain**2 + first**2 + second**2
            if gain <= 1 or explained < 0.15 * energy:
                break
            move_u, move_v = (uu * first + uv * second) / gain, (vu * first + vv * second) / gain
            length = np.hypot(move_u, move_v)
            du, dv = du - move_u / max(length / 1.5, 1), dv - move_v / max(length / 1.5, 1)
            if length < 0.2:
                column, row = int(pixels[i, 0] + du * step), int(pixels[i, 1] + dv * step)
                if explained > _MIN_CORRELATION**2 * energy and valid[row, column]:
                    noise = _CORRELATED_NOISE**2 * max(float(energy - explained), 0.0) / size / gain**2
                    xx, xy = noise * (uu * uu + uv * uv) + floor**2, noise * (uu * vu + uv * vv)
                    yy = noise * (vu * vu + vv * vv) + floor**2
                    found[i], shifts[i, 0], shifts[i, 1] = True, du * step, dv * step
                    across, down = 1 / (np.sqrt(xx) * step), 1 / (np.sqrt(yy - xy * xy / xx) * step)
                    for k in range(4):
                        x, y = (slopes[i, 0, k], slopes[i, 1, k]) if k < 3 else (du * step, dv * step)
                        rows[i, 0, k], rows[i, 1, k] = x * across, (y - x * xy / xx) * down
                break
