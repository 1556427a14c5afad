"""Nosrati's experiments on the rendered phantom, for the preset `paper` and the default. Needs no other data.

pip install ".[benchmarks]"
python Testing/benchmarks/nosrati.py [--seeds 3] [--plot dice.png]

The first sets rigid against non-rigid tracking. In the second a black cross hides much of the kidney, and tracking
with and without the motion prior is set against Chan-Vese. The plot is of the first seed.
"""

import argparse
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from matplotlib.figure import Figure
from skimage.segmentation import morphological_chan_vese

from prereglib import Follower, PhantomSettings, load_job, new_result, write_phantom
from prereglib.geometry.silhouette import silhouette
from prereglib.workflow.colours import appearance_for

FRAMES = 90
OCCLUSIONS = (range(20, 40), range(58, 78))
OCCLUDED = [frame for frames in OCCLUSIONS for frame in frames]
ARM_PX = 170
STRUCTURES = ("kidney", "tumour")
COLUMNS = (*STRUCTURES, "error_mm", "lost", "cpu_ms")
VARIANTS = {
    "Clear view": {"non-rigid": {}, "rigid": {"rigid": True}},
    "Large occlusions": {"motion prior": {}, "no motion prior": {"motion_prior": False}},
}


def crossed(images, frame, kidney):
    """Both eyes with the cross, which sweeps over the kidney's silhouette (H, W) in each occlusion."""
    during = next((frames for frames in OCCLUSIONS if frame in frames), None)
    if during is None:
        return images
    rows, columns = np.nonzero(kidney)
    centre_px = columns.mean() + columns.std() * (2 * during.index(frame) / len(during) - 1), rows.mean()
    down, across = np.ogrid[: kidney.shape[0], : kidney.shape[1]]
    cross = (np.abs(across - centre_px[0]) < ARM_PX / 2) | (np.abs(down - centre_px[1]) < ARM_PX / 2)
    return {eye: picture * ~cross[..., None] for eye, picture in images.items()}


def dice(found, true):
    return 2 * np.count_nonzero(found & true) / (np.count_nonzero(found) + np.count_nonzero(true))


def follow(job, appearance, clip, phantom, masks):
    """Each frame's `COLUMNS`. A lost frame is scored where the tracker left the organ."""
    model = job.anatomy.organs["kidney"]
    tissues = {name: model.modes.embed(model.meshes[name].vertices_mm) for name in STRUCTURES}
    targets = model.modes.embed(np.array([phantom.targets_ct_mm[name] for name in phantom.targets_mm]))
    true_mm = np.stack(list(phantom.targets_mm.values()), axis=1)
    follower = Follower(job, new_result(job), 0, clip[0], 0.0, appearance)
    for frame, images in enumerate(clip):
        start = time.process_time()
        fit = (follower.step(frame, images, phantom.times_s[frame]) if frame else follower.first).fits["kidney"]
        cpu_ms = 1000 * (time.process_time() - start)
        found = {name: silhouette(model.meshes[name], fit.locate(tissues[name]), job.rig["left"]) for name in tissues}
        error_mm = np.linalg.norm(fit.locate(targets) - true_mm[frame], axis=1).mean()
        yield *(dice(found[name], masks[name][frame]) for name in STRUCTURES), error_mm, fit.status == "lost", cpu_ms


def chan_vese(clip, masks):
    """On the left eye at half size. It starts from the true kidney, in the Lab channel that separates it best."""
    labs = [cv2.cvtColor(cv2.pyrDown(images["left"]), cv2.COLOR_RGB2LAB) for images in clip]
    region = masks["kidney"][0][::2, ::2]
    within, around = labs[0][region], labs[0][~region]
    channel = np.argmax((within.mean(axis=0) - around.mean(axis=0)) ** 2 / (within.var(axis=0) + around.var(axis=0)))
    for lab, true in zip(labs, masks["kidney"], strict=True):
        start = time.process_time()
        region = morphological_chan_vese(lab[..., channel].astype(np.float32), 10, region) > 0
        yield dice(region, true[::2, ::2]), np.nan, np.nan, np.nan, 1000 * (time.process_time() - start)


def experiments(seed, folder):
    """The experiment, the preset, the variant and each frame's figures (F, COLUMNS), for every run."""
    phantom = write_phantom(folder, PhantomSettings("kidney", seed, FRAMES))
    masks = {name: [phantom.silhouette(frame, "left", name) for frame in range(FRAMES)] for name in STRUCTURES}
    with load_job(phantom.case_path) as default, load_job(phantom.case_path, preset="paper") as paper:
        clear, appearance = [images for _, images in default.recording.frames()], appearance_for(default)
        occluded = [crossed(images, frame, masks["kidney"][frame]) for frame, images in enumerate(clear)]
        hidden = [np.mean(~occluded[frame]["left"][masks["kidney"][frame]].any(axis=1)) for frame in OCCLUDED]
        print(f"Seed {seed}: the cross hides {np.mean(hidden):.0%} of the kidney", flush=True)
        for (experiment, variants), clip in zip(VARIANTS.items(), (clear, occluded), strict=True):
            for preset, job in ("paper", paper), ("default", default):
                for variant, changes in variants.items():
                    changed = replace(
                        job,
                        registration=job.registration.model_copy(update={"rigid": "rigid" in changes}),
                        tracking=job.tracking.model_copy(update=changes),
                    )
                    yield (experiment, preset, variant), list(follow(changed, appearance, clip, phantom, masks))
    yield ("Large occlusions", "Chan-Vese", ""), list(chan_vese(occluded, masks))


def plot(runs, path):
    figure = Figure((9, 6.5), layout="constrained")
    colours = {"default": "#0072b2", "paper": "#d55e00", "Chan-Vese": "#666666"}
    grid = figure.subplots(3, 2, sharex=True)
    for column, (experiment, variants) in zip(grid.T, VARIANTS.items(), strict=True):
        for (name, method, variant), seeds in runs.items():
            if name == experiment:
                style = "--" if variant == list(variants)[1] else "-"
                for axes, values in zip(column, np.transpose(seeds[0]), strict=False):
                    axes.plot(values, style, color=colours[method], lw=1.2, label=f"{method}, {variant}".strip(", "))
        column[0].set_title(f"{experiment} (rendered phantom)")
        column[2].set(xlabel="Frame", ylim=(0, None))
        column[2].legend(
            *column[0].get_legend_handles_labels(), loc="upper center", bbox_to_anchor=(0.5, -0.3), ncols=2
        )
    for row, label in zip(grid, ("Dice, kidney", "Dice, tumour", "Target error, mm"), strict=True):
        row[0].set_ylabel(label)
        for frames in OCCLUSIONS:
            row[1].axvspan(frames[0], frames[-1], color="#eeeeee")
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--plot", type=Path, default=Path("dice.png"))
    options = parser.parse_args()
    runs = defaultdict(list)
    for seed in range(options.seeds):
        with tempfile.TemporaryDirectory() as folder:
            for name, figures in experiments(seed, Path(folder)):
                runs[name].append(figures)
    print(f"{'Means; of the occluded frames where there are any':50}" + "".join(f"{name:>10}" for name in COLUMNS))
    for name, seeds in runs.items():
        means = np.array(seeds)[:, slice(1, None) if name[0] == "Clear view" else OCCLUDED].mean(axis=(0, 1))
        print(f"{'  '.join(name):50}" + "".join(f"{'-' if np.isnan(mean) else f'{mean:.3f}':>10}" for mean in means))
    plot(runs, options.plot)


if __name__ == "__main__":
    main()
