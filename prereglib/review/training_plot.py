"""The plot of LCENN's losses."""

from pathlib import Path

from matplotlib.figure import Figure

from prereglib.io.atomic import atomic_path
from prereglib.registration.nrivr.weights import NetworkWeights


def write_loss_plot(path: str | Path, weights: NetworkWeights) -> None:
    """Write the training and validation losses against the step, in the format of the path's suffix."""
    losses, (training, validation, _) = weights.record.losses, weights.record.patients
    single, steps = weights.record.extents_mm is not None, [loss.step for loss in losses]
    figure = Figure(figsize=(7, 4.2), dpi=120, layout="constrained")
    axes = figure.add_subplot(xlabel="Batches of 16 contours", ylabel="Weighted mean squared error", yscale="log")
    axes.set_title("LCENN for one patient" if single else f"LCENN across {training} patients")
    axes.plot(steps, [loss.training for loss in losses], ".-", color="#0072b2", label="Training")
    unseen = "unseen views" if single else f"{validation} other patients"
    axes.plot(steps, [loss.validation for loss in losses], ".--", color="#d55e00", label=f"Validation: {unseen}")
    axes.grid(which="both", alpha=0.25)
    axes.legend()
    with atomic_path(path) as temporary:
        figure.savefig(temporary)
