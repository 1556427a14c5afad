"""What a user may say about an organ's catalog: the case file's `[anatomy.catalog]`."""

from typing import Annotated, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field

Load = Literal[
    "pneumoperitoneum",
    "gravity",
    "breathing",
    "tool",
    "lift",
    "neighbours",
    "tumour",
    "bend",
    "flow",
    "swell",
    "stretch",
]
GENERIC_LOADS: tuple[Load, ...] = ("bend", "flow", "swell", "stretch")
"""These stand for whatever the simulated causes miss. They are no part of the published method."""
Side = Literal["left", "right"]
Radius = Annotated[float, Field(ge=2, le=100)]


class CatalogSettings(BaseModel):
    """Whatever is left as None follows from the preset and the organ's size."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    rms_mm: float | None = Field(default=None, ge=0.1, le=30)
    """How far the tissue is expected to move, beyond rigid motion."""
    shapes: int | None = Field(default=None, ge=2, le=2000)
    tumour_shapes: int | None = Field(default=None, ge=0, le=500)
    modes: int | None = Field(default=None, ge=1, le=300)
    """The most modes to keep."""
    variance: float | None = Field(default=None, gt=0, le=1)
    """Keep no more modes than explain this share of the variance."""
    loads: tuple[Load, ...] = Field(default=get_args(Load), min_length=1)
    tool_radius_mm: tuple[Radius, Radius] = (15, 30)
    """The smallest and the largest radius of a tool's dent."""
    tumours: tuple[str, ...] | None = None
    """The structures that are tumours. By default, name and shape decide."""
    stiffness_kpa: dict[str, Annotated[float, Field(ge=0.1, le=1000)]] = {}
    """Young's modulus by structure. Only the ratios matter, because `rms_mm` sizes the loads."""
    poisson_ratio: float = Field(default=0.4, ge=0, le=0.49)
    held_radius_mm: Radius = 15
    """The organ is fixed within this distance of each held point."""
