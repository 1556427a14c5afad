"""Volumes into and out of SimpleITK."""

import numpy as np
import SimpleITK as sitk

from prereglib.catalog.volume import Volume


def to_image(volume: Volume) -> sitk.Image:
    """An image of values (X, Y, Z), or of vectors (X, Y, Z, 3)."""
    values = volume.values.astype(np.uint8) if volume.values.dtype == bool else volume.values
    image = sitk.GetImageFromArray(values.swapaxes(0, 2), isVector=values.ndim == 4)
    image.SetOrigin(volume.index_to_ct[:3, 3].tolist())
    image.SetSpacing(volume.spacing_mm.tolist())
    image.SetDirection((volume.index_to_ct[:3, :3] / volume.spacing_mm).ravel().tolist())
    return image


def from_image(image: sitk.Image) -> Volume:
    return Volume(sitk.GetArrayFromImage(image).swapaxes(0, 2), placement(image))


def placement(image: sitk.Image) -> np.ndarray:
    """The image's `index_to_ct`."""
    matrix = np.eye(4)
    matrix[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    matrix[:3, 3] = image.GetOrigin()
    return matrix
