"""Checking a volume's file for what ITK lets pass: damaged voxels, and a header that does not place them.

ITK reads a NIfTI file that is cut short, and ignores the checksum of compressed voxels in every format.
"""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from prereglib.errors import InputError

CHUNK_BYTES = 2**22
LONGEST_HEADER_BYTES = 2**22
RESAVE = "Open it in Slicer, check that it is not mirrored or stretched, and save it again"


def check_volume_file(path: Path, reader: sitk.ImageFileReader) -> None:
    """Refuse a file that is damaged or ambiguous. The reader has read its header."""
    values = int(np.prod(reader.GetSize(), dtype=np.int64)) * reader.GetNumberOfComponents()
    length = values * sitk.Image(1, 1, 1, reader.GetPixelID()).GetSizeOfPixelComponent()
    if path.suffix.lower() in (".nii", ".gz"):
        _check_nifti_placement(path, reader)
        length = int(float(reader.GetMetaData("vox_offset"))) + values * int(reader.GetMetaData("bitpix")) // 8
        chunks = _nifti_chunks(path)
    elif path.suffix.lower() in (".nrrd", ".nhdr"):
        fields, end = _header(path, rb"\n\r?\n|\Z", ": ")
        if "spacedirections" not in fields:
            raise InputError(f"{path}: its header does not say which way the patient lies. {RESAVE}")
        if fields.get("encoding", "").lower() not in ("gz", "gzip"):
            return
        chunks = _inflated_chunks(*_voxel_source(path, fields.get("datafile"), end))
    else:
        fields, end = _header(path, rb"ElementDataFile[^\n]*\n|\Z", "=")
        if not fields.get("compresseddata", "").lower().startswith(("t", "1")):
            return
        chunks = _inflated_chunks(*_voxel_source(path, fields.get("elementdatafile"), end))
    with suppress(EOFError, OSError, zlib.error):
        if sum(map(len, chunks)) >= length:
            return
    raise InputError(f"{path}: this is cut short or damaged. Copy or export it again")


def open_nifti(path: Path) -> io.BufferedIOBase:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def _check_nifti_placement(path: Path, reader: sitk.ImageFileReader) -> None:
    """NIfTI places its voxels twice. ITK quietly takes the qform where the sform says what a qform cannot."""
    if reader.GetMetaData("sform_code") == "0":
        if reader.GetMetaData("qform_code") == "0":
            raise InputError(f"{path}: its header does not say which way the patient lies. {RESAVE}")
        return
    sform = np.array([reader.GetMetaData(f"srow_{axis}").split()[:3] for axis in "xyz"], float)
    axes = sform / [float(reader.GetMetaData(f"pixdim[{number}]")) for number in (1, 2, 3)]
    mirrored = np.linalg.det(axes) * np.linalg.det(np.reshape(reader.GetDirection(), (3, 3))) < 0
    if mirrored or not np.allclose(axes.T @ axes, np.eye(3), atol=0.01):
        raise InputError(
            f"{path}: its header's sform is sheared, scaled or mirrored against its qform, as after a tilted gantry. "
            "Resample it to square axes, or convert the scan again"
        )


def _header(path: Path, ending: bytes, separator: str) -> tuple[dict[str, str], int]:
    """A text header's fields, by their names in lower case without spaces, and where the header ends."""
    with path.open("rb") as file:
        start = file.read(LONGEST_HEADER_BYTES)
    end = next(re.finditer(ending, start)).end()
    lines = (line.partition(separator) for line in start[:end].decode(errors="replace").split("\n"))
    return {name.replace(" ", "").lower(): value.strip() for name, _, value in lines}, end


def _voxel_source(path: Path, data_file: str | None, header_end: int) -> tuple[Path, int]:
    """The file that holds the voxels, and where in it they start."""
    return (path, header_end) if data_file in (None, "LOCAL", "Local", "local") else (path.parent / str(data_file), 0)


def _nifti_chunks(path: Path) -> Iterator[bytes]:
    with open_nifti(path) as file:
        yield from iter(lambda: file.read(CHUNK_BYTES), b"")


def _inflated_chunks(path: Path, start: int) -> Iterator[bytes]:
    """A zlib or gzip stream, unpacked. It raises unless it ends with the right checksum."""
    stream = zlib.decompressobj(zlib.MAX_WBITS | 32)
    with path.open("rb") as file:
        file.seek(start)
        while not stream.eof:
            # Packing shrinks by at most a thousand, which bounds the memory.
            if not (packed := file.read(CHUNK_BYTES // 256)):
                raise EOFError
            yield stream.decompress(packed)
