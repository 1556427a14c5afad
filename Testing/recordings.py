"""Small recordings with known content, written by PyAV and OpenCV and not by our own writers."""

from fractions import Fraction

import av
import cv2
import numpy as np
import tomli_w

from prereglib.io.calibration import write_calibration
from prereglib.io.case import load_case


def numbered(number, size=(96, 64)):
    """A picture whose eight bars spell a number in binary."""
    bits = np.array([number >> bit & 1 for bit in range(8)], np.uint8)
    return np.repeat(cv2.resize(bits[None] * 200 + 20, size, interpolation=cv2.INTER_NEAREST)[..., None], 3, axis=2)


def number_of(picture):
    bars = cv2.resize(picture[..., 1], (8, 1), interpolation=cv2.INTER_AREA)[0]
    return sum(int(level > 120) << bit for bit, level in enumerate(bars))


def letter_f():
    """A red F at the top left, which no turn, mirror or exchange of channels leaves as it was."""
    picture = np.full((64, 96, 3), 60, np.uint8)
    picture[4:36, 4:12] = picture[4:12, 4:32] = picture[18:26, 4:24] = (220, 30, 30)
    return picture


def encode(path, pictures, *, times_ms=None, codec="libx264", pixels="yuv420p", options=None, tag=None, muxer=None):
    """Write pictures at 25 frames a second, or at the given times. `tag` may change the stream first."""
    tick = Fraction(1, 25 if times_ms is None else 1000)
    with av.open(path, "w", container_options=muxer or {}) as container:
        stream = container.add_stream(codec, rate=25, options=options or {})
        context = stream.codec_context
        context.height, context.width = pictures[0].shape[:2]
        context.pix_fmt, context.time_base, context.thread_count = pixels, tick, 1
        if tag:
            tag(stream)
        for index, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(picture, format="rgb24")
            frame.pts, frame.time_base = index if times_ms is None else int(times_ms[index]), tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def tissue(size=(640, 480), seed=0):
    """A reddish texture with detail at several scales."""
    rng = np.random.default_rng(seed)
    layers = [cv2.resize(rng.normal(size=(size[1] // s, size[0] // s)), size, interpolation=2) for s in (4, 12, 40)]
    return np.clip((1 + 0.13 * sum(layers))[..., None] * (160, 90, 80), 0, 255).astype(np.uint8)


def stereo_pair(rig, depth_mm=70.0, seed=0):
    """Each eye's view of a textured plane that faces the left eye."""
    texture, pictures = tissue((900, 900), seed), {}
    for eye, camera in rig.items():
        pixels = np.mgrid[: camera.width, : camera.height].T.reshape(-1, 1, 2).astype(np.float32)
        ideal = cv2.undistortPoints(pixels, camera.matrix, camera.distortion)[:, 0]
        turn, shift = camera.left_to_eye[:3, :3], camera.left_to_eye[:3, 3]
        rays, origin = np.column_stack([ideal, np.ones(len(ideal))]) @ turn, -shift @ turn
        hits = origin + rays * ((depth_mm - origin[2]) / rays[:, 2:])
        where = (hits[:, :2] * 480 / depth_mm + 450).reshape(camera.height, camera.width, 2).astype(np.float32)
        pictures[eye] = cv2.remap(texture, where, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    return pictures


def save(path, picture):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix, picture[..., ::-1] if picture.ndim == 3 else picture)[1].tobytes())
    return path.name


def case_with(folder, rig, camera=None, organ="kidney", **tables):
    """A case around a rig, whose anatomy is never read."""
    (folder / "anatomy.nrrd").touch()
    if rig:
        write_calibration(folder / "calibration.yaml", rig)
    tables["anatomy"] = {"organ": organ, "segmentation": "anatomy.nrrd"}
    tables["camera"] = {"calibration": "calibration.yaml", **(camera or {})}
    (folder / "case.toml").write_text(tomli_w.dumps(tables), encoding="utf-8")
    return load_case(folder / "case.toml")
