"""Data that is read in batches, and written back in its own form."""

import gzip
import hashlib
import tracemalloc

import numpy as np
import pytest
from PIL import Image

from frontends.data.features import TableOptions
from frontends.data.reader import open_examples, read_dataset, read_labels
from frontends.errors import InputError

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("stored", "model"),
    [
        (RNG.integers(0, 255, (7, 5, 4), np.uint8), (1, 1, 5, 4)),
        (RNG.random((7, 5, 4, 3), np.float32), (1, 3, 5, 4)),
        (RNG.random((7, 3, 5, 4)).astype(">f4"), (1, 5, 4, 3)),
        (np.asfortranarray(RNG.random((7, 6))), (1, 6)),
        (RNG.random(7), (1, 1)),
        (RNG.random((7, 2)) < 0.5, (2,)),
    ],
)
@pytest.mark.parametrize("kind", ["npy", "npz", "gz"])
def test_batches_are_the_data_set_and_go_back_to_its_form(tmp_path, stored, model, kind):
    with (path := tmp_path / "data").open("wb") as file:
        np.savez_compressed(file, x=stored, y=np.arange(7)) if kind == "npz" else np.save(file, stored)
    if kind == "gz":
        path.write_bytes(gzip.compress(path.read_bytes()))
    examples = open_examples(str(path), model)
    batches = list(examples.batches(3))
    assert [len(batch) for batch in batches] == [3, 3, 1]
    assert np.array_equal(np.vstack(batches), read_dataset(str(path), model).rows)
    assert examples.sha256() == hashlib.sha256(path.read_bytes()).hexdigest()
    back = examples.form.stored(examples.whole(5))
    assert (back.dtype, back.tolist()) == (stored.dtype, stored[:5].tolist())
    assert examples.labels is None if kind != "npz" else examples.labels().tolist() == list(range(7))


def test_an_array_is_never_held_whole(tmp_path):
    np.save(path := tmp_path / "large.npy", np.zeros((20_000, 1000), np.uint8))
    tracemalloc.start()
    rows = sum(len(batch) for batch in open_examples(str(path), (1000,)).batches(100))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (rows, peak < 4e6) == (20_000, True)


def test_an_array_that_is_cut_short_is_refused(tmp_path):
    np.save(path := tmp_path / "cut.npy", np.zeros((10, 4)))
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(InputError, match="cut short"):
        list(open_examples(str(path), (4,)).batches(3))


def test_images_have_their_folders_for_labels(tmp_path):
    pixels = RNG.integers(0, 255, (3, 5, 6, 3), np.uint8)
    for name, image in zip(("cat/1.png", "cat/2.png", "dog/1.png"), pixels, strict=True):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(image).save(tmp_path / name)
    examples, whole = open_examples(str(tmp_path), (1, 3, 5, 6)), read_dataset(str(tmp_path), (1, 3, 5, 6))
    assert (examples.whole().tolist(), examples.sha256()) == (whole.rows.tolist(), whole.sha256)
    assert np.array_equal(examples.form.stored(whole.rows), pixels)
    assert examples.labels().tolist() == ["cat", "cat", "dog"]


def test_a_table_gives_its_label_column_and_its_categories(tmp_path):
    (path := tmp_path / "t.csv").write_text("age;city;risk\n1,5;Rome;good\n2;Paris;bad\n")
    examples = open_examples(str(path), (3,), TableOptions(label=["risk"], categorical=["city"]))
    assert (examples.whole().tolist(), examples.categories) == ([[1.5, 0, 1], [2, 1, 0]], ((1, 2),))
    assert examples.labels().tolist() == [["good"], ["bad"]]


@pytest.mark.parametrize("text", ["good\nbad\n", "risk\r\ngood\r\nbad\r\n\r\n", ",risk\n0,good\n1,bad\n"])
def test_a_file_of_labels_may_have_a_header(tmp_path, text):
    (path := tmp_path / "labels.txt").write_text(text)
    assert read_labels(str(path), 2)[0].tolist() == [["good"], ["bad"]]


@pytest.mark.parametrize("text", ["1\n0\n2\n", "good\nbad\ngood\n"])
def test_a_label_too_many_is_not_taken_for_a_header(tmp_path, text):
    (path := tmp_path / "labels.txt").write_text(text)
    with pytest.raises(InputError, match="3 labels for 2 rows"):
        read_labels(str(path), 2)


@pytest.mark.parametrize(
    ("options", "part"),
    [({"columns": ["d", "0-2"]}, "columns 3,0-2"), ({"ignore": ["b"]}, "columns 0,2-4")],
)
def test_a_table_says_which_of_its_columns_it_gives(tmp_path, options, part):
    (path := tmp_path / "t.csv").write_text("a,b,c,d,e\n1,2,3,4,5\n")
    assert open_examples(str(path), (4,), TableOptions(**options)).part == part
