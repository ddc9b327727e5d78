"""`measure_coverage` against the definition."""

import json
import threading
from fractions import Fraction

import numpy as np
import pytest

import verifier
from tests.frontends.onnx.models import build, session_of, weights
from tests.models import chain
from tests.verifier.coverage import plain
from verifier import InputError, measure_coverage


def scores(result):
    return result.triplets, result.covered, result.coverage


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("scaled", "threshold"), [(True, 0), (True, 0.4), (False, 0), (False, -0.3)])
@pytest.mark.parametrize("activation", ["Relu", "Tanh"])
def test_dense_networks_equal_brute_force(seed, scaled, threshold, activation):
    rng = np.random.default_rng(seed)
    layers = [*plain.random_layers(rng, [3, 6, 5, 4], activation), "Softmax"]
    rows = rng.normal(size=(12, 3)).astype(np.float32) / 2
    states = plain.states_of(plain.values_of(layers, rows), scaled, threshold)
    result = measure_coverage(chain(*layers), rows, scaled=scaled, threshold=threshold)
    assert scores(result) == plain.scores_of(states)
    assert result.neuron_coverage == np.hstack(states).any(axis=0).mean()
    for number, layer in enumerate(result.layers[1:]):
        assert scores(layer) == plain.scores_of(states, [(number, number + 1)])
        assert layer.never_off == states[number + 1].all(axis=0).sum()


def convolutional(outputs="float y", last="Identity"):
    body = f"""
        c = Conv(x, k, b)  r = Relu(c)  p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r)
        f = Flatten(p)  g = Gemm(f, w)  y = {last}(g)"""
    return build(body, "float[N,1,6,6] x", outputs, k=weights(3, 1, 3, 3), b=weights(3) - 4, w=weights(12, 4))


@pytest.mark.parametrize("last", ["Identity", "Asinh"])
@pytest.mark.parametrize("options", [{}, {"threshold": 0.05}, {"scaled": False}, {"per_position": True}])
def test_channels_equal_brute_force_in_and_outside_the_ir(options, last):
    rows = weights(9, 1, 6, 6)
    values = session_of(convolutional("float r, float p, float y", last)).run(None, {"x": rows})
    values = [each.reshape(9, -1) for each in values] if "per_position" in options else values
    states = plain.states_of(values, options.get("scaled", True), options.get("threshold", 0))
    result = measure_coverage(convolutional(last=last), rows, **options)
    assert scores(result) == plain.scores_of(states)
    assert 0 < result.coverage < 1


def test_a_constant_layer_is_off():
    model = chain((np.zeros((3, 2)), [0.1] * 3), "Relu", (np.eye(3), [0, 1, 2]))
    first, second = measure_coverage(model, weights(5, 2)).layers
    assert (first.never_on, second.never_on, second.never_off) == (3, 1, 2)


def test_a_channel_that_stays_at_the_least_value_is_off_despite_rounding():
    body = "c = Conv(x, k, b)  y = GlobalAveragePool(c)"
    model = build(body, "float[N,1,7,7] x", k=np.zeros((2, 1, 1, 1), np.float32), b=[0.1, 0.7])
    assert measure_coverage(model, weights(2, 1, 7, 7)).layers[0].never_on == 1


def test_each_neuron_can_have_its_mean_for_a_threshold():
    rng = np.random.default_rng(0)
    model, layers = plain.random_network(rng, [3, 5, 4])
    training, rows = rng.normal(size=(50, 3)), rng.normal(size=(8, 3))
    means = [each.mean(axis=0) for each in plain.values_of(layers, training)]
    states = [each > mean for each, mean in zip(plain.values_of(layers, rows), means, strict=True)]
    result = measure_coverage(model, rows, scaled=False, threshold="mean", reference=training)
    assert scores(result) == plain.scores_of(states)


def test_deepgauge_by_hand():
    model = chain((np.eye(2), [0, 0]), (np.eye(2), [0, 0]))
    rows = [[0.5, 5], [1, -1], [3.9, 1], [4, 0]]
    result = measure_coverage(model, rows, reference=[[0, 0], [4, 2]], sections=4, top_k=1)
    # Neuron 0 meets sections 0, 1 and 3. Neuron 1 meets 0 and 2, and passes both its ends.
    assert result.deepgauge == {"kmnc": 5 / 8, "nbc": 2 / 4, "snac": 1 / 2, "tknc": 1, "tknp": 2}
    assert measure_coverage(model, rows[1:], top_k=1).deepgauge == {
        "kmnc": None,
        "nbc": None,
        "snac": None,
        "tknc": 0.5,
        "tknp": 1,
    }


@pytest.fixture(scope="module")
def network():
    return verifier.load(plain.random_network(np.random.default_rng(0), [4, 12, 9, 3])[0])


