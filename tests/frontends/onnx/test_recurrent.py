"""RNN, GRU and LSTM against onnxruntime, and whether a misreading of them or of joined nodes would be found."""

import numpy as np
import pytest
from onnx import helper

from frontends.onnx import branches, read_network
from frontends.onnx.operators import recurrent
from tests.frontends.onnx.models import build, read_faithfully, weights

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def layer(
    kind, *, steps=4, direction="forward", state=None, peepholes=False, gain=0.5, outputs="y", **attributes
):
    """One layer with 2 inputs and 3 hidden units, on a batch of 2. `state` is None, "stored" or "input"."""
    ways, width = 1 + (direction == "bidirectional"), 3 * GATES[kind]
    shapes = {"w": (ways, width, 2), "r": (ways, width, 3), "b": (ways, 2 * width), "p": (ways, 9)}
    states = ["h", "c"][: 1 + (kind == "LSTM")]
    shapes |= dict.fromkeys(states * (state == "stored"), (ways, 2, 3))
    constants = {name: gain * weights(*shape, seed=ord(name)) for name, shape in shapes.items()}
    inputs = [f"float[{steps},2,2] x", *(f"float[{ways},2,3] {name}" for name in states * (state == "input"))]
    model = build("y = Identity(x)", ", ".join(inputs), **constants)
    sources = ["x", "w", "r", "b", "", *(name if state else "" for name in states), *["p"] * peepholes]
    node = helper.make_node(
        kind, sources, outputs.split(","), hidden_size=3, direction=direction, **attributes
    )
    model.graph.node[0].CopyFrom(node)
    return model


@pytest.mark.parametrize("kind", GATES)
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(("state", "outputs"), [(None, "y"), ("stored", ",y"), ("input", "y")])
def test_directions_and_initial_states(kind, direction, state, outputs):
    read_faithfully(layer(kind, direction=direction, state=state, outputs=outputs))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("GRU", {"linear_before_reset": 1}),
        ("GRU", {"linear_before_reset": 1, "state": "stored"}),
        ("LSTM", {"peepholes": True, "outputs": ",,y"}),
        ("LSTM", {"peepholes": True, "state": "stored", "direction": "bidirectional"}),
        ("LSTM", {"activations": ["Sigmoid", "Relu", "Softsign"]}),
        (
            "GRU",
            {"activations": ["HardSigmoid", "Elu"], "activation_alpha": [0.3, 0.7], "activation_beta": [0.4]},
        ),
        (
            "RNN",
            {
                "direction": "bidirectional",
                "activations": ["LeakyRelu", "Softplus"],
                "activation_alpha": [0.2, 1.0],
            },
        ),
    ],
)
def test_variants(kind, options):
    read_faithfully(layer(kind, **options))


def test_stacked_layers():
    body = """a = LSTM<hidden_size=2>(x, w, r) b = Squeeze(a, axis) c = GRU<hidden_size=2>(b, v, u)
        d = Squeeze(c, axis) y = Gather(d, last)"""
    shapes = {"w": (1, 8, 3), "r": (1, 8, 2), "v": (1, 6, 2), "u": (1, 6, 2)}
    constants = {name: weights(*shape, seed=ord(name)) for name, shape in shapes.items()}
    read_faithfully(build(body, "float[5,1,3] x", axis=[1], last=-1, **constants))


def test_clipping_stays_outside():
    assert read_network(layer("LSTM", clip=1.0))._unsupported == ("LSTM (attribute clip)",)


def test_a_long_chaotic_recurrence_is_no_misreading():
    assert read_network(layer("RNN", steps=200, gain=3.0, outputs=",y"))._unsupported == ()


def test_a_misreading_of_a_long_recurrence_is_found(monkeypatch):
    split = recurrent._split
    monkeypatch.setattr(recurrent, "_split", lambda x, parts: split(x, parts)[::-1])
    (reason,) = read_network(layer("GRU", steps=60, gain=2.0, outputs=",y"))._unsupported
    assert "where onnxruntime gives" in reason


def test_a_misreading_of_nodes_that_are_joined_is_found(monkeypatch):
    """Each node is right by itself, so only the comparison with the whole IR shows the fault."""
    joined = branches._joined
    monkeypatch.setattr(branches, "_joined", lambda condition, a, b: joined(condition, b, a))
    (reason,) = read_network(build("c = Greater(x, zero) y = Where(c, x, zero)", zero=0.0))._unsupported
    assert "with its neighbours" in reason


@pytest.mark.parametrize(
    "last", ["Floor(t)", "Round(t)", "QuantizeLinear(t, third) y = DequantizeLinear(z, third)"]
)
def test_a_jump_that_rounding_moves_is_no_misreading(last):
    body = f"t = Div(x, third) {'z' if 'Quantize' in last else 'y'} = {last}"
    network = read_network(build(body, third=1 / 3))
    rows = np.float32(np.arange(1, 401).reshape(-1, 4) / 18).astype(np.float64)
    read, run = network(rows), network._runtime.run(rows)
    assert np.abs(read - run).max() > 0.1
    assert network._runtime.misreading(rows, read, run) is None
