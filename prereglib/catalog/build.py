"""Building organ models from structures in memory. Every interface comes through here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from prereglib.catalog.anatomy import find_owners
from prereglib.catalog.cleaning import clean_organs
from prereglib.catalog.deformation import GridModes
from prereglib.catalog.imported import Imported, imported_displacements
from prereglib.catalog.model import Catalog, OrganModel
from prereglib.catalog.modes import extend_to_grid, principal_modes, unfolding_scales
from prereglib.catalog.settings import GENERIC_LOADS, CatalogSettings, Side
from prereglib.catalog.simulation import simulate
from prereglib.catalog.solid import CleanOrgan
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


PRESETS = {"default": Preset(1000, 24, 72, 1.0, False), "paper": Preset(40, 15, 300, 0.97, True)}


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
    imported: Mapping[str, Imported] | None = None,
    progress: Progress = silent,
) -> tuple[dict[str, OrganModel], list[str]]:
    """A model of each of the `organs` among the named shapes, and notes on what had to be changed.

    Every other shape follows the nearest organ, or the one that `follows` names. Where an organ's shape has two
    large parts, `side`, the landmarks (N, 3) or else the tumour picks one. An organ is fixed around `held_mm` (N, 3).
    An organ with an `imported` catalog is not simulated.
    """
    settings = settings or CatalogSettings()
    cleaned, notes = clean_organs(
        shapes,
        organs,
        tumours=settings.tumours,
        side=side,
        landmarks_mm=landmarks_mm,
        follows=follows,
        progress=progress,
    )
    held_mm = np.zeros((0, 3)) if held_mm is None else held_mm
    models, more = model_organs(cleaned, settings, preset, seed, held_mm, imported or {}, progress)
    return models, notes + more


def model_organs(
    organs: Sequence[CleanOrgan],
    settings: CatalogSettings,
    preset: str,
    seed: int,
    held_mm: np.ndarray,
    imported: Mapping[str, Imported],
    progress: Progress,
) -> tuple[dict[str, OrganModel], list[str]]:
    """The second half of `build_organs`, for organs that are already clean."""
    overrides = settings.model_dump(include={"shapes", "tumour_shapes", "modes", "variance"}, exclude_none=True)
    plan = replace(PRESETS[preset], **overrides)
    if plan.as_published and settings.loads == CatalogSettings().loads:
        settings = settings.model_copy(update={"loads": [load for load in settings.loads if load not in GENERIC_LOADS]})
    held = _held_by_organ(organs, settings, held_mm)
    models, notes = {}, []
    for organ in organs:
        tissue = lay_out(organ)
        if organ.name in imported:
            displacements_mm = imported_displacements(imported[organ.name], tissue, settings.rms_mm)
            loads = np.full(len(displacements_mm), "imported")
        else:
            rng = np.random.default_rng(seed)
            loads, displacements_mm = simulate(
                tissue, settings, plan.shapes, plan.tumour_shapes, held[organ.name], rng, progress
            )
        scales = unfolding_scales(tissue.body, displacements_mm)
        folded = np.count_nonzero(scales < 1)
        if folded and (organ.name in imported or settings.rms_mm):
            notes.append(f"{organ.name}: scaled down {folded} of {len(scales)} shapes, which would have folded.")
        models[organ.name] = _analyse(tissue, loads, displacements_mm * scales[:, None, None], plan)
    return models, notes


def _held_by_organ(
    organs: Sequence[CleanOrgan], settings: CatalogSettings, held_mm: np.ndarray
) -> dict[str, np.ndarray]:
    """The held points (N, 3) of each organ. Refuses those points, and settings, that fit no organ."""
    meshes = {organ.name: organ.meshes for organ in organs}
    if unknown := set(settings.stiffness_kpa).difference(*meshes.values()):
        raise InputError(f"A stiffness is given for '{min(unknown)}', which is not among the structures.")
    owners = find_owners(meshes, "held point", [(str(n), point[None]) for n, point in enumerate(held_mm, 1)])
    return {name: held_mm[np.array(owners, str) == name] for name in meshes}


def _analyse(tissue: Tissue, loads: np.ndarray, displacements_mm: np.ndarray, plan: Preset) -> OrganModel:
    """The model whose modes are the principal components of these shapes."""
    body, organ = tissue.body, tissue.organ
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
        tuple(name for name in organ.structures if name not in organ.tumours),
        organ.cut_vertices,
    )
