"""What the user points at to get a mask: the `outline` key of a case file's annotation."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_validator

from prereglib.errors import InputError

MAX_CLICKS = 100

Pixel = tuple[FiniteFloat, FiniteFloat]


class OutlinePrompt(BaseModel):
    """Positions are (x, y) in pixels of the frame as recorded."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    inside: list[Pixel] = Field(default=[], max_length=MAX_CLICKS)
    """Clicks on the organ."""
    outside: list[Pixel] = Field(default=[], max_length=MAX_CLICKS)
    """Clicks on anything else."""
    box: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat] | None = None
    """Two opposite corners of a box around the organ."""
    patches: bool = False
    """Use the annotation's colour patches and the random forest instead of clicks and SAM."""
    model: Path | None = None
    """A folder that holds SAM 2.1, in place of the downloaded copy."""
    download: bool = False
    """Whether SAM may be downloaded if it is not on this computer."""

    @model_validator(mode="after")
    def _points_at_something(self) -> Self:
        if self.patches and (self.inside or self.outside or self.box):
            raise ValueError("give either clicks and a box, or `patches = true`, not both")
        if not (self.patches or self.inside or self.box):
            raise ValueError("give a click `inside` the organ, a `box` around it, or `patches = true`")
        if self.box and (self.box[0] == self.box[2] or self.box[1] == self.box[3]):
            raise ValueError("the `box` is empty; give it as [left, top, right, bottom]")
        return self

    def check_within(self, width: int, height: int) -> None:
        """Refuse clicks that cannot have been made on a picture of this size."""
        for x, y in self.inside + self.outside:
            if not (-0.5 <= x <= width and -0.5 <= y <= height):
                raise InputError(f"The outline's click ({x:g}, {y:g}) is outside the {width}×{height} picture.")
        if self.box:
            xs, ys = self.box[::2], self.box[1::2]
            if max(xs) <= 0 or min(xs) >= width or max(ys) <= 0 or min(ys) >= height:
                raise InputError(f"The outline's box is outside the {width}×{height} picture.")
