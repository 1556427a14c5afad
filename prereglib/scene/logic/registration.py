"""The logic of ContourRegistration: from marks on a picture to the organ's pose and deformation."""

from collections.abc import Generator
from functools import partial
from typing import Any

import numpy as np

from prereglib.errors import InputError
from prereglib.io.results import Result
from prereglib.scene import basis, inputs, picking, results, source, state, videos, watching
from prereglib.scene.jobs import runner
from prereglib.scene.logic.calls import idle, needs
from prereglib.scene.logic.landmarks import LandmarkLogic
from prereglib.scene.logic.network import NetworkLogic
from prereglib.scene.logic.outlines import OutlineLogic
from prereglib.scene.logic.placing import PlacingLogic


def _marked() -> None:
    marked = inputs.marked_frames()
    if not (state.value("frame") in marked if source.required().is_video else marked):
        raise InputError("Pair landmarks, outline the organ or trace its lines on this picture.")


class ContourRegistrationLogic(LandmarkLogic, OutlineLogic, PlacingLogic, NetworkLogic):
    @needs(idle, picking.require_up_to_date, videos.require_files, source.required_rig, _marked)
    def register(self, wait: bool = True) -> Any:
        """Fit the organs to all stills together, or to the frame shown. Returns the library's `Result`."""
        gathered = inputs.gather()
        keep = partial(_keep, basis.of(gathered))
        task = inputs.task(gathered, "fitting:register", {"frame": self.frame()}, done=keep)
        return runner.start("register", task, wait)

    def describeFit(self) -> str:
        """How well the frame shown fits its marks. That is no measure of the error in depth."""
        frame = self.frame()
        kept = results.of_frame(frame)
        if kept is None or (result := kept.get()) is None or not result.frames[frame].marked:
            return ""
        clicks = [each for each in result.landmarks if each.frame == frame]
        lines = [
            f"{each.label}, {each.eye}: {each.distance_px:.1f} px." for each in result.lines if each.frame == frame
        ]
        if used_px := [each.distance_px for each in clicks if each.used]:
            lines.insert(0, f"{len(used_px)} clicks: {np.mean(used_px):.1f} px on average, {max(used_px):.1f} at most.")
        lines += [
            f"{each.name}, {each.eye} is left out: {each.distance_px:.0f} px." for each in clicks if not each.used
        ]
        if kept.basis.marks and not kept.basis.has_present_marks(frame):
            lines.append("The marks have changed since. Register again.")
        return "\n".join(lines)


def _keep(made_from: basis.Basis, result: Result) -> Generator[None, None, Result]:
    results.registered.set(result, made_from)
    yield
    state.set_value("weights", {})
    watching.refresh()
    return result
