"""Following several organs through any number of calibrated views, one frame at a time."""

from collections.abc import Mapping, Sequence

import numpy as np

from prereglib.errors import InputError
from prereglib.fitting.fit import Estimate
from prereglib.fitting.solver import state_of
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
        self._appearance, self._settings = appearance, settings
        self._table = ColourTable(appearance.labels, appearance.colours, settings.seed)
        self._scene: dict[str, list[Sight]] = {}
        self._followers: dict[str, PatchFollower | LevelSetFollower] = {}
        self.start(registrations, images, time_s, camera_to_base)

    def start(
        self,
        registrations: Sequence[Registration],
        images: Mapping[str, np.ndarray],
        time_s: float,
        camera_to_base: np.ndarray | None = None,
    ) -> None:
        """Follow more organs, from a frame that they were registered in. The next `step` brings all to one frame."""
        eyes, table, settings = self._eyes(images), self._table, self._settings
        self._scene.clear()
        organs = [self._placed(registration) for registration in registrations]
        for organ, registration in zip(organs, registrations, strict=True):
            self._followers[organ.model.name] = (
                LevelSetFollower(organ, registration, table, settings, self._appearance.forest, time_s)
                if settings.preset == "paper"
                else PatchFollower(organ, registration, table, settings, eyes, time_s, camera_to_base)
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
                self._scene.pop(name, None)
        return self.estimates

    def _placed(self, registration: Registration) -> Organ:
        model, labels = registration.model, self._appearance.labels
        if model.name not in labels:
            raise InputError(f"No patch is labelled {model.name!r}. Mark a few on that organ, or give its mask.")
        organ = Organ(model, labels, list(self._rig.values()), self._scene)
        organ.look(state_of(registration.estimates[0]))
        return organ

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
