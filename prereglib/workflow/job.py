"""All that registering and tracking start from, in memory. Needs no compiled code."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from prereglib.catalog.anatomy import Anatomy
from prereglib.fitting.fit import OrganFit
from prereglib.geometry.camera import Rig
from prereglib.registration.annotation import Annotation
from prereglib.registration.settings import RegistrationSettings
from prereglib.registration.still import OrganMarks
from prereglib.tracking.settings import TrackingSettings

if TYPE_CHECKING:
    from prereglib.io.camera_poses import CameraPoses
    from prereglib.io.recording import Recording
    from prereglib.registration.nrivr.estimator import PoseNetwork


@dataclass(frozen=True, eq=False)
class Job:
    """A case with its files read. Change one with `dataclasses.replace`; use it in `with` to close its recording."""

    anatomy: Anatomy
    rig: Rig = field(default_factory=dict)
    recording: "Recording | None" = None
    """Without one, the annotations are registered on blank pictures."""
    annotations: Sequence[Annotation] = ()
    registration: RegistrationSettings = field(default_factory=RegistrationSettings)
    tracking: TrackingSettings = field(default_factory=TrackingSettings)
    valid: dict[str, np.ndarray] | None = None
    """(H, W) bool by eye: the pixels that show the scene. By default they are found from the recording."""
    camera_poses: "CameraPoses | None" = None
    starts: Mapping[int, Mapping[str, OrganFit]] = field(default_factory=dict)
    """By frame and organ: where registration begins, or the fit itself if the frame has no marks for that organ."""
    network: "Mapping[str, PoseNetwork] | None" = None
    """A trained LCENN by organ."""
    prepare_s: float = 0.0
    """The time that building or loading the anatomy and the networks took."""
    provenance: Mapping[str, Any] = field(default_factory=dict)
    """Further settings to record in the result, as JSON values."""
    decoded: Mapping[tuple[int, str], np.ndarray] = field(default_factory=dict)
    """By frame and eye: pictures of the recording that need not be decoded again."""

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *error: object) -> None:
        if self.recording is not None:
            self.recording.close()

    @property
    def is_video(self) -> bool:
        return self.recording is not None and self.recording.is_video

    @property
    def frame_count(self) -> int:
        if self.recording is not None:
            return len(self.recording)
        return max([-1, *(annotation.frame for annotation in self.annotations), *self.starts]) + 1

    @property
    def marked_frames(self) -> list[int]:
        """The frames that can be registered, in order. Colour patches alone do not count."""
        frames = {annotation.frame for annotation in self.annotations} | set(self.starts)
        return sorted(frame for frame in frames if self.marked_organs(frame))

    def marked_organs(self, frame: int) -> list[str]:
        placed = self.starts.get(frame, {})
        return [organ for organ in self.anatomy.organs if organ in placed or self.has_marks(frame, organ)]

    def has_marks(self, frame: int, organ: str) -> bool:
        """Whether the frame has a click, a mask or a line of the organ."""
        drawn = any(a.organ == organ and (a.mask is not None or a.lines) for a in self.annotations_of(frame))
        return drawn or bool(self.clicked(frame, organ))

    def clicked(self, frame: int, organ: str) -> set[str]:
        """The organ's landmarks that are clicked in the frame."""
        return {name for a in self.annotations_of(frame) for name in a.clicks_px} & set(self.marks(organ).landmarks)

    def annotations_of(self, frame: int) -> tuple[Annotation, ...]:
        return tuple(annotation for annotation in self.annotations if annotation.frame == frame)

    def marks(self, organ: str) -> OrganMarks:
        return OrganMarks(
            {name: point.position_mm for name, point in self.anatomy.landmarks.items() if point.organ == organ},
            [(curve.label, curve.points_mm) for curve in self.anatomy.curves if curve.organ == organ],
        )

    def images(self, frame: int) -> dict[str, np.ndarray]:
        return self.recording.frame(frame) if self.recording is not None and self.recording.has_pictures else {}

    def picture(self, frame: int, eye: str) -> np.ndarray:
        """One eye of a frame, which costs half as much as both if each has a file of its own."""
        assert self.recording is not None
        return self.decoded[frame, eye] if (frame, eye) in self.decoded else self.recording.picture(frame, eye)
