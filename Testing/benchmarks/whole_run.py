"""Start-up, wall time and peak memory of the `prereg` command, on the rendered phantom.

python Testing/benchmarks/whole_run.py [--minutes 1 10] [--case CASE.toml]

The long recordings are a 10 s clip played forwards and backwards, over and over.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from fractions import Fraction
from itertools import cycle, islice
from pathlib import Path

import av
import psutil

from prereglib import PhantomSettings, load_case, write_phantom
from prereglib.io.case import save_case
from prereglib.io.recording import open_video
from prereglib.io.video_writer import VideoWriter


def measure(label, *command):
    start, before, peak = time.perf_counter(), psutil.Process().cpu_times(), 0
    with psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(min(0.2, (time.perf_counter() - start) / 100))
    if process.returncode:
        sys.exit(f"{label} failed")
    cpu_s = sum(psutil.Process().cpu_times()[2:4]) - sum(before[2:4])
    print(f"{label:28}{time.perf_counter() - start:8.2f} s{cpu_s:8.2f} CPU s{peak / 2**20:7.0f} MB", flush=True)


def there_and_back(video, path):
    """Encode a clip followed by its reverse, and return the clip's frame rate."""
    with open_video(video) as recording, VideoWriter(path, recording.fps, crf=19) as writer:
        for backwards in (False, True):
            for _, images in recording.frames(backwards=backwards):
                writer.write(images["left"])
        return round(recording.fps)


def repeat(loop, path, fps, frames):
    """Repeat a video's packets, which needs no encoding."""
    with av.open(loop) as source, av.open(path, "w") as long:
        stream = long.add_stream_from_template(source.streams.video[0])
        packets = [(bytes(packet), packet.is_keyframe) for packet in source.demux() if packet.size]
        for index, (content, is_keyframe) in enumerate(islice(cycle(packets), frames)):
            packet = av.Packet(content)
            packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1, fps), is_keyframe
            packet.pts, packet.dts, packet.duration = index, index, 1
            long.mux(packet)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=float, nargs="*", default=[1, 10])
    parser.add_argument("--case", type=Path, help="a stereo clip of your own, in place of the phantom")
    options = parser.parse_args()
    measure("prereg --help", "prereg", "--help")
    measure("import prereglib", sys.executable, "-c", "import prereglib")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        settings = PhantomSettings(frames=300, width=1280, height=1024)
        case = load_case(options.case or write_phantom(folder / "clip", settings).case_path)
        for label in ("the clip, first run", "the clip, warm"):
            measure(label, "prereg", "run", case.path, "-o", folder / "out")
        videos = {"left": case.video.left, "right": case.video.right} if options.minutes else {}
        rates = {eye: there_and_back(video, folder / f"loop-{eye}.mp4") for eye, video in videos.items()}
        for minutes in options.minutes:
            paths = {eye: folder / f"{eye}.mp4" for eye in rates}
            for eye, fps in rates.items():
                repeat(folder / f"loop-{eye}.mp4", paths[eye], fps, round(60 * minutes * fps))
            save_case(case.model_copy(update={"video": case.video.model_copy(update=paths)}), folder / "long.toml")
            measure(f"{minutes:g} minutes", "prereg", "run", folder / "long.toml", "-o", folder / "out")


if __name__ == "__main__":
    main()
