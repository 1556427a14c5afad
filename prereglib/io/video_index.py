"""When each frame of a video file is shown, found without decoding it."""

from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from prereglib.errors import InputError
from prereglib.io import limits
from prereglib.io.pictures import check_size

DEFAULT_FPS = 30
CONTAINERS = "mov,matroska,avi,mpegts,mpeg,asf,flv,mxf,ogg,nut,yuv4mpegpipe,h264,hevc,m4v,mpegvideo"
"""No playlists: they would make FFmpeg open other files or addresses."""


@dataclass(frozen=True)
class VideoIndex:
    stream: int
    times_s: np.ndarray
    stamps: np.ndarray | None
    """Each frame's presentation timestamp. Without them, frames can only be counted from the start."""
    key_frames: np.ndarray
    notes: list[str]


def open_container(path: Path) -> InputContainer:
    if not path.is_file():
        raise InputError(f"{path} does not exist or is not a file")
    options = {"format_whitelist": CONTAINERS, "protocol_whitelist": "file"}
    try:
        return av.open(path, container_options=options)
    except av.FFmpegError as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not a video, or its recording was cut off"
        raise InputError(f"{path} cannot be opened: {cause}") from None


def index_video(path: Path) -> VideoIndex:
    with open_container(path) as container:
        stream = _video_stream(path, container)
        if index := _from_table(container, stream):
            _check_length(path, len(index.times_s))
            return index
    with open_container(path) as container:
        return _from_packets(path, container, _video_stream(path, container))


def _video_stream(path: Path, container: InputContainer) -> av.VideoStream:
    streams = [s for s in container.streams.video if not s.disposition & av.stream.Disposition.attached_pic]
    if not streams or streams[0].codec_context is None or not streams[0].time_base:
        raise InputError(f"{path} holds no video that can be decoded")
    check_size(path, streams[0].codec_context.width, streams[0].codec_context.height)
    return streams[0]


def _check_length(path: Path, count: int) -> None:
    if not 0 < count <= limits.FRAMES:
        raise InputError(f"{path} holds {count} whole frames; it needs 1 to {limits.FRAMES}")


def _from_table(container: InputContainer, stream: av.VideoStream) -> VideoIndex | None:
    """Use an MP4's own table, which spares reading gigabytes.

    It lists decoding times. They give the times of showing if frames are evenly spaced or not reordered.
    """
    entries = stream.index_entries
    if "mp4" not in container.format.name or not 1 < len(entries) == stream.frames or stream.start_time is None:
        return None
    table = np.array([(e.timestamp, e.is_keyframe, e.is_discard, e.pos + e.size) for e in entries])
    stamps, keys = table[:, 0] - table[0, 0] + stream.start_time, np.flatnonzero(table[:, 1])
    steps = np.diff(stamps)
    uneven = stream.codec_context.has_b_frames and np.ptp(steps) > 0
    if uneven or steps.min() <= 0 or not table[0, 1] or table[:, 2].any() or table[:, 3].max() > container.size:
        return None
    try:  # A cut leaves gaps at the end that the table does not show.
        container.seek(int(stamps[keys[-1]]), stream=stream)
        tail = [packet.pts for packet in container.demux(stream) if packet.size and packet.pts is not None]
    except av.FFmpegError:
        return None
    if not tail or sorted(tail) != stamps[-len(tail) :].tolist():
        return None
    return VideoIndex(stream.index, (stamps - stamps[0]) * float(stream.time_base or 0), stamps, keys, [])


def _from_packets(path: Path, container: InputContainer, stream: av.VideoStream) -> VideoIndex:
    packets: list[tuple[int | None, bool]] = []
    started = cut_off = False
    try:
        for packet in container.demux(stream):
            started |= packet.is_keyframe
            cut_off = packet.is_corrupt if packet.size else cut_off
            if started and packet.size and not packet.is_discard:
                packets.append((packet.pts, packet.is_keyframe))
            if len(packets) > limits.FRAMES:
                break
        del packets[len(packets) - cut_off :]
    except av.FFmpegError:
        cut_off = True
    _check_length(path, len(packets))
    tick_s, notes = float(stream.time_base or 0), []
    shown = [stamp for stamp, _ in packets if stamp is not None]
    # AVI and ASF store the order of decoding only, and a bare stream stores no times at all.
    reordered = container.format.name in ("avi", "asf") and stream.codec_context.has_b_frames
    if reordered or len(set(shown)) < len(packets):
        fps = float(stream.guessed_rate or DEFAULT_FPS)
        stamps, keys, times_s = None, np.zeros(1, int), np.arange(len(packets)) / fps
        notes.append(f"The video has no usable timestamps: {fps:.4g} frames a second is assumed, and seeking is slow.")
    else:
        # Frames shown before an opening key frame refer to others that were never recorded.
        stamps = np.sort([stamp for stamp in shown if stamp >= shown[0] or not packets[0][1]])
        keys = np.unique([0, *np.searchsorted(stamps, [stamp or 0 for stamp, key in packets if key])])
        times_s = (stamps - stamps[0]) * tick_s
    if cut_off or _promised_s(container, stream) > times_s[-1] + 2 * np.diff(times_s).max(initial=0.1):
        notes.append(f"The video is cut off: only its first {len(times_s)} frames ({times_s[-1]:.1f} s) are there.")
    return VideoIndex(stream.index, times_s, stamps, keys, notes)


def _promised_s(container: InputContainer, stream: av.VideoStream) -> float:
    """The length that the file's header gives."""
    if container.format.name == "avi":
        return stream.frames * float(stream.time_base or 0)
    if stream.duration:
        return stream.duration * float(stream.time_base or 0)
    return ((container.duration or 0) - (container.start_time or 0)) / av.time_base
