"""A run's report: one HTML page that needs no other file, script or network."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from prereglib.io.results import Result
from prereglib.io.results_tables import status_counts
from prereglib.review.burned_text import shareable
from prereglib.review.charts import line_chart, status_strip
from prereglib.review.evaluation import Evaluation
from prereglib.review.overlay import Overlay, OverlayStyle
from prereglib.review.page import Content, figure, section, table, tag, write_page

_KEY_FRAMES = 4
_PICTURE_WIDTH_PX = 720
_CHARTED_TARGETS = 6


def key_frames(frames: Iterable[int]) -> list[int]:
    """The few frames that a report shows: the first, the last and others evenly between."""
    ordered = sorted(frames)
    return [ordered[index] for index in np.linspace(0, len(ordered) - 1, min(len(ordered), _KEY_FRAMES)).astype(int)]


def write_report(
    path: str | Path,
    result: Result,
    *,
    pictures: Mapping[int, Mapping[str, np.ndarray]] | None = None,
    evaluation: Evaluation | None = None,
    style: OverlayStyle | None = None,
) -> None:
    """`pictures` holds some frames as recorded, by eye. The page shows the left eye's, with the overlay."""
    pictures = {frame: eyes for frame, eyes in sorted((pictures or {}).items()) if frame in result.frames}
    overlay = Overlay.of(result, style) if result.frames else None
    write_page(
        path,
        "PreRegExtension report",
        tag("p", "For research only. Not for diagnosis or for guiding treatment.", class_="aside"),
        _overview(result),
        section("Notes", "", tag("ul", *(tag("li", note) for note in result.notes)) if result.notes else None),
        _key_frames(result, overlay, pictures) if overlay else None,
        _depths(result, overlay, list(pictures) or key_frames(result.frames)) if overlay else None,
        _timeline(result) if result.kind == "video" and result.frames else None,
        _uncertainty(result) if result.frames else None,
        _evaluation(result, evaluation) if evaluation else None,
        _residuals(result),
        _anatomy(result),
        _provenance(result),
    )


def _number(value: float | None, unit: str = "mm") -> str:
    return "–" if value is None or not np.isfinite(value) else f"{value:.1f} {unit}"


def _badge(status: str, text: str = "") -> Content:
    return tag("span", f"{text} {status}".strip(), class_=status)


def _overview(result: Result) -> Content:
    if not result.frames:
        return tag("p", "The organ model was built. No picture has been registered.")
    eyes = "stereo" if len(result.rig) > 1 else "one eye"
    unit = "Frames of video" if result.kind == "video" else "Stills"
    rows: list[list[Content]] = [[unit, f"{len(result.frames)} of {result.frame_count} done, {eyes}"]]
    for organ, counts in status_counts(result).items():
        rows.append([organ, tag("div", *(_badge(status, str(count)) for status, count in counts.items() if count))])
    if corrections := result.corrections:
        rows.append(["Corrections (later marked frames)", ", ".join(map(str, corrections))])
    return table((), rows)


def _key_frames(result: Result, overlay: Overlay, pictures: Mapping[int, Mapping[str, np.ndarray]]) -> Content:
    camera, figures = result.rig["left"], []
    width = min(camera.width, _PICTURE_WIDTH_PX)
    size = width, round(camera.height * width / camera.width)
    for frame, eyes in pictures.items():
        found, picture = result.frames[frame], eyes.get("left", np.zeros((camera.height, camera.width, 3), np.uint8))
        picture = cv2.resize(shareable(picture, result.valid.get("left")), size, interpolation=cv2.INTER_AREA)
        when = f", {found.time_s:.1f} s" if result.kind == "video" else ""
        drawn = overlay.draw(picture, "left", found.fits, found.radius95_mm)
        figures.append(figure(drawn, f"Frame {frame}{when}: {found.status}"))
    return section(
        "Key frames",
        "Whole outlines are good and dashed ones doubtful; a lost organ is not drawn. The dotted line lies one 95% "
        "radius beyond a tumour and its margin. Deeper parts are shaded more faintly.",
        tag("div", *figures, class_="frames") if figures else None,
    )


def _depths(result: Result, overlay: Overlay, frames: list[int]) -> Content:
    found = [result.frames[frame] for frame in frames]
    depths_mm = [overlay.depths_mm(each.fits) for each in found]
    return section(
        "Depth under the visible surface",
        "From the organ's surface to each structure's shallowest part, along the line of sight; 0 where it shows. "
        "In brackets is the 95% radius of its position. A dash means that it is lost or out of view.",
        table(
            ["Structure", *(f"Frame {frame}" for frame in frames)],
            (
                [
                    name,
                    *(
                        f"{_number(depths[name])} ({_number(each.radius95_mm[name])})" if name in depths else "–"
                        for each, depths in zip(found, depths_mm, strict=True)
                    ),
                ]
                for name in result.structures
                if name not in result.anatomy.organs
            ),
        ),
    )


