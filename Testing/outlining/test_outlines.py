import shutil
from importlib.util import find_spec

import cv2
import numpy as np
import pytest
from pydantic import ValidationError

from prereglib.errors import InputError
from prereglib.io.case import load_case, save_case
from prereglib.outlining.cleaning import clean_mask
from prereglib.outlining.clicks import ClickOutliner, is_downloaded
from prereglib.outlining.prompt import OutlinePrompt
from prereglib.registration.annotation import Patch
from prereglib.tracking.appearance import patches_from_mask
from prereglib.workflow.load import load_job
from prereglib.workflow.outlines import outline_mask

needs_sam = pytest.mark.skipif(
    not (find_spec("torch") and find_spec("transformers")), reason="needs the extra `clicks`"
)


def dice(first, second):
    return 2 * np.count_nonzero(first & second) / (np.count_nonzero(first) + np.count_nonzero(second))


def middle(mask):
    return cv2.minMaxLoc(cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, 3))[3]


@needs_sam
def test_a_click_in_the_case_file_and_a_box_both_give_the_organs_mask(liver_still, tmp_path):
    truth = liver_still.visible(0, "left", "liver")
    path = shutil.copytree(liver_still.case_path.parent, tmp_path / "case") / "case.toml"
    case, prompt = load_case(path), OutlinePrompt(inside=[middle(truth)], download=True)
    entry = case.annotations[0].model_copy(update={"mask": None, "shapes": None, "outline": prompt})
    save_case(case.model_copy(update={"annotations": [entry]}), path)
    with load_job(path) as job:
        assert dice(job.annotations[0].mask, truth) > 0.95
        picture = job.images(0)["left"]
    assert is_downloaded()
    x, y, width, height = cv2.boundingRect(truth.astype(np.uint8))
    backwards = OutlinePrompt(box=(x + width, y + height, x, y), outside=[(3, 3)], download=True)
    assert dice(outline_mask(backwards, picture), truth) > 0.95


@needs_sam
def test_a_negative_click_takes_the_gallbladder_out_of_a_real_liver(shared):
    from prereglib.io.recording import open_video

    with open_video(shared / "data/video/liver-mono.mp4") as video:
        picture, valid = video.frame(100)["left"], video.valid["left"]
    labels = cv2.imread(str(shared / "data/video/frame_100_endo_watershed_mask.png"), cv2.IMREAD_GRAYSCALE)
    truth = cv2.resize(labels, picture.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT) == 21
    prompt = OutlinePrompt(inside=[(850, 250), (250, 500)], outside=[(490, 330), (760, 640)], download=True)
    assert dice(outline_mask(prompt, picture, valid=valid), truth) >= 0.95


@needs_sam
def test_nothing_is_downloaded_unless_allowed(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    assert not is_downloaded()
    with pytest.raises(InputError, match="download = true"):
        ClickOutliner()
    assert not list(tmp_path.rglob("*.safetensors"))


@needs_sam
def test_a_folder_must_hold_sound_safetensors(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "pytorch_model.bin").write_bytes(b"a pickle")
    with pytest.raises(InputError, match="only as safetensors"):
        ClickOutliner(tmp_path)
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(InputError, match="readable SAM"):
        ClickOutliner(tmp_path)


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"outside": [(1, 1)]},
        {"box": (5, 5, 5, 9)},
        {"inside": [(1, 1)], "patches": True},
        {"inside": [(np.nan, 1)]},
    ],
)
def test_a_prompt_must_point_at_something(keys):
    with pytest.raises(ValidationError):
        OutlinePrompt(**keys)


@pytest.mark.parametrize("keys", [{"inside": [(700, 10)]}, {"box": (700, 0, 800, 50)}])
def test_pointing_off_the_picture_is_refused(keys):
    with pytest.raises(InputError, match="outside the 640×360"):
        outline_mask(OutlinePrompt(**keys), np.zeros((360, 640, 3), np.uint8))


def test_patches_give_a_mask_without_sam(liver_still):
    truth, picture = liver_still.visible(0, "left", "liver"), liver_still.picture(0)
    patches, prompt = patches_from_mask(truth, "liver")[::5], OutlinePrompt(patches=True)
    assert dice(outline_mask(prompt, picture, patches=patches, organ_labels=["liver"]), truth) > 0.9
    with pytest.raises(InputError, match="background"):
        outline_mask(prompt, picture, patches=[Patch("liver", 0, 0, 9, 9)], organ_labels=["liver"])


def test_specks_and_pinholes_go_unless_clicked():
    clean = np.zeros((100, 100), bool)
    clean[10:70, 10:70] = True
    spotted = clean.copy()
    spotted[30:33, 30:33], spotted[90:93, 90:93] = False, True
    assert np.array_equal(clean_mask(spotted), clean)
    assert np.array_equal(clean_mask(spotted, inside=[(91, 91)], outside=[(31, 31)]), spotted)
