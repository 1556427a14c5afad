"""An organ's keyframes: choosing them, anchoring patches in them, and improving the registration with them."""

from collections.abc import Iterator, Sequence

import numpy as np

from prereglib.fitting.priors import GaussianPrior
from prereglib.fitting.solver import State, Term, linearise
from prereglib.geometry.pose import invert, step_between
from prereglib.tracking.anchors import Anchors, best_corners, surface_mask
from prereglib.tracking.bundle import LEAST_DRIFT, Keyframe, adjust
from prereglib.tracking.colours import ColourTable
from prereglib.tracking.eye import Eye
from prereglib.tracking.organ import Organ
from prereglib.tracking.outlook import Outlook
from prereglib.tracking.recovery import relocate, remember

_MOST = 6
_NEW_VIEW = 0.08
"""How far the camera must be from every keyframe's, as a share of its distance from the organ."""
_SAME_SIDE = np.cos(np.radians(15))
"""Eyes that look in nearly the same direction share their anchors, and confirm each other's."""
_OFF_SURFACE = 2.0
"""A new anchor may lie as far from the surface as deformation of this many times the usual size would take it."""

Correction = tuple[State, State]
"""The newest keyframe's state before and after an adjustment."""


class Keyframes:
    def __init__(
        self, organ: Organ, table: ColourTable, state: State, evidence: Sequence[Term], drift_size: float
    ) -> None:
        """`evidence` is all that the first frame's registration rests on, its shape prior included."""
        self.anchors = Anchors(len(state.weights))
        self.covariance = np.zeros((state.size, state.size))
        """Of the first keyframe's state: the registration's error, which a frame's own patches cannot see."""
        self._organ, self._table = organ, table
        self._drift_size = drift_size
        self._frames: list[Keyframe] = []
        equations = linearise(state, evidence)
        self._evidence = GaussianPrior(state.poses[0], equations.hessian, state.weights, slope=equations.gradient)

    @property
    def first(self) -> State:
        return self._frames[0].state

    def is_new_view(self, state: State) -> bool:
        return min(self._separation(state, keyframe.state) for keyframe in self._frames) > _NEW_VIEW

    def add(self, eyes: Sequence[Eye], state: State, now: int, steps: int) -> Iterator[Correction | None]:
        """Make a keyframe, in parts that are each short enough for one frame."""
        sights = self._organ.look(state)
        outlook = Outlook(self._organ, sights, self.anchors, self._table, state)
        known = outlook.search(eyes, state, 0, outlines=0)
        axes = np.array([sight.ct_to_eye[2, :3] for sight in sights])
        alike, added = axes @ axes.T > _SAME_SIDE, {}
        masks = {
            index: surface_mask(sights[index], eye) for index, eye in enumerate(eyes) if alike[index].argmax() == index
        }
        for index, mask in masks.items():
            pixels = best_corners(eyes[index], mask, known.sightings[index].pixels)
            added[index] = self.anchors.add(self._organ, sights[index], eyes[index], self._table, pixels, now)
            for keyframe in self._frames:
                keyframe.forget(added[index])
        yield None

        outlook = Outlook(self._organ, sights, self.anchors, self._table, state)
        evidence = outlook.search(eyes, state, 0, outlines=len(eyes))
        keyframe = Keyframe(state, evidence.texture, evidence.edges, remember(sights[0], eyes[0], masks[0]))
        # What another eye does not find on the organ's surface is a tool, smoke, or blood on the fat around. In the
        # first keyframe that surface is still rough, and stereo is there to mend it.
        astray = evidence.texture.slots[~evidence.texture.agreeing(state, _OFF_SURFACE)] if self._frames else []
        for index, slots in added.items():
            for other in np.flatnonzero(alike[index]):
                confirmed = np.setdiff1d(outlook.slots[evidence.sightings[other].which], astray)
                unconfirmed = np.setdiff1d(slots, confirmed)
                self.anchors.last_found[unconfirmed] = -1
                keyframe.forget(unconfirmed)
        if len(self._frames) == _MOST:
            self._frames.remove(min(self._frames[1:], key=lambda old: self._novelty(old, keyframe)))
        keyframe.drift = 1.0 if self._frames else LEAST_DRIFT
        self._frames.append(keyframe)
        yield None

        for _ in range(steps):
            before = keyframe.state
            self.covariance = adjust(self._organ, self._frames, self.anchors, self._evidence, self._drift_size)
            # Later views also move a registration whose model or calibration is wrong, so a move is itself a doubt.
            start, now_first = self._evidence, self.first
            moved = np.r_[
                step_between(start.pose, now_first.poses[0], state.pivot_mm), now_first.weights - start.weights
            ]
            self.covariance += np.outer(moved, moved) / 4
            yield before, keyframe.state

    def relocate(self, eye: Eye, now: int) -> np.ndarray | None:
        """A rough `ct_to_camera`, if the organ is anywhere in the picture. Older keyframes take turns, to save time."""
        chosen = list(dict.fromkeys([self._frames[-1], self._frames[now % max(len(self._frames) - 1, 1)]]))
        found = relocate(eye, [keyframe.features for keyframe in chosen])
        return None if found is None else found[1] @ chosen[found[0]].state.poses[0]

    def _novelty(self, keyframe: Keyframe, newest: Keyframe) -> float:
        others = (other for other in (*self._frames, newest) if other is not keyframe)
        return min(self._separation(keyframe.state, other.state) for other in others) / keyframe.drift

    def _separation(self, first: State, second: State) -> float:
        here_mm, there_mm = (invert(state.poses[0])[:3, 3] for state in (first, second))
        distance_mm = np.linalg.norm(here_mm - first.pivot_mm)
        to_surface_mm = max(distance_mm - self._organ.model.surface.radius_mm / 2, distance_mm / 2)
        return float(np.linalg.norm(here_mm - there_mm) / to_surface_mm)
