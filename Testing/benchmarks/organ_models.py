"""Build a model of each public anatomy, and measure its time, its surface and what its modes can express.

Memory is the process's peak so far (not on Windows).
"""

import argparse
import os
import sys
from pathlib import Path
from typing import get_args

import numpy as np
from scipy import ndimage

sys.path.insert(0, str(Path(__file__).parents[1]))

from catalog_measures import share_of_error_left, voxel_faces_mm

from prereglib.catalog.fill import unite
from prereglib.catalog.settings import GENERIC_LOADS, Load
from prereglib.catalog.simulation import usual_rms_mm
from prereglib.catalog.surfaces import signed_distances_mm
from prereglib.catalog.volume import Volume
from prereglib.io.anatomy import read_shapes
from prereglib.io.case_anatomy import AnatomySection
from prereglib.workflow.prepare import prepare_anatomy


def anatomies(data):
    folder = data / "anatomy"
    for path in sorted(folder.glob("kits/*.nii.gz")):
        yield path.name, {"organ": "kidney", "segmentation": path, "labels": {"kidney": 1, "tumour": 2}}
    for path in sorted(folder.glob("totalsegmentator/example_seg*.nii.gz")):
        for organ in ("liver", "kidney_left", "kidney_right")[: 1 if "dicom" in path.name else 3]:
            yield f"{path.name} {organ}", {"organ": organ, "segmentation": path}
    for path in sorted(folder.glob("slicer-segmentations/*.seg.nrrd")):
        for organ in ("left lung", "right lung"):
            yield f"{path.name} {organ}", {"organ": organ, "segmentation": path}
    liver, vessels = sorted(folder.glob("thick-slices/*.nii.gz"))
    labels = {"hepatic veins": 1, "portal vein": 2}
    yield "thick-slices", {"organ": "liver", "segmentation": liver}
    yield (
        "thick-slices with vessels",
        {"organ": "liver", "masks": {"liver": liver}, "segmentation": vessels, "labels": labels},
    )
    for organ, name in (("kidney", "kidney-with-calyx"), ("liver", "liver-with-vessels")):
        yield name, {"organ": organ, "meshes": {path.stem: path for path in sorted((folder / name).glob("*.*"))}}
    for pattern in ("anatomy/ircad/*", "p2ilf/*/*.obj", "liver-cohort/*.obj"):
        for path in sorted(data.glob(pattern)):
            section = {
                "organ": "liver",
                "meshes": {"liver": path},
                "coordinates": "RAS" if "-ras" in path.name else "LPS",
            }
            yield f"{path.parent.name}/{path.name}", section


def cleaned_mask(shapes, model):
    """The organ's and its tumour's voxels, as one piece without cavities. Channels for vessels stay open."""
    mask = unite([shapes[name] for name in (model.name, "tumour") if name in shapes])
    pieces = ndimage.label(mask.values)[0]
    near = ndimage.map_coordinates(pieces, mask.indices(model.surface.vertices_mm).T, order=0)
    piece = mask.holding(pieces == np.bincount(near)[1:].argmax() + 1).cropped()
    return piece.holding(ndimage.binary_fill_holes(piece.values))


def cpu_s():
    """This process's CPU time, with that of the children that parse meshes."""
    return sum(os.times()[:4])


def peak_gb():
    if sys.platform == "win32":
        return np.nan
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("words", nargs="*", help="build only the anatomies whose name holds one of these")
    parser.add_argument("--simulated-only", action="store_true", help="leave out the generic loads")
    arguments = parser.parse_intermixed_args()
    loads = [load for load in get_args(Load) if not (arguments.simulated_only and load in GENERIC_LOADS)]
    print(f"{'':48} CPU s  peak GB  gap mm (voxels)  bias mm  volume %  error left: mean  worst")
    for name, keys in anatomies(arguments.data):
        if arguments.words and not any(word in name for word in arguments.words):
            continue
        section, rng, start_s = AnatomySection(**keys, catalog={"loads": loads}), np.random.default_rng(0), cpu_s()
        anatomy = prepare_anatomy(section, use_cache=False)
        cost = f"{cpu_s() - start_s:5.1f} {peak_gb():8.2f}"
        model, shapes = anatomy.organs[keys["organ"]], read_shapes(section)
        source = shapes[model.name]
        if isinstance(source, Volume):
            mask = cleaned_mask(shapes, model)
            points_mm, voxel_mm = voxel_faces_mm(mask, 2000, rng), np.cbrt(mask.voxel_mm3)
            volume_mm3 = mask.values.sum() * mask.voxel_mm3
        else:
            points_mm, voxel_mm = rng.choice(source.vertices_mm[source.faces].mean(axis=1), 2000), np.nan
            volume_mm3 = abs(source.volume_mm3)
        gaps_mm = signed_distances_mm(model.surface, points_mm)
        gap_mm, growth = np.abs(gaps_mm).mean(), 100 * (model.surface.volume_mm3 / volume_mm3 - 1)
        left = share_of_error_left(model, rng, usual_rms_mm(np.cbrt(volume_mm3)))
        print(
            f"{name:48} {cost} {gap_mm:7.2f} ({gap_mm / voxel_mm:4.2f}) {-gaps_mm.mean():10.2f} {growth:9.1f}"
            f" {left.mean():17.0%} {left.max():6.0%}"
            + ("  not closed" if (model.surface.neighbours < 0).any() else ""),
            *(f"\n    {note}" for note in anatomy.notes),
            flush=True,
        )


if __name__ == "__main__":
    main()
