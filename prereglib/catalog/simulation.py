"""The catalog's shapes: how an elastic organ answers each load."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from prereglib.catalog.loads import Loads
from prereglib.catalog.modes import without_rigid_motion
from prereglib.catalog.settings import GENERIC_LOADS, CatalogSettings
from prereglib.catalog.tissue import Tissue
from prereglib.errors import InputError
from prereglib.progress import Progress

ORGAN_KPA, TUMOUR_KPA = 5.0, 15.0


@dataclass(frozen=True)
class Recipe:
    shapes: float
    """This load's share of the catalog's shapes."""
    variance: float
    """Its share of the catalog's variance."""
    bedded: bool
    """Whether the organ lies in its bed, where a load acts locally, or has been freed and bends as a whole."""


RECIPES = {
    "pneumoperitoneum": Recipe(0.016, 0.02, bedded=False),
    "gravity": Recipe(0.02, 0.02, bedded=False),
    "breathing": Recipe(0.016, 0.02, bedded=False),
    "lift": Recipe(0.036, 0.04, bedded=False),
    "neighbours": Recipe(0.192, 0.145, bedded=True),
    "tool": Recipe(0.12, 0.05, bedded=True),
    "bend": Recipe(0.25, 0.37, bedded=True),
    "flow": Recipe(0.18, 0.17, bedded=True),
    "swell": Recipe(0.12, 0.085, bedded=True),
    "stretch": Recipe(0.05, 0.075, bedded=True),
    "tumour": Recipe(0.0, 0.005, bedded=True),
}
DEEPEST = 4.0
"""About the most that any point moves under a simulated cause, as a multiple of the catalog's root mean square."""
FREE_REACH, BEDDED_REACH = 1.5, 0.12
"""How far a load is felt through the tissue, as a multiple of the organ's size. This sets the springs' stiffness."""


def usual_rms_mm(size_mm: float) -> float:
    """About 2.5 mm for a kidney and 6 mm for a liver: a larger organ also bends more for its size."""
    return 2.5 * (size_mm / 58) ** 1.25


def simulate(
    tissue: Tissue,
    settings: CatalogSettings,
    shapes: int,
    tumour_shapes: int,
    held_mm: np.ndarray,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[np.ndarray, np.ndarray]:
    """Each shape's load (S,) and its displacement (S, N, 3) of the body's nodes, with rigid motion removed."""
    body, organ = tissue.body, tissue.organ
    names = _draw_up(settings, shapes, tumour_shapes if tissue.tumours else 0)
    organ_kpa = settings.stiffness_kpa.get(organ.name, ORGAN_KPA)
    modulus = np.ones(body.fill.shape)
    for name, share in tissue.shares.items():
        ratio = settings.stiffness_kpa.get(name, TUMOUR_KPA if name in organ.tumours else organ_kpa) / organ_kpa
        modulus *= ratio ** np.minimum(share / np.maximum(body.fill, 1e-9), 1)
    stiffness = body.stiffness(modulus, settings.poisson_ratio)

    held = np.zeros(len(body.nodes))
    if len(held_mm):
        reach_mm = max(settings.held_radius_mm, body.spacing_mm)
        held[KDTree(held_mm).query(body.nodes_mm)[0] <= reach_mm] = 1e3 * stiffness.diagonal().max()
        if tissue.volumes_mm3[held > 0].sum() > 0.9 * tissue.volumes_mm3.sum():
            raise InputError(f"The held points fix nearly all of '{organ.name}'. Hold fewer, or lower held_radius_mm.")
    springs = body.lumped_mm3(body.fill) / tissue.size_mm**2
    loads = Loads(tissue, settings, springs / BEDDED_REACH**2, rng)
    forces = np.array([getattr(loads, name)() for name in names])
    bedded = np.array([RECIPES[name].bedded for name in names])
    displacements = np.zeros_like(forces)
    for done, (chosen, reach) in enumerate(((~bedded, FREE_REACH), (bedded, BEDDED_REACH))):
        progress(f"Simulating {organ.name}", done, 2)
        if chosen.any():
            displacements[chosen] = body.displace(stiffness, springs / reach**2 + held, forces[chosen])
    progress(f"Simulating {organ.name}", 2, 2)

    # Where the user holds the organ, its shapes stay put there too, instead of staying put on average.
    if not held.any():
        displacements = without_rigid_motion(displacements, body.nodes_mm, tissue.volumes_mm3)
    return names, _sized(displacements, names, tissue, settings.rms_mm or usual_rms_mm(tissue.size_mm))


def _sized(displacements: np.ndarray, names: np.ndarray, tissue: Tissue, rms_mm: float) -> np.ndarray:
    """Scale each shape (S, N, 3) so that the catalog as a whole moves the tissue by `rms_mm`."""
    squares = np.square(displacements).sum(axis=2)
    mean_squares = squares @ tissue.importance
    shares = np.array([RECIPES[name].variance / np.count_nonzero(names == name) for name in names])
    # A local load would have to dig very deep to move the whole organ by its share.
    gains = np.minimum(shares / shares.mean() / mean_squares, DEEPEST**2 / squares.max(axis=1))
    for name in set(names).intersection(GENERIC_LOADS):
        # Their draws keep their relative sizes: an organ bends more along its length than across it.
        gains[names == name] = shares[names == name] / shares.mean() / mean_squares[names == name].mean()
    return displacements * (rms_mm * np.sqrt(gains / np.mean(gains * mean_squares)))[:, None, None]


def _draw_up(settings: CatalogSettings, shapes: int, tumour_shapes: int) -> np.ndarray:
    """The load of each shape."""
    kinds = [name for name in RECIPES if name in settings.loads and name != "tumour"]
    ends = np.cumsum([0] + [RECIPES[name].shapes for name in kinds])
    counts = np.diff(np.round(ends / ends[-1] * shapes)).astype(int) if kinds else []
    names = np.repeat([*kinds, "tumour"], [*counts, tumour_shapes if "tumour" in settings.loads else 0])
    if not len(names):
        raise InputError("The only load is 'tumour', but there are no tumour shapes to simulate. Add another load.")
    return names
