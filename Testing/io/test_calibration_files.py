import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shapes import scope

from prereglib.errors import InputError
from prereglib.geometry.camera import Camera
from prereglib.geometry.pose import invert, make_pose
from prereglib.io.calibration import read_calibration, write_calibration

RIG, SIZE = scope(), (640, 480)
LEFT, RIGHT = RIG.values()
R, T = RIGHT.left_to_eye[:3, :3].copy(), RIGHT.left_to_eye[:3, 3:].copy()
STEREO = {"M1": LEFT.matrix, "D1": LEFT.distortion, "M2": RIGHT.matrix, "D2": RIGHT.distortion, "R": R, "T": T}


def storage(path, **fields):
    file = cv2.FileStorage(path.suffix, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    for name, value in fields.items():
        file.write(name, value)
    path.write_text(file.releaseAndGetString())
    return path


def assert_same(rig, expected):
    assert list(rig) == list(expected)
    for eye, camera in expected.items():
        assert (rig[eye].width, rig[eye].height) == (camera.width, camera.height)
        for field in ("matrix", "distortion", "left_to_eye"):
            assert getattr(rig[eye], field) == pytest.approx(getattr(camera, field), abs=1e-6)


@given(seed=st.integers(0, 999), suffix=st.sampled_from([".yaml", ".xml"]), terms=st.sampled_from([5, 8]))
def test_any_rig_survives_writing_and_reading(tmp_path_factory, seed, suffix, terms):
    rng, rig = np.random.default_rng(seed), {}
    for eye, pose in (("left", np.eye(4)), ("right", make_pose(rng.normal(0, 0.02, 3), rng.normal((-5, 0, 0), 0.3)))):
        matrix = np.array([[1, 0, 0.9], [0, 1, 0.5], [0, 0, 0]]) * rng.uniform(900, 1100, (3, 3)) + np.diag([0, 0, 1])
        rig[eye] = Camera(1920, 1080, matrix, rng.normal(0, 0.01, terms), pose)
    path = tmp_path_factory.getbasetemp() / f"Fälle 肝臓 (2){suffix}"
    write_calibration(path, rig)
    assert_same(read_calibration(path), rig)


@pytest.mark.parametrize("suffix", [".yml", ".xml", ".json"])
def test_opencvs_own_files(tmp_path, suffix):
    assert_same(read_calibration(storage(tmp_path / f"c{suffix}", image_width=640, image_height=480, **STEREO)), RIG)


def test_opencvs_pair_of_files(tmp_path):
    intrinsics = storage(tmp_path / "intrinsics.yml", **{key: STEREO[key] for key in ("M1", "D1", "M2", "D2")})
    assert_same(read_calibration(intrinsics, storage(tmp_path / "extrinsics.yml", R=R, T=T), SIZE), RIG)
    with pytest.raises(InputError, match="R is missing; if another file holds it"):
        read_calibration(intrinsics, size=SIZE)


def test_a_ros_pair_gives_back_the_pose_that_it_was_rectified_from(tmp_path):
    *turns, p1, p2 = cv2.stereoRectify(LEFT.matrix, LEFT.distortion, RIGHT.matrix, RIGHT.distortion, SIZE, R, T / 1000)[
        :4
    ]
    for (eye, camera), turn, projection in zip(RIG.items(), turns, (p1, p2), strict=True):
        matrices = {"camera_matrix": camera.matrix, "distortion_coefficients": camera.distortion}
        matrices |= {"rectification_matrix": turn, "projection_matrix": projection}
        body = "".join(f"{name}:\n  data: {values.ravel().tolist()}\n" for name, values in matrices.items())
        (tmp_path / f"{eye}.yaml").write_text(
            f"image_width: 640\nimage_height: 480\ndistortion_model: plumb_bob\n{body}"
        )
    assert_same(read_calibration(tmp_path / "left.yaml", tmp_path / "right.yaml"), RIG)
    with pytest.raises(InputError, match="right eye's file"):
        read_calibration(tmp_path / "right.yaml", tmp_path / "left.yaml")


@pytest.mark.parametrize("direction", ["l2r", "r2l"])
@pytest.mark.parametrize(("delimiter", "point"), [(" ", "."), (",", "."), (";", ","), ("\t", ",")])
def test_scikit_surgerys_text_files(tmp_path, direction, delimiter, point):
    files = {direction: RIGHT.left_to_eye if direction == "l2r" else invert(RIGHT.left_to_eye)}
    for eye, camera in RIG.items():
        files |= {f"{eye}.intrinsics": camera.matrix, f"{eye}.distortion": camera.distortion[None]}
    for name, rows in files.items():
        text = "\r\n".join(delimiter.join(str(value).replace(".", point) for value in row) for row in rows)
        (tmp_path / f"calib.{name}.txt").write_text(text, encoding="utf-8-sig")
    assert_same(read_calibration(tmp_path, size=SIZE), RIG)
    assert_same(read_calibration(tmp_path / "calib.left.intrinsics.txt", size=SIZE), RIG)


def test_endovis_and_p2ilf_files(tmp_path):
    lines = ["Width: 640 // pixels", "Height: 480"]
    for eye in (0, 1):
        lines += [f"Camera-{eye}-{rest}" for rest in ("F: 520 515", "C: 330 231", "K: -0.2 0.05 0.001 -0.002 0")]
    lines += ["Extrinsic-Omega: 0.002 0.03 -0.001", "Extrinsic-T: -5 0.1 0.2 // left to right"]
    (tmp_path / "camera_calibration.txt").write_text("\n".join(lines))
    assert_same(read_calibration(tmp_path / "camera_calibration.txt"), RIG)

    named = {"width": 640, "height": 480, "fx": 520, "fy": 515, "cx": 330, "cy": 231, "skew": 0, "projection": "frame"}
    named |= {"k1": -0.2, "k2": 0.05, "k3": 0, "k4": 0, "p1": 0.001, "p2": -0.002}
    (tmp_path / "camera.json").write_text(json.dumps({key: str(value) for key, value in named.items()}))
    assert_same(read_calibration(tmp_path / "camera.json"), {"left": LEFT})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"T": T / 1000}, r"baseline is 0\.005 mm.*5\.005 if T is in metres"),
        ({"M1": LEFT.matrix / [[640], [480], [1]]}, r"cx = 0\.516; give it in pixels"),
        ({"M1": LEFT.matrix.T.copy()}, "transposed"),
        ({"M1": LEFT.matrix * [0.01, 0.01, 1]}, r"focal length \(5\.2, 5\.15\) is implausible"),
        ({"image_width": 320}, "lies outside its 320×480 picture"),
        ({"image_width": 10**6}, "is not 16 to 8192"),
        ({"R": R * [1, 1, -1]}, "R is not a rotation"),
        ({"D1": np.zeros(3)}, "D1 has 3 numbers"),
        ({"D1": np.full(14, 0.01)}, "thin-prism"),
        ({"D2": np.array([-80.0, 0, 0, 0])}, "folds back"),
        ({"D1": np.full(5, np.nan)}, "should hold numbers"),
        ({"fisheye_model": 1}, "fisheye"),
    ],
)
def test_an_implausible_calibration_is_named_with_its_value(tmp_path, change, message):
    path = storage(tmp_path / "bad.yaml", **{"image_width": 640, "image_height": 480} | STEREO | change)
    with pytest.raises(InputError, match=rf"bad\.yaml.*{message}"):
        read_calibration(path)


