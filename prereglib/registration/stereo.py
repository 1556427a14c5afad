"""Dense depth from the two eyes' pictures as recorded: unrectified, with their distortion."""

from dataclasses import dataclass

import cv2
import numpy as np

from prereglib.geometry.camera import Camera, Rig
from prereglib.geometry.pose import invert, transform

NEAREST_MM = 20.0
"""Tissue nearer than this is not searched for."""
FINE_FOCAL_PX = 800.0
"""Pictures are rectified to at most this focal length, so that sizes in pixels below are angles."""
COARSE_SHRINK = 3
WINDOW_PX = 15
DISPARITY_FLOOR_PX = 0.05
"""What interpolation and compression leave uncertain, however strong the texture."""
HIGHLIGHT = 235
"""Grey levels above this are reflections, which move with the eye and not with the tissue."""


@dataclass(frozen=True, eq=False)
class StereoPoints:
    points_mm: np.ndarray
    """(N, 3) in the left eye's frame."""
    pixels: np.ndarray
    """(N, 2) in the left picture."""
    sigma_mm: np.ndarray
    """(N,): the standard deviation of each point along its line of sight."""
    misalignment_px: float
    """The median distance of matches from their epipolar lines. Much over a pixel means a wrong calibration."""
    bias_mm: float
    """The error that all depths would share if the calibration were as wrong along those lines as across them."""

    def __len__(self) -> int:
        return len(self.points_mm)

    def __getitem__(self, selection: np.ndarray) -> "StereoPoints":
        arrays = self.points_mm[selection], self.pixels[selection], self.sigma_mm[selection]
        return StereoPoints(*arrays, self.misalignment_px, self.bias_mm)


