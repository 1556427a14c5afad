"""Wall time, CPU time and peak memory of every step, on small inputs and on inputs ten times larger.

    python Testing/benchmarks/sweep.py [ROW ...] [--keep FOLDER]

It needs only the phantom, and Linux or macOS. Lines that name a `prereg` command time a whole process, and their
memory is that of its largest process. Lines that name a function time one warm call, and their memory is the peak of
the calling process so far. The default rows take about five minutes on two cores; `hour`, `cohort`, `workers` and
`labels` run only when named.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from multiprocessing import get_context
from pathlib import Path

import prereglib

PREREG = (sys.executable, "-m", "prereglib")
HD, UHD = {"width": 1280, "height": 1024}, {"width": 3840, "height": 2160}
STILL = {"scene": "liver", "width": 1280, "height": 720, "stereo": False}


def show(label, wall_s, user_s, system_s, peak):
    peak_mb = peak / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"{label:68}{wall_s:9.2f}{user_s + system_s:9.2f}{system_s:9.2f}{peak_mb:9.0f}", flush=True)


def command(label, *arguments, program=PREREG, **environment):
    """Run a program, and show what it took unless `label` is None."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [*program, *map(str, arguments)], stdout=subprocess.DEVNULL, env=os.environ | environment
    )
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        sys.exit(f"failed: {label or arguments}")
    if label:
        show(label, time.perf_counter() - start, usage.ru_utime, usage.ru_stime, usage.ru_maxrss)


@contextmanager
def call(label):
    start, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_SELF)
    yield
    wall_s, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF)
    show(label, wall_s, after.ru_utime - before.ru_utime, after.ru_stime - before.ru_stime, after.ru_maxrss)


