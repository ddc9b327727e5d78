"""`verify_equivalence` against brute force, and on the copies that people make."""

from functools import partial

import numpy as np
import onnx
import pytest
from skl2onnx import to_onnx
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from tests.models import chain, random_model
from tests.verifier.relations import small
from verifier import Data, InputError, Uniform, check, verify_equivalence

BOX = Uniform(0, 1)


def a_pair(seed):
    rng = np.random.default_rng(seed)
    rows = rng.random((small.DRAWS, 2))
    model = small.network(rng, rows, 3, ("Relu", "Tanh")[seed % 2])
    return model, small.perturbed(model, rng, 0.05), rows


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_the_distance_of_outputs_agrees_with_brute_force(seed):
    (model, other, rows), norm = a_pair(seed), ("inf", "2", "1")[seed % 3]
    rows[:4] = [[0, 0], [0, 1], [1, 0], [1, 1]]
    gaps = np.linalg.norm(small.run(model, rows) - small.run(other, rows), float(norm), axis=1).astype(float)
    ask = partial(verify_equivalence, model, other, inputs=BOX, norm=norm)
    assert ask(tolerance=1.1 * gaps.max()).evidence == "proof"
    assert ask(tolerance=1.1 * gaps.max())
    found = ask(tolerance=0.97 * gaps.max()).counterexample
    at = np.array([found.x])
    distance = np.linalg.norm(small.run(model, at) - small.run(other, at), float(norm), axis=1)[0]
    assert found.distance == pytest.approx(distance, rel=1e-3)
    assert found.replays
    assert distance > 0.97 * gaps.max()
    for proves in (False, True):
        small.assert_measures(partial(ask, tolerance=np.quantile(gaps, 0.7)), 0.3, proves=proves)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_the_share_of_different_labels_agrees_with_brute_force(seed):
    model, other, rows = a_pair(seed)
    differs = small.labels(model, rows) != small.labels(other, rows)
    ask = partial(verify_equivalence, model, other, property="label")
    for proves in (False, True):
        small.assert_measures(partial(ask, inputs=BOX), differs.mean(), proves=proves)
    found = ask(inputs=BOX).counterexample
    assert [found.label, found.label_prime] == [
        small.labels(each, np.array([found.x]))[0] for each in (model, other)
    ]
    for arithmetic in ("auto", "real"):
        counted = ask(inputs=Data(rows[:500]), eps=0.9, arithmetic=arithmetic).probability
        assert counted.lower == counted.upper == differs[:500].mean()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_network_is_compared_with_trees_on_discrete_inputs(seed):
    rng = np.random.default_rng(seed)
    rows = small.mixed_draws(rng)
    model, other = small.network(rng, rows, 2), small.trees(rng, rows, classifies=True)
    truth = (small.labels(model, rows) != small.labels(other, rows)).mean()
    small.assert_measures(
        partial(verify_equivalence, model, other, property="label", inputs=small.MIXED), truth, proves=True
    )


@pytest.mark.slow
def test_noise_around_rows_is_measured():
    (model, other, rows), rng = a_pair(2), np.random.default_rng(0)
    noisy = rows[:20].repeat(small.DRAWS // 20, axis=0) + rng.uniform(-0.2, 0.2, rows.shape)
    gaps = np.abs(small.run(model, noisy) - small.run(other, noisy)).max(axis=1).astype(float)
    ask = partial(verify_equivalence, model, other, inputs=Data(rows[:20]), delta=0.2)
    small.assert_measures(partial(ask, tolerance=np.median(gaps)), 0.5, proves=False)
    assert (ask(tolerance=1.2 * gaps.max()).verdict, ask(tolerance=0.9 * gaps.max()).verdict) == (
        "holds",
        "violated",
    )


@pytest.mark.parametrize("activation", ["Relu", pytest.param("Sigmoid", marks=pytest.mark.slow)])
def test_a_deep_copy_with_shuffled_neurons_needs_hardly_a_box(activation):
    """Bounds on each copy by itself would be thousands of times too wide."""
    rng = np.random.default_rng(0)
    weights = [rng.normal(size=shape) / 3 for shape in ((20, 12), (20, 20), (20, 20), (1, 20))]
    orders = [np.arange(12), *(rng.permutation(20) for _ in range(3)), np.arange(1)]
    shuffled = [w[after][:, before] for w, before, after in zip(weights, orders, orders[1:], strict=False)]
    model, other = (
        chain(*[part for w in each for part in ((w, np.zeros(len(w))), activation)][:-1])
        for each in (weights, shuffled)
    )
    result = verify_equivalence(model, other, tolerance=1e-4, inputs=Uniform(-1, 1), arithmetic="real")
    assert (result.verdict, result.evidence) == ("holds", "proof")
    assert result.work.cells < 1000


def test_a_model_equals_itself_with_no_tolerance():
    model = random_model(np.random.default_rng(0), [3, 8, 2], "Tanh")
    assert verify_equivalence(model, model, tolerance=0, inputs=BOX).evidence == "proof"
    assert verify_equivalence(model, model, property="label", inputs=BOX).evidence == "proof"


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "classes", [((1, 2), (0, 1)), ((1, 2), (1, 2)), ((-1, 1), (-1, 1)), (("yes", "no"),) * 2]
)
def test_labels_are_compared_by_value_where_a_model_has_no_rule(classes):
    rows = np.random.default_rng(0).random((200, 2)).astype(np.float32)
    models = [
        to_onnx(kind.fit(rows, np.array(own)[1 * (rows[:, 0] > rows[:, 1] ** 2)]), rows[:1])
        for kind, own in zip((LogisticRegression(), SVC()), classes, strict=True)
    ]
    truth = np.not_equal(*(small.labels(model, rows) for model in models)).mean()
    for first, second in (models, models[::-1]):
        result = verify_equivalence(
            first, second, property="label", inputs=Data(rows), eps=0.5, certificate=True
        )
        assert result.probability.lower == result.probability.upper == truth
        assert check(result.certificate, first, other=second).outcome == "confirmed"


