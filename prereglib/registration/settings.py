"""The choices in a case file's `[registration]` table."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

HalfRange = Annotated[float, Field(ge=0, le=180)]


class RegistrationSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    preset: Literal["default", "paper"] = "default"
    """`paper` is NRIVR as published."""
    rigid: bool = False
    """Fit the pose alone."""
    view_range_deg: HalfRange | tuple[HalfRange, HalfRange, HalfRange] = 45.0
    """How far the view may turn from the frontal one: about every axis, or about the picture's x, y and z."""
    stereo: bool = True
    """Measure depth where a still has both eyes' pictures."""
    network: Path | None = None
    """A trained LCENN that proposes starting poses."""
    train_network: bool = False
    """Train an LCENN for this patient, as the preset `paper` does when no `network` is named."""
    seed: int = Field(default=0, ge=0)

    @property
    def half_ranges_deg(self) -> tuple[float, float, float]:
        """`view_range_deg` about the picture's x, y and z."""
        limit = self.view_range_deg
        return limit if isinstance(limit, tuple) else (limit, limit, limit)
