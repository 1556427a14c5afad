"""The forest and the tracker on real operations, against a public mask, optical flow and dense stereo."""

from benchmarks.real_video import Trial, forest_dice, kidney_clip, liver_clip


def test_a_real_kidney_is_followed_in_stereo_and_its_points_return(shared):
    trial = Trial(kidney_clip(shared / "data"))
    figures = trial.figures(trial.there_and_back(9))
    assert figures["good"] == 1
    assert figures["travel_px"] > 20
    assert figures["from_flow_px"] < 1
    assert figures["from_stereo_mm"] < 0.5
    assert figures["return_mm"] < 0.3


def test_the_forest_finds_a_real_liver_from_patches_four_seconds_earlier(shared):
    assert forest_dice(liver_clip(shared / "data", stop=101), shared / "data", [0]) > 0.88
