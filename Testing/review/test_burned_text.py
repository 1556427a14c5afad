from itertools import product

import cv2
import numpy as np
import pytest

from prereglib.io.pictures import read_picture
from prereglib.review.burned_text import shareable_pixels

TEXTS = ("DOE, JANE 1950-03-02", "Quixotica Lee", "ID 4471902", "12:41:07")
COLOURS = ((255, 255, 255), (255, 255, 0), (0, 255, 0), (0, 0, 0))
FONTS = (cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_DUPLEX, cv2.FONT_HERSHEY_COMPLEX)


def share_hidden(pictures, count):
    """Of texts at random places in compressed pictures, among those that can be read, the share that is covered."""
    rng, hidden = np.random.default_rng(0), []
    styles = list(product(pictures, TEXTS, COLOURS, FONTS))
    for index in rng.choice(len(styles), count):
        picture, text, colour, font = styles[index]
        height, width = picture.shape[:2]
        scale = max(0.4, rng.uniform(0.015, 0.05) * height / 22)
        origin = int(rng.uniform(0, 0.3) * width), int(rng.uniform(0.1, 0.95) * height)
        lettering = text, origin, font, scale
        ink = cv2.putText(np.zeros((height, width), np.uint8), *lettering, 255, round(1 + scale)) > 0
        if abs((picture[ink].mean(axis=0) - colour) @ (0.3, 0.59, 0.11)) > 70:
            marked = cv2.putText(picture.copy(), *lettering, colour, round(1 + scale), cv2.LINE_AA)
            saved = cv2.imdecode(cv2.imencode(".jpg", marked, [cv2.IMWRITE_JPEG_QUALITY, 80])[1], cv2.IMREAD_COLOR)
            hidden.append(shareable_pixels(saved, None)[ink].mean() < 0.05)
    return np.mean(hidden)


def test_text_on_the_phantom_is_hidden_and_nothing_else(kidney_clip, liver_still):
    pictures = [kidney_clip.picture(0), kidney_clip.picture(11), liver_still.picture(0)]
    assert all(shareable_pixels(picture, None).all() for picture in pictures)
    assert share_hidden(pictures, 100) > 0.95


def test_a_tight_block_of_lines_is_hidden(kidney_clip):
    picture, ink = kidney_clip.picture(0), np.zeros((384, 480), np.uint8)
    for row, text in enumerate(["Jane Quigley", "MRN 99812", "F"]):
        cv2.putText(ink, text, (150, 100 + 17 * row), cv2.FONT_HERSHEY_SIMPLEX, 0.55, 255)
    picture[ink > 0] = 255
    assert not shareable_pixels(picture, None)[ink > 0].any()


def test_text_on_real_tissue_is_hidden_and_its_highlights_are_not(shared):
    paths = [path for path in sorted((shared / "data/frames").glob("*.*g")) if "GT" not in path.name]
    pictures = [read_picture(path) for path in paths]
    assert all(shareable_pixels(picture, None).all() for picture in pictures)
    assert share_hidden(pictures, 40) > 0.9


@pytest.mark.parametrize("size", [(1, 1), (7, 1500), (540, 960)])
def test_noise_of_any_size_is_searched(size):
    noise = np.random.default_rng(0).integers(256, size=(*size, 3), dtype=np.uint8)
    assert shareable_pixels(noise, None).shape == size
