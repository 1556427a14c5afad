"""A sound sample for each reader, and seeded ways to damage it."""

import json
import re

import numpy as np
from recordings import case_with, encode, letter_f, numbered, save
from shapes import scope

from prereglib.geometry.pose import make_pose
from prereglib.io.annotations import read_annotations
from prereglib.io.calibration import read_calibration, write_calibration
from prereglib.io.camera_poses import read_pose_log, write_camera_poses
from prereglib.io.case import load_case
from prereglib.io.labels import Names
from prereglib.io.markups import FCSV_COLUMNS, read_curves, read_points, write_points
from prereglib.io.p2ilf import read_contours_2d, read_contours_3d
from prereglib.io.pictures import read_mask, read_picture
from prereglib.io.recording import open_recording, open_video

ODD_TOKENS = (
    *(b"", b"0", b"-1", b"1e308", b"-1e308", b"1e-320", b"nan", b"NaN", b"inf", b"9" * 30, b"9" * 5000, b"0.5", b"1,5"),
    *(b"null", b"true", b"[]", b"{}", b'""', b'"x"', b"[[1]]", b"[" * 3000, b"\xff", b"\0", b'"\\ud800"', b'"\\u0000"'),
    *(b"*a", b"&a", b"!!x", b"<", b"\n", b"\\", b"1979-05-27", "肝²".encode()),
)
P2ILF_CAMERA = {"width": 640, "height": 480, "fx": 520, "fy": 515, "cx": 330, "cy": 231, "k1": -0.2, "k2": 0.05}
ROS = (
    "image_width: 640\nimage_height: 480\ndistortion_model: plumb_bob\n"
    "camera_matrix: {data: [520, 0, 330, 0, 515, 231, 0, 0, 1]}\ndistortion_coefficients: {data: [-0.2, 0, 0, 0, 0]}\n"
    "rectification_matrix: {data: [1, 0, 0, 0, 1, 0, 0, 0, 1]}\n"
    "projection_matrix: {data: [520, 0, 330, SHIFT, 0, 520, 231, 0, 0, 0, 1, 0]}\n"
)
SHAPES = [
    {"label": "L1", "shape_type": "point", "points": [[5, 6]]},
    {"label": "silhouette", "shape_type": "linestrip", "points": [[5, 6], [40, 50]]},
    {"label": "tool", "shape_type": "rectangle", "points": [[5, 6], [40, 50]]},
    {"label": "kidney", "shape_type": "polygon", "points": [[5, 6], [90, 9], [40, 50]]},
]
TEXTS = {
    "points.csv": "name,x,y,z\nA,1.5,2,3\nB,4,5,6\n",
    "points.fcsv": f"# CoordinateSystem = 0\n# columns = {FCSV_COLUMNS}\n1,1,2,3,0,0,0,1,1,1,0,A,,\n",
    "camera.json": json.dumps(P2ILF_CAMERA),
    "ros-left.yaml": ROS.replace("SHIFT", "0"),
    "ros-right.yaml": ROS.replace("SHIFT", "-2.6"),
    "endovis.txt": "Width: 640\nHeight: 480\nExtrinsic-Omega: 0 0.1 0\nExtrinsic-T: -4 0 0\n"
    + "".join(f"Camera-{i}-F: 520 515\nCamera-{i}-C: 330 231\nCamera-{i}-K: 0.1 0 0 0 0\n" for i in (0, 1)),
    "calib.intrinsics.txt": "520 0 330\n0 515 231\n0 0 1\n",
    "calib.distortion.txt": "-0.2 0.05 0 0\n",
    "hand-eye.txt": "1 0 0 5\n0 1 0 6\n0 0 1 7\n0 0 0 1\n",
    "shapes.json": json.dumps({"shapes": SHAPES, "imageWidth": 640, "imageHeight": 480}),
    "contours.xml": "<contours><contour><contourType>Ridge</contourType><imagePoints><x>5,6</x><y>1,2</y></imagePoints>"
    "<modelPoints><vertices>1,0</vertices></modelPoints></contour></contours>",
    "liver.obj": "v 1 2 3\nv 4 5 6\n",
}


