import sys

import numpy as np
import pytest
from PIL import Image

from frontends.data.reader import read_dataset
from frontends.errors import InputError

COLOUR = np.random.default_rng(0).integers(256, size=(2, 5, 6, 3), dtype=np.uint8)
GREY = COLOUR[..., 0]


@pytest.fixture
def read(tmp_path):
    def read(images, shape):
        for number, pixels in enumerate(images):
            (tmp_path / f"class{number}").mkdir(exist_ok=True)
            Image.fromarray(pixels).save(tmp_path / f"class{number}" / "image.PNG")
        return read_dataset(str(tmp_path), shape)

    return read


@pytest.mark.parametrize(
    ("images", "shape", "expected"),
    [
        (COLOUR, (1, 3, 5, 6), np.moveaxis(COLOUR, 3, 1)),
        (COLOUR, (1, 5, 6, 3), COLOUR),
        (np.insert(COLOUR, 3, 255, axis=3), (1, 5, 6, 3), COLOUR),
        (GREY, (1, 1, 5, 6), GREY),
        (GREY, (1, 30), GREY),
        (GREY, (1, 3, 5, 6), np.stack([GREY] * 3, axis=1)),
        (np.stack([GREY] * 3, axis=3), (1, 5, 6, 1), GREY),
    ],
)
def test_pixels_come_in_the_models_order(read, images, shape, expected):
    assert np.array_equal(read(images, shape).rows, expected.reshape(2, -1))


def test_other_files_are_counted_and_the_hash_follows_the_images(read, tmp_path):
    before = read(GREY, (1, 5, 6))
    (tmp_path / "labels.txt").write_text("0 1")
    (tmp_path / "._image.png").write_text("left by macOS")
    (tmp_path / "class0" / "loop").symlink_to(tmp_path)
    after = read(GREY, (1, 5, 6))
    assert (after.sha256, after.notes[-1]) == (before.sha256, "1 other file left out")
    assert read(GREY[::-1], (1, 5, 6)).sha256 != before.sha256


@pytest.mark.parametrize(
    ("images", "shape", "says"),
    [
        (COLOUR, (1, 3, 6, 5), "has 6 x 5 pixels but the model's input has 5 x 6"),
        (GREY, (1, 2, 2), "resize"),
        (COLOUR, (1, 90), "does not show how to lay out"),
        (np.insert(COLOUR, 3, 9, axis=3), (1, 5, 6, 3), "transparent"),
        (GREY.astype(np.uint16), (1, 5, 6), "more than 8 bits"),
        ([], (1, 5, 6), "no images"),
    ],
)
def test_refusals(read, images, shape, says):
    with pytest.raises(InputError, match=says):
        read(images, shape)


def test_a_damaged_image_is_named(read, tmp_path):
    read(COLOUR, (1, 5, 6, 3))
    (tmp_path / "cut.png").write_bytes((tmp_path / "class0" / "image.PNG").read_bytes()[:70])
    with pytest.raises(InputError, match=r"cut\.png is not a readable image"):
        read(COLOUR, (1, 5, 6, 3))


def test_without_pillow_the_install_command_is_named(read, monkeypatch):
    read(GREY, (1, 5, 6))
    monkeypatch.setitem(sys.modules, "PIL", None)
    with pytest.raises(InputError, match=r"pip install 'probverify\[images\]'"):
        read([], (1, 5, 6))
