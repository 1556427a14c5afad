import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from recordings import letter_f, save, tissue

from prereglib.errors import InputError
from prereglib.io.pictures import read_mask, read_picture, write_mask, write_picture

Y, X = np.mgrid[:120, :160]
INSIDE_PX = 40 - np.hypot(X - 70, Y - 55)
DISC = INSIDE_PX > 0


def painted(inside, outside, dtype=np.uint8):
    return Image.fromarray(np.where(DISC[..., None], inside, outside).astype(dtype).squeeze())


def paletted(*colours):
    image = painted([1], [0])
    image.putpalette([level for colour in colours for level in colour])
    return image


def labelled(organ, tumour):
    return Image.fromarray(np.where(INSIDE_PX > 36, tumour, DISC * organ).astype(np.uint8))


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("zero-one.png", painted([1], [0])),
        ("white.bmp", painted([255], [0])),
        ("one-bit.png", Image.fromarray(DISC)),
        ("sixteen-bit.png", painted([1], [0], np.uint16)),
        ("float.tif", painted([1], [0], np.float32)),
        ("two-labels.png", labelled(1, 2)),
        ("two-greys.png", labelled(60, 255)),
        ("small-grey-label.png", labelled(255, 60)),
        ("dark-blue.png", painted([0, 0, 1], [0, 0, 0])),
        ("palette.png", paletted((0, 0, 0), (128, 0, 0))),
        ("viridis-palette.png", paletted((68, 1, 84), (253, 231, 37))),
        ("opaque.png", painted([255, 255, 255, 255], [0, 0, 0, 255])),
        ("red-on-clear.png", painted([255, 0, 0, 100], [255, 255, 255, 0])),
        ("black-on-clear.png", painted([0, 0, 0, 255], [0, 0, 0, 0])),
        ("soft-edge.png", Image.fromarray(np.rint(np.clip(127.5 + 80 * INSIDE_PX, 0, 255)).astype(np.uint8))),
        ("compressed.jpg", painted([255], [0])),
    ],
)
def test_every_way_of_saving_gives_the_same_mask(tmp_path, name, image):
    image.save(tmp_path / name)
    assert (read_mask(tmp_path / name) == DISC)[INSIDE_PX != 0].all()


def test_a_photograph_is_not_a_mask(tmp_path):
    with pytest.raises(InputError, match="looks like a photograph"):
        read_mask(tmp_path / save(tmp_path / "frame.png", tissue()))


@pytest.mark.parametrize(("name", "mode"), [("f.png", "RGB"), ("f.png", "RGBA"), ("f.png", "P"), ("f.jpg", "CMYK")])
def test_a_red_letter_stays_red_and_upright(tmp_path, name, mode):
    Image.fromarray(letter_f()).convert(mode, palette=Image.Palette.ADAPTIVE).save(tmp_path / name)
    assert np.abs(read_picture(tmp_path / name) - letter_f().astype(int)).mean() < 3


def test_a_photographs_orientation_tag_is_applied_as_labelme_does(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # Show it turned clockwise.
    Image.fromarray(np.rot90(letter_f())).save(tmp_path / "f.jpg", exif=exif, quality=98, subsampling=0)
    assert np.abs(read_picture(tmp_path / "f.jpg") - letter_f().astype(int)).mean() < 3


@pytest.mark.parametrize("white", [1023, 65535])
def test_deep_grey_pictures_keep_their_tones(tmp_path, white):
    ramp = np.tile(np.arange(256), (4, 1))
    cv2.imwrite(str(tmp_path / "deep.png"), np.rint(ramp * white / 255).astype(np.uint16))
    assert np.array_equal(read_picture(tmp_path / "deep.png"), np.dstack([ramp] * 3))


@given(seed=st.integers(0, 999), height=st.integers(1, 40), width=st.integers(1, 40))
def test_pictures_and_masks_survive_writing_and_reading(tmp_path_factory, seed, height, width):
    path = tmp_path_factory.getbasetemp() / "Fälle 肝臓 (2)" / "bild.png"
    picture = np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
    write_picture(path, picture)
    assert np.array_equal(read_picture(path), picture)
    write_mask(path, picture[..., 0] > 127)
    assert np.array_equal(read_mask(path), picture[..., 0] > 127)


def test_cut_off_and_oversized_pictures_are_refused(tmp_path):
    path = tmp_path / save(tmp_path / "cut.jpg", tissue())
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(InputError, match=r"cut\.jpg is damaged"):
        read_picture(path)
    Image.new("1", (9000, 16)).save(tmp_path / "wide.png")
    with pytest.raises(InputError, match="9000×16; the limit is 8192"):
        read_mask(tmp_path / "wide.png")
