"""The calls on pictures, the camera and marks, which ContourRegistration and PreopIntraopSeg both offer."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from prereglib.errors import InputError
from prereglib.io.calibration import StoredCalibration, load_calibration, write_calibration
from prereglib.io.camera_poses import read_pose_log
from prereglib.io.case import VideoSection
from prereglib.io.recording import fit_rig, open_stills
from prereglib.io.video import picture_files
from prereglib.scene import (
    anatomy,
    camera,
    coordinates,
    inputs,
    marks,
    observers,
    pictures,
    placement,
    source,
    state,
    tables,
    watching,
)
from prereglib.scene.jobs import Task, runner
from prereglib.scene.logic import Logic, absolute, idle
from prereglib.scene.state import Node

if TYPE_CHECKING:
    from prereglib.calibration.result import Calibration

File = str | Path
_PACKING = {"videoLayout": "layout", "swapEyes": "swap_eyes"}
_OPENING = ("openVideo", "openPictures", "useVolumes", "useSequences", "useLiveVolumes", "relocateVideo")
_SOURCES = {"video": "Video", "stills": "Stills", "sequence": "Sequence", "live": "Live"}


def _calibrated() -> None:
    if camera.rig.get() is None:
        raise InputError("Load a calibration, or calibrate from a board.")


def _live() -> None:
    if source.required().kind != "live":
        raise InputError("Choose a live volume.")
    source.live_volumes()


class PictureLogic(Logic):
    needs = (
        Logic.needs
        | dict.fromkeys((*_OPENING, "loadCalibration", "calibrate", "loadCameraPoses"), (idle,))
        | {
            "grabLiveFrame": (idle, _live),
            "saveCalibration": (_calibrated,),
            "fitCalibration": (idle, _calibrated, source.require_files),
            "editValidRegion": (source.require_files,),
            "marks": (source.required,),
        }
    )

    def setValue(self, name: str, value: object) -> None:
        footage = source.footage()
        if name in _PACKING and footage and footage.kind == "video" and not self.missingVideos():
            if value != state.value(name):
                self._require("openVideo")
                self._changed(source.use_video, footage.paths, {**footage.options, _PACKING[name]: value})
        else:
            super().setValue(name, value)

    def openVideo(
        self,
        left: File,
        right: File | None = None,
        layout: str | None = None,
        swapEyes: bool | None = None,
        fps: float | None = None,
        rightOffsetFrames: int = 0,
        ignoreRotation: bool = False,
    ) -> None:
        """One or two files or folders of pictures. The options are those of a case's `[video]`."""
        self._require("openVideo")
        given = {"left": absolute(left), "right": absolute(right) if right else None, "layout": layout or "single"}
        options = {"swap_eyes": bool(swapEyes), "fps": fps, "right_offset_frames": rightOffsetFrames}
        video = state.checked(VideoSection, given | options | {"ignore_rotation": ignoreRotation}, "Video")
        self._changed(source.use_section, video)

    def openPictures(
        self,
        left: File | Sequence[File],
        right: File | Sequence[File] | None = None,
        layout: str = "single",
        swapEyes: bool = False,
    ) -> None:
        """Stills of one moment: a file, a list of files or a folder for each eye. They are saved with the scene."""
        self._require("openPictures")
        with open_stills(_files(left), _files(right), layout=layout, swap_eyes=swapEyes) as stills:
            self._changed(source.use_stills, [stills.frame(index) for index in range(len(stills))])

    def useVolumes(self, left: Node | Sequence[Node], right: Node | Sequence[Node] | None = None) -> None:
        """Stills that are in the scene already."""
        self._require("useVolumes")
        listed = {eye: each if isinstance(each, Sequence) else [each] for eye, each in _by_eye(left, right).items()}
        self._changed(source.use_volumes, listed)

    def useSequences(self, left: Node, right: Node | None = None) -> None:
        """A sequence of pictures for each eye, as a video."""
        self._require("useSequences")
        self._changed(source.use_sequences, _by_eye(left, right))

    def useLiveVolumes(self, left: Node, right: Node | None = None) -> None:
        """Volumes that something else keeps up to date, as OpenIGTLink does. Their present frame is grabbed."""
        self._require("useLiveVolumes")
        self._changed(source.use_live, _by_eye(left, right))

    def grabLiveFrame(self) -> None:
        """Freeze the newest live frame, to be marked in place of the last."""
        self._require("grabLiveFrame")
        self._changed(source.use_live, source.live_volumes())

    def source(self) -> str:
        """`video`, `stills`, `sequence`, `live`, or empty."""
        return footage.kind if (footage := source.footage()) else ""

    def describeSource(self) -> str:
        if (footage := source.footage()) is None:
            return ""
        parts = [f"{footage.size[0]}×{footage.size[1]}", "stereo" if len(footage.eyes) > 1 else "one eye"]
        if footage.kind == "stills":
            parts.insert(0, f"{footage.count} picture{'s' * (footage.count > 1)}")
        elif footage.kind != "live":
            parts.insert(0, f"{footage.count} frames at {footage.fps:.4g} a second")
        return (
            f"{' and '.join(Path(path).name for path in footage.paths) or _SOURCES[footage.kind]}: {', '.join(parts)}."
        )

    def eyes(self) -> list[str]:
        return source.eyes()

    def videoPaths(self) -> list[str]:
        return list(footage.paths) if (footage := source.footage()) else []

    def missingVideos(self) -> list[str]:
        """Those of `videoPaths` that have moved or changed since the scene was saved."""
        return source.missing_paths()

    def relocateVideo(self, left: File, right: File | None = None) -> None:
        """Say where the scene's video now is. Marks and results are kept, so another video is refused."""
        self._require("relocateVideo")
        options = {key: state.value(name) for name, key in _PACKING.items()}
        self._changed(source.relocate_video, [path for path in (left, right) if path], options)

    def frameCount(self) -> int:
        return footage.count if (footage := source.footage()) else 0

    def framesPerSecond(self) -> float:
        return footage.fps if (footage := source.footage()) else 0.0

    def frame(self) -> int:
        return state.value("frame")

    def showFrame(self, frame: int) -> None:
        if not 0 <= frame < source.required().count:
            raise InputError(f"There is no frame {frame}. The frames are 0 to {self.frameCount() - 1}.")
        watching.show(int(frame))

    def loadCalibration(self, path: File, right: File | None = None) -> None:
        """Any format that a case takes. One that stores no picture size needs the pictures to be open."""
        self._require("loadCalibration")
        stored, footage = load_calibration([absolute(each) for each in (path, right) if each]), source.footage()
        size = (footage.size[0], footage.size[1]) if footage else None
        if stored.size is None and not (size and stored.suits(size)):
            raise InputError(
                f"{stored.source} does not store its picture's size. Open pictures of the size that was calibrated."
            )
        self._changed(source.use_rig, stored.rig(size))

    def calibrationFits(self) -> bool:
        """False only if there are both a calibration and pictures, and they differ in size."""
        return source.rig() is not None or source.footage() is None or camera.rig.get() is None

    def fitCalibration(self, crop: Sequence[int] | None = None) -> None:
        """Say that the pictures are the calibrated one scaled, or its `crop` (left, top, width, height) scaled."""
        self._require("fitCalibration")
        rig = camera.rig.get()
        assert rig is not None
        stored = StoredCalibration("The calibration", rig, (rig["left"].width, rig["left"].height))
        box = None if crop is None else (crop[0], crop[1], crop[2], crop[3])
        self._changed(source.use_rig, fit_rig(stored, replace(source.recording()), "the pictures", box, resized=True))

    def saveCalibration(self, path: File) -> None:
        self._require("saveCalibration")
        write_calibration(absolute(path), camera.rig.get() or {})

    def describeCalibration(self) -> str:
        if (rig := camera.rig.get()) is None:
            return ""
        left = rig["left"]
        eyes = f"baseline {sum(rig['right'].left_to_eye[:3, 3] ** 2) ** 0.5:.2f} mm" if "right" in rig else "one eye"
        return f"{left.width}×{left.height}, focal length {left.focal_px:.0f} px, {eyes}."

    def calibrate(
        self,
        left: File,
        columns: int,
        rows: int,
        squareMm: float,
        right: File | None = None,
        markerMm: float | None = None,
        layout: str | None = None,
        swapEyes: bool = False,
        wait: bool = True,
    ) -> Any:
        """From clips or folders of a checkerboard's inner corners, or with `markerMm` a ChArUco board's squares."""
        from prereglib.calibration.board import Board

        self._require("calibrate")
        arguments: dict[str, Any] = {"left": absolute(left), "right": right and absolute(right), "layout": layout}
        arguments |= {"board": Board(columns, rows, squareMm, markerMm), "swap_eyes": swapEyes}
        return runner.start("calibrate", Task("worker_tasks:calibrate", arguments, {"done": self._calibrated}), wait)

    def editValidRegion(self, eye: str | None = None) -> Node:
        """A segmentation of the pixels that show the scene, for Segment Editor. It starts as the automatic region."""
        self._require("editValidRegion")
        eye = eye or state.value("eye")
        with state.changing(), observers.quietly():
            edited = marks.find(kind="valid", eye=eye)
            node = marks.get(0, eye, "valid")
            if not edited:
                frames = [annotation.frame for annotation in marks.annotations()] or [self.frame()]
                recording = replace(source.recording(), reference_frame=min(frames))
                pictures.set_mask(node, recording.valid[eye])
            node.SetDisplayVisibility(True)
        watching.observe_nodes()
        return node

    def resetValidRegion(self) -> None:
        """Go back to the automatic region in both eyes."""
        self._changed(state.remove, *(node for _, node in marks.find(kind="valid")))

    def loadCameraPoses(
        self, path: File | None, offsetS: float = 0.0, handEye: File | None = None, unit: str | None = None
    ) -> None:
        """A robot's log as the motion prior, or with None no log. `offsetS` is the log's time at the first frame."""
        self._require("loadCameraPoses")
        poses = read_pose_log(absolute(path), offsetS, unit, absolute(handEye) if handEye else None) if path else None
        self._changed(camera.poses.set, poses)

    def describeCameraPoses(self) -> str:
        if (poses := camera.poses.get()) is None:
            return ""
        return f"{len(poses.times_s)} poses, from {poses.times_s[0]:.2f} to {poses.times_s[-1]:.2f} s of the video."

    def marks(
        self, kind: str, label: str = "", eye: str | None = None, organ: str | None = None, new: bool = False
    ) -> Node:
        """The node that holds one kind of mark on the frame shown. `new` starts another line or outline."""
        labels = {"line": inputs.line_labels, "patches": inputs.patch_labels}.get(kind, lambda: [""])()
        if label not in labels:
            raise InputError(f"The label {label!r} is not one for {kind} marks: {', '.join(map(repr, labels))}.")
        owner = anatomy.organ_name(organ) if kind in marks.ORGANS_KINDS else ""
        with state.changing(), observers.quietly():
            node = marks.get(self.frame(), eye or state.value("eye"), kind, label, owner, new)
            watching.highlight()
        watching.observe_nodes()
        return node

    def patchLabels(self) -> list[str]:
        return inputs.patch_labels()

    def undoMark(self) -> None:
        """Take away the last point placed on the frame shown."""
        here = [node for _, node in marks.find(frame=self.frame()) if node.IsA("vtkMRMLMarkupsNode")]
        while watching.history and watching.history[-1] in here and not coordinates.placed(watching.history[-1]):
            watching.history.pop()
        node = next(
            (each for each in reversed([*here, *watching.history]) if each in here and coordinates.placed(each)), None
        )
        if node is None:
            return
        if node in watching.history:
            del watching.history[len(watching.history) - 1 - watching.history[::-1].index(node)]
        last = coordinates.placed(node)[-1]
        with state.changing():
            if marks.mark_of(node).kind == "landmarks":
                state.set_value("landmark", node.GetNthControlPointLabel(last))
            node.RemoveNthControlPoint(last)

    def clearMarks(self) -> None:
        """Remove every mark and placement on the frame shown."""
        with state.changing():
            for organ in placement.starts().get(self.frame(), {}):
                placement.place(self.frame(), organ, None)
            state.set_value("landmark", "")
            self._changed(state.remove, *(node for m, node in marks.find(frame=self.frame()) if m.kind != "valid"))

    def markedFrames(self) -> list[int]:
        """The frames that can be registered: those with landmarks, an outline, lines or a placement."""
        return inputs.marked_frames()

    def _changed(self, change: Any, *arguments: object) -> None:
        with state.changing(), observers.quietly():
            change(*arguments)
            watching.refresh()

    def _calibrated(self, calibration: "Calibration") -> str:
        with state.changing():
            self._changed(source.use_rig, calibration.rig)
            header = ("Frame", *(f"{eye.capitalize()} error (px)" for eye in calibration.rig))
            rows = [(view.frame, *map(float, view.errors_px.values())) for view in calibration.views]
            tables.set_rows("calibrationTable", "Calibration errors", header, rows)
            coverage = state.output("calibrationCoverage", "vtkMRMLVectorVolumeNode", "Calibration coverage")
            pictures.set_picture(coverage, calibration.coverage_picture())
        return calibration.summary()


def _by_eye(left: Any, right: Any) -> dict[str, Any]:
    if left is None:
        raise InputError("Choose the left eye's node.")
    return {"left": left} | ({"right": right} if right else {})


def _files(given: File | Sequence[File] | None) -> list[Path]:
    if not given:
        return []
    if isinstance(given, str | Path):
        return picture_files(absolute(given)) if absolute(given).is_dir() else [absolute(given)]
    return [absolute(path) for path in given]
