"""Each step through Slicer's console, beside the same step through the library.

    python Testing/benchmarks/console.py [ROW ...] [--keep FOLDER]

It runs on slicer-core, which has no views, with the inputs of sweep.py. Figures are CPU seconds: the console's are
those of its own process and of its worker. Each row starts in a new process.
"""

import os
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
from sweep import STILL, UHD, apart, chosen_rows, clip, made, still

import prereglib


def cpu_s():
    worker_s = sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())
    return np.array([time.process_time(), worker_s])


def taken_s(call):
    start = cpu_s()
    call()
    return (cpu_s() - start).clip(0)


def step(label, console, library=None):
    own_s, worker_s = taken_s(console)
    library_text = f"{taken_s(library).sum():9.2f}" if library else ""
    print(f"{label:56}{own_s:9.2f}{worker_s:9.2f}{library_text}", flush=True)


def logics():
    from prereglib.scene import ContourRegistrationLogic, PreopIntraopSegLogic, ShapeCatalogLogic

    return ShapeCatalogLogic(), ContourRegistrationLogic(), PreopIntraopSegLogic()


def start_scene():
    from prereglib.scene.headless import start_scene

    return start_scene()


def until_idle():
    """As while the user marks a picture."""
    while taken_s(lambda: time.sleep(0.5))[1]:
        pass


def save_and_load(size):
    scene, path = start_scene(), str(Path("scene.mrb").absolute())
    step(f"Saving the scene, {size}", lambda: scene.WriteToMRB(path))
    scene.Clear(0)
    step(f"Loading the scene, {size}", lambda: scene.ReadFromMRB(path, True))


def registering(case, size):
    start_scene()
    _, registration, _ = logics()
    prereglib.load_job(case).recording.close()  # So that the organ model is in the cache.
    step(f"Opening a case, {size}", lambda: registration.openCase(case), lambda: prereglib.load_job(case))
    registration.warmUp()
    until_idle()
    with prereglib.load_job(case) as job:
        for which in ("first", "next"):
            step(f"Registering, {size}, {which}", registration.register, lambda: prereglib.register(job))


def scrubbing(tracking, recording, size):
    def longest_seek_s(frame):
        turns_s = []
        while not turns_s or tracking.frame() != frame:
            start = time.thread_time()
            tracking.seekFrame(frame)
            turns_s.append(time.thread_time() - start)
        return max(turns_s)

    last = len(recording) - 1
    tracking.showFrame(0)
    for label, frames in (("10 next frames", range(1, 11)), ("A jump", [last - 1]), ("A step back", [last - 2])):
        step(
            f"{label}, {size}",
            lambda frames=frames: [tracking.showFrame(frame) for frame in frames],
            lambda frames=frames: [recording.frame(frame) for frame in frames],
        )
    print(f"{f'The longest seekFrame of a jump, {size}':56}{longest_seek_s(last // 2):9.2f}")


def tracking_and_after(case, size):
    registering(case, size)
    _, _, tracking = logics()
    with prereglib.load_job(case) as job:
        result = prereglib.new_result(job)
        step(f"Tracking, {size}", tracking.track, lambda: sum(1 for _ in prereglib.track(job, result)))
        scrubbing(tracking, job.recording, size)
        step(
            f"Exporting 10 overlay frames, {size}",
            lambda: tracking.export("console", "overlay", range(10)),
            lambda: prereglib.export(result, "library", "overlay", frames=range(10), case=job),
        )
    save_and_load(size)


def start():
    start_scene()
    step("Importing and making the logics", logics)
    _, registration, _ = logics()
    # The worker and this process each get an empty folder for compiled code.
    registration.setWorkerPython(None, os.environ | {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=Path.cwd())})
    os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(dir=Path.cwd())
    registration.openCase(still())
    with prereglib.load_job(still()) as job:
        step("Registering with nothing compiled", registration.register, lambda: prereglib.register(job))


