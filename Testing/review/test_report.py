import base64
import re
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser

import cv2
import numpy as np
import pytest
from phantom_result import rigid_result

from prereglib.cli.run import echo_result
from prereglib.io.pictures import read_picture
from prereglib.io.results import Result, Target
from prereglib.registration.result import LandmarkResidual
from prereglib.review.charts import status_strip
from prereglib.review.report import key_frames, write_report
from prereglib.workflow.evaluate import evaluate

ODD_NAME = '<b>Fälle & "肝臓"</b>'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data + "|"


@pytest.fixture(scope="module")
def report(kidney_clip, tmp_path_factory):
    result = rigid_result(kidney_clip, statuses={6: "doubtful", 7: "lost", 8: "lost"})
    result.notes, result.landmarks = [ODD_NAME], [LandmarkResidual(ODD_NAME, 0, "left", 41.0, 9.5, False)]
    result.settings, result.versions = {"tracking": {"seed": 17}}, {"numpy": "2.0.1"}
    result.valid = {"left": np.indices((384, 480))[0] < 340}
    pictures = {frame: {"left": kidney_clip.picture(frame)} for frame in key_frames(result.frames)}
    evaluation = evaluate(result, kidney_clip.case_path.with_name("truth"))
    path = tmp_path_factory.mktemp("report") / "report.html"
    write_report(path, result, pictures=pictures, evaluation=evaluation)
    return path


def test_the_page_holds_every_part_and_needs_no_other_file(report):
    page = Page(report.read_text(encoding="utf-8"))
    assert [link[:11] for link in page.links] == ["data:image/"] * 4
    for text in ["9 good", "frames 7–8: lost", "41.0 px, 9.5 mm (left out)", "tracking.seed|17", "numpy|2.0.1", "Dice"]:
        assert text in page.text
    assert "nan" not in page.text


def test_a_user_s_text_stays_text(report):
    page = Page(report.read_text(encoding="utf-8"))
    assert page.text.count(ODD_NAME) == 2
    assert not page.tags & {"b", "script"}


def test_depths_are_those_of_the_phantom(report, kidney_clip):
    text = Page(report.read_text(encoding="utf-8")).text
    assert "|tumour|0.0 mm" in text
    gap_mm = -kidney_clip.stage.organs["kidney"].solid.level(kidney_clip.meshes["buried-tumour"].vertices_mm).max()
    assert gap_mm - 1 < float(re.search(r"buried-tumour\|([\d.]+) mm", text)[1]) < gap_mm + 6


def test_what_lies_outside_the_valid_region_is_not_shown(report):
    jpeg = base64.b64decode(Page(report.read_text(encoding="utf-8")).links[0].split(",")[1])
    picture = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)
    assert picture[352:].max() < 5 < picture[300:330].mean()


def test_the_least_certain_targets_are_plotted_and_the_page_says_so(kidney_clip, tmp_path):
    tracked = rigid_result(kidney_clip)
    point, names = next(iter(tracked.anatomy.targets.values())), [f"target-{number}" for number in range(8)]
    result = replace(tracked, anatomy=replace(tracked.anatomy, targets=dict.fromkeys(names, point)))
    targets = {name: Target(np.zeros(3), radius_mm, "good") for radius_mm, name in enumerate(names, 1)}
    result.frames.add(replace(tracked.frames[0], targets=targets))
    write_report(tmp_path / "report.html", result)
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert sorted(re.findall(r"<title>(target-\d)", html)) == names[2:]
    assert "6 least certain of 8 targets" in html


def test_corrections_are_listed_and_marked_in_the_plot(kidney_clip, tmp_path, capsys):
    result = rigid_result(kidney_clip)
    for frame in (2, 5, 9):
        result.frames.add(replace(result.frames[frame], marked=True))
    write_report(tmp_path / "report.html", result)
    text = Page((tmp_path / "report.html").read_text(encoding="utf-8")).text
    assert "Corrections (later marked frames)|5, 9|" in text
    assert re.findall(r"correction at frame (\d+)", text) == ["5", "9"]
    echo_result(result, tmp_path)
    assert "Corrections (later marked frames): 5, 9\n" in capsys.readouterr().out


def test_one_lost_frame_in_an_hour_is_shown():
    frames = np.arange(108_000)
    strip = status_strip("kidney", frames, 2 * (frames == 54_321), len(frames))
    assert [rect.get("class") for rect in strip.iter("rect")][1:] == ["good", "lost", "good"]


def test_a_result_without_frames_or_without_pictures_has_a_page(kidney_clip, tmp_path):
    tracked = rigid_result(kidney_clip)
    write_report(tmp_path / "model.html", Result(tracked.anatomy, {}, "anatomy", 0))
    assert "buried-tumour" in (tmp_path / "model.html").read_text(encoding="utf-8")
    still = replace(tracked, kind="stills", frame_count=1)
    still.frames.add(tracked.frames[0])
    write_report(tmp_path / "still.html", still, pictures={0: {}})
    assert len(Page((tmp_path / "still.html").read_text(encoding="utf-8")).links) == 1


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_browser_draws_the_pictures_and_the_timeline_offline(report, tmp_path):
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--no-proxy-server"]
    options += ["--host-resolver-rules=MAP * ~NOTFOUND", "--window-size=1100,2400", f"--user-data-dir={tmp_path}"]
    command = ["chromium", *options, f"--screenshot={tmp_path / 'page.png'}", report.as_uri()]
    subprocess.run(command, check=True, capture_output=True, timeout=120)
    shot = read_picture(tmp_path / "page.png").astype(int)
    good, doubtful, lost = (
        (shot == colour).all(axis=2).sum(axis=1) for colour in [(0, 114, 178), (240, 180, 41), (28, 34, 41)]
    )
    row = good.argmax()
    assert np.array([good[row], lost[row]]) / doubtful[row] == pytest.approx([9, 2], rel=0.1)
    assert (shot[..., 0] > shot[..., 2] + 20).sum() > 300_000
