"""From the organs' fits in a frame to that frame's result."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from prereglib.catalog.anatomy import Anatomy
from prereglib.fitting.fit import Estimate, OrganFit
from prereglib.io.results import FrameResult, Target

_SIGMAS_IN_RADIUS95 = 2.8
"""For an error that is equally likely along each of three axes."""


class Locator:
    """Finds the targets, and the uncertainty of targets and structures, with one product for each organ."""

    def __init__(self, anatomy: Anatomy) -> None:
        self._anatomy = anatomy
        self._targets = {
            organ: [name for name, point in anatomy.targets.items() if point.organ == organ] for organ in anatomy.organs
        }
        self._probes = {}
        for organ, model in anatomy.organs.items():
            points_mm = [anatomy.targets[name].position_mm for name in self._targets[organ]]
            for mesh in model.meshes.values():
                points_mm.extend(mesh.vertices_mm[[*mesh.vertices_mm.argmin(axis=0), *mesh.vertices_mm.argmax(axis=0)]])
            self._probes[organ] = model.modes.embed(np.array(points_mm))

    def locate(self, frame: int, time_s: float, estimates: Mapping[str, Estimate]) -> FrameResult:
        """An organ without an estimate is lost."""
        fits: dict[str, OrganFit] = {}
        targets: dict[str, Target] = {}
        radii: dict[str, float] = {}
        for organ, model in self._anatomy.organs.items():
            names, probes, estimate = self._targets[organ], self._probes[organ], estimates.get(organ)
            fit = estimate or OrganFit(np.eye(4), np.zeros(model.modes.mode_count), "lost")
            fits[organ] = OrganFit(fit.ct_to_camera, fit.weights, fit.status)
            if estimate is None or estimate.status == "lost":
                positions_mm, radii_mm = np.full((len(probes), 3), np.nan), np.full(len(probes), np.nan)
            else:
                positions_mm, radii_mm = estimate.locate(probes), estimate.radius95_mm(probes)
            targets |= {name: Target(positions_mm[i], float(radii_mm[i]), fit.status) for i, name in enumerate(names)}
            radii |= dict(zip(model.meshes, radii_mm[len(names) :].reshape(-1, 6).max(axis=1).tolist(), strict=True))
        return FrameResult(frame, time_s, fits, {name: targets[name] for name in self._anatomy.targets}, radii)

    def moved(self, found: FrameResult, organ: str, fit: OrganFit) -> FrameResult:
        """A frame's result with another fit for one organ, and the uncertainty that it had."""
        targets = dict(found.targets)
        if fit.status != "lost":
            for name, position_mm in zip(self._targets[organ], fit.locate(self._probes[organ]), strict=False):
                targets[name] = Target(position_mm, targets[name].radius95_mm, fit.status)
        return replace(found, fits=found.fits | {organ: fit}, targets=targets)

    def merged(self, found: FrameResult, other: FrameResult, organs: list[str]) -> FrameResult:
        """A frame's result with some organs taken from another result for the same frame."""
        structures = [name for organ in organs for name in self._anatomy.organs[organ].meshes]
        return replace(
            found,
            fits=found.fits | {organ: other.fits[organ] for organ in organs},
            targets=found.targets | {name: other.targets[name] for organ in organs for name in self._targets[organ]},
            radius95_mm=found.radius95_mm | {name: other.radius95_mm[name] for name in structures},
            elapsed_ms=found.elapsed_ms + other.elapsed_ms,
        )

    def agree(self, first: FrameResult, second: FrameResult, organ: str) -> bool:
        """Whether the second result puts each of the organ's targets within the first's radius."""
        return all(
            np.linalg.norm(first.targets[name].position_mm - second.targets[name].position_mm)
            <= first.targets[name].radius95_mm
            for name in self._targets[organ]
        )

    def recalled(self, found: FrameResult, organ: str) -> Estimate:
        """An estimate to continue from, as uncertain as the stored result says."""
        radii_mm = [found.targets[name].radius95_mm for name in self._targets[organ]] or [found.radius95_mm[organ]]
        return self.uncertain(organ, found.fits[organ], float(np.mean(radii_mm)))

    def uncertain(self, organ: str, fit: OrganFit, radius95_mm: float) -> Estimate:
        """A fit with a plain covariance, under which its pose and its shape share about this radius."""
        vertices_mm = self._anatomy.organs[organ].surface.vertices_mm
        pivot_mm, variance = vertices_mm.mean(axis=0), (radius95_mm / _SIGMAS_IN_RADIUS95) ** 2
        lever_mm2 = np.square(vertices_mm - pivot_mm).sum(axis=1).mean()
        reach_mm2 = np.square(self._probes[organ].modes_mm).sum(axis=2).mean()
        shape = min(1.0, variance / 3 / max(reach_mm2, 1e-9))
        covariance = np.diag([*[variance / 2 / lever_mm2] * 3, *[variance / 2] * 3, *[shape] * len(fit.weights)])
        return Estimate(fit.ct_to_camera, fit.weights, fit.status, pivot_mm, covariance)
