"""Going through a result with its pictures, and writing its overlay and masks frame by frame."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np

from prereglib.io.case import Case, load_case
from prereglib.io.frames import Images, Recording
from prereglib.io.pictures import encode_mask, write_picture
from prereglib.io.recording import open_recording
from prereglib.io.results import FrameResult, Result
from prereglib.io.results_folder import file_name
from prereglib.io.video_writer import VideoWriter
from prereglib.review.burned_text import shareable
from prereglib.review.overlay import Overlay, OverlayStyle
from prereglib.review.report import key_frames
from prereglib.threads import thread_count
from prereglib.workflow.job import Job

FrameWriter = Callable[[FrameResult, Images], None]

_WAITING_FRAMES = 8
_BLANK_LEVEL = 64


@contextmanager
def recording_of(case: Job | Case | str | Path | None, result: Result) -> Iterator[Recording | None]:
    """A case's recording, if it is the one that the result came from. A job's is left open."""
    if case is None or not result.frames:
        yield None
        return
    case = load_case(case) if isinstance(case, str | Path) else case
    with nullcontext(case.recording) if isinstance(case, Job) else open_recording(case) as recording:
        if recording is not None:
            result.check_recording(recording)
        yield recording


def replay(
    result: Result, recording: Recording | None, frames: Collection[int]
) -> Iterator[tuple[FrameResult, Images]]:
    """The results of some frames in order, with their pictures if there is a recording."""
    ordered = np.array(sorted(frames), int)
    for stretch in np.split(ordered, np.flatnonzero(np.diff(ordered) > 1) + 1) if len(ordered) else ():
        if recording is None or not recording.has_pictures:
            yield from ((result.frames[frame], {}) for frame in stretch.tolist())
        else:
            for frame, images in recording.frames(int(stretch[0]), int(stretch[-1]) + 1):
                yield result.frames[frame], images


def key_pictures(result: Result, recording: Recording | None, frames: Iterable[int]) -> dict[int, Images]:
    """The pictures that a report on some frames shows."""
    return {found.frame: images for found, images in replay(result, recording, key_frames(frames)) if images}


def write_masks(folder: Path, result: Result, found: FrameResult) -> None:
    """Each structure's silhouette in each eye. A lost organ has none."""
    for eye in result.rig:
        for name in result.structures:
            if found.fits[result.organ_of(name)].status != "lost":
                path = folder / "masks" / file_name(eye) / file_name(name) / f"{found.frame:06d}.png"
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(encode_mask(result.mask(name, found.frame, eye)))


class OverlayWriter:
    """Takes frames in order, and writes the eyes side by side: as one video, or as a picture for each still.

    A video is shrunk by a whole factor to at most `width_px` an eye, and appears when the `with` block ends.
    """

    def __init__(
        self, folder: Path, result: Result, style: OverlayStyle | None, fps: float, width_px: int | None = None
    ) -> None:
        self._folder, self._result, self._style = folder, result, style
        left, is_video = result.rig["left"], result.kind == "video"
        factor = -(-left.width // width_px) if width_px and is_video else 1
        self._size = left.width // factor, left.height // factor
        self._valid = {eye: self._shrunk(valid * np.uint8(255)) == 255 for eye, valid in result.valid.items()}
        self._video = VideoWriter(folder / "overlay.mp4", fps) if is_video else None
        self._start_s: float | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: Any) -> None:
        if self._video:
            self._video.__exit__(*failure)

    def __call__(self, found: FrameResult, images: Images) -> None:
        drawn = cv2.hconcat([self._draw(found, eye, images.get(eye)) for eye in images or self._result.rig])
        if self._video:
            self._start_s = found.time_s if self._start_s is None else self._start_s
            self._video.write(drawn, found.time_s - self._start_s)
        else:
            write_picture(self._folder / f"overlay-{found.frame:06d}.jpg", drawn)

    @cached_property
    def _overlay(self) -> Overlay:
        """Made late, since the tools' colours are known only once the first frame is done."""
        return Overlay.of(self._result, self._style)

    def _draw(self, found: FrameResult, eye: str, picture: np.ndarray | None) -> np.ndarray:
        ground = np.full((*self._size[::-1], 3), _BLANK_LEVEL, np.uint8) if picture is None else self._shrunk(picture)
        return self._overlay.draw(shareable(ground, self._valid.get(eye)), eye, found.fits, found.radius95_mm)

    def _shrunk(self, picture: np.ndarray) -> np.ndarray:
        # Halving bilinearly averages the same pixels as INTER_AREA, which is slow at other factors.
        return cv2.resize(picture, self._size, interpolation=cv2.INTER_LINEAR)


@contextmanager
def in_background(write: FrameWriter) -> Iterator[FrameWriter]:
    """`write` on a second thread, where one is allowed, with a few frames waiting at most."""
    if thread_count() == 1:
        yield write
        return
    waiting: deque[Future[None]] = deque()

    def submit(found: FrameResult, images: Images) -> None:
        waiting.append(pool.submit(write, found, images))
        if len(waiting) > _WAITING_FRAMES:
            waiting.popleft().result()

    with ThreadPoolExecutor(1) as pool:
        yield submit
        for future in waiting:
            future.result()
