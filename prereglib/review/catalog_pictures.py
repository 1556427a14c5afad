"""Pictures of an organ model: its catalog, its modes and the variance that they explain."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from prereglib.catalog.model import Catalog, OrganModel
from prereglib.geometry.camera import Camera
from prereglib.geometry.mesh import Mesh
from prereglib.geometry.silhouette import silhouette
from prereglib.io.atomic import atomic_path

TILE_PX = 200
SHEET_SHAPES, SHEET_COLUMNS = 56, 8
COLOURS = colormaps["viridis"]
FROM_THE_FRONT = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])
"""LPS to right, down and away, with the head at the top."""
TUMOUR, HEALTHY = (255, 130, 220), (205, 205, 205)
_FAR = 1e6
_PARALLEL_VIEW = Camera(TILE_PX, TILE_PX, np.diag([_FAR, _FAR, 1]))
"""Sees a point (x, y, z + `_FAR`) at the pixel (x, y)."""


def write_catalog_pictures(folder: str | Path, model: OrganModel) -> list[Path]:
    """Write modes.png and, if the model has a catalog, catalog.png and variance.png."""
    figures = {"modes": modes_figure(model)}
    if model.catalog:
        figures |= {"catalog": catalog_figure(model, model.catalog), "variance": variance_figure(model.catalog)}
    paths = [Path(folder) / f"{name}.png" for name in figures]
    for path, figure in zip(paths, figures.values(), strict=True):
        with atomic_path(path) as temporary:
            figure.savefig(temporary, dpi=100)
    return paths


def catalog_figure(model: OrganModel, catalog: Catalog) -> Figure:
    """A contact sheet. Of a large catalog it shows the first shapes of each load."""
    loads = np.array(catalog.loads)
    turns = [np.count_nonzero(loads[:index] == load) for index, load in enumerate(loads)]
    shown = np.sort(np.argsort(turns, kind="stable")[:SHEET_SHAPES])
    title = f"{len(shown)} of the catalog's {len(loads)} shapes"
    return _sheet(model, catalog.weights[shown], loads[shown].tolist(), title, own_scales=False)


def modes_figure(model: OrganModel) -> Figure:
    """Each mode at two standard deviations either way."""
    count = model.modes.mode_count
    captions = [f"mode {mode + 1}: {sign}2 SD" for mode in range(count) for sign in "−+"]
    return _sheet(model, np.kron(np.eye(count), [[-2], [2]]), captions, f"{count} modes", own_scales=True)


def variance_figure(catalog: Catalog) -> Figure:
    figure = Figure((7, 4), layout="constrained")
    axes = figure.subplots()
    modes, percent = np.arange(len(catalog.variance_share)) + 1, 100 * catalog.variance_share
    axes.bar(modes, percent, color=COLOURS(0.6), label="this mode")
    axes.plot(modes, percent.cumsum(), ".-", color=COLOURS(0.1), label="up to this mode")
    title = f"{len(modes)} modes explain {percent.sum():.1f}% of the catalog's variance"
    axes.set(xlabel="Mode", ylabel="Variance explained (%)", ylim=(0, 102), title=title)
    axes.legend(loc="center right")
    return figure


def _sheet(model: OrganModel, weights: np.ndarray, captions: Sequence[str], title: str, own_scales: bool) -> Figure:
    """Shapes coloured by their displacement. With `own_scales`, each is coloured up to its own largest."""
    rest = model.surface
    tissue = {name: model.modes.embed(mesh.vertices_mm) for name, mesh in model.meshes.items()}
    # The organ and its tumours set the frame and the scale. A vessel may run far out of both.
    framed = model.name, *model.tumours
    shapes_mm = np.array([np.vstack([tissue[name].at(row) for name in framed]) for row in weights])
    moved_mm = np.linalg.norm(shapes_mm - np.vstack([model.meshes[name].vertices_mm for name in framed]), axis=2)
    tops_mm = np.maximum(
        moved_mm.max(axis=1) if own_scales else np.full(len(weights), np.quantile(moved_mm, 0.99)), 1e-6
    )
    seen_mm = shapes_mm @ FROM_THE_FRONT.T
    low, high = seen_mm.min(axis=(0, 1)), seen_mm.max(axis=(0, 1))

    def in_tile_px(points_mm: np.ndarray) -> np.ndarray:
        scale = 0.86 * TILE_PX / (high - low)[:2].max()
        return (points_mm @ FROM_THE_FRONT.T - (low + high) / 2) * scale + [TILE_PX / 2, 0.55 * TILE_PX, 0]

    def covered(name: str, points_mm: np.ndarray) -> np.ndarray:
        return silhouette(model.meshes[name], in_tile_px(points_mm) + np.array([0, 0, _FAR]), _PARALLEL_VIEW)

    outlines = [line for name in framed for line in _outlines(covered(name, model.meshes[name].vertices_mm))]
    rows = -(-len(weights) // SHEET_COLUMNS)
    sheet = np.full((rows * TILE_PX, SHEET_COLUMNS * TILE_PX, 3), 255, np.uint8)
    figure = Figure((SHEET_COLUMNS * TILE_PX / 100, rows * TILE_PX / 100 + 1.1), layout="constrained")
    axes = figure.subplots()
    for index, caption in enumerate(captions):
        top, left = TILE_PX * np.array(divmod(index, SHEET_COLUMNS))
        surface = Mesh(in_tile_px(shapes_mm[index, : len(rest.vertices_mm)]), rest.faces)
        tile = _draw(surface, moved_mm[index, : len(rest.vertices_mm)] / tops_mm[index])
        for name in sorted(model.structures, key=lambda name: name in model.tumours):
            mask = covered(name, tissue[name].at(weights[index]))
            _show_through(tile, mask, TUMOUR if name in model.tumours else HEALTHY)
        sheet[top : top + TILE_PX, left : left + TILE_PX] = cv2.drawContours(tile, outlines, -1, (213, 94, 0))
        text = f"{caption}, {moved_mm[index].max():.1f} mm"
        axes.text(left + TILE_PX / 2, top + 4, text, ha="center", va="top", size=9, parse_math=False)
    # Matplotlib needs over 100 bytes for each pixel of one picture, so the sheet goes in row by row.
    for row, band in enumerate(np.split(sheet, rows)):
        axes.imshow(band, extent=(0, sheet.shape[1], (row + 1) * TILE_PX, row * TILE_PX))
    axes.set(xlim=(0, sheet.shape[1]), ylim=(len(sheet), 0))
    axes.set_axis_off()
    key = " Seen through the organ, tumours are pink and other structures grey." if model.structures else ""
    axes.set_title(f"{model.name} from the front: {title}. Orange outlines are the CT's.{key}", parse_math=False)
    scale = ScalarMappable(Normalize(0, 1 if own_scales else tops_mm[0]), COLOURS)
    label = "Displacement, as a share of each shape's largest" if own_scales else "Displacement (mm)"
    figure.colorbar(scale, ax=axes, location="bottom", label=label, shrink=0.3, fraction=0.1 / rows, pad=0.05 / rows)
    return figure


def _outlines(mask: np.ndarray) -> Sequence[np.ndarray]:
    return cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]


def _show_through(tile: np.ndarray, mask: np.ndarray, colour: tuple[int, int, int]) -> None:
    tile[mask] = 0.35 * tile[mask] + 0.65 * np.array(colour)
    cv2.drawContours(tile, _outlines(mask), -1, colour)


def _draw(mesh: Mesh, values: np.ndarray) -> np.ndarray:
    """A shaded tile of a mesh in pixels, coloured by values (V,) from 0 to 1, painted from far to near."""
    tile = np.full((TILE_PX, TILE_PX, 3), 255, np.uint8)
    facing = -mesh.vertex_normals[mesh.faces, 2].mean(axis=1, keepdims=True).clip(-1, 0)
    colours = (254 * COLOURS(values[mesh.faces].mean(axis=1))[:, :3] * 0.75 + 60) * (0.35 + 0.65 * facing)
    corners = mesh.vertices_mm[mesh.faces]
    front = np.flatnonzero(mesh.face_areas_mm2[:, 2] < 0)
    order = front[np.argsort(-corners[front, :, 2].sum(axis=1))]
    sixteenths = np.rint(16 * corners[order, :, :2]).astype(np.int32, order="C")
    for triangle, colour in zip(sixteenths, colours[order].tolist(), strict=True):
        cv2.fillConvexPoly(tile, triangle, colour, shift=4)
    return tile
