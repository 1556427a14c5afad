"""Hiding the text that a console or a recorder has burned into a picture, which may name the patient.

The valid region leaves out toolbars, and lettering that stays put through a video. That misses the text on a still, a
running clock and whatever appears later, so each picture that is written out is also searched by itself.
"""

from collections.abc import Iterator

import cv2
import numpy as np

Box = tuple[int, int, int, int]
"""Left, top, width and height."""

_COARSEST_WIDTH_PX = 960
_WIDER_THAN_A_STROKE = np.ones((9, 9), np.uint8)
_STROKE_CONTRAST = 50
_LEAST_HEIGHT_PX = 5
_LEAST_LENGTH = 2.5
"""Of a word, in heights. Small letters run together, so they cannot be counted."""
_LEAST_STROKES = 6


def shareable(picture: np.ndarray, valid: np.ndarray | None) -> np.ndarray:
    """A copy of an RGB picture that is black over any text, and outside the valid region, which is scaled to fit."""
    return cv2.copyTo(picture, shareable_pixels(picture, valid))


def shareable_pixels(picture: np.ndarray, valid: np.ndarray | None) -> np.ndarray:
    """(H, W) uint8, non-zero where `shareable` keeps the picture."""
    whole = np.ones((1, 1), bool) if valid is None else np.ascontiguousarray(valid)
    shown = cv2.resize(whole.view(np.uint8), picture.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    for box in _text_lines(picture):
        cv2.rectangle(shown, box, (0,), cv2.FILLED)
    return shown


def _text_lines(picture: np.ndarray) -> Iterator[list[int]]:
    """Boxes that cover each line of text. A large picture is halved again and again, for large letters."""
    # Tissue is dark in green and light in red, so light text stands out in the one and dark text in the other.
    for channel, polarity in ((1, cv2.MORPH_TOPHAT), (0, cv2.MORPH_BLACKHAT)):
        pyramid = [cv2.extractChannel(picture, channel)]
        while pyramid[-1].shape[1] > _COARSEST_WIDTH_PX:
            pyramid.append(cv2.resize(pyramid[-1], None, fx=0.5, fy=0.5))
        for halvings, levels in enumerate(pyramid):
            contrast = cv2.morphologyEx(levels, polarity, _WIDER_THAN_A_STROKE)
            strokes = cv2.threshold(contrast, _STROKE_CONTRAST, 1, cv2.THRESH_BINARY)[1]
            for word in set(_rows_of_marks(strokes)):
                if _is_lettering(strokes, word):
                    yield [side * 2**halvings for side in _whole_line(strokes, word)]


def _rows_of_marks(strokes: np.ndarray) -> Iterator[Box]:
    """Boxes around marks of about one height that stand side by side on one row."""
    outlines = cv2.findContours(strokes, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    marks = np.array([cv2.boundingRect(outline) for outline in outlines], int).reshape(-1, 4)
    uncut = marks[:, 1] + marks[:, 3] < len(strokes)  # All that the picture's edge cuts would end on one row.
    lefts, tops, widths, heights = marks[uncut & (marks[:, 3] >= _LEAST_HEIGHT_PX)].T
    rights, bottoms = lefts + widths, tops + heights
    width_on_row = np.convolve(np.bincount(bottoms, widths, len(strokes) + 1), np.ones(3), "same")
    for mark in np.flatnonzero(width_on_row[bottoms] >= _LEAST_LENGTH * heights):
        height = int(heights[mark])
        level = np.abs(bottoms - bottoms[mark]) <= 1
        alike = (heights > 0.65 * height) & (0.65 * heights < height)
        near = (lefts < rights[mark] + 4 * height) & (rights > lefts[mark] - 4 * height)
        mates = level & alike & near
        if widths[mates].sum() >= _LEAST_LENGTH * height:
            left = int(lefts[mates].min())
            yield left, int(tops[mark]), int(rights[mates].max()) - left, height


def _is_lettering(strokes: np.ndarray, word: Box) -> bool:
    """Highlights line up by chance too, but have few strokes, or no clear row just above and below."""
    left, top, width, height = word
    row = strokes[top : top + height, left : left + width]
    crossings = np.count_nonzero(row[:, 1:] > row[:, :-1], axis=1) + row[:, 0]
    reach = height // 2 + 1
    ink = np.pad(strokes[:, left : left + width].sum(axis=1), reach)[top : top + height + 2 * reach]
    is_clear = max(ink[:reach].min(), ink[-reach:].min()) <= 0.12 * ink[reach:-reach].mean()
    return bool(np.median(crossings) >= _LEAST_STROKES and is_clear)


def _whole_line(strokes: np.ndarray, word: Box) -> Box:
    """A word's box, carried along its row over every stroke within reach. It also covers the lines above and below,
    which may be harder to see.
    """
    left, top, _, height = word
    inked = strokes[top : top + height].max(axis=0, keepdims=True)
    reached = cv2.dilate(inked, np.ones((1, 6 * height + 1), np.uint8))[0] > 0
    stretches = np.cumsum(~reached)
    columns = np.flatnonzero(reached & (stretches == stretches[left]))
    return int(columns[0]), top - 5 * height // 2, len(columns), 6 * height
