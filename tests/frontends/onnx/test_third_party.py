"""Networks that other people exported."""

import numpy as np
import onnx
import pytest

from frontends.errors import InputError
from frontends.onnx import read_network
from tests.frontends.onnx.models import assert_layers_are_traced, run_plainly, session_of

REFUSED = {"cut-short.onnx": "cut short", "lfs-pointer.onnx": "LFS", "nan-weight.onnx": "NaN"}
SPECIAL = {"mlp_multiclass_zipmap.onnx", "overflow.onnx", *REFUSED}


def rows_for(network):
    return np.random.default_rng(1).random((3, network.input_size), dtype=np.float32)


@pytest.mark.parametrize("folder", ["data/nets", "data/mnist", "cases/models"])
def test_every_network_is_in_the_ir_and_agrees_with_onnxruntime(shared, folder):
    paths = [path for path in sorted((shared / folder).rglob("*.onnx")) if path.name not in SPECIAL]
    assert paths
    for path in paths:
        network = read_network(path)
        assert network._unsupported == (), path.name
        rows = rows_for(network)
        expected = run_plainly(onnx.load(path), network, rows)
        for actual in (network(rows), network._runtime.run(rows)):
            np.testing.assert_allclose(
                actual, expected, atol=1e-4 * max(1, abs(expected).max()), err_msg=path.name
            )


@pytest.mark.parametrize("name", ["cnn_int8", "controller_layernorm", "gru", "lstm"])
def test_the_layers_of_a_modern_export_are_found_in_the_ir(shared, name):
    network = read_network(shared / f"data/exports/{name}.onnx")
    assert network._unsupported == ()
    assert_layers_are_traced(network, atol=0.2 if name == "cnn_int8" else 1e-4)


def test_a_scikit_learn_classifier_gives_probabilities_or_logits(shared):
    path = shared / "data/nets/sklearn/mlp_multiclass_zipmap.onnx"
    network = read_network(path)
    rows = rows_for(network)
    _, maps = session_of(onnx.load(path)).run(None, {network.inputs[0].name: rows})
    np.testing.assert_allclose(network._graph(rows), [list(row.values()) for row in maps], atol=1e-5)
    powers = np.exp(read_network(path, head="logits")._graph(rows))
    np.testing.assert_allclose(powers / powers.sum(axis=1, keepdims=True), network(rows))


def test_a_network_that_overflows_in_float32_is_in_the_ir(shared):
    network = read_network(shared / "cases/models/overflow.onnx")
    rows = rows_for(network)
    assert not np.isfinite(network._runtime.run(rows)).all()
    assert network._graph is not None


@pytest.mark.parametrize(("name", "message"), REFUSED.items())
def test_bad_files_are_refused(shared, name, message):
    with pytest.raises(InputError, match=f"^{name}: .*{message}"):
        read_network(shared / "cases/models" / name)
