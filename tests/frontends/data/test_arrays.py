import io
import pickle
import random
from pathlib import Path

import numpy as np
import pytest
from numpy.lib import format as npy

from frontends.data.features import TableOptions
from frontends.data.reader import read_dataset
from frontends.errors import InputError

IMAGES = np.arange(2 * 3 * 5 * 6).reshape(2, 3, 5, 6)
FLAT = IMAGES.reshape(2, -1)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(array, shape):
    np.save("x.npy", array)
    return read_dataset("x.npy", shape)


@pytest.mark.parametrize(
    "stored",
    [
        IMAGES,
        FLAT,
        IMAGES[:, None],
        np.asfortranarray(IMAGES),
        IMAGES.astype(">f2"),
        np.moveaxis(IMAGES, 1, 3),
    ],
)
def test_rows_come_in_the_models_order(stored):
    assert np.array_equal(read(stored, (1, 3, 5, 6)).rows, FLAT)


def test_channels_move_to_the_end_with_a_note():
    dataset = read(IMAGES, (1, 5, 6, 3))
    assert np.array_equal(dataset.rows, np.moveaxis(IMAGES, 1, 3).reshape(2, -1))
    assert "channels moved" in dataset.notes[-1]


def test_flattening_for_a_flat_model_is_noted():
    assert "flattened as stored" in read(IMAGES, (1, 90)).notes[-1]


@pytest.mark.parametrize("stored", [IMAGES[0], FLAT[0], np.moveaxis(IMAGES[0], 0, 2)])
def test_a_single_example(stored):
    assert np.array_equal(read(stored, (1, 3, 5, 6)).rows, FLAT[:1])


def test_a_model_of_one_input():
    assert read(np.array([3, 4]), (1, 1)).rows.tolist() == [[3], [4]]


@pytest.mark.parametrize(
    ("stored", "shape", "says"),
    [
        (IMAGES.swapaxes(2, 3), (1, 3, 5, 6), r"shape \(2, 3, 6, 5\)"),
        (FLAT.T, (1, 90), "first axis"),
        (np.ones((2, 2)), (1, 4), "first axis"),
        (np.ones((0, 2)), (1, 2), "no rows"),
        (np.array([[1, 2], [3, np.nan]]), (1, 2), "input 1 of row 1 is nan"),
        (np.ones((1, 2), complex), (1, 2), "real numbers"),
        (np.array([["1", "2"]]), (1, 2), "real numbers"),
    ],
)
def test_refusals(stored, shape, says):
    with pytest.raises(InputError, match=says):
        read(stored, shape)


class Touches:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_nothing_is_unpickled():
    objects = np.array([[Touches(), Touches()]])
    np.save("x.npy", objects)
    np.savez("x.npz", x=objects)
    Path("x.pkl").write_bytes(pickle.dumps(objects))
    for name in ("x.npy", "x.npz", "x.pkl"):
        with pytest.raises(InputError, match="never loaded"):
            read_dataset(name, (1, 2))
    assert not Path("unpickled").exists()


def test_the_one_array_that_fits_is_chosen():
    np.savez_compressed("x.npz", labels=np.ones(90), images=IMAGES, notes=np.array([{}]))
    dataset = read_dataset("x.npz", (1, 3, 5, 6))
    assert dataset.source == "x.npz:images"
    assert np.array_equal(dataset.rows, FLAT)


def test_among_several_arrays_the_user_chooses():
    np.savez("x.npz", train=FLAT, test=FLAT + 1)
    assert np.array_equal(read_dataset("x.npz:test", (1, 90)).rows, FLAT + 1)
    for path, size, says in [("x.npz", 90, "several"), ("x.npz", 7, "no array that"), ("x.npz:t", 90, "'t'")]:
        with pytest.raises(InputError, match=rf"{says}.*train \(2, 90\), test \(2, 90\).*x.npz:NAME"):
            read_dataset(path, (1, size))


def test_table_flags_are_refused():
    np.save("x.npy", FLAT)
    with pytest.raises(InputError, match="--no-header applies to tables"):
        read_dataset("x.npy", (1, 90), TableOptions(header=False))


def test_a_huge_shape_is_refused_before_anything_is_allocated():
    with open("x.npy", "wb") as file:
        npy.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (10**12, 2)})
    with pytest.raises(InputError, match="limit"):
        read_dataset("x.npy", (1, 2))


@pytest.mark.slow_except("savez_compressed")
@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_a_damaged_file_is_read_or_refused(save):
    whole = io.BytesIO()
    save(whole, np.ones((3, 2)))
    rng = random.Random(0)
    refused = 0
    for _ in range(400):
        content = bytearray(whole.getvalue())
        at = rng.randrange(len(content))
        content[at : at + rng.choice([1, 1, 1, 999])] = rng.randbytes(1)
        Path("x").write_bytes(content)
        try:
            assert read_dataset("x", (1, 2)).rows.shape[1] == 2
        except InputError:
            refused += 1
    assert refused > 100


def test_mnist(shared):
    dataset = read_dataset(str(shared / "data" / "mnist" / "mnist_test.npz"), (1, 1, 28, 28))
    assert (dataset.rows.shape, dataset.rows.max()) == ((10_000, 784), 255)
