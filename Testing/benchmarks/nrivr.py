"""Repeats the experiments of the NRIVR paper on simulated outlines, beside the paper's figures and our bars.

    python Testing/benchmarks/nrivr.py                               four phantom livers
    python Testing/benchmarks/nrivr.py --folder DIR --coordinates RAS    your own meshes, one for each patient

Times are CPU seconds. Exits non-zero if a bar is missed.
"""

import argparse
import os
import sys
import time
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from prereglib.threads import thread_environment

os.environ.update(thread_environment(1))

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from prereglib.catalog.build import build_organs
from prereglib.catalog.model import OrganModel
from prereglib.geometry.camera import Camera
from prereglib.geometry.pose import step_between, transform
from prereglib.geometry.silhouette import silhouette
from prereglib.geometry.view import SurfaceView
from prereglib.io.network_file import read_network
from prereglib.phantom import anatomy
from prereglib.phantom.deformation import random_deformation
from prereglib.registration.annotation import Annotation
from prereglib.registration.contours import mask_outlines
from prereglib.registration.nrivr.brute_force import BruteForceSearch
from prereglib.registration.nrivr.estimator import PoseNetwork
from prereglib.registration.nrivr.frames import facing
from prereglib.registration.nrivr.method import align_rigidly
from prereglib.registration.nrivr.settings import TrainingSettings
from prereglib.registration.nrivr.training import split_patients
from prereglib.registration.register import register
from prereglib.registration.settings import RegistrationSettings
from prereglib.registration.sighting import Sighting
from prereglib.registration.starts import view_rotation
from prereglib.registration.still import OrganMarks, Still
from prereglib.registration.surface import PosedSurface
from prereglib.workflow.network import bind_network, read_cohort, train_network

CAMERA = Camera(1600, 1400, np.array([[1000.0, 0, 810], [0, 1000, 690], [0, 0, 1]]), np.array([-0.16, 0.02, 0, 0, 0]))
RIG, PAPER = {"left": CAMERA}, RegistrationSettings(preset="paper")
DEFORMATIONS_MM, NOISES_MM, SHARES = (1, 3, 10), (0.2, 1.0, 2.0), (1.0, 0.8, 0.6, 0.4)


@dataclass(frozen=True)
class Liver:
    model: OrganModel
    network: PoseNetwork

    def random_pose(self, rng):
        """Within 45° of the frontal view about each axis, off centre, with the whole liver in the picture."""
        vertices_mm, centre_mm = self.model.surface.vertices_mm, self.network.centre_mm
        while True:
            pose, rotation = np.eye(4), view_rotation(rng.uniform(-45, 45, 3))
            aim = facing(np.append(rng.uniform(-0.15, 0.15, 2), 1)[None])[0]
            distance_mm = rng.uniform(0.8, 2.3) * self.network.size_mm - ((vertices_mm - centre_mm) @ rotation[2]).min()
            pose[:3, :3] = aim @ rotation
            pose[:3, 3] = distance_mm * aim[:, 2] - pose[:3, :3] @ centre_mm
            pixels = CAMERA.project(transform(pose, vertices_mm))
            if (pixels > 15).all() and (pixels < (CAMERA.width - 15, CAMERA.height - 15)).all():
                return pose


