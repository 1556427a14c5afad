import av
import numpy as np
from phantom_result import rigid_result

from prereglib import OverlayStyle
from prereglib.workflow.drawing import overlay_writer


def test_the_overlay_video_leaves_out_what_lies_outside_the_valid_region(kidney_clip, tmp_path):
    result = rigid_result(kidney_clip, statuses={0: "lost"})
    white = np.full((384, 480, 3), 255, np.uint8)
    result.valid = {"left": np.broadcast_to(np.arange(384)[:, None] < 320, (384, 480))}
    with overlay_writer(tmp_path, result, OverlayStyle(caption=False), 30) as write:
        write(result.frames[0], {"left": white, "right": white})
    with av.open(tmp_path / "overlay.mp4") as video:
        picture = next(video.decode(video=0)).to_ndarray(format="rgb24")
    assert picture[330:, :470].max() < 20
    assert picture[100:310].min() > 230
    assert picture[330:, 490:].min() > 230
