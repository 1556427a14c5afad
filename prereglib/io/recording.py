"""Opening a case's pictures, and matching the calibration to them."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from prereglib.errors import InputError
from prereglib.geometry.camera import Rig
from prereglib.io import limits
from prereglib.io.calibration import StoredCalibration, load_calibration
from prereglib.io.case import CameraSection, Case
from prereglib.io.eye_checks import check_eyes
from prereglib.io.eyes import join_eyes
from prereglib.io.frames import Images, Recording
from prereglib.io.packing import Arrangement, guess_layout, size_text
from prereglib.io.pictures import read_mask
from prereglib.io.rig_fit import fit_rig
from prereglib.io.video import PictureFiles, Source, open_source

__all__ = [
    "Images",
    "Recording",
    "fit_rig",
    "open_pictures",
    "open_recording",
    "open_stills",
    "open_video",
    "stored_calibration",
]


def open_recording(case: Case) -> Recording:
    """The case's video or stills, with a calibration that has been checked against them."""
    camera = case.camera
    if camera is None:
        raise InputError(f"{case.path} has no [camera] section, so it has no pictures to open")
    stored = stored_calibration(camera)
    recording = open_pictures(case, stored)
    try:
        recording.calibration = fit_rig(stored, recording, _name(case), camera.crop, camera.resized)
        _set_valid_region(recording, camera)
        if camera.check_stereo:
            check_eyes(recording, _name(case))
    except BaseException:
        recording.close()
        raise
    return recording


def open_video(
    left: str | Path,
    right: str | Path | None = None,
    *,
    rig: Rig | None = None,
    layout: str | None = "single",
    swap_eyes: bool = False,
    fps: float | None = None,
    right_offset_frames: int = 0,
    ignore_rotation: bool = False,
) -> Recording:
    """One or two video files or folders of pictures. The options are those of a case's `[video]`."""
    with ExitStack() as stack:
        sources = _open_sources([Path(path) for path in (left, right) if path], fps, ignore_rotation, stack)
        recording = _with_rig(sources, Arrangement(layout, swap_eyes, right_offset_frames), rig)
        stack.pop_all()
    return recording


def open_stills(
    left: Sequence[str | Path],
    right: Sequence[str | Path] = (),
    *,
    rig: Rig | None = None,
    layout: str | None = "single",
    swap_eyes: bool = False,
) -> Recording:
    """Pictures of one moment. The options are those of a case's `[images]`."""
    if not left or len(right) not in (0, len(left)):
        raise InputError(f"there are {len(left)} left pictures and {len(right)} right ones; give them in pairs")
    sources = [PictureFiles([*map(Path, files)]) for files in (left, right) if files]
    return replace(_with_rig(sources, Arrangement(layout, swap_eyes), rig), is_video=False)


def stored_calibration(camera: CameraSection) -> StoredCalibration:
    stored = load_calibration(camera.calibration, camera.baseline_mm)
    if stored.size and camera.calibration_size not in (None, stored.size):
        raise InputError(f"{stored.source} is for {size_text(stored.size)} pictures; remove calibration_size")
    return replace(stored, size=stored.size or camera.calibration_size)


def open_pictures(case: Case, stored: StoredCalibration | None) -> Recording:
    """The case's pictures with no calibration attached. `stored` only settles how they are packed."""
    camera, section = case.camera, case.video or case.images
    if stored and camera and camera.crop:
        stored = replace(stored, size=camera.crop[2:])
    if section is None:
        return _blank(case, stored)
    with ExitStack() as stack:
        if video := case.video:
            paths = [path for path in (video.left, video.right) if path]
            sources, offset = _open_sources(paths, video.fps, video.ignore_rotation, stack), video.right_offset_frames
        else:
            assert case.images is not None
            sources, offset = [PictureFiles(files) for files in (case.images.left, case.images.right) if files], 0
        arrangement = Arrangement(section.layout, section.swap_eyes, offset, bool(camera and camera.one_eye))
        recording = join_eyes(sources, arrangement, stored)
        recording.is_video = case.video is not None
        recording.reference_frame = min((e.frame for e in case.annotations if e.frame < len(recording)), default=0)
        if stored and not (section.layout or section.right or recording.packing):
            _check_one_view(sources[0], recording.reference_frame, stored)
        stack.pop_all()
    return recording


def _open_sources(paths: list[Path], fps: float | None, ignore_rotation: bool, stack: ExitStack) -> list[Source]:
    sources = []
    for path in paths:
        sources.append(open_source(path, fps, ignore_rotation))
        stack.callback(sources[-1].close)
    return sources


def _with_rig(sources: Sequence[Source], arrangement: Arrangement, rig: Rig | None) -> Recording:
    stored = StoredCalibration("the calibration", rig, (rig["left"].width, rig["left"].height)) if rig else None
    recording = join_eyes(sources, arrangement, stored)
    if stored:
        recording.calibration = fit_rig(stored, recording, str(sources[0].path), None, resized=False)
    return recording


def _check_one_view(source: Source, frame: int, stored: StoredCalibration) -> None:
    layout = guess_layout(source.picture(frame))
    # One eye's fields differ as two eyes' rows do, if it moves.
    if layout and (layout != "interleaved" or "right" in stored.eyes):
        raise InputError(f'{source.path} seems to hold both eyes; set layout = "{layout}", or "single" if not')


def _blank(case: Case, stored: StoredCalibration | None) -> Recording:
    count = max((entry.frame for entry in case.annotations), default=0) + 1
    if count > limits.STILLS:
        raise InputError(f"{case.path} annotates frame {count - 1} but has no [video]")
    if stored is None or stored.size is None:
        raise InputError(f"{case.path} has no pictures to take a size from; set calibration_size under [camera]")
    eyes = ("left", "right") if any(entry.eye == "right" for entry in case.annotations) else ("left",)
    size = stored.size

    def read(_: int) -> Images:
        return {eye: np.zeros((size[1], size[0], 3), np.uint8) for eye in eyes}

    return Recording(read, np.arange(count, dtype=float), size, eyes, is_video=False, has_pictures=False)


def _set_valid_region(recording: Recording, camera: CameraSection) -> None:
    recording.excluded = camera.exclude
    paths = {"left": camera.valid_region, "right": camera.valid_region_right or camera.valid_region}
    for eye in recording.eyes:
        if path := paths[eye]:
            mask = recording.regions[eye] = read_mask(path)
            if mask.shape[::-1] != recording.size:
                raise InputError(
                    f"{path} is {size_text(mask.shape[::-1])}, but the pictures are {size_text(recording.size)}"
                )
            if not mask.any():
                raise InputError(f"{path} is empty; mark the pixels that show the scene")


def _name(case: Case) -> str:
    return str(case.video.left if case.video else case.images.left[0] if case.images else case.path)
