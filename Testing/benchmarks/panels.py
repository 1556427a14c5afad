"""How quickly the panels answer, in the test host. It has no views, so Slicer's own drawing is not included.

    python Testing/benchmarks/panels.py [opening] [blocking] [stepping] [memory] [--width 1280 --height 1024]

Each measure runs in a fresh process. Times are the main thread's CPU time, then the time on the clock.
"""

import argparse
import multiprocessing
import shutil
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))

MODULES = ("ShapeCatalog", "ContourRegistration", "PreopIntraopSeg")
FRAMES = 45


@contextmanager
def timed(times_ms):
    cpu, clock = time.thread_time(), time.perf_counter()
    yield
    times_ms.append(1000 * np.array([time.thread_time() - cpu, time.perf_counter() - clock]))


@contextmanager
def slicer_user(folder):
    from slicer_host.application import Application
    from slicer_host.user import User

    application = Application(folder)
    yield User(application)
    application.close_panels()


def write_clip(folder, frames, size):
    from prereglib.phantom.settings import PhantomSettings
    from prereglib.phantom.write import write_phantom

    write_phantom(folder, PhantomSettings(frames=frames, width=size[0], height=size[1]))


def write_long_clip(short, folder, frames):
    """The short clip played forwards and backwards, over and over."""
    import av

    from prereglib.io.video_writer import VideoWriter

    shutil.copytree(short, folder)
    for name in ("left.mp4", "right.mp4"):
        with av.open(short / name) as video:
            pictures = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
        pictures += pictures[-2:0:-1]
        with VideoWriter(folder / name, 30) as writer:
            for frame in range(frames):
                writer.write(pictures[frame % len(pictures)])


def opening(folder, module):
    with slicer_user(folder) as user:
        times_ms = []
        with timed(times_ms):
            user.open(module)
        heavy = sorted({"numba", "torch"} & set(sys.modules)) or "neither numba nor torch"
        print("Opening {} first: {:.0f} ms ({:.0f} ms), importing {}".format(module, *times_ms[0], heavy))


def run_timed(user, button, *answers):
    """The longest turn of the event loop, from the press to the end of its job."""
    turns_ms, widget = [], user.find(button)
    user.application.answers.extend(answers)
    with timed(turns_ms):
        widget.click()
    while user.panel.jobs.job is not None:
        time.sleep(0.002)
        with timed(turns_ms):
            user.application.processEvents()
    with timed(turns_ms):
        user.application.processEvents()
    assert not user.errors(), user.errors()
    print("Longest block during {}: {:.0f} ms ({:.0f} ms)".format(widget.text(), *np.max(turns_ms, axis=0)))


def blocking(folder):
    with slicer_user(folder) as user:
        user.open("ShapeCatalog")
        run_timed(user, "openCaseButton", folder / "clip" / "case.toml")
        run_timed(user, "buildButton")
        user.open("ContourRegistration")
        run_timed(user, "registerButton")
        user.open("PreopIntraopSeg")
        run_timed(user, "trackButton")
        run_timed(user, "evaluateButton")
        run_timed(user, "saveResultsButton", folder / "results")
        assert not {"numba", "torch"} & set(sys.modules)


def stepping(folder):
    with slicer_user(folder) as user:
        user.open("PreopIntraopSeg")
        user.run("openCaseButton", folder / "clip" / "case.toml")
        user.run("trackButton")
        user.enter("frameSlider", 0)
        steps_ms = []
        for frame in range(1, FRAMES):
            with timed(steps_ms):
                user.enter("frameSlider", frame)
        median, worst = np.median(steps_ms, axis=0), np.max(steps_ms, axis=0)
        print("Next stereo frame: median {:.0f} ms ({:.0f} ms), at most {:.0f} ms ({:.0f} ms)".format(*median, *worst))


def memory(folder, name):
    def sample():
        peaks[:] = np.maximum(peaks, [ours.memory_info().rss, sum(each.memory_info().rss for each in ours.children())])
        return user.panel.jobs.job is None

    ours, peaks = psutil.Process(), np.zeros(2)
    with slicer_user(folder) as user:
        user.open("PreopIntraopSeg")
        user.run("openCaseButton", folder / name / "case.toml")
        user.press("trackButton")
        user.wait(sample, seconds=3600)
        for frame in range(0, user.logic.frameCount(), 5):
            user.enter("frameSlider", frame)
            sample()
        frames = user.logic.trackedFrames()
        print(
            "Tracking and scrubbing {} frames: {:.0f} MB in Slicer, {:.0f} MB in the worker".format(
                frames, *peaks / 1e6
            )
        )


def apart(function, *arguments):
    process = multiprocessing.get_context("spawn").Process(target=function, args=arguments)
    process.start()
    process.join()
    if process.exitcode:
        sys.exit(process.exitcode)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measures", nargs="*", default=["opening", "blocking", "stepping", "memory"])
    parser.add_argument("--width", type=int, default=1280)
    parser.add_argument("--height", type=int, default=1024)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for module in MODULES if "opening" in options.measures else ():
            apart(opening, folder, module)
        on_clip = [measure for measure in (blocking, stepping) if measure.__name__ in options.measures]
        if on_clip:
            apart(write_clip, folder / "clip", FRAMES, (options.width, options.height))
        for measure in on_clip:
            apart(measure, folder)
        if "memory" in options.measures:
            apart(write_clip, folder / "short", 90, (640, 512))
            apart(write_long_clip, folder / "short", folder / "long", 900)
            for name in ("short", "long"):
                apart(memory, folder, name)


if __name__ == "__main__":
    main()
