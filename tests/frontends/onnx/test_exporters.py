"""The groups of nodes that PyTorch, TensorFlow and scikit-learn write for one layer."""

import numpy as np
import pytest

from frontends.onnx import read_network
from tests.frontends.onnx.models import build, outline, read_faithfully, run_plainly, session_of, weights

GELU = {"root": 2**0.5, "inverse": 0.5**0.5, "half": 0.5, "one": 1.0, "other": 1.702}


@pytest.mark.parametrize(
    "body",
    [
        "s = Sigmoid(h) y = Mul(h, s)",
        "s = Sigmoid(h) y = Mul(s, h)",
        "u = Mul(h, other) s = Sigmoid(u) y = Mul(h, s)",
        "t = Gather<axis=1>(h, order) s = Sigmoid(t) y = Mul(t, s)",
    ],
)
def test_silu(body):
    network = read_faithfully(build(f"h = MatMul(x, w) {body}", w=weights(4, 3), order=[2, 2, 0], **GELU))
    assert [step.node.function for step in network._graph.steps if hasattr(step.node, "function")] == ["silu"]


@pytest.mark.parametrize(
    "body",
    [
        "u = Div(x, root) e = Erf(u) g = Add(e, one) p = Mul(x, g) y = Mul(p, half)",
        "u = Div(x, root) e = Erf(u) g = Add(e, one) p = Mul(half, g) y = Mul(x, p)",
        "u = Mul(x, inverse) e = Erf(u) g = Add(one, e) p = Mul(x, half) y = Mul(p, g)",
    ],
)
def test_gelu_keeps_the_stored_root_of_two(body):
    mpmath = pytest.importorskip("mpmath")
    network, x = read_faithfully(build(body, **GELU)), [-2.0, -0.3, 0.7, 3.0]
    factor = 1 / float(np.float32(GELU["root"])) if "root" in body else float(np.float32(GELU["inverse"]))
    expected = [float(t * (1 + mpmath.erf(t * factor)) / 2) for t in x]
    np.testing.assert_allclose(network([x])[0], expected, rtol=1e-13)


@pytest.mark.parametrize(
    "body",
    [
        "t = Gather<axis=1>(x, order) s = Sigmoid(t) y = Mul(x, s)",
        "u = Add(x, one) s = Sigmoid(u) y = Mul(x, s)",
        "s = Sigmoid(x) g = Add(s, one) y = Mul(x, g)",
        "s = Sigmoid(x) r = Relu(x) y = Mul(r, s)",
        "e = Erf(x) g = Add(e, half) y = Mul(x, g)",
        "s = Tanh(x) y = Mul(x, s)",
    ],
)
def test_what_only_resembles_a_gate_is_a_product(body):
    assert "Product" in outline(read_faithfully(build(body, order=[1, 0, 2, 3], **GELU)))


def test_a_view_with_the_batch_size_taken_from_the_shape():
    body = """s = Shape(x) n = Gather(s, zero) u = Unsqueeze(n, axes) t = Concat<axis=0>(u, rest)
              f = Reshape(x, t) y = MatMul(f, w)"""
    network = read_faithfully(build(body, "float[N,2,3] x", zero=0, axes=[0], rest=[-1], w=weights(6, 2)))
    assert outline(network) == "Dense"


def test_expand_as_pytorch_writes_it():
    body = """n = Shape(size) ones = ConstantOfShape<value=int64[1] {1}>(n) minus = Neg(ones)
              keep = Equal(size, minus) s = Where(keep, ones, size) y = Expand(x, s)"""
    assert read_faithfully(build(body, size=[3, -1])).outputs[0].shape == (3, 4)


def test_weights_stored_as_integers():
    quantised = np.arange(-6, 6, dtype=np.int8).reshape(4, 3)
    body = "w = DequantizeLinear(q, scale, zero) y = MatMul(x, w)"
    scale, zero = weights(3) ** 2, np.int8([1, 0, -2])
    model = build(body, q=quantised, scale=scale, zero=zero)
    network, rows = read_network(model), weights(5, 4)
    np.testing.assert_allclose(
        network._graph(rows), rows @ ((quantised - zero) * scale), rtol=1e-5, atol=1e-5
    )
    # A default session may fuse the two nodes into one that quantizes the activations too.
    np.testing.assert_array_equal(network._runtime.run(rows), run_plainly(model, network, rows))


def test_local_functions_are_inlined():
    functions = """
        <domain: "local", opset_import: ["": 18]> Act <a> (t) => (u) { u = LeakyRelu<alpha: float = @a>(t) }
        <domain: "local", opset_import: ["": 18, "local": 1]>
        Layer (t, m) => (u) { p = MatMul(t, m) u = local.Act<a=0.25>(p) }"""
    network = read_faithfully(
        build("h = local.Layer(x, w) y = local.Layer(h, w)", functions=functions, w=weights(4, 4))
    )
    assert outline(network) == "Dense Hinge Dense Hinge"


def test_nodes_out_of_order():
    read_faithfully(build("y = Neg(r) r = Relu(x)"))


def test_scaler_and_linear_regressor():
    body = """s = ai.onnx.ml.Scaler<offset=[1.0, 2.0, 3.0, 4.0], scale=[0.3, 0.5, 2.0, 7.0]>(x)
              c = ai.onnx.ml.ArrayFeatureExtractor(s, columns)
              y = ai.onnx.ml.LinearRegressor<
                  coefficients=[1.0, 2.0, 0.1, -4.0], intercepts=[0.5, 1.5], targets=2>(c)"""
    read_faithfully(build(body, columns=[3, 1]))


@pytest.mark.parametrize(
    ("classes", "body"),
    [
        (2, "h = MatMul(x, w) p = Sigmoid(h) q = Sub(one, p) z = Concat<axis=1>(q, p) l = ArgMax<axis=1>(z)"),
        (2, "l, p = {}<{}, coefficients=[1.0, -2.0, -1.0, 2.0], intercepts=[0.5, -0.5]>(x) z = {}(p)"),
        (
            3,
            "l, p = {}<{}, coefficients=[1., 2., -1., 0.3, 0.1, 2.], intercepts=[0.5, 1., 0.]>(x) z = {}(p)",
        ),
    ],
)
def test_classifiers_end_in_their_probabilities(classes, body):
    labels, transform = list(range(classes)), "LOGISTIC" if classes == 2 else "SOFTMAX"
    attributes = f'classlabels_ints={labels}, post_transform="{transform}"'
    body = body.format("ai.onnx.ml.LinearClassifier", attributes, 'ai.onnx.ml.Normalizer<norm="L1">')
    body += f" y = ai.onnx.ml.ZipMap<classlabels_int64s={labels}>(z)"
    model = build(body, "float[N,2] x", "int64 l, seq(map(int64, float)) y", w=weights(2, 1), one=1.0)
    network, rows = read_network(model), weights(5, 2)
    assert (network._unsupported, network.outputs[0].name) == ((), "y")
    (maps,) = session_of(model).run(["y"], {"x": rows})
    np.testing.assert_allclose(network(rows), [list(row.values()) for row in maps], atol=1e-6)


def test_a_normalizer_that_changes_its_input_is_a_product():
    model = build('h = MatMul(x, w) p = Sigmoid(h) y = ai.onnx.ml.Normalizer<norm="L1">(p)', w=weights(4, 2))
    assert outline(read_faithfully(model)).endswith("Product")