def _timeline(result: Result) -> Content:
    records, parts = result.frames.records, []
    for organ, codes in zip(result.anatomy.organs, records["status"].T, strict=True):
        parts += [tag("h3", organ), status_strip(organ, records["frame"], codes, result.frame_count)]
    return section("Status", "", *parts, tag("p", *map(_badge, ("good", "doubtful", "lost"))))


def _uncertainty(result: Result) -> Content:
    records = result.frames.records
    radii_mm = dict(zip(result.anatomy.targets, records["target_radius95_mm"].T, strict=True))
    rows = []
    for name, radii in radii_mm.items():
        known = radii[np.isfinite(radii)]
        figures = (np.median(known), known.max()) if len(known) else (None, None)
        rows.append([name, *map(_number, figures), str(len(known))])
    least_certain = sorted(radii_mm, key=lambda name: -np.nan_to_num(radii_mm[name]).max())[:_CHARTED_TARGETS]
    charted, title = {name: radii_mm[name] for name in least_certain}, "95% radius"
    if len(charted) < len(radii_mm):
        title += f" of the {len(charted)} least certain of {len(radii_mm)} targets"
    return section(
        "Uncertainty",
        "Each target should lie within this radius of its reported position 95% of the time. "
        "It is the fit's own estimate, not a measured error.",
        table(["Target", "Median radius", "Largest radius", "Frames"], rows),
        line_chart(title, records["frame"], charted, result.frame_count, result.corrections)
        if charted and result.kind == "video"
        else None,
    )


def _evaluation(result: Result, evaluation: Evaluation) -> Content:
    parts: list[Content] = []
    for title, rows in groupby(evaluation.table(), lambda row: row[0]):
        parts += [tag("h3", title), table((), (row[1:] for row in rows))]
    if evaluation.targets and len(errors_mm := evaluation.targets.by_frame_mm) > 1 and result.kind == "video":
        series_mm = {"mean over the targets": np.array(list(errors_mm.values()))}
        chart = line_chart("3D error", np.array(list(errors_mm)), series_mm, result.frame_count, result.corrections)
        parts.insert(2, chart)
    return section("Evaluation", "", *parts, *(tag("p", note) for note in evaluation.notes))


def _residuals(result: Result) -> Content:
    clicks: dict[tuple[int, str], dict[str, str]] = {}
    for mark in result.landmarks:
        text = f"{_number(mark.distance_px, 'px')}, {_number(mark.distance_mm)}{'' if mark.used else ' (left out)'}"
        clicks.setdefault((mark.frame, mark.name), {})[mark.eye] = text
    eyes = [eye for eye in result.rig if any(eye in texts for texts in clicks.values())]
    rivals = [(organ, rival) for organ, rivals in result.rivals.items() for rival in rivals]
    return section(
        "Residuals",
        "How far the fit lies from the marks that it was given. A close fit in the picture does not prove depth.",
        table(
            ["Landmark", "Frame", *(f"{eye.capitalize()} eye" for eye in eyes)],
            ([name, str(frame), *(texts.get(eye, "–") for eye in eyes)] for (frame, name), texts in clicks.items()),
        ),
        table(
            ["Line", "Frame", "Eye", "Mean distance"],
            ([line.label, str(line.frame), line.eye, _number(line.distance_px, "px")] for line in result.lines),
        ),
        table(
            ["Rival pose of", "Frame", "Probability", "Distance from the chosen pose"],
            ([organ, str(r.frame), f"{r.probability:.0%}", _number(r.distance_mm)] for organ, r in rivals),
        ),
    )


def _anatomy(result: Result) -> Content:
    rows = (
        [name, _number(mesh.volume_mm3 / 1000, "mL"), f"its {model.modes.mode_count} modes" if name == organ else organ]
        for organ, model in result.anatomy.organs.items()
        for name, mesh in model.meshes.items()
    )
    return section("Anatomy", "", table(["Structure", "Volume", "Moves with"], rows))


def _provenance(result: Result) -> Content:
    cameras = {
        eye: {
            "size": f"{camera.width}×{camera.height}",
            "fx, fy, cx, cy": camera.matrix[[0, 1, 0, 1], [0, 1, 2, 2]].round(3).tolist(),
            "distortion": np.round(camera.distortion, 6).tolist(),
            "left_to_eye": camera.left_to_eye[:3].round(6).tolist(),
        }
        for eye, camera in result.rig.items()
    }
    timing = {name: round(value, 2) for name, value in result.timing.items() if value is not None}
    groups = {"Settings": result.settings, "Cameras": cameras, "Versions": result.versions, "Timing": timing}
    return section(
        "To repeat this run",
        "",
        *(tag("details", tag("summary", title), table((), _flat(group))) for title, group in groups.items() if group),
    )


def _flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[list[Content]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield [f"{prefix}{key}", value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)]
