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
from prereglib.geometry.mesh import Mesh
from prereglib.io.atomic import atomic_path

TILE_PX = 200
SHEET_SHAPES, SHEET_COLUMNS = 56, 8
COLOURS = colormaps["viridis"]
FROM_THE_FRONT = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])
"""LPS to right, down and away, with the head at the top."""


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
    tissue = model.modes.embed(rest.vertices_mm)
    shapes_mm = np.array([tissue.at(row) for row in weights])
    moved_mm = np.linalg.norm(shapes_mm - rest.vertices_mm, axis=2)
    tops_mm = np.maximum(
        moved_mm.max(axis=1) if own_scales else np.full(len(weights), np.quantile(moved_mm, 0.99)), 1e-6
    )
    seen_mm = shapes_mm @ FROM_THE_FRONT.T
    low, high = seen_mm.min(axis=(0, 1)), seen_mm.max(axis=(0, 1))

    def to_tile(points_mm: np.ndarray) -> Mesh:
        scale = 0.86 * TILE_PX / (high - low)[:2].max()
        return Mesh(
            (points_mm @ FROM_THE_FRONT.T - (low + high) / 2) * scale + [TILE_PX / 2, 0.55 * TILE_PX, 0], rest.faces
        )

    outline = cv2.findContours(
        (_draw(to_tile(rest.vertices_mm), np.zeros(len(tissue))).min(axis=2) < 255).astype(np.uint8),
        cv2.RETR_EXTERNAL,
        cv2.CHAIN_APPROX_NONE,
    )[0]
    rows = -(-len(weights) // SHEET_COLUMNS)
    sheet = np.full((rows * TILE_PX, SHEET_COLUMNS * TILE_PX, 3), 255, np.uint8)
    figure = Figure((SHEET_COLUMNS * TILE_PX / 100, rows * TILE_PX / 100 + 1.1), layout="constrained")
    axes = figure.subplots()
    for index, caption in enumerate(captions):
        top, left = TILE_PX * np.array(divmod(index, SHEET_COLUMNS))
        tile = _draw(to_tile(shapes_mm[index]), moved_mm[index] / tops_mm[index])
        sheet[top : top + TILE_PX, left : left + TILE_PX] = cv2.drawContours(tile, outline, -1, (213, 94, 0))
        text = f"{caption}, {moved_mm[index].max():.1f} mm"
        axes.text(left + TILE_PX / 2, top + 4, text, ha="center", va="top", size=9, parse_math=False)
    # Matplotlib needs over 100 bytes for each pixel of one picture, so the sheet goes in row by row.
    for row, band in enumerate(np.split(sheet, rows)):
        axes.imshow(band, extent=(0, sheet.shape[1], (row + 1) * TILE_PX, row * TILE_PX))
    axes.set(xlim=(0, sheet.shape[1]), ylim=(len(sheet), 0))
    axes.set_axis_off()
    axes.set_title(f"{model.name} from the front: {title}. The orange outline is the CT's.", parse_math=False)
    scale = ScalarMappable(Normalize(0, 1 if own_scales else tops_mm[0]), COLOURS)
    label = "Displacement, as a share of each shape's largest" if own_scales else "Displacement (mm)"
    figure.colorbar(scale, ax=axes, location="bottom", label=label, shrink=0.3, fraction=0.1 / rows, pad=0.05 / rows)
    return figure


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
