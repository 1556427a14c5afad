"""What a registration found. Needs no compiled code, so that a panel can show it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from prereglib.catalog.model import OrganModel
from prereglib.fitting.fit import Estimate, OrganFit

if TYPE_CHECKING:
    from prereglib.fitting.solver import Term


@dataclass(frozen=True)
class LandmarkResidual:
    name: str
    frame: int
    eye: str
    distance_px: float
    """From the click to where the fitted landmark appears."""
    distance_mm: float
    """The same, across the line of sight at the landmark's depth."""
    used: bool = True
    """False if the click was left out as mispaired."""


@dataclass(frozen=True)
class LineResidual:
    label: str
    """`silhouette`, which includes a mask's edge, or a curve's label."""
    frame: int
    eye: str
    distance_px: float
    """The mean distance from the traced points to the fitted line."""


@dataclass(frozen=True, eq=False)
class Rival:
    """Another answer that explains the evidence nearly as well."""

    frame: int
    fit: OrganFit
    probability: float
    distance_mm: float
    """How far the part in view lies from the chosen answer, as a root mean square."""


@dataclass(frozen=True, eq=False)
class Registration:
    model: OrganModel
    """The model whose modes the weights refer to."""
    estimates: list[Estimate]
    """One for each still, in their order."""
    landmarks: Sequence[LandmarkResidual] = ()
    lines: Sequence[LineResidual] = ()
    rivals: Sequence[Rival] = ()
    notes: Sequence[str] = ()
    """Sentences for the user: what was left out, and why a result is not `good`."""
    terms: Sequence["Term"] = ()
    """The first still's evidence, without the shape prior, to solve again on a `State` whose pose 0 is that still's."""
    contradicted: bool = False
    """Whether some of the evidence disagrees with the fit, which more evidence cannot mend."""
