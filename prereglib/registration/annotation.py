"""What the user marked on one picture."""

from dataclasses import dataclass, field

import numpy as np

BACKGROUND = "background"
TOOL = "tool"
SILHOUETTE = "silhouette"
FEWEST_CLICKS = 4
"""So many landmarks fix a pose by themselves."""


@dataclass(frozen=True)
class Patch:
    """A colour sample: the pixels in columns `left` to `right - 1` and rows `top` to `bottom - 1`."""

    label: str
    """A structure's name, `background` or `tool`."""
    left: int
    top: int
    right: int
    bottom: int


@dataclass(frozen=True, eq=False)
class Line:
    """A traced stretch of the silhouette or of a named curve such as the ridge."""

    label: str
    points_px: np.ndarray
    """(N, 2), in order."""


@dataclass(frozen=True, eq=False)
class Annotation:
    frame: int
    """A video frame, or a position among the stills."""
    eye: str
    organ: str | None = None
    """Whose mask and lines these are. Set whenever there is either."""
    clicks_px: dict[str, np.ndarray] = field(default_factory=dict)
    """Each clicked landmark's pixel (2,), by name."""
    mask: np.ndarray | None = None
    """(H, W) bool: the organ's visible part."""
    lines: tuple[Line, ...] = ()
    patches: tuple[Patch, ...] = ()
