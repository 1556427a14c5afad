"""How often a registration stays `good` with another patient's organ, a wrong stereo baseline or a wrong zoom.

python Testing/benchmarks/wrong_inputs.py CASE.toml CASE.toml ...

Give correct cases of one kind and one organ. `moved` is how far the targets go from where the correct inputs put them,
and `drawn` is how far that shifts them in the overlay. Both are in mm.
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from prereglib import load_job
from prereglib.geometry.pose import make_pose, transform
from prereglib.registration.register import register
from prereglib.registration.still import OrganMarks, Still

BASELINES, ZOOMS = (0.88, 0.92, 0.95, 1.05, 1.08, 1.12), (0.7, 0.85, 1.15, 1.4)
MISLEADING_MM = 10


class Patient:
    def __init__(self, path):
        with load_job(path) as job:
            ((organ, self.model),) = job.anatomy.organs.items()
            frames = job.marked_frames[:1] if job.is_video else job.marked_frames
            self.stills = [Still(frame, job.images(frame), job.annotations_of(frame)) for frame in frames]
            self.marks, self.rig, self.settings, self.valid = (
                job.marks(organ),
                job.rig,
                job.registration,
                job.recording.valid,
            )
            self.targets_mm = np.array([target.position_mm for target in job.anatomy.targets.values()])

    def fit(self, model, marks, rig):
        return register(model, marks, rig, self.stills, self.settings, valid=self.valid).estimates[0]

    def wrong_rigs(self):
        for factor in BASELINES if "right" in self.stills[0].images else ():
            left_to_right = self.rig["right"].left_to_eye.copy()
            left_to_right[:3, 3] *= factor
            yield f"baseline × {factor}", self.rig | {"right": replace(self.rig["right"], left_to_eye=left_to_right)}
        for factor in ZOOMS:
            zoom = np.diag([factor, factor, 1])
            yield f"zoom × {factor}", {eye: replace(each, matrix=each.matrix @ zoom) for eye, each in self.rig.items()}

    def marks_on(self, other):
        """This patient's marks at the nearest places on another's organ, once the two are laid over each other."""
        own_mm, other_mm = self.model.surface.vertices_mm, other.surface.vertices_mm
        tree, centre_mm = KDTree(other_mm), own_mm.mean(axis=0)
        pose = make_pose(np.zeros(3), other_mm.mean(axis=0) - centre_mm)

        def nearest(points_mm):
            return other_mm[tree.query(transform(pose, points_mm))[1]]

        for _ in range(15):
            partners_mm = nearest(own_mm)
            turn = Rotation.align_vectors(partners_mm - partners_mm.mean(axis=0), own_mm - centre_mm)[0]
            pose = make_pose(turn.as_rotvec(), partners_mm.mean(axis=0) - turn.apply(centre_mm))
        landmarks = {name: nearest(point_mm) for name, point_mm in self.marks.landmarks.items()}
        return OrganMarks(landmarks, [(label, nearest(curve_mm)) for label, curve_mm in self.marks.curves])

    def fitting_marks(self, other, marks, estimate):
        """The marks with each landmark moved to the vertex that the fit shows under its click: the worst of luck."""
        vertices_mm = estimate.locate(other.modes.embed(other.surface.vertices_mm))
        facing = np.sum(other.surface.vertex_normals @ estimate.ct_to_camera[:3, :3].T * vertices_mm, axis=1) < 0
        tree = KDTree(self.rig["left"].project(vertices_mm[facing]))
        clicks_px = next(each.clicks_px for each in self.stills[0].annotations if each.eye == "left")
        moved = {name: other.surface.vertices_mm[facing][tree.query(pixel)[1]] for name, pixel in clicks_px.items()}
        return replace(marks, landmarks=moved)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=Path)
    patients = [Patient(path) for path in parser.parse_args().cases]
    rows = defaultdict(list)
    for index, patient in enumerate(patients):
        model, marks, targets = patient.model, patient.marks, patient.model.modes.embed(patient.targets_mm)
        correct = patient.fit(model, marks, patient.rig)
        correct_mm, camera = correct.locate(targets), patient.rig["left"]
        for name, rig in [("correct", patient.rig), *patient.wrong_rigs()]:
            estimate = patient.fit(model, marks, rig)
            found_mm = estimate.locate(targets)
            moved_mm = np.linalg.norm(found_mm - correct_mm, axis=1)
            drawn_px = np.linalg.norm(rig["left"].project(found_mm) - camera.project(correct_mm), axis=1)
            drawn_mm = drawn_px * correct_mm[:, 2] / camera.focal_px
            rows[name].append((estimate.status == "good", moved_mm.mean(), drawn_mm.mean()))
        if (other := patients[index - 1].model) is not model:
            marks = patient.marks_on(other)
            estimate = patient.fit(other, marks, patient.rig)
            rows["another patient"].append((estimate.status == "good", np.nan, np.nan))
            if marks.landmarks:
                estimate = patient.fit(other, patient.fitting_marks(other, marks, estimate), patient.rig)
                rows["the same, clicks fit"].append((estimate.status == "good", np.nan, np.nan))
    print(f"{'':22}{'good':>6}{'moved':>8}{'drawn':>9}{f'good and moved over {MISLEADING_MM} mm':>28}")
    for name, figures in rows.items():
        good, moved_mm, drawn_mm = np.transpose(figures)
        misleading = good @ (moved_mm > MISLEADING_MM)
        print(f"{name:22}{good.sum():6.0f}{moved_mm.mean():8.1f}{drawn_mm.mean():9.1f}{misleading:28.0f}")


if __name__ == "__main__":
    main()
