"""The choices that a user has about tracking: the case file's `[tracking]`."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class TrackingSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    preset: Literal["default", "paper"] = "default"
    """`paper` is Nosrati's method as published: regions and a motion prior, with no texture, depth or recovery."""
    rigid: bool = False
    """Keep the first frame's shape, and follow the pose alone."""
    motion_prior: bool = True
    """Predict each frame by a constant-velocity Kalman filter, and by the robot's camera poses if there are any."""
    smooth: bool = False
    """After tracking a recording, smooth each frame's result with earlier and later frames."""
    seed: int = Field(default=0, ge=0, lt=2**32)
