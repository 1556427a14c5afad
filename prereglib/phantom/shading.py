"""Wet tissue under the scope's own light: the phantom's one compiled loop."""

import numpy as np

from prereglib.compiled import kernel

POSITION, NORMAL, TILE, COVER, OPENNESS, COLUMNS = 0, 3, 6, 8, 10, 11
"""Where each vertex's values start in its row."""

_ONE, _HALF, _ZERO = np.float32(1), np.float32(0.5), np.float32(0)


@kernel
def shade(
    face_picture: np.ndarray,
    faces: np.ndarray,
    layers: np.ndarray,
    pixels: np.ndarray,
    vertices: np.ndarray,
    tiles: np.ndarray,
    light_mm: np.ndarray,
    exposure_mm: float,
    vignette: np.ndarray,
    picture: np.ndarray,
) -> None:
    """Fill an RGB picture from the face that each pixel shows.

    `vertices` (V, COLUMNS) float32 holds each vertex's position and normal in the eye's frame, its place on the tiles
    in texels, how far each of two upper layers covers it, and how open it lies to the light. `layers` (F, 3) names
    each face's tiles from the bottom up. Tissue at `exposure_mm` that faces the light shows its tile's own colour.
    """
    height, width = face_picture.shape
    size = tiles.shape[1]
    # Divided by depth, every value is linear across a face's pixels: a start and a slope along the row.
    start, slope = np.zeros(12, np.float32), np.zeros(12, np.float32)
    here = np.zeros((12, width), np.float32)
    skin = np.zeros((6, width), np.float32)
    lit = np.zeros((3, width), np.float32)
    texel = np.zeros(8, np.float32)
    light_x, light_y, light_z, reach = light_mm[0], light_mm[1], light_mm[2], np.float32(exposure_mm)
    for row in range(height):
        last, first_column = -1, 0
        for column in range(width):
            face = face_picture[row, column]
            if face < 0:
                for k in range(6):
                    skin[k, column] = 0
                for k in range(12):
                    here[k, column] = 1
                continue
            if face != last:
                last, first_column = face, column
                a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
                ax, ay = pixels[a, 0] - column, pixels[a, 1] - row
                bx, by = pixels[b, 0] - column, pixels[b, 1] - row
                cx, cy = pixels[c, 0] - column, pixels[c, 1] - row
                over_a, over_b, over_c = 1 / vertices[a, 2], 1 / vertices[b, 2], 1 / vertices[c, 2]
                at_a, per_a = np.float32((bx * cy - by * cx) * over_a), np.float32((by - cy) * over_a)
                at_b, per_b = np.float32((cx * ay - cy * ax) * over_b), np.float32((cy - ay) * over_b)
                at_c, per_c = np.float32((ax * by - ay * bx) * over_c), np.float32((ay - by) * over_c)
                for k in range(COLUMNS):
                    start[k] = at_a * vertices[a, k] + at_b * vertices[b, k] + at_c * vertices[c, k]
                    slope[k] = per_a * vertices[a, k] + per_b * vertices[b, k] + per_c * vertices[c, k]
                start[COLUMNS], slope[COLUMNS] = at_a + at_b + at_c, per_a + per_b + per_c
            along = np.float32(column - first_column)
            scale = _ONE / (start[COLUMNS] + along * slope[COLUMNS])
            for k in range(COLUMNS):
                here[k, column] = (start[k] + along * slope[k]) * scale

            u, v = here[TILE, column], here[TILE + 1, column]
            u, v = u - np.floor(u / np.float32(size)) * size, v - np.floor(v / np.float32(size)) * size
            left, top = max(min(int(u), size - 1), 0), max(min(int(v), size - 1), 0)
            right, bottom = left + 1 if left + 1 < size else 0, top + 1 if top + 1 < size else 0
            across, down = np.float32(u - left), np.float32(v - top)
            w00, w01 = (_ONE - across) * (_ONE - down), across * (_ONE - down)
            w10, w11 = (_ONE - across) * down, across * down
            for k in range(6):
                skin[k, column] = 0
            unpainted = _ONE
            for layer in range(2, -1, -1):
                cover = here[COVER + layer - 1, column] if layer else np.float32(9)
                if cover < -1.5:
                    continue
                tile = layers[face, layer]
                for k in range(8):
                    texel[k] = (
                        w00 * np.float32(tiles[tile, top, left, k])
                        + w01 * np.float32(tiles[tile, top, right, k])
                        + w10 * np.float32(tiles[tile, bottom, left, k])
                        + w11 * np.float32(tiles[tile, bottom, right, k])
                    )
                share = unpainted * min(max(cover + texel[6] * np.float32(1 / 128) - _HALF, _ZERO), _ONE)
                for k in range(6):
                    skin[k, column] += share * texel[k]
                unpainted -= share
                if unpainted <= 0:
                    break

        for column in range(width):
            x, y, z = here[POSITION, column], here[POSITION + 1, column], here[POSITION + 2, column]
            to_eye = -_ONE / np.sqrt(x * x + y * y + z * z)
            lx, ly, lz = light_x - x, light_y - y, light_z - z
            to_light = _ONE / np.sqrt(lx * lx + ly * ly + lz * lz)
            lx, ly, lz = lx * to_light, ly * to_light, lz * to_light
            nx = here[NORMAL, column] - (skin[4, column] - np.float32(128)) * np.float32(1 / 127)
            ny = here[NORMAL + 1, column] - (skin[5, column] - np.float32(128)) * np.float32(1 / 127)
            nz = here[NORMAL + 2, column]
            to_unit = _ONE / np.sqrt(nx * nx + ny * ny + nz * nz)
            facing = max((nx * lx + ny * ly + nz * lz) * to_unit, _ZERO)
            hx, hy, hz = lx + x * to_eye, ly + y * to_eye, lz + z * to_eye
            mirror = max((nx * hx + ny * hy + nz * hz) * to_unit / np.sqrt(hx * hx + hy * hy + hz * hz), _ZERO)
            sheen = mirror**16
            glint = (sheen * sheen) ** 16
            # Light falls with the square of the distance, and the camera records about its square root.
            gain = min(reach * to_light, np.float32(1.15)) * here[OPENNESS, column] * vignette[row, column]
            diffuse = gain * np.sqrt(np.float32(0.1) + np.float32(0.9) * facing)
            white = gain * skin[3, column] * (np.float32(0.1) * sheen + np.float32(1.15) * glint)
            for k in range(3):
                lit[k, column] = min(diffuse * skin[k, column] + white, np.float32(255))
        for column in range(width):
            for k in range(3):
                picture[row, column, k] = np.uint8(lit[k, column])
