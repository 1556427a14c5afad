"""Training LCENN for one patient or across several, as the paper does: Adam, batches of 16, mean squared error."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import ceil

import numpy as np
import torch
from torch import Tensor

from prereglib.catalog.surfaces import simplify
from prereglib.errors import InputError
from prereglib.geometry.mesh import Mesh
from prereglib.progress import Progress, silent
from prereglib.registration.nrivr.estimator import estimate_views
from prereglib.registration.nrivr.examples import Examples, draw_examples
from prereglib.registration.nrivr.frames import centre_and_size, extents_mm
from prereglib.registration.nrivr.lcenn import Lcenn, spline_activations
from prereglib.registration.nrivr.prior_set import PriorSet, build_prior_set, view_grid
from prereglib.registration.nrivr.settings import TrainingSettings
from prereglib.registration.nrivr.weights import Loss, NetworkWeights, PoseError, TrainingRecord

BATCH = 16
_FACES = 4000
"""Enough for an outline that is true to a fraction of a millimetre."""
_ROUND = 32
"""Batches whose examples are drawn together."""
_LEARNING_RATE = 2e-3
_ADAM_STATE = ("step", "exp_avg", "exp_avg_sq")
_CHECKS = 400
"""Unseen examples behind each validation loss and each reported error."""


def split_patients(count: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Indices for training, validation and testing, in the paper's 200 : 30 : 40. One patient is all three."""
    order = np.random.default_rng(seed).permutation(count)
    if count == 1:
        return order, order, order
    if count < 3:
        raise InputError("Training across patients needs at least three organs, to train, validate and test on.")
    validation, test = max(round(count * 30 / 270), 1), max(round(count * 40 / 270), 1)
    return order[validation + test :], order[:validation], order[validation : validation + test]


def train(
    surfaces: Sequence[Mesh],
    settings: TrainingSettings,
    resume: NetworkWeights | None = None,
    progress: Progress = silent,
) -> Iterator[NetworkWeights]:
    """Yield checkpoints, and last the finished network. Resuming from any checkpoint gives the same result."""
    groups = [
        [simplify(surfaces[i], _FACES) for i in indices] for indices in split_patients(len(surfaces), settings.seed)
    ]
    rng = np.random.default_rng([settings.seed, 0])
    prior = build_prior_set(groups[0], _grid_angles(len(groups[0]), settings, rng), settings, rng, progress)
    roll_deg = settings.view_range_deg[2]
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    validation = _tensors(draw_examples(_unseen_set(groups[1], settings, rng), _CHECKS, roll_deg, rng), device)

    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        lcenn = (Lcenn.from_arrays(resume.arrays) if resume else Lcenn()).to(device)
    adam = torch.optim.Adam(lcenn.parameters(), _LEARNING_RATE, betas=(0.9, 0.9999), fused=True)
    if resume:
        record = resume.record
        for name, parameter in lcenn.named_parameters():
            adam.state[parameter] = {k: torch.tensor(resume.arrays[f"{k}/{name}"], device=device) for k in _ADAM_STATE}
    else:
        record = TrainingRecord(
            settings=settings,
            patients=(len(groups[0]), len(groups[1]), len(groups[2])),
            extents_mm=tuple(extents_mm(surfaces[0])) if len(surfaces) == 1 else None,
        )

    stride = _ROUND * min(ceil(settings.steps / _ROUND / 30), 200)
    while record.step < settings.steps:
        end, losses = min(record.step + stride, settings.steps), []
        for step in range(record.step, end, _ROUND):
            progress("Training LCENN", step, settings.steps)
            draw = np.random.default_rng([settings.seed, 1, step])
            examples = draw_examples(prior, BATCH * min(_ROUND, end - step), roll_deg, draw)
            done = (step + min(_ROUND, end - step) / 2) / settings.steps
            adam.param_groups[0]["lr"] = _LEARNING_RATE * min(done / 0.03, 1, (1 - done) / 0.7)
            losses.append(_learn(lcenn, adam, examples, device))
        with torch.no_grad():
            loss = Loss(step=end, training=float(np.mean(losses)), validation=float(_loss(lcenn, *validation)))
        record = record.model_copy(update={"step": end, "losses": [*record.losses, loss]})
        state = {f"{k}/{name}": adam.state[each][k] for name, each in lcenn.named_parameters() for k in _ADAM_STATE}
        yield NetworkWeights(_arrays(lcenn.state_dict() | state), record)

    size_mm = float(np.mean([centre_and_size(surface)[1] for surface in groups[2]]))
    errors = {}
    for name, whole in (("whole", True), ("spoilt", False)):
        unseen = _unseen_set(groups[2], settings, rng, deform=not whole)
        examples = draw_examples(unseen, _CHECKS, roll_deg, rng, whole_share=whole)
        degrees, sizes = estimate_views(lcenn, examples.rays, examples.joined).errors(examples.views)
        errors[name] = PoseError(translation_mm=size_mm * sizes.mean(), rotation_deg=degrees.mean())
    progress("Training LCENN", settings.steps, settings.steps)
    yield NetworkWeights(_arrays(lcenn.state_dict()), record.model_copy(update=errors))


def _grid_angles(patients: int, settings: TrainingSettings, rng: np.random.Generator) -> np.ndarray:
    """Viewpoints (S, B, 3) that go through the whole grid, in a random order, as often as there are contours for."""
    grid = view_grid(settings)
    return np.resize(rng.permutation(grid), (patients, max(settings.contours // patients, 500), 3))


def _unseen_set(
    surfaces: Sequence[Mesh], settings: TrainingSettings, rng: np.random.Generator, deform: bool = True
) -> PriorSet:
    """Outlines from viewpoints off the grid."""
    shape = len(surfaces), ceil(_CHECKS / 2 / len(surfaces)), 3
    return build_prior_set(surfaces, rng.uniform(-1, 1, shape) * view_grid(settings)[-1], settings, rng, deform=deform)


def _learn(lcenn: Lcenn, adam: torch.optim.Adam, examples: Examples, device: torch.device) -> float:
    """Take a step on each batch of the examples. Returns the mean loss."""
    losses = []
    with _small_batches():
        for batch in zip(*(tensor.split(BATCH) for tensor in _tensors(examples, device)), strict=True):
            adam.zero_grad()
            loss = _loss(lcenn, *batch)
            loss.backward()
            adam.step()
            losses.append(loss.detach())
    return float(torch.stack(losses).mean())


def _loss(lcenn: Lcenn, activations: Tensor, targets: Tensor, importance: Tensor) -> Tensor:
    return (importance[:, None] * (lcenn(activations) - targets).square()).mean()


def _tensors(examples: Examples, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    rays, joined, targets, importance = (
        torch.tensor(array, dtype=torch.float32, device=device)
        for array in (examples.rays, examples.joined, examples.frames.encode(examples.views), examples.importance)
    )
    # Pieces this small stay in the processor's cache.
    pieces = [slice(first, first + 2 * BATCH) for first in range(0, len(rays), 2 * BATCH)]
    activations = torch.cat([spline_activations(rays[i], joined[i], examples.frames[i]) for i in pieces])
    return activations, targets, importance


def _arrays(tensors: dict[str, Tensor]) -> dict[str, np.ndarray]:
    return {name: tensor.cpu().numpy().copy() for name, tensor in tensors.items()}


@contextmanager
def _small_batches() -> Iterator[None]:
    """Batches of 16 gain nothing from threads, and Adam's averages for idle knots decay into slow subnormal numbers."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)
