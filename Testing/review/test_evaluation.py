import json
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from phantom_result import rigid_result

from prereglib.cli.main import main
from prereglib.errors import InputError
from prereglib.io.pictures import write_mask
from prereglib.io.results_file import save_result
from prereglib.phantom.settings import PhantomSettings
from prereglib.phantom.write import write_phantom
from prereglib.workflow.evaluate import evaluate
from prereglib.workflow.load import load_job
from prereglib.workflow.steps import register


@pytest.fixture(scope="module")
def rigid(tmp_path_factory):
    settings = PhantomSettings(frames=11, width=320, height=256, stereo=False, deformation_mm=0)
    return write_phantom(tmp_path_factory.mktemp("rigid"), settings)


def truth_of(phantom):
    return phantom.case_path.with_name("truth")


def test_a_known_shift_is_the_3d_error_and_lost_frames_count_against_followed(rigid):
    result = rigid_result(rigid, (0, 3, 4), {3: "lost", 4: "doubtful"}, radius95_mm=5.5)
    targets = evaluate(result, truth_of(rigid)).targets
    assert targets.overall.mean_mm == pytest.approx(5, abs=1e-3)
    assert (targets.overall.count, targets.overall.covered) == (50, 1)
    assert (targets.followed, targets.good, targets.misleading) == pytest.approx((10 / 11, 9 / 11, 0))


def test_the_truth_may_spell_names_as_annotations_may(rigid, tmp_path):
    text = (truth_of(rigid) / "targets.csv").read_text()
    (tmp_path / "targets.csv").write_text(text.replace("tumour-centre", "Tumor centre"))
    assert evaluate(rigid_result(rigid, (0, 3, 4)), tmp_path).error_mm == pytest.approx(5, abs=1e-3)


def test_an_error_in_depth_is_misleading_although_the_outline_fits(rigid):
    evaluation = evaluate(rigid_result(rigid, (0, 0, 11), {0: "doubtful"}), truth_of(rigid))
    assert evaluation.targets.misleading == pytest.approx(10 / 11)
    assert evaluation.targets.overall.covered == 0
    assert evaluation.overlaps[0].dice > 0.85
    assert [section[:2] for section, name, _ in evaluation.table() if name in ("All targets", "kidney, left")] == [
        "3D",
        "2D",
    ]


def test_contour_distance_is_that_of_a_shifted_ball(rigid):
    ball = evaluate(rigid_result(rigid, (2, 0, 0)), truth_of(rigid)).overlaps[0]
    assert ball.structure == "buried-tumour"
    assert ball.contour_mm == pytest.approx(2 * 2 / np.pi, abs=0.3)


def test_hidden_pixels_are_neither_overlap_nor_outline(rigid, tmp_path):
    whole = rigid.silhouette(0, "left", "kidney")
    covered = np.indices(whole.shape)[1] > 160
    write_mask(tmp_path / "masks/Left/KIDNEY/0.png", whole & ~covered)
    assert evaluate(rigid_result(rigid), tmp_path).overlaps[0].dice < 0.8
    write_mask(tmp_path / "hidden/left/0.png", covered)
    overlap = evaluate(rigid_result(rigid), tmp_path).overlaps[0]
    assert (overlap.dice, overlap.contour_mm) == pytest.approx((1, 0), abs=1e-3)


def test_a_click_measures_only_the_error_across_the_line_of_sight(rigid, tmp_path):
    point_mm = rigid.targets_mm["deep-2"][5]
    x, y = rigid.rig["left"].project(point_mm[None])[0]
    (tmp_path / "clicks.csv").write_text(f"frame,name,x,y\n5,deep-2,{x},{y}\n")
    sight = point_mm / np.linalg.norm(point_mm)
    across = np.cross(sight, [0, 1, 0]) / np.linalg.norm(np.cross(sight, [0, 1, 0]))
    evaluation = evaluate(rigid_result(rigid, 2 * across + 9 * sight), tmp_path)
    assert evaluation.clicks[0].across_mm == pytest.approx(2, abs=1e-3)
    assert evaluation.error_mm is None


def test_a_spreadsheet_s_truth_gives_the_clean_file_s_figure(rigid, tmp_path):
    x, y, z = (f"{value / 10}".replace(".", ",") for value in rigid.targets_mm["deep-1"][2])
    text = f"\ufeffName;Frame;X (cm);Y (cm);Z (cm)\r\n\r\nDEEP-1;2;{x};{y};{z}\r\n"
    (tmp_path / "targets.csv").write_bytes(text.encode())
    assert evaluate(rigid_result(rigid, (1, 0, 0)), tmp_path).error_mm == pytest.approx(1)


