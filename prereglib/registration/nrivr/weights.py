"""A trained LCENN as plain data, which needs no torch."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from prereglib.registration.nrivr.settings import TrainingSettings

VERSION = 1
"""Of the architecture and of the meaning of its inputs and outputs."""


class _Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Loss(_Record):
    step: int
    training: float
    validation: float


class PoseError(_Record):
    """Mean absolute errors over the three axes, as in the paper's Table 1."""

    translation_mm: float = Field(ge=0)
    rotation_deg: float = Field(ge=0)


class TrainingRecord(_Record):
    """What a network assumes and how it was made. It names no patient."""

    version: int = VERSION
    camera: Literal["any calibration; undistorted rays, OpenCV axes, LPS anatomy"] = (
        "any calibration; undistorted rays, OpenCV axes, LPS anatomy"
    )
    settings: TrainingSettings
    """Holds the range of views and distances that the network knows."""
    patients: tuple[int, int, int]
    """How many were used for training, validation and testing."""
    extents_mm: tuple[float, float, float, float, float, float] | None
    """How far the one patient's organ reaches from its centre along each axis, either way. None across patients."""
    step: int = Field(default=0, ge=0)
    losses: list[Loss] = []
    whole: PoseError | None = None
    """On unseen views of whole, undeformed outlines; across patients, those of the test patients."""
    spoilt: PoseError | None = None
    """The same on cut, occluded and noisy outlines, half of them deformed."""

    def summary(self) -> str:
        """The errors of a finished network, for the user."""
        training, _, test = self.patients
        source = "unseen views" if self.extents_mm else f"{test} patients outside the {training} trained on"
        errors = [
            f"{error.translation_mm:.2f} mm and {error.rotation_deg:.2f}° for {kind} outlines"
            for kind, error in (("whole", self.whole), ("cut, occluded and deformed", self.spoilt))
            if error
        ]
        return f"Mean error for each axis on simulated contours of {source}: {'; '.join(errors)}."


@dataclass(frozen=True, eq=False)
class NetworkWeights:
    arrays: dict[str, np.ndarray]
    """The parameters. An unfinished training adds Adam's state."""
    record: TrainingRecord

    @property
    def finished(self) -> bool:
        return self.record.spoilt is not None
