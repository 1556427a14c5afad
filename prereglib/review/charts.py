"""The report's charts over frames, as SVG. A plotting library would take longer to import than a run can spare."""

from collections.abc import Mapping, Sequence
from itertools import cycle, pairwise
from xml.etree.ElementTree import Element

import numpy as np

from prereglib.io.frame_table import STATUSES
from prereglib.review.page import tag

_WIDTH, _LEFT, _RIGHT, _BINS = 960, 56, 940, 442
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#1c2229", "#e69f00")
_GREY = "#6b7480"
_DASHES = ("none", "7 3", "2 3", "9 3 2 3", "none")


def status_strip(name: str, frames: np.ndarray, codes: np.ndarray, frame_count: int) -> Element:
    """An organ's status over the recording. Where frames share a column it shows the worst, so no loss is hidden."""
    edges, worst = _binned(frames, codes, frame_count)
    starts = np.flatnonzero(np.diff(np.nan_to_num(worst, nan=-1), prepend=-2, append=-2))
    stretches = []
    for start, end in pairwise(starts):
        if np.isfinite(worst[start]):
            left, right = _x(edges[[start, end]], frame_count)
            status = STATUSES[int(worst[start])]
            tip = tag("title", f"frames {edges[start]}–{edges[end] - 1}: {status}")
            stretches.append(tag("rect", tip, x=left, y=4, width=round(right - left, 1), height=24, class_=status))
    empty = tag("rect", x=_LEFT, y=4, width=_RIGHT - _LEFT, height=24, fill="#e8ebef")
    return _chart(f"Status of {name} in each frame", 28, frame_count, empty, *stretches)


def line_chart(
    title: str, frames: np.ndarray, series_mm: Mapping[str, np.ndarray], frame_count: int, corrections: Sequence[int]
) -> Element:
    """Lengths over the recording, with gaps where they are unknown. Frames that share a column show the largest."""
    binned = {name: _binned(frames, values, frame_count) for name, values in series_mm.items()}
    highest_mm = max(np.nan_to_num(values).max() for _, values in binned.values())
    step_mm, top, bottom = _round_step(max(highest_mm, 0.1) / 4), 10, 170
    ticks_mm = step_mm * np.arange(int(highest_mm / step_mm) + 2)
    marks, keys = [], []
    for tick_mm, y in zip(ticks_mm, np.linspace(bottom, top, len(ticks_mm)).round(1), strict=True):
        marks.append(tag("line", x1=_LEFT, x2=_RIGHT, y1=y, y2=y, stroke="#e8ebef"))
        marks.append(tag("text", f"{tick_mm:g}", x=_LEFT - 6, y=y + 4, text_anchor="end"))
    marks.append(tag("text", "mm", x=0, y=(top + bottom) / 2))
    for (name, (edges, values)), colour, dashes in zip(binned.items(), cycle(_COLOURS), cycle(_DASHES)):
        xs, ys = _x((edges[:-1] + edges[1:]) / 2, frame_count), bottom - (bottom - top) * values / ticks_mm[-1]
        known = np.isfinite(ys)
        # "h0" leaves a dot where a value has no neighbour.
        steps = [f"L{x} {y:.1f}" if joined else f"M{x} {y:.1f}h0" for x, y, joined in zip(xs, ys, [False, *known])]  # noqa: B905
        pen = {"stroke": colour, "stroke_dasharray": dashes, "stroke_width": 2, "stroke_linecap": "round"}
        marks.append(tag("path", tag("title", name), d="".join(np.array(steps)[known]), fill="none", **pen))
        keys.append(_key(name, tag("path", d="M1 5h28", **pen)))
    for frame, x in zip(corrections, _x(np.add(corrections, 0.5), frame_count), strict=True):
        marks.append(tag("path", tag("title", f"correction at frame {frame}"), d=f"M{x} {top}V{bottom}", stroke=_GREY))
    if corrections:
        keys.append(_key("correction: the track restarts from your marks", tag("path", d="M15 0v10", stroke=_GREY)))
    return tag("figure", tag("h3", title), _chart(title, bottom, frame_count, *marks), tag("figcaption", *keys))


def _key(name: str, sample: Element) -> Element:
    return tag("span", tag("svg", sample, viewBox="0 0 30 10"), name, class_="key")


def _binned(frames: np.ndarray, values: np.ndarray, frame_count: int) -> tuple[np.ndarray, np.ndarray]:
    edges = np.linspace(0, frame_count, min(frame_count, _BINS) + 1).astype(int)
    largest = np.full(len(edges) - 1, np.nan)
    np.fmax.at(largest, np.searchsorted(edges, frames, "right") - 1, np.where(np.isfinite(values), values, np.nan))
    return edges, largest


def _x(frames: np.ndarray, frame_count: int) -> np.ndarray:
    return (_LEFT + (_RIGHT - _LEFT) * frames / frame_count).round(1)


def _round_step(least: float) -> float:
    decade = 10 ** np.floor(np.log10(least))
    return float(next(step * decade for step in (1, 2, 5, 10) if step * decade >= least))


def _chart(label: str, bottom: int, frame_count: int, *marks: Element) -> Element:
    ticks = np.arange(0, frame_count, int(_round_step(max(frame_count / 10, 1))))
    axis = [
        tag("text", str(frame), x=x, y=bottom + 17, text_anchor="middle")
        for frame, x in zip(ticks, _x(ticks + 0.5, frame_count), strict=True)
    ]
    axis.append(tag("text", "frame", x=0, y=bottom + 17))
    svg = tag("svg", *marks, *axis, viewBox=f"0 0 {_WIDTH} {bottom + 22}", role="img", aria_label=label)
    return tag("div", svg, class_="scroll")
