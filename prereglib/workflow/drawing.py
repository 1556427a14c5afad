"""Going through a result with its pictures, and writing its masks frame by frame."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from copy import copy
from pathlib import Path

import numpy as np

from prereglib.io.case import Case, load_case
from prereglib.io.frames import Images, Recording
from prereglib.io.pictures import encode_mask
from prereglib.io.recording import open_recording
from prereglib.io.results import FrameResult, Result
from prereglib.io.results_folder import file_name
from prereglib.review.report import key_frames
from prereglib.threads import thread_count
from prereglib.workflow.job import Job

FrameWriter = Callable[[FrameResult, Images], None]

_WAITING_FRAMES = 8


@contextmanager
def with_recording(result: Result, case: Job | Case | str | Path | None) -> Iterator[tuple[Result, Recording | None]]:
    """A result to draw, and the case's recording if it is the one that the result came from. A job's is left open.

    The result's valid region is cut down to the case's, so that a box excluded since the run is hidden too.
    """
    if case is None or not result.frames:
        yield result, None
        return
    case = load_case(case) if isinstance(case, str | Path) else case
    with nullcontext(case.recording) if isinstance(case, Job) else open_recording(case) as recording:
        if recording is not None:
            result.check_recording(recording)
            valid = case.valid if isinstance(case, Job) and case.valid is not None else recording.valid
            result = copy(result)
            result.valid = result.valid | {eye: region & result.valid.get(eye, True) for eye, region in valid.items()}
        yield result, recording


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
