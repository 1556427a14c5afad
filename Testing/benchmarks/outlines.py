"""Measures one-click outlines against masks that you trust, with clicks placed as a user would place them.

    python Testing/benchmarks/outlines.py picture VIDEO_OR_PICTURE MASK [--frame N] [--label GREY]
    python Testing/benchmarks/outlines.py cases CASE.toml ... --into FOLDER

`picture` prints Dice and the CPU time after each click. `cases` copies each case's folder into FOLDER, with every mask
replaced by clicks on the organ alone, to be run and scored like the original. SAM is downloaded if need be.
"""

import argparse
import os
import shutil
import time
from pathlib import Path

from prereglib.threads import thread_environment

os.environ.update(thread_environment(1))

import cv2
import numpy as np

from prereglib.calibration.valid_region import find_valid_region
from prereglib.io.case import load_case, save_case
from prereglib.io.pictures import read_mask, read_picture
from prereglib.io.recording import open_recording, open_video
from prereglib.outlining.clicks import ClickOutliner
from prereglib.outlining.prompt import OutlinePrompt

ENOUGH = 0.985


def click_by_click(outliner, picture, truth, valid, most, negative=True):
    """Click in the middle of the largest error. Prints each result, and returns the clicks inside and outside."""
    start = time.process_time()
    outliner.look_at(picture)
    print(f"Encoded in {time.process_time() - start:.1f} s")
    mask, clicks = np.zeros_like(truth), ([], [])
    for _ in range(most):
        errors = [truth & ~mask, mask & ~truth][: 1 + negative]
        deepest = [
            cv2.minMaxLoc(cv2.distanceTransform(np.pad(each, 1).view(np.uint8), cv2.DIST_L2, 3)) for each in errors
        ]
        kind = int(np.argmax([each[1] for each in deepest]))
        clicks[kind].append(np.subtract(deepest[kind][3], 1).tolist())
        start = time.process_time()
        mask = outliner.mask(*clicks, valid=valid)
        seconds, dice = time.process_time() - start, 2 * (mask & truth).sum() / (mask.sum() + truth.sum())
        print(f"{len(clicks[0])} inside, {len(clicks[1])} outside: Dice {dice:.3f} in {seconds:.2f} s")
        if dice > ENOUGH:
            break
    return clicks


def measure_picture(outliner, options):
    if options.frame is None:
        picture = read_picture(options.source)
        valid = find_valid_region([picture])
    else:
        with open_video(options.source) as video:
            picture, valid = video.frame(options.frame)["left"], video.valid["left"]
    truth = read_mask(options.mask) if options.label is None else read_picture(options.mask)[:, :, 0] == options.label
    truth = cv2.resize(truth.astype(np.float32), picture.shape[1::-1]) > 0.5
    click_by_click(outliner, picture, truth, valid, 5)


def rewrite_cases(outliner, options):
    for source in options.cases:
        print(source)
        folder = options.into / source.parent.name
        shutil.copytree(source.parent, folder, copy_function=shutil.copyfile, ignore=shutil.ignore_patterns("*.toml"))
        case, entries = load_case(shutil.copyfile(source, folder / source.name)), []
        with open_recording(case) as recording:
            for entry in case.annotations:
                if entry.mask:
                    picture, valid = recording.frame(entry.frame)[entry.eye], recording.valid[entry.eye]
                    inside, _ = click_by_click(outliner, picture, read_mask(entry.mask), valid, 3, negative=False)
                    entry = entry.model_copy(update={"mask": None, "outline": OutlinePrompt(inside=inside)})
                entries.append(entry)
        save_case(case.model_copy(update={"annotations": entries}), case.path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    one, many = commands.add_parser("picture"), commands.add_parser("cases")
    one.set_defaults(run=measure_picture)
    one.add_argument("source", type=Path)
    one.add_argument("mask", type=Path)
    one.add_argument("--frame", type=int, help="of a video")
    one.add_argument("--label", type=int, help="the organ's grey level, in a mask of several")
    many.set_defaults(run=rewrite_cases)
    many.add_argument("cases", type=Path, nargs="+")
    many.add_argument("--into", type=Path, required=True)
    arguments = parser.parse_args()
    arguments.run(ClickOutliner(download=True), arguments)
