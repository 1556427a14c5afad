"""Reading, checking and writing a scope's calibration."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from prereglib.errors import InputError
from prereglib.geometry.camera import Camera, Rig
from prereglib.io import limits
from prereglib.io.atomic import write_text
from prereglib.io.calibration_formats import Fields, read_fields, shaped
from prereglib.io.packing import Size

BASELINE_RANGE_MM = (1.0, 200.0)
CENTRE_TOLERANCE = 0.12
"""How far from the middle, as a share of each side, a principal point may lie in a picture of unstated size."""


@dataclass(frozen=True)
class StoredCalibration:
    """A calibration as its files have it. Some formats leave out the picture's size."""

    source: str
    eyes: Rig
    size: Size | None

    def suits(self, size: tuple[float, float]) -> bool:
        """Whether it is for pictures of this size or, where it does not say, may well be."""
        if self.size:
            return self.size == size
        return all(np.abs(eye.matrix[:2, 2] / size - 0.5).max() < CENTRE_TOLERANCE for eye in self.eyes.values())

    def rig(self, size: Size | None = None) -> Rig:
        size = self.size or size
        if size is None:
            raise InputError(f"{self.source} does not store the picture's size; set calibration_size under [camera]")
        for eye in self.eyes.values():
            (fx, _, cx), (_, fy, cy), _ = eye.matrix
            if not (0 < cx < size[0] and 0 < cy < size[1]):
                raise InputError(
                    f"{self.source}: the principal point ({cx:.1f}, {cy:.1f}) lies outside its "
                    f"{size[0]}×{size[1]} picture; the calibration is for another size"
                )
            if not 0.1 < max(fx, fy) / max(size) < 20 or max(fx, fy) > 5 * min(fx, fy):
                raise InputError(
                    f"{self.source}: the focal length ({fx:.4g}, {fy:.4g}) is implausible for a "
                    f"{size[0]}×{size[1]} picture; give it in pixels"
                )
            if eye.max_radius * max(fx, fy) < 0.15 * min(size):
                raise InputError(
                    f"{self.source}: the distortion folds back {eye.max_radius * max(fx, fy):.0f} px from the centre; "
                    "check the order k1, k2, p1, p2, k3, or calibrate again"
                )
        return {name: replace(eye, width=size[0], height=size[1]) for name, eye in self.eyes.items()}


def read_calibration(
    path: str | Path | Sequence[str | Path],
    right: str | Path | None = None,
    size: Size | None = None,
    baseline_mm: float | None = None,
) -> Rig:
    """The scope's eyes, from any format in docs/case-file.md.

    `right` is the second file of a pair. `size` serves formats that store none. `baseline_mm` rescales `T`.
    """
    paths = [path] if isinstance(path, str | Path) else list(path)
    return load_calibration([*paths, right] if right else paths, baseline_mm).rig(size)


def load_calibration(paths: Sequence[str | Path], baseline_mm: float | None = None) -> StoredCalibration:
    source = " and ".join(map(str, paths))
    fields = read_fields([Path(path) for path in paths])
    if "M1" not in fields:
        raise InputError(f"{source} holds no camera matrix (M1 or camera_matrix); is it a calibration?")
    eyes = {"left": _eye(source, fields, "1", np.eye(4))}
    if "M2" in fields or "T" in fields:
        eyes["right"] = _eye(source, fields, "2", _left_to_right(source, fields, baseline_mm))
    return StoredCalibration(source, eyes, _size(source, fields))


def write_calibration(path: str | Path, rig: Rig) -> None:
    """Write OpenCV's FileStorage format: XML for a name that ends in .xml, otherwise YAML."""
    storage = cv2.FileStorage(
        ".xml" if Path(path).suffix.lower() == ".xml" else ".yaml", cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY
    )
    storage.write("image_width", int(rig["left"].width))
    storage.write("image_height", int(rig["left"].height))
    for number, eye in enumerate(rig.values(), 1):
        storage.write(f"M{number}", np.array(eye.matrix, float))
        storage.write(f"D{number}", np.array(eye.distortion, float).reshape(1, -1))
    if "right" in rig:
        storage.write("R", np.array(rig["right"].left_to_eye[:3, :3], float))
        storage.write("T", np.array(rig["right"].left_to_eye[:3, 3:], float))
    write_text(path, storage.releaseAndGetString())