def test_a_baseline_in_other_units_can_be_given_in_mm(tmp_path):
    path = storage(tmp_path / "metres.yaml", **STEREO | {"T": T / 1000})
    assert_same(read_calibration(path, size=SIZE, baseline_mm=float(np.linalg.norm(T))), RIG)


@pytest.mark.parametrize(
    ("files", "keys", "fx", "shift_mm"),
    [
        (["endovis/camera_calibration.txt"], {}, 1084.21, -4.3499),
        (["opencv/left_output.xml"], {}, 2300.822, None),
        (["opencv/intrinsics.yml", "opencv/extrinsics.yml"], {"size": SIZE, "baseline_mm": 5.266}, 767.088, -4.471),
        ([f"ros/SPARKFUN_{eye}_calibration_1600x600.yaml" for eye in RIG], {}, None, -29.835),
        ([f"ros/VU_VD4110_{eye}_calibration_640x480.yaml" for eye in RIG], {}, 796.634, 12.475),
        (["stereo-laparoscope"], {"size": (1920, 1080)}, 2012.186, -4.631),
        (["../p2ilf/patient4_3/cameraparams.json"], {}, 952.07, None),
    ],
)
def test_real_files_of_every_format(shared, files, keys, fx, shift_mm):
    rig = read_calibration([shared / "data/calibration" / file for file in files], **keys)
    assert fx is None or rig["left"].matrix[0, 0] == pytest.approx(fx, abs=1e-3)
    assert (rig["right"].left_to_eye[0, 3] if "right" in rig else None) == pytest.approx(shift_mm, abs=2e-3)


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
def test_a_file_with_opencvs_own_comments_and_odd_values_is_read(tmp_path, suffix):
    storage = cv2.FileStorage(f".{suffix}", cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    storage.write("calibration_time", "Mon 4: 10:30")
    storage.writeComment("flags: +fix_k4")
    storage.write("camera_matrix", np.array([[500.0, 0, 320], [0, 505, 240], [0, 0, 1]]))
    storage.writeComment("a set of 6-tuples", append=True)
    storage.write("distortion_coefficients", np.array([[-0.1, 1e-7, 0, 0, 0]]).T)
    storage.write("error", np.nan)
    (tmp_path / f"camera.{suffix}").write_text(storage.releaseAndGetString())
    camera = read_calibration(tmp_path / f"camera.{suffix}", size=(640, 480))["left"]
    assert [*camera.matrix.diagonal(), *camera.distortion[:2]] == [500, 505, 1, -0.1, 1e-7]
