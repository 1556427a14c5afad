"""CPU time and peak memory of `prereg run` on the largest anatomy that users bring. Needs Linux or macOS.

python Testing/benchmarks/large_anatomy.py
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

CASES = {
    "512³ labels, 8-bit, specks all over": ("a.nii.gz", np.uint8),
    "512³ labels, 64-bit floats, specks all over": ("b.nii.gz", np.float64),
    "512³ labels, 16-bit NRRD, specks all over": ("c.nrrd", np.int16),
    "600,000 loose triangles": ("d.stl", None),
}
LIVER_MM = np.array([110.0, 80, 70])


def write_input(path, dtype):
    from catalog_shapes import ellipsoid

    from prereglib.catalog.volume import Volume
    from prereglib.io.anatomy_meshes import write_mesh
    from prereglib.io.anatomy_volumes import write_volume

    if dtype is None:
        write_mesh(path, ellipsoid(np.zeros(3), LIVER_MM, 300_000))
        return
    x, y, z = (np.float32(0.7 * (axis - 256)) for axis in np.ogrid[:512, :512, :512])
    labels = np.uint8((x / LIVER_MM[0]) ** 2 + (y / LIVER_MM[1]) ** 2 < 1 - (z / LIVER_MM[2]) ** 2)
    labels[(x - 105) ** 2 + y**2 < 400 - z**2] = 2
    labels[tuple(np.random.default_rng(0).integers(512, size=(3, 1000)))] = 1
    write_volume(path, Volume(labels.astype(dtype), np.diag([0.7, 0.7, 0.7, 1])))


def measure(folder, name):
    file, dtype = CASES[name]
    # A child's peak memory starts from its parent's, so the input is made in a process of its own.
    subprocess.run([sys.executable, __file__, folder, name], check=True)
    source = f'segmentation = "{file}"\nlabels = {{ liver = 1, tumour = 2 }}' if dtype else f'meshes.liver = "{file}"'
    (folder / "case.toml").write_text(f'[anatomy]\norgan = "liver"\n{source}\n')
    run = subprocess.Popen(
        ["prereg", "run", folder / "case.toml", "-o", folder / "out", "--no-cache"], stdout=subprocess.DEVNULL
    )
    _, run.returncode, usage = os.wait4(run.pid, 0)
    peak_gb = usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    print(
        f"{name:45} {usage.ru_utime + usage.ru_stime:5.1f} CPU s {peak_gb:5.2f} GB",
        "failed" * bool(run.returncode),
        flush=True,
    )


if __name__ == "__main__":
    if len(sys.argv) > 1:
        write_input(Path(sys.argv[1]) / CASES[sys.argv[2]][0], CASES[sys.argv[2]][1])
    else:
        with tempfile.TemporaryDirectory() as temporary:
            for name in CASES:
                measure(Path(temporary), name)
