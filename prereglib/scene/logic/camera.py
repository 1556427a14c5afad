"""The calls on the camera: its calibration, its valid region and the robot's log of its poses."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from prereglib.geometry.camera import Rig
from prereglib.io.calibration import StoredCalibration, write_calibration
from prereglib.io.camera_poses import read_pose_log
from prereglib.io.case import CameraSection
from prereglib.io.recording import stored_calibration
from prereglib.io.rig_fit import check_unstated_size, fit_rig
from prereglib.scene import (
    annotations,
    camera,
    frames,
    inputs,
    marks,
    pictures,
    settings,
    source,
    state,
    tables,
    videos,
    watching,
)
from prereglib.scene.jobs import Task, runner
from prereglib.scene.logic.calls import File, absolute, idle, needs, optional
from prereglib.scene.logic.pictures import PictureLogic
from prereglib.scene.names import require_among
from prereglib.scene.state import Node

if TYPE_CHECKING:
    from prereglib.calibration.result import Calibration


class CameraLogic(PictureLogic):
    @needs(idle)
    def loadCalibration(
        self,
        path: File,
        right: File | None = None,
        calibrationSize: Sequence[int] | None = None,
        baselineMm: float | None = None,
    ) -> None:
        """Any format that a case takes. If it stores no picture size, give that or open the pictures first."""
        paths = [absolute(each) for each in (path, right) if each]
        given = {"calibration": paths, "calibration_size": calibrationSize, "baseline_mm": baselineMm}
        stored, footage = stored_calibration(settings.checked(CameraSection, given, "Camera")), source.footage()
        if stored.size is None and footage is not None:
            check_unstated_size(stored, footage.size, "the pictures")
        _use(stored.rig(footage.size if footage else None))

    @needs(idle, camera.required_rig)
    def useOneEye(self) -> None:
        """Drop the right eye from the calibration, as `one_eye` does in a case."""
        _use({"left": camera.required_rig()["left"]})

    def calibrationFits(self) -> bool:
        """False only if there are both a calibration and pictures, and they differ in size."""
        return source.rig() is not None or source.footage() is None or camera.rig.get() is None

    @needs(idle, camera.required_rig, videos.require_files)
    def fitCalibration(self, crop: Sequence[int] | None = None) -> None:
        """Say that the pictures are the calibrated one scaled, or its `crop` (left, top, width, height) scaled."""
        rig = camera.required_rig()
        stored = StoredCalibration("The calibration", rig, (rig["left"].width, rig["left"].height))
        box = None if crop is None else (crop[0], crop[1], crop[2], crop[3])
        _use(fit_rig(stored, frames.recording(), "the pictures", box, resized=True))

    @needs(camera.required_rig)
    def saveCalibration(self, path: File) -> None:
        write_calibration(absolute(path), camera.required_rig())

    def describeCalibration(self) -> str:
        if (rig := camera.rig.get()) is None:
            return ""
        left = rig["left"]
        eyes = f"baseline {np.linalg.norm(rig['right'].left_to_eye[:3, 3]):.2f} mm" if "right" in rig else "one eye"
        return f"{left.width}×{left.height}, focal length {left.focal_px:.0f} px, {eyes}."

    @needs(idle)
    def calibrate(
        self,
        left: File,
        columns: int,
        rows: int,
        squareMm: float,
        right: File | None = None,
        markerMm: float | None = None,
        dictionary: str | None = None,
        layout: str | None = None,
        swapEyes: bool = False,
        wait: bool = True,
    ) -> Any:
        """From clips or folders of a checkerboard's inner corners, or with `markerMm` a ChArUco board's squares."""
        from prereglib.calibration.board import Board

        board = Board(columns, rows, squareMm, markerMm, dictionary or Board.dictionary)
        arguments = {"left": absolute(left), "right": optional(right), "layout": layout, "swap_eyes": swapEyes}
        task = Task("preparing:calibrate", arguments | {"board": board}, {"done": _calibrated})
        return runner.start("calibrate", task, wait)

    @needs(videos.require_files)
    def editValidRegion(self, eye: str | None = None) -> Node:
        """A segmentation of the pixels that show the scene, for Segment Editor. It starts as the automatic region."""
        eye = marks.checked_eye(eye)
        if not marks.find(kind="valid", eye=eye):
            recording = replace(frames.recording(), reference_frame=inputs.reference_frame(annotations.read()))
            self.setValidRegion(recording.valid[eye], eye)
        node = marks.get(0, eye, "valid")
        node.SetDisplayVisibility(True)
        return node

    def setValidRegion(self, mask: np.ndarray | File, eye: str | None = None) -> None:
        """The pixels that show the scene: the non-zero ones of an (H, W) array or a picture file."""
        region = marks.checked_mask(mask)
        with watching.editing():
            pictures.set_mask(marks.get(0, marks.checked_eye(eye), "valid"), region)

    def resetValidRegion(self) -> None:
        """Go back to the automatic region in both eyes."""
        with watching.editing():
            state.remove(*(node for _, node in marks.find(kind="valid")))

    @needs(idle)
    def loadCameraPoses(
        self, path: File | None, offsetS: float = 0.0, handEye: File | None = None, unit: str | None = None
    ) -> None:
        """A robot's log as the motion prior, or with None no log. `offsetS` is the log's time at the first frame."""
        require_among(unit or "mm", "unit", ("mm", "cm", "m"))
        with watching.editing():
            camera.poses.set(read_pose_log(absolute(path), offsetS, unit, optional(handEye)) if path else None)

    def describeCameraPoses(self) -> str:
        if (poses := camera.poses.get()) is None:
            return ""
        return f"{len(poses.times_s)} poses, from {poses.times_s[0]:.2f} to {poses.times_s[-1]:.2f} s of the video."


def _use(rig: Rig) -> None:
    with watching.editing():
        state.remove(state.node("calibrationTable"), state.node("calibrationCoverage"))
        camera.rig.set(rig)
        videos.unpack_again()


def _calibrated(calibration: "Calibration") -> str:
    with state.changing():
        _use(calibration.rig)
        header = ("Frame", *(f"{eye.capitalize()} error (px)" for eye in calibration.rig))
        rows = [(view.frame, *map(float, view.errors_px.values())) for view in calibration.views]
        tables.set_rows("calibrationTable", "Calibration errors", header, rows)
        coverage = state.output("calibrationCoverage", "vtkMRMLVectorVolumeNode", "Calibration coverage")
        pictures.set_picture(coverage, calibration.coverage_picture())
    return calibration.summary()
