"""The figures of an evaluation."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.spatial import KDTree

from prereglib.geometry.mesh import Mesh
from prereglib.geometry.pose import transform
from prereglib.io.frame_table import STATUSES
from prereglib.io.results import Result
from prereglib.io.truth import TrueClick, TrueMask, TruePoint
from prereglib.progress import Progress, silent
from prereglib.review.evaluation import MISLEADING_MM, ClickError, Overlap, TargetError, TargetErrors


def target_errors(result: Result, points: Sequence[TruePoint]) -> TargetErrors:
    """A frame that has no result counts as lost."""
    frames, slots = np.unique([point.frame for point in points], return_inverse=True)
    errors_mm, radii_mm, good = _compared(result, points)
    in_view, names = np.array([point.in_view for point in points]), np.array([point.name for point in points])
    used = in_view & np.isfinite(errors_mm)

    def among(chosen: np.ndarray) -> TargetError:
        errors, radii = errors_mm[chosen], radii_mm[chosen]
        figures = errors.mean(), np.percentile(errors, 95), errors.max(), np.mean(errors <= radii), radii.mean()
        return TargetError(len(errors), *map(float, figures))

    def frame_means_mm(chosen: np.ndarray) -> np.ndarray:
        counts = np.bincount(slots, chosen)
        return np.bincount(slots, np.where(chosen, errors_mm, 0)) / np.where(counts, counts, np.nan)

    def share_of_frames(holds: np.ndarray) -> float | None:
        shown = np.bincount(slots, in_view) > 0
        return float(np.mean(np.bincount(slots, in_view & ~holds)[shown] == 0)) if shown.any() else None

    unseen_mm, by_frame_mm = errors_mm[~in_view], frame_means_mm(np.isfinite(errors_mm))
    return TargetErrors(
        among(used) if used.any() else None,
        {name: among(used & (names == name)) for name in dict.fromkeys(names[used].tolist())},
        share_of_frames(used),
        share_of_frames(good),
        float(np.mean(frame_means_mm(good) > MISLEADING_MM)),
        float(unseen_mm.mean()) if len(unseen_mm) and np.isfinite(unseen_mm).all() else None,
        {
            frame: error
            for frame, error in zip(frames.tolist(), by_frame_mm.tolist(), strict=True)
            if np.isfinite(error)
        },
    )


def _compared(result: Result, points: Sequence[TruePoint]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each true point: our error and our radius, which are NaN if it is lost, and whether it is called good."""
    records, organs = result.frames.records, list(result.anatomy.organs)
    row_of = {frame: row for row, frame in enumerate(records["frame"].tolist())}
    column_of = {name: column for column, name in enumerate(result.anatomy.targets)}
    organ_of = np.array([organs.index(target.organ) for target in result.anatomy.targets.values()])
    rows = np.array([row_of.get(point.frame, -1) for point in points])
    columns = np.array([column_of[point.name] for point in points])
    codes = np.where(rows >= 0, records["status"][rows, organ_of[columns]], STATUSES.index("lost"))
    misses_mm = records["target_mm"][rows, columns] - np.array([point.position_mm for point in points])
    lost = codes == STATUSES.index("lost")
    return (
        np.where(lost, np.nan, np.linalg.norm(misses_mm, axis=1)),
        np.where(lost, np.nan, records["target_radius95_mm"][rows, columns]),
        codes == STATUSES.index("good"),
    )


def click_error(result: Result, click: TrueClick) -> ClickError | None:
    """How far a target or landmark lies from its click, unless its organ is lost."""
    anatomy, camera = result.anatomy, result.rig[click.eye]
    point = (anatomy.landmarks | anatomy.targets)[click.name]
    if _lost(result, click.frame, point.organ):
        return None
    point_mm = transform(camera.left_to_eye, result.locate(point.position_mm, click.frame, point.organ))
    ray = camera.rays(click.pixel[None])
    distance_px = float(np.linalg.norm(camera.project(point_mm) - click.pixel))
    across_mm = float(np.linalg.norm(np.cross(point_mm, ray)) / np.linalg.norm(ray))
    return ClickError(click.name, click.frame, click.eye, distance_px, across_mm, click.name not in anatomy.targets)


def overlaps(result: Result, masks: Sequence[TrueMask], progress: Progress = silent) -> list[Overlap]:
    """Dice and contour distance, within the valid region and where the truth is known."""
    figures: dict[tuple[str, str], list[tuple[float, float, float]]] = {}
    for done, mask in enumerate(masks):
        progress("Comparing masks", done, len(masks))
        camera = result.rig[mask.eye]
        true, known = mask.read((camera.height, camera.width))
        known &= result.valid.get(mask.eye, True)
        if _lost(result, mask.frame, result.organ_of(mask.structure)) or not (true & known).any():
            continue
        found = result.mask(mask.structure, mask.frame, mask.eye)
        dice = 2 * np.count_nonzero(found & true & known) / np.count_nonzero([found & known, true & known])
        figures.setdefault((mask.structure, mask.eye), []).append((dice, *_contour(result, mask, found, true, known)))

    def mean(values: np.ndarray) -> float | None:
        return float(np.nanmean(values)) if np.isfinite(values).any() else None

    return [
        Overlap(*key, len(rows), float(np.mean(rows, axis=0)[0]), *map(mean, np.transpose(rows)[1:]))
        for key, rows in figures.items()
    ]


def _lost(result: Result, frame: int, organ: str) -> bool:
    return frame not in result.frames or result.fit(frame, organ).status == "lost"


def _contour(
    result: Result, mask: TrueMask, found: np.ndarray, true: np.ndarray, known: np.ndarray
) -> tuple[float, float]:
    """The mean distance from the true outline to ours, in px and in mm. Where the known part ends is no outline."""
    ours_px = _pixels(_edge(found))
    # A mask's author and our valid region never quite agree on where a field stop or a tool begins.
    clear = cv2.erode(known.view(np.uint8), np.ones((2 * max(known.shape[1] // 160, 2) + 1,) * 2, np.uint8)) > 0
    true_px = _pixels(_edge(true) & clear)
    if not (len(ours_px) and len(true_px)):
        return np.nan, np.nan
    distances_px, nearest = KDTree(ours_px).query(true_px)
    camera, mesh = result.rig[mask.eye], result.mesh(mask.structure, mask.frame)
    mesh = Mesh(transform(camera.left_to_eye, mesh.vertices_mm), mesh.faces)
    # The depth of our outline is that of the nearest vertex between faces that look towards the lens and away.
    facing = np.sum(mesh.face_areas_mm2 * mesh.vertices_mm[mesh.faces[:, 0]], axis=1) < 0
    rim_mm = mesh.vertices_mm[np.intersect1d(mesh.faces[facing], mesh.faces[~facing])]
    if not len(rim_mm):
        return float(distances_px.mean()), np.nan
    depths_mm = rim_mm[KDTree(camera.project(rim_mm)).query(ours_px[nearest])[1], 2]
    return float(distances_px.mean()), float(np.mean(distances_px * depths_mm) / camera.focal_px)


def _edge(mask: np.ndarray) -> np.ndarray:
    return cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) > 0


def _pixels(mask: np.ndarray) -> np.ndarray:
    """(N, 2): the column and row of each marked pixel."""
    return np.column_stack(np.divmod(np.flatnonzero(mask), mask.shape[1])[::-1])
