import re
import shutil
from pathlib import Path

from prereglib.io.case import load_case, save_case

STORED = Path(__file__).parents[1] / "stored" / "case-v1.toml"


def test_a_case_of_version_1_opens_whole_and_saves_the_same(tmp_path):
    files = tmp_path / "files"
    files.mkdir()
    for name in re.findall(r'"files/(.*?)"', STORED.read_text(encoding="utf-8")):
        (files / name).touch()
    case = load_case(shutil.copy(STORED, tmp_path))
    assert case.model_dump(exclude_unset=True) == {
        "version": 1,
        "name": "stored case",
        "anatomy": {
            "organ": ["kidney", "liver"],
            "segmentation": files / "segmentation.nrrd",
            "labels": {"kidney": 1, "tumour": [2, "Cyst"]},
            "masks": {"vein": files / "vein.nrrd"},
            "meshes": {"liver": files / "liver.obj"},
            "coordinates": "RAS",
            "side": "left",
            "follows": {"vein": "liver"},
            "landmarks": files / "landmarks.mrk.json",
            "targets": files / "targets.csv",
            "curves": {"ridge": [files / "ridge.fcsv"]},
            "held": files / "held.csv",
            "ct": files / "ct.nrrd",
        },
        "camera": {
            "calibration": [files / "intrinsics.yml", files / "extrinsics.yml"],
            "calibration_size": (1920, 1080),
            "baseline_mm": 4.3,
            "crop": (320, 28, 1280, 1024),
            "resized": True,
            "one_eye": True,
            "check_stereo": False,
            "valid_region": files / "valid-left.png",
            "valid_region_right": files / "valid-right.png",
            "exclude": [(0, 470, 640, 42)],
            "poses": files / "poses.csv",
            "poses_offset_s": 12.5,
            "poses_unit": "m",
            "hand_eye": files / "hand-eye.txt",
        },
        "video": {
            "left": files / "left.mp4",
            "right": files / "right.mp4",
            "layout": "single",
            "swap_eyes": True,
            "fps": 25,
            "right_offset_frames": -2,
            "ignore_rotation": True,
        },
        "annotations": [
            {
                "frame": 3,
                "eye": "right",
                "organ": "kidney",
                "mask": files / "mask.png",
                "shapes": files / "shapes.json",
                "drawn_on": "eye",
            },
            {
                "frame": 40,
                "organ": "liver",
                "outline": {"inside": [(310.5, 200)], "outside": [(20, 30)], "box": (100, 80, 500, 400)},
                "pose": ((1, 0, 0, 5), (0, 0, -1, -8), (0, 1, 0, 120), (0, 0, 0, 1)),
            },
        ],
        "registration": {
            "preset": "paper",
            "rigid": True,
            "view_range_deg": (30, 40, 180),
            "stereo": False,
            "network": files / "lcenn.safetensors",
            "train_network": True,
            "seed": 7,
        },
        "tracking": {"preset": "paper", "rigid": True, "motion_prior": False, "smooth": True, "seed": 8},
        "output": {"masks_every": 5, "overlay_width": 640, "margin_mm": 7.5},
    }
    save_case(case, tmp_path / "saved.toml")
    assert load_case(tmp_path / "saved.toml").model_dump() == case.model_dump()
