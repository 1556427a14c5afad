import sys
import threading

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recordings import encode, letter_f, number_of, numbered, save

from prereglib.errors import InputError
from prereglib.io import video, video_decoder
from prereglib.io.recording import open_video
from prereglib.io.video_writer import VideoWriter

COUNT = 60
PICTURES = [numbered(index) for index in range(COUNT)]
B_FRAMES = {"x264-params": "keyint=12:bframes=3:b-adapt=0:scenecut=0"}
OPEN_GOP = {"x264-params": "keyint=12:bframes=3:b-adapt=0:scenecut=0:open-gop=1"}
THREE_RATES_MS = np.cumsum([0] + [50] * 20 + [100] * 20 + [33] * 19)


def numbers(recording, order):
    return [number_of(recording.frame(index)["left"]) for index in order]


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("b-frames.mp4", {"options": B_FRAMES}),
        ("open-gop.mp4", {"options": OPEN_GOP}),
        ("variable.mp4", {"options": B_FRAMES, "times_ms": THREE_RATES_MS}),
        ("variable.mov", {"options": {"bf": "0", "g": "12"}, "times_ms": THREE_RATES_MS}),
        ("variable.mkv", {"options": OPEN_GOP, "times_ms": THREE_RATES_MS}),
        ("late-start.mp4", {"options": B_FRAMES, "times_ms": 5000 + 40 * np.arange(COUNT)}),
        ("fragments.mp4", {"options": B_FRAMES, "muxer": {"movflags": "frag_keyframe+empty_moov"}}),
        ("broadcast.ts", {"options": B_FRAMES}),
        ("b-frames.avi", {"options": B_FRAMES}),
        ("open-gop.avi", {"options": OPEN_GOP}),
        ("xvid.avi", {"codec": "mpeg4", "options": {"bf": "2", "g": "12"}}),
        ("jpeg.avi", {"codec": "mjpeg", "pixels": "yuvj420p"}),
        ("recorder.mpg", {"codec": "mpeg2video", "options": {"bf": "2", "g": "12"}}),
        ("windows.wmv", {"codec": "wmv2"}),
        ("bare.h264", {"options": B_FRAMES}),
        ("browser.webm", {"codec": "libvpx-vp9", "options": {"g": "12", "deadline": "realtime"}}),
        ("ten-bit.mp4", {"pixels": "yuv420p10le", "options": B_FRAMES}),
        ("grey.mkv", {"codec": "ffv1", "pixels": "gray"}),
    ],
)
def test_seeking_gives_the_frame_that_playing_does(tmp_path, name, how):
    with open_video(encode(tmp_path / name, PICTURES, **how)) as recording:
        times_ms = how.get("times_ms", 40 * np.arange(COUNT))
        assert recording.times_s == pytest.approx((times_ms - times_ms[0]) / 1000, abs=1e-3)
        assert not any("cut off" in note for note in recording.notes)
        order = np.random.default_rng(0).permutation(COUNT).tolist()
        assert numbers(recording, order) == order
        assert numbers(recording, range(COUNT)) == list(range(COUNT))


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    with open_video(encode(tmp_path_factory.mktemp("clip") / "clip.mp4", PICTURES, options=B_FRAMES)) as recording:
        yield recording


@given(start=st.integers(0, COUNT), stop=st.integers(0, COUNT + 5), backwards=st.booleans(), threads=st.integers(1, 2))
def test_any_stretch_plays_in_either_direction(clip, start, stop, backwards, threads):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PREREG_THREADS", str(threads))
        played = [(index, number_of(images["left"])) for index, images in clip.frames(start, stop, backwards)]
    assert played == [(index, index) for index in sorted(range(start, min(stop, COUNT)), reverse=backwards)]


@pytest.mark.parametrize("threads", [1, 2])
def test_decoding_ahead_keeps_to_the_thread_limit_and_stops_with_the_reader(clip, monkeypatch, threads):
    monkeypatch.setenv("PREREG_THREADS", str(threads))
    before, frames = threading.active_count(), clip.frames()
    next(frames)
    assert threading.active_count() == before + threads - 1
    frames.close()
    assert threading.active_count() == before


