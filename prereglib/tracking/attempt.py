"""One try at fitting a frame, and how well the picture bears it out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from prereglib.fitting.solver import Solution, solve
from prereglib.tracking.eye import Eye
from prereglib.tracking.motion import Motion
from prereglib.tracking.outlook import Evidence, Outlook

_FEWEST_PATCHES = 15


@dataclass(frozen=True, eq=False)
class Attempt:
    solution: Solution
    evidence: Evidence
    agreeing: np.ndarray
    """Which of the anchors found lie where the solution puts them."""

    @cached_property
    def patches(self) -> int:
        return int(np.count_nonzero(self.agreeing))

    @property
    def textured(self) -> bool:
        """Whether patches bear it out. On the wrong tissue, chance finds up to a tenth of them, in scattered places."""
        return self.patches >= max(_FEWEST_PATCHES, 0.12 * self.evidence.patches_sought, 0.5 * len(self.agreeing))

    @cached_property
    def outlined(self) -> bool:
        """Whether edges bear it out. Where the background has the organ's colours, chance finds up to a third."""
        edges = self.evidence.edges
        near = sum(np.count_nonzero(np.abs(each.residuals(self.solution.state)) < 1) for each in edges)
        return bool(near >= max(20, 0.4 * self.evidence.edges_sought, 0.8 * sum(map(len, edges))))

    @property
    def confirmed(self) -> bool:
        """On an organ that has texture, an outline alone may be that of a wrong pose which looks alike."""
        return self.textured or (self.evidence.patches_sought < 2 * _FEWEST_PATCHES and self.outlined)


def attempt_from(motion: Motion, outlook: Outlook, eyes: Sequence[Eye], top_level: int, outlines: int) -> Attempt:
    """Fit from `top_level` down. Coarse levels need only the left eye; the finest seeks edges in `outlines` eyes."""
    state, prior, ripple = motion.state, motion.prior(), min(max(motion.drift, 1.2), 3.0)
    for level in range(top_level, 0, -1):
        state = solve(state, [prior, *outlook.search(eyes[:1], state, level, 1).terms(ripple)], 1).state
    evidence = outlook.search(eyes, state, 0, outlines)
    solution = solve(state, [prior, *evidence.terms(ripple)], 1)
    # Chance cannot find this many, so they may stray as far as tissue does. Fewer must follow the fit closely.
    plenty = len(evidence.texture) > max(0.45 * evidence.patches_sought, 2 * _FEWEST_PATCHES)
    return Attempt(solution, evidence, evidence.texture.agreeing(solution.state, 1.0 if plenty else 0.3))
