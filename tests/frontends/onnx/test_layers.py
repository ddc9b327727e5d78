"""Which layers are found, in graphs as exporters write them."""

import numpy as np
import pytest

from frontends.onnx import read_network
from tests.frontends.onnx.models import build, weights

IMAGE = "float[N,2,4,4] x"
CONSTANTS = {
    "w": weights(4, 4),
    "v": weights(4, 3),
    "b": weights(4),
    "k": weights(2, 2, 1, 1),
    "k3": weights(3, 2, 1, 1),
    "two": np.abs(weights(2)),
    "three": weights(3),
    "flat": weights(48, 5),
    "half": 0.5,
    "one": 1.0,
    "root": 2**0.5,
    "six": 6.0,
    "eps": 1e-5,
    "last": np.array([-1]),
    "space": np.array([2, 3]),
}


def layering(body, inputs="float[N,4] x", opset=20, **options):
    return read_network(build(body, inputs, opset=opset, **CONSTANTS), **options)._layering()


def outline(found):
    return [(each.name, each.channels.width, each.channels.positions, *each.before) for each in found.layers]


CASES = {
    "product, bias and activation": (
        "a = MatMul(x, w)  c = Add(a, b)  r = Relu(c)  d = Dropout(r)  g = Gemm(d, v)  s = Softmax(g)  y = Identity(s)",
        [("r", 4, 1), ("g", 3, 1, 0), ("s", 3, 1, 1)],
    ),
    "scaling of the input is none": (
        "m = Sub(x, b)  n = Clip(m, eps, six)  a = MatMul(n, w)  y = MatMul(a, v)",
        [("a", 4, 1), ("y", 3, 1, 0)],
    ),
    "SiLU": (
        "a = MatMul(x, w)  s = Sigmoid(a)  m = Mul(a, s)  y = MatMul(m, v)",
        [("m", 4, 1), ("y", 3, 1, 0)],
    ),
    "Gelu": (
        "a = MatMul(x, w)  d = Div(a, root)  e = Erf(d)  p = Add(e, one)  "
        "m = Mul(a, p)  h = Mul(m, half)  y = MatMul(h, v)",
        [("h", 4, 1), ("y", 3, 1, 0)],
    ),
    "ReLU6": (
        "a = MatMul(x, w)  r = Relu(a)  m = Min(r, six)  y = MatMul(m, v)",
        [("m", 4, 1), ("y", 3, 1, 0)],
    ),
    "a normalisation that is spelt out": (
        """a = MatMul(x, w)  m = ReduceMean(a, last)  c = Sub(a, m)  q = Mul(c, c)  s = ReduceMean(q, last)
        e = Add(s, eps)  o = Sqrt(e)  n = Div(c, o)  r = Relu(n)  y = MatMul(r, v)""",
        [("r", 4, 1), ("y", 3, 1, 0)],
    ),
    "a residual sum": (
        "a = MatMul(x, w)  r = Relu(a)  c = MatMul(r, w)  t = Relu(c)  d = MatMul(t, w)  s = Add(d, r)  y = Relu(s)",
        [("r", 4, 1), ("t", 4, 1, 0), ("y", 4, 1, 0, 1)],
    ),
    "a shortcut with weights": (
        """a = MatMul(x, w)  r = Relu(a)  c = MatMul(r, w)  t = Relu(c)  d = MatMul(t, v)  e = MatMul(r, v)
        s = Add(d, e)  y = Relu(s)""",
        [("r", 4, 1), ("t", 4, 1, 0), ("y", 3, 1, 0, 1)],
    ),
    "an activation before the weights": (
        "a = MatMul(x, w)  r = Relu(a)  c = MatMul(r, w)  y = Add(c, a)",
        [("a", 4, 1), ("r", 4, 1, 0), ("y", 4, 1, 0, 1)],
    ),
    "branches": (
        "a = MatMul(x, w)  r = Relu(a)  c = MatMul(x, v)  t = Tanh(c)  j = Concat<axis=1>(r, t)  y = Softmax(j)",
        [("r", 4, 1), ("t", 3, 1), ("y", 7, 1, 0, 1)],
    ),
}
IMAGE_CASES = {
    "normalisation and pools": (
        """c = Conv(x, k)  n = BatchNormalization(c, two, two, two, two)  r = Relu(n)
        p = AveragePool<kernel_shape=[2,2], strides=[2,2]>(r)  g = GlobalMaxPool(p)  y = Flatten(g)""",
        [("r", 2, 16), ("p", 2, 4, 0), ("g", 2, 1, 1)],
    ),
    "the activation after the pool": (
        "c = Conv(x, k3)  p = MaxPool<kernel_shape=[2,2]>(c)  y = Relu(p)",
        [("c", 3, 16), ("y", 3, 9, 0)],
    ),
    "channels last": (
        "c = Conv(x, k3)  t = Transpose<perm=[0,2,3,1]>(c)  a = Add(t, three)  r = Relu(a)  "
        "f = Flatten(r)  y = Gemm(f, flat)",
        [("r", 3, 16), ("y", 5, 1, 0)],
    ),
    "flat before the activation": (
        "c = Conv(x, k3)  f = Flatten(c)  r = Relu(f)  y = Gemm(r, flat)",
        [("r", 3, 16), ("y", 5, 1, 0)],
    ),
    "a mean as a global pool": (
        "c = Conv(x, k3)  r = Relu(c)  y = ReduceMean<keepdims=0>(r, space)",
        [("r", 3, 16), ("y", 3, 1, 0)],
    ),
    "one product at each position": (
        "a = MatMul(x, w)  r = Relu(a)  y = MatMul(r, v)",
        [("r", 4, 8), ("y", 3, 8, 0)],
    ),
}


