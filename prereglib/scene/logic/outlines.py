"""The calls that trace lines and make the organ's mask."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from prereglib.errors import InputError
from prereglib.outlining.clicks import is_downloaded
from prereglib.outlining.prompt import OutlinePrompt
from prereglib.registration.annotation import Patch
from prereglib.scene import anatomy, display, inputs, marks, observers, pictures, settings, state, videos, watching
from prereglib.scene.jobs import Task, runner
from prereglib.scene.logic.calls import File, idle, needs, optional
from prereglib.scene.logic.results import ResultLogic
from prereglib.scene.marks import Pixels


def _patched() -> None:
    labels = {patch.label for patch in _patches()}
    own = set(anatomy.models()[anatomy.organ_name()].meshes)
    if not (labels & own and labels - own):
        raise InputError("Mark patches of the organ and of the background on this picture.")


class OutlineLogic(ResultLogic):
    def lineLabels(self) -> list[str]:
        return anatomy.line_labels()

    def addLine(self, label: str, pixels: Pixels, eye: str | None = None, organ: str | None = None) -> None:
        """A traced stretch of the silhouette, the ridge or the ligament."""
        if len(line_px := marks.checked_pixels(pixels)) < 2:
            raise InputError("A line needs at least two pixels.")
        marks.add_pixels(self.marks("line", label, eye, organ, new=True), line_px)

    def setMask(self, mask: np.ndarray | File, eye: str | None = None, organ: str | None = None) -> None:
        """The organ's visible part: the non-zero pixels of an (H, W) array or a picture file."""
        marked = marks.checked_mask(mask)
        with state.changing():
            pictures.set_mask(self.marks("mask", eye=eye, organ=organ), marked)

    def clickModelReady(self) -> bool:
        """Whether `outlineFromClicks` can run without downloading its network."""
        return bool(settings.get().clickModelFolder) or is_downloaded()

    @needs(idle, anatomy.required_file, videos.require_files)
    def outlineFromClicks(
        self,
        inside: Pixels = (),
        outside: Pixels = (),
        box: Sequence[float] | None = None,
        download: bool = False,
        wait: bool = True,
    ) -> Any:
        """Make the mask with SAM 2.1 from pixels on and off the organ, or a box. By default, those placed as marks."""
        if not (len(inside) or len(outside)) and box is None:
            inside, outside, corners = (_placed(kind) for kind in ("inside", "outside", "box"))
            box = [*corners.min(axis=0), *corners.max(axis=0)] if len(corners) == 2 else None
        if box is None and not len(inside):
            raise InputError("Click on the organ, or draw a box around it.")
        prompt = {
            "inside": marks.checked_pixels(inside).tolist(),
            "outside": marks.checked_pixels(outside).tolist(),
            "box": None if box is None else np.asarray(box).tolist(),
            "model": optional(settings.get().clickModelFolder),
            "download": download,
        }
        return runner.start("outlineFromClicks", _task(settings.checked(OutlinePrompt, prompt)), wait)

    @needs(idle, anatomy.required_file, videos.require_files, _patched)
    def outlineFromPatches(self, wait: bool = True) -> Any:
        """Make the mask with the random forest, from this picture's patches."""
        return runner.start("outlineFromPatches", _task(OutlinePrompt(patches=True)), wait)


def _patches() -> list[Patch]:
    found = marks.find(frame=state.value("frame"), eye=settings.get().eye, kind="patches")
    return [patch for _, node in found for patch in marks.patches(node)]


def _placed(kind: str) -> np.ndarray:
    found = marks.find(frame=state.value("frame"), eye=settings.get().eye, kind=kind, organ=anatomy.organ_name())
    return marks.pixels(found[-1][1]) if found else np.zeros((0, 2))


def _task(prompt: OutlinePrompt) -> Task:
    frame, eye, organ = state.value("frame"), settings.get().eye, anatomy.organ_name()

    def keep(mask: np.ndarray) -> np.ndarray:
        with observers.quietly():
            pictures.set_mask(marks.get(frame, eye, "mask", organ=organ), mask)
            marks.show_only(state.value("frame"))
        watching.observe_nodes()
        return mask

    arguments = {
        "prompt": prompt,
        "picture": display.images()[eye],
        "eye": eye,
        "patches": _patches(),
        "organ_labels": list(anatomy.models()[organ].meshes),
    }
    return inputs.task(inputs.gather(), "marking:outline", arguments, done=keep)
