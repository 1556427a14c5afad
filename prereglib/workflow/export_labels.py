"""Label pictures for training a segmentation network: what each pixel shows, as the fitted model has it."""

import json
from pathlib import Path

import cv2
import numpy as np

from prereglib.errors import InputError
from prereglib.geometry.pose import transform
from prereglib.geometry.raster import rasterise
from prereglib.geometry.view import SurfaceView
from prereglib.io.pictures import write_picture
from prereglib.io.results import FrameResult, Result
from prereglib.review.burned_text import shareable_pixels
from prereglib.review.overlay import tool_mask

IGNORED = 255


def write_label_key(folder: Path, result: Result) -> None:
    if len(result.structures) >= IGNORED:
        raise InputError(f"labels can tell {IGNORED - 1} structures apart, and the result has {len(result.structures)}")
    key = {
        "version": 1,
        "source": "model-labelled",
        "coordinates": "pixels of the frame as recorded, lens distortion included",
        "labels": dict(enumerate(["background", *result.structures])) | {IGNORED: "ignored"},
    }
    (folder / "labels").mkdir()
    (folder / "labels" / "labels.json").write_text(json.dumps(key, indent=2, ensure_ascii=False), encoding="utf-8")


def write_labels(folder: Path, result: Result, found: FrameResult, images: dict[str, np.ndarray]) -> None:
    """Each eye's labels, and its picture if there is one. Only frames in which every organ is good are written."""
    if found.status != "good":
        return
    for eye in result.rig:
        labels = visible_labels(result, found.frame, eye)
        shown, name = result.valid.get(eye, np.ones(labels.shape, bool)), Path(eye, f"{found.frame:06d}.png")
        if eye in images:
            shown = shareable_pixels(images[eye], shown)
            write_picture(folder / "images" / name, cv2.copyTo(images[eye], shown))
            if result.tool_colours is not None:
                labels[tool_mask(images[eye], result.tool_colours) > 0] = IGNORED
        labels[shown == 0] = IGNORED
        (folder / "labels" / eye).mkdir(exist_ok=True)
        (folder / "labels" / name).write_bytes(cv2.imencode(".png", labels)[1].tobytes())


def visible_labels(result: Result, frame: int, eye: str) -> np.ndarray:
    """(H, W) uint8: one more than the position in `result.structures` of the nearest surface, or 0."""
    camera = result.rig[eye]
    labels = np.zeros((camera.height, camera.width), np.uint8)
    nearest_mm = np.full(labels.shape, np.inf, np.float32)
    for organ, model in result.anatomy.organs.items():
        view = SurfaceView(model.surface, transform(camera.left_to_eye, result.mesh(organ, frame).vertices_mm), camera)
        faces, depth_mm = rasterise(view.pixels, view.vertices_mm[:, 2], model.surface.faces, *labels.shape[::-1])
        front = depth_mm < nearest_mm
        np.minimum(nearest_mm, depth_mm, out=nearest_mm)
        labels[front] = result.structures.index(organ) + 1
        for name, exposure_mm in model.exposure_mm.items():
            # A structure's rim crosses faces, so each pixel of a face that it touches is looked at.
            touched = (exposure_mm[model.surface.faces] > 0).any(axis=1)
            rows, columns = np.nonzero(front & touched[faces])
            exposed = view.cast(np.column_stack([columns, rows]).astype(float))[0].blend(exposure_mm) > 0
            labels[rows[exposed], columns[exposed]] = result.structures.index(name) + 1
    return labels
