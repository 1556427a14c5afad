"""Training, caching and loading LCENN. Torch is imported only when there is a network to train or use."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from prereglib.catalog.model import OrganModel
from prereglib.errors import InputError
from prereglib.extras import require_extra
from prereglib.geometry.mesh import Mesh
from prereglib.io.model_file import DAMAGE, Arrays, read_arrays, write_arrays
from prereglib.io.network_file import network_from_arrays, network_to_arrays, read_network
from prereglib.progress import Progress, silent
from prereglib.registration.nrivr.settings import TrainingSettings
from prereglib.registration.nrivr.weights import NetworkWeights
from prereglib.registration.settings import RegistrationSettings
from prereglib.workflow.cache import SUFFIX, cache_folder, cache_key, cached

if TYPE_CHECKING:
    from prereglib.registration.nrivr.estimator import PoseNetwork

_OWN_CODE = ("estimator", "examples", "field", "frames", "lcenn", "prior_set", "training", "weights")
TRAINING_CODE = (
    *(f"registration/nrivr/{name}.py" for name in _OWN_CODE),
    *("registration/contours.py", "registration/starts.py", "catalog/surfaces.py"),
    *("geometry/camera.py", "geometry/mesh.py", "geometry/silhouette.py"),
)


def network_for(
    model: OrganModel, settings: RegistrationSettings, *, use_cache: bool = True, progress: Progress = silent
) -> "PoseNetwork | None":
    """The network that the settings name; else one trained for this patient if they ask for it; else none."""
    if settings.network:
        weights = read_network(settings.network)
        try:
            return bind_network(weights, model)
        except InputError as error:
            raise InputError(f"{settings.network}: {error}") from None
    if settings.preset != "paper" and not settings.train_network:
        return None
    training = TrainingSettings(view_range_deg=settings.half_ranges_deg, seed=settings.seed)
    weights = train_network({model.name: model.surface}, training, use_cache=use_cache, progress=progress)
    return bind_network(weights, model)


def bind_network(weights: NetworkWeights, model: OrganModel) -> "PoseNetwork":
    """The network ready for `register`. Raises `InputError` if it was trained for another patient."""
    require_extra("network", "torch")
    from prereglib.registration.nrivr.estimator import PoseNetwork

    return PoseNetwork(weights, model.surface)


def train_network(
    surfaces: Mapping[str, Mesh],
    settings: TrainingSettings | None = None,
    *,
    use_cache: bool = True,
    progress: Progress = silent,
) -> NetworkWeights:
    """LCENN for one organ's surface, or across several patients'. After an interruption, the same call resumes."""
    settings, meshes = settings or TrainingSettings(), [surfaces[name] for name in sorted(surfaces)]
    key = cache_key([(mesh.vertices_mm, mesh.faces) for mesh in meshes], settings, code=TRAINING_CODE)
    checkpoint = cache_folder() / f"lcenn-unfinished-{key}{SUFFIX}"

    def build() -> Arrays:
        require_extra("network", "torch")
        from prereglib.registration.nrivr.training import train

        for weights in train(meshes, settings, _resumable(checkpoint) if use_cache else None, progress):
            if use_cache:
                with suppress(OSError):  # As in the cache, a folder that cannot be written only costs time.
                    if weights.finished:
                        checkpoint.unlink()
                    else:
                        write_arrays(checkpoint, network_to_arrays(weights))
        return network_to_arrays(weights)

    return network_from_arrays(cached("lcenn", key, build, use_cache=use_cache))


def read_cohort(folder: Path, coordinates: str = "LPS", progress: Progress = silent) -> dict[str, Mesh]:
    """The cleaned surface in each mesh file of a folder that has one file for each patient."""
    from prereglib.catalog.cleaning import clean_organs
    from prereglib.io.anatomy_meshes import READERS, read_mesh

    paths = sorted(path for path in folder.iterdir() if path.suffix.lower() in READERS and path.name[0] != ".")
    if not paths:
        raise InputError(f"{folder} holds no meshes ({', '.join(READERS)}).")
    surfaces = {}
    for done, path in enumerate(paths):
        progress("Reading the organs", done, len(paths))
        mesh = read_mesh(path, coordinates)
        try:
            surfaces[path.name] = clean_organs({"organ": mesh}, ["organ"])[0][0].surface
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
    return surfaces


def _resumable(checkpoint: Path) -> NetworkWeights | None:
    try:
        return network_from_arrays(read_arrays(checkpoint))
    except (OSError, KeyError, *DAMAGE):
        return None
