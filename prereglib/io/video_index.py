"""When each frame of a video file is shown, found without decoding it."""

from dataclasses import dataclass
from itertools import dropwhile, islice
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer

from prereglib.errors import InputError
from prereglib.io import limits
from prereglib.io.pictures import check_size

DEFAULT_FPS = 30
CONTAINERS = "mov,matroska,avi,mpegts,mpeg,asf,flv,mxf,ogg,nut,yuv4mpegpipe,h264,hevc,m4v,mpegvideo"
"""No playlists: they would make FFmpeg open other files or addresses."""
_PROGRESSIVE = 1
"""FFmpeg's AV_FIELD_PROGRESSIVE."""
_PROBED_PACKETS = 16


@dataclass(frozen=True)
class VideoIndex:
    stream: int
    times_s: np.ndarray
    stamps: np.ndarray
    """Each frame's timestamp, in the stream's ticks."""
    key_frames: np.ndarray
    notes: list[str]
    in_decoding_order: bool = False
    """The file does not say when frames are shown, so they must be counted as they leave the decoder."""


class _Packet(NamedTuple):
    shown: int | None
    decoded: int | None
    is_key: bool


def open_container(path: Path) -> InputContainer:
    if not path.is_file():
        raise InputError(f"{path} does not exist or is not a file")
    options = {"format_whitelist": CONTAINERS, "protocol_whitelist": "file"}
    try:
        # FFmpeg would take the start of a relative name such as 10:30.mp4 for a protocol.
        return av.open(path.absolute(), container_options=options)
    except av.FFmpegError as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not a video, or its recording was cut off"
        raise InputError(f"{path} cannot be opened: {cause}") from None


def index_video(path: Path) -> VideoIndex:
    with open_container(path) as container:
        stream = _video_stream(path, container)
        packets_per_frame = _packets_per_frame(container, stream)
        if packets_per_frame == 1 and (index := _from_table(container, stream)):
            _check_length(path, len(index.times_s))
            return index
    with open_container(path) as container:
        stream = _video_stream(path, container)
        packets, cut_off = _read_packets(container, stream, packets_per_frame)
        _check_length(path, len(packets))
        index = _from_packets(container, stream, packets)
        count, last_s = len(index.times_s), index.times_s[-1]
        if cut_off or _promised_s(container, stream) > last_s + 2 * np.diff(index.times_s).max(initial=0.1):
            index.notes.append(f"The video is cut off: only its first {count} frames ({last_s:.1f} s) are there.")
        return index


def _video_stream(path: Path, container: InputContainer) -> av.VideoStream:
    streams = [s for s in container.streams.video if not s.disposition & av.stream.Disposition.attached_pic]
    if not streams or streams[0].codec_context is None or not streams[0].time_base:
        raise InputError(f"{path} holds no video that can be decoded")
    check_size(path, streams[0].codec_context.width, streams[0].codec_context.height)
    return streams[0]


def _check_length(path: Path, count: int) -> None:
    if not 0 < count <= limits.FRAMES:
        raise InputError(f"{path} holds {count} whole frames; it needs 1 to {limits.FRAMES}")


def _packets_per_frame(container: InputContainer, stream: av.VideoStream) -> int:
    """Two where an interlaced H.264 recorder stored each field as a picture of its own."""
    decoder = stream.codec_context
    if decoder.name != "h264" or decoder.field_order == _PROGRESSIVE:
        return 1
    try:
        from_key = dropwhile(lambda packet: not packet.is_keyframe, container.demux(stream))
        packets = [packet for packet in islice(from_key, _PROBED_PACKETS) if packet.size]
        frames = sum(len(decoder.decode(packet)) for packet in [*packets, None])
    except av.FFmpegError:
        return 1
    return 2 if 0 < 2 * frames <= len(packets) else 1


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


def _read_packets(container: InputContainer, stream: av.VideoStream, per_frame: int) -> tuple[list[_Packet], bool]:
    """Each whole frame's first packet, from the first key frame on, and whether the file ends in mid-frame."""
    packets: list[_Packet] = []
    started = cut_off = False
    try:
        for packet in container.demux(stream):
            started |= packet.is_keyframe
            cut_off = packet.is_corrupt if packet.size else cut_off
            if started and packet.size and not packet.is_discard:
                packets.append(_Packet(packet.pts, packet.dts, packet.is_keyframe))
            if len(packets) > per_frame * (limits.FRAMES + 1):
                break
        del packets[len(packets) - cut_off :]
    except av.FFmpegError:
        cut_off = True
    return packets[: len(packets) // per_frame * per_frame : per_frame], cut_off


def _from_packets(container: InputContainer, stream: av.VideoStream, packets: list[_Packet]) -> VideoIndex:
    tick_s = float(stream.time_base or 0)
    shown = [packet.shown for packet in packets if packet.shown is not None]
    decoded = np.array([packet.decoded for packet in packets if packet.decoded is not None], int)
    # AVI and ASF store the order of decoding only, and a bare stream stores no times at all.
    reordered = container.format.name in ("avi", "asf") and stream.codec_context.has_b_frames
    if not reordered and len(set(shown)) == len(packets):
        # Frames shown before an opening key frame refer to others that were never recorded.
        stamps = np.sort([stamp for stamp in shown if stamp >= shown[0] or not packets[0].is_key])
        keys = np.unique([0, *np.searchsorted(stamps, [packet.shown or 0 for packet in packets if packet.is_key])])
        return VideoIndex(stream.index, (stamps - stamps[0]) * tick_s, stamps, keys, [])
    if reordered and len(decoded) == len(packets) and (np.diff(decoded) > 0).all():
        keys = np.union1d(0, np.flatnonzero([packet.is_key for packet in packets]))
        return VideoIndex(stream.index, (decoded - decoded[0]) * tick_s, decoded, keys, [], in_decoding_order=True)
    fps, numbers = float(stream.guessed_rate or DEFAULT_FPS), np.arange(len(packets))
    note = f"The video has no usable timestamps: {fps:.4g} frames a second is assumed, and seeking is slow."
    return VideoIndex(stream.index, numbers / fps, numbers, numbers[:1], [note], in_decoding_order=True)


def _promised_s(container: InputContainer, stream: av.VideoStream) -> float:
    """The length that the file's header gives."""
    if container.format.name == "avi":
        return stream.frames * float(stream.time_base or 0)
    if stream.duration:
        return stream.duration * float(stream.time_base or 0)
    return ((container.duration or 0) - (container.start_time or 0)) / av.time_base
