"""The forest and the tracker on two real operations. Neither has a CT, so a stand-in takes the organ's place.

python Testing/benchmarks/real_video.py DATA [--pictures FOLDER]

DATA holds video/liver-mono.mp4, video/frame_100_endo_watershed_mask.png and video/kidney-side-by-side; see
docs/tracking-experiments.md. The patches and outlines below are model-labelled.
"""

import argparse
import sys
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from scipy.interpolate import RBFInterpolator

from prereglib.catalog.build import build_organs
from prereglib.geometry.camera import Camera
from prereglib.geometry.mesh import Mesh
from prereglib.geometry.view import SurfaceView
from prereglib.io.calibration import read_calibration
from prereglib.io.pictures import write_picture
from prereglib.io.recording import open_video
from prereglib.registration.annotation import Annotation, Patch
from prereglib.registration.register import register
from prereglib.registration.settings import RegistrationSettings
from prereglib.registration.stereo import match_stereo
from prereglib.registration.still import OrganMarks, Still
from prereglib.tracking.appearance import train_appearance
from prereglib.tracking.settings import TrackingSettings
from prereglib.tracking.tracker import Tracker

sys.path.append(str(Path(__file__).parents[1]))
from shapes import sphere

# The centres of 20×20 patches by frame and label, and outlines in the first frame, as u, v, u, v...
LIVER_PATCHES = {
    0: {
        "liver": "350 600  550 580  430 300  800 120  930 380  1100 300",
        "background": "150 300  330 120  170 560  520 160  700 330  770 540  950 600  1010 50",
        "tool": "660 30",
    },
    50: {
        "liver": "110 380  250 640  520 120  660 400  800 330  900 200  1040 500",
        "background": "230 260  400 250  850 640  620 40",
    },
    150: {
        "liver": "150 520  380 620  720 150  780 380  1020 250",
        "background": "170 170  380 130  560 420  800 600",
    },
    200: {
        "liver": "250 620  680 200  760 520  950 200  1080 380",
        "background": "170 170  350 200  520 520  850 60",
    },
}
KIDNEY_PATCHES = {
    0: {
        "kidney": "700 420  820 360  1030 400  1220 470  820 520  1050 600  1200 700  1000 780",
        "background": "700 250  900 180  1150 230  450 200  200 250  400 480  600 680  720 850  1150 980  250 880",
    }
}
LIVER_OUTLINE = "275 800  270 420  330 370  385 350  395 260  460 170  480 60  560 -40  950 -60  1350 300  1200 800"
KIDNEY_OUTLINE = (
    "610 410  670 355  780 320  900 302  1050 315  1180 355  1280 410  1450 650  1300 880  1000 860  820 740  690 560"
)
LIVER_FOCALS_PX, LIVER_DEPTH_MM = (700.0, 800.0, 1000.0), 80.0
"""Guesses, since that clip has no calibration."""
LIVER_GREY, UNLABELLED_GREYS = 21, (50, 255)
FLOW_FRAMES = 5


@dataclass(frozen=True, eq=False)
class Clip:
    organ: str
    rig: dict
    frames: list
    valid: dict
    fps: float
    patches: dict
    outline_px: np.ndarray

    def appearance(self, frames):
        def squares(frame):
            labelled = self.patches[frame].items()
            return [Patch(label, u - 10, v - 10, u + 10, v + 10) for label, text in labelled for u, v in pairs(text)]

        return train_appearance([(self.frames[frame]["left"], squares(frame)) for frame in frames])


def pairs(text):
    return np.array(text.split(), int).reshape(-1, 2)


def read_clip(recording, organ, patches, outline, stop):
    with recording:
        frames = [images for _, images in recording.frames(stop=stop)]
        return Clip(organ, recording.rig, frames, recording.valid, recording.fps, patches, pairs(outline))


def guessed_rig(focal_px):
    return {"left": Camera(1280, 720, np.array([[focal_px, 0, 640], [0, focal_px, 360], [0, 0, 1]]))}


def liver_clip(data, stop=None):
    rig = guessed_rig(LIVER_FOCALS_PX[0])
    return read_clip(open_video(data / "video/liver-mono.mp4", rig=rig), "liver", LIVER_PATCHES, LIVER_OUTLINE, stop)


def kidney_clip(data):
    folder = data / "video/kidney-side-by-side"
    rig = read_calibration(folder / "calibration.yaml", size=(1280, 1024))
    recording = open_video(folder / "video.mp4", rig=rig, layout="side-by-side")
    return read_clip(recording, "kidney", KIDNEY_PATCHES, KIDNEY_OUTLINE, None)


