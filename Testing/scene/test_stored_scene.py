"""A scene of format version 1, which every later release must open whole.

It holds a ball of radius 30 mm, 120 mm in front of one eye, tracked through four frames of a video that is absent.
"""

from pathlib import Path

import numpy as np
import pytest

from prereglib.scene import annotations, basis, inputs, results

SCENE = Path(__file__).parents[1] / "stored" / "scene-v1.mrb"


@pytest.fixture(autouse=True)
def stored(scene, catalog):
    assert scene.ReadFromMRB(str(SCENE), True)


def test_the_anatomy_camera_and_settings(catalog, registration):
    assert (catalog.structures(), catalog.modeCount(), catalog.outdated()) == (["kidney", "tumour"], 1, False)
    assert catalog.candidates() == [("kidney", "organ")]
    assert [catalog.value(name) for name in ("seed", "marginMm", "opacity", "preset")] == [7, 4, 0.3, "default"]
    assert registration.describeSource() == "left.mp4: 4 frames at 25 a second, 160×120, one eye."
    assert registration.missingVideos() == ["/videos/left.mp4"]
    assert registration.describeCalibration() == "160×120, focal length 150 px, one eye."
    assert registration.describeCameraPoses() == "4 poses, from 0.00 to 0.12 s of the video."


def test_the_marks(registration):
    clicked, drawn = annotations.read()
    assert registration.markedFrames() == [0, 3]
    assert list(clicked.clicks_px) == ["L1", "L2", "L3", "L4", "L5"]
    np.testing.assert_allclose(clicked.clicks_px["L2"], (107.5, 59.5))
    assert [(patch.label, patch.left, patch.top, patch.right, patch.bottom) for patch in clicked.patches] == [
        ("kidney", 70, 50, 90, 70),
        ("background", 5, 5, 25, 25),
    ]
    assert (drawn.organ, np.flatnonzero(drawn.mask[60])[[0, -1]].tolist()) == ("kidney", [42, 118])
    assert drawn.lines[0].points_px.tolist() == [[42, 60], [53, 33], [80, 22]]
    assert annotations.valid_regions()["left"].sum() == 117 * 160
    np.testing.assert_array_equal(inputs.gather().job.starts[3]["kidney"].ct_to_camera[2], (0, 1, 0, 120))


def test_the_results_which_tracking_would_go_on_from(tracking):
    target = tracking.targets()["Zentrum ü"]
    assert (tracking.frame(), tracking.describeTracking()) == (2, "4 of 4 frames: 3 good, 1 doubtful, 0 lost.")
    np.testing.assert_allclose([*target.position_mm, target.radius95_mm], (10.193, 0.191, 105.213, 4.013), atol=1e-3)
    assert (list(results.registered.get().frames), tracking.node("browser").GetNumberOfItems()) == ([0], 4)
    now, then = basis.of(inputs.gather()), results.tracked.basis
    assert (now.subject, now.settings, now.marks) == (then.subject, then.settings, then.marks)
