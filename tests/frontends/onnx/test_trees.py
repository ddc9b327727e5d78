"""Decision trees give what onnxruntime gives, at their thresholds and beside them."""

import numpy as np
import pytest
from onnx import helper, numpy_helper

from frontends.onnx import graphs, read_network
from tests import tabular
from tests.frontends.onnx.models import build, run_plainly, session_of

MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
ENSEMBLES = [
    *(
        "tree",
        "tree of three",
        "forest",
        "forest of three",
        "forest regressor",
        "boosting",
        "boosting of three",
    ),
    *("histogram", "adaboost", "xgboost", "xgboost of three", "xgboost regressor"),
    *("lightgbm", "lightgbm of three", "lightgbm regressor"),
]


def around(values):
    """Each value as float32, and the floats on both sides of it."""
    values = np.float32(values)
    return np.concatenate(
        [np.nextafter(values, np.float32(-np.inf)), values, np.nextafter(values, np.float32(np.inf))]
    )


GRID = (
    np.stack(np.meshgrid(*[around([-1, 0, 0.1, 1, 2, 2.5, 3, 30])] * 2), axis=-1).reshape(-1, 2).astype(float)
)


def of_node(operator, version, outputs="float y", **attributes):
    model = build("y = Identity(x)", "float[N,2] x", outputs)
    model.opset_import[1].version = version
    names = [value.name for value in model.graph.output]
    model.graph.node[0].CopyFrom(helper.make_node(operator, ["x"], names, domain="ai.onnx.ml", **attributes))
    return model


def stumps(mode="BRANCH_LEQ"):
    """Two trees, which test the first input against 0.1 and the second against 2."""
    return {
        "nodes_treeids": [0, 0, 0, 1, 1, 1],
        "nodes_nodeids": [0, 1, 2] * 2,
        "nodes_modes": [mode, "LEAF", "LEAF"] * 2,
        "nodes_featureids": [0, 0, 0, 1, 0, 0],
        "nodes_values": [0.1, 0.0, 0.0, 2.0, 0.0, 0.0],
        "nodes_truenodeids": [1, 0, 0] * 2,
        "nodes_falsenodeids": [2, 0, 0] * 2,
    }


def votes(prefix, ids, weights):
    found = {"treeids": [0, 0, 1, 1], "nodeids": [1, 2, 1, 2], "ids": ids, "weights": weights}
    return {f"{prefix}_{name}": value for name, value in found.items()}


def regressor(mode="BRANCH_LEQ", **changes):
    given = stumps(mode) | votes("target", [0, 1, 1, 0], [1.0, 2.0, 4.0, 8.0]) | {"n_targets": 2}
    return of_node("TreeEnsembleRegressor", 3, **given | changes)


def classifier(classes, ids, weights, **changes):
    given = stumps() | votes("class", ids, weights) | {"classlabels_int64s": classes}
    return of_node("TreeEnsembleClassifier", 3, "int64 l, float y", **given | changes)


def assert_agrees(model):
    network = read_network(model)
    assert network._unsupported == ()
    np.testing.assert_allclose(network(GRID), run_plainly(model, network, GRID), atol=1e-6)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE"])
def test_every_kind_of_test(mode, aggregate):
    assert_agrees(
        regressor(mode, aggregate_function=aggregate, base_values=[0.5, -3.0], target_ids=[1, 1, 0, 0])
    )
    assert_agrees(regressor(mode, aggregate_function=aggregate))


@pytest.mark.parametrize(
    ("classes", "ids", "weights", "options"),
    [
        ([7, 3], [0] * 4, [0.0, 0.25, 0.25, 0.5], {}),
        ([7, 3], [0] * 4, [0.0, 0.25, 0.25, 0.5], {"base_values": [-0.25]}),
        ([7, 3], [0] * 4, [-1.0, 0.25, 1.0, 0.0], {}),
        ([7, 3], [0] * 4, [-1.0, 0.25, 1.0, 0.0], {"post_transform": "LOGISTIC", "base_values": [-0.25]}),
        ([5, 6, 9], [0, 1, 2, 1], [1.0, 0.5, 1.0, 0.5], {}),
        (
            [5, 6, 9],
            [0, 1, 2, 1],
            [-1.0, -2.0, -1.0, 3.0],
            {"base_values": [0.0] * 3, "post_transform": "SOFTMAX"},
        ),
        (
            [5, 6, 9],
            [0, 1, 2, 1],
            [-1.0, -2.0, -1.0, 3.0],
            {"base_values": [0.5, -1.0, 0.25], "post_transform": "LOGISTIC"},
        ),
    ],
)
def test_the_label_is_that_of_the_first_highest_score_even_in_a_tie(classes, ids, weights, options):
    assert_agrees(model := classifier(classes, ids, weights, **options))
    network = read_network(model, for_decision=True)
    assert (network._decision.rule, network._decision.classes) == ("argmax", tuple(classes))
    labels = session_of(model).run(["l"], {"x": np.float32(GRID)})[0]
    assert np.take(classes, network(GRID).argmax(axis=1)).tolist() == labels.tolist()


