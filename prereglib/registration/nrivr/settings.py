"""The choices in training LCENN."""

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat

from prereglib.registration.settings import HalfRange


class TrainingSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    steps: int = Field(default=16_000, ge=1, le=100_000_000)
    """Batches of 16 contours."""
    view_range_deg: tuple[HalfRange, HalfRange, HalfRange] = (45.0, 45.0, 45.0)
    """How far the view may turn from the frontal one about the picture's x, y and z."""
    view_step_deg: float = Field(default=3.0, ge=1, le=45)
    clearance: tuple[PositiveFloat, PositiveFloat] = (0.6, 2.4)
    """The least and greatest depth of the organ's nearest point, in organ sizes: about 40 to 170 mm for a liver."""
    contours: int = Field(default=4800, ge=500, le=1_000_000)
    """The prior set's size for one patient. Several patients share it, but each has at least 500."""
    seed: int = Field(default=0, ge=0)
