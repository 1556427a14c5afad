"""Pictures and masks. A picture is (H, W, 3) uint8 RGB, upright as a viewer shows it."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from PIL import Image, ImageOps

from prereglib.errors import InputError
from prereglib.io import limits
from prereglib.io.atomic import write_bytes

FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "PPM", "GIF")
SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
MOST_LABELS = 16
"""A mask with more grey levels than this has soft edges or was compressed."""


def read_picture(path: str | Path) -> np.ndarray:
    with _opened(path, path) as image:
        if image.mode[0] not in "IF":
            return np.array(image if image.mode == "RGB" else image.convert("RGBA").convert("RGB"))
        grey = np.nan_to_num(np.asarray(image, np.float32)).clip(0, 65535)
    # 10- and 12-bit cameras fill only the low bits of a 16-bit file.
    white = next(level for level in (1, 255, 1023, 4095, 65535) if grey.max() <= level)
    return cv2.cvtColor(np.rint(grey * (255 / white)).astype(np.uint8), cv2.COLOR_GRAY2RGB)


def write_picture(path: str | Path, picture: np.ndarray) -> None:
    """Write the format that the name's ending asks for, with no metadata."""
    suffix = Path(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{path}: a picture's name should end in .png or .jpg")
    write_bytes(path, cv2.imencode(suffix, cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))[1].tobytes())


def read_mask(path: str | Path) -> np.ndarray:
    """The marked pixels (H, W) of a mask saved as 0/1, 0/255, labels, a palette, or paint on a clear layer."""
    with _opened(path, path) as image:
        levels = _levels(image)
    return _marked(path, levels)


def decode_mask(content: bytes, source: object) -> np.ndarray:
    """`read_mask` for a picture embedded in another file."""
    with _opened(io.BytesIO(content), source) as image:
        levels = _levels(image)
    return _marked(source, levels)


def encode_mask(mask: np.ndarray) -> bytes:
    """A PNG that reads as 0 and 255."""
    return cv2.imencode(".png", np.asarray(mask, bool).view(np.uint8), [cv2.IMWRITE_PNG_BILEVEL, 1])[1].tobytes()


def write_mask(path: str | Path, mask: np.ndarray) -> None:
    write_bytes(path, encode_mask(mask))


def check_size(source: object, width: int, height: int) -> None:
    if max(width, height) > limits.PICTURE_SIDE_PX:
        raise InputError(f"{source} is {width}×{height}; the limit is {limits.PICTURE_SIDE_PX} px a side")


@contextmanager
def _opened(file: str | Path | BinaryIO, source: object) -> Iterator[Image.Image]:
    if isinstance(file, str | Path) and not Path(file).is_file():
        raise InputError(f"{source} does not exist or is not a file")
    try:
        # Pillow warns of odd metadata, which we do not read, and of sizes that are past our own limit.
        with warnings.catch_warnings(action="ignore"), Image.open(file, formats=FORMATS) as image:
            check_size(source, *image.size)
            ImageOps.exif_transpose(image, in_place=True)
            yield image
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(f"{source} is too large; the limit is {limits.PICTURE_SIDE_PX} px a side") from None
    except Image.UnidentifiedImageError:
        raise InputError(f"{source} is not a picture that can be read; save it as PNG or JPEG") from None
    except Exception as error:  # Pillow's decoders raise many types on a damaged file.
        raise InputError(f"{source} is damaged or cannot be read: {error}") from None


def _levels(image: Image.Image) -> np.ndarray:
    """How strongly each pixel is marked, as uint8."""
    if image.mode[0] in "IF":
        values = np.abs(np.nan_to_num(np.asarray(image, float)))
        return np.ceil(values * (255 / max(values.max(), 1e-9))).clip(0, 255).astype(np.uint8)
    if image.mode in ("1", "L") and not image.has_transparency_data:
        return np.asarray(image.convert("L"))
    red, green, blue, alpha = cv2.split(np.asarray(image.convert("RGBA")))
    brightness = np.maximum(np.maximum(red, green), blue)
    if alpha.min() < alpha.max():
        # Paint on a clear layer may be any colour, black included.
        painted = brightness[alpha > 0]
        return np.where(brightness > 0, alpha, 0) if painted.any() else alpha
    if image.mode == "P" and (brightness.all() or not brightness.any()):
        return np.asarray(image)
    return brightness


def _marked(source: object, levels: np.ndarray) -> np.ndarray:
    counts = cv2.calcHist([levels], [0], None, [256], [0, 256]).ravel()
    used = np.flatnonzero(counts)
    if (len(used) <= MOST_LABELS and used[-1] < 128) or len(used) <= 4:
        return levels > 0
    # Labels fill areas, whereas soft edges and compression leave only thin traces of each level.
    kernel = np.ones((5, 5), np.uint8)
    flat = levels[cv2.erode(levels, kernel) == cv2.dilate(levels, kernel)]
    if len(flat) < 0.5 * levels.size and len(used) > MOST_LABELS:
        raise InputError(f"{source} has {len(used)} grey levels and looks like a photograph, not a mask")
    areas = np.bincount(flat, minlength=256)
    labels = np.flatnonzero(areas[1:] > 0.02 * areas[1:].sum()) + 1
    return levels > (labels[0] if len(labels) else used[-1]) // 2
