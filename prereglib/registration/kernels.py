"""Loading the compiled code that every registration needs, which takes longer than a registration itself."""

import numpy as np

from prereglib.catalog.deformation import TissuePoints
from prereglib.fitting.matches import Matches, space_planes
from prereglib.fitting.solver import State, linearise
from prereglib.geometry.raster import first_hits


def load_kernels() -> None:
    """Run each kernel once, so that an interface can pay for that before the user is waiting for a fit."""
    first_hits(np.eye(3, 2), np.ones(3), np.array([[0, 1, 2]]), np.zeros((1, 2)))
    points = TissuePoints(np.eye(3), np.zeros((3, 3, 2), np.float32))
    linearise(State((np.eye(4),), np.zeros(2), np.zeros(3)), [Matches(points, *space_planes(np.eye(3), np.eye(3), 1))])
