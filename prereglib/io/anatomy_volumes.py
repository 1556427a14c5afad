"""Images in three dimensions: NIfTI, NRRD, MetaImage and DICOM series. Results are LPS, in millimetres."""

import locale
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from prereglib.catalog.images import from_image, placement, to_image
from prereglib.catalog.volume import Volume
from prereglib.errors import InputError
from prereglib.io import limits
from prereglib.io.anatomy_integrity import check_volume_file
from prereglib.io.atomic import atomic_path

SUFFIXES = (".nii.gz", ".nii", ".seg.nrrd", ".nrrd", ".nhdr", ".mha", ".mhd")
MOST_VALUES = 2**30
"""Voxels times layers: 512 × 512 × 4096."""
FINEST_VOXEL_MM, COARSEST_VOXEL_MM = 0.02, 30
SLAB_VOXELS = 2**25
MOST_LABELS_IN_A_SLICE = 256
UNEVEN_SLICES_MM = 0.25
SLICE_POSITION = "0020|0032"
PATH_LOCALE = "en_US.UTF-8" if sys.platform == "win32" else None
"""SimpleITK hands paths on as UTF-8, which Windows reads in its own code page unless the locale says otherwise."""


def volume_suffix(path: Path) -> str | None:
    return next((suffix for suffix in SUFFIXES if path.name.lower().endswith(suffix)), None)


def is_nifti(path: Path) -> bool:
    return volume_suffix(path) in (".nii", ".nii.gz")


def read_volume(path: str | Path) -> Volume:
    """A CT from a file, or from a folder that holds one DICOM series."""
    path = Path(path)
    with _reading(path):
        volume = _read_series(path) if path.is_dir() else from_image(_checked_reader(path).Execute())
    if volume.values.ndim != 3:
        raise InputError(f"{path}: a CT has one value in each voxel, and this has several")
    return volume


def read_field(path: str | Path) -> Volume:
    """A displacement field (X, Y, Z, 3) in LPS millimetres."""
    path = Path(path)
    with _reading(path):
        field = from_image(_checked_reader(path).Execute())
    if field.values.shape[3:] != (3,):
        raise InputError(f"{path}: a displacement field has three values in each voxel")
    return field


def voxel_digest(path: Path) -> str:
    with _reading(path):
        return sitk.Hash(_checked_reader(path).Execute())


