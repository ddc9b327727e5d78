"""Inputs of texts and whole numbers, and the encoders that read them."""

import numpy as np
import pytest
from onnx import helper, numpy_helper

from frontends.errors import InputError
from frontends.onnx import read_network
from tests import tabular
from tests.frontends.onnx.models import build, read_faithfully, run_plainly

PIPELINES = [
    *("one-hot", "network", "dropped first", "rare", "whole categories", "float categories", "ordinal"),
    *("ordinal numbers", "target", "imputed", "bins", "scaled trees", "blind"),
]


def encoding(body, inputs, version=2, **constants):
    model = build(body, inputs, **constants)
    model.opset_import[1].version = version
    return model


def test_texts_are_numbered_in_sorted_order():
    body = 'y = ai.onnx.ml.OneHotEncoder<cats_strings=["b", "Z", "a"], zeros=0>(x)'
    network = read_network(encoding(body, "string[N,1] x"))
    assert (network.inputs[0].dtype, network.inputs[0].categories) == ("string", ("Z", "a", "b"))
    codes, expected = np.array([[0.0], [1], [2]]), [[0, 1, 0], [0, 0, 1], [1, 0, 0]]
    assert network(codes).tolist() == network._runtime.run(codes).tolist() == expected


JOINED = """a = Gather<axis=1>(x, first) p = ai.onnx.ml.OneHotEncoder<cats_strings=["a", "z"], zeros=0>(a)
            b = Gather<axis=1>(x, second) q = ai.onnx.ml.OneHotEncoder<cats_strings=["k", "m", "z"], zeros=0>(b)
            y = Concat<axis=2>(p, q)"""


def test_columns_that_are_joined_keep_their_own_categories():
    model = encoding(
        f"x = Concat<axis=1>(u, v) {JOINED}", "string[N,1] u, string[N,1] v", 1, first=[0], second=[1]
    )
    network, codes = read_network(model), np.array([[1.0, 0.0], [0, 2]])
    assert [port.categories for port in network.inputs] == [("a", "z"), ("k", "m", "z")]
    assert network._runtime.takes_batches
    for found in (network(codes), network._runtime.run(codes), network._runtime.run(codes, together=True)):
        assert found.tolist() == [[0, 1, 1, 0, 0], [1, 0, 0, 0, 1]]


def test_the_columns_of_one_input_share_their_codes_but_not_their_levels():
    network = read_network(encoding(JOINED, "string[N,2] x", first=[0], second=[1]))
    assert network._unsupported == ()
    assert network.inputs[0].categories == ("a", "k", "m", "z")
    assert network._levels == {0: (0, 3), 1: (1, 2, 3)}


@pytest.mark.parametrize("kind", ["float", "int64"])
def test_an_encoder_that_would_fail_gets_the_nearest_category(kind):
    model = encoding("y = ai.onnx.ml.OneHotEncoder<cats_int64s=[10, 1, 4], zeros=0>(x)", f"{kind}[N,1] x")
    network, rows = read_network(model), np.array([[-5.0], [2.9], [4], [8]])
    runtime = network._runtime
    assert network.inputs[0].levels == ((1, 4, 10),)
    assert (
        runtime.rounded(rows).tolist()
        == runtime.rounded_at(rows, np.array([0])).tolist()
        == [[1], [4], [4], [10]]
    )
    assert runtime.run(rows).argmax(axis=1).tolist() == [1, 2, 2, 0]


def test_an_encoder_that_ignores_unknown_numbers_gets_them_as_they_are():
    model = encoding("y = ai.onnx.ml.OneHotEncoder<cats_int64s=[0, -1, 2]>(x)", "float[N,1] x")
    network, rows = read_network(model), np.array([[-2, -1.5, -1, -0.5, 0, 0.9, 1, 2, 2.9, 3]]).T
    assert (
        network(rows).tolist()
        == network._runtime.run(rows).tolist()
        == run_plainly(model, network, rows).tolist()
    )


