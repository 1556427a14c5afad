"""How long each step takes through the panels, and how long it blocks them, in the test host.

    python Testing/benchmarks/panels.py [ROW ...] [--keep FOLDER]

Each row runs in a fresh process, on the phantom. `CPU s` is that of Slicer's process and the worker together, and
`block ms` is the main thread's longest turn of the event loop, in CPU time. Slicer's own drawing is not included.
`first` and `hour` take minutes, and run only when named.
"""

import os
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
from sweep import UHD, apart, chosen_rows, clip, made

sys.path.insert(0, str(Path(__file__).parents[1]))

HOUR_FRAMES = 108_000


class Stopwatch:
    """Works the panels as a `User` does, and prints a line for each step."""

    def __init__(self, user):
        self.user = user
        self._blocks_ms = []

    @contextmanager
    def step(self, label, repeats=1):
        self._blocks_ms = [0.0]
        wall_s, cpu_s = time.perf_counter(), _cpu_s()
        yield
        wall_s, cpu_s = (time.perf_counter() - wall_s) / repeats, (_cpu_s() - cpu_s) / repeats
        assert not self.user.errors(), self.user.errors()
        ours_mb, *worker_mb = (process.memory_info().rss / 1e6 for process in _processes())
        figures = f"{wall_s:9.3f}{cpu_s:9.3f}{max(self._blocks_ms):9.0f}{ours_mb:9.0f}{sum(worker_mb):10.0f}"
        print(f"{label:44}{figures}", flush=True)

    def turn(self, action, *arguments):
        start_s = time.thread_time()
        action(*arguments)
        self._blocks_ms.append(1000 * (time.thread_time() - start_s))

    def turn_until(self, done):
        while not done():
            time.sleep(0.005)
            self.turn(self.user.application.processEvents)
        self.turn(self.user.application.processEvents)

    def open(self, module):
        with self.step(f"Entering {module}"):
            self.turn(self.user.open, module)

    def run(self, name, *answers):
        button = self.user.find(name)
        self.user.application.answers.extend(answers)
        with self.step(button.text().rstrip("…")):
            self.turn(button.click)
            self.turn_until(lambda: self.user.panel.jobs.job is None)

    def scrub(self):
        count, slider = self.user.logic.frameCount(), self.user.find("frameSlider")
        self.user.go_to_frame(0)
        for label, frames in {
            "The next frame": range(1, 21),
            "A jump": [count * fifth // 5 - 1 for fifth in (4, 2, 5, 3)],
            "The previous frame": range(count * 3 // 5 - 2, count * 3 // 5 - 12, -1),
        }.items():
            with self.step(label, len(frames)):
                for frame in frames:
                    self.turn(slider.setProperty, "value", frame)
                    self.turn_until(lambda frame=frame: self.user.logic.frame() == frame)

    def hover(self):
        self.user.press("patchButton")
        with self.step("A mouse move while marking patches", 10):
            for x in range(10):
                self.turn(self.user.view("left").send, "MouseMoveEvent", (300 + x, 200))
                self.turn(self.user.application.processEvents)
        self.user.press("patchButton")

    def register_and_track(self, case):
        self.open("ShapeCatalog")
        self.run("openCaseButton", case.absolute() / "case.toml")
        self.open("ContourRegistration")
        self.run("registerButton")
        self.open("PreopIntraopSeg")
        self.run("trackButton")


def _processes():
    return [psutil.Process(), *psutil.Process().children()]


def _cpu_s():
    return sum(sum(process.cpu_times()[:4]) for process in _processes())


@contextmanager
def slicer_session(title):
    from slicer_host.application import Application
    from slicer_host.user import User

    print(f"\n{title:44}{'wall s':>9}{'CPU s':>9}{'block ms':>9}{'host MB':>9}{'worker MB':>10}")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PREREG_CACHE_DIR"] = str(Path(folder, "cache"))  # So that building and training are never skipped.
        application = Application(Path(folder))
        yield Stopwatch(User(application)), Path(folder)
        application.close_panels()
    assert not {"numba", "torch"} & set(sys.modules)


def first():
    case = clip(300).parent
    with tempfile.TemporaryDirectory() as empty:
        os.environ["NUMBA_CACHE_DIR"] = empty
        with slicer_session("The first run, which compiles") as (watch, _):
            watch.register_and_track(case)


def usual():
    case, board = clip(300).parent, made("board-300", "board_clip", views=30, frames=300).absolute()
    with slicer_session("300 frames of 1280×1024 stereo") as (watch, folder):
        user = watch.user
        watch.register_and_track(case)
        watch.scrub()
        watch.hover()
        user.press("masksExportBox")
        watch.run("exportButton", folder)
        watch.run("reportButton", folder / "report.html")
        user.open("ContourRegistration")
        for name, value in {"boardLeftPath": board / "left.mp4", "boardRightPath": board / "right.mp4"}.items():
            user.enter(name, value)
        user.enter("squareBox", 4.0)
        watch.run("calibrateButton")
        user.enter("stepsBox", 500)
        watch.run("trainButton")
        user.open("ShapeCatalog")
        watch.run("buildButton")


def uhd():
    source = made("clip-4k", "phantom", frames=5, stereo=False, **UHD)
    case = made("clip-4k-90", "looped", clip=source, frames=90, masks_every=90)
    with slicer_session("90 frames of 3840×2160, one eye") as (watch, _):
        watch.register_and_track(case)
        watch.scrub()
        watch.hover()


def mesh():
    import slicer

    surface = made("mesh", "large_mesh").absolute() / "liver.stl"
    with slicer_session("600,000 triangles") as (watch, _):
        slicer.modules.models.logic().AddModel(str(surface))
        watch.open("ShapeCatalog")
        watch.user.tick("partsTable", "liver", 1)
        watch.run("buildButton")
        with watch.step("Another catalog shape", 10):
            for shape in range(1, 11):
                watch.turn(watch.user.enter, "shapeSlider", shape)


def hour():
    source = made("small-clip", "phantom", frames=300, width=320, height=256, stereo=False)
    case = made(f"small-{HOUR_FRAMES}", "looped", clip=source, frames=HOUR_FRAMES, masks_every=600)
    with slicer_session("An hour of 320×256, one eye") as (watch, folder):
        watch.register_and_track(case)
        watch.scrub()
        watch.run("exportButton", folder)


ROWS = {row.__name__: row for row in (usual, uhd, mesh, first, hour)}


def main():
    with chosen_rows(__doc__, ROWS, (usual, uhd, mesh)) as rows:
        for row in rows:
            apart(row)


if __name__ == "__main__":
    main()