def read_labels(path: Path) -> list[Volume]:
    """Each layer of a label map, as whole numbers. Most files have one layer."""
    reader = _checked_reader(path)
    size = reader.GetSize()
    # Label maps are often saved as 64-bit floats, so those formats that can be read in slabs are.
    wide = reader.GetPixelID() not in (sitk.sitkUInt8, sitk.sitkInt8, sitk.sitkUInt16, sitk.sitkInt16)
    step = max(SLAB_VOXELS // (size[0] * size[1]), 1) if wide and is_nifti(path) else size[2]
    slabs = []
    for start in range(0, size[2], step):
        reader.SetExtractIndex((0, 0, start))
        reader.SetExtractSize((*size[:2], min(step, size[2] - start)))
        with _reading(path):
            image = reader.Execute()
        if not start:
            index_to_ct = placement(image)
        slabs.append(_whole_numbers(sitk.GetArrayViewFromImage(image), path))
        del image
    labels = (slabs[0] if len(slabs) == 1 else np.concatenate(slabs)).reshape(*size[::-1], -1)
    return [Volume(layer, index_to_ct) for layer in labels.T]


def write_volume(path: str | Path, volume: Volume) -> None:
    """Write values (X, Y, Z), or vectors (X, Y, Z, 3), as .nii.gz, .nii, .nrrd or .mha. No tags are written."""
    if volume_suffix(Path(path)) in (None, ".nhdr", ".mhd"):
        raise InputError(f"{path}: a volume is written as .nii.gz, .nii, .nrrd or .mha")
    with atomic_path(path) as temporary, utf8_paths():
        try:
            sitk.WriteImage(to_image(volume), str(temporary), useCompression=True)
        except RuntimeError as error:
            raise OSError(f"{path} could not be written") from error


def open_volume(path: Path) -> sitk.ImageFileReader:
    """A reader that has checked the file's header, and has not yet read its voxels."""
    if not volume_suffix(path):
        raise InputError(f"{path}: a volume is one of {', '.join(SUFFIXES)}")
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    with _reading(path):
        reader.ReadImageInformation()
    size = " × ".join(map(str, reader.GetSize()))
    if reader.GetDimension() != 3:
        raise InputError(f"{path}: a volume has three dimensions, and this is {size}")
    if np.prod(reader.GetSize(), dtype=float) * reader.GetNumberOfComponents() > MOST_VALUES:
        raise InputError(f"{path}: {size} voxels is past the limit of {MOST_VALUES:,}. Crop it around the organ")
    spacing_mm, axes = np.abs(reader.GetSpacing()), np.reshape(reader.GetDirection(), (3, 3))
    if not FINEST_VOXEL_MM <= spacing_mm.min() <= spacing_mm.max() <= COARSEST_VOXEL_MM:
        raise InputError(
            f"{path}: its voxels measure {' × '.join(f'{side:.3g}' for side in spacing_mm)} mm, outside "
            f"{FINEST_VOXEL_MM} to {COARSEST_VOXEL_MM} mm. If that is in metres, scale it by 1000"
        )
    placed = np.abs(reader.GetOrigin()).max() < limits.COORDINATE_MM and np.abs(axes).max() < 1.01
    if not (placed and abs(np.linalg.det(axes)) > 0.5):
        raise InputError(f"{path}: its header's origin or axes are damaged. Export it again")
    return reader


@contextmanager
def utf8_paths() -> Iterator[None]:
    """Within this, SimpleITK finds paths that are not ASCII on Windows too, as its FAQ describes."""
    before = locale.setlocale(locale.LC_CTYPE)
    locale.setlocale(locale.LC_CTYPE, PATH_LOCALE)
    try:
        yield
    finally:
        locale.setlocale(locale.LC_CTYPE, before)


def _checked_reader(path: Path) -> sitk.ImageFileReader:
    reader = open_volume(path)
    check_volume_file(path, reader)
    return reader


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Turn ITK's failures into one message, and keep its warnings off the terminal."""
    shown = sitk.ProcessObject.GetGlobalWarningDisplay()
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    try:
        with utf8_paths():
            yield
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[-1].rpartition("): ")[2].removeprefix("sitk::ERROR: ")
        raise InputError(f"{path}: this is damaged, or is not the volume that its name says ({cause[:200]})") from None
    finally:
        sitk.ProcessObject.SetGlobalWarningDisplay(shown)


def _whole_numbers(values: np.ndarray, path: Path) -> np.ndarray:
    """A copy in the narrowest type. Anything below one half is background."""
    highest = np.fmax.reduce(values, axis=None)
    if not highest < 2**32 - 1:
        raise InputError(f"{path}: it holds the value {highest}, so it is no label map")
    if (count := len(np.unique(np.rint(values[len(values) // 2], dtype=float)))) > MOST_LABELS_IN_A_SLICE:
        raise InputError(f"{path}: one slice holds {count} different values, so this is a scan, not its segmentation")
    labels = np.empty(values.shape, np.min_scalar_type(int(max(highest, 0)) + (values.dtype.kind == "f")))
    for index, plane in enumerate(values):
        labels[index] = np.rint(np.fmax(plane, 0)) if values.dtype.kind == "f" else np.maximum(plane, 0)
    return labels


def _read_series(folder: Path) -> Volume:
    """The one series in a folder, leaving aside scouts and reports of a few pictures."""
    reader = sitk.ImageSeriesReader()
    series = [reader.GetGDCMSeriesFileNames(str(folder), uid) for uid in reader.GetGDCMSeriesIDs(str(folder))]
    series = [files for files in series if len(files) > 3]
    if len(series) != 1:
        raise InputError(f"{folder}: a CT's folder holds exactly one DICOM series, and this holds {len(series)}")
    first = sitk.ReadImage(series[0][0])
    if first.GetNumberOfPixels() * len(series[0]) > MOST_VALUES:
        raise InputError(f"{folder}: the series is past the limit of {MOST_VALUES:,} voxels")
    reader.SetFileNames(series[0])
    reader.MetaDataDictionaryArrayUpdateOn()
    volume = from_image(reader.Execute())
    if not all(reader.HasMetaDataKey(index, SLICE_POSITION) for index in range(len(series[0]))):
        raise InputError(f"{folder}: its pictures do not say where they lie, so they are no CT")
    # ITK stacks the slices evenly and squarely, whatever their positions say. A tilted gantry shears the stack.
    slices_mm = np.array(
        [reader.GetMetaData(index, SLICE_POSITION).split("\\") for index in range(len(series[0]))], float
    )
    even_mm = np.linspace(slices_mm[0], slices_mm[-1], len(slices_mm))
    if (off_mm := np.linalg.norm(slices_mm - even_mm, axis=1).max()) > UNEVEN_SLICES_MM:
        raise InputError(f"{folder}: slices are missing or unevenly spaced (by {off_mm:.1f} mm). Give the whole series")
    volume.index_to_ct[:3, 2], volume.index_to_ct[:3, 3] = even_mm[1] - even_mm[0], even_mm[0]
    return volume
