"""Learning what each tissue looks like from a job's annotations."""

from collections.abc import Mapping

import numpy as np

from prereglib.fitting.fit import OrganFit
from prereglib.geometry.pose import transform
from prereglib.geometry.silhouette import silhouette
from prereglib.io.results import Result
from prereglib.registration.annotation import BACKGROUND, TOOL, Patch
from prereglib.tracking.appearance import Appearance, patches_from_mask, train_appearance
from prereglib.tracking.colours import LEVELS, UNKNOWN
from prereglib.workflow.job import Job


def appearance_for(
    job: Job,
    result: Result | None = None,
    frame: int | None = None,
    images: dict[str, np.ndarray] | None = None,
    fits: Mapping[str, OrganFit] | None = None,
) -> Appearance:
    """The forest, trained on all of the user's patches.

    An organ or the background that has none is sampled on one frame, by default the first marked one: from the
    organ's mask there, or else from the silhouette of its fit.
    """
    frame = next(iter(job.marked_frames), 0) if frame is None else frame
    images = images or job.images(frame)
    samples = [
        (images[marks.eye] if marks.frame == frame else job.picture(marks.frame, marks.eye), list(marks.patches))
        for marks in sorted(job.annotations, key=lambda marks: marks.frame)
        if marks.patches
    ]
    lacking = {*job.anatomy.organs, BACKGROUND} - {patch.label for _, patches in samples for patch in patches}
    if lacking:
        eye = next((a.eye for a in job.annotations_of(frame) if a.mask is not None), "left")
        valid = (result.valid if result else job.valid or {}).get(eye)
        patches = _sampled(_organ_masks(job, frame, eye, fits or {}), valid)
        samples.append((images[eye], [patch for patch in patches if patch.label in lacking]))
    return train_appearance([sample for sample in samples if sample[1]], seed=job.tracking.seed)


def tool_colours(appearance: Appearance) -> np.ndarray | None:
    """The colours that the forest takes for a tool's, as a table that needs no forest to read."""
    if TOOL not in appearance.labels:
        return None
    tool = appearance.colours[:, appearance.labels.index(TOOL)]
    return (2 * tool > appearance.colours.sum(axis=1) + UNKNOWN / 10).reshape((LEVELS,) * 3)


def _organ_masks(job: Job, frame: int, eye: str, fits: Mapping[str, OrganFit]) -> dict[str, np.ndarray]:
    camera = job.rig[eye]
    masks = {a.organ: a.mask for a in job.annotations_of(frame) if a.eye == eye and a.organ and a.mask is not None}
    for organ, fit in fits.items():
        if organ not in masks and fit.status != "lost":
            model = job.anatomy.organs[organ]
            vertices_mm = transform(camera.left_to_eye, fit.locate(model.embed_surface()))
            masks[organ] = silhouette(model.surface, vertices_mm, camera)
    return masks


def _sampled(masks: Mapping[str, np.ndarray], valid: np.ndarray | None) -> list[Patch]:
    """Patches in and around each mask, clear of the other organs."""
    patches = []
    for organ, mask in masks.items():
        others = [other for name, other in masks.items() if name != organ]
        for patch in patches_from_mask(mask, organ, valid):
            if not any(other[patch.top : patch.bottom, patch.left : patch.right].any() for other in others):
                patches.append(patch)
    return patches