def test_going_backwards_keeps_a_bounded_number_of_frames(clip, tmp_path, monkeypatch):
    monkeypatch.setattr(video_decoder, "BACKWARD_CACHE_BYTES", 5 * 96 * 64 * 3 // 2)
    file = video.VideoFile(encode(tmp_path / "one-key-frame.mp4", PICTURES))
    for index in reversed(range(COUNT)):
        assert number_of(file.picture(index)) == index
        assert len(file._decoder._recent) <= 5
    file.close()


def test_a_clip_trimmed_without_re_encoding_starts_where_players_start_it(tmp_path):
    path = encode(tmp_path / "trimmed.mp4", PICTURES, options=B_FRAMES, times_ms=40 * (np.arange(COUNT) - 5))
    with open_video(path) as recording:
        assert numbers(recording, [30, 0, len(recording) - 1]) == [35, 5, COUNT - 1]


@pytest.mark.parametrize("name", ["cut.mp4", "cut.mkv", "cut.avi"])
def test_a_truncated_file_gives_its_whole_frames_and_says_so(tmp_path, name):
    noisy = [
        picture + np.random.default_rng(i).integers(0, 30, picture.shape, np.uint8)
        for i, picture in enumerate(PICTURES)
    ]
    muxer = {"movflags": "faststart"} if name.endswith("mp4") else None
    path = encode(tmp_path / name, noisy, options={"bf": "0", "crf": "12"}, muxer=muxer)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    with open_video(path) as recording:
        assert 20 < len(recording) < 45
        assert f"only its first {len(recording)} frames" in recording.notes[0]
        assert numbers(recording, range(len(recording))) == list(range(len(recording)))


def test_a_recording_that_was_never_finished_is_refused(tmp_path):
    path = encode(tmp_path / "unfinished.mp4", PICTURES)
    path.write_bytes(path.read_bytes().split(b"moov")[0])
    with pytest.raises(InputError, match=r"unfinished\.mp4 cannot be opened.*cut off"):
        open_video(path)


def test_a_name_that_starts_like_an_address_is_a_file(tmp_path, monkeypatch):
    if sys.platform == "win32":
        pytest.skip("Windows allows no colon in a name")
    encode(tmp_path / "case1-10:30.mp4", PICTURES[:3])
    monkeypatch.chdir(tmp_path)
    with open_video("case1-10:30.mp4") as recording:
        assert numbers(recording, [2]) == [2]


@pytest.mark.parametrize(("transfer", "primaries", "matrix"), [(0, 0, 2), (3, 3, 3), (18, 9, 9), (16, 9, 9)])
def test_reserved_and_wide_gamut_colour_tags_are_read(tmp_path, transfer, primaries, matrix):
    def tag(stream):
        context = stream.codec_context
        context.color_trc, context.color_primaries, context.colorspace = transfer, primaries, matrix

    with open_video(encode(tmp_path / "tagged.mp4", PICTURES[5:7], tag=tag)) as recording:
        assert np.abs(recording.frame(1)["left"] - PICTURES[6].astype(int)).mean() < 3


def test_a_playlist_is_not_followed(tmp_path):
    encode(tmp_path / "other.mp4", PICTURES[:3])
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(InputError, match="not a video"):
        open_video(tmp_path / "list.mp4")


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_a_rotation_tag_is_applied_as_players_do_and_reported(tmp_path, degrees):
    stored = np.ascontiguousarray(np.rot90(letter_f(), -degrees // 90))
    path = encode(tmp_path / "turned.mp4", [stored] * 2, tag=lambda stream: stream.set_display_rotation(degrees))
    with open_video(path) as shown, open_video(path, ignore_rotation=True) as raw:
        assert np.abs(shown.frame(1)["left"] - letter_f().astype(int)).mean() < 4
        assert np.abs(raw.frame(1)["left"] - stored.astype(int)).mean() < 4
        assert [f"{degrees}°" in note for note in shown.notes] == [True] * bool(degrees)


def test_a_mirror_tag_is_refused(tmp_path):
    path = encode(tmp_path / "m.mp4", [letter_f()], tag=lambda stream: stream.set_display_rotation(0, hflip=True))
    with pytest.raises(InputError, match="mirrored"):
        open_video(path)


@pytest.mark.parametrize(("matrix", "full_range"), [("ITU601", False), ("ITU709", False), ("ITU709", True)])
def test_colours_follow_the_files_own_matrix_and_range(tmp_path, matrix, full_range):
    red, blue = {"ITU601": (0.299, 0.114), "ITU709": (0.2126, 0.0722)}[matrix]
    colour = np.array([220, 30, 60])
    luma = colour @ [red, 1 - red - blue, blue]
    chroma = np.array([(colour[2] - luma) / (2 - 2 * blue), (colour[0] - luma) / (2 - 2 * red)])
    yuv = [luma, *(128 + chroma)] if full_range else [16 + luma * 219 / 255, *(128 + chroma * 224 / 255)]
    with av.open(tmp_path / "colour.mp4", "w") as container:
        stream = container.add_stream("libx264", rate=25, width=64, height=64, pix_fmt="yuv420p")
        stream.codec_context.colorspace, stream.codec_context.color_range = (
            1 if matrix == "ITU709" else 6,
            1 + full_range,
        )
        planes = np.repeat(np.rint(yuv).astype(np.uint8), [4096, 1024, 1024]).reshape(96, 64)
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(planes, format="yuv420p")), *stream.encode()])
    with open_video(tmp_path / "colour.mp4") as recording:
        assert recording.frame(0)["left"][32, 32] == pytest.approx(colour, abs=4)


