"""Opening a case's pictures, and matching the calibration to them."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from prereglib.calibration.stereo_check import check_stereo, guess_layout
from prereglib.errors import InputError
from prereglib.geometry.camera import Rig
from prereglib.io import limits
from prereglib.io.calibration import StoredCalibration, load_calibration
from prereglib.io.case import CameraSection, Case
from prereglib.io.eye_lag import find_lag
from prereglib.io.frames import Images, Recording
from prereglib.io.packing import Packing, size_text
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
        _check_eyes(case, recording)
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
        recording = _with_rig(sources, rig, layout, swap_eyes, right_offset_frames)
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
    return replace(_with_rig(sources, rig, layout, swap_eyes, 0), is_video=False)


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
        recording = _join(sources, stored, section.layout, section.swap_eyes, offset, bool(camera and camera.one_eye))
        stack.pop_all()
    recording.is_video = case.video is not None
    recording.reference_frame = min((e.frame for e in case.annotations if e.frame < len(recording)), default=0)
    return recording


def _open_sources(paths: list[Path], fps: float | None, ignore_rotation: bool, stack: ExitStack) -> list[Source]:
    sources = []
    for path in paths:
        sources.append(open_source(path, fps, ignore_rotation))
        stack.callback(sources[-1].close)
    return sources


def _with_rig(sources: Sequence[Source], rig: Rig | None, layout: str | None, swap: bool, offset: int) -> Recording:
    stored = StoredCalibration("the calibration", rig, (rig["left"].width, rig["left"].height)) if rig else None
    recording = _join(sources, stored, layout, swap, offset, one_eye=False)
    if stored:
        recording.calibration = fit_rig(stored, recording, str(sources[0].path), None, resized=False)
    return recording


def _join(
    sources: Sequence[Source],
    stored: StoredCalibration | None,
    layout: str | None,
    swap: bool,
    offset: int,
    one_eye: bool,
) -> Recording:
    """Make a recording of one source for each eye, or of one source for both."""
    first, notes = sources[0], list(dict.fromkeys(note for source in sources for note in source.notes))
    packing = _packing(first, stored, layout, swap) if len(sources) == 1 else None
    frames = [np.arange(len(first.times_s))]
    if len(sources) == 2:
        frames = _pair_frames(first, sources[1], offset, notes)
    elif (swap and not packing) or offset:
        raise InputError(f"{first.path} is the only file, so swap_eyes or right_offset_frames has nothing to act on")
    elif packing and layout is None:
        notes.append(f"The {size_text(first.size)} frames are read as {packing.layout}, to match the calibration.")
    eyes = ("left", "right")[: 2 if (packing or len(sources) == 2) and not one_eye else 1]
    by_eye = dict(zip(eyes, list(zip(sources, frames, strict=True))[:: -1 if swap else 1], strict=False))

    def read(index: int) -> Images:
        if packing:
            whole = first.picture(index)
            return {eye: packing.picture(whole, eye) for eye in eyes}
        return {eye: source.picture(int(numbers[index])) for eye, (source, numbers) in by_eye.items()}

    def release() -> None:
        for source in sources:
            source.close()

    return Recording(
        read,
        first.times_s[frames[0]] - first.times_s[frames[0][0]],
        packing.eye_size if packing else first.size,
        eyes,
        packing=packing,
        key_frames=_quick_frames(sources, frames),
        notes=notes,
        release=release,
    )


def _quick_frames(sources: Sequence[Source], frames: list[np.ndarray]) -> np.ndarray:
    """The frames that are a key frame of one source, and soon after one in every source."""
    lags = [
        numbers - source.key_frames[np.searchsorted(source.key_frames, numbers, side="right") - 1]
        for source, numbers in zip(sources, frames, strict=True)
    ]
    return np.flatnonzero((np.min(lags, axis=0) == 0) & (np.max(lags, axis=0) < 10))


def _packing(source: Source, stored: StoredCalibration | None, layout: str | None, swap: bool) -> Packing | None:
    if layout is None and stored and "right" in stored.eyes and not stored.suits(source.size):
        width, height = source.size
        halves = {"side-by-side": (width / 2, height), "top-bottom": (width, height / 2)}
        layout = next((name for name, size in halves.items() if stored.suits(size)), None)
    if layout in (None, "single"):
        return None
    try:
        packing = Packing(str(layout), source.size, swap)
    except InputError as error:
        raise InputError(f"{source.path}: {error}") from None
    return replace(packing, stretched=bool(stored and stored.suits(source.size)))


def _pair_frames(left: Source, right: Source, offset: int, notes: list[str]) -> list[np.ndarray]:
    """The frames of two files that show the same moments."""
    if left.size != right.size:
        raise InputError(f"{left.path} is {size_text(left.size)} but {right.path} is {size_text(right.size)}")
    starts = max(-offset, 0), max(offset, 0)
    left_s, right_s = left.times_s[starts[0] :], right.times_s[starts[1] :]
    if not len(left_s) or not len(right_s):
        raise InputError(f"right_offset_frames = {offset} leaves no frame that both {left.path} and {right.path} have")
    left_s, right_s = left_s - left_s[0], right_s - right_s[0]
    partners = np.arange(len(left_s))
    if len(left_s) != len(right_s):
        half_step_s = np.median(np.diff(max(left_s, right_s, key=len))) / 2
        left_s = left_s[left_s < right_s[-1] + half_step_s]
        partners = np.searchsorted((right_s[1:] + right_s[:-1]) / 2, left_s)
        lonely = np.count_nonzero(np.abs(right_s[partners] - left_s) > half_step_s)
        counts = f"{len(left.times_s)} and {len(right.times_s)} frames"
        if lonely > max(0.02 * len(left_s), 1):
            raise InputError(
                f"{left.path} and {right.path} have {counts}, and {lonely} left frames have no right frame at "
                "their time; export both at one rate, or set one_eye = true under [camera] and remove right"
            )
        if len(left.times_s) != len(right.times_s):
            notes.append(f"The eyes have {counts}; {len(left_s)} are paired by their times.")
    return [starts[0] + np.arange(len(left_s)), starts[1] + partners]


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


def _check_eyes(case: Case, recording: Recording) -> None:
    section = case.video or case.images
    if section is None or case.camera is None or not case.camera.check_stereo:
        return
    images = recording.frame(recording.reference_frame)
    if "right" in images:
        if case.video and (lag := find_lag(recording)):
            offset = case.video.right_offset_frames + (-lag if case.video.swap_eyes else lag)
            advice = "one_eye = true under [camera]" if recording.packing else f"right_offset_frames = {offset}"
            late = "right" if lag > 0 else "left"
            raise InputError(
                f"{_name(case)}: the {late} eye is late by {abs(lag)} frame{'s' * (abs(lag) > 1)}; set {advice}"
            )
        verdict = check_stereo(images, recording.rig, recording.valid)
        if verdict.fault:
            raise InputError(f"{_name(case)}, frame {recording.reference_frame}: {verdict.fault}")
        recording.notes.extend([verdict.doubt] if verdict.doubt else [])
    elif not (section.layout or section.right or recording.packing) and (layout := guess_layout(images["left"])):
        raise InputError(f'{_name(case)} seems to hold both eyes; set layout = "{layout}", or "single" if not')


def _name(case: Case) -> str:
    return str(case.video.left if case.video else case.images.left[0] if case.images else case.path)
