"""Writing the overlay and the masks, frame by frame."""

from collections import deque
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import cv2
import numpy as np

from prereglib.io.pictures import encode_mask, write_picture
from prereglib.io.recording import Recording
from prereglib.io.results import FrameResult, Result
from prereglib.io.results_folder import file_name
from prereglib.io.video_writer import VideoWriter
from prereglib.review.overlay import Overlay, OverlayStyle
from prereglib.threads import thread_count

Images = dict[str, np.ndarray]
FrameWriter = Callable[[FrameResult, Images], None]

_WAITING_FRAMES = 8
_BLANK_LEVEL = 64


def overlay_name(result: Result, frame: int = 0) -> str:
    return "overlay.mp4" if result.kind == "video" else f"overlay-{frame:06d}.jpg"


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


def write_masks(folder: Path, result: Result, found: FrameResult) -> None:
    """Each structure's silhouette in each eye. A lost organ has none."""
    for eye in result.rig:
        for name in result.structures:
            if found.fits[result.organ_of(name)].status != "lost":
                path = folder / "masks" / file_name(eye) / file_name(name) / f"{found.frame:06d}.png"
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(encode_mask(result.mask(name, found.frame, eye)))


@contextmanager
def overlay_writer(
    folder: Path, result: Result, style: OverlayStyle, fps: float, width_px: int | None = None
) -> Iterator[FrameWriter]:
    """Takes frames in order, and writes the eyes side by side: as one video, or as a picture for each still.

    A video is shrunk by a whole factor to at most `width_px` an eye.
    """
    overlay, video, start_s = None, None, 0.0
    left = result.rig["left"]
    factor = -(-left.width // width_px) if width_px and result.kind == "video" else 1
    size = left.width // factor, left.height // factor
    shown = {eye: _shrunk(valid.astype(np.uint8), size) for eye, valid in result.valid.items() if not valid.all()}

    def scene_only(picture: np.ndarray, eye: str) -> np.ndarray:
        """Black outside the valid region, where a console's graphics may name the patient."""
        return cv2.copyTo(_shrunk(picture, size), shown[eye]) if eye in shown else _shrunk(picture, size)

    def write(found: FrameResult, images: Images) -> None:
        nonlocal overlay, video, start_s
        # The tools' colours are known only once the first frame is done.
        overlay = overlay or Overlay.of(result, style)
        blank = {} if images else dict.fromkeys(result.rig, np.full((*size[::-1], 3), _BLANK_LEVEL, np.uint8))
        drawn = cv2.hconcat(
            [
                overlay.draw(scene_only(picture, eye), eye, found.fits, found.radius95_mm)
                for eye, picture in (images or blank).items()
            ]
        )
        if result.kind != "video":
            write_picture(folder / overlay_name(result, found.frame), drawn)
            return
        if video is None:
            video, start_s = stack.enter_context(VideoWriter(folder / overlay_name(result), fps)), found.time_s
        video.write(drawn, found.time_s - start_s)

    with ExitStack() as stack:
        yield write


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


def _shrunk(picture: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    # Halving bilinearly averages the same pixels as INTER_AREA, which is slow at other factors.
    return picture if picture.shape[1::-1] == size else cv2.resize(picture, size, interpolation=cv2.INTER_LINEAR)
