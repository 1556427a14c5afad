"""CPU time and memory for reading and writing stereo video.

python Testing/benchmarks/reading_video.py [CLIP.mp4]

The clip, by default a generated one of 1280×1024, serves as both eyes, and is repeated to make an hour.
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import av
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from recordings import encode, tissue

from prereglib.io.recording import open_video
from prereglib.io.video_writer import VideoWriter


def cpu_ms(work):
    start = time.process_time()
    work()
    return 1000 * (time.process_time() - start)


def repeat_for_an_hour(clip, path):
    with av.open(clip) as source, av.open(path, "w") as hour:
        stream = source.streams.video[0]
        copy = hour.add_stream_from_template(stream)
        packets = [(bytes(p), p.pts, p.dts, p.duration, p.is_keyframe) for p in source.demux(stream) if p.size]
        for start in range(0, int(3600 / stream.time_base), stream.duration):
            for content, pts, dts, duration, key in packets:
                packet = av.Packet(content)
                packet.pts, packet.dts, packet.duration, packet.is_keyframe = start + pts, start + dts, duration, key
                packet.stream, packet.time_base = copy, stream.time_base
                hour.mux(packet)


def main(scratch, clip=None):
    if clip is None:
        scene = tissue((1280, 1024))
        clip = encode(
            scratch / "clip.mp4", [np.roll(scene, 2 * i, 1) for i in range(50)], options={"preset": "veryfast"}
        )
    with open_video(clip, clip) as recording:
        count = len(recording)
        for name, order in (("forwards", range(count)), ("backwards", range(count)[::-1])):
            steps_ms = [cpu_ms(lambda index=index: recording.frame(index)) for index in order]
            print(f"a stereo frame {name}: mean {np.mean(steps_ms):.1f} ms, slowest {max(steps_ms):.0f} ms")
        pictures = [np.hstack(list(images.values())) for _, images in recording.frames(0, 10)]
    with VideoWriter(scratch / "written.mp4", 30) as writer:
        print(f"writing a stereo frame: {cpu_ms(lambda: [writer.write(p) for p in pictures * 5]) / 50:.1f} ms")

    repeat_for_an_hour(clip, hour := scratch / "hour.mp4")
    start = time.process_time()
    with open_video(hour, hour) as recording:
        print(f"opening an hour of stereo ({len(recording)} frames): {time.process_time() - start:.2f} s")
        jumps = np.random.default_rng(0).integers(len(recording), size=10)
        print(f"a random jump: {np.mean([cpu_ms(lambda i=i: recording.frame(i)) for i in jumps]):.0f} ms")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB (on Linux)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), *map(Path, sys.argv[1:]))