def rigid_pose(source: str, matrix: np.ndarray) -> np.ndarray:
    """The exact pose nearest to a matrix (4, 4) that was saved with few digits."""
    if tuple(matrix[3]) != (0, 0, 0, 1):
        raise InputError(f"{source} should have the last row 0 0 0 1; is it transposed?")
    left, scales, right = np.linalg.svd(matrix[:3, :3])
    if np.abs(scales - 1).max() > 0.02 or np.linalg.det(left @ right) < 0:
        raise InputError(f"{source} is not a rotation: it mirrors, or scales by {scales[2]:.3g} to {scales[0]:.3g}")
    pose = matrix.astype(float)
    if np.abs(scales - 1).max() > 1e-12:  # An exact one stays as it is, so that saving a case changes no result.
        pose[:3, :3] = left @ right
    return pose


def _size(source: str, fields: Fields) -> Size | None:
    if "image_width" not in fields and "image_height" not in fields:
        return None
    width, height = (shaped(source, key, fields.get(key, np.empty(0)), 1)[0] for key in ("image_width", "image_height"))
    if not all(side.is_integer() and 16 <= side <= limits.PICTURE_SIDE_PX for side in (width, height)):
        raise InputError(f"{source}: the size {width:g}×{height:g} is not 16 to {limits.PICTURE_SIDE_PX} px a side")
    return int(width), int(height)


def _eye(source: str, fields: Fields, number: str, left_to_eye: np.ndarray) -> Camera:
    if missing := [name + number for name in "MD" if name + number not in fields]:
        raise InputError(f"{source}: {missing[0]} is missing")
    matrix, distortion = shaped(source, f"M{number}", fields[f"M{number}"], 3, 3).copy(), fields[f"D{number}"]
    if not matrix[:2, 2].any():  # MATLAB stores the transpose, and counts pixels from 1.
        raise InputError(f"{source}: M{number} has no principal point in its last column; is it transposed?")
    (fx, skew, cx), (below, fy, _), last_row = matrix
    if below or tuple(last_row) != (0, 0, 1) or min(fx, fy) <= 0:
        raise InputError(f"{source}: M{number} is not a camera matrix of the form [fx 0 cx; 0 fy cy; 0 0 1]")
    if cx < 2:
        raise InputError(f"{source}: M{number} has cx = {cx:.3g}; give it in pixels, not as a share of the picture")
    if abs(skew) > 1e-3 * fx:
        raise InputError(f"{source}: M{number} has a skew of {skew:.3g} px; calibrate without skew")
    if len(distortion) not in (4, 5, 8, 12, 14):
        raise InputError(f"{source}: D{number} has {len(distortion)} numbers; OpenCV's lens model has 4, 5 or 8")
    if distortion[8:].any():
        raise InputError(f"{source}: D{number} has thin-prism or tilt terms; calibrate without them")
    matrix[0, 1] = 0
    return Camera(0, 0, matrix, np.pad(distortion[:8], (0, max(5 - len(distortion), 0))), left_to_eye)


def _left_to_right(source: str, fields: Fields, baseline_mm: float | None) -> np.ndarray:
    if missing := [name for name in "RT" if name not in fields]:
        raise InputError(
            f"{source}: {missing[0]} is missing; if another file holds it, list both: "
            'calibration = ["intrinsics.yml", "extrinsics.yml"]'
        )
    translation, rotation = shaped(source, "T", fields["T"], 3), fields["R"]
    rotation = cv2.Rodrigues(rotation)[0] if rotation.size == 3 else shaped(source, "R", rotation, 3, 3)
    if baseline_mm and np.linalg.norm(translation):
        translation = translation * baseline_mm / np.linalg.norm(translation)
    length, (shortest, longest) = np.linalg.norm(translation), BASELINE_RANGE_MM
    if not shortest <= length <= longest:
        metres = f" ({1000 * length:.6g} if T is in metres)" if shortest <= 1000 * length <= longest else ""
        raise InputError(
            f"{source}: the baseline is {length:.3g} mm, and a stereo scope's is about 4; "
            f"set baseline_mm under [camera] to the true distance between the eyes{metres}"
        )
    return rigid_pose(f"{source}: R", np.vstack([np.column_stack([rotation, translation]), [0, 0, 0, 1]]))
