"""Writing H.264 video that browsers play."""

from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from typing import Any, Self

import av
import cv2
import numpy as np

from prereglib.io.atomic import atomic_path
from prereglib.threads import thread_count

TICK_S = Fraction(1, 90_000)
BT601 = 6
"""FFmpeg's code for the colour matrix that OpenCV converts with. Browsers assume another unless told."""


class VideoWriter:
    """An MP4 with no metadata, the size of its first picture. It appears at `path` only once it is whole."""

    def __init__(self, path: str | Path, fps: float, crf: int = 23, preset: str = "ultrafast") -> None:
        self._fps, self._options = fps, {"crf": str(crf), "preset": preset}
        self._stream: av.VideoStream | None = None
        self._count, self._last_stamp = 0, -1
        with ExitStack() as stack:
            temporary = stack.enter_context(atomic_path(path))
            options = {"movflags": "+faststart", "fflags": "+bitexact"}
            self._container = stack.enter_context(av.open(temporary, "w", format="mp4", container_options=options))
            self._stack = stack.pop_all()

    def write(self, picture: np.ndarray, time_s: float | None = None) -> None:
        """Add an RGB picture. Without `time_s`, frames are evenly spaced."""
        height, width = picture.shape[:2]
        if height % 2 or width % 2:  # Colour is stored for blocks of 2×2 pixels.
            picture = cv2.copyMakeBorder(picture, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        planes: np.ndarray = cv2.cvtColor(picture, cv2.COLOR_RGB2YUV_I420)
        frame = av.VideoFrame.from_numpy_buffer(planes, format="yuv420p")
        stamp = round((self._count / self._fps if time_s is None else time_s) / TICK_S)
        frame.pts = self._last_stamp = max(stamp, self._last_stamp + 1)
        frame.time_base = TICK_S
        self._stream = self._stream or self._add_stream(frame)
        self._container.mux(self._stream.encode(frame))
        self._count += 1

    def close(self) -> None:
        with self._stack:
            stream, self._stream = self._stream, None
            if stream is not None:
                self._container.mux(stream.encode())
            elif self._count == 0:
                raise ValueError("a video needs at least one frame")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: Any) -> None:
        if failure[0] is None:
            self.close()
        else:
            self._stack.__exit__(*failure)

    def _add_stream(self, first: av.VideoFrame) -> av.VideoStream:
        rate = Fraction(self._fps).limit_denominator(1001)
        stream = self._container.add_stream("libx264", rate=rate, options=self._options)
        stream.time_base, codec = TICK_S, stream.codec_context
        codec.width, codec.height, codec.pix_fmt = first.width, first.height, "yuv420p"
        codec.time_base, codec.colorspace, codec.gop_size = TICK_S, BT601, max(round(2 * self._fps), 1)
        codec.thread_count, codec.thread_type = min(thread_count(), 4), "FRAME"
        return stream
