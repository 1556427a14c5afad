"""Following several organs through any number of calibrated views, one frame at a time."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from prereglib.errors import InputError
from prereglib.fitting.fit import Estimate
from prereglib.fitting.solver import State
from prereglib.geometry.camera import Rig
from prereglib.registration.result import Registration
from prereglib.tracking.appearance import Appearance
from prereglib.tracking.colours import ColourTable
from prereglib.tracking.eye import Eye
from prereglib.tracking.follower import PatchFollower
from prereglib.tracking.level_set import LevelSetFollower
from prereglib.tracking.organ import Organ, Sight
from prereglib.tracking.settings import TrackingSettings


class Tracker:
    """Starts on the frame that the organs were registered in. A frame's result uses no later frame.

    Pictures are (H, W, 3) uint8 RGB, by eye, and must not be changed after they are passed in. `valid` holds each
    eye's (H, W) mask of the pixels that show the scene, and `camera_to_base` is the left eye's pose from a robot.
    """

    def __init__(
        self,
        registrations: Sequence[Registration],
        rig: Rig,
        appearance: Appearance,
        images: Mapping[str, np.ndarray],
        time_s: float,
        settings: TrackingSettings,
        valid: Mapping[str, np.ndarray] | None = None,
        camera_to_base: np.ndarray | None = None,
    ) -> None:
        self._rig = {name: camera for name, camera in rig.items() if name in images}
        self._valid = {
            name: np.array(valid[name] if valid else np.ones((camera.height, camera.width)), bool, order="C")
            for name, camera in self._rig.items()
        }
        self._sights: dict[str, list[Sight]] = {}
        self._followers: dict[str, PatchFollower | LevelSetFollower] = {}
        table, eyes = ColourTable(appearance.labels, appearance.colours, settings.seed), self._eyes(images)
        organs = [_prepared(registration, appearance) for registration in registrations]
        for organ, registration in zip(organs, registrations, strict=True):
            start = registration.estimates[0]
            self._look(organ, State((start.ct_to_camera,), start.weights, start.pivot_mm))
        for organ, registration in zip(organs, registrations, strict=True):
            common = organ, registration, table, partial(self._look, organ), settings
            self._followers[organ.model.name] = (
                LevelSetFollower(*common, appearance.forest, time_s)
                if settings.preset == "paper"
                else PatchFollower(*common, eyes, time_s, camera_to_base)
            )

    @property
    def estimates(self) -> dict[str, Estimate]:
        """Each organ in the latest frame."""
        return {name: follower.estimate for name, follower in self._followers.items()}

    def step(
        self, images: Mapping[str, np.ndarray], time_s: float, camera_to_base: np.ndarray | None = None
    ) -> dict[str, Estimate]:
        """Follow the organs into another frame. Time may run backwards, and frames may be left out."""
        eyes = self._eyes(images)
        for name, follower in self._followers.items():
            if follower.step(eyes, time_s, camera_to_base).status == "lost":
                self._sights.pop(name, None)
        return self.estimates

    def _look(self, organ: Organ, state: State) -> list[Sight]:
        others = [sights for name, sights in self._sights.items() if name != organ.model.name]
        self._sights[organ.model.name] = organ.sights(state, list(self._rig.values()), others)
        return self._sights[organ.model.name]

    def _eyes(self, images: Mapping[str, np.ndarray]) -> list[Eye]:
        for name, camera in self._rig.items():
            picture = images[name]
            if picture.shape != (camera.height, camera.width, 3) or picture.dtype != np.uint8:
                raise InputError(
                    f"The {name} eye's picture is {picture.dtype} with shape {picture.shape}, but the calibration is "
                    f"for 8-bit RGB pictures of {camera.width}×{camera.height}."
                )
        return [
            Eye(camera, np.ascontiguousarray(images[name]), self._valid[name]) for name, camera in self._rig.items()
        ]


def _prepared(registration: Registration, appearance: Appearance) -> Organ:
    model = registration.model
    if model.name not in appearance.labels:
        raise InputError(f"No patch is labelled {model.name!r}. Mark a few on that organ, or give its mask.")
    return Organ(model, (model.name, *(label for label in model.exposure_mm if label in appearance.labels)))
