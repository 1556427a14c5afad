import base64
import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recordings import case_with, save
from shapes import scope

from prereglib.errors import InputError
from prereglib.io.annotations import read_annotations
from prereglib.io.labels import Names
from prereglib.io.p2ilf import read_contours_2d, read_contours_3d
from prereglib.io.recording import open_recording
from prereglib.io.shapes import write_shapes
from prereglib.registration.annotation import Annotation, Line, Patch

NAMES = {"landmarks": ["L1", "Upper pole"], "structures": ["tumour"], "curves": ["ridge"]}
PIXELS = st.tuples(st.floats(2, 639), st.floats(2, 479))
SQUARE = [[100, 100], [200, 100], [200, 200], [100, 200]]


def shape(kind, label, *points, **more):
    return {"shape_type": kind, "label": label, "points": points, **more}


def read(folder, *shapes, entry=None, size=None, **tables):
    header = {"imageWidth": size[0], "imageHeight": size[1]} if size else {}
    if shapes:
        (folder / "marks.json").write_text(json.dumps({"shapes": shapes} | header))
    entry = ({"shapes": "marks.json"} if shapes else {}) | (entry or {})
    case = case_with(folder, scope(), annotations=[entry], **tables)
    return read_annotations(case, open_recording(case), Names(case.anatomy.organs, **NAMES))[0]


@given(click=PIXELS, line=st.lists(PIXELS, min_size=1, max_size=5, unique=True), left=st.integers(0, 600))
def test_annotations_survive_writing_and_reading(tmp_path_factory, click, line, left):
    folder, points = tmp_path_factory.getbasetemp(), np.array([(0, 0), *line])
    patches = (Patch("tool", left, 10, left + 20, 31),)
    written = Annotation(0, "left", "kidney", {"L1": np.array(click)}, None, (Line("ridge", points),), patches)
    write_shapes(folder / "written.json", written, (640, 480))
    found = read(folder, entry={"shapes": "written.json"})
    assert (tuple(found.clicks_px["L1"]), found.patches, found.organ) == (click, patches, "kidney")
    assert np.array_equal(found.lines[0].points_px, points)


def test_labels_take_the_anatomys_spelling_and_rectangles_any_corner_order(tmp_path):
    found = read(
        tmp_path,
        shape("point", " upper_POLE", [5, 6]),
        shape("rectangle", "Tumor", [650, 40], [600.2, 19.8]),
        shape("line", "Ridge-2", [0, 0], [9, 9]),
    )
    assert list(found.clicks_px) == ["Upper pole"]
    assert found.patches == (Patch("tumour", 600, 20, 640, 40),)
    assert found.lines[0].label == "ridge"


def test_polygons_make_a_mask_with_the_tumour_and_without_the_tool(tmp_path):
    mask = read(
        tmp_path,
        shape("polygon", "tool", [90, 140], [150, 140], [150, 160], [90, 160]),
        shape("polygon", "Kidney", *SQUARE),
        shape("polygon", "tumour", [190, 140], [230, 140], [230, 160], [190, 160]),
    ).mask
    expected = np.zeros((480, 640), bool)
    expected[100:201, 100:201] = expected[140:161, 190:231] = True
    expected[140:161, 90:151] = False
    assert np.array_equal(mask, expected)


def test_labelmes_embedded_mask_lands_at_its_box(tmp_path):
    png = base64.b64encode(cv2.imencode(".png", np.ones((20, 30), np.uint8))[1]).decode()
    mask = read(tmp_path, shape("mask", "kidney", [50, 60], [79, 79], mask=png)).mask
    assert mask[60:80, 50:80].sum() == mask.sum() == 600


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([shape("point", "L9", [5, 6])], "'L9' should be one of L1, Upper pole"),
        ([shape("linestrip", "ligament", [5, 6], [9, 9])], "should be one of ridge, silhouette"),
        ([shape("point", "L1", [700, 6])], r"at \(700, 6\) lies outside the 640×480"),
        ([shape("point", "L1", [5, 6]), shape("point", "l1", [50, 6])], "clicked twice"),
        ([shape("point", "L1", [0.5, 0.6]), shape("point", "Upper pole", [0.1, 0.2])], "not shares"),
        ([shape("circle", "kidney", [5, 6], [9, 9])], "is a circle"),
        ([shape("rectangle", "kidney", [5, 6], [5, 9])], "holds no pixel"),
        ([shape("polygon", "tool", *SQUARE)], "none of the kidney"),
        ([shape("point", "L1", [float("nan"), 6])], "finite"),
    ],
)
def test_a_doubtful_shape_is_refused_with_its_cause(tmp_path, shapes, message):
    with pytest.raises(InputError, match=rf"marks\.json.*{message}"):
        read(tmp_path, *shapes)


