"""Sources, external weights, versions, and files that are not sound models."""

import gzip
import hashlib
import pickle
import zipfile

import numpy as np
import onnx
import pytest

from frontends.errors import InputError
from frontends.onnx import read_network
from tests.frontends.onnx.models import build, weights

W, ROWS = weights(4, 3), weights(2, 4).astype(np.float64)


def linear(w=W, **options):
    return build("y = MatMul(x, w)", w=w, **options)


def refusal(source):
    with pytest.raises(InputError) as caught:
        read_network(source)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.fixture
def split_model(tmp_path):
    """A model whose weights are in the file weights.bin beside it."""
    path = tmp_path / "folder" / "net.onnx"
    path.parent.mkdir()
    model = build("h = MatMul(x, w) y = Add(h, b)", w=W, b=np.ones(3, np.float32))
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    return path


def test_every_kind_of_source_gives_the_same_network(tmp_path):
    model, path = linear(), tmp_path / "net.onnx"
    content = model.SerializeToString()
    path.write_bytes(content)
    for source in (path, str(path), content, model):
        network = read_network(source)
        assert network.sha256 == hashlib.sha256(content).hexdigest()
        np.testing.assert_allclose(network(ROWS), ROWS @ W)
    assert (read_network(path).name, network._opset, network._operators) == ("net.onnx", 18, {"MatMul": 1})


def test_a_model_proto_is_left_as_it_is():
    model = build("h = Sin(x) y = Softmax(h)", "float[1,4] x", unused=W)
    before = model.SerializeToString()
    read_network(model, head="logits")
    assert model.SerializeToString() == before


def test_a_compressed_model():
    np.testing.assert_allclose(read_network(gzip.compress(linear().SerializeToString()))(ROWS), ROWS @ W)


def test_external_weights_are_read_and_hashed(split_model):
    network, stored = read_network(split_model), (split_model.parent / "weights.bin").read_bytes()
    np.testing.assert_allclose(network(ROWS), ROWS @ W + 1)
    assert network._external_sha256 == {"weights.bin": hashlib.sha256(stored).hexdigest()}


def test_external_weights_that_are_cut_short_or_missing(split_model):
    stored = split_model.parent / "weights.bin"
    assert "give the model's path" in refusal(split_model.read_bytes())
    stored.write_bytes(stored.read_bytes()[:-1])
    assert "weights.bin is cut short" in refusal(split_model)
    stored.unlink()
    assert "net.onnx: the weights file weights.bin is missing" in refusal(split_model)


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_external_weights_must_stay_in_the_folder(split_model, tmp_path, way):
    outside = (split_model.parent / "weights.bin").rename(tmp_path / "weights.bin")
    (split_model.parent / "link.bin").symlink_to(outside)
    model = onnx.load(split_model, load_external_data=False)
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = {"relative": "../weights.bin", "absolute": str(outside)}.get(
            way, "link.bin"
        )
    split_model.write_bytes(model.SerializeToString())
    assert "outside the model's folder" in refusal(split_model)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "git lfs pull"),
        (pickle.dumps({"weights": [1.0]}), "pickle"),
        (b"\x89HDF\r\n\x1a\n", "tf2onnx"),
        (b"<!DOCTYPE html>", "web page"),
        (b"a,b\n1,2\n", "not an ONNX model"),
        (gzip.compress(b"\x08" * 999, mtime=0)[:-9], "gzip data is damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_are_not_models(tmp_path, content, message):
    (tmp_path / "net.onnx").write_bytes(content)
    text = refusal(tmp_path / "net.onnx")
    assert text.startswith("net.onnx: ")
    assert message in text


def test_a_pytorch_checkpoint_a_folder_and_a_missing_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "net.pt", "w") as archive:
        archive.writestr("net/data.pkl", b"")
    (tmp_path / "inside.onnx").touch()
    assert "torch.onnx.export" in refusal(tmp_path / "net.pt")
    assert f"folder; give an .onnx file, such as {tmp_path / 'inside.onnx'}" in refusal(tmp_path)
    assert "absent.onnx: there is no file" in refusal(tmp_path / "absent.onnx")
    assert "give a path, bytes" in refusal(7)


def test_a_model_cut_anywhere_is_refused():
    model = linear()
    del model.opset_import[1:]
    content = model.SerializeToString()
    for length in range(1, len(content)):
        assert "cut short" in refusal(content[:length])


def test_a_damaged_model_is_read_or_refused_but_never_crashes():
    body = "c = Conv<pads=[1,1]>(x, w) r = Relu(c) p = MaxPool<kernel_shape=[2]>(r) y = Reshape(p, s)"
    content = build(body, "float[N,1,4] x", w=weights(1, 1, 2), s=[0, -1]).SerializeToString()
    generator, refused = np.random.default_rng(0), 0
    for place in range(len(content)):
        damaged = bytearray(content)
        damaged[place] = generator.integers(256)
        try:
            read_network(bytes(damaged))
        except InputError:
            refused += 1
    assert 0 < refused < len(content)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_weights_that_are_not_finite(bad):
    assert "'w' holds NaN or infinite" in refusal(linear(np.where(W > 0, W, np.float32(bad))))
    assert "'b' holds NaN or infinite" in refusal(build("s = Sin(x) y = Add(s, b)", b=[0, 0, 0, bad]))


def test_an_attention_mask_may_be_infinite():
    network = read_network(build("m = Add(x, mask) y = Softmax(m)", mask=[0, 0, -np.inf, -np.inf]))
    assert network(np.zeros((1, 4))).tolist() == [[0.5, 0.5, 0, 0]]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Relu(nowhere)", "nothing computes the tensor 'nowhere'"),
        ("a = Add(x, y) y = Relu(a)", "cycle"),
        ("y = Relu(x) y = Neg(x)", "same name"),
        ("y = MatMul(x, x)", "onnxruntime cannot run the model"),
        ("y = Unheard(x)", "onnxruntime cannot run the model .*Unheard"),
    ],
)
def test_broken_graphs(body, message):
    with pytest.raises(InputError, match=message):
        read_network(build(body))


def test_opsets_out_of_range():
    assert "opset 6 is older than 7" in refusal(linear(opset=6))
    assert "opset 999 is newer" in refusal(linear(opset=999))


def test_the_newest_versions_that_onnx_writes_are_read():
    """They are usually ahead of onnxruntime."""
    model = build("h = Gemm(x, w) y = Relu(h)", w=W, opset=onnx.defs.onnx_opset_version())
    model.ir_version = onnx.IR_VERSION
    np.testing.assert_allclose(read_network(model)._graph(ROWS), np.maximum(ROWS @ W, 0))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'\x08\x01\x12\x0b\n\x09"\x05serve*\x00', "TensorFlow SavedModel.*tf2onnx"),
        (b"\n\x10\n\x01x\x12\x0bPlaceholder", "frozen TensorFlow graph.*tf2onnx"),
    ],
)
def test_a_tensorflow_file_is_named_for_what_it_is(tmp_path, content, message):
    (tmp_path / "saved_model.pb").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_network(tmp_path / "saved_model.pb")
    with pytest.raises(InputError, match="TensorFlow SavedModel"):
        read_network(tmp_path)
