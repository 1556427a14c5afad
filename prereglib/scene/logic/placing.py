"""The calls that give an organ a pose by hand."""

import numpy as np

from prereglib.errors import InputError
from prereglib.geometry.pose import nudge, transform
from prereglib.io.calibration import rigid_pose
from prereglib.scene import anatomy, display, pairing, placement, source, state, watching
from prereglib.scene.logic.calls import needs
from prereglib.scene.logic.results import ResultLogic


class PlacingLogic(ResultLogic):
    @needs(anatomy.anatomy, source.required_rig)
    def bringIntoView(self) -> None:
        """Place the organ to be dragged: where it is if that is in view, else by its clicks, else frontally."""
        organ, left = anatomy.organ_name(), source.required_rig()["left"]
        model, fit = anatomy.models()[organ], display.shown().fits.get(organ)
        poses = [fit.ct_to_camera if fit and fit.status != "lost" else None, pairing.rough_pose(organ, "left")]
        seen = (p for p in poses if p is not None and left.sees(transform(p, placement.centre_mm(model)[None]))[0])
        _place(next(seen, placement.frontal(model, left)))

    @needs(anatomy.anatomy, source.required_rig)
    def placeModel(self, ctToCamera: np.ndarray) -> None:
        """Give the organ a pose (4, 4) from the CT's LPS to the left camera, as `pose` does in a case."""
        matrix = np.asarray(ctToCamera, float)
        if matrix.shape != (4, 4) or not np.isfinite(matrix).all():
            raise InputError("Give the pose as 4×4 numbers.")
        pose, surface = rigid_pose("The pose", matrix), anatomy.models()[anatomy.organ_name()].surface
        if not source.required_rig()["left"].sees(transform(pose, surface.vertices_mm)).any():
            raise InputError("The pose puts the organ out of view. Give CT to camera, with z forwards in mm.")
        _place(pose)

    @needs(anatomy.anatomy, source.required_rig)
    def moveModel(
        self,
        rightMm: float = 0,
        downMm: float = 0,
        awayMm: float = 0,
        tiltDeg: float = 0,
        turnDeg: float = 0,
        rollDeg: float = 0,
    ) -> None:
        """Shift the organ along the picture's axes, and turn it about them through its centre."""
        organ = anatomy.organ_name()
        if self.status() in ("", "lost"):
            self.bringIntoView()
        step = np.array([*np.radians([tiltDeg, turnDeg, rollDeg]), rightMm, downMm, awayMm])
        _place(nudge(display.shown().fits[organ].ct_to_camera, step, placement.centre_mm(anatomy.models()[organ])))

    def forgetPlacement(self) -> None:
        """Drop the pose given by hand on the frame shown."""
        _place(None)


def _place(pose: np.ndarray | None) -> None:
    with state.changing():
        placement.place(state.value("frame"), anatomy.organ_name(), pose)
        watching.show(state.value("frame"))
