"""Meshes, transforms and volumes of one frame. Each file's path names its coordinate frame."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from prereglib.catalog.model import OrganModel
from prereglib.catalog.volume import Volume
from prereglib.fitting.fit import OrganFit
from prereglib.geometry.pose import invert
from prereglib.io.results import Result
from prereglib.io.results_folder import file_name

if TYPE_CHECKING:
    import SimpleITK as sitk

_FINE_MM = 3.0
"""Slicer interpolates a field by cubics and ITK linearly. On a grid this fine, the two agree."""


def write_catalog_meshes(folder: Path, result: Result) -> None:
    from prereglib.io.anatomy_meshes import write_mesh

    for model in result.anatomy.organs.values():
        for name, mesh in model.meshes.items():
            write_mesh(folder / "meshes" / "ct-lps" / f"{file_name(name)}.ply", mesh)


def write_meshes(folder: Path, result: Result, frame: int) -> None:
    from prereglib.io.anatomy_meshes import write_mesh

    for model, _ in _found(result, frame):
        for name in model.meshes:
            path = Path(file_name(name), f"{frame:06d}.ply")
            write_mesh(folder / "meshes" / "left-camera" / path, result.mesh(name, frame, "camera"))
            write_mesh(folder / "meshes" / "ct-lps" / path, result.mesh(name, frame, "ct"))


def write_displacement(folder: Path, result: Result, frame: int) -> None:
    """The field that deforms the CT before the pose is applied, on the model's own grid."""
    from prereglib.catalog.warp import displacement_field
    from prereglib.io.anatomy_volumes import write_volume

    for model, fit in _found(result, frame):
        path = folder / "displacement-ct-lps" / file_name(model.name) / f"{frame:06d}.nrrd"
        write_volume(path, displacement_field(model, fit.weights))


def write_warped_ct(folder: Path, result: Result, frame: int, ct: Volume) -> None:
    from prereglib.catalog.warp import warp_volume
    from prereglib.io.anatomy_volumes import write_volume

    for model, fit in _found(result, frame):
        path = folder / "warped-ct-lps" / file_name(model.name) / f"{frame:06d}.nii.gz"
        write_volume(path, warp_volume(ct, model, fit.weights))


def write_transforms(folder: Path, result: Result, frame: int) -> None:
    """Each organ's deformation and pose as one ITK transform, in both directions.

    A file's name says what its `TransformPoint` does. Resampling an image, and Slicer, move things the opposite way.
    """
    import SimpleITK as sitk

    from prereglib.io.anatomy_volumes import utf8_paths

    for model, fit in _found(result, frame):
        targets_mm = [point.position_mm for point in result.anatomy.targets.values() if point.organ == model.name]
        field = _fine_field(model, fit, np.vstack([*(mesh.vertices_mm for mesh in model.meshes.values()), *targets_mm]))
        inverse = sitk.InvertDisplacementField(field, 50, 1e-3, 1e-4, enforceBoundaryCondition=False)
        # A composite applies its last transform first.
        chains = {
            "ct-lps-to-left-camera": [_affine(fit.ct_to_camera), sitk.DisplacementFieldTransform(field)],
            "left-camera-to-ct-lps": [sitk.DisplacementFieldTransform(inverse), _affine(invert(fit.ct_to_camera))],
        }
        for direction, chain in chains.items():
            path = folder / "transforms" / direction / file_name(model.name) / f"{frame:06d}.h5"
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with utf8_paths():
                    sitk.WriteTransform(sitk.CompositeTransform(chain), str(path))
            except RuntimeError as error:
                raise OSError(f"{path.name} could not be written under {folder}") from error


def _found(result: Result, frame: int) -> Iterator[tuple[OrganModel, OrganFit]]:
    fits = result.frames[frame].fits
    return ((result.anatomy.organs[organ], fit) for organ, fit in fits.items() if fit.status != "lost")


def _fine_field(model: OrganModel, fit: OrganFit, points_mm: np.ndarray) -> "sitk.Image":
    """The displacement on a subdivided grid, which holds the points both before and after they move."""
    from prereglib.catalog.images import to_image
    from prereglib.catalog.warp import displacement_field

    modes, values = model.modes, displacement_field(model, fit.weights).values
    reach_mm = np.abs(values).max() + 3 * _FINE_MM
    low = np.floor((points_mm.min(axis=0) - reach_mm - modes.origin_mm) / modes.spacing_mm).astype(int)
    high = np.ceil((points_mm.max(axis=0) + reach_mm - modes.origin_mm) / modes.spacing_mm).astype(int)
    parts = int(np.ceil(modes.spacing_mm / _FINE_MM))
    for axis, count in enumerate(values.shape[:3]):
        position = np.arange(low[axis] * parts, high[axis] * parts + 1) / parts
        blend = np.array([np.interp(position, np.arange(count), node) for node in np.eye(count)])
        values = np.moveaxis(np.tensordot(values, blend, (axis, 0)), -1, axis)
    index_to_ct = np.diag([*[modes.spacing_mm / parts] * 3, 1.0])
    index_to_ct[:3, 3] = modes.origin_mm + low * modes.spacing_mm
    return to_image(Volume(values, index_to_ct))


def _affine(pose: np.ndarray) -> "sitk.AffineTransform":
    import SimpleITK as sitk

    return sitk.AffineTransform(pose[:3, :3].ravel().tolist(), pose[:3, 3].tolist())
