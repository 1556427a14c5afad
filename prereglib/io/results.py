"""The result of a run. Needs no compiled code, so that a panel can hold and draw it."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import cv2
import numpy as np

from prereglib.catalog.anatomy import Anatomy
from prereglib.catalog.deformation import TissuePoints
from prereglib.errors import InputError
from prereglib.fitting.fit import OrganFit
from prereglib.geometry.camera import Rig
from prereglib.geometry.mesh import Mesh
from prereglib.geometry.pose import transform
from prereglib.geometry.silhouette import silhouette
from prereglib.io.frame_table import FrameResult, FrameTable, Target
from prereglib.registration.result import LandmarkResidual, LineResidual, Rival

if TYPE_CHECKING:
    from prereglib.io.frames import Recording

__all__ = ["FrameResult", "FrameTable", "Result", "Target", "fingerprint"]

_SAME_PICTURE_LEVELS = 4


def fingerprint(picture: np.ndarray) -> list[int]:
    """A picture's mean brightness in 6 × 4 cells: too little to show anything, and unchanged by re-encoding."""
    cells = cv2.resize(picture[::4, ::4], (6, 4), interpolation=cv2.INTER_AREA)
    return [round(level) for level in cells.mean(axis=2).ravel().tolist()]


@dataclass(eq=False, repr=False)
class Result:
    """Where the anatomy lies in each frame. It holds no pictures, and names none of its inputs."""

    anatomy: Anatomy
    """The organ models that the fits' weights refer to, with their landmarks, curves and targets."""
    rig: Rig
    kind: Literal["anatomy", "stills", "video"]
    frame_count: int
    """The frames or stills of the recording, whether or not each has a result."""
    valid: dict[str, np.ndarray] = field(default_factory=dict)
    """(H, W) bool by eye: the pixels that show the scene."""
    landmarks: list[LandmarkResidual] = field(default_factory=list)
    lines: list[LineResidual] = field(default_factory=list)
    rivals: dict[str, list[Rival]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    timing: dict[str, float | None] = field(default_factory=dict)
    tool_colours: np.ndarray | None = None
    """(N, N, N) bool over red, green and blue: the colours of the tools that the user marked."""
    fingerprints: dict[int, list[int]] = field(default_factory=dict)
    """For each marked frame, its `fingerprint`, by which another recording is told from the right one."""
    frames: FrameTable = field(init=False)

    def __post_init__(self) -> None:
        self.frames = FrameTable(self.anatomy)
        self._tissue: dict[str, TissuePoints] = {}

    def __repr__(self) -> str:
        return f"<Result of {self.kind}: {', '.join(self.structures)}; {len(self.frames)} of {self.frame_count} frames>"

    @property
    def structures(self) -> list[str]:
        """The names of the organs and of all that moves with them."""
        return [name for model in self.anatomy.organs.values() for name in model.meshes]

    @property
    def margin_mm(self) -> float:
        """The resection margin that the case asked to have drawn."""
        return self.settings.get("output", {}).get("margin_mm", 0.0)

    @property
    def corrections(self) -> list[int]:
        """A video's marked frames after the first. The track may step at each."""
        records = self.frames.records
        return records["frame"][records["marked"] > 0].tolist()[1:] if self.kind == "video" else []

    def organ_of(self, structure: str) -> str:
        for organ, model in self.anatomy.organs.items():
            if structure in model.meshes:
                return organ
        raise InputError(f"the result has no structure {structure!r}; it has {', '.join(self.structures)}")

    def fit(self, frame: int, organ: str | None = None) -> OrganFit:
        """An organ's pose, weights and status in a frame. The organ need not be named if it is the only one."""
        self.check_frame(frame)
        return self.frames[frame].fits[self._organ(organ)]

    def locate(self, points_mm: np.ndarray, frame: int, organ: str | None = None) -> np.ndarray:
        """Where CT points (N, 3) of an organ lie in the left camera's frame. NaN if the organ is lost."""
        fit, modes = self.fit(frame, organ), self.anatomy.organs[self._organ(organ)].modes
        found_mm = fit.locate(modes.embed(np.asarray(points_mm, float).reshape(-1, 3)))
        return np.full_like(found_mm, np.nan) if fit.status == "lost" else found_mm

    def mesh(self, name: str, frame: int, space: Literal["camera", "ct"] = "camera") -> Mesh:
        """A structure as deformed in a frame: in the left camera's frame, or in the CT's (LPS) without the pose."""
        organ = self.organ_of(name)
        model, fit = self.anatomy.organs[organ], self.fit(frame, organ)
        if fit.status == "lost":
            raise InputError(f"{organ} is lost in frame {frame}")
        if name not in self._tissue:
            self._tissue[name] = model.modes.embed(model.meshes[name].vertices_mm)
        tissue = self._tissue[name]
        return Mesh({"camera": fit.locate(tissue), "ct": tissue.at(fit.weights)}[space], model.meshes[name].faces)

    def mask(self, name: str, frame: int, eye: str = "left") -> np.ndarray:
        """(H, W) bool: a structure's whole silhouette in the frame as recorded. Empty if its organ is lost."""
        organ, camera = self.organ_of(name), self.rig[eye]
        if self.fit(frame, organ).status == "lost":
            return np.zeros((camera.height, camera.width), bool)
        vertices_mm = transform(camera.left_to_eye, self.mesh(name, frame).vertices_mm)
        return silhouette(self.anatomy.organs[organ].meshes[name], vertices_mm, camera)

    def check_frame(self, frame: int) -> None:
        if frame in self.frames:
            return
        if not self.frames:
            raise InputError(f"frame {frame} has no result; no frame has been registered")
        first, last = min(self.frames), max(self.frames)
        some = "" if len(self.frames) == last - first + 1 else f"{len(self.frames)} of the "
        held = f"{some}frames {first}-{last}" if last > first else f"only frame {first}"
        raise InputError(f"frame {frame} has no result; the result holds {held}")

    def check_recording(self, recording: "Recording") -> None:
        """Refuse a recording that this result did not come from, since an overlay on it would mislead."""
        left, (width, height) = self.rig["left"], recording.size
        if (len(recording), width, height) != (self.frame_count, left.width, left.height):
            raise InputError(
                f"the recording has {len(recording)} frames of {width}×{height}, and the result came from "
                f"{self.frame_count} of {left.width}×{left.height}; give the case that was run"
            )
        # A video's other marked frames would each cost a seek, but stills can be swapped one by one.
        frames = list(self.fingerprints)[:1] if recording.is_video else self.fingerprints
        for frame in frames if recording.has_pictures else ():
            levels = fingerprint(recording.frame(frame)["left"])
            if np.abs(np.subtract(levels, self.fingerprints[frame])).mean() > _SAME_PICTURE_LEVELS:
                raise InputError(f"frame {frame} is not the picture that was registered; give the case that was run")

    def _organ(self, name: str | None) -> str:
        if name is None and len(self.anatomy.organs) > 1:
            raise InputError(f"say which organ is meant: {', '.join(self.anatomy.organs)}")
        return next(iter(self.anatomy.organs)) if name is None else self.organ_of(name)
