"""Calibrate rendered stereo clips of a board, and compare with the scope that rendered them.

python Testing/benchmarks/calibration.py [--seeds 3]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from prereglib.calibration.board import Board
from prereglib.geometry.pose import transform
from prereglib.io.video_writer import VideoWriter
from prereglib.phantom.board import BoardRenderer, board_poses
from prereglib.phantom.settings import PhantomSettings
from prereglib.phantom.stage import make_rig
from prereglib.workflow.calibrate import calibrate

BOARDS = {"checkerboard": Board(9, 6, 4.0), "ChArUco": Board(9, 7, 4.0, 2.8)}


def measure(board, seed, clip):
    """RMS error, the errors of focal length and baseline in percent, and CPU seconds."""
    rng = np.random.default_rng(seed)
    rig = make_rig(PhantomSettings(width=1280, height=1024), rng)
    renderers = [BoardRenderer(board, camera) for camera in rig.values()]
    with VideoWriter(clip, 30) as writer:
        for frame, pose in enumerate(board_poses(board, rig["left"], 25, rng)):
            writer.write(np.hstack([eye.picture(pose, rng, 1.2 if frame % 5 else 4.0) for eye in renderers]))
    start = time.process_time()
    found = calibrate(clip, board, layout="side-by-side")
    focal = max(np.abs(found.rig[eye].matrix.diagonal() / rig[eye].matrix.diagonal() - 1).max() for eye in rig)
    baseline = abs(found.baseline_mm / np.linalg.norm(transform(rig["right"].left_to_eye, np.zeros(3))) - 1)
    return found.rms_px, 100 * focal, 100 * baseline, time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = range(parser.parse_args().seeds)
    print(f"{'worst of the seeds':20}{'RMS px':>12}{'focal %':>12}{'baseline %':>12}{'CPU s':>12}")
    with tempfile.TemporaryDirectory() as folder:
        for name, board in BOARDS.items():
            worst = np.max([measure(board, seed, Path(folder) / "board.mp4") for seed in seeds], axis=0)
            print(f"{name:20}" + "".join(f"{figure:12.3f}" for figure in worst))


if __name__ == "__main__":
    main()
