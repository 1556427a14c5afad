"""What to look for in each eye, and the search for it. An outlook serves until the view has turned a little."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from prereglib.catalog.deformation import TissuePoints
from prereglib.fitting.matches import Matches
from prereglib.fitting.solver import State
from prereglib.geometry.pose import step_between, transform
from prereglib.tracking.anchors import IN_VIEW, Anchors, Sighting
from prereglib.tracking.boundaries import find_boundary, project
from prereglib.tracking.colours import ColourTable
from prereglib.tracking.eye import Eye
from prereglib.tracking.organ import Organ, Sight
from prereglib.tracking.texture import Texture, fuse

_LINES = 80
_MAX_TURN = np.radians(2.5)
_MAX_SHIFT_MM = 5.0


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the eyes found near one state."""

    texture: Texture
    edges: list[Matches]
    sightings: list[Sighting]
    patches_sought: int
    """The most anchors that one eye should show."""
    edges_sought: int

    @property
    def terms(self) -> list[Matches]:
        return [self.texture.matches, *self.edges]


class Outlook:
    def __init__(self, organ: Organ, sights: list[Sight], anchors: Anchors, table: ColourTable, state: State) -> None:
        self._anchors, self._table, self._state = anchors, table, state
        slots = anchors.slots
        slots = slots[np.argsort(-anchors.last_found[slots], kind="stable")]
        # Beyond those found lately, a sample of the rest gets another chance.
        np.random.default_rng(anchors.last_found.max() + 1).shuffle(slots[IN_VIEW:])
        points_mm = anchors.tissue[slots].at(state.weights)
        shown = [slots[sight.shows(transform(sight.ct_to_eye, points_mm))][: IN_VIEW * 6 // 5] for sight in sights]
        self.slots = np.unique(np.concatenate(shown))
        self.boundaries = [find_boundary(organ, sight, table, _LINES) for sight in sights]
        parts = [anchors.tissue[self.slots], *(boundary.tissue for boundary in self.boundaries)]
        self.tissue = TissuePoints(np.vstack([p.mean_mm for p in parts]), np.vstack([p.modes_mm for p in parts]))
        """All the points together, so that one product deforms them."""
        ends = np.cumsum([len(part) for part in parts])
        self._which = [np.searchsorted(self.slots, each) for each in shown]
        self._rows = [np.r_[which, start:end] for which, (start, end) in zip(self._which, pairwise(ends), strict=True)]

    def serves(self, state: State) -> bool:
        step = step_between(self._state.poses[0], state.poses[0], state.pivot_mm)
        return bool(step[:3] @ step[:3] < _MAX_TURN**2 and step[3:] @ step[3:] < _MAX_SHIFT_MM**2)

    def search(self, eyes: Sequence[Eye], state: State, level: int) -> Evidence:
        """Look for patches and edges. Each level up reaches twice as far, and is half as precise."""
        pose = state.poses[0]
        points_mm, sightings, edges, shown = transform(pose, self.tissue.at(state.weights)), [], [], []
        for eye, which, rows, boundary in zip(eyes, self._which, self._rows, self.boundaries, strict=False):
            seen, count = project(eye.camera, transform(eye.camera.left_to_eye, points_mm[rows])), len(which)
            sightings.append(self._anchors.find(eye, level, self.slots, which, seen[:count], pose))
            edges.append(boundary.matches(eye, self._table, seen[count:], eye.step * 2**level * 0.75))
            shown.append(np.split(eye.shows(seen.pixels), [count]))
        patches_sought = max(np.count_nonzero(patches) for patches, _ in shown)
        edges_sought = sum(np.count_nonzero(lines) for _, lines in shown)
        texture = fuse(self.slots, self.tissue, points_mm, sightings)
        return Evidence(texture, edges, sightings, int(patches_sought), int(edges_sought))
