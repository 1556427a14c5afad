"""Masks from clicks or patches, for the panel, the console and the case file."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from prereglib.errors import InputError
from prereglib.outlining.clicks import FILES, ClickOutliner
from prereglib.outlining.prompt import OutlinePrompt
from prereglib.registration.annotation import Annotation, Patch
from prereglib.workflow.cache import cache_key, cached


def outline_mask(
    prompt: OutlinePrompt,
    picture: np.ndarray,
    *,
    patches: Sequence[Patch] = (),
    organ_labels: Collection[str] = (),
    valid: np.ndarray | None = None,
) -> np.ndarray:
    """The organ's visible part (H, W). SAM and the last picture's encoding are kept, so call this on every click.

    `organ_labels` says which of the `patches` are the organ's: its own name and those of the structures on it.
    """
    if prompt.patches:
        from prereglib.outlining.patches import mask_from_patches

        return mask_from_patches(picture, patches, organ_labels, valid)
    prompt.check_within(picture.shape[1], picture.shape[0])
    outliner = _outliner(prompt.model, prompt.download)
    outliner.look_at(picture)
    return outliner.mask(prompt.inside, prompt.outside, prompt.box, valid)


def with_outline(
    annotation: Annotation,
    prompt: OutlinePrompt,
    picture: np.ndarray,
    *,
    organ_labels: Collection[str],
    valid: np.ndarray | None = None,
    use_cache: bool = True,
) -> Annotation:
    """The annotation with the mask that its case entry asks for. A rerun takes SAM's from the cache."""

    def build() -> dict[str, np.ndarray]:
        mask = outline_mask(prompt, picture, patches=annotation.patches, organ_labels=organ_labels, valid=valid)
        if not mask.any():
            raise InputError(
                f"The outline of frame {annotation.frame} ({annotation.eye}) is empty. Point further inside the organ."
            )
        return {"mask": mask}

    if prompt.patches:
        return replace(annotation, mask=build()["mask"])
    files = [prompt.model / name for name in FILES if (prompt.model / name).is_file()] if prompt.model else None
    key = cache_key(picture, valid, prompt.inside, prompt.outside, prompt.box, files, code=["outlining"])
    return replace(annotation, mask=cached("outline", key, build, use_cache=use_cache)["mask"])


@lru_cache(maxsize=1)
def _outliner(folder: Path | None, download: bool) -> ClickOutliner:
    return ClickOutliner(folder, download=download)
