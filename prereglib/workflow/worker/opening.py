"""The tasks that read a case or a result for the scene."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from prereglib.catalog.volume import Shape, Volume
from prereglib.errors import InputError
from prereglib.io.anatomy import read_positions_mm, read_shapes
from prereglib.io.case import Case
from prereglib.io.model_file import ModelFile
from prereglib.io.network_file import read_network
from prereglib.io.recording import Images, open_recording
from prereglib.io.results import Result
from prereglib.io.results_file import load_result
from prereglib.io.results_folder import source_of
from prereglib.registration.nrivr.weights import NetworkWeights
from prereglib.workflow.job import Job
from prereglib.workflow.worker.link import Link


@dataclass(frozen=True, eq=False)
class OpenedCase:
    """All of a case that goes into a scene."""

    case: Case
    job: Job
    """Without its recording."""
    models: ModelFile
    shapes: dict[str, Shape]
    held_mm: np.ndarray
    ct: Volume | None
    network: NetworkWeights | None
    frame_count: int = 0
    layout: str = "single"
    stills: list[Images] = field(default_factory=list)
    regions: dict[str, np.ndarray] = field(default_factory=dict)


def open_case(link: Link, path: Path) -> OpenedCase:
    from prereglib.io.anatomy_volumes import read_volume
    from prereglib.workflow import load

    link.progress("Reading the case", 0, 0)
    case = load.open_case(path)
    section = case.anatomy
    with load.read_job(case, progress=link.progress) as job:
        opened = OpenedCase(
            case,
            replace(job, recording=None),
            ModelFile(job.anatomy.organs, list(job.anatomy.notes), dict(job.provenance["model"])),
            {name: _trimmed(shape) for name, shape in read_shapes(section).items()},
            read_positions_mm(section.held, section.coordinates),
            read_volume(section.ct) if section.ct else None,
            read_network(case.registration.network) if case.registration.network else None,
        )
        if case.camera is None:
            return opened
        recording = job.recording or open_recording(case)  # With a calibration alone, it has one blank still.
        return replace(
            opened,
            job=replace(opened.job, rig=recording.rig),
            frame_count=len(recording),
            layout=recording.packing.layout if recording.packing else "single",
            stills=[images for _, images in recording.frames()] if case.images else [],
            regions=recording.regions,
        )


def open_demo(link: Link, folder: Path | None, settings: dict[str, Any]) -> OpenedCase:
    """Generate the phantom, unless the folder holds it already, and open it."""
    from prereglib.phantom.settings import PhantomSettings
    from prereglib.workflow.cache import cache_folder, cache_key
    from prereglib.workflow.demo import demo_case

    phantom = PhantomSettings(**settings)
    demos = cache_folder().with_name(f"{cache_folder().name}-demo")
    return open_case(
        link, demo_case(folder or demos / cache_key(asdict(phantom), code=[])[:12], phantom, link.progress)
    )


def open_result(link: Link, folder: Path) -> Result:
    link.progress("Reading the result", 0, 0)
    return load_result(folder)


def open_run(link: Link, folder: Path, case: Path) -> tuple[OpenedCase, Result]:
    """A case, and what `prereg run` made of exactly that case."""
    from prereglib.workflow import load

    result = open_result(link, folder)
    if source_of(folder) != load.case_key(load.open_case(case)):
        raise InputError(
            f"{folder} is not this release's result of {case} as it now stands. Run the case again, or open the "
            "result without it."
        )
    return open_case(link, case), result


def _trimmed(shape: Shape) -> Shape:
    """A mask without the empty voxels around it, which would only hold up the application."""
    if not isinstance(shape, Volume):
        return shape
    spans = [np.flatnonzero(shape.values.any(axis=others))[[0, -1]] for others in ((1, 2), (0, 2), (0, 1))]
    shift = np.eye(4)
    shift[:3, 3] = [first for first, _ in spans]
    return Volume(shape.values[tuple(slice(first, last + 1) for first, last in spans)], shape.index_to_ct @ shift)
