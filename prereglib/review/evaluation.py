"""How a result compares with the truth. Error in 3D and fit in the picture are never mixed."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from itertools import groupby
from typing import Any

MISLEADING_MM = 10.0

IN_3D = "3D error at targets that the fit never saw"
ACROSS = "Error across the line of sight at points that the fit never saw (depth is not tested)"
IN_2D = "2D fit in the picture (not accuracy at the tumour)"


@dataclass(frozen=True)
class TargetError:
    """Over the frames that are in view and not lost."""

    count: int
    mean_mm: float
    p95_mm: float
    max_mm: float
    covered: float
    """The share of true positions within `radius95`."""
    radius95_mm: float


@dataclass(frozen=True)
class TargetErrors:
    overall: TargetError | None
    by_name: dict[str, TargetError]
    followed: float | None
    """The share of frames in view that are not lost."""
    good: float | None
    """The share of frames in view that are called good."""
    misleading: float
    """The share of all frames that are called good while their mean error exceeds 10 mm."""
    unseen_mm: float | None
    """The mean error while out of view, if never lost there."""
    by_frame_mm: dict[int, float]


@dataclass(frozen=True)
class ClickError:
    name: str
    frame: int
    eye: str
    distance_px: float
    across_mm: float
    """From the fitted point to the click's line of sight. The error in 3D is at least this, but for the click's own."""
    left_out: bool
    """Whether it is a landmark, measured by fitting again without it."""


@dataclass(frozen=True)
class Overlap:
    """Means over the true masks of a structure in one eye, in frames that are not lost."""

    structure: str
    eye: str
    count: int
    dice: float
    contour_px: float | None
    """From the true outline to ours."""
    contour_mm: float | None
    """The same at the outline's depth."""


@dataclass(frozen=True)
class Evaluation:
    targets: TargetErrors | None = None
    clicks: list[ClickError] = field(default_factory=list)
    overlaps: list[Overlap] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def error_mm(self) -> float | None:
        """The mean 3D error at the targets, if there is any truth for it."""
        return self.targets.overall.mean_mm if self.targets and self.targets.overall else None

    def as_dict(self) -> dict[str, Any]:
        return {"version": 1, **asdict(self)}

    def table(self) -> list[tuple[str, str, str]]:
        """Rows of section, name and value, for reading."""
        sections = {IN_3D: self._target_rows(), ACROSS: self._click_rows(), IN_2D: self._overlap_rows()}
        return [(section, *row) for section, rows in sections.items() for row in rows]

    def summary(self) -> str:
        table, lines = self.table(), []
        width = max((len(name) for _, name, _ in table), default=0)
        for section, rows in groupby(table, lambda row: row[0]):
            lines += [section, *(f"  {name:{width}}  {value}" for _, name, value in rows)]
        return "\n".join([*lines, *self.notes])

    def _target_rows(self) -> Iterator[tuple[str, str]]:
        if (targets := self.targets) is None:
            return
        for name, error in [("All targets", targets.overall), *targets.by_name.items()]:
            if error and error.count == 1:
                side = "within" if error.covered else "beyond"
                yield name, f"{error.mean_mm:.2f} mm, {side} radius95 ({error.radius95_mm:.2f} mm)"
            elif error:
                yield (
                    name,
                    f"mean {error.mean_mm:.2f} mm, 95th percentile {error.p95_mm:.2f}, largest {error.max_mm:.2f}; "
                    f"{error.covered:.0%} of {error.count} within radius95 (mean {error.radius95_mm:.2f} mm)",
                )
        if targets.followed is not None:
            yield "Frames in view", f"{targets.followed:.1%} followed, {targets.good:.1%} good"
        yield "Misleading frames", f"{targets.misleading:.1%} are good with an error over {MISLEADING_MM:g} mm"
        if targets.unseen_mm is not None:
            yield "Out of view", f"mean {targets.unseen_mm:.2f} mm"

    def _click_rows(self) -> Iterator[tuple[str, str]]:
        groups: dict[str, list[ClickError]] = {}
        for click in self.clicks:
            groups.setdefault(click.name + " (left out)" * click.left_out, []).append(click)
        for name, clicks in [("All clicks", self.clicks), *groups.items()] if groups else ():
            mean_mm, mean_px = (
                sum(getattr(c, key) for c in clicks) / len(clicks) for key in ("across_mm", "distance_px")
            )
            yield name, f"mean {mean_mm:.2f} mm ({mean_px:.1f} px), n = {len(clicks)}"

    def _overlap_rows(self) -> Iterator[tuple[str, str]]:
        for fit in self.overlaps:
            contour = "" if fit.contour_px is None else f", contour {fit.contour_mm:.2f} mm ({fit.contour_px:.1f} px)"
            yield f"{fit.structure}, {fit.eye}", f"Dice {fit.dice:.3f}{contour}, n = {fit.count}"
