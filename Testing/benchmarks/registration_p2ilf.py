"""Register a P2ILF patient's curves, rigidly and not, and print each curve's distance from its tracing.

python Testing/benchmarks/registration_p2ilf.py FOLDER [--picture fit.png] [--turn DEGREES]

These are distances in the picture. They say nothing of the error at a tumour.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

from prereglib.catalog.build import build_organs
from prereglib.geometry.mesh import Mesh
from prereglib.geometry.pose import make_pose, transform
from prereglib.geometry.silhouette import silhouette
from prereglib.io.anatomy_meshes import read_mesh
from prereglib.io.calibration import read_calibration
from prereglib.io.p2ilf import read_contours_2d, read_contours_3d
from prereglib.io.pictures import write_picture
from prereglib.registration.annotation import Annotation, Line
from prereglib.registration.register import register
from prereglib.registration.settings import RegistrationSettings
from prereglib.registration.still import OrganMarks, Still


def draw(found, camera, curves, lines):
    """The fitted liver in grey with its curves in orange, under the tracing in green."""
    model, (fit,) = found.model, found.estimates
    covered = silhouette(model.surface, fit.locate(model.modes.embed(model.surface.vertices_mm)), camera)
    picture = np.repeat(70 * covered.astype(np.uint8)[..., None], 3, axis=2)
    fitted = [camera.project(fit.locate(model.modes.embed(curve))) for _, curve in curves]
    cv2.polylines(picture, [pixels.astype(np.int32) for pixels in fitted], False, (255, 150, 0), 7)
    return cv2.polylines(picture, [line.points_px.astype(np.int32) for line in lines], False, (0, 255, 0), 3)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--picture", type=Path, help="draw the two fits here")
    parser.add_argument("--turn", type=float, default=0, help="turn the mesh first, as if its axes were unknown")
    options = parser.parse_args()
    mesh_path = next(options.folder.glob("*.obj"))
    turn = make_pose(np.radians([options.turn] * 3) / 3**0.5, np.zeros(3))
    mesh = read_mesh(mesh_path)
    model = build_organs({"liver": Mesh(transform(turn, mesh.vertices_mm), mesh.faces)}, ["liver"])[0]["liver"]
    curves = read_contours_3d(next(options.folder.glob("*3D-contours.json")), mesh_path)
    curves = [(label, transform(turn, curve)) for label, curve in curves]
    lines = tuple(Line(*line) for line in read_contours_2d(next(options.folder.glob("*2D-contours.json"))))
    rig = read_calibration(next(options.folder.glob("*camera*.json")))
    still = Still(0, {}, (Annotation(0, "left", "liver", lines=lines),))

    pictures = []
    for rigid in (True, False):
        found = register(model, OrganMarks({}, curves), rig, [still], RegistrationSettings(rigid=rigid))
        distances = ", ".join(f"{line.label} {line.distance_px:.1f} px" for line in found.lines)
        print(f"{'rigid' if rigid else 'non-rigid'}: {distances}", *found.notes, sep="\n  ")
        pictures.append(draw(found, rig["left"], curves, lines))
    if options.picture:
        write_picture(options.picture, np.hstack(pictures))


if __name__ == "__main__":
    main()