def test_a_folder_plays_in_natural_order(tmp_path):
    for index in range(12):
        save(tmp_path / f"Frame {index}.png", PICTURES[index])
    (tmp_path / "Thumbs.db").touch()
    (tmp_path / "._Frame 3.png").touch()
    with open_video(tmp_path, fps=10) as recording:
        assert numbers(recording, range(12)) == list(range(12))
        assert recording.times_s[-1] == pytest.approx(1.1)


def test_a_digest_follows_a_videos_content_and_not_its_name(tmp_path):
    first, second = (encode(tmp_path / name, PICTURES[:3]) for name in ("first.mp4", "second.mp4"))
    assert video.video_digest(first) == video.video_digest(second)
    encode(second, PICTURES[1:4])
    assert video.video_digest(first) != video.video_digest(second)
    digests = set()
    for index in (0, 1):
        save(tmp_path / "folder" / "0.bmp", PICTURES[index])
        digests.add(video.video_digest(tmp_path / "folder"))
    assert len(digests) == 2


def test_a_folder_that_mixes_frames_with_masks_is_refused(tmp_path):
    for name in ("0.png", "1.png", "0_mask.png"):
        save(tmp_path / name, PICTURES[0])
    with pytest.raises(InputError, match="mixes pictures"):
        open_video(tmp_path)


def test_two_files_are_paired_by_time_when_one_drops_a_frame_and_ends_early(tmp_path):
    kept = [index for index in range(COUNT - 4) if index != 20]
    left = encode(tmp_path / "left.mp4", PICTURES)
    right = encode(tmp_path / "right.mp4", [PICTURES[i] for i in kept], times_ms=40 * np.array(kept))
    with open_video(left, right) as recording:
        assert len(recording) == COUNT - 4
        assert [number_of(recording.frame(index)["right"]) for index in kept] == kept
        assert "paired by their times" in recording.notes[0]


def test_eyes_recorded_at_different_rates_are_refused(tmp_path):
    left = encode(tmp_path / "left.mp4", PICTURES)
    right = encode(tmp_path / "right.mp4", PICTURES[::2], times_ms=80 * np.arange(COUNT // 2))
    with pytest.raises(InputError, match="no right frame"):
        open_video(left, right)


@pytest.mark.parametrize("offset", [3, -3])
def test_a_late_eye_is_brought_into_step(tmp_path, offset):
    early, late = encode(tmp_path / "a.mp4", PICTURES[:20]), encode(tmp_path / "b.mp4", PICTURES[3:20])
    with open_video(*((late, early) if offset > 0 else (early, late)), right_offset_frames=offset) as recording:
        pairs = [[number_of(picture) for picture in images.values()] for _, images in recording.frames()]
    assert pairs == [[index, index] for index in range(3, 20)]


def test_written_video_suits_browsers_and_keeps_times_and_colours(tmp_path):
    path, times_s = tmp_path / "Fälle 肝臓 (2)" / "overlay 100%d.mp4", [0, 0.05, 0.15, 0.2]
    with VideoWriter(path, 20) as writer:
        for time_s in times_s:
            writer.write(letter_f()[:63, :95], time_s)
    content = path.read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")
    with av.open(path) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt, codec.width, codec.height) == ("h264", "yuv420p", 96, 64)
        assert set(container.metadata) <= {"major_brand", "minor_version", "compatible_brands"}
    with open_video(path) as recording:
        assert recording.times_s == pytest.approx(times_s)
        assert recording.frame(3)["left"][30, 8] == pytest.approx((220, 30, 30), abs=8)


def test_a_failed_video_leaves_the_earlier_file(tmp_path):
    path = tmp_path / "overlay.mp4"
    path.write_text("earlier")

    def fail():
        with VideoWriter(path, 20) as writer:
            writer.write(letter_f())
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