def test_shapes_drawn_on_a_resized_picture_are_refused(tmp_path):
    with pytest.raises(InputError, match="is for a 320×240 picture"):
        read(tmp_path, shape("point", "L1", [5, 6]), size=(320, 240))


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (np.zeros((480, 640)), "marks 0 pixels"),
        (np.pad(np.zeros((80, 240)), 200, constant_values=255), "white on black"),
        (np.pad(np.ones((40, 120)), 100), "is for a 320×240 picture"),
    ],
)
def test_an_empty_inverted_or_resized_mask_is_refused(tmp_path, mask, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, entry={"mask": save(tmp_path / "mask.png", mask.astype(np.uint8))})


def test_lines_need_an_organ_when_there_are_several(tmp_path):
    line, organs = shape("linestrip", "silhouette", [5, 6], [9, 9]), ["kidney", "liver"]
    with pytest.raises(InputError, match="organ = one of kidney, liver"):
        read(tmp_path, line, organ=organs)
    assert read(tmp_path, line, entry={"organ": "Liver"}, organ=organs).organ == "liver"


def test_marks_on_a_whole_side_by_side_frame_move_into_their_eye(tmp_path):
    mask = np.zeros((480, 1280), np.uint8)
    mask[10:20, 650:660] = 1
    images = {"left": save(tmp_path / "both.png", np.zeros_like(mask))}
    entry = {"eye": "right", "mask": save(tmp_path / "mask.png", mask)}
    found = read(tmp_path, shape("point", "L1", [700, 50]), size=(1280, 480), entry=entry, images=images)
    assert found.clicks_px["L1"].tolist() == [60, 50]
    assert found.mask[10:20, 10:20].sum() == found.mask.sum() == 100


def test_marks_on_a_half_size_frame_are_not_guessed_at(tmp_path):
    images = {"left": save(tmp_path / "both.png", np.zeros((480, 640), np.uint8)), "layout": "side-by-side"}
    click = shape("point", "L1", [100, 50])
    with pytest.raises(InputError, match="drawn_on"):
        read(tmp_path, click, images=images)
    assert read(tmp_path, click, entry={"drawn_on": "frame"}, images=images).clicks_px["L1"].tolist() == [200.5, 50]
    assert read(tmp_path, shape("point", "L1", [500, 50]), images=images).clicks_px["L1"].tolist() == [500, 50]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "contours.json",
            '{"contour": [{"contourType": "Ridge", "imagePoints": {"x": [5, 6, 6, 9], "y": [1, 2, 2, 3]},'
            '"modelPoints": {"vertices": [2, 0]}}]}',
        ),
        (
            "contours.xml",
            "<contours><contour><contourType>Ridge</contourType><imagePoints><x>5, 6, 6, 9.0</x><y>1,2,2,3</y>"
            "</imagePoints><modelPoints><vertices>2,0</vertices></modelPoints></contour></contours>",
        ),
    ],
)
def test_p2ilf_contours_give_lines_and_curves(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    (line,) = read(tmp_path, entry={"shapes": name}).lines
    assert (line.label, line.points_px.tolist()) == ("ridge", [[5, 1], [6, 2], [9, 3]])
    (tmp_path / "liver.obj").write_text("v 1 2 3\nvn 0 0 1\nv 4 5 6\nv 7 8 9\nf 3 2 1\n")
    ((label, curve),) = read_contours_3d(tmp_path / name, tmp_path / "liver.obj")
    assert (label, curve.tolist()) == ("ridge", [[7, 8, 9], [1, 2, 3]])
    (tmp_path / "liver.obj").write_text("v 1 2 3\n")
    with pytest.raises(InputError, match="names vertex 2"):
        read_contours_3d(tmp_path / name, tmp_path / "liver.obj")


def test_p2ilfs_own_xml_and_json_agree(shared):
    folder = shared / "data/p2ilf/patient2_1"
    xml, mesh = folder / "patient2_1.xml", folder / "3d-liver-model.obj"
    lines, curves = read_contours_2d(xml), read_contours_3d(xml, mesh)
    assert [(label, len(points)) for label, points in curves] == [("ridge", 4), ("ridge", 9), ("ligament", 6)]
    np.testing.assert_equal(lines, read_contours_2d(folder / "patient2_1_2D-contours.json"))
    np.testing.assert_equal(curves, read_contours_3d(folder / "patient2_1_3D-contours.json", mesh))
