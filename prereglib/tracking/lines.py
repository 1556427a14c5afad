"""Finding where one tissue's colours give way to another's, along short lines across an outline."""

import numpy as np

from prereglib.compiled import kernel
from prereglib.tracking.colours import LEVELS, UNKNOWN, ColourTable
from prereglib.tracking.eye import Eye

_SAMPLES = 20
_FLANK = 4
"""Samples on each side of an edge that must have the right colours. The edge may lie anywhere between the flanks."""
_STRAY = 0.15
"""The share of samples expected to have the wrong side's colour."""


def find_edges(
    eye: Eye, table: ColourTable, pixels: np.ndarray, normals_px: np.ndarray, sides: np.ndarray, step_px: float
) -> tuple[np.ndarray, np.ndarray]:
    """How far along each normal the edge lies, and the standard deviation of that, which is infinite for no edge.

    `sides` (N, 2) holds the sets of labels expected behind and ahead. An edge against anything else, such as a tool,
    smoke or the field stop, is no edge.
    """
    offsets_px, sigmas_px = np.zeros(len(pixels)), np.full(len(pixels), np.inf)
    _search(eye.picture, eye.valid, table.densities, pixels, normals_px, sides, float(step_px), offsets_px, sigmas_px)
    return offsets_px, sigmas_px


@kernel
def _search(
    picture: np.ndarray,
    valid: np.ndarray,
    densities: np.ndarray,
    pixels: np.ndarray,
    normals: np.ndarray,
    sides: np.ndarray,
    step: float,
    offsets: np.ndarray,
    sigmas: np.ndarray,
) -> None:
    height, width = valid.shape
    middle = (_SAMPLES - 1) / 2
    colours, places = np.empty((_SAMPLES, 3)), np.empty(_SAMPLES)
    behind, ahead, odds = np.empty(_SAMPLES), np.empty(_SAMPLES), np.empty(_SAMPLES + 1)
    for i in range(len(pixels)):
        u, v, nu, nv = pixels[i, 0], pixels[i, 1], normals[i, 0], normals[i, 1]
        reach_u, reach_v = abs(nu) * middle * step, abs(nv) * middle * step
        if not (reach_u <= u <= width - 1 - reach_u and reach_v <= v <= height - 1 - reach_v):
            continue
        if not valid[int(v + nv * middle * step), int(u + nu * middle * step)]:
            continue
        odds[0] = 1.0  # odds[k]: the likelihood of an edge just before sample k.
        for k in range(_SAMPLES):
            column, row = int(u + nu * (k - middle) * step + 0.5), int(v + nv * (k - middle) * step + 0.5)
            places[k] = (column - u) * nu + (row - v) * nv
            entry = 0
            for channel in range(3):
                colours[k, channel] = picture[row, column, channel]
                entry = entry * LEVELS + picture[row, column, channel] // (256 // LEVELS)
            total, inner, outer = UNKNOWN, np.float32(0), np.float32(0)
            for label in range(len(densities)):
                total += densities[label, entry]
                inner += densities[label, entry] * np.float32(sides[i, 0] >> label & 1)
                outer += densities[label, entry] * np.float32(sides[i, 1] >> label & 1)
            behind[k], ahead[k] = inner / total, outer / total
            odds[k + 1] = odds[k] * (_STRAY + behind[k]) / (_STRAY + ahead[k])
        edge = np.argmax(odds)
        if edge < _FLANK or edge > _SAMPLES - _FLANK:
            continue
        if min(behind[edge - _FLANK : edge].mean(), ahead[edge : edge + _FLANK].mean()) < 0.5:
            continue
        spread = 0.0
        for k in range(_SAMPLES + 1):
            spread += odds[k] * (k - edge) ** 2
        offsets[i], sigmas[i] = _steepest(colours, places, edge), step * np.sqrt(spread / odds.sum())


@kernel
def _steepest(colours: np.ndarray, places: np.ndarray, edge: int) -> float:
    """Where the colour changes fastest near an edge. Blurred pixels fall to one label, which shifts the edge itself."""
    inner, outer = np.empty(3), np.empty(3)
    for channel in range(3):
        inner[channel] = colours[edge - 2, channel] + colours[edge - 3, channel]
        outer[channel] = colours[edge + 1, channel] + colours[edge + 2, channel]
    # An organ darkens towards its outline, so a change of brightness alone counts for little.
    shading = inner[0] * outer[0] + inner[1] * outer[1] + inner[2] * outer[2]
    shading = 0.2 + 0.8 * shading / (inner[0] ** 2 + inner[1] ** 2 + inner[2] ** 2 + 1)
    moment, mass = 0.0, 0.0
    for k in range(edge - 2, edge + 3):
        change = 0.0
        for channel in range(3):
            change += (outer[channel] - shading * inner[channel]) * (colours[k, channel] - colours[k - 1, channel])
        weight = max(change, 0.0) ** 2 + (k == edge)
        moment, mass = moment + weight * (places[k] + places[k - 1]) / 2, mass + weight
    return moment / mass