def pose_errors(liver, count, rng, searched):
    """Table 1. For each method, rows of the mean error over three axes in mm and in degrees, and the time."""
    mesh, posed = liver.model.surface, PosedSurface(liver.model)

    def refined(mask):
        still = Still(0, {}, (Annotation(0, "left", mask=mask),))
        sighting = Sighting(liver.model.name, posed, OrganMarks({}, []), RIG, still, None, PAPER)
        return align_rigidly(sighting, liver.network)[0].state.poses[0]

    methods = {"LCENN": lambda mask: liver.network.estimate(mask_outlines(mask), CAMERA), "LCENN + ICP": refined}
    if searched:
        search = BruteForceSearch(mesh, TrainingSettings())
        methods["Brute force, 3°"] = lambda mask: search.estimate(mask_outlines(mask), CAMERA)
    rows = {name: [] for name in methods}
    for trial in range(-1, count):  # The first warms up.
        truth = liver.random_pose(rng)
        mask = silhouette(mesh, transform(truth, mesh.vertices_mm), CAMERA)
        for name in list(methods)[: 3 if trial < searched else 2]:
            start = time.process_time()
            error = np.abs(step_between(truth, methods[name](mask), liver.network.centre_mm))
            if trial >= 0:
                rows[name].append((error[3:].mean(), np.degrees(error[:3].mean()), time.process_time() - start))
    return rows


def deformed_errors(liver, deformation_mm, noise_mm, share, rng):
    """One case of Table 2: the 2D error on the contour shown and on the whole contour, and the 3D error, in mm."""
    mesh, pose = liver.model.surface, liver.random_pose(rng)
    field = random_deformation(mesh.vertices_mm, rng, 1.0)
    # The paper sizes a deformation by the Hausdorff distance, which is the largest movement across the surface.
    gain = deformation_mm / np.abs(np.sum(field(mesh.vertices_mm) * mesh.vertex_normals, axis=1)).max()

    def truly(points_mm):
        return transform(pose, points_mm + gain * field(points_mm))

    seen = SurfaceView(mesh, truly(mesh.vertices_mm), CAMERA)
    visible = np.flatnonzero(seen.shows(seen.vertices_mm))
    spots = [rng.choice(visible)]
    while len(spots) < 5:
        others = rng.choice(visible, 10)
        spots.append(others[KDTree(seen.pixels[spots]).query(seen.pixels[others])[0].argmax()])
    slips_mm = Rotation.from_rotvec(np.outer(rng.uniform(0, 2 * np.pi, 5), (0, 0, 1))).apply((1, 0, 0))
    clicks_px = CAMERA.project(seen.vertices_mm[spots] + slips_mm * rng.normal(noise_mm, 0.5, (5, 1)))

    mask = silhouette(mesh, seen.vertices_mm, CAMERA)
    true_px = mask_outlines(mask)[0].points_px
    # A straight edge removes the part of the picture that holds the rest of the contour.
    across = rng.normal(size=2)
    limit = np.quantile(true_px @ across, share) if share < 1 else np.inf
    valid = np.add.outer(np.arange(CAMERA.height) * across[1], np.arange(CAMERA.width) * across[0]) < limit
    marks = OrganMarks(dict(zip("ABCDE", mesh.vertices_mm[spots], strict=True)), [])
    annotation = Annotation(0, "left", clicks_px=dict(zip("ABCDE", clicks_px, strict=True)), mask=mask & valid)
    stills = [Still(0, {}, (annotation,))]
    found = register(liver.model, marks, RIG, stills, PAPER, valid={"left": valid}, network=liver.network)

    def fitted(points_mm):
        return found.estimates[0].locate(found.model.modes.embed(points_mm))

    fitted_px = mask_outlines(silhouette(mesh, fitted(mesh.vertices_mm), CAMERA), spacing_px=0.5)
    rim = seen.outline()
    depths_mm = rim.points.blend(seen.vertices_mm[:, 2])[KDTree(rim.pixels).query(true_px)[1]]
    gaps_mm = KDTree(np.vstack([each.points_px for each in fitted_px])).query(true_px)[0] * depths_mm / CAMERA.focal_px
    deep_mm = (mesh.vertices_mm - 15 * mesh.vertex_normals)[visible]
    error_mm = np.linalg.norm(fitted(deep_mm) - truly(deep_mm), axis=1).mean()
    return gaps_mm[true_px @ across < limit].mean(), gaps_mm.mean(), error_mm