def test_frames_out_of_view_are_reported_apart(rigid, tmp_path):
    rows = [f"{frame},deep-1,{','.join(map(str, rigid.targets_mm['deep-1'][frame] + 3 * frame))}" for frame in (0, 1)]
    (tmp_path / "targets.csv").write_text(f"frame,name,x,y,z,in_view\n{rows[0]},1\n{rows[1]},0\n")
    targets = evaluate(rigid_result(rigid), tmp_path).targets
    assert (targets.overall.mean_mm, targets.unseen_mm) == pytest.approx((0, 3 * np.sqrt(3)))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("0,L1,0,0,100", "'L1' is not in the result"),
        ("11,deep-1,0,0,100", "no frame 11"),
        ("0,deep-1,0,0,0.1", "z is 0.1 mm"),
        ("0,deep-1,0,0,99\n0,deep-1,0,0,98", "twice"),
        ("", "has no truth"),
    ],
)
def test_doubtful_truth_is_refused(rigid, tmp_path, rows, message):
    (tmp_path / "targets.csv").write_text(f"frame,name,x,y,z\n{rows}\n")
    with pytest.raises(InputError, match=message):
        evaluate(rigid_result(rigid), tmp_path)


CELLS = st.sampled_from(["0", "3", "-1", "99.5", "1e308", "nan", "deep-1", "left", "", '"', "²"]) | st.text(max_size=3)


@given(st.sampled_from(["targets.csv", "clicks.csv"]), st.integers(0, 4), CELLS)
def test_a_damaged_cell_gives_finite_figures_or_a_message_that_names_the_file(rigid, tmp_path_factory, name, at, cell):
    folder, cells = tmp_path_factory.mktemp("truth"), ["0", "deep-1", "5", "6", "120"]
    cells[at] = cell
    (folder / name).write_text(f"frame,name,x,y,z\n{','.join(cells)}\n", encoding="utf-8")
    try:
        text = json.dumps(evaluate(rigid_result(rigid), folder).as_dict(), allow_nan=False)
    except InputError as error:
        text = str(error)
    assert "deep-1" in text or str(folder) in text


@pytest.mark.parametrize(
    ("name", "message"),
    [("masks/left/kidney/0.png", "is 8×8"), ("masks/left/kidney/a.png", "named for"), ("masks/0.png", "should be at")],
)
def test_misplaced_masks_are_refused(rigid, tmp_path, name, message):
    write_mask(tmp_path / name, np.ones((8, 8), bool))
    with pytest.raises(InputError, match=message):
        evaluate(rigid_result(rigid), tmp_path)


def test_a_result_that_is_lost_throughout_has_no_error_to_quote(rigid, tmp_path):
    result = rigid_result(rigid, statuses=dict.fromkeys(range(11), "lost"))
    evaluation = evaluate(result, truth_of(rigid), output=tmp_path)
    assert (evaluation.error_mm, evaluation.targets.followed, evaluation.overlaps) == (None, 0, [])


def test_the_command_prints_and_writes_the_evaluation(rigid, tmp_path):
    save_result(tmp_path / "out/result.npz", rigid_result(rigid, (2, 0, 0)))
    arguments = [tmp_path / "out", "--truth", truth_of(rigid), "--case", rigid.case_path, "-o", tmp_path / "scores"]
    done = CliRunner().invoke(main, ["evaluate", *map(str, arguments)])
    assert "mean 2.00 mm" in done.output
    written = json.loads((tmp_path / "scores/evaluation.json").read_text(encoding="utf-8"))
    assert written["targets"]["overall"]["mean_mm"] == pytest.approx(2, abs=1e-3)
    assert (tmp_path / "scores/report.html").read_text(encoding="utf-8").count("<img") == 4
    assert "nothing to evaluate against" in CliRunner().invoke(main, ["evaluate", str(tmp_path / "out")]).output


def test_a_left_out_landmark_has_no_say_in_its_own_error(liver_still):
    with load_job(liver_still.case_path) as job:
        marks = job.annotations[0]
        clicks_px = marks.clicks_px | {"H7": marks.clicks_px["H7"] + [0, 25]}
        job = replace(job, annotations=[replace(marks, clicks_px=clicks_px)])
        errors = {click.name: click for click in evaluate(register(job), case=job).clicks}
    assert set(errors) == set(clicks_px)
    assert errors.pop("H7").distance_px == pytest.approx(25, abs=5)
    assert np.median([click.across_mm for click in errors.values()]) < 3
