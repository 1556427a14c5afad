"""The logic of ContourRegistration: from marks on a picture to the organ's pose and deformation."""

from collections.abc import Generator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from prereglib.errors import InputError
from prereglib.geometry.pose import nudge, transform
from prereglib.io.network_file import read_network, write_network
from prereglib.io.pictures import read_mask
from prereglib.io.results import Result
from prereglib.outlining.clicks import is_downloaded
from prereglib.outlining.prompt import OutlinePrompt
from prereglib.registration.annotation import Patch
from prereglib.registration.nrivr.settings import TrainingSettings
from prereglib.registration.nrivr.weights import NetworkWeights
from prereglib.scene import (
    anatomy,
    camera,
    display,
    inputs,
    marks,
    observers,
    pairing,
    pictures,
    placement,
    results,
    source,
    state,
    tables,
    watching,
)
from prereglib.scene.jobs import Task, runner
from prereglib.scene.logic import absolute, idle
from prereglib.scene.pairing import Pair
from prereglib.scene.result_logic import ResultLogic

Pixels = Sequence[Sequence[float]] | np.ndarray


def _marked() -> None:
    marked = inputs.marked_frames()
    if not (state.value("frame") in marked if source.required().is_video else marked):
        raise InputError("Pair landmarks, outline the organ or trace its lines on this picture.")


def _patched() -> None:
    labels = {patch.label for patch in _patches()}
    own = set(anatomy.models()[anatomy.organ_name()].meshes)
    if not (labels & own and labels - own):
        raise InputError("Mark patches of the organ and of the background on this picture.")


def _patches() -> list[Patch]:
    found = marks.find(frame=state.value("frame"), eye=state.value("eye"), kind="patches")
    return [patch for _, node in found for patch in marks.patches(node)]


def _trained() -> None:
    if camera.network.get() is None:
        raise InputError("Train or load a network.")


