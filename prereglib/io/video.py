"""One video file or list of pictures, decoded on demand."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from prereglib.errors import InputError
from prereglib.io import limits
from prereglib.io.packing import Size, size_text
from prereglib.io.pictures import SUFFIXES, read_picture
from prereglib.io.video_decoder import Decoder
from prereglib.io.video_index import DEFAULT_FPS, index_video

SAMPLED_PARTS = 256
SAMPLED_BYTES = 2**16


class Source(Protocol):
    path: Path
    size: Size
    times_s: np.ndarray
    key_frames: np.ndarray
    """The frames that are quick to reach."""
    interlaced: bool
    """Whether the file says that its even and odd rows are of different moments."""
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
    if not files:
        eyes = [path for eye in ("left", "right") for path in folder.iterdir() if path.stem.lower() == eye]
        if len(eyes) == 2:
            raise InputError(f"{folder} holds no pictures itself; give both eyes, left first: {eyes[0]} and {eyes[1]}")
        raise InputError(
            f"{folder} holds no PNG, JPEG, BMP or TIFF pictures; give the folder that they are in, or a video file"
        )
    if len(files) > limits.FRAMES:
        raise InputError(f"{folder} holds {len(files):,} pictures; the limit is {limits.FRAMES:,}")
    series = {re.sub(r"\d+", "#", file.name.lower()): file.name for file in sorted(files)}
    if 1 < len(series) < len(files):
        first, second, *_ = series.values()
        raise InputError(f"{folder} mixes pictures named like {first} and {second}; keep one series in a folder")
    return sorted(files, key=_natural_order)


def video_digest(path: Path) -> str:
    """Recognises a video file or a folder of pictures by its sizes and by evenly spread parts, 16 MB at most.

    Reading all of an hour's recording would hold up the start of each run for a minute.
    """
    try:
        files = picture_files(path) if path.is_dir() else [path]
        digest = hashlib.sha256(str([file.stat().st_size for file in files]).encode())
        sampled = files[:: len(files) // SAMPLED_PARTS + 1]
        for file in sampled:
            last = max(file.stat().st_size - SAMPLED_BYTES, 0)
            with file.open("rb") as content:
                for start in np.unique(np.linspace(last, 0, SAMPLED_PARTS // len(sampled), dtype=np.int64)).tolist():
                    content.seek(start)
                    digest.update(content.read(SAMPLED_BYTES))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    return digest.hexdigest()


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
        self.interlaced = False
        self.notes: list[str] = []

    def picture(self, frame: int) -> np.ndarray:
        if frame != self._last[0]:
            picture = read_picture(self._files[frame])
            _check_same_size(self._files[frame], (picture.shape[1], picture.shape[0]), self.size)
            self._last = frame, picture
        return self._last[1].copy()

    def close(self) -> None:
        """Pictures hold nothing open."""


class VideoFile:
    def __init__(self, path: Path, fps: float | None = None, ignore_rotation: bool = False) -> None:
        index = index_video(path)
        self.path, self.key_frames, self.notes = path, index.key_frames, list(index.notes)
        self.times_s = np.arange(len(index.times_s)) / fps if fps else index.times_s
        self._decoder, self._converter = Decoder(path, index), VideoReformatter()
        try:
            first = self._decoder.frame(0)
            self._turns = 0 if ignore_rotation else _quarter_turns(path, first)
        except BaseException:
            self.close()
            raise
        self._stored_size = first.width, first.height
        self.size = (first.height, first.width) if self._turns % 2 else self._stored_size
        self.interlaced = first.interlaced_frame and self._turns % 2 == 0
        if self._turns:
            self.notes.append(
                f"The video is tagged to be turned {90 * self._turns}° anticlockwise, and is used so, as players show "
                "it. If it was calibrated and annotated unturned, set ignore_rotation = true under [video]."
            )

    def picture(self, frame: int) -> np.ndarray:
        stored = self._decoder.frame(frame)
        _check_same_size(f"{self.path}, frame {frame},", (stored.width, stored.height), self._stored_size)
        try:
            picture = self._converter.reformat(stored, format="rgb24", threads=1).to_ndarray()
        except av.FFmpegError:
            raise InputError(f"{self.path} stores its colours in a way that cannot be read; export it again") from None
        return np.ascontiguousarray(np.rot90(picture, self._turns))

    def close(self) -> None:
        self._decoder.close()


def _quarter_turns(path: Path, frame: av.VideoFrame) -> int:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return 0
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].astype(float)
    if a * d < b * c or frame.rotation % 90:
        raise InputError(
            f"{path} is tagged to be shown mirrored or aslant; "
            "set ignore_rotation = true under [video] to use its frames as stored"
        )
    return frame.rotation // 90 % 4


def _check_same_size(source: object, size: Size, first: Size) -> None:
    if size != first:
        raise InputError(f"{source} is {size_text(size)}, but the first picture is {size_text(first)}")
