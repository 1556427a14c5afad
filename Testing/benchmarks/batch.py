"""How `prereg batch` scales from one worker to two, and whether it survives a killed worker. Needs two idle cores.

python Testing/benchmarks/batch.py [--cases 8] [--frames 300]
"""

import argparse
import csv
import json
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psutil

from prereglib import PhantomSettings, write_phantom


def batch(cases, out, *options):
    return psutil.Popen(["prereg", "batch", *map(str, cases), "-o", str(out), *options], stdout=subprocess.DEVNULL)


def timed(cases, out, workers):
    """Wall and CPU seconds."""
    start, before = time.perf_counter(), psutil.Process().cpu_times()
    if batch(cases, out, "--workers", str(workers)).wait():
        sys.exit("the batch failed")
    return time.perf_counter() - start, sum(psutil.Process().cpu_times()[2:4]) - sum(before[2:4])


def targets(out):
    with (out / "cohort.csv").open(newline="", encoding="utf-8") as file:
        return [(out / row["case"] / "targets.csv").read_bytes() for row in csv.DictReader(file)]


def with_a_killed_worker(cases, out):
    """The exit status of a batch on a scheduler and two workers of our own, one of which is killed while tracking."""
    contact = out.with_name("scheduler.json")
    with ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
            command += ["--dashboard-address", "127.0.0.1:0", "--scheduler-file", str(contact)]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", "0")
        workers = [start("worker", "--nthreads", "1", "--no-nanny", "--memory-limit", "0") for _ in range(2)]
        while not contact.exists() or not contact.stat().st_size:
            time.sleep(0.2)
        running = batch(cases, out, "--scheduler", json.loads(contact.read_text())["address"])
        while running.poll() is None and len(list(out.glob("*/partial/frames.bin"))) < 2:
            time.sleep(0.05)
        if running.poll() is not None:
            sys.exit("the batch ended before both workers were tracking")
        workers[0].kill()
        return running.wait()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=8)
    parser.add_argument("--frames", type=int, default=300)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_phantom(folder / "phantom", PhantomSettings(frames=options.frames))
        cases = [shutil.copytree(folder / "phantom", folder / str(i)) / "case.toml" for i in range(options.cases)]
        timed(cases[:1], folder / "warm", 1)
        (one_s, one_cpu_s), (two_s, two_cpu_s) = timed(cases, folder / "one", 1), timed(cases, folder / "two", 2)
        print(f"one worker {one_s:.1f} s ({one_cpu_s:.1f} CPU s), two {two_s:.1f} s ({two_cpu_s:.1f} CPU s)")
        print(f"speed-up {one_s / two_s:.2f}; equal results: {targets(folder / 'one') == targets(folder / 'two')}")
        status = with_a_killed_worker(cases[:4], folder / "killed")
        equal = targets(folder / "killed") == targets(folder / "one")[:4]
        print(f"with a worker killed: exit status {status}; equal results: {equal}")


if __name__ == "__main__":
    main()