def match_stereo(
    images: dict[str, np.ndarray],
    rig: Rig,
    region: np.ndarray | None = None,
    valid: dict[str, np.ndarray] | None = None,
    count: int = 2000,
) -> StereoPoints:
    """Up to about `count` surface points, on a grid over the left picture's `region` (H, W) bool.

    Semi-global matching on shrunken pictures finds each disparity, and Lucas-Kanade refines it.
    """
    left, right = rig["left"], rig["right"]
    usable = {eye: (valid or {}).get(eye, np.ones((rig[eye].height, rig[eye].width), bool)) for eye in rig}
    wanted = usable["left"] if region is None else region & usable["left"]
    baseline_mm = float(np.linalg.norm(right.left_to_eye[:3, 3]))
    focal_px = min(left.focal_px, FINE_FOCAL_PX)
    search = 16 * int(np.clip(np.ceil(focal_px * baseline_mm / NEAREST_MM / COARSE_SHRINK / 16), 1, 16))
    rows, columns = np.nonzero(wanted[::8, ::8])
    if not len(rows):
        return StereoPoints(np.empty((0, 3)), np.empty((0, 2)), np.empty(0), 0.0, 0.0)
    left_to_rectified = _rectifying_rotation(right)
    rays = left.rays(8.0 * np.column_stack([columns, rows])) @ left_to_rectified.T
    rectified = _window(rays, focal_px, search * COARSE_SHRINK)

    greys, clean = {}, {}
    for eye in ("left", "right"):
        turn = left_to_rectified @ rig[eye].left_to_eye[:3, :3].T
        size = (rectified.width, rectified.height)
        x, y = cv2.initUndistortRectifyMap(
            rig[eye].matrix, rig[eye].distortion, turn, rectified.matrix, size, cv2.CV_32F
        )
        grey = cv2.cvtColor(images[eye], cv2.COLOR_RGB2GRAY).astype(np.float32)
        greys[eye] = cv2.remap(cv2.GaussianBlur(grey, (0, 0), 0.6 * left.focal_px / focal_px), x, y, cv2.INTER_LINEAR)
        inside = cv2.remap((wanted if eye == "left" else usable[eye]).astype(np.uint8), x, y, cv2.INTER_NEAREST)
        clean[eye] = cv2.erode(inside * (greys[eye] < HIGHLIGHT), np.ones((7, 7))).astype(np.float32)

    coarse, found = _semi_global(greys["left"], greys["right"], search)
    disparity, sigma_px = _refine(greys, clean["left"] * found, clean["right"], coarse)
    reliable = (sigma_px < 0.5) & (np.abs(disparity - coarse) < COARSE_SHRINK) & (disparity > 1)
    stride = max(round(np.sqrt(reliable.sum() / count)), WINDOW_PX // 2)
    rows, columns = stride * np.array(np.nonzero(reliable[::stride, ::stride]))
    grid_px, disparity = np.column_stack([columns, rows]).astype(float), disparity[rows, columns]
    points_mm = (rectified.rays(grid_px) * (focal_px * baseline_mm / disparity)[:, None]) @ left_to_rectified
    sigma_mm = np.linalg.norm(points_mm, axis=1) * np.hypot(sigma_px[rows, columns], DISPARITY_FLOOR_PX) / disparity
    seen = left.sees(points_mm) & right.sees(transform(right.left_to_eye, points_mm))
    misalignment_px = _misalignment_px(greys, clean["left"], coarse) * left.focal_px / focal_px
    depth_mm = float(np.median(points_mm[seen, 2])) if seen.any() else 0.0
    bias_mm = depth_mm**2 * misalignment_px / (left.focal_px * baseline_mm)
    return StereoPoints(points_mm[seen], left.project(points_mm[seen]), sigma_mm[seen], misalignment_px, bias_mm)


def _rectifying_rotation(right: Camera) -> np.ndarray:
    """From the left eye's axes to ones whose x runs along the baseline."""
    along = invert(right.left_to_eye)[:3, 3]
    down = np.cross([0, 0, 1], along)
    axes = np.array([along, down, np.cross(along, down)])
    return axes / np.linalg.norm(axes, axis=1, keepdims=True)


def _window(rays: np.ndarray, focal_px: float, search_px: int) -> Camera:
    """The pinhole camera whose picture holds the rays, out to 55° off its axis, and their matches to the left."""
    pixels = focal_px * (rays[:, :2] / np.maximum(rays[:, 2:], 1e-3)).clip(-1.4, 1.4)
    corner = pixels.min(axis=0) - WINDOW_PX - [search_px, 0]
    width, height = COARSE_SHRINK * np.ceil((pixels.max(axis=0) + WINDOW_PX - corner) / COARSE_SHRINK).astype(int)
    return Camera(int(width), int(height), np.array([[focal_px, 0, -corner[0]], [0, focal_px, -corner[1]], [0, 0, 1]]))


def _semi_global(left: np.ndarray, right: np.ndarray, search: int) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's disparity to about a pixel, and whether one was found."""
    height, width = left.shape
    size = (width // COARSE_SHRINK, height // COARSE_SHRINK)
    small = [cv2.resize(grey, size, interpolation=cv2.INTER_AREA) for grey in (left, right)]
    small = [(128 + 6 * local_contrast(grey, 9)).clip(0, 255).astype(np.uint8) for grey in small]
    matcher = cv2.StereoSGBM.create(
        numDisparities=search,
        blockSize=5,
        P1=200,
        P2=1600,
        disp12MaxDiff=1,
        preFilterCap=31,
        uniquenessRatio=10,
        speckleWindowSize=100,
        speckleRange=1,
    )
    disparity = matcher.compute(small[0], small[1]).astype(np.float32) * COARSE_SHRINK / 16
    enlarged = cv2.resize(disparity, (width, height), interpolation=cv2.INTER_NEAREST)
    return enlarged, enlarged > 0


def local_contrast(grey: np.ndarray, size: int) -> np.ndarray:
    """Local contrast in per cent, which the eyes share even where their gains and vignetting differ."""
    lifted = grey + 10
    return cv2.divide(lifted, cv2.blur(lifted, (size, size)), scale=100) - 100


def _refine(
    greys: dict[str, np.ndarray], clean_left: np.ndarray, clean_right: np.ndarray, disparity: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Lucas-Kanade along the rows: the disparities and their standard deviations, infinite where there is none.

    The right picture is warped by the whole disparity map, so each window follows the surface's slant.
    """

    def mean(values: np.ndarray) -> np.ndarray:
        return cv2.blur(values, (WINDOW_PX, WINDOW_PX))

    left, right = local_contrast(greys["left"], WINDOW_PX), local_contrast(greys["right"], WINDOW_PX)
    slope = cv2.Sobel(left, cv2.CV_32F, 1, 0, ksize=3, scale=1 / 8)
    columns, rows = np.meshgrid(*(np.arange(count, dtype=np.float32) for count in left.shape[::-1]))
    disparity = mean(disparity * clean_left) / (mean(clean_left) + 1e-6)
    weight = clean_left * cv2.remap(clean_right, columns - disparity, rows, cv2.INTER_NEAREST)
    strength = mean(weight * slope * slope) + 1e-4
    for _ in range(4):
        disparity = mean(disparity * weight) / (mean(weight) + 1e-6)
        difference = weight * (cv2.remap(right, columns - disparity, rows, cv2.INTER_CUBIC) - left)
        disparity += (mean(difference * slope) / strength).clip(-1, 1)
    mismatch = mean(difference * difference)
    # Blurring and compression leave about one independent sample in nine pixels.
    sigma_px = np.sqrt(9 * np.maximum(mismatch, 0) / strength) / WINDOW_PX
    alike = mismatch < mean(weight * left * left)
    return disparity, np.where(alike & (weight > 0) & (mean(weight) > 0.7), sigma_px, np.inf)


def _misalignment_px(greys: dict[str, np.ndarray], clean: np.ndarray, disparity: np.ndarray) -> float:
    """How far, in the median, corners lie from their own row when they are followed freely into the right picture."""
    left, right = ((128 + 4 * local_contrast(grey, 45)).clip(0, 255).astype(np.uint8) for grey in greys.values())
    rows, columns = np.nonzero(clean[::40, ::40])
    if not len(rows):
        return 0.0
    start = 40 * np.column_stack([columns, rows]).astype(np.float32)
    guess = start.copy()
    guess[:, 0] -= disparity[40 * rows, 40 * columns].clip(0)
    end, found, _ = cv2.calcOpticalFlowPyrLK(left, right, start, guess, flags=cv2.OPTFLOW_USE_INITIAL_FLOW)
    return float(np.median(np.abs(end - start)[found.ravel() > 0, 1])) if found.any() else 0.0
