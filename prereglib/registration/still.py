"""What a registration starts from: marks on the CT, and annotated pictures."""

from dataclasses import dataclass, field

import numpy as np

from prereglib.registration.annotation import Annotation


@dataclass(frozen=True, eq=False)
class OrganMarks:
    """What the user marked on one organ in the CT: LPS, in millimetres."""

    landmarks: dict[str, np.ndarray] = field(default_factory=dict)
    """Each landmark's position (3,), by name."""
    curves: list[tuple[str, np.ndarray]] = field(default_factory=list)
    """Each curve's label, such as `ridge`, and its points (N, 3) in order. Curves may share a label."""


@dataclass(frozen=True, eq=False)
class Still:
    """One moment as seen by each eye."""

    frame: int
    """A video frame, or a position among the stills."""
    images: dict[str, np.ndarray]
    """(H, W, 3) uint8 RGB pictures by eye. An eye without a picture is left out."""
    annotations: tuple[Annotation, ...]
    """This frame's annotations. Those of other organs are ignored."""
    start: np.ndarray | None = None
    """(4, 4): a `ct_to_camera` that the user set for this still."""
