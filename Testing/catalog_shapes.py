"""A kidney-sized ellipsoid and its tumours, as meshes and as masks, whose true surfaces are known."""

import numpy as np
from scipy.spatial.transform import Rotation
from shapes import sphere

from prereglib.catalog.volume import Volume
from prereglib.geometry.mesh import Mesh

CENTRE_MM, RADII_MM = np.array([70.0, 40, -100]), np.array([30.0, 24, 50])
BULGE_MM, BULGE_RADIUS_MM = CENTRE_MM + np.array([28, 0, 10]), 13.0
BURIED_MM, BURIED_RADIUS_MM = CENTRE_MM + np.array([-5, 0, -15]), 8.0


def ellipsoid(centre_mm=CENTRE_MM, radii_mm=RADII_MM, count=1500):
    unit = sphere(1.0, count=count)
    return Mesh(unit.vertices_mm * radii_mm + centre_mm, unit.faces)


def height_mm(points_mm, centre_mm=CENTRE_MM, radii_mm=RADII_MM):
    """The distance outside the ellipsoid, to first order."""
    unit = (points_mm - centre_mm) / radii_mm
    level = np.linalg.norm(unit, axis=-1)
    return (level - 1) * level / np.maximum(np.linalg.norm(unit / radii_mm, axis=-1), 1e-9)


def scan(spacing_mm=(1.0, 1.0, 1.0), turn=(0.0, 0, 0), size_mm=(110, 90, 130), centre_mm=CENTRE_MM):
    """An empty volume about the organ, and its voxels' positions (X, Y, Z, 3). A negative spacing mirrors an axis."""
    shape = np.abs(np.divide(size_mm, spacing_mm)).astype(int)
    index_to_ct = np.eye(4)
    index_to_ct[:3, :3] = Rotation.from_rotvec(turn).as_matrix() * spacing_mm
    index_to_ct[:3, 3] = centre_mm - index_to_ct[:3, :3] @ (shape / 2 - 0.37)
    volume = Volume(np.zeros(shape, np.uint8), index_to_ct)
    return volume, volume.positions_mm(np.moveaxis(np.indices(shape), 0, -1))


def label_map(**options):
    """1 for the organ, 2 for the bulging tumour and 3 for the buried one."""
    volume, points_mm = scan(**options)
    volume.values[height_mm(points_mm) < 0] = 1
    volume.values[height_mm(points_mm, BULGE_MM, BULGE_RADIUS_MM) < 0] = 2
    volume.values[height_mm(points_mm, BURIED_MM, BURIED_RADIUS_MM) < 0] = 3
    return volume


def masks(labels):
    return {
        name: labels.holding(labels.values == value) for value, name in enumerate(("kidney", "tumour", "buried"), 1)
    }


def meshes():
    return {
        "kidney": ellipsoid(),
        "tumour": ellipsoid(BULGE_MM, BULGE_RADIUS_MM, 500),
        "buried": ellipsoid(BURIED_MM, BURIED_RADIUS_MM, 300),
    }
