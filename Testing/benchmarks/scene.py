"""Times Slicer's main thread on a rendered stereo clip, and checks that its memory does not grow with the video.

    python Testing/benchmarks/scene.py [--width 1280 --height 1024 --frames 60 --repeats 20]

Times are the main thread's own CPU time, which other work on the machine changes little. Memory is read from /proc,
so this needs Linux.
"""

import tempfile
import time
from pathlib import Path

import av
import click
import numpy as np

from prereglib.scene import ContourRegistrationLogic, PreopIntraopSegLogic, ShapeCatalogLogic
from prereglib.scene.headless import start_scene

POLL_INTERVAL_S = 0.03


def milliseconds(call, *arguments):
    start = time.thread_time()
    call(*arguments)
    return 1000 * (time.thread_time() - start)


def resident_mb():
    return int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0]) / 1024


def report_job(name, logic, start):
    """Poll as a panel does."""
    start_ms, polls_ms = milliseconds(start), []
    while logic.job.running:
        time.sleep(POLL_INTERVAL_S)
        polls_ms.append(milliseconds(logic.job.poll))
    print(
        f"{name:24} start {start_ms:4.0f} ms, longest of {len(polls_ms):4} polls {max(polls_ms):4.0f} ms",
        logic.job.error,
    )


def report_calls(name, call, arguments):
    times_ms = [milliseconds(call, argument) for argument in arguments]
    print(f"{name:24} median {np.median(times_ms):4.0f} ms, longest {max(times_ms):4.0f} ms")


def repeated(path, count):
    """The clip `count` times over, without encoding it again."""
    longer = path.with_stem(f"long-{path.stem}")
    with av.open(longer, "w") as output:
        for repeat in range(count):
            with av.open(path) as clip:
                video = clip.streams.video[0]
                stream = output.streams[0] if repeat else output.add_stream_from_template(video)
                for packet in (packet for packet in clip.demux(video) if packet.size):
                    packet.pts += repeat * video.duration
                    packet.dts += repeat * video.duration
                    packet.stream = stream
                    output.mux(packet)
    return longer


@click.command(help=__doc__)
@click.option("--width", default=1280)
@click.option("--height", default=1024)
@click.option("--frames", default=60)
@click.option("--repeats", default=20, help="The long video is the clip so many times over.")
@click.option("--folder", type=Path, help="Keeps the rendered clip between runs.")
def main(width, height, frames, repeats, folder):
    start_scene()
    catalog, registration, tracking = ShapeCatalogLogic(), ContourRegistrationLogic(), PreopIntraopSegLogic()
    with tempfile.TemporaryDirectory() as scratch:
        size = {"width": width, "height": height, "frames": frames}
        report_job("Open the demo", catalog, lambda: catalog.openDemo(folder or scratch, wait=False, **size))
        report_job("Build the catalog", catalog, lambda: catalog.buildCatalog(wait=False))
        report_calls("Move a mode's slider", lambda weight: catalog.setWeight(0, weight), np.linspace(-3, 3, 20))
        report_job("Register", registration, lambda: registration.register(wait=False))
        report_job("Track, watching", tracking, lambda: tracking.track(wait=False))
        tracking.showFrame(0)
        report_calls("Step forwards", tracking.showFrame, range(1, frames))
        report_calls("Step backwards", tracking.showFrame, range(frames - 2, -1, -1))

        job = tracking.track(restart=True, wait=False)
        while job.poll() and job.step != "Tracking":
            time.sleep(0.002)
        asked_s = time.monotonic()
        job.cancel()
        job.wait()
        print(f"{'Cancel':24} {time.monotonic() - asked_s:.2f} s by the clock")

        print(f"Memory with {frames} frames: {resident_mb():.0f} MB")
        paths = [repeated(Path(path), repeats) for path in tracking.videoPaths()]
        print(f"Opening {repeats * frames} frames: {milliseconds(tracking.openVideo, *paths):.0f} ms")
        for frame in range(tracking.frameCount()):
            tracking.showFrame(frame)
        print(f"Memory after showing all {tracking.frameCount()}: {resident_mb():.0f} MB")
        for path in paths:
            path.unlink()
    tracking.shutdown()


if __name__ == "__main__":
    main()