@pytest.mark.parametrize(
    "model",
    [
        classifier([0, 1], [0] * 4, [0.0, 0.25, 0.25, 0.5], post_transform="LOGISTIC"),
        classifier([0, 1], [0, 1, 0, 1], [3.0, 1.0, 3.0, 1.0]),
        classifier([0, 1, 2], [0, 1, 2, 1], [-1.0, -2.0, -1.0, -3.0]),
    ],
    ids=["a margin that is never negative", "a score for each of two classes", "a class without a vote"],
)
def test_a_label_that_is_not_the_highest_score_is_read_from_the_file(model):
    network = read_network(model, for_decision=True)
    assert (network._decision.rule, network._graph) == (None, None)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"aggregate_function": "MAX"}, "aggregate_function = MAX"),
        ({"base_values": [0.0, 1.0]}, "a base value for a target that may get no vote"),
        ({"post_transform": "PROBIT"}, "post_transform = PROBIT"),
        ({"target_nodeids": [1, 1, 1, 2]}, "a leaf without a vote"),
        ({"target_nodeids": [1, 1, 1, 2], "target_ids": [0] * 4}, "two votes of a leaf for one target"),
    ],
)
def test_other_forms_stay_outside_the_ir(changes, reason):
    assert read_network(regressor(**changes))._unsupported == (f"TreeEnsembleRegressor ({reason})",)


def newer(mode, **changes):
    """Three trees: a set with two tests below it, a lone leaf, and another set. Two branches share a leaf."""
    tensors = {
        "nodes_modes": np.uint8([6, mode, 0, 0, 6]),
        "nodes_splits": np.float32([0, 0.1, 2, 0, 0]),
        "membership_values": np.float32([1, 3, 2.5, np.nan, 30, 0, np.nan]),
        "leaf_weights": np.float32([1, -2, 4, 0.5, 0.25, -0.75]),
    }
    given = {name: numpy_helper.from_array(array) for name, array in tensors.items()} | {
        "tree_roots": [0, 3, 4],
        "nodes_featureids": [0, 1, 1, 0, 1],
        "nodes_truenodeids": [1, 0, 2, 3, 4],
        "nodes_trueleafs": [0, 1, 1, 1, 1],
        "nodes_falsenodeids": [2, 1, 0, 3, 5],
        "nodes_falseleafs": [0, 1, 1, 1, 1],
        "leaf_targetids": [0, 1, 0, 1, 0, 1],
        "n_targets": 2,
    }
    return of_node("TreeEnsemble", 5, **given | changes)


@pytest.mark.parametrize("mode", range(len(MODES)))
def test_the_newer_operator(mode):
    assert_agrees(newer(mode, aggregate_function=mode % 2))


def test_the_newer_operator_with_one_target():
    assert_agrees(newer(0, n_targets=1, leaf_targetids=[0] * 6))


def test_a_set_that_onnxruntime_tests_on_whole_numbers_stays_outside_the_ir():
    members = numpy_helper.from_array(np.float32([1, np.nan, 40, np.nan]))
    reasons = read_network(newer(0, membership_values=members))._unsupported
    assert reasons == ("TreeEnsemble (a set with a member outside 0 to 30)",)


@pytest.mark.slow
@pytest.mark.parametrize("name", ENSEMBLES)
def test_exported_ensembles(name):
    model, frame = tabular.ensemble(name), tabular.in_codes(tabular.loans()).astype(np.float32)
    tests = {
        pair
        for node in model.graph.node
        if "nodes_values" in (given := graphs.attributes(node))
        for pair in zip(given["nodes_featureids"], given["nodes_values"], strict=True)
    }
    rows = [frame.to_numpy()]
    for feature, threshold in sorted(tests):
        for value in around([threshold]):
            rows.append(np.where(np.arange(frame.shape[1]) == feature, value, rows[0][:40]))
    rows = np.vstack(rows)
    labels, scores = tabular.run(model, type(frame)(rows))
    network = read_network(model, for_decision=True)
    assert network._unsupported == ()
    np.testing.assert_allclose(ours := network(rows), scores, atol=1e-5)
    if "regressor" not in name:
        assert network._decision.rule == "argmax"
        assert np.take(network._decision.classes, ours.argmax(axis=1)).tolist() == labels.tolist()