def load_livers(options):
    """The livers with their networks, and the time that each training took."""
    if options.folder:
        surfaces = list(read_cohort(options.folder, options.coordinates).values())
    else:
        surfaces = [anatomy.liver(np.random.default_rng(seed)).surface for seed in range(options.livers)]
    across = read_network(options.network) if options.network else None
    if across and sum(across.record.patients) == len(surfaces):
        surfaces = [surfaces[i] for i in split_patients(len(surfaces), across.record.settings.seed)[2]]
    settings = TrainingSettings(**{"steps": options.steps} if options.steps else {})
    livers, times_s = [], []
    for surface in surfaces[: options.livers]:
        model = build_organs({"liver": surface}, ["liver"])[0]["liver"]
        start = time.process_time()
        weights = across or train_network({"liver": model.surface}, settings, use_cache=options.cache)
        times_s.append(time.process_time() - start)
        livers.append(Liver(model, bind_network(weights, model)))
    return livers, times_s


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--coordinates", choices=["LPS", "RAS"], default="LPS")
    parser.add_argument("--network", type=Path, help="one trained across the folder; its test patients are then used")
    parser.add_argument("--livers", type=int, default=4)
    parser.add_argument("--poses", type=int, default=200, help="for each liver")
    parser.add_argument("--searched", type=int, default=200, help="how many of those brute force tries too")
    parser.add_argument("--cases", type=int, default=10, help="for each group of Table 2; 0 skips it")
    parser.add_argument("--steps", type=int, help="of training")
    parser.add_argument("--cache", action="store_true", help="reuse trained networks; training is then not timed")
    options = parser.parse_args()
    livers, times_s = load_livers(options)
    missed = []

    def show(label, values, bars=(), paper=""):
        over = any(value > bar for value, bar in zip(values, bars, strict=False))
        missed.append(over)
        bar_text = f"bar {', '.join(map(str, bars))}{' MISSED' * over}" if bars else ""
        print(f"{label:28}{''.join(f'{value:9.3f}' for value in values):30}{bar_text:28}{paper}", flush=True)

    if not (options.cache or options.network):
        show("Training, s", [np.mean(times_s)], [180])
    print(f"Table 1: {len(livers)} livers × {options.poses} poses; mm, degrees, seconds")
    tables = [pose_errors(each, options.poses, np.random.default_rng(1), options.searched) for each in livers]
    bars = {} if options.network else {"LCENN": (3, 2), "LCENN + ICP": (0.25, 0.17, 0.1)}
    for name, paper in zip(tables[0], ("paper 0.51, 0.35, 0.51", "", "paper 1.27, 1.28, 782"), strict=False):
        show(name, np.vstack([table[name] for table in tables]).mean(axis=0), bars.get(name, ()), paper)
    if not options.cases:
        return any(missed)

    def group(deformations_mm, noise_mm, share, seed):
        rng, count = np.random.default_rng([2, seed]), range(options.cases)
        cases = [(livers[i % len(livers)], deformations_mm[i % len(deformations_mm)]) for i in count]
        return np.mean([deformed_errors(*case, noise_mm, share, rng) for case in cases], axis=0)

    print(f"Table 2: {options.cases} cases a group, 80% of the contour; mm in 2D where shown, in 2D all round, in 3D")
    means = []
    for seed, (deformation_mm, noise_mm) in enumerate(product(DEFORMATIONS_MM, NOISES_MM)):
        means.append(group([deformation_mm], noise_mm, 0.8, seed))
        show(f"{deformation_mm} mm, noise {noise_mm} mm", means[-1])
    show("Mean", np.mean(means, axis=0), (1.0, 1.0), "paper 2.74 in 2D")
    print("Cut contours: all three deformations, noise 1 mm; the same columns")
    for share in SHARES:
        show(f"{share:.0%}", group(DEFORMATIONS_MM, 1.0, share, 9), (1.5, 1.5) if share == SHARES[-1] else ())
    return any(missed)


if __name__ == "__main__":
    sys.exit(main())
