"""What to look for in each eye, and the search for it. An outlook serves until the view has turned a little."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from prereglib.fitting.matches import Matches
from prereglib.fitting.solver import State
from prereglib.geometry.pose import step_between, transform
from prereglib.registration.annotation import BACKGROUND
from prereglib.tracking.anchors import CROSS, IN_VIEW, Anchors, Sighting
from prereglib.tracking.boundaries import Boundary, Projection, find_boundary, project
from prereglib.tracking.colours import ColourTable
from prereglib.tracking.eye import Eye
from prereglib.tracking.organ import Organ, Sight
from prereglib.tracking.texture import Texture, fuse

_ENOUGH = 0.6
_MAX_TURN = np.radians(3)
_MAX_SHIFT_MM = 6.0


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the eyes found near one state."""

    texture: Texture
    edges: list[Matches]
    sightings: list[Sighting]
    patches_sought: int
    """The most anchors that one eye should show."""
    edges_sought: int

    def terms(self, ripple: float) -> list[Matches]:
        # The mesh's outline errs alike in frame after frame, so beside enough patches it gets only a part of a vote.
        share = max(1 - len(self.texture) / (IN_VIEW / 2), 0.15)
        return [self.texture.matches(ripple), *(replace(edges, share=share * edges.share) for edges in self.edges)]


class Outlook:
    def __init__(
        self,
        organ: Organ,
        sights: list[Sight],
        anchors: Anchors,
        table: ColourTable,
        state: State,
        sparse: bool = False,
    ) -> None:
        self._organ, self._sights, self._anchors, self._table, self._state = organ, sights, anchors, table, state
        slots, self._sparse = anchors.slots, sparse
        slots = slots[np.argsort(-anchors.last_found[slots], kind="stable")]
        # Beyond those found lately, a sample of the rest gets another chance.
        np.random.default_rng(anchors.last_found.max() + 1).shuffle(slots[IN_VIEW:])
        points_mm = anchors.tissue[slots].at(state.weights)
        shown = [slots[sight.shows(transform(sight.ct_to_eye, points_mm))][: IN_VIEW * 6 // 5] for sight in sights]
        self.slots = np.unique(np.concatenate(shown))
        self.tissue = anchors.tissue[self.slots]
        self._which = [np.searchsorted(self.slots, each) for each in shown]
        self._boundaries: dict[int, Boundary] = {}

    def boundary(self, eye: int) -> Boundary:
        if eye not in self._boundaries:
            self._boundaries[eye] = find_boundary(self._organ, self._sights[eye], self._table, self._sparse)
        return self._boundaries[eye]

    def serves(self, state: State) -> bool:
        step = step_between(self._state.poses[0], state.poses[0], state.pivot_mm)
        return bool(step[:3] @ step[:3] < _MAX_TURN**2 and step[3:] @ step[3:] < _MAX_SHIFT_MM**2)

    def search(self, eyes: Sequence[Eye], state: State, level: int, outlines: int) -> Evidence:
        """Look for patches, and for edges in the first `outlines` eyes. Each level up reaches twice as far."""
        pose, sightings, edges, patches_sought, edges_sought = state.poses[0], [], [], 0, 0
        anchors_mm = transform(pose, self.tissue.at(state.weights))
        for index, (eye, which) in enumerate(zip(eyes, self._which, strict=False)):
            boundary = self.boundary(index) if index < outlines else None
            points_mm, count = anchors_mm[which], len(which)
            if boundary:
                points_mm = np.concatenate([points_mm, transform(pose, boundary.tissue.at(state.weights))])
            seen = project(eye.camera, transform(eye.camera.left_to_eye, points_mm))
            sightings.append(self._find(eye, level, which, seen[:count], pose))
            shown = eye.shows(seen.pixels)
            patches_sought = max(patches_sought, int(np.count_nonzero(shown[:count])))
            if boundary:
                edges.append(boundary.matches(eye, self._table, seen[count:], eye.step * 2**level * 0.75))
                edges_sought += int(np.count_nonzero(shown[count:]))
        texture = fuse(self.slots, self.tissue, anchors_mm, sightings)
        return Evidence(texture, edges, sightings, patches_sought, edges_sought)

    def _find(self, eye: Eye, level: int, which: np.ndarray, seen: Projection, pose: np.ndarray) -> Sighting:
        """Smooth tissue, blur and noise leave little at the finest level, so what it misses is sought one level up."""
        found = self._anchors.find(eye, level, self.slots, which, seen, pose)
        if level or len(found.which) >= _ENOUGH * min(len(which), IN_VIEW * 0.8):
            return found
        missed = ~np.isin(which, found.which)
        more = self._anchors.find(eye, 1, self.slots, which[missed], seen[missed], pose)
        return Sighting(*map(np.concatenate, zip(found, more, strict=True)))

    def learn_colours(self, eye: Eye, evidence: Evidence, state: State, now: int) -> None:
        """From the left eye. Only patches just recognised teach the organ's colours, so no occluder can."""
        seen, table, boundary = evidence.sightings[0], self._table, self.boundary(0)
        slots = self.slots[seen.which]
        for index, label in enumerate(self._organ.labels):
            teaching = (self._anchors.last_found[slots] == now) & (self._anchors.labels[slots] == index)
            table.learn(label, eye.colours(seen.pixels[teaching, None] + CROSS * 0.6 * eye.step))
        pixels = eye.camera.project(transform(state.poses[0], boundary.tissue.at(state.weights)))
        beyond_px = pixels + boundary.normals_px * np.arange(4, 16, 2)[:, None, None] * eye.step
        colours = eye.colours(beyond_px[:, boundary.outer])
        table.learn(BACKGROUND, colours[table.probability(colours, table.bits([BACKGROUND])) > 0.2])