class ContourRegistrationLogic(ResultLogic):
    module = "ContourRegistration"
    needs = ResultLogic.needs | {
        "register": (idle, anatomy.up_to_date, source.require_files, inputs.require_calibration, _marked),
        "outlineFromClicks": (idle, anatomy.organ_name, source.require_files),
        "outlineFromPatches": (idle, anatomy.organ_name, source.require_files, _patched),
        "bringIntoView": (anatomy.anatomy, inputs.require_calibration),
        "moveModel": (anatomy.anatomy, inputs.require_calibration),
        "trainNetwork": (idle, anatomy.organ_name),
        "loadNetwork": (idle,),
        "saveNetwork": (_trained,),
    }

    def landmarkNames(self) -> list[str]:
        return list(anatomy.landmarks())

    def nextLandmark(self) -> str:
        """The landmark that the next click pairs. Empty when all are paired."""
        return pairing.next_landmark(set(pairing.clicks(state.value("eye"))))

    def skipLandmark(self) -> None:
        with state.changing(), observers.quietly():
            pairing.move_on(self.nextLandmark(), set(pairing.clicks(state.value("eye"))))
            watching.highlight()

    def pairLandmark(self, name: str, pixel: Sequence[float] | None, eye: str | None = None) -> None:
        """Say at which pixel of the frame shown a landmark is seen."""
        if name not in self.landmarkNames():
            raise InputError(f"There is no landmark {name}. There are: {', '.join(self.landmarkNames()) or 'none'}.")
        at_px = None if pixel is None else self._inside([pixel])[0]
        with state.changing():
            node = self.marks("landmarks", eye=eye)
            with observers.quietly():
                marks.set_click(node, name, at_px)
                state.set_value("landmark", "")
                watching.highlight()
            watching.history.append(node)

    def unpairLandmark(self, name: str, eye: str | None = None) -> None:
        self.pairLandmark(name, None, eye)

    def landmarkPairs(self) -> list[Pair]:
        """Each landmark with its click and residual, where it has them. Four clicks give residuals at once."""
        return pairing.pairs(state.value("eye"))

    def lineLabels(self) -> list[str]:
        return inputs.line_labels()

    def addLine(self, label: str, pixels: Pixels, eye: str | None = None, organ: str | None = None) -> None:
        """A traced stretch of the silhouette, the ridge or the ligament."""
        inside_px = self._inside(pixels)
        marks.add_pixels(self.marks("line", label, eye, organ, new=True), inside_px)

    def setMask(self, mask: np.ndarray | str | Path, eye: str | None = None, organ: str | None = None) -> None:
        """The organ's visible part: the non-zero pixels of an (H, W) array or a picture file."""
        marked = read_mask(absolute(mask)) if isinstance(mask, str | Path) else np.asarray(mask) != 0
        width, height = source.required().size
        if marked.shape != (height, width):
            raise InputError(f"The mask has the shape {marked.shape}, and the picture is {width}×{height}.")
        with state.changing():
            pictures.set_mask(self.marks("mask", eye=eye, organ=organ), marked)

    def clickModelReady(self) -> bool:
        """Whether `outlineFromClicks` can run without downloading its network."""
        return bool(state.value("clickModelFolder")) or is_downloaded()

    def outlineFromClicks(
        self,
        inside: Pixels | None = None,
        outside: Pixels | None = None,
        box: Sequence[float] | None = None,
        download: bool = False,
        wait: bool = True,
    ) -> Any:
        """Make the mask with SAM 2.1 from pixels on and off the organ, or a box. By default, those placed as marks."""
        self._require("outlineFromClicks")
        if inside is None and outside is None and box is None:
            inside, outside, corners = (self._placed(kind) for kind in ("inside", "outside", "box"))
            box = [*corners.min(axis=0), *corners.max(axis=0)] if len(corners) == 2 else None
        if box is None and (inside is None or not len(inside)):
            raise InputError("Click on the organ, or draw a box around it.")
        folder = state.value("clickModelFolder")
        prompt = {
            "inside": self._inside([] if inside is None else inside).tolist(),
            "outside": self._inside([] if outside is None else outside).tolist(),
            "box": None if box is None else np.asarray(box).tolist(),
            "model": absolute(folder) if folder else None,
            "download": download,
        }
        return self._outline("outlineFromClicks", state.checked(OutlinePrompt, prompt), wait)

    def outlineFromPatches(self, wait: bool = True) -> Any:
        """Make the mask with the random forest, from this picture's patches."""
        self._require("outlineFromPatches")
        return self._outline("outlineFromPatches", OutlinePrompt(patches=True), wait)

    def bringIntoView(self) -> None:
        """Place the organ to be dragged: where it is if that is in view, else by its clicks, else frontally."""
        self._require("bringIntoView")
        organ, left = anatomy.organ_name(), (source.rig() or {})["left"]
        model, fit = anatomy.models()[organ], display.shown().fits.get(organ)
        poses = [fit.ct_to_camera if fit and fit.status != "lost" else None, pairing.rough_pose(organ, "left")]
        seen = (p for p in poses if p is not None and left.sees(transform(p, placement.centre_mm(model)[None]))[0])
        self._place(next(seen, placement.frontal(model, left)))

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
        self._require("moveModel")
        organ = anatomy.organ_name()
        if self.status() in ("", "lost"):
            self.bringIntoView()
        step = np.array([*np.radians([tiltDeg, turnDeg, rollDeg]), rightMm, downMm, awayMm])
        self._place(nudge(display.shown().fits[organ].ct_to_camera, step, placement.centre_mm(anatomy.models()[organ])))

    def forgetPlacement(self) -> None:
        """Drop the pose given by hand on the frame shown."""
        self._place(None)

    def trainNetwork(self, wait: bool = True) -> Any:
        """Train LCENN for the organ. After a cancel, the same call goes on from where it stopped."""
        self._require("trainNetwork")
        organ, settings, steps = anatomy.organ_name(), inputs.registration_settings(), state.value("trainingSteps")
        training = {"view_range_deg": settings.half_ranges_deg, "seed": settings.seed} | (
            {"steps": steps} if steps else {}
        )
        arguments = {
            "surfaces": {organ: anatomy.models()[organ].surface},
            "settings": state.checked(TrainingSettings, training),
        }
        task = Task("worker_tasks:train_network", arguments, {"done": self._keep}, inputs=[state.node("organData")])
        return runner.start("trainNetwork", task, wait)

    def loadNetwork(self, path: str | Path | None) -> None:
        """Use a trained LCENN, or with None no network."""
        self._require("loadNetwork")
        self._keep(read_network(absolute(path)) if path else None)

    def saveNetwork(self, path: str | Path) -> None:
        self._require("saveNetwork")
        network = camera.network.get()
        assert network is not None
        write_network(absolute(path), network)

    def describeNetwork(self) -> str:
        return network.record.summary() if (network := camera.network.get()) else ""

    def register(self, wait: bool = True) -> Any:
        """Fit the organs to all stills together, or to the frame shown. Returns the library's `Result`."""
        self._require("register")
        gathered = inputs.gather()
        done = partial(self._registered, inputs.basis(gathered))
        return self._start("register", "worker_tasks:register", {"frame": self.frame()}, wait, done, gathered)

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
        if kept.basis.marks and not inputs.marks_are_as_in(kept, frame):
            lines.append("The marks have changed since. Register again.")
        return "\n".join(lines)

    def _inside(self, pixels: Pixels) -> np.ndarray:
        size, points_px = source.required().size, np.asarray(pixels, float)
        if points_px.size and points_px.shape[1:] != (2,):
            raise InputError(f"Give pixels as (u, v) pairs, not in the shape {points_px.shape}.")
        for u, v in points_px:
            if not (-1 <= u <= size[0] and -1 <= v <= size[1]):
                raise InputError(f"({u:.0f}, {v:.0f}) lies outside the {size[0]}×{size[1]} picture.")
        return points_px.reshape(-1, 2)

    def _placed(self, kind: str) -> np.ndarray:
        found = marks.find(frame=self.frame(), eye=state.value("eye"), kind=kind, organ=anatomy.organ_name())
        return marks.pixels(found[-1][1]) if found else np.zeros((0, 2))

    def _outline(self, action: str, prompt: OutlinePrompt, wait: bool) -> Any:
        frame, eye, organ = self.frame(), state.value("eye"), anatomy.organ_name()

        def done(mask: np.ndarray) -> np.ndarray:
            with observers.quietly():
                pictures.set_mask(marks.get(frame, eye, "mask", organ=organ), mask)
                marks.show_only(self.frame())
            watching.observe_nodes()
            return mask

        arguments = {"prompt": prompt, "picture": display.images()[eye], "frame": frame, "eye": eye}
        arguments |= {"patches": _patches(), "organ_labels": list(anatomy.models()[organ].meshes)}
        return self._start(action, "worker_tasks:outline", arguments, wait, done)

    def _place(self, pose: np.ndarray | None) -> None:
        with state.changing():
            placement.place(self.frame(), anatomy.organ_name(), pose)
            watching.show(self.frame())

    def _keep(self, network: NetworkWeights | None) -> str:
        with state.changing():
            camera.network.set(network)
            losses = network.record.losses if network else []
            columns = {
                name: np.array([getattr(each, name) for each in losses]) for name in ("step", "training", "validation")
            }
            tables.set_plot("lossPlot", tables.set_columns("lossTable", "LCENN's training", columns), "Loss")
        return self.describeNetwork()

    def _registered(self, basis: results.Basis, result: Result) -> Generator[None, None, Result]:
        results.registered.set(result, basis)
        yield
        state.set_value("weights", {})
        watching.refresh()
        return result
