"""What a phantom shows."""

from dataclasses import dataclass
from typing import Literal, get_args

from prereglib.errors import InputError

Scene = Literal["kidney", "occluded", "away", "two-organs", "liver"]
Evidence = Literal["landmarks", "mask", "curves"]

FRAME_RATE_HZ = 30


@dataclass(frozen=True)
class PhantomSettings:
    scene: Scene = "kidney"
    seed: int = 0
    """Picks the patient, the deformation, the motion, the lens and the user's errors."""
    frames: int | None = None
    """By default 90 for a clip, and one still of the liver. A shorter clip is the start of a longer one."""
    width: int = 800
    height: int = 640
    stereo: bool = True
    deformation_mm: float | None = None
    """RMS over the surface: by default 2 for a kidney and 4 for a liver. At 0 the organs are wholly rigid."""
    click_error_px: float = 1.0
    """The standard deviation of clicks and traced lines, along each axis."""
    evidence: tuple[Evidence, ...] = ("landmarks", "mask")
    """What the user has marked on stills."""

    def __post_init__(self) -> None:
        if self.scene not in get_args(Scene):
            raise InputError(f"The phantom has no scene {self.scene!r}. Choose from {', '.join(get_args(Scene))}.")
        if not self.evidence or set(self.evidence) - set(get_args(Evidence)):
            raise InputError(f"The evidence {self.evidence!r} must be one or more of {', '.join(get_args(Evidence))}.")
        if not all(160 <= size <= 4096 and size % 2 == 0 for size in (self.width, self.height)):
            raise InputError(f"The phantom is {self.width}×{self.height}. Give even sizes from 160 to 4096.")
        if self.frame_count < 1 or self.seed < 0:
            raise InputError("The phantom needs at least one frame, and a seed that is not negative.")

    @property
    def stills(self) -> bool:
        return self.scene == "liver"

    @property
    def frame_count(self) -> int:
        return self.frames if self.frames is not None else 1 if self.stills else 90
