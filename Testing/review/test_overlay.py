from dataclasses import replace
from itertools import combinations

import cv2
import numpy as np
import pytest
from shapes import scope, sphere

from prereglib.catalog.deformation import GridModes
from prereglib.catalog.model import OrganModel
from prereglib.fitting.fit import OrganFit
from prereglib.geometry.pose import make_pose
from prereglib.review.captions import write_caption
from prereglib.review.overlay import Overlay, OverlayStyle, structure_colours

RIG = scope()
CENTRE_MM = np.array([8.0, -5, 100])
TISSUE = np.full((480, 640, 3), (150, 40, 50), np.uint8)
GREEN = (0, 255, 0)
PLAIN = OverlayStyle(frozenset({"organ"}), {"tumour": GREEN}, opacity=0, uncertainty=False, caption=False)


def overlay(style, tumour_mm=(0, 0, 0), **options):
    still = GridModes(np.zeros(3), 1.0, np.zeros((2, 2, 2, 3), "f"), np.zeros((2, 2, 2, 3, 1), "f"))
    model = OrganModel("organ", sphere(35), {"tumour": sphere(10, tumour_mm)}, {}, still)
    return Overlay({"organ": model}, RIG, style, **options)


def fits(status="good"):
    return {"organ": OrganFit(make_pose(np.zeros(3), CENTRE_MM), np.zeros(1), status)}


def miss_mm(drawn, eye):
    """For each green pixel, how far its line of sight passes from the tumour's centre, by OpenCV's lens model."""
    camera, factor = RIG[eye], 640 / drawn.shape[1]
    rows, columns = np.nonzero(drawn[..., 1] > 150)
    pixels = (np.column_stack([columns, rows]) + 0.5) * factor - 0.5
    rays = cv2.convertPointsToHomogeneous(cv2.undistortPoints(pixels, camera.matrix, camera.distortion))[:, 0]
    centre_mm = (camera.left_to_eye @ [*CENTRE_MM, 1])[:3]
    return np.linalg.norm(np.cross(rays, centre_mm), axis=1) / np.linalg.norm(rays, axis=1), pixels


@pytest.mark.parametrize(("eye", "width"), [("left", 640), ("right", 640), ("left", 320), ("right", 1280)])
def test_the_outline_lies_within_half_a_pixel_at_any_size(eye, width):
    drawn = overlay(PLAIN).draw(cv2.resize(TISSUE, (width, width * 3 // 4)), eye, fits())
    distances_mm, pixels = miss_mm(drawn, eye)
    for half in (*(pixels > pixels.mean(axis=0)).T, *(pixels < pixels.mean(axis=0)).T):
        assert abs(distances_mm[half].mean() - 10) * 520 / 100 * min(width / 640, 1) < 0.5


def test_the_margin_and_the_uncertainty_are_drawn_in_millimetres():
    style = replace(PLAIN, margin_mm=6, uncertainty=True)
    distances_mm, _ = miss_mm(overlay(style).draw(TISSUE, "left", fits(), {"tumour": 4.0}), "left")
    off_mm = np.abs(distances_mm[:, None] - [10, 16, 20])
    assert off_mm.min(axis=1).max() < 0.6
    assert (np.bincount(off_mm.argmin(axis=1), minlength=3) > 50).all()


def test_a_lost_organ_is_not_drawn_and_a_doubtful_one_is_dashed_and_unfilled():
    draw = overlay(replace(PLAIN, opacity=0.5)).draw
    assert np.array_equal(draw(TISSUE, "left", fits("lost"), {"tumour": np.nan}), TISSUE)
    doubtful = draw(TISSUE, "left", fits("doubtful"))
    assert miss_mm(doubtful, "left")[0].min() > 9
    assert cv2.connectedComponents((doubtful[..., 1] > 150).view(np.uint8))[0] > 10
    assert (overlay(OverlayStyle()).draw(TISSUE, "left", fits("lost")) != TISSUE).any(), "the caption says lost"


def test_a_deeper_tumour_is_fainter_and_its_depth_is_measured():
    greens, towards = [], CENTRE_MM / np.linalg.norm(CENTRE_MM)
    for behind_mm in (-20, 0, 12):
        drawn = overlay(replace(PLAIN, opacity=0.5), behind_mm * towards)
        assert drawn.depths_mm(fits())["tumour"] == pytest.approx(25 + behind_mm, abs=0.4)
        greens.append(int(drawn.draw(TISSUE, "left", fits())[205, 371, 1]))
    assert greens[0] > greens[1] > greens[2] > TISSUE[0, 0, 1]


def test_tools_and_the_field_stop_stay_in_front():
    picture, valid, greys = TISSUE.copy(), np.ones((480, 640), bool), np.zeros((32, 32, 32), bool)
    picture[:, 340:380], valid[:180], greys[16, 16, 16] = 130, False, True
    drawn = overlay(replace(PLAIN, opacity=0.5), valid={"left": valid}, tool_colours=greys).draw(
        picture, "left", fits()
    )
    changed = (drawn != picture).any(axis=2)
    assert changed[200, 390]
    assert not changed[:, 344:376].any()
    assert not changed[:180].any()


def caption(text):
    picture = np.zeros((60, 1080, 3), np.uint8)
    write_caption(picture, [(text, GREEN)])
    return picture[..., 1] > 100


def test_names_in_any_script_can_be_told_apart_in_the_caption():
    names = ["Gefäß", "Gefa?", "Gef??", "почка", "опухо", "όγκος", "?????", "肝臓", "腎臓", "??"]
    assert len({caption(name).tobytes() for name in names}) == len(names)
    # Cyrillic and Greek share these shapes with Latin, and an umlaut is the plain letter with two dots.
    assert np.array_equal(caption("ТОР"), caption("TOP"))
    assert cv2.connectedComponents((caption("ä") & ~caption("a")).view(np.uint8))[0] - 1 == 2
    assert np.array_equal(caption("a\N{COMBINING DIAERESIS}"), caption("ä"))


def test_the_caption_gives_the_radius_to_the_position_and_not_to_the_margin():
    style = replace(PLAIN, margin_mm=5)
    expected = overlay(style).draw(TISSUE, "left", fits(), {"tumour": 2.3})
    write_caption(expected, [("organ: good", (255, 255, 255)), ("tumour: position ± 2.3 mm; margin 5 mm", GREEN)])
    assert np.array_equal(overlay(replace(style, caption=True)).draw(TISSUE, "left", fits(), {"tumour": 2.3}), expected)


def test_a_caption_is_cut_off_by_a_small_picture():
    picture = np.zeros((20, 40, 3), np.uint8)
    write_caption(picture, [("a name that is far too long", GREEN)] * 3)
    assert picture[:, -10:].any()


# Machado, Oliveira and Fernandes (2009), at full severity, for linear RGB.
@pytest.mark.parametrize(
    "sight",
    [
        [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
        [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    ],
    ids=["protanopia", "deuteranopia"],
)
def test_colours_differ_from_each_other_and_from_tissue_without_red_green_vision(sight):
    colours = [*structure_colours("abcde", ["a"]).values(), TISSUE[0, 0]]
    seen = (np.divide(colours, 255) ** 2.2 @ np.transpose(sight)).clip(0, 1) ** (1 / 2.2)
    lab = cv2.cvtColor(seen[None].astype(np.float32), cv2.COLOR_RGB2Lab)[0]
    assert min(np.linalg.norm(first - second) for first, second in combinations(lab, 2)) > 15