@pytest.mark.parametrize("case", [*CASES, *IMAGE_CASES])
def test_layers_and_their_values_in_the_ir(case):
    body, expected = (CASES | IMAGE_CASES)[case]
    found = layering(body, *[IMAGE] * (case in IMAGE_CASES))
    assert outline(found) == expected
    if (traced := found.trace()) is None:
        assert "spelt out" in case
        return
    values = [weights(3, traced.graph.input_size).astype(np.float64)]
    for step in traced.graph.steps:
        values.append(step.node(*(values[source] for source in step.sources)))
    tensors, outputs = found.run(values[0])
    np.testing.assert_allclose(values[-1], outputs, atol=1e-4)
    for tensor, tap in zip(tensors, traced.taps, strict=True):
        np.testing.assert_allclose(values[tap.value][:, tap.places], tensor, atol=1e-4)


def test_channels_last_are_on_the_last_axis():
    assert layering(IMAGE_CASES["channels last"][0], IMAGE).layers[0].channels == (16, 3, 1)


@pytest.mark.parametrize("inputs", ["float[1,4] x", "float[6,4] x", "float[4] x"])
def test_any_batch_axis(inputs):
    found = layering("a = MatMul(x, w)  r = Relu(a)  y = MatMul(r, v)", inputs)
    assert outline(found) == [("r", 4, 1), ("y", 3, 1, 0)]
    rows = weights(5, 4)
    np.testing.assert_allclose(found.run(rows)[0][0], np.maximum(rows @ CONSTANTS["w"], 0), atol=1e-5)


def test_the_head_adds_or_drops_a_layer():
    body = "a = MatMul(x, w)  g = MatMul(a, v)  y = "
    added = layering(body + "Identity(g)", head="softmax", output="y:0,2")
    assert [each.kind for each in added.layers] == ["MatMul", "MatMul", "Softmax"]
    tensors, outputs = added.run(weights(2, 4))
    np.testing.assert_array_equal(outputs, tensors[-1][:, [0, 2]])
    assert len(added.trace().taps) == 3
    assert len(layering(body + "Softmax(g)", head="logits").layers) == 2


def test_every_third_party_network_has_layers_whose_taps_agree(shared):
    folder = shared / "data/nets"
    paths = [
        path for path in sorted(folder.glob("*/*.onnx")) if "ACASXU" not in path.name or "_1_1_" in path.name
    ]
    assert len(paths) > 15
    for path in paths:
        network = read_network(path)
        found, rows = network._layering(), np.random.default_rng(0).random((2, network.input_size))
        assert any(layer.before for layer in found.layers), path.name
        np.testing.assert_allclose(found.run(rows)[1], network(rows), atol=1e-3, err_msg=path.name)
        assert (found.trace() is None) == (network._graph is None), path.name