def forest_dice(clip, data, frames):
    """On frame 100, over the pixels to which the public mask gives a tissue."""
    greys = cv2.imread(str(data / "video/frame_100_endo_watershed_mask.png"))[..., 0]
    appearance = clip.appearance(frames)
    labels = cv2.resize(appearance.probabilities(clip.frames[100]["left"]), greys.shape[::-1]).argmax(axis=2)
    found, true = (labels == appearance.labels.index("liver")) & ~np.isin(greys, UNLABELLED_GREYS), greys == LIVER_GREY
    return 2 * (found & true).sum() / (found.sum() + true.sum())


def inside(clip, margin_px):
    region = cv2.fillPoly(np.zeros(clip.valid["left"].shape, np.uint8), [clip.outline_px], 1) & clip.valid["left"]
    return cv2.erode(region, np.ones((2 * margin_px + 1,) * 2), borderValue=0) > 0


def stand_in(clip):
    """A cushion with the organ's outline, in the first frame's axes. With two eyes, its front is the stereo surface."""
    ball = sphere(1.0, count=2500)
    unit, height = ball.vertices_mm, ball.vertices_mm[:, 2]
    angle = np.arctan2(unit[:, 1], unit[:, 0])
    centre_px = clip.outline_px.mean(axis=0)
    arms_px = (clip.outline_px - centre_px) @ (1, 1j)
    reach_px = np.interp(angle, np.angle(arms_px), np.abs(arms_px), period=2 * np.pi)
    pixels = centre_px + reach_px[:, None] * unit[:, :2]
    depth_mm = LIVER_DEPTH_MM + 20 * height
    if "right" in clip.rig:
        seen = match_stereo(clip.frames[0], clip.rig, inside(clip, 0), clip.valid, count=500)
        front = RBFInterpolator(seen.pixels / 100, seen.points_mm[:, 2], smoothing=1)
        depth_mm = front(pixels / 100) + 30 * height.clip(0)
    return Mesh(clip.rig["left"].rays(pixels) * depth_mm[:, None], ball.faces)


