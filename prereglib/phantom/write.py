"""The phantom as a case folder, with its truth beside it."""

import csv
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from prereglib.errors import InputError
from prereglib.geometry.pose import invert, make_pose
from prereglib.io.anatomy_volumes import write_volume
from prereglib.io.calibration import write_calibration
from prereglib.io.camera_poses import write_camera_poses
from prereglib.io.case import write_case_tables
from prereglib.io.markups import write_curves, write_points
from prereglib.io.pictures import write_mask, write_picture
from prereglib.io.shapes import write_shapes
from prereglib.io.video_writer import VideoWriter
from prereglib.phantom.ct import scan
from prereglib.phantom.settings import FRAME_RATE_HZ, PhantomSettings
from prereglib.phantom.truth import Phantom
from prereglib.progress import Progress, silent
from prereglib.threads import thread_count

_FILES = ("case.toml", "*.nii.gz", "*.mrk.json", "calibration.yaml", "camera-poses.csv", "left*", "right*", "truth")
_MASKS_EVERY = 10
_STEP = "Rendering the phantom"


def write_phantom(folder: Path | str, settings: PhantomSettings | None = None, progress: Progress = silent) -> Phantom:
    """Write `case.toml` and its files into a folder, and under `truth/` what `prereg evaluate` compares with."""
    folder = Path(folder)
    if taken := [path for pattern in _FILES for path in folder.glob(pattern)]:
        raise InputError(f"{taken[0]} could be overwritten; write the phantom to a new folder")
    folder.mkdir(parents=True, exist_ok=True)
    case_path = folder / "case.toml"
    phantom = Phantom(settings or PhantomSettings(), case_path)
    case: dict[str, Any] = {"anatomy": _write_anatomy(phantom, folder), "camera": _write_camera(phantom, folder)}
    if phantom.settings.stills:
        case["images"] = _write_stills(phantom, folder, progress)
    else:
        case["video"] = _write_video(phantom, folder, progress)
    case["annotations"] = _write_annotations(phantom, folder)
    _write_truth(phantom, folder / "truth")
    write_case_tables(case_path, case)
    return phantom


def _write_anatomy(phantom: Phantom, folder: Path) -> dict[str, Any]:
    ct, label_map, labels = scan(list(phantom.stage.organs.values()), phantom.rng("scan"))
    section: dict[str, Any] = {
        "organ": list(phantom.organs) if len(phantom.organs) > 1 else phantom.organs[0],
        "ct": "ct.nii.gz",
        "segmentation": "segmentation.nii.gz",
        "landmarks": "landmarks.mrk.json",
        "targets": "targets.mrk.json",
        "labels": labels,
    }
    write_volume(folder / section["ct"], ct)
    write_volume(folder / section["segmentation"], label_map)
    write_points(folder / section["landmarks"], phantom.landmarks_ct_mm)
    write_points(folder / section["targets"], phantom.targets_ct_mm)
    for label, points_mm in phantom.curves_ct_mm.items():
        write_curves(folder / f"{label}.mrk.json", [points_mm], label)
        section.setdefault("curves", {})[label] = [f"{label}.mrk.json"]
    return section


def _write_camera(phantom: Phantom, folder: Path) -> dict[str, str]:
    section = {"calibration": "calibration.yaml"}
    write_calibration(folder / section["calibration"], phantom.rig)
    if phantom.settings.scene == "away":
        rng = phantom.rng("robot")
        stage_to_base = make_pose(rng.normal(size=3), rng.normal(0, 200, 3))
        errors = [make_pose(rng.normal(0, 5e-4, 3), rng.normal(0, 0.05, 3)) for _ in range(phantom.frames)]
        poses = [stage_to_base @ invert(phantom.stage_to_camera(frame)) @ error for frame, error in enumerate(errors)]
        section["poses"] = "camera-poses.csv"
        write_camera_poses(folder / section["poses"], phantom.times_s, np.array(poses))
    return section


def _write_stills(phantom: Phantom, folder: Path, progress: Progress) -> dict[str, list[str]]:
    section = {eye: [f"{eye}-{frame}.png" for frame in range(phantom.frames)] for eye in phantom.rig}
    for frame in range(phantom.frames):
        for eye, names in section.items():
            write_picture(folder / names[frame], phantom.picture(frame, eye))
        progress(_STEP, frame + 1, phantom.frames)
    return section


def _write_video(phantom: Phantom, folder: Path, progress: Progress) -> dict[str, str]:
    section = {eye: f"{eye}.mp4" for eye in phantom.rig}
    progress(_STEP, 0, phantom.frames)
    with ExitStack() as stack:
        writers = {
            eye: stack.enter_context(VideoWriter(folder / name, FRAME_RATE_HZ, crf=19)) for eye, name in section.items()
        }
        pool = stack.enter_context(ThreadPoolExecutor(thread_count()))

        def film(frame: int, eye: str) -> None:
            writers[eye].write(phantom.picture(frame, eye))

        for frame in range(phantom.frames):
            # The first frame paints the tiles, which both eyes then share.
            each = pool.map if frame and thread_count() > 1 else map
            list(each(partial(film, frame), writers))
            progress(_STEP, frame + 1, phantom.frames)
    return section


def _write_annotations(phantom: Phantom, folder: Path) -> list[dict[str, Any]]:
    entries = []
    for marks in phantom.annotations:
        entry: dict[str, Any] = {"frame": marks.frame, "eye": marks.eye}
        stem, camera = f"{marks.eye}-{marks.frame}", phantom.rig[marks.eye]
        if marks.mask is not None:
            entry["mask"] = f"{stem}-mask.png"
            write_mask(folder / entry["mask"], marks.mask)
        if marks.clicks_px or marks.lines or marks.patches:
            entry["shapes"] = f"{stem}.json"
            write_shapes(folder / entry["shapes"], marks, (camera.width, camera.height), f"{stem}.png")
        entries.append(entry)
    return entries


def _write_truth(phantom: Phantom, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    with (folder / "targets.csv").open("w", newline="", encoding="utf-8") as file:
        rows = csv.writer(file)
        rows.writerow(["frame", "name", "x", "y", "z", "in_view"])
        for frame in range(phantom.frames):
            for name, path_mm in phantom.targets_mm.items():
                rows.writerow([frame, name, *path_mm[frame].round(4), int(phantom.in_view[frame])])
    for frame in range(0, phantom.frames, 1 if phantom.settings.stills else _MASKS_EVERY):
        for eye in phantom.rig:
            for structure in phantom.meshes:
                path = folder / "masks" / eye / structure / f"{frame:06d}.png"
                write_mask(path, phantom.silhouette(frame, eye, structure))