def test_an_index_is_not_compared_with_a_table_of_other_classes():
    def model(table):
        nodes = f"i = ArgMax <axis = 1> (s) t = Constant <value = int64[2] {{{table}}}> () y = Gather(t, i)"
        body = nodes if table else "y = ArgMax <axis = 1> (s)"
        return onnx.parser.parse_model(
            f'<ir_version: 8, opset_import: ["": 13]> g (float[1, 2] x) => (int64[1, 1] y) {{s = Neg(x) {body}}}'
        )

    assert verify_equivalence(model(""), model("0, 1"), property="label", inputs=BOX).verdict == "holds"
    with pytest.raises(InputError, match="cannot be compared"):
        verify_equivalence(model(""), model("1, 0"), property="label", inputs=BOX)


def test_each_file_is_replayed_as_it_runs():
    """The second model adds and subtracts 4096, which changes nothing but what float32 keeps."""
    one = ([[1.0]], [0.0])
    model, other = chain(one), chain(([[1.0]], [4096.0]), "Relu", ([[1.0]], [-4096.0]))
    ask = partial(verify_equivalence, model, other, tolerance=1e-5, inputs=BOX)
    assert ask(arithmetic="real").verdict == "holds"
    assert (ask().verdict, ask().function) == ("violated", "file")


@pytest.mark.slow
def test_trees_that_read_their_inputs_directly_are_compared_at_their_thresholds_too():
    rng = np.random.default_rng(0)
    model = small.trees(rng, rng.random((300, 2)), classifies=False)
    other = onnx.ModelProto.FromString(model.SerializeToString())
    attributes = {each.name: each for each in other.graph.node[0].attribute}
    attributes["target_weights"].floats[0] += 1e-3
    assert verify_equivalence(model, other, tolerance=2e-3, inputs=BOX).evidence == "proof"
    attributes["nodes_values"].floats[0] += 1e-6
    assert verify_equivalence(model, other, tolerance=2e-3, inputs=BOX).verdict == "violated"


@pytest.mark.parametrize(
    ("other", "options", "cause"),
    [
        ([3, 4, 2], {"tolerance": 1}, "takes 2 inputs and .* takes 3"),
        ([2, 4, 3], {"tolerance": 1}, "has 2 outputs and .* has 3"),
        ([2, 4, 3], {"property": "label"}, "has 2 labels from 0 and .* has 3 labels"),
        ([2, 4, 2], {}, "no tolerance"),
        ([2, 4, 2], {"tolerance": 1, "property": "label"}, "no effect on labels"),
        ([2, 4, 2], {"tolerance": 1, "delta": 0.1}, "surroundings of rows"),
        ([2, 4, 2], {"tolerance": 1, "fixed": [0]}, "no effect without --delta"),
        ([2, 4, 2], {"tolerance": 1, "width": 0.1}, "give an eps"),
        ([2, 4, 2], {"tolerance": 1, "arithmetic": "deployed"}, "cannot be asked with"),
    ],
)
def test_a_question_that_makes_no_sense_is_refused(other, options, cause):
    rng = np.random.default_rng(0)
    with pytest.raises(InputError, match=cause):
        verify_equivalence(random_model(rng, [2, 4, 2]), random_model(rng, other), inputs=BOX, **options)


@pytest.mark.slow
@pytest.mark.parametrize("copy", ["cnn_int8.onnx", "cnn_fp16.onnx"])
def test_the_rate_of_a_quantized_copy_is_a_direct_count(shared, copy):
    import onnxruntime

    paths = [shared / "data/exports" / name for name in ("cnn.onnx", copy)]
    images = (
        np.random.default_rng(0).random((300, 1, 28, 28)) ** 8
    )  # unlike digits, these lie near boundaries
    found = []
    for path in paths:
        session = onnxruntime.InferenceSession(path)
        (port,) = session.get_inputs()
        kind = np.float16 if "16" in port.type else np.float32
        found.append(
            [session.run(None, {port.name: image[None].astype(kind)})[0].argmax() for image in images]
        )
    counted = verify_equivalence(*paths, property="label", inputs=Data(images), eps=0.99).probability
    assert counted.lower == counted.upper == np.not_equal(*found).mean()
