"""What to look for in each eye, and the search for it. An outlook serves until the view has turned a little."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from prereglib.catalog.deformation import TissuePoints
from prereglib.fitting.matches import Matches
from prereglib.fitting.solver import State
from prereglib.geometry.pose import step_between, transform
from prereglib.tracking.anchors import IN_VIEW, Anchors, Sighting
from prereglib.tracking.boundaries import Boundary, find_boundary, project
from prereglib.tracking.colours import ColourTable
from prereglib.tracking.eye import Eye
from prereglib.tracking.organ import Organ, Sight
from prereglib.tracking.patches import SIDE

_LINES = 80
_MAX_TURN = np.radians(2.5)
_MAX_SHIFT_MM = 5.0


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the eyes found near one state."""

    sightings: list[Sighting]
    edges: list[Matches]
    patches_sought: int
    edges_sought: int

    @property
    def terms(self) -> list[Matches]:
        return [*(seen.matches for seen in self.sightings), *self.edges]


@dataclass(frozen=True, eq=False)
class _Lookout:
    slots: np.ndarray
    boundary: Boundary
    tissue: TissuePoints
    """The anchors' points and then the boundary's, so that one call projects both."""


class Outlook:
    def __init__(self, organ: Organ, sights: list[Sight], anchors: Anchors, table: ColourTable, state: State) -> None:
        self.sights, self._anchors, self._table, self._state = sights, anchors, table, state
        slots = anchors.slots
        slots = slots[np.argsort(-anchors.last_found[slots], kind="stable")]
        points_mm = anchors.tissue[slots].at(state.weights)
        self.lookouts = []
        for sight in sights:
            shown = slots[sight.shows(transform(sight.ct_to_eye, points_mm))]
            # Beyond those found lately, a sample of the rest gets another chance.
            rest = np.random.default_rng(len(shown) + anchors.last_found.max() + 1).permutation(shown[IN_VIEW:])
            shown = np.concatenate([shown[:IN_VIEW], rest[: IN_VIEW // 5]])
            boundary, patches = find_boundary(organ, sight, table, _LINES), anchors.tissue[shown]
            tissue = TissuePoints(
                np.concatenate([patches.mean_mm, boundary.tissue.mean_mm]),
                np.concatenate([patches.modes_mm, boundary.tissue.modes_mm]),
            )
            self.lookouts.append(_Lookout(shown, boundary, tissue))

    def serves(self, state: State) -> bool:
        step = step_between(self._state.poses[0], state.poses[0], state.pivot_mm)
        return bool(step[:3] @ step[:3] < _MAX_TURN**2 and step[3:] @ step[3:] < _MAX_SHIFT_MM**2)

    def search(self, eyes: Sequence[Eye], state: State, level: int) -> Evidence:
        """Look for patches and edges. Each level up reaches twice as far, and is half as precise."""
        sightings, edges, patches_sought, edges_sought = [], [], 0, 0
        for eye, lookout in zip(eyes, self.lookouts, strict=False):
            ct_to_eye, count = eye.camera.left_to_eye @ state.poses[0], len(lookout.slots)
            seen = project(eye.camera, transform(ct_to_eye, lookout.tissue.at(state.weights)))
            shown = eye.shows(seen.pixels)
            patches_sought += int(np.count_nonzero(shown[:count]))
            edges_sought += int(np.count_nonzero(shown[count:]))
            edges.append(lookout.boundary.matches(eye, self._table, seen[count:], eye.step * 2**level * 0.75))
            around_px = seen.pixels[:count] if count else np.zeros((1, 2))
            grey = (eye.whole if level else eye.pyramid(around_px, SIDE))[level]
            sightings.append(self._anchors.find(eye, grey, level, lookout.slots, seen[:count], ct_to_eye))
        return Evidence(sightings, edges, patches_sought, edges_sought)
