"""A result of version 1 must always open. It is a ball, turned a quarter turn, with two modes that only shift it."""

import json
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from prereglib import InputError, load_result
from prereglib.io.model_file import read_arrays, write_arrays

STORED = Path(__file__).parents[1] / "stored/result-v1.npz"


def test_its_frames_and_anatomy_are_whole():
    result = load_result(STORED)
    assert (result.kind, result.frame_count, result.structures) == ("video", 5, ["kidney", "Gefäß"])
    assert [(f.frame, f.time_s, f.status, f.elapsed_ms, f.marked) for f in result.frames.values()] == [
        (0, 0.0, "good", 0.0, True),
        (1, 0.04, "doubtful", 2.5, False),
        (3, 0.12, "lost", 7.5, False),
    ]
    found = result.frames[1]
    assert (found.radius95_mm, found.targets["deep"].radius95_mm) == ({"kidney": 4, "Gefäß": 3}, 2)
    assert found.fits["kidney"].weights.tolist() == [1, 0.5]
    assert_allclose(found.targets["deep"].position_mm, [-1, 11, 101])
    assert_allclose(result.locate(result.anatomy.targets["deep"].position_mm, 1), [[-1, 11, 101]], atol=1e-5)
    assert_allclose(np.linalg.norm(result.mesh("Gefäß", 1).vertices_mm - (-1, 11, 101), axis=1), 8, atol=1e-4)
    assert np.isnan(result.frames[3].targets["deep"].position_mm).all()
    assert result.anatomy.organs["kidney"].healthy == ("Gefäß",)
    assert result.anatomy.landmarks["pole"].position_mm.tolist() == [0, 0, 30]
    (curve,) = result.anatomy.curves
    assert (curve.organ, curve.label, curve.points_mm.tolist()) == ("kidney", "ridge", [[30, 0, 0], [0, 30, 0]])


def test_its_cameras_residuals_and_record_are_whole():
    result = load_result(STORED)
    right = result.rig["right"]
    assert (right.width, right.height, right.matrix.tolist()) == (640, 480, [[520, 0, 330], [0, 515, 231], [0, 0, 1]])
    assert right.distortion.tolist() == [-0.2, 0.05, 0.001, -0.002, 0]
    assert right.left_to_eye[:3, 3].tolist() == [-5, 0.1, 0.2]
    assert np.array_equal(result.valid["left"], np.indices((480, 640))[0] < 400)
    assert np.array_equal(result.valid["right"], np.indices((480, 640))[1] >= 3)
    assert [astuple(each) for each in result.landmarks] == [("pole", 0, "left", 1.5, 0.25, False)]
    assert [astuple(each) for each in result.lines] == [("ridge", 0, "right", 2.5)]
    (rival,) = result.rivals["kidney"]
    assert (rival.frame, rival.probability, rival.distance_mm, rival.fit.ct_to_camera[2, 3]) == (0, 0.125, 40, 140)
    assert (result.notes, result.margin_mm, result.versions) == (["A note on 肝臓."], 5, {"PreRegExtension": "0.1.0"})
    assert (result.timing, result.fingerprints) == ({"register_s": 0.5, "frame_ms": None}, {0: list(range(24))})
    assert np.argwhere(result.tool_colours).tolist() == [[1, 2, 3]]


def test_a_later_version_is_refused_by_name(tmp_path):
    arrays = read_arrays(STORED)
    header = json.loads(arrays["header"].tobytes()) | {"version": 2}
    write_arrays(tmp_path / "later.npz", arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    with pytest.raises(InputError, match=r"later\.npz: .*version 2.*update"):
        load_result(tmp_path / "later.npz")