def apart(function, *arguments):
    """Call in a new process. A child's peak memory starts from its parent's, so this one must stay small."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(function, *arguments).result()


def made(name, recipe, **options):
    """The folder of an input, which a function of sweep_inputs.py fills the first time."""
    if not Path(name, "made").exists():
        apart(_make, Path(name), recipe, options)
    return Path(name)


def _make(folder, recipe, options):
    import sweep_inputs

    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    getattr(sweep_inputs, recipe)(folder, **options)
    (folder / "made").touch()


def still():
    return made("still", "phantom", **STILL) / "case.toml"


def clip(frames):
    """A 1280×1024 stereo case."""
    source = made("clip", "phantom", frames=30, **HD)
    return made(f"clip-{frames}", "looped", clip=source, frames=frames, masks_every=10) / "case.toml"


def result_of(frames):
    if not Path(f"result-{frames}/result.npz").exists():
        command(None, "run", clip(frames), "-o", f"result-{frames}")
    return f"result-{frames}"


def copies(case, count):
    """Case files beside one, which a batch takes for so many patients."""
    return [shutil.copy(case, case.with_stem(f"copy-{number}")) for number in range(count)]


def start():
    command("import prereglib", "-c", "import prereglib", program=[sys.executable])
    command("prereg --help", "--help")
    command("prereg run --help", "run", "--help")


def demo():
    empty = {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=Path.cwd()), "PREREG_CACHE_DIR": tempfile.mkdtemp(dir=Path.cwd())}
    command("prereg demo, the first time: compiling and building included", "demo", "-o", _fresh("demo"), **empty)
    command("prereg demo, warm, in a new folder", "demo", "-o", _fresh("demo"), **empty)


def build():
    command("prereg model, the phantom's liver", "model", still(), "-o", "model", "--no-cache")
    labels, mesh = made("labels", "large_labels", file="a.nii.gz", dtype="uint8"), made("mesh", "large_mesh")
    for label, folder in (("512³ labels", labels), ("600,000 triangles", mesh)):
        command(f"prereg run, anatomy alone: {label}", "run", folder / "case.toml", "-o", "anatomy", "--no-cache")


def labels():
    for file, dtype in (("a.nii.gz", "float64"), ("a.nrrd", "int16")):
        case = made(f"labels-{dtype}", "large_labels", file=file, dtype=dtype) / "case.toml"
        command(f"prereg run, anatomy alone: 512³ labels, {dtype}", "run", case, "-o", "anatomy", "--no-cache")


def train():
    command(None, "run", still(), "-o", "registered")
    for steps, contours in ((500, 500), (5000, 5000)):
        options = "--steps", steps, "--contours", contours, "-o", "network.safetensors"
        label = f"prereg train, {steps} steps on {contours} contours"
        cache = shutil.copytree(os.environ["PREREG_CACHE_DIR"], _fresh("training-cache"))
        command(label, "train", still(), *options, PREREG_CACHE_DIR=str(cache))


def register():
    cases = {
        "a 1280×720 still": still(),
        "ten such stills": made("stills", "phantom", **STILL | {"frames": 10}) / "case.toml",
        "a 3840×2160 still": made("still-4k", "phantom", **STILL | UHD) / "case.toml",
    }
    command(None, "run", still(), "-o", "registered")
    command("prereg check, a 1280×720 still", "check", still())
    for label, case in cases.items():
        command(f"prereg run, {label}", "run", case, "-o", _fresh("registered"))
    apart(_register, cases)


def _register(cases):
    with prereglib.load_job(still()) as job:
        prereglib.register(job)
    for label, case in cases.items():
        with prereglib.load_job(case) as job, call(f"register(), {label}"):
            prereglib.register(job)


def track():
    command(None, "run", clip(30), "-o", "result-30")
    for frames in (90, 900):
        command(
            f"prereg run, {frames} frames of 1280×1024 stereo", "run", clip(frames), "-o", _fresh(f"result-{frames}")
        )
    source = made("clip-4k", "phantom", frames=5, stereo=False, **UHD)
    large = made("clip-4k-90", "looped", clip=source, frames=90, masks_every=90) / "case.toml"
    command("prereg run, 90 frames of 3840×2160, one eye", "run", large, "-o", _fresh("result-4k"))
    apart(_track)


def _track():
    for frames in (30, 90, 900):
        with prereglib.load_job(clip(frames)) as job, call(f"track(), {frames} frames") if frames > 30 else ExitStack():
            for _ in prereglib.track(job, prereglib.new_result(job)):
                pass


def video():
    apart(_video, clip(108_000 // 10).parent)


def _video(folder):
    from prereglib.io.recording import open_video

    with call("open_video(), six minutes of 1280×1024 stereo"):
        recording = open_video(folder / "left.mp4", folder / "right.mp4")
    orders = {
        "100 next frames": range(100),
        "100 previous frames": range(300, 200, -1),
        "10 jumps": range(37, 10_800, 1087),
    }
    with recording:
        for label, frames in orders.items():
            with call(f"Recording.frame(), {label}"):
                for frame in frames:
                    recording.frame(frame)


def calibrate():
    for frames in (30, 300):
        folder = made(f"board-{frames}", "board_clip", views=30, frames=frames)
        options = "--board", "9x6", "--square", 4, "-o", "calibration.yaml"
        label = f"prereg calibrate, {frames} frames of 1280×1024 stereo"
        command(label, "calibrate", folder / "left.mp4", folder / "right.mp4", *options)


def export():
    kinds = {"targets poses": 90, "masks": 90, "overlay": 15, "labels": 2, "meshes transforms displacement": 2, "ct": 2}
    for kind, few in kinds.items():
        for frames in (few, 10 * few):
            options = "--case", clip(900), "--frames", f"0-{frames - 1}", "-o", _fresh("export")
            command(f"prereg export {kind}, {frames} frames", "export", result_of(900), *kind.split(), *options)


def evaluate():
    for frames in (90, 900):
        truth = clip(frames).with_name("truth")
        command(f"prereg evaluate, {frames} frames", "evaluate", result_of(frames), "--truth", truth)
    command(None, "run", still(), "-o", "registered")
    command("prereg evaluate, leaving out a still's landmarks", "evaluate", "registered", "--case", still())


def report():
    for frames in (90, 900):
        options = "--case", clip(frames), "-o", _fresh("export")
        command(f"prereg export report, {frames} frames", "export", result_of(frames), "report", *options)
    apart(_read_and_report, {f"{frames} frames": result_of(frames) for frames in (90, 900)})


def _read_and_report(folders):
    load_result, write_report = prereglib.load_result, prereglib.write_report
    for label, folder in folders.items():
        with call(f"load_result(), {label}"):
            result = load_result(folder)
        with call(f"write_report(), {label}"):
            write_report("report.html", result)


def batch(counts=(2, 20)):
    command(None, "run", still(), "-o", "registered")
    for count in counts:
        command(f"prereg batch, {count} stills", "batch", *copies(still(), count), "-o", _fresh("cohort"))
    command(f"prereg batch, {count} stills that are done", "batch", *copies(still(), count), "-o", "cohort")


def cohort():
    batch([200])


def hour():
    source = made("small-clip", "phantom", frames=300, width=320, height=256, stereo=False)
    command(None, "run", source / "case.toml", "-o", "result-small")
    for frames in (10_800, 108_000):
        folder, size = (
            made(f"small-{frames}", "looped", clip=source, frames=frames, masks_every=600),
            f"{frames} frames",
        )
        case, result = folder / "case.toml", _fresh(f"result-small-{frames}")
        command(f"prereg run, {size} of 320×256, one eye", "run", case, "-o", result)
        options = "--case", case, "-o", _fresh("export")
        command(f"prereg export targets poses report, {size}", "export", result, "targets", "poses", "report", *options)
        command(f"prereg evaluate, {size}", "evaluate", result, "--truth", folder / "truth", "-o", _fresh("evaluation"))
        apart(_read_and_report, {size: result})


def workers():
    """Whether two workers are twice as quick as one, and whether a batch on a scheduler outlives one of its workers."""
    cases = copies(clip(300), 8)
    command(None, "run", clip(30), "-o", "result-30")
    for count in (1, 2):
        label = f"prereg batch --workers {count}, eight clips of 300 frames"
        command(label, "batch", *cases, "-o", _fresh(f"workers-{count}"), "--workers", count)
    _batch_with_a_kill(cases[:4], _fresh("workers-killed"))
    tables = [path.read_bytes() for path in Path().glob("workers-*/*/targets.csv")]
    print(f"With one more batch whose worker was killed: {len(tables)} of 20 results, {len(set(tables))} distinct")


def _batch_with_a_kill(cases, output):
    contact = Path(tempfile.mkdtemp(dir=Path.cwd()), "scheduler.json")
    local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", contact
    with ExitStack() as stack:

        def dask(*arguments):
            process = subprocess.Popen([sys.executable, "-m", "dask", *arguments, *local], stderr=subprocess.DEVNULL)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        dask("scheduler", "--port", "0")
        victim, _ = (dask("worker", "--nthreads", "1", "--no-nanny", "--memory-limit", "0") for _ in range(2))
        while not contact.exists() or not contact.stat().st_size:
            time.sleep(0.2)
        options = "-o", output, "--scheduler", json.loads(contact.read_text())["address"]
        with subprocess.Popen([*PREREG, "batch", *cases, *options], stdout=subprocess.DEVNULL) as running:
            while len(list(output.glob("*/partial/frames.bin"))) < 2:
                if running.poll() is not None:
                    sys.exit("the batch ended before both workers were tracking")
                time.sleep(0.05)
            victim.kill()


def _fresh(name):
    shutil.rmtree(name, ignore_errors=True)
    return Path(name).absolute()


DEFAULT_ROWS = (start, demo, build, train, register, track, video, calibrate, export, evaluate, report, batch)
ROWS = {row.__name__: row for row in (*DEFAULT_ROWS, hour, cohort, workers, labels)}


@contextmanager
def chosen_rows(description, rows, default):
    """The rows that the command line names, to be run in the folder of inputs."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", metavar="ROW", nargs="*", help=", ".join(rows))
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the inputs under this folder, for next time")
    options = parser.parse_args()
    if unknown := set(options.rows) - rows.keys():
        parser.error(f"there is no row {min(unknown)}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).absolute() / "sweep"
        folder.mkdir(parents=True, exist_ok=True)
        os.environ["PREREG_CACHE_DIR"] = str(folder / "cache")
        os.chdir(folder)
        yield [rows[name] for name in options.rows] or default


def main():
    with chosen_rows(__doc__, ROWS, DEFAULT_ROWS) as rows:
        print(f"{'':68}{'wall s':>9}{'CPU s':>9}{'system s':>9}{'peak MB':>9}")
        for row in rows:
            row()


if __name__ == "__main__":
    main()
