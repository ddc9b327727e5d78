"""The tree ensembles of ai.onnx.ml, to which scikit-learn, XGBoost and LightGBM are exported."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from frontends.ir import Array, Forest, Gather
from frontends.onnx.algebra import divide, multiply, shift
from frontends.onnx.limits import UnsupportedError, check_table
from frontends.onnx.operators.activations import sigmoid
from frontends.onnx.operators.softmax import softmax
from frontends.onnx.operators.table import operator, require
from frontends.onnx.tensors import Variable, finite

_MODES = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ", "LEAF")
_LEQ, _LT, _GTE, _GT, _EQ, _NEQ, _LEAF = range(len(_MODES))


@operator("ai.onnx.ml.TreeEnsembleRegressor", takes_integers=True)
def tree_regressor(
    x: Variable,
    *,
    n_targets: int = 1,
    aggregate_function: str = "SUM",
    post_transform: str = "NONE",
    **options: Any,
) -> Variable:
    require("post_transform", post_transform, "NONE")
    require("aggregate_function", aggregate_function, "SUM", "AVERAGE")
    total = _sums(x, options, "target", np.asarray(options["target_ids"]), n_targets)
    if aggregate_function == "AVERAGE":
        total = divide(total, len(set(options["nodes_treeids"])))
    return shift(total, _base(options, n_targets))


@operator("ai.onnx.ml.TreeEnsembleClassifier", takes_integers=True)
def tree_classifier(x: Variable, *, post_transform: str = "NONE", **options: Any) -> list[Variable | None]:
    require("post_transform", post_transform, "NONE", "LOGISTIC", "SOFTMAX")
    if not label_is_argmax(options | {"post_transform": post_transform}):
        raise UnsupportedError("two classes, in a form that the standard leaves open")
    classes, ids = len(class_labels(options)), np.asarray(options["class_ids"])
    if classes > 2:
        scores = shift(_sums(x, options, "class", ids, classes), _base(options, classes))
    else:  # one score stands for both classes: as a probability if no weight is negative, and else as a margin
        score = shift(_sums(x, options, "class", ids, 1), _base(options, 1))
        scores = shift(multiply(score, [-1, 1]), [_numbers(options, "class_weights").min() >= 0, 0])
    transform = {"LOGISTIC": sigmoid, "SOFTMAX": softmax}.get(post_transform)
    return [None, scores if transform is None else transform(scores)]


def class_labels(options: Mapping[str, Any]) -> list[Any]:
    texts = [text.decode(errors="replace") for text in options.get("classlabels_strings", ())]
    return texts or list(options.get("classlabels_int64s", ()))


def label_is_argmax(options: Mapping[str, Any]) -> bool:
    """Whether onnxruntime gives a TreeEnsembleClassifier the label of its highest score, in a form that is known.

    With two classes it compares one score with 1/2 if no weight is negative, and else with 0, before any transform.
    """
    transform, classes = options.get("post_transform", "NONE"), len(class_labels(options))
    if classes != 2:  # a class for which no leaf votes takes no part in the choice
        is_complete = len(_numbers(options, "base_values")) == classes or _all_vote(options, classes)
        return classes > 2 and transform in ("NONE", "LOGISTIC", "SOFTMAX") and is_complete
    has_one_score = set(options.get("class_ids", ())) == {0} and len(_numbers(options, "base_values")) < 2
    allowed = ("NONE",) if _numbers(options, "class_weights").min(initial=0) >= 0 else ("NONE", "LOGISTIC")
    return has_one_score and transform in allowed


def _all_vote(options: Mapping[str, Any], classes: int) -> bool:
    """Whether every class gets a vote from every leaf of some tree, or else no vote is negative."""
    votes = np.unique([options["class_ids"], options["class_treeids"], options["class_nodeids"]], axis=1)
    is_leaf = np.equal(options["nodes_modes"], b"LEAF")
    leaves = np.bincount(np.asarray(options["nodes_treeids"])[is_leaf])
    (ids, trees), counts = np.unique(votes[:2], axis=1, return_counts=True)
    return len(set(ids[counts == leaves[trees]])) == classes or _numbers(options, "class_weights").min() > 0


def _numbers(options: Mapping[str, Any], name: str) -> Array:
    return np.asarray(options.get(f"{name}_as_tensor", options.get(name, ())), np.float64).ravel()


def _base(options: Mapping[str, Any], count: int) -> Array:
    base = _numbers(options, "base_values")
    require("the number of base_values", len(base), 0, count)
    return base if len(base) else np.zeros(count)


def _sums(x: Variable, options: Mapping[str, Any], prefix: str, targets: Array, count: int) -> Variable:
    """Return the sum of the trees' votes for each of `count` targets."""
    if x.size != x.shape[-1]:
        raise UnsupportedError("several rows in one example")
    trees, nodes = np.asarray(options["nodes_treeids"]), np.asarray(options["nodes_nodeids"])
    # onnxruntime takes the first node that is listed for a tree as its root.
    ids, roots, owners = np.unique(trees, return_index=True, return_inverse=True)
    order = np.concatenate([roots, np.delete(np.arange(len(trees)), roots)])
    numbers = {key: n for n, key in enumerate(zip(trees[order].tolist(), nodes[order].tolist(), strict=True))}

    def numbered(of_trees: Sequence[int], of_nodes: Sequence[int]) -> Array:
        return np.array([numbers[key] for key in zip(of_trees, of_nodes, strict=True)], int)

    modes = np.array([_MODES.index(mode.decode()) for mode in options["nodes_modes"]])[order]
    inner, children = modes != _LEAF, np.arange(len(order)).repeat(2).reshape(-1, 2)
    for side, name in enumerate(("nodes_truenodeids", "nodes_falsenodeids")):
        children[inner, side] = numbered(
            *(np.asarray(a)[order][inner].tolist() for a in (trees, options[name]))
        )
    # Each tree gets a column for each target that it votes for. In boosting that is one target.
    leaves = numbered(options[f"{prefix}_treeids"], options[f"{prefix}_nodeids"])
    (voters, voted), pairs = np.unique([owners[order][leaves], targets], axis=1, return_inverse=True)
    columns = np.arange(len(voters)) - np.searchsorted(voters, voters)
    check_table(len(order) * (columns.max() + 1))
    values = np.zeros((len(order), columns.max() + 1))
    if np.unique([leaves, targets], axis=1).shape[1] < len(leaves):
        raise UnsupportedError("two votes of a leaf for one target")
    values[leaves, columns[pairs.ravel()]] = finite(_numbers(options, f"{prefix}_weights"))
    features = np.where(inner, np.asarray(options["nodes_featureids"])[order], 0)
    thresholds = np.where(inner, _numbers(options, "nodes_values")[order], 0.0)
    if np.isnan(thresholds).any() or not 0 <= features.min() <= features.max() < x.size:
        raise UnsupportedError("a test that cannot be made")
    forest = _forest(len(ids), features, thresholds, modes, children, values)
    terms = [(voters * forest.width + columns)[voted == target] for target in range(count)]
    table = [np.pad(each, (0, max(map(len, terms)) - len(each)), constant_values=-1) for each in terms]
    return x.flat.then(forest, (forest.size,)).through(Gather.of(np.array(table)), (1, count))


def _forest(
    trees: int, features: Array, thresholds: Array, modes: Array, children: Array, values: Array
) -> Forest:
    """Write every test as x < t or x <= t. A test for equality becomes one of each."""
    children = np.where(np.isin(modes, (_GTE, _GT, _NEQ))[:, None], children[:, ::-1], children)
    equal = np.flatnonzero(np.isin(modes, (_EQ, _NEQ)))
    rows = np.concatenate([np.arange(len(modes)), equal])
    strict = np.append(np.isin(modes, (_LT, _GTE, _EQ, _NEQ)), np.zeros(len(equal), bool))
    children = children[rows]
    children[equal] = np.column_stack([children[equal, 1], len(modes) + np.arange(len(equal))])
    forest = Forest(trees, features[rows], thresholds[rows], strict, children, values[rows])
    _ = forest.levels  # which refuses a cycle
    return forest
