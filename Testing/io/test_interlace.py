import re
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from recordings import case_with, encode, number_of, numbered, tissue
from shapes import scope

from prereglib.io.interlace import is_combed
from prereglib.io.pictures import read_picture
from prereglib.io.recording import open_recording, open_video

SCENE = tissue((320, 240))
FLAGGED = {"x264-params": "tff=1", "crf": "14"}


def moment(field):
    return np.roll(SCENE, 5 * field, axis=1)


def woven(top, bottom):
    frame = top.copy()
    frame[1::2] = bottom[1::2]
    return frame


def difference(picture, truth):
    return np.abs(picture - truth.astype(int)).mean()


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("flagged.mp4", {"options": FLAGGED}),
        ("unflagged.mp4", {"options": {"crf": "14"}}),
        ("recorder.mpg", {"codec": "mpeg2video", "options": {"flags": "+ildct+ilme", "b": "8M"}}),
    ],
)
def test_each_frame_shows_the_moment_of_its_top_field(tmp_path, name, how):
    frames = [woven(moment(2 * i), moment(2 * i + 1)) for i in range(6)]
    assert difference(frames[4], moment(8)) > 7
    encode(tmp_path / name, frames, **how)
    rig = {"left": scope()["left"].scaled(320, 240)}
    with open_recording(case_with(tmp_path, rig, video={"left": name})) as recording:
        assert max(difference(recording.frame(i)["left"], moment(2 * i)) for i in (4, 0, 5)) < 4.5
        assert "interlaced" in recording.notes[0]


def test_rows_that_are_two_eyes_stay_apart_in_a_file_flagged_as_interlaced(tmp_path):
    path = encode(tmp_path / "both.mp4", [woven(moment(0), moment(4))] * 2, options=FLAGGED)
    with open_video(path, layout="interleaved") as recording:
        assert difference(recording.frame(1)["right"], moment(4)[1::2]) < 4.5
        assert recording.notes == []


def test_combing_is_found_where_only_a_tool_moves_but_not_in_noise():
    tool = SCENE.copy()
    tool[60:180, 100:140] = 230
    assert is_combed(woven(tool, SCENE))
    assert not is_combed(cv2.add(tool, np.random.default_rng(0).integers(0, 30, SCENE.shape, np.uint8)))


def test_no_real_picture_is_taken_for_interlaced(shared):
    files = [*shared.glob("data/frames/*.*g"), *shared.glob("data/calibration/*/*/*.png")]
    assert len(files) > 8
    assert [file.name for file in files if is_combed(read_picture(file))] == []


def _golomb(*values):
    return "".join(f"{value + 1:b}".zfill(2 * (value + 1).bit_length() - 1) for value in values)


def _padded(bits):
    bits += "0" * (-len(bits) % 8)
    return int(bits, 2).to_bytes(len(bits) // 8)


def _unit(kind, content):
    return b"\0\0\0\1" + bytes([0x60 | kind]) + re.sub(rb"\0\0(?=[\0-\3])", b"\0\0\3", content)


def field_picture(grey, frame, bottom):
    """One field of a 96×64 frame as uncompressed H.264, since x264 cannot store fields apart as recorders do."""
    count = frame % 4
    opens = count == 0 and not bottom
    sequence = f"{77:08b}{0:08b}{30:08b}" + _golomb(0, 4, 0, 4, 1) + "0" + _golomb(5, 1) + "00100" + "1"
    settings = _golomb(0, 0) + "00" + _golomb(0, 0, 0) + "000" + _golomb(0, 0, 0) + "000" + "1"
    header = _golomb(0, 7, 0) + f"{count:08b}1{bottom}" + _golomb(frame) * opens + f"{2 * count + bottom:08b}"
    header += "0" * (1 + opens) + _golomb(0)
    blocks = grey[bottom::2].reshape(2, 16, 6, 16).swapaxes(1, 2).reshape(12, 256)
    body = b"".join(_padded(header * (i == 0) + _golomb(25)) + bytes(b) + b"\x80" * 128 for i, b in enumerate(blocks))
    return (_unit(7, _padded(sequence)) + _unit(8, _padded(settings))) * opens + _unit(
        5 if opens else 1, body + b"\x80"
    )


@pytest.mark.parametrize("name", ["fields.ts", "fields.mp4", "fields.mkv"])
def test_fields_stored_as_pictures_of_their_own_make_one_frame(tmp_path, name):
    fields = [field_picture(numbered(field)[..., 0], *divmod(field, 2)) for field in range(48)]
    (tmp_path / "bare.h264").write_bytes(b"".join(fields))
    with av.open(tmp_path / "bare.h264") as source, av.open(tmp_path / name, "w") as container:
        stream = container.add_stream_from_template(source.streams.video[0])
        for field, packet in enumerate(packet for packet in source.demux() if packet.size):
            packet.stream, packet.time_base, packet.duration = stream, Fraction(1, 50), 1
            packet.pts = packet.dts = field
            container.mux(packet)
    with open_video(tmp_path / name) as recording:
        assert recording.times_s == pytest.approx(np.arange(24) / 25)
        order = np.random.default_rng(0).permutation(24).tolist()
        assert [number_of(recording.frame(index)["left"]) for index in order] == [2 * index for index in order]
