"""Rows of text on a picture, in any script."""

import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from importlib import metadata
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from prereglib.review.overlay_lines import Colour


def write_caption(picture: np.ndarray, rows: list[tuple[str, Colour]]) -> None:
    """Write rows of text in the top-left corner, on a darkened ground."""
    size_px, top = max(11, picture.shape[1] // 54), 0
    for text, colour in rows:
        ink = _lettered(text, size_px)[: max(len(picture) - top, 0), : picture.shape[1]]
        ground = picture[top : top + ink.shape[0], : ink.shape[1]]
        ground[:] = (1 - ink) * (ground // 3) + ink * np.array(colour, np.float32)
        top += len(ink)


@lru_cache(256)
def _lettered(text: str, size_px: int) -> np.ndarray:
    """(H, W, 1) float32: how much of each pixel the letters cover. What no font can show is written as its code."""
    text = unicodedata.normalize("NFC", " ".join(text.split()))
    path = _font_with(frozenset(letter for letter in text if ord(letter) > 0xFF))
    if path is None:
        text, path = text.encode("latin-1", "backslashreplace").decode("latin-1"), _own_font()
    font, pitch_px = ImageFont.truetype(path, size_px), round(1.35 * size_px)
    image = Image.new("L", (round(font.getlength(text)) + pitch_px // 2, pitch_px))
    ImageDraw.Draw(image).text((pitch_px // 4, size_px), text, 255, font, anchor="ls")
    return np.asarray(image, np.float32)[..., None] / 255


@lru_cache(64)
def _font_with(letters: frozenset[str]) -> str | None:
    """The first font that has these letters, and what the rest of a caption needs."""
    if not letters:
        return _own_font()
    from matplotlib.ft2font import FT2Font

    codes = set(map(ord, letters | set("a0±")))
    return next((path for path in _fonts() if codes <= FT2Font(path).get_charmap().keys()), None)


def _own_font() -> str:
    """Latin, Greek and Cyrillic. It comes with matplotlib, which is too slow to import for a path."""
    return str(metadata.distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf"))


def _fonts() -> Iterator[str]:
    """Our own font, then the machine's, the plainest first. A last-resort font has a box for every letter."""
    yield _own_font()
    from matplotlib.font_manager import fontManager

    for font in sorted(fontManager.ttflist, key=lambda font: (font.style != "normal", font.weight != 400, font.name)):
        if "lastresort" not in font.name.lower().replace(" ", "") and Path(font.fname).is_file():
            yield font.fname
