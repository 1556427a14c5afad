"""The inputs that sweep.py times, all made from the phantom. Each function fills an empty folder."""

import shutil
import sys
from fractions import Fraction
from itertools import cycle, islice
from pathlib import Path

import av
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from catalog_shapes import ellipsoid

from prereglib import Board, PhantomSettings, write_phantom
from prereglib.catalog.volume import Volume
from prereglib.io.anatomy_meshes import write_mesh
from prereglib.io.anatomy_volumes import write_volume
from prereglib.io.video_writer import VideoWriter
from prereglib.phantom.board import BoardRenderer, board_poses
from prereglib.phantom.stage import make_rig

FPS = 30
LIVER_MM = np.array([110.0, 80, 70])


def phantom(folder, **settings):
    write_phantom(folder, PhantomSettings(**settings))


def looped(folder, clip, frames, masks_every):
    """A phantom's case whose video and truth play forwards and backwards, over and over."""
    shutil.copytree(clip, folder, ignore=shutil.ignore_patterns("*.mp4", "masks"), dirs_exist_ok=True)
    for video in clip.glob("*.mp4"):
        _repeat_packets(_there_and_back(video), folder / video.name, frames)
    heading, *lines = (clip / "truth/targets.csv").read_text().splitlines()
    by_frame = {}
    for line in lines:
        frame, rest = line.split(",", 1)
        by_frame.setdefault(int(frame), []).append(rest)
    sources = list(islice(cycle([*by_frame, *reversed(by_frame)]), frames))
    rows = (f"{frame},{rest}" for frame, source in enumerate(sources) for rest in by_frame[source])
    (folder / "truth/targets.csv").write_text("\n".join([heading, *rows]))
    for frame in range(0, frames, masks_every):
        for mask in clip.glob(f"truth/masks/*/*/{sources[frame]:06d}.png"):
            copy = folder / mask.relative_to(clip).with_stem(f"{frame:06d}")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(mask, copy)


def _there_and_back(video):
    path = video.with_suffix(".loop")
    if not path.exists():
        with av.open(video) as source:
            pictures = [frame.to_ndarray(format="rgb24") for frame in source.decode(video=0)]
        with VideoWriter(path, FPS, crf=19) as writer:
            for picture in [*pictures, *reversed(pictures)]:
                writer.write(picture)
    return path


def _repeat_packets(loop, path, frames):
    with av.open(loop) as source, av.open(path, "w") as long:
        stream = long.add_stream_from_template(source.streams.video[0])
        packets = [(bytes(packet), packet.is_keyframe) for packet in source.demux() if packet.size]
        for index, (content, is_keyframe) in enumerate(islice(cycle(packets), frames)):
            packet = av.Packet(content)
            packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1, FPS), is_keyframe
            packet.pts, packet.dts, packet.duration = index, index, 1
            long.mux(packet)


def board_clip(folder, views, frames):
    """A stereo clip of a 9×6 board with 4 mm squares, whose views repeat."""
    rng, board = np.random.default_rng(0), Board(9, 6, 4.0)
    rig = make_rig(PhantomSettings(width=1280, height=1024), rng)
    poses = board_poses(board, rig["left"], views, rng)
    for eye, camera in rig.items():
        renderer = BoardRenderer(board, camera)
        with VideoWriter(folder / f"{eye}.loop", FPS) as writer:
            for pose in poses:
                writer.write(renderer.picture(pose, rng))
        _repeat_packets(folder / f"{eye}.loop", folder / f"{eye}.mp4", frames)


def large_labels(folder, file, dtype):
    """A liver and its tumour in 512³ voxels, with specks all over."""
    x, y, z = (np.float32(0.7 * (axis - 256)) for axis in np.ogrid[:512, :512, :512])
    labels = np.uint8((x / LIVER_MM[0]) ** 2 + (y / LIVER_MM[1]) ** 2 < 1 - (z / LIVER_MM[2]) ** 2)
    labels[(x - 105) ** 2 + y**2 < 400 - z**2] = 2
    labels[tuple(np.random.default_rng(0).integers(512, size=(3, 1000)))] = 1
    write_volume(folder / file, Volume(labels.astype(dtype), np.diag([0.7, 0.7, 0.7, 1])))
    source = f'segmentation = "{file}"\nlabels = {{ liver = 1, tumour = 2 }}'
    (folder / "case.toml").write_text(f'[anatomy]\norgan = "liver"\n{source}\n')


def large_mesh(folder):
    """A liver of 600,000 loose triangles."""
    write_mesh(folder / "liver.stl", ellipsoid(np.zeros(3), LIVER_MM, 300_000))
    (folder / "case.toml").write_text('[anatomy]\norgan = "liver"\nmeshes.liver = "liver.stl"\n')