class Trial:
    """A stand-in registered on the first frame, and a grid of points on the organ's visible part."""

    def __init__(self, clip):
        self.clip, self.camera, self.appearance = clip, clip.rig["left"], clip.appearance([0])
        self.model = build_organs({clip.organ: stand_in(clip)}, [clip.organ])[0][clip.organ]
        coloured = self.appearance.probabilities(clip.frames[0]["left"])[..., self.appearance.labels.index(clip.organ)]
        pixels = 40.0 * np.argwhere((inside(clip, 30) & (cv2.blur(coloured, (31, 31)) > 0.7))[::40, ::40])[:, ::-1]
        surface = self.model.surface
        points_mm = SurfaceView(surface, surface.vertices_mm, self.camera).cast(pixels)[0].blend(surface.vertices_mm)
        self.tissue = self.model.modes.embed(points_mm)
        clicked = {f"L{index}": index for index in np.linspace(0, len(pixels) - 1, 7).astype(int)}
        marks = OrganMarks({name: points_mm[index] for name, index in clicked.items()})
        clicks = Annotation(0, "left", clicks_px={name: pixels[index] for name, index in clicked.items()})
        still = Still(0, clip.frames[0], (clicks,))
        self.registration = register(self.model, marks, clip.rig, [still], RegistrationSettings(), valid=clip.valid)

    def there_and_back(self, last):
        """The frame, the estimate and the number of patches that agree with it, at each step."""
        clip = self.clip
        start = [self.registration], clip.rig, self.appearance, clip.frames[0], 0.0
        tracker = Tracker(*start, TrackingSettings(), clip.valid)
        steps = [(0, tracker.estimates[clip.organ], patches_found(tracker, clip.organ))]
        for count, frame in enumerate([*range(1, last), *range(last, -1, -1)], 1):
            estimate = tracker.step(clip.frames[frame], count / clip.fps)[clip.organ]
            steps.append((frame, estimate, patches_found(tracker, clip.organ)))
        return steps

    def pixels(self, estimate):
        return self.camera.project(estimate.locate(self.tissue))

    def figures(self, steps):
        first, last = steps[0][1], steps[-1][1]
        there = steps[: len(steps) // 2 + 1]
        statuses = Counter(estimate.status for _, estimate, _ in steps)
        figures = {
            "travel_px": max(distance(self.pixels(first), self.pixels(estimate)) for _, estimate, _ in steps),
            "return_px": distance(self.pixels(first), self.pixels(last)),
            # The same frames on the way out and on the way back.
            "both_ways_px": np.median(
                [
                    distance(self.pixels(out), self.pixels(back))
                    for (_, out, _), (_, back, _) in zip(there[:-1], steps[::-1], strict=False)
                    if "lost" not in (out.status, back.status)
                ]
            ),
            "from_flow_px": self.from_flow_px(there),
            "patches": np.median([patches for *_, patches in steps]),
            **{status: statuses[status] / len(steps) for status in ("good", "doubtful", "lost")},
        }
        if "right" in self.clip.rig:
            figures["return_mm"] = distance(first.locate(self.tissue), last.locate(self.tissue))
            figures["from_stereo_mm"] = self.from_stereo_mm(*there[-1][:2])
        return figures

    def from_flow_px(self, steps):
        """The median distance from where OpenCV's optical flow takes the same points a few frames later."""
        distances_px = []
        for (start, before, _), (end, after, _) in zip(steps[::FLOW_FRAMES], steps[FLOW_FRAMES::FLOW_FRAMES]):  # noqa: B905
            if "lost" not in (before.status, after.status):
                greys = [cv2.cvtColor(self.clip.frames[frame]["left"], cv2.COLOR_RGB2GRAY) for frame in (start, end)]
                pixels = np.float32(self.pixels(before))
                moved, found, _ = cv2.calcOpticalFlowPyrLK(*greys, pixels, None, winSize=(41, 41))
                back = cv2.calcOpticalFlowPyrLK(*greys[::-1], moved, None, winSize=(41, 41))[0]
                u, v = np.rint(pixels).astype(int).clip(0, (self.camera.width - 1, self.camera.height - 1)).T
                sure = (found[:, 0] > 0) & (np.linalg.norm(back - pixels, axis=1) < 0.5) & self.clip.valid["left"][v, u]
                distances_px.extend(np.linalg.norm(moved - self.pixels(after), axis=1)[sure])
        return np.median(distances_px) if distances_px else np.nan

    def from_stereo_mm(self, frame, estimate):
        """The median difference in depth between the tracked surface and that frame's dense stereo."""
        seen = match_stereo(self.clip.frames[frame], self.clip.rig, inside(self.clip, 30), self.clip.valid)
        vertices_mm = estimate.locate(self.model.modes.embed(self.model.surface.vertices_mm))
        depth_mm = SurfaceView(self.model.surface, vertices_mm, self.camera).cast(seen.pixels)[1]
        return np.median(np.abs(depth_mm - seen.points_mm[:, 2]))

    def picture(self, steps):
        """Twelve of the steps, with the points coloured by status."""
        tiles = []
        for index in np.linspace(0, len(steps) - 1, 12).astype(int):
            frame, estimate, patches = steps[index]
            tile = self.clip.frames[frame]["left"].copy()
            colour = {"good": (0, 255, 0), "doubtful": (255, 255, 0), "lost": (0, 160, 255)}[estimate.status]
            for centre in np.rint(self.pixels(estimate)).astype(int).tolist():
                cv2.circle(tile, centre, 5, colour, cv2.FILLED)
            cv2.putText(tile, f"{frame} {estimate.status}, {patches} patches", (20, 60), 0, 2, colour, 4)
            tiles.append(cv2.resize(tile, None, fx=0.4, fy=0.4, interpolation=cv2.INTER_AREA))
        return np.vstack([np.hstack(tiles[start : start + 3]) for start in range(0, 12, 3)])


def patches_found(tracker, organ):
    return getattr(tracker._followers[organ], "_patches", 0)


def distance(first, second):
    return np.linalg.norm(first - second, axis=1).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--pictures", type=Path, help="a folder for pictures of the tracked points")
    options = parser.parse_args()
    liver = liver_clip(options.data)
    for frames in ([0], list(LIVER_PATCHES)):
        print(f"Dice on frame 100, from patches in frames {frames}: {forest_dice(liver, options.data, frames):.3f}")
    for clip in (kidney_clip(options.data), *(replace(liver, rig=guessed_rig(focal)) for focal in LIVER_FOCALS_PX)):
        trial = Trial(clip)
        steps = trial.there_and_back(len(clip.frames) - 1)
        title = f"{clip.organ}-{trial.camera.focal_px:.0f}px"
        print(title, *(f"{name} {value:.2f}" for name, value in trial.figures(steps).items()), sep="  ")
        if options.pictures:
            options.pictures.mkdir(parents=True, exist_ok=True)
            write_picture(options.pictures / f"{title}.png", trial.picture(steps))


if __name__ == "__main__":
    main()