def test_the_form_of_the_data_and_the_workers_change_nothing(network, tmp_path):
    rows = np.random.default_rng(1).integers(-100, 100, (5000, 4)).astype(np.int8)
    np.save(tmp_path / "rows.npy", rows)
    forms = [rows, rows.tolist(), iter(np.array_split(rows, 9)), tmp_path / "rows.npy", verifier.Data(rows)]
    results = [
        measure_coverage(network, each, data_scale=Fraction(1, 50), workers=1 + n % 2)
        for n, each in enumerate(forms)
    ]
    results.append(measure_coverage(network, rows / 50))
    assert (
        len({(scores(each), each.seen, each.rows, each.growth, each.deepgauge["tknp"]) for each in results})
        == 1
    )


def test_growth_is_the_coverage_of_the_first_rows(network):
    rows = weights(100, 4)
    growth = measure_coverage(network, rows).growth
    assert [each.rows for each in (growth[0], growth[-1])] == [0, 100]
    assert all(
        measure_coverage(network, rows, rows=each.rows).coverage == each.coverage for each in growth[1:]
    )


def test_a_subset_has_the_same_scores(network):
    rows = weights(3000, 4)
    whole = measure_coverage(network, rows, subset=True)
    part = measure_coverage(network, rows[list(whole.subset)])
    assert (scores(part), part.seen, part.neuron_coverage) == (
        scores(whole),
        whole.seen,
        whole.neuron_coverage,
    )
    assert part.rows < 100


def test_gates(network):
    rows = weights(30, 4)
    score = measure_coverage(network, rows).coverage
    assert measure_coverage(network, rows, min=score).passed
    result = measure_coverage(network, rows, min={"coverage": np.nextafter(score, 1), "covered": 1})
    assert (result.passed, [gate.passed for gate in result.gate]) == (False, [False, True])


def test_cancelling_gives_the_rows_so_far_and_passes_no_gate(network):
    cancel = threading.Event()

    def batches():
        for number in range(200):
            if number == 100:
                cancel.set()
            yield weights(100, 4, seed=number)

    result = measure_coverage(network, batches(), cancel=cancel, min=0)
    assert (result.stopped, result.passed) == ("interrupted", False)
    assert 0 < result.rows <= 10_000


def test_json_has_the_promised_fields(network):
    document = json.loads(measure_coverage(network, weights(5, 4), state=True).to_json())
    assert document["schema"] == 1
    assert {"triplets", "covered", "coverage", "neuron_coverage", "layers"} <= document.keys()
    assert not {"state", "witnesses", "_maps"} & document.keys()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"data": None}, "no inputs to measure"),
        ({"data": np.zeros((0, 4))}, "no rows"),
        ({"data": iter([])}, "no rows"),
        ({"data": np.zeros((3, 5))}, "has shape"),
        ({"data": [[1, 2, 3, 4], [1]]}, "not an array"),
        ({"data": [[1, 2, 3, 4], [1, 2, np.nan, 4]]}, "input 2 of row 1 is nan"),
        ({"data": [[0, 0, 0, 0], [1e300] * 4]}, "row 1 of the data makes the layer 't1'"),
        ({"data": iter([weights(3, 4)]), "threshold": "mean"}, "iterator"),
        ({"threshold": 1}, "below 1"),
        ({"threshold": "median"}, "'mean'"),
        ({"data_scale": 0}, "data_scale"),
        ({"min": 80}, "a share such as 0.8"),
        ({"min": {"kmnc": 0.1}}, "--reference"),
        ({"min": {"reachable": 0.1}}, "--prove"),
        ({"min": {"kmcn": 0.1}}, "must be one of"),
        ({"prove": True, "bounds": (1, 0)}, "low end"),
        ({"merge": 3}, "cannot be merged"),
    ],
)
def test_bad_arguments_name_their_cause(network, options, cause):
    with pytest.raises(InputError, match=cause):
        measure_coverage(network, **{"data": weights(3, 4), **options})


def test_a_model_without_triplets_or_with_too_many_is_refused():
    with pytest.raises(InputError, match=r"no triplets.*1 layer"):
        measure_coverage(chain((np.eye(2), [0, 0]), "Relu"), weights(3, 2))
    wide = build("c = Conv(x, k)  y = Conv(c, k)", "float[N,1,200,200] x", k=weights(1, 1, 1, 1))
    with pytest.raises(InputError, match=r"over the limit.*--per-position"):
        measure_coverage(wide, weights(1, 1, 200, 200), per_position=True)


@pytest.mark.parametrize(
    ("number", "widths", "known"),
    [
        (1, [4, 4, 12, 12, 10, 10], (1998, 0, 0)),
        (4, [6, 6, 16, 16, 84, 10, 10], (47640, 23873, 0.6207)),
        (5, [6, 6, 16, 16, 120, 84, 10, 10], (651720, 501134, 0.8640)),
    ],
)
def test_the_lenets(shared, number, widths, known):
    folder = shared / "data/mnist"
    result = measure_coverage(folder / f"lenet{number}.onnx", folder / "mnist_test.npz", data_scale=1 / 255)
    assert [layer.neurons for layer in result.layers] == widths
    assert (result.triplets, result.covered, round(result.coverage, 4)) == known
