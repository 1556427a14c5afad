"""Building organ models from structures in memory. Every interface comes through here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from prereglib.catalog.cleaning import clean_organs
from prereglib.catalog.deformation import GridModes
from prereglib.catalog.model import Catalog, OrganModel
from prereglib.catalog.modes import extend_to_grid, principal_modes, unfolding_scales
from prereglib.catalog.settings import CatalogSettings, Side
from prereglib.catalog.simulation import simulate
from prereglib.catalog.tissue import Tissue, lay_out
from prereglib.catalog.volume import Shape
from prereglib.errors import InputError
from prereglib.progress import Progress, silent


@dataclass(frozen=True)
class Preset:
    shapes: int
    tumour_shapes: int
    modes: int
    variance: float
    as_published: bool
    """Nosrati et al. take modes about the catalog's mean, and for organ and tumour apart.

    Otherwise they are taken together about the CT's own shape, which is then what is assumed without evidence.
    """


PRESETS = {"default": Preset(400, 24, 72, 1.0, False), "paper": Preset(40, 15, 300, 0.97, True)}


def build_organs(
    shapes: Mapping[str, Shape],
    organs: Sequence[str],
    settings: CatalogSettings | None = None,
    *,
    preset: str = "default",
    seed: int = 0,
    side: Side | None = None,
    landmarks_mm: np.ndarray | None = None,
    held_mm: np.ndarray | None = None,
    follows: Mapping[str, str] | None = None,
    progress: Progress = silent,
) -> tuple[dict[str, OrganModel], list[str]]:
    """A model of each of the `organs` among the named shapes, and notes on what cleaning them changed.

    Every other shape follows the nearest organ, or the one that `follows` names. Where an organ's shape has two
    large parts, `side`, the landmarks (N, 3) or else the tumour picks one. An organ is fixed around `held_mm` (N, 3).
    """
    settings = settings or CatalogSettings()
    if unknown := settings.stiffness_kpa.keys() - shapes.keys():
        raise InputError(f"A stiffness is given for '{min(unknown)}', but the structures are: {', '.join(shapes)}.")
    overrides = settings.model_dump(include={"shapes", "tumour_shapes", "modes", "variance"}, exclude_none=True)
    plan = Preset(**vars(PRESETS[preset]) | overrides)
    progress("Cleaning the anatomy", 0, 1)
    cleaned, notes = clean_organs(
        shapes, organs, tumours=settings.tumours, side=side, landmarks_mm=landmarks_mm, follows=follows
    )
    progress("Cleaning the anatomy", 1, 1)
    held_mm = np.zeros((0, 3)) if held_mm is None else held_mm
    models = {}
    for organ in cleaned:
        tissue = lay_out(organ)
        rng = np.random.default_rng(seed)
        loads, displacements_mm = simulate(tissue, settings, plan.shapes, plan.tumour_shapes, held_mm, rng, progress)
        models[organ.name] = _analyse(tissue, loads, displacements_mm, plan)
    return models, notes


def _analyse(tissue: Tissue, loads: np.ndarray, displacements_mm: np.ndarray, plan: Preset) -> OrganModel:
    """The model whose modes are the principal components of these shapes."""
    body, organ = tissue.body, tissue.organ
    displacements_mm = displacements_mm * unfolding_scales(body, displacements_mm)[:, None, None]
    groups = [loads != "tumour", loads == "tumour"] if plan.as_published else [np.ones(len(loads), bool)]
    mean_mm = np.zeros_like(displacements_mm[0])
    modes, weights, variances, total = [], [], [], 0.0
    for group in filter(np.any, groups):
        centred = plan.as_published and group.sum() > 1
        centre_mm = displacements_mm[group].mean(axis=0) if centred else np.zeros_like(mean_mm)
        own = principal_modes(displacements_mm[group] - centre_mm, tissue.importance, plan.variance)
        mean_mm += centre_mm
        modes.append(own[0])
        weights.append(np.zeros((len(loads), len(own[0]))))
        weights[-1][group] = own[1]
        variances.append(own[2])
        total += own[3]
    order = np.argsort(-np.concatenate(variances), kind="stable")[: plan.modes]
    modes_mm, shape_weights = np.concatenate(modes)[order], np.hstack(weights)[:, order]
    # Dropping the last modes changes each shape a little, so it is checked again as the model holds it.
    shape_weights *= unfolding_scales(body, mean_mm + np.tensordot(shape_weights, modes_mm, 1))[:, None]
    fields_mm = extend_to_grid(body, np.concatenate([mean_mm[None], modes_mm]))
    return OrganModel(
        organ.name,
        organ.surface,
        organ.structures,
        organ.exposure_mm,
        GridModes(body.origin_mm, body.spacing_mm, fields_mm[..., 0].copy(), fields_mm[..., 1:].copy()),
        Catalog(tuple(map(str, loads)), shape_weights, np.concatenate(variances)[order] / total),
    )