def build():
    import slicer

    from prereglib.io.case import load_case
    from prereglib.workflow.prepare import prepare_models

    start_scene()
    catalog, _, _ = logics()
    catalog.openCase(still())
    for size, case in (
        ("the phantom's liver", still()),
        ("600,000 triangles", made("mesh", "large_mesh") / "case.toml"),
    ):
        if case != still():
            slicer.mrmlScene.Clear(0)
            catalog.pick(slicer.modules.models.logic().AddModel(str(case.with_name("liver.stl"))).GetName())
        anatomy = load_case(case).anatomy
        step(f"Building, {size}", catalog.buildCatalog, lambda it=anatomy: prepare_models(it, use_cache=False))
        step(f"Moving a mode's slider, {size}", lambda: catalog.setWeight(0, 1))
    save_and_load(size)


def train():
    from prereglib.registration.nrivr.settings import TrainingSettings

    start_scene()
    _, registration, _ = logics()
    registration.openCase(still())
    with prereglib.load_job(still()) as job:
        surfaces = {"liver": job.anatomy.organs["liver"].surface}
    options = {"steps": 200, "contours": 500, "seed": time.time_ns() % 2**31}  # No cache has this seed's.
    step(
        "Training, 200 steps on 500 contours",
        lambda: registration.trainNetwork(**options),
        lambda: prereglib.train_network(surfaces, TrainingSettings(**options), use_cache=False),
    )


def calibrate():
    start_scene()
    _, registration, _ = logics()
    folder = made("board-30", "board_clip", views=30, frames=30)
    left, right = folder / "left.mp4", folder / "right.mp4"
    step(
        "Calibrating, 30 frames of 1280×1024 stereo",
        lambda: registration.calibrate(left, 9, 6, 4, right),
        lambda: prereglib.calibrate(left, prereglib.Board(9, 6, 4), right=right),
    )


def register():
    registering(still(), "a 1280×720 still")
    registering(made("still-4k", "phantom", **STILL | UHD) / "case.toml", "a 4K still")


def track():
    tracking_and_after(clip(90), "90 stereo frames")


def large():
    source = made("clip-4k", "phantom", frames=5, stereo=False, **UHD)
    tracking_and_after(
        made("clip-4k-30", "looped", clip=source, frames=30, masks_every=30) / "case.toml", "30 4K frames"
    )


def hour():
    """The first frames' results are repeated, so that only the last 100 of 108,000 are tracked."""
    from prereglib.scene import basis, inputs, results, watching

    start_scene()
    _, _, tracking = logics()
    source, size = made("tiny-clip", "phantom", frames=10, width=320, height=256, stereo=False), "an hour"
    case = made("tiny-hour", "looped", clip=source, frames=108_000, masks_every=108_000) / "case.toml"
    tracking.openCase(case)
    first = tracking.track(frames=range(20))
    rows = np.resize(first.frames.records, 107_900)
    rows["frame"], rows["time_s"], rows["marked"][1:] = range(len(rows)), np.arange(len(rows)) / 30, 0
    for name in (
        "radius95_mm",
        "target_radius95_mm",
        "weights",
        "target_mm",
    ):  # Or the saved scene would compress too easily.
        rows[name][20:] *= np.random.default_rng(0).normal(1, 1e-4, rows[name][20:].shape)
    ours, theirs = replace(first), replace(first)
    for result in (ours, theirs):
        result.frames.add_rows(rows.tobytes())
    with watching.editing():
        results.keep(ours, basis.of(inputs.gather()))
    with prereglib.load_job(case) as job:
        sum(1 for _ in prereglib.track(job, prereglib.new_result(job), range(2)))
        step(f"Tracking the last 100 frames, {size}", tracking.track, lambda: list(prereglib.track(job, theirs)))
        scrubbing(tracking, job.recording, size)
    step(f"Counting the statuses, {size}", tracking.describeTracking)
    step(
        f"Exporting targets and poses, {size}",
        lambda: tracking.export("console", ["targets", "poses"]),
        lambda: prereglib.export(theirs, "library", ["targets", "poses"]),
    )
    save_and_load(size)


ROWS = {row.__name__: row for row in (start, build, train, calibrate, register, track, large, hour)}


def main():
    with chosen_rows(__doc__, ROWS, ROWS.values()) as rows:
        print(f"{'':56}{'Slicer':>9}{'worker':>9}{'library':>9}")
        for row in rows:
            apart(row)


if __name__ == "__main__":
    main()
