"""No picture that we write shows a console's graphics or text."""

import base64
import re

import av
import cv2
import numpy as np
import pytest
from phantom_result import rigid_result

from prereglib import Job, OverlayStyle, export
from prereglib.io.frames import Recording
from prereglib.io.pictures import read_picture
from prereglib.workflow.overlay_files import overlay_writer

NAME = np.s_[60:85, 20:260]
TOOLBAR = np.s_[330:, :]


def named(picture):
    return cv2.putText(picture, "QUIXOTICA, Jane 1950", (24, 80), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255,) * 3)


def from_video(folder):
    with av.open(folder / "overlay.mp4") as video:
        return next(video.decode(video=0)).to_ndarray(format="rgb24")


def from_report(folder):
    jpeg = base64.b64decode(re.search(r"base64,([^\"]*)", (folder / "report.html").read_text(encoding="utf-8"))[1])
    return cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB)


def exported(phantom, kind, folder):
    """Frame 5 has a name on it, as if a recorder had only then begun to show it."""
    result = rigid_result(phantom)
    result.kind, result.valid = kind, {"left": np.indices((384, 480))[0] < 320}
    picture = named(np.full((384, 480, 3), (150, 60, 70), np.uint8))
    eyes = dict.fromkeys(phantom.rig, picture)
    recording = Recording(lambda frame: eyes, phantom.times_s, (480, 384), tuple(eyes), kind == "video")
    job, bare = Job(result.anatomy, recording=recording), OverlayStyle(frozenset(result.structures), caption=False)
    export(result, folder, ["overlay", "labels", "report"], frames=[5], case=job, style=bare)


@pytest.mark.parametrize(
    ("kind", "read"),
    [
        ("video", from_video),
        ("video", from_report),
        ("video", lambda folder: read_picture(folder / "images/left/000005.png")),
        ("stills", lambda folder: read_picture(folder / "overlay-000005.jpg")),
    ],
)
def test_a_picture_is_black_over_text_and_outside_the_valid_region(kidney_clip, tmp_path, kind, read):
    exported(kidney_clip, kind, tmp_path)
    left = read(tmp_path)[:, :470]
    assert left[NAME].max() < 25
    assert left[TOOLBAR].max() < 25
    assert left[120:310, :, 0].min() > 130


def test_what_is_blacked_out_is_not_labelled(kidney_clip, tmp_path):
    exported(kidney_clip, "video", tmp_path)
    labels, picture = (read_picture(tmp_path / part / "left/000005.png") for part in ("labels", "images"))
    assert np.array_equal(labels[..., 0] == 255, ~picture.any(axis=2))


def test_text_that_comes_and_goes_is_hidden_from_its_first_frame_to_its_last(kidney_clip, tmp_path):
    result = rigid_result(kidney_clip)
    plain = np.full((384, 480, 3), (150, 60, 70), np.uint8)
    with overlay_writer(tmp_path, result, OverlayStyle(frozenset(result.structures), caption=False), 30) as write:
        for frame, found in result.frames.items():
            write(found, {"left": named(plain.copy()) if 3 <= frame <= 9 else plain})
    with av.open(tmp_path / "overlay.mp4") as video:
        brightest = [frame.to_ndarray(format="rgb24")[NAME].max() for frame in video.decode(video=0)]
    assert len(brightest) == 12
    assert max(brightest[3:10]) < 25