def _annotations(path):
    case = load_case(path.with_name("case.toml"))
    with open_recording(case) as recording:
        return [[*a.clicks_px.values()] for a in read_annotations(case, recording, Names(case.anatomy.organs, ["L1"]))]


def _rig(*paths):
    rig = read_calibration(paths, size=(640, 480))
    return [camera.project(np.array([[1.0, 2, 50]])) + camera.left_to_eye.sum() for camera in rig.values()]


def _video(path):
    with open_video(path) as recording:
        return [recording.frame(index)["left"].mean() + recording.fps for index in (len(recording) - 1, 0)]


def _poses(path):
    poses = read_pose_log(path.with_name("poses.csv"), hand_eye=path.with_name("hand-eye.txt"))
    return poses.at(poses.times_s[0])


READERS = {
    **dict.fromkeys(["points.mrk.json", "points.fcsv"], lambda path: list(read_points(path).values())),
    "points.csv": read_curves,
    **dict.fromkeys(["calibration.yaml", "calibration.xml", "camera.json", "endovis.txt"], _rig),
    "calib.intrinsics.txt": _rig,
    "ros-right.yaml": lambda path: _rig(path.with_name("ros-left.yaml"), path),
    **dict.fromkeys(["poses.csv", "hand-eye.txt"], _poses),
    **dict.fromkeys(["case.toml", "shapes.json"], _annotations),
    "contours.xml": lambda path: [points.sum() for _, points in read_contours_2d(path)],
    "liver.obj": lambda path: read_contours_3d(path.with_name("contours.xml"), path)[0][1],
    **dict.fromkeys(["picture.jpg", "picture.tif"], read_picture),
    "mask.png": read_mask,
    **dict.fromkeys(["video.mp4", "video.mkv", "video.avi", "video.ts"], _video),
}
"""By file name, a function that reads the file and returns numbers that depend on it."""


def write_samples(folder):
    for name, text in TEXTS.items():
        (folder / name).write_text(text)
    write_points(folder / "points.mrk.json", {"A": [1, 2, 3], "B": [4, 5, 6]})
    write_calibration(folder / "calibration.xml", scope())
    poses = np.array([make_pose([0, 0, turn], [100, 20, 30]) for turn in (0, 0.1, 0.2)])
    write_camera_poses(folder / "poses.csv", np.array([0, 0.1, 0.2]), poses)
    camera = {"crop": [0, 0, 640, 480], "exclude": [[1, 2, 3, 4]], "baseline_mm": 4.5}
    case_with(folder, scope(), camera, annotations=[{"frame": 0, "eye": "left", "shapes": "shapes.json"}])
    for name in ("picture.jpg", "picture.tif", "mask.png"):
        save(folder / name, letter_f())
    for suffix in ("mp4", "mkv", "avi", "ts"):
        encode(folder / f"video.{suffix}", [numbered(index) for index in range(12)], options={"g": "4"})


def damaged(content, seed):
    """The content cut short, with bytes changed, or with words replaced by awkward ones."""
    rng, content = np.random.default_rng(seed), bytearray(content)
    if seed % 8 == 0:
        return content[: rng.integers(len(content))]
    for _ in range(rng.integers(1, 3)):
        if seed % 8 == 1 or b"\0" in content:
            content[rng.integers(len(content))] = rng.choice([0, 255, rng.integers(256)])
        elif words := list(re.finditer(rb'"[^"]*"|\[[^\[\]]*\]|[-\w.]+' if seed % 2 else rb"[-\w.]+", content)):
            start, end = words[rng.integers(len(words))].span()
            content = content[:start] + ODD_TOKENS[rng.integers(len(ODD_TOKENS))] + content[end:]
    return content
