"""One video file or list of pictures, decoded on demand."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from prereglib.errors import InputError
from prereglib.io import limits
from prereglib.io.pictures import SUFFIXES, check_size, read_picture
from prereglib.io.video_index import DEFAULT_FPS, index_video, open_container
from prereglib.threads import thread_count

BACKWARD_CACHE_BYTES = 128 * 2**20


class Source(Protocol):
    path: Path
    size: tuple[int, int]
    times_s: np.ndarray
    key_frames: np.ndarray
    """The frames that are quick to reach."""
    notes: list[str]

    def picture(self, frame: int) -> np.ndarray: ...

    def close(self) -> None: ...


def open_source(path: Path, fps: float | None = None, ignore_rotation: bool = False) -> Source:
    if not path.is_dir():
        return VideoFile(path, fps, ignore_rotation)
    pictures = PictureFiles(picture_files(path), fps or DEFAULT_FPS)
    pictures.path = path
    if fps is None:
        pictures.notes.append(f"A folder of pictures has no timestamps, so {DEFAULT_FPS} frames a second is assumed.")
    return pictures


def picture_files(folder: Path) -> list[Path]:
    """The pictures in a folder, in the order of the numbers in their names."""
    files = [file for file in folder.iterdir() if file.suffix.lower() in SUFFIXES and not file.name.startswith(".")]
    if not 0 < len(files) <= limits.FRAMES:
        raise InputError(f"{folder} holds {len(files)} pictures; it needs 1 to {limits.FRAMES}")
    series = {re.sub(r"\d+", "#", file.name.lower()): file.name for file in sorted(files)}
    if 1 < len(series) < len(files):
        first, second, *_ = series.values()
        raise InputError(f"{folder} mixes pictures named like {first} and {second}; keep one series in a folder")
    return sorted(files, key=_natural_order)


def _natural_order(file: Path) -> tuple[list[str | float], str]:
    """frame2 before frame10, and 1.25 before 1.5."""
    parts = re.split(r"(\d+(?:\.\d+)?)", file.stem.lower())
    return [(float(part) if "." in part else int(part)) if i % 2 else part for i, part in enumerate(parts)], file.name


class PictureFiles:
    def __init__(self, files: Sequence[Path], fps: float = DEFAULT_FPS) -> None:
        self.path, self._files = files[0], files
        self._last = 0, read_picture(files[0])
        self.size = self._last[1].shape[1], self._last[1].shape[0]
        self.key_frames = np.arange(len(files))
        self.times_s = self.key_frames / fps
        self.notes: list[str] = []

    def picture(self, frame: int) -> np.ndarray:
        if frame != self._last[0]:
            self._last = frame, _of_size(read_picture(self._files[frame]), self.size, self._files[frame])
        return self._last[1].copy()

    def close(self) -> None:
        """Pictures hold nothing open."""


class VideoFile:
    """Frames are found by their timestamps, so that seeking gives the same frame as playing."""

    def __init__(self, path: Path, fps: float | None = None, ignore_rotation: bool = False) -> None:
        self.path = path
        self._index = index_video(path)
        self.times_s = np.arange(len(self._index.times_s)) / fps if fps else self._index.times_s
        self.key_frames, self.notes = self._index.key_frames, list(self._index.notes)
        self._container: av.container.InputContainer | None = None
        self._decoded: Iterator[tuple[int, av.VideoFrame]] = iter(())
        self._recent: deque[tuple[int, av.VideoFrame]] = deque(maxlen=1)
        self._converter = VideoReformatter()
        try:
            first = self._frame(0)
            self._turns = 0 if ignore_rotation else self._quarter_turns(first)
        except BaseException:
            self.close()
            raise
        self.size = (first.height, first.width) if self._turns % 2 else (first.width, first.height)
        if first.interlaced_frame:
            self.notes.append("The video is interlaced, and is used as it is; moving edges will be ragged.")
        if self._turns:
            self.notes.append(
                f"The video is tagged to be turned {90 * self._turns}° anticlockwise, and is used so, as players show "
                "it. If it was calibrated and annotated unturned, set ignore_rotation = true under [video]."
            )

    def picture(self, frame: int) -> np.ndarray:
        picture = self._converter.reformat(self._frame(frame), format="rgb24", threads=1).to_ndarray()
        return _of_size(np.ascontiguousarray(np.rot90(picture, self._turns)), self.size, f"{self.path}, frame {frame},")

    def close(self) -> None:
        self._decoded = iter(())
        self._recent.clear()
        if self._container is not None:
            self._container.close()
            self._container = None

    def _frame(self, wanted: int) -> av.VideoFrame:
        for number, frame in self._recent:
            if number == wanted:
                return frame
        key = max(int(np.searchsorted(self.key_frames, wanted, side="right")) - 1, 0)
        position, kept = -1, 1
        if self._recent:
            position, last = self._recent[-1]
            if wanted < position:  # Going back costs a run from a key frame, so keep that run's end for the next steps.
                kept = max(BACKWARD_CACHE_BYTES // sum(plane.buffer_size for plane in last.planes), 1)
        self._recent = deque(maxlen=min(kept, 300))
        try:
            if self.key_frames[key] - 8 <= position < wanted and position >= 0 and self._advance(wanted):
                return self._recent[-1][1]
            # Some containers land after the key frame that was asked for.
            for earlier in sorted({key, max(key - 1, 0), max(key - 4, 0)}, reverse=True):
                self._decoded = self._decode_from(earlier)
                if self._advance(wanted):
                    return self._recent[-1][1]
        except av.FFmpegError:
            pass
        self._recent.clear()
        raise InputError(f"{self.path} is damaged: frame {wanted} cannot be decoded; cut the video before it")

    def _advance(self, wanted: int) -> bool:
        for number, frame in self._decoded:
            if frame.is_corrupt:
                break
            self._recent.append((number, frame))
            if number >= wanted:
                return number == wanted
        return False

    def _decode_from(self, key: int) -> Iterator[tuple[int, av.VideoFrame]]:
        stamps = self._index.stamps
        if self._container is None or key == 0:
            if self._container is not None:
                self._container.close()
            self._container = open_container(self.path)
            codec = self._container.streams[self._index.stream].codec_context
            assert codec is not None
            codec.thread_count, codec.thread_type = min(max(thread_count() // 2, 1), 4), "AUTO"
        stream = self._container.streams[self._index.stream]
        if key and stamps is not None:
            self._container.seek(int(stamps[self.key_frames[key]]), stream=stream)
        for count, frame in enumerate(self._container.decode(stream)):
            assert isinstance(frame, av.VideoFrame)
            if stamps is None:
                yield count, frame
            elif frame.pts is not None:
                number = int(np.searchsorted(stamps, frame.pts))
                if number < len(stamps) and stamps[number] == frame.pts:
                    yield number, frame

    def _quarter_turns(self, frame: av.VideoFrame) -> int:
        matrix = frame.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return 0
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].astype(float)
        if a * d < b * c or frame.rotation % 90:
            raise InputError(
                f"{self.path} is tagged to be shown mirrored or aslant; "
                "set ignore_rotation = true under [video] to use its frames as stored"
            )
        return frame.rotation // 90 % 4


def _of_size(picture: np.ndarray, size: tuple[int, int], source: object) -> np.ndarray:
    height, width = picture.shape[:2]
    check_size(source, width, height)
    if (width, height) != size:
        raise InputError(f"{source} is {width}×{height}, but the first picture is {size[0]}×{size[1]}")
    return picture
