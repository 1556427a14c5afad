"""Reading the source's frames in Slicer's own process."""

from concurrent.futures import Future, ThreadPoolExecutor, wait

import numpy as np

from prereglib.io.recording import Images, Recording
from prereglib.scene import camera, source, videos, volumes

SEEK_WAIT_S = 0.02
_BLANK_LEVEL = 64

_open: dict[str, Recording] = {}
"""At most one, by `source.key`."""
_decoder = ThreadPoolExecutor(1, "prereg-seek")
_seeking: dict[Recording, Future[tuple[int, Images]]] = {}
"""At most one."""


def recording() -> Recording:
    videos.require_files()
    if (key := source.key()) not in _open:
        close()
        _open[key] = source.required().open(camera.rig.get(), _read_scene, volumes.times_s())
    return _open[key]


def images(frame: int) -> Images:
    """A frame's pictures, which are plain grey while the video is missing."""
    return _blank() if videos.missing_paths() else recording().frame(frame)


def seek(frame: int) -> tuple[int, Images] | None:
    """Work towards a frame for a moment. Gives a frame that has arrived, which may be one asked for earlier.

    A jump decodes from the last key frame, on a thread that touches no node. Such a thread starves inside Slicer,
    except while the main one waits, as it does here.
    """
    if source.required().kind != "video" or videos.missing_paths():
        return frame, images(frame)
    video = recording()
    if video not in _seeking:
        _seeking[video] = _decoder.submit(lambda: (frame, video.frame(frame)))
    return _seeking.pop(video).result() if wait([_seeking[video]], SEEK_WAIT_S).done else None


def close() -> None:
    wait(_seeking.values())
    _seeking.clear()
    while _open:
        _open.popitem()[1].close()


def _read_scene(frame: int) -> Images:
    return _blank() if source.required().blank else volumes.read_frame(frame)


def _blank() -> Images:
    found = source.required()
    return {eye: np.full((found.height, found.width, 3), _BLANK_LEVEL, np.uint8) for eye in source.eyes()}