def test_a_table_of_floats_matches_its_keys_exactly():
    body = (
        "y = ai.onnx.ml.LabelEncoder<keys_floats=[0.5, 2.0], values_floats=[3.0, 4.0], default_float=9.0>(x)"
    )
    network = read_network(encoding(body, "float[N,1] x"))
    rows = np.array([[0.5], [0.5 + 2**-24], [2], [2 - 2**-23]])
    assert network(rows).tolist() == network._runtime.run(rows).tolist() == [[3], [9], [4], [9]]
    assert network._levels == {0: (0.5, 2)}


def test_a_table_may_be_given_as_tensors():
    model = encoding("y = Identity(x)", "string[N,1] x", 4)
    given = {"keys": np.array(["b", "a"], object), "values": np.float32([3, 4]), "default": np.float32([9])}
    tensors = {f"{name}_tensor": numpy_helper.from_array(array) for name, array in given.items()}
    model.graph.node[0].CopyFrom(
        helper.make_node("LabelEncoder", ["x"], ["y"], domain="ai.onnx.ml", **tensors)
    )
    network = read_network(model)
    assert network._unsupported == ()
    assert network([[0], [1]]).tolist() == [[4], [3]]


@pytest.mark.parametrize("kind", ["int32", "int64", "bool"])
def test_any_number_counts_as_the_nearest_whole_one(kind):
    network, rows = (
        read_network(build("y = Cast<to=1>(x)", f"{kind}[N,4] x")),
        np.array([[0.4, 0.6, 1.2, -0.3]]),
    )
    assert network(rows).tolist() == network._runtime.run(rows).tolist() == [[0, 1, 1, 0]]


@pytest.mark.parametrize("to", [6, 7])
def test_a_cast_to_an_integer_rounds_toward_zero(to):
    network = read_faithfully(build(f"i = Cast<to={to}>(x) y = Cast<to=1>(i)"))
    assert network([[-1.5, -0.5, 0.99, 2]]).tolist() == [[-1, 0, 0, 2]]
    assert network._deployment.graph == "Cast (to an integer, which may overflow)"


@pytest.mark.parametrize("operator", ["ArgMax", "ArgMin"])
@pytest.mark.parametrize("last", [0, 1])
@pytest.mark.parametrize("scores", ["Identity", "Floor"])
def test_a_choice_among_ties(operator, last, scores):
    model = build(f"s = {scores}(x) i = {operator}<axis=1, select_last_index={last}>(s) y = Cast<to=1>(i)")
    network, rows = read_faithfully(model), np.random.default_rng(0).integers(0, 6, (60, 4)) / 4
    assert network(rows).tolist() == run_plainly(model, network, rows).tolist()


def test_texts_that_are_compared_with_nothing_are_refused():
    with pytest.raises(InputError, match="'u' holds texts, which the model compares with no categories"):
        read_network(build("e = Equal(u, v) y = Cast<to=1>(e)", "string[N,1] u, string[N,1] v", opset=19))


@pytest.mark.slow
@pytest.mark.parametrize("name", PIPELINES)
def test_exported_pipelines(name):
    model, frame = tabular.pipeline(name), tabular.loans()
    network = read_network(model, for_decision=True)
    assert network._unsupported == ()
    assert (network._decision.rule, network._decision.classes) == ("argmax", ("no", "yes"))
    columns = []
    for port in network.inputs:
        assert port.categories == (
            ("",) * (name == "imputed") + tabular.CATEGORIES[port.name]
            if port.name in tabular.TEXTS
            else None
        )
        is_encoded = port.name == "rooms" and name.endswith(("categories", "numbers"))
        assert port.levels == (((1, 2, 5),) if is_encoded else None)
        columns.append(frame[port.name].map(port.categories.index) if port.categories else frame[port.name])
    rows, (labels, scores) = np.float32(columns).T.astype(float), tabular.run(model, frame)
    np.testing.assert_allclose(ours := network(rows), scores, atol=1e-5)
    assert np.take(["no", "yes"], ours.argmax(axis=1)).tolist() == labels.tolist()
    for together in (False, True):
        np.testing.assert_allclose(network._runtime.run(rows, together=together)[:, :2], scores, atol=1e-6)
