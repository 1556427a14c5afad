"""Pictures and masks as nodes. A picture lies upright in the axial plane, with pixel (u, v) at LPS (u, v, 0)."""

import cv2
import numpy as np
import slicer
from vtkmodules.util.numpy_support import vtk_to_numpy

from prereglib.catalog.volume import Volume
from prereglib.errors import InputError
from prereglib.scene import coordinates
from prereglib.scene.state import Node

VIEW_TAGS = {"left": "PreRegLeft", "right": "PreRegRight"}
"""The singleton tags of each eye's slice view."""
_TO_RGB = {1: cv2.COLOR_GRAY2RGB, 4: cv2.COLOR_RGBA2RGB}


def view_id(eye: str) -> str:
    return f"vtkMRMLSliceNode{VIEW_TAGS[eye]}"


def read_picture(volume: Node) -> np.ndarray:
    """A copy (H, W, 3) of a volume's one slice. Rows keep their order in memory, to which a calibration refers."""
    image = volume.GetImageData() if volume.IsA("vtkMRMLVolumeNode") else None
    if image is None or not image.GetNumberOfPoints():
        raise InputError(f"{volume.GetName()} holds no picture.")
    width, height, depth = image.GetDimensions()
    values, channels = vtk_to_numpy(image.GetPointData().GetScalars()), image.GetNumberOfScalarComponents()
    if depth != 1 or channels not in (1, 3, 4) or values.dtype != np.uint8:
        raise InputError(
            f"{volume.GetName()} is {width}×{height}×{depth}, with {channels} channels of {values.dtype}. "
            "A picture is one slice of 8-bit grey, RGB or RGBA; open any other from its file."
        )
    picture = values.reshape(height, width, channels)
    return picture.copy() if channels == 3 else cv2.cvtColor(picture, _TO_RGB[channels])


def set_picture(volume: Node, picture: np.ndarray) -> None:
    """Show an RGB picture in a vector volume of ours."""
    image = volume.GetImageData()
    if image is not None and image.GetDimensions() == (*picture.shape[1::-1], 1):
        slicer.util.arrayFromVolume(volume)[0] = picture
        slicer.util.arrayFromVolumeModified(volume)
        return
    volume.SetVoxelVectorType(volume.VoxelVectorTypeColorRGB)
    volume.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(coordinates.FLIP_POSE))
    slicer.util.updateVolumeFromArray(volume, picture[None])
    volume.CreateDefaultDisplayNodes()
    display = volume.GetDisplayNode()
    display.SetSaveWithScene(volume.GetSaveWithScene())
    display.SetAutoWindowLevel(False)
    display.SetWindowLevelMinMax(0, 255)


def on_picture(pixels: np.ndarray) -> np.ndarray:
    """Pixels (N, 2) as LPS points (N, 3)."""
    return np.pad(np.reshape(pixels, (-1, 2)).astype(float), ((0, 0), (0, 1)))


def read_mask(segmentation: Node, size: tuple[int, int]) -> np.ndarray:
    """(H, W) bool: the pixels in any of a segmentation's segments."""
    mask = np.zeros(size[::-1], bool)
    for segment_id in segmentation.GetSegmentation().GetSegmentIDs():
        part = coordinates.segment_mask(segmentation, segment_id)
        if part is not None:
            if not np.allclose(part.index_to_ct[2, :2], 0, atol=1e-6):
                raise InputError(f"{segmentation.GetName()} does not lie in the picture's plane. Paint it again.")
            flat = np.ascontiguousarray(part.values.any(axis=2).T).view(np.uint8)
            mask |= cv2.warpAffine(flat, part.index_to_ct[:2, [0, 1, 3]], size, flags=cv2.INTER_NEAREST).view(bool)
    return mask


def set_mask(segmentation: Node, mask: np.ndarray) -> None:
    """Make a mask (H, W) the one segment of a segmentation of ours."""
    volume, segments = Volume(mask.T[:, :, None], np.eye(4)), segmentation.GetSegmentation()
    converter = slicer.vtkSegmentationConverter
    geometry = converter.SerializeImageGeometry(coordinates.oriented_image(volume))
    segments.SetConversionParameter(converter.GetReferenceImageGeometryParameterName(), geometry)
    for segment_id in segments.GetSegmentIDs()[1:]:
        segments.RemoveSegment(segment_id)
    if not segments.GetNumberOfSegments():
        segments.AddEmptySegment("mask", segmentation.GetName(), (0.34, 0.71, 0.91))
    coordinates.set_segment(segmentation, segments.GetNthSegmentID(0), volume)
