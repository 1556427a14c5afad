"""One recording from a file for each eye, or from one file that holds both."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from prereglib.errors import InputError
from prereglib.io.calibration import StoredCalibration
from prereglib.io.frames import Images, Recording
from prereglib.io.interlace import TopFields, is_interlaced
from prereglib.io.packing import Arrangement, Packing, size_text
from prereglib.io.video import Source

EYES = ("left", "right")
SOON_FRAMES = 10


def join_eyes(sources: Sequence[Source], arrangement: Arrangement, stored: StoredCalibration | None) -> Recording:
    """A recording with no calibration attached. `stored` only settles how one source is packed."""
    notes = list(dict.fromkeys(note for source in sources for note in source.notes))
    if arrangement.layout != "interleaved" and is_interlaced(sources[0]):
        sources = [TopFields(source) for source in sources]
        notes.append("The pictures are interlaced, so each is made from its top field.")
    if len(sources) == 2:
        recording = _two_files(sources[0], sources[1], arrangement)
    else:
        recording = _one_file(sources[0], arrangement, stored)
    return replace(recording, notes=notes + recording.notes)


def _one_file(source: Source, arrangement: Arrangement, stored: StoredCalibration | None) -> Recording:
    packing = _packing(source, arrangement, stored)
    if arrangement.right_offset_frames or (arrangement.swap_eyes and packing is None):
        raise InputError(f"{source.path} is the only file, so swap_eyes or right_offset_frames has nothing to act on")
    eyes = EYES if packing and not arrangement.one_eye else EYES[:1]

    def read(index: int) -> Images:
        whole = source.picture(index)
        return {eye: packing.picture(whole, eye) if packing else whole for eye in eyes}

    notes = []
    if packing and arrangement.layout is None:
        notes.append(f"The {size_text(source.size)} frames are read as {packing.layout}, to match the calibration.")
    return Recording(
        read,
        source.times_s,
        packing.eye_size if packing else source.size,
        eyes,
        arrangement=arrangement,
        packing=packing,
        key_frames=source.key_frames,
        notes=notes,
        release=source.close,
    )


def _packing(source: Source, arrangement: Arrangement, stored: StoredCalibration | None) -> Packing | None:
    layout = arrangement.layout
    if layout is None and stored and "right" in stored.eyes and not stored.suits(source.size):
        width, height = source.size
        halves = {"side-by-side": (width / 2, height), "top-bottom": (width, height / 2)}
        layout = next((name for name, size in halves.items() if stored.suits(size)), None)
    if layout is None or layout == "single":
        return None
    try:
        packing = Packing(layout, source.size, arrangement.swap_eyes)
    except InputError as error:
        raise InputError(f"{source.path}: {error}") from None
    return replace(packing, stretched=bool(stored and stored.suits(source.size)))


def _two_files(first: Source, second: Source, arrangement: Arrangement) -> Recording:
    first_frames, second_frames = _pair_frames(first, second, arrangement.right_offset_frames)
    tracks = [(first, first_frames), (second, second_frames)]
    by_eye = dict(zip(EYES, reversed(tracks) if arrangement.swap_eyes else tracks, strict=True))
    eyes = EYES[:1] if arrangement.one_eye else EYES

    def read_eye(index: int, eye: str) -> np.ndarray:
        source, frames = by_eye[eye]
        return source.picture(int(frames[index]))

    def release() -> None:
        first.close()
        second.close()

    counts, notes = (len(first.times_s), len(second.times_s)), []
    if counts[1] - counts[0] not in (0, arrangement.right_offset_frames):
        notes.append(
            f"The eyes have {counts[0]} and {counts[1]} frames; {len(first_frames)} are paired by their times."
        )
    since_key = np.array([_frames_since_key(*by_eye[eye]) for eye in eyes])
    return Recording(
        lambda index: {eye: read_eye(index, eye) for eye in eyes},
        first.times_s[first_frames] - first.times_s[first_frames[0]],
        first.size,
        eyes,
        read_eye=read_eye,
        arrangement=arrangement,
        key_frames=np.flatnonzero((since_key.min(axis=0) == 0) & (since_key.max(axis=0) < SOON_FRAMES)),
        notes=notes,
        release=release,
    )


def _frames_since_key(source: Source, frames: np.ndarray) -> np.ndarray:
    return frames - source.key_frames[np.searchsorted(source.key_frames, frames, side="right") - 1]


def _pair_frames(left: Source, right: Source, offset: int) -> tuple[np.ndarray, np.ndarray]:
    """The frames of two files that show the same moments."""
    if left.size != right.size:
        raise InputError(f"{left.path} is {size_text(left.size)} but {right.path} is {size_text(right.size)}")
    left_start, right_start = max(-offset, 0), max(offset, 0)
    left_s, right_s = left.times_s[left_start:], right.times_s[right_start:]
    if not len(left_s) or not len(right_s):
        raise InputError(f"right_offset_frames = {offset} leaves no frame that both {left.path} and {right.path} have")
    left_s, right_s = left_s - left_s[0], right_s - right_s[0]
    partners = np.arange(len(left_s))
    if len(left_s) != len(right_s):
        half_step_s = np.median(np.diff(max(left_s, right_s, key=len))) / 2
        left_s = left_s[left_s < right_s[-1] + half_step_s]
        partners = np.searchsorted((right_s[1:] + right_s[:-1]) / 2, left_s)
        lonely = np.count_nonzero(np.abs(right_s[partners] - left_s) > half_step_s)
        if lonely > max(0.02 * len(left_s), 1):
            raise InputError(
                f"{left.path} and {right.path} have {len(left.times_s)} and {len(right.times_s)} frames, and {lonely} "
                "left frames have no right frame at their time; export both at one rate, or remove right"
            )
    return left_start + np.arange(len(left_s)), right_start + partners
