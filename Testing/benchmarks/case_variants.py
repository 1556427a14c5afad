"""Run a stereo video case as users might have saved it, and compare each variant's targets with the clean case's.

python Testing/benchmarks/case_variants.py [CASE.toml [FRAMES [VARIANT ...]]]

Without a case it uses the phantom. The bar is 0.05 mm, or 0.3 mm where the video was compressed again.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import tomli_w

sys.path.insert(0, str(Path(__file__).parents[1]))

from recordings import encode, save

from prereglib.io.case import load_case, read_case_tables
from prereglib.io.markups import FCSV_COLUMNS, read_points
from prereglib.io.recording import open_recording
from prereglib.phantom.settings import PhantomSettings
from prereglib.phantom.write import write_phantom
from prereglib.workflow import steps
from prereglib.workflow.load import load_job


class Variants:
    """Each public method changes the folder and the case's tables in one way."""

    def __init__(self, folder, tables, clip, times_s):
        self.folder, self.tables, self.clip, self.times_ms = folder, tables, clip, np.rint(1000 * times_s)

    def ras_fcsv(self):
        rows = [f"{i},{-x},{-y},{z},0,0,0,1,1,1,0,{n},," for i, (n, (x, y, z)) in enumerate(self._landmarks())]
        self._landmark_file("points.fcsv", ["# CoordinateSystem = RAS", f"# columns = {FCSV_COLUMNS}", *rows])

    def german_csv(self):
        rows = [";".join([n, *(str(value).replace(".", ",") for value in p)]) for n, p in self._landmarks()]
        self._landmark_file("points.csv", ["Punkte", "", "Name;X;Y;Z", *rows[::-1]])

    def other_letter_case(self):
        for entry in self.tables["annotations"]:
            file = self.folder / entry["shapes"]
            content = json.loads(file.read_text())
            for shape in content["shapes"]:
                shape["label"], shape["points"] = shape["label"].swapcase(), shape["points"][::-1]
            file.write_text(json.dumps(content, indent=2), encoding="utf-8-sig", newline="\r\n")

    def shapes_in_other_order(self):
        for entry in self.tables["annotations"]:
            file = self.folder / entry["shapes"]
            file.write_text(json.dumps({"shapes": json.loads(file.read_text())["shapes"][::-1]}))
        self.tables["annotations"].reverse()

    def eyes_swapped(self):
        video = self.tables["video"]
        video.update(left=video["right"], right=video["left"], swap_eyes=True)

    def picture_folders(self):
        for eye in ("left", "right"):
            for index, images in enumerate(self.clip):
                save(self.folder / eye / f"frame{index}.bmp", images[eye])
        self.tables["video"] = {"left": "left", "right": "right", "fps": round(1000 / np.diff(self.times_ms).mean())}

    def compressed_side_by_side(self):
        self._packed(np.hstack)

    def compressed_top_bottom(self):
        self._packed(np.vstack, layout="top-bottom")

    def compressed_half_width(self):
        self._packed(lambda p: cv2.resize(np.hstack(p), None, fx=0.5, fy=1, interpolation=3), layout="side-by-side")

    def compressed_interleaved(self):
        def interleave(pair):
            return np.stack([pair[0][::2], pair[1][1::2]], axis=1).reshape(pair[0].shape)

        self._packed(interleave, layout="interleaved", pixels="yuv444p")

    def compressed_interlaced(self):
        for eye in ("left", "right"):
            pictures = [images[eye].copy() for images in self.clip]
            for picture, later in zip(pictures, self.clip[1:], strict=False):
                picture[1::2] = later[eye][1::2]
            self._encode(f"{eye}.mov", pictures, pixels="yuv422p")
        self.tables["video"] = {"left": "left.mov", "right": "right.mov"}

    def compressed_ten_bit_turned(self):
        for eye in ("left", "right"):
            pictures = [np.ascontiguousarray(np.rot90(images[eye], -1)) for images in self.clip]
            self._encode(f"{eye}.mov", pictures, pixels="yuv420p10le", tag=lambda s: s.set_display_rotation(90))
        self.tables["video"] = {"left": "left.mov", "right": "right.mov"}

    def _landmarks(self):
        return read_points(self.folder / self.tables["anatomy"]["landmarks"]).items()

    def _landmark_file(self, name, lines):
        (self.folder / name).write_text("\n".join(lines), encoding="utf-8-sig", newline="\r\n")
        self.tables["anatomy"]["landmarks"] = f".\\{name}"

    def _packed(self, pack, pixels="yuv420p", **keys):
        self._encode("both.mp4", [pack(list(images.values())) for images in self.clip], pixels=pixels)
        self.tables["video"] = {"left": "both.mp4", **keys}
        for entry in self.tables["annotations"]:
            entry["drawn_on"] = "eye"

    def _encode(self, name, pictures, **how):
        encode(self.folder / name, pictures, times_ms=self.times_ms, options={"crf": "18", "preset": "veryfast"}, **how)


def targets_mm(folder, tables, count):
    (folder / "variant.toml").write_text(tomli_w.dumps(tables), encoding="utf-8")
    with load_job(folder / "variant.toml") as job:
        result = steps.new_result(job)
        list(steps.track(job, result, range(count)))
    return np.array([[t.position_mm for _, t in sorted(result.frames[i].targets.items())] for i in range(count)])


def main(scratch, case=None, frames="30", *names):
    count = int(frames)
    case = Path(case or write_phantom(scratch / "phantom", PhantomSettings(frames=count)).case_path)
    with open_recording(load_case(case)) as recording:
        clip, times_s = [images for _, images in recording.frames(0, count)], recording.times_s[:count]
    clean, failed = None, False
    for name in ["clean", *(names or [name for name in vars(Variants) if not name.startswith("_")])]:
        folder = shutil.copytree(case.parent, scratch / "Fälle 肝臓 (2)", copy_function=shutil.copyfile)
        folder.chmod(0o755)
        tables = read_case_tables(case)
        tables["annotations"] = [entry for entry in tables["annotations"] if entry["frame"] < count]
        if clean is None:
            clean = targets_mm(folder, tables, count)
        else:
            getattr(Variants(folder, tables, clip, times_s), name)()
            moved_mm = np.linalg.norm(targets_mm(folder, tables, count) - clean, axis=2)
            failed |= moved_mm.max() > (0.3 if name.startswith("compressed") else 0.05)
            print(f"{name:28} mean {moved_mm.mean():.3f} mm, largest {moved_mm.max():.3f} mm", flush=True)
        shutil.rmtree(folder)
    return int(failed)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(main(Path(temporary), *sys.argv[1:]))
