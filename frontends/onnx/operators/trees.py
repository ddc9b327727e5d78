"""The tree ensembles of ai.onnx.ml, to which scikit-learn, XGBoost and LightGBM are exported."""

from collections import Counter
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
_LAST_MEMBER = (
    30  # for a set with other members, onnxruntime first cuts off the fraction of the tested number
)
_OF_VOTES = "treeids", "nodeids", "ids", "weights"
_TRANSFORMS = "NONE", "LOGISTIC", "SOFTMAX"
_AGGREGATES = "AVERAGE", "SUM"  # in the order in which TreeEnsemble numbers them
_MEMBER = _LEAF  # TreeEnsemble lists its leaves apart, and gives their number to a test of membership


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
    require("aggregate_function", aggregate_function, *_AGGREGATES)
    total = _sums(x, options, "target", np.asarray(options["target_ids"]), n_targets)
    if aggregate_function == "AVERAGE":
        total = divide(total, len(set(options["nodes_treeids"])))
    base = _base(options, n_targets)
    # Unlike the standard, onnxruntime gives 0 for a target without a vote.
    if base.any() and not _always_voted(options, "target").issuperset(np.flatnonzero(base).tolist()):
        raise UnsupportedError("a base value for a target that may get no vote")
    return shift(total, base)


@operator("ai.onnx.ml.TreeEnsembleClassifier", takes_integers=True)
def tree_classifier(x: Variable, *, post_transform: str = "NONE", **options: Any) -> list[Variable | None]:
    require("post_transform", post_transform, *_TRANSFORMS)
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


@operator("ai.onnx.ml.TreeEnsemble", since=5)
def tree_ensemble(
    x: Variable, *, n_targets: int = 1, aggregate_function: int = 1, post_transform: int = 0, **options: Any
) -> Variable:
    """This operator replaces the other two, and is read as a regressor."""
    require("aggregate_function", aggregate_function, *range(len(_AGGREGATES)))
    require("post_transform", post_transform, 0)  # onnxruntime swaps the standard's Softmax and sigmoid
    aggregate = _AGGREGATES[aggregate_function]
    return tree_regressor(x, n_targets=n_targets, aggregate_function=aggregate, **_as_regressor(options))


def _as_regressor(given: Mapping[str, Any]) -> dict[str, Any]:
    """Return a TreeEnsemble's trees as a regressor's attributes. A test of membership becomes a chain of equalities."""
    members = _numbers(given, "membership_values")
    if ((members < 0) | (members > _LAST_MEMBER)).any():
        raise UnsupportedError(f"a set with a member outside 0 to {_LAST_MEMBER}")
    sets = (part[~np.isnan(part)].tolist() for part in np.split(members, np.flatnonzero(np.isnan(members))))
    modes, splits = given["nodes_modes"].tolist(), given["nodes_splits"].tolist()
    limits = [next(sets, []) if mode == _MEMBER else [t] for mode, t in zip(modes, splits, strict=True)]
    nodes, votes = [], []
    for tree, root in enumerate(given["tree_roots"]):
        # A node is (whether it is a leaf, its place among the leaves or the tests, its place in a chain).
        queue = [(False, root, 0)]
        numbers = {queue[0]: 0}
        for number, (is_leaf, at, link) in enumerate(queue):
            if is_leaf:
                nodes.append((tree, number, b"LEAF", 0, 0.0, 0, 0))
                votes.append((tree, number, given["leaf_targetids"][at], given["leaf_weights"][at]))
                continue
            yes, no = (
                (bool(given[f"nodes_{way}leafs"][at]), given[f"nodes_{way}nodeids"][at], 0)
                for way in ("true", "false")
            )
            no = (False, at, link + 1) if link + 1 < len(limits[at]) else no
            for child in (yes, no):
                if numbers.setdefault(child, len(queue)) == len(queue):
                    queue.append(child)
            mode = _MODES[_EQ if modes[at] == _MEMBER else modes[at]].encode()
            test = mode, given["nodes_featureids"][at], limits[at][link]
            nodes.append((tree, number, *test, numbers[yes], numbers[no]))
        check_table(len(nodes))
    of_nodes = "treeids", "nodeids", "modes", "featureids", "values", "truenodeids", "falsenodeids"
    names = [f"nodes_{name}" for name in of_nodes] + [f"target_{name}" for name in _OF_VOTES]
    return dict(zip(names, [*zip(*nodes, strict=True), *zip(*votes, strict=True)], strict=True))


def class_labels(options: Mapping[str, Any]) -> list[Any]:
    texts = [text.decode(errors="replace") for text in options.get("classlabels_strings", ())]
    return texts or list(options.get("classlabels_int64s", ()))


def label_is_argmax(options: Mapping[str, Any]) -> bool:
    """Whether onnxruntime gives a TreeEnsembleClassifier the label of its highest score, in a form that is known.

    With two classes it compares one score with 1/2 if no weight is negative, and else with 0, before any transform.
    """
    transform, classes = options.get("post_transform", "NONE"), len(class_labels(options))
    if classes != 2:  # a class for which no leaf votes takes no part in the choice
        is_complete = (
            len(_numbers(options, "base_values")) == classes
            or _numbers(options, "class_weights").min(initial=1) > 0
            or len(_always_voted(options, "class")) == classes
        )
        return classes > 2 and transform in _TRANSFORMS and is_complete
    has_one_score = set(options.get("class_ids", ())) == {0} and len(_numbers(options, "base_values")) < 2
    allowed = ("NONE",) if _numbers(options, "class_weights").min(initial=0) >= 0 else ("NONE", "LOGISTIC")
    return has_one_score and transform in allowed


def _always_voted(options: Mapping[str, Any], prefix: str) -> set[int]:
    """Return the targets for which some tree votes in every leaf."""
    votes = np.unique([options[f"{prefix}_{name}"] for name in ("ids", "treeids", "nodeids")], axis=1)
    is_leaf = np.equal(options["nodes_modes"], b"LEAF")
    leaves = Counter(np.asarray(options["nodes_treeids"])[is_leaf].tolist())
    pairs = Counter(map(tuple, votes[:2].T.tolist()))
    return {target for (target, tree), count in pairs.items() if count == leaves[tree]}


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
    if np.count_nonzero(np.diff(trees)) >= len(ids):
        raise UnsupportedError("the nodes of a tree are not listed together")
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
    if not np.isin(np.flatnonzero(~inner), leaves).all():
        raise UnsupportedError("a leaf without a vote")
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
