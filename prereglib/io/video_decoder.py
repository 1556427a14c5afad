"""Any frame of a video file. Frames are found by their timestamps, so that seeking gives what playing does."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from prereglib.errors import InputError
from prereglib.io.video_index import VideoIndex, open_container
from prereglib.threads import thread_count

BACKWARD_CACHE_BYTES = 128 * 2**20
BACKWARD_CACHE_FRAMES = 300
STEP_BACK_FRAMES = 10
"""A longer way back is a jump, after which the frames before it are unlikely to be wanted."""
SEEK_COST_FRAMES = 8
DEEPEST_REORDERING = 16

Numbered = Iterator[tuple[int, av.VideoFrame]]


class Decoder:
    def __init__(self, path: Path, index: VideoIndex) -> None:
        self._path, self._index = path, index
        self._container: InputContainer | None = None
        self._decoded: Numbered = iter(())
        self._recent: deque[tuple[int, av.VideoFrame]] = deque()
        self._first_needed = 0

    def frame(self, wanted: int) -> av.VideoFrame:
        for number, frame in self._recent:
            if number == wanted:
                return frame
        try:
            if self._reach(wanted):
                return self._recent[-1][1]
        except av.FFmpegError:
            pass
        self._recent.clear()
        raise InputError(f"{self._path} is damaged: frame {wanted} cannot be decoded; cut the video before it")

    def close(self) -> None:
        self._decoded = iter(())
        self._recent.clear()
        if self._container is not None:
            self._container.close()
            self._container = None

    def _reach(self, wanted: int) -> bool:
        key_frames = self._index.key_frames
        key = max(int(np.searchsorted(key_frames, wanted, side="right")) - 1, 0)
        on_the_way = bool(self._recent) and key_frames[key] - SEEK_COST_FRAMES <= self._recent[-1][0] < wanted
        kept = self._frames_to_keep(wanted)
        self._recent, self._first_needed = deque(maxlen=kept), wanted + 1 - kept
        if on_the_way and self._advance(wanted):
            return True
        # Some containers land after the key frame that was asked for.
        for earlier in sorted({key, max(key - 1, 0), max(key - 4, 0)}, reverse=True):
            self._decoded = self._counted_from(earlier) if self._index.in_decoding_order else self._timed_from(earlier)
            if self._advance(wanted):
                return True
        return False

    def _frames_to_keep(self, wanted: int) -> int:
        """A step back costs a run from a key frame, so that run's end is kept for the next steps."""
        if not self._recent or not 0 < self._recent[0][0] - wanted <= STEP_BACK_FRAMES:
            return 1
        frame_bytes = sum(plane.buffer_size for plane in self._recent[0][1].planes)
        return int(np.clip(BACKWARD_CACHE_BYTES // frame_bytes, 1, BACKWARD_CACHE_FRAMES))

    def _advance(self, wanted: int) -> bool:
        for number, frame in self._decoded:
            if frame.is_corrupt:
                break
            self._recent.append((number, frame))
            if number >= wanted:
                return number == wanted
        return False

    def _timed_from(self, key: int) -> Numbered:
        stamps = self._index.stamps
        for packet, decoder in self._packets_from(key):
            # Other codecs may mark a frame as unreferenced that a higher temporal layer does refer to.
            if decoder.name == "h264" and packet.pts is not None:
                decoder.skip_frame = "NONREF" if packet.pts < stamps[max(self._first_needed, 0)] else "DEFAULT"
            for frame in decoder.decode(packet):
                number = int(np.searchsorted(stamps, frame.pts or 0))
                if number < len(stamps) and stamps[number] == frame.pts:
                    yield number, frame

    def _counted_from(self, key: int) -> Numbered:
        """A key frame's number is its place in the file, plus the later frames that are shown before it.

        Those refer to frames before the key frame, so decoding starts one key frame earlier.
        """
        key_place = self._index.key_frames[key]
        number = -1 if key == 0 else None
        places: deque[int] = deque(maxlen=DEEPEST_REORDERING)
        for packet, decoder in self._packets_from(max(key - 1, 0)):
            packet.pts = packet.dts  # A frame keeps its packet's `pts`.
            for frame in decoder.decode(packet):
                place = int(np.searchsorted(self._index.stamps, frame.pts or 0))
                if number is not None:
                    number += 1
                    yield number, frame
                elif place == key_place:
                    number = place + sum(other > place for other in places)
                    yield number, frame
                places.append(place)

    def _packets_from(self, key: int) -> Iterator[tuple[av.Packet, av.VideoCodecContext]]:
        if self._container is None or key == 0:  # Not every container can seek to its start.
            if self._container is not None:
                self._container.close()
            self._container = open_container(self._path)
        stream = self._container.streams[self._index.stream]
        assert isinstance(stream, av.VideoStream)
        decoder = stream.codec_context
        if not decoder.is_open:
            decoder.thread_count, decoder.thread_type = min(max(thread_count() // 2, 1), 4), "AUTO"
        if key:
            self._container.seek(int(self._index.stamps[self._index.key_frames[key]]), stream=stream)
        return ((packet, decoder) for packet in self._container.demux(stream))
