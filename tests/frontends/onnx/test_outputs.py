"""The choice of outputs and entries, and the head, in the IR and outside it."""

import numpy as np
import pytest
from scipy.special import log_softmax, softmax

from frontends.errors import InputError
from frontends.onnx import read_network
from tests.frontends.onnx.models import build, weights

W, ROWS = weights(4, 8), weights(3, 4).astype(np.float64)


@pytest.fixture(params=["Tanh", "Asinh"], ids=["inside", "outside"])
def subject(request):
    """A reader of models that begin by computing `z`, and the value of `z` on ROWS."""

    def read(ending, outputs="float y", **options):
        model = build(f"a = {request.param}(x) z = MatMul(a, w) {ending}", outputs=outputs, w=W)
        network = read_network(model, **options)
        assert (network._graph is None) == (request.param == "Asinh")
        np.testing.assert_allclose(network._runtime.run(ROWS), network(ROWS), atol=1e-5)
        return network

    return read, getattr(np, request.param.lower())(ROWS) @ W


def test_several_float_outputs_need_a_choice():
    with pytest.raises(InputError, match=r"several float outputs \(y, v\); choose with --output"):
        read_network(build("y = Relu(x) v = Neg(x)", outputs="float y, float v"))


def test_outputs_and_entries_come_in_the_order_asked(subject):
    read, z = subject
    network = read("y = Relu(z) v = Neg(z)", "float y, float v", output=["v:7,0,2-4", "y"])
    np.testing.assert_allclose(
        network(ROWS), np.hstack([-z[:, [7, 0, 2, 3, 4]], np.maximum(z, 0)]), atol=1e-5
    )
    assert [port.indices for port in network.outputs] == [(7, 0, 2, 3, 4), None]


def test_an_inner_tensor_needs_only_the_nodes_before_it(subject):
    read, z = subject
    np.testing.assert_allclose(read("n = RandomNormalLike(z) y = Mul(n, z)", output="z")(ROWS), z, atol=1e-5)


def test_a_label_is_passed_over(subject):
    read, _ = subject
    assert read("l = ArgMax<axis=1>(z) y = Softmax(z)", "int64 l, float y").outputs[0].name == "y"


@pytest.mark.parametrize(("output", "indices"), [("y:0", None), ("y:0:1", (1,)), ("y:0:0-1", (0, 1))])
def test_a_name_may_hold_a_colon(output, indices):
    model = build("y = Relu(x)")
    model.graph.output[0].name = model.graph.node[0].output[0] = "y:0"
    assert read_network(model, output=output).outputs[0].indices == indices


@pytest.mark.parametrize(
    ("ending", "head", "expected"),
    [
        ("y = Softmax(z)", "as-is", softmax),
        ("y = Softmax(z)", "softmax", softmax),
        ("y = Softmax(z)", "logits", None),
        ("s = Softmax(z) i = Identity(s) y = Flatten(i)", "logits", None),
        ("y = LogSoftmax(z)", "as-is", log_softmax),
        ("y = LogSoftmax(z)", "softmax", softmax),
        ("y = LogSoftmax(z)", "logits", None),
        ("y = Identity(z)", "softmax", softmax),
    ],
)
def test_the_head_comes_before_the_choice_of_entries(subject, ending, head, expected):
    read, z = subject
    network = read(ending, head=head, output="y:1,5")
    np.testing.assert_allclose(network(ROWS), (expected(z, axis=1) if expected else z)[:, [1, 5]], atol=1e-5)
    assert (network.head, network._ends_in_softmax) == (head, expected is softmax)


def test_dropping_a_softmax_leaves_it_for_its_other_readers(subject):
    read, z = subject
    network = read("y = Softmax(z) v = Neg(y)", "float y, float v", output=["y", "v"], head="logits")
    np.testing.assert_allclose(network(ROWS), np.hstack([z, -softmax(z, axis=1)]), atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output": "scores"}, "no output 'scores'; choose from y, l, or the inner tensor score$"),
        ({"output": "y:4"}, "no entry 4; choose from 0 to 3"),
        ({"output": "y:0-99999999999999"}, "no entry 99999999999999"),
        ({"output": "y:2-1"}, "write them like y:0,2,4-6"),
        ({"output": "y:-1"}, "write them like"),
        ({"output": "y:"}, "write them like"),
        ({"output": "y:0,0-1"}, "chosen twice"),
        ({"output": ["y", "y:1"]}, "chosen twice"),
        ({"output": ["y:0-1", "y:1"]}, "chosen twice"),
        ({"output": "l"}, "holds int64"),
        ({"output": 0}, "not a name"),
        ({"head": "logits"}, "no final Softmax"),
        ({"head": "softmax", "output": "score"}, "always 1"),
        ({"head": "sigmoid"}, "choose from as-is, logits, softmax"),
    ],
)
def test_bad_choices(options, message):
    model = build("y = Relu(x) score = ReduceSum(y) l = ArgMax<axis=1>(y)", outputs="float y, int64 l")
    with pytest.raises(InputError, match=message):
        read_network(model, **options)


def test_a_model_that_returns_only_labels_points_to_its_scores():
    with pytest.raises(InputError, match="such as --output z"):
        read_network(build("z = Relu(x) l = ArgMax<axis=1>(z)", outputs="int64 l"))
