import numpy as np
import pytest
from shapes import sphere

from prereglib.catalog.deformation import GridModes
from prereglib.catalog.model import OrganModel
from prereglib.review.catalog_pictures import HEALTHY, TILE_PX, TUMOUR, modes_figure


def test_buried_structures_show_through_the_organ_and_move_with_it():
    to_the_left = np.zeros((2, 2, 2, 3, 1), "f")
    to_the_left[..., 0, 0] = 5
    modes = GridModes(np.full(3, -50.0), 100.0, np.zeros((2, 2, 2, 3), "f"), to_the_left)
    structures = {"tumour": sphere(8, (0, 0, 15)), "vein": sphere(5, (0, 0, -15))}
    figure = modes_figure(OrganModel("organ", sphere(40), structures, {}, modes, healthy=("vein",)))
    row = np.asarray(figure.axes[0].images[0].get_array())
    px_per_mm = 0.86 * TILE_PX / 100  # The organ's 80 mm, and 10 mm of travel either way.
    for tile, x_mm in zip(np.hsplit(row[:, : 2 * TILE_PX], 2), (-10, 10), strict=True):
        for colour, z_mm in ((TUMOUR, 15), (HEALTHY, -15)):
            y, x = np.nonzero((tile == colour).all(axis=2))
            expected_px = TILE_PX / 2 + x_mm * px_per_mm, 0.55 * TILE_PX - z_mm * px_per_mm
            assert ((x.min() + x.max()) / 2, (y.min() + y.max()) / 2) == pytest.approx(expected_px, abs=1.5)
