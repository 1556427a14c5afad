"""The calls on marks of every kind, and on colour patches."""

from prereglib.errors import InputError
from prereglib.io.annotations import read_entry
from prereglib.io.case import AnnotationEntry
from prereglib.io.labels import Names
from prereglib.registration.annotation import Patch
from prereglib.scene import (
    anatomy,
    annotations,
    display,
    frames,
    inputs,
    marks,
    observers,
    placement,
    settings,
    source,
    state,
    videos,
    watching,
)
from prereglib.scene.logic.calls import File, absolute, needs
from prereglib.scene.logic.camera import CameraLogic
from prereglib.scene.state import Node


class MarkLogic(CameraLogic):
    @needs(source.required)
    def marks(
        self, kind: str, label: str = "", eye: str | None = None, organ: str | None = None, new: bool = False
    ) -> Node:
        """The node that holds one kind of mark on the frame shown. `new` starts another line or outline."""
        labels = {"line": anatomy.line_labels, "patches": anatomy.patch_labels}.get(kind, lambda: [""])()
        if label not in labels:
            raise InputError(f"The label {label!r} is not one for {kind} marks: {', '.join(map(repr, labels))}.")
        owner = anatomy.organ_name(organ) if kind in marks.ORGANS_KINDS else ""
        with state.changing(), observers.quietly():
            node = marks.get(self.frame(), marks.checked_eye(eye), kind, label, owner, new)
            watching.highlight()
        watching.observe_nodes()
        return node

    @needs(anatomy.required_file, videos.require_files)
    def loadMarks(self, shapes: File, eye: str | None = None, organ: str | None = None) -> None:
        """Add the clicks, lines, outlines and patches of a LabelMe file to the frame shown."""
        given = {"frame": self.frame(), "eye": marks.checked_eye(eye), "organ": organ, "shapes": absolute(shapes)}
        names = Names.of(anatomy.anatomy())
        annotation = read_entry(settings.checked(AnnotationEntry, given, "Marks"), frames.recording(), names, "Marks")
        with watching.editing():
            annotations.add(annotation)

    def patchLabels(self) -> list[str]:
        return anatomy.patch_labels()

    def addPatch(
        self, label: str, left: float, top: float, right: float, bottom: float, eye: str | None = None
    ) -> None:
        """A colour sample on the frame shown: columns `left` to `right - 1` and rows `top` to `bottom - 1`."""
        width, height = source.required().size
        patch = Patch(label, round(left), round(top), round(right), round(bottom))
        if not (0 <= patch.left < patch.right <= width and 0 <= patch.top < patch.bottom <= height):
            raise InputError(
                f"The patch ({left}, {top}, {right}, {bottom}) is not a box in the {width}×{height} picture."
            )
        with state.changing(), observers.quietly():
            marks.history.append(self.marks("patches", label, eye))
            marks.add_patch(self.frame(), marks.checked_eye(eye), patch)
            display.draw()

    def undoMark(self) -> None:
        """Take away the last point placed on the frame shown."""
        with state.changing():
            marks.undo(self.frame())

    def clearMarks(self) -> None:
        """Remove every mark and placement on the frame shown."""
        with watching.editing():
            for organ in placement.starts().get(self.frame(), {}):
                placement.place(self.frame(), organ, None)
            settings.change(landmark="")
            state.remove(*(node for mark, node in marks.find(frame=self.frame()) if mark.kind != "valid"))

    def markedFrames(self) -> list[int]:
        """The frames that can be registered: those with landmarks, an outline, lines or a placement."""
        return inputs.marked_frames()
