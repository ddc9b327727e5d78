"""Finds the output that holds a model's own label or action, and the rule (such as argmax) that computes it.

The rule is read from the graph's structure. Trial inputs could not establish it, since two rules can agree on any
sample and still differ near a decision boundary.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from hashlib import sha256
from math import isfinite
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto, numpy_helper

from frontends.errors import InputError
from frontends.ir import Array
from frontends.onnx import graphs
from frontends.onnx.operators.trees import class_labels, label_is_argmax

_KEEPS_ORDER = {"Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"}
_LOOK_UPS = {"Gather", "ai.onnx.ml.ArrayFeatureExtractor"}
_COMPARISONS = {"Greater": "Less", "GreaterOrEqual": "LessOrEqual"}
_COMPARISONS |= {second: first for first, second in _COMPARISONS.items()}
"""Maps each comparison to its mirror image: a > b is b < a."""
_DISCRETE = {"ArgMax", "ArgMin", "Ceil", "Equal", "Floor", "Round", "Sign", "ai.onnx.ml.Binarizer"}
_CHOICES = {"ArgMax", "ArgMin", "Hardmax"}
_LAYERS = {"Conv", "ConvInteger", "ConvTranspose", "Einsum", "Gemm", "MatMul", "MatMulInteger"}
_MOST_DIGITS = 100


@dataclass(frozen=True)
class LabelOutput:
    name: str
    scores: str | None = None
    """The name of the tensor from which `rule` computes the label."""
    rule: str | None = None
    classes: tuple[Any, ...] | None = None
    """The value that the output takes for each class number. None if it holds the class numbers themselves."""
    watched: tuple[str, ...] = ()
    """The float outputs that must be finite for an example to count as having a label."""

    def numbers(self, tensors: Mapping[str, Array]) -> Array:
        """Return each example's label as a float, or NaN where a float output in `self.watched` is not finite."""
        values = tensors[self.name][:, 0]
        places = {value: place for place, value in reversed(list(enumerate(self.classes or ())))}
        distinct, kinds = np.unique(values, return_inverse=True)
        numbers = [places[v] if v in places else _number(v, spelt=not places) for v in distinct.tolist()]
        labels = np.array(numbers, np.float64)[kinds]
        for name in self.watched:
            labels[~np.isfinite(tensors[name]).all(axis=1)] = np.nan
        return labels


def _number(value: float | str, *, spelt: bool) -> float:
    """Encode a class label as a number: integers as they are, others by a hash. If `spelt`, "7" becomes 7."""
    if spelt and isinstance(value, str) and re.fullmatch("0|-?[1-9][0-9]{0,14}", value):
        return int(value)
    if not isinstance(value, str) and not isfinite(value):
        return np.nan
    if not isinstance(value, str) and value == int(value) and abs(value) < 2**52:
        return value
    return 2**52 + int.from_bytes(sha256(repr(value).encode()).digest()[:6])


def label_outputs(graph: GraphProto) -> list[str]:
    """Return the names of the outputs that hold a label or an action: a discrete value that depends on the input."""
    makers, varying, found = graphs.producers(graph), graphs.dependents(graph), []
    for value in graph.output:
        if value.name in makers and value.name in varying and not _is_collection(value):
            is_float = value.type.tensor_type.elem_type in (0, *graphs.FLOATS)
            if not is_float or any(map(_is_discrete, _way_back(value.name, makers))):
                found.append(value.name)
    # An output that is only computed from a discrete value is a last resort, since quantized scores are such too.
    stepwise = set() if found else _stepwise(graph, varying)
    return list(dict.fromkeys(found or (value.name for value in graph.output if value.name in stepwise)))


def _stepwise(graph: GraphProto, varying: set[str]) -> set[str]:
    """Return the tensors that are piecewise constant in the input, due to an argmax or to rounding.

    Rounding counts only after the last layer of weights, so the scores of a quantized hidden layer are left out.
    """
    chosen: set[str] = set()
    rounded: set[str] = set()
    for node in graph.node:
        sources = varying.intersection(graphs.reads(node))
        if not sources or node.op_type in ("Shape", "Size"):
            continue
        if node.op_type in _CHOICES or sources <= chosen:
            chosen.update(node.output)
        elif node.op_type == "TopK":
            chosen.update(node.output[1:])
        elif _is_discrete(node) or (sources <= chosen | rounded and node.op_type not in _LAYERS):
            rounded.update(node.output[:1] if node.op_type.endswith("Classifier") else node.output)
    return chosen | rounded


def label_output(model: ModelProto, names: Sequence[str]) -> LabelOutput:
    """Return the first of the outputs `names` with its decision rule. Raise InputError unless all share that rule."""
    found = [_traced(model, name) for name in names]
    if len(found) > 1 and (found[0].rule is None or len({(each.scores, each.rule) for each in found}) > 1):
        raise InputError(
            f"the model has several outputs that hold a decision ({', '.join(names)}); choose one with --output NAME"
        )
    return found[0]


def without_rule(model: ModelProto, label: LabelOutput, dtype: str) -> LabelOutput:
    """Mark the rule behind a label output (argmax, say) as unknown. Text labels take the graph's strings as classes."""
    classes = None
    if dtype == "object":
        attributes = (a for node in graphs.all_nodes(model.graph.node) for a in node.attribute)
        texts = [text for attribute in attributes for text in attribute.strings]
        texts += [text for _, tensor in graphs.all_tensors(model) for text in tensor.string_data]
        texts += [a.s for node in model.graph.node for a in node.attribute if a.name == "default_string"]
        texts += [b"_Unused"] * bool(texts)  # LabelEncoder's default for an unknown key
        classes = tuple(dict.fromkeys(text.decode(errors="replace") for text in texts))
    return replace(label, scores=None, rule=None, classes=classes)


def keeps_ranking(graph: GraphProto, first: str, second: str) -> bool:
    """Whether two tensors must have the same argmax and argmin, as logits and their Softmax do."""
    makers = graphs.producers(graph)

    def root(name: str) -> str:
        for _ in makers:  # a damaged graph may have a cycle
            if name not in makers or not _keeps_ranking(makers[name]):
                break
            name = makers[name].input[0]
        return name

    return root(first) == root(second)


def _keeps_ranking(node: NodeProto) -> bool:
    operator, attributes = graphs.operator_name(node), graphs.attributes(node)
    if operator == "ai.onnx.ml.Normalizer":  # the L1 and L2 norms are positive divisors, but MAX need not be
        return attributes.get("norm") in ("L1", "L2")
    is_cast = operator == "Cast" and attributes["to"] in graphs.FLOATS
    # With one label an example, a Softmax spans all of the example's scores, unless it runs along the batch axis.
    is_softmax = operator in ("Softmax", "LogSoftmax") and attributes.get("axis", -1) in (-1, 1)
    return is_cast or is_softmax or operator in (*_KEEPS_ORDER, "Sigmoid", "Tanh")


def _is_collection(value: ValueInfoProto) -> bool:
    """Whether a value is a sequence or a map, such as the output of a ZipMap, and not a tensor."""
    return value.type.WhichOneof("value") not in (None, "tensor_type")


def _is_discrete(node: NodeProto) -> bool:
    is_cast = node.op_type == "Cast" and graphs.attributes(node).get("to") not in graphs.FLOATS
    operator = graphs.operator_name(node)
    return is_cast or operator in _DISCRETE or operator in _COMPARISONS or operator.endswith("Classifier")


def _way_back(name: str, makers: Mapping[str, NodeProto]) -> list[NodeProto]:
    """Return the nodes from the label tensor `name` back to the node that computes it, past casts and look-ups."""
    way: list[NodeProto] = []
    while name in makers and len(way) <= len(makers):
        way.append(node := makers[name])
        operator = graphs.operator_name(node)
        if operator in _LOOK_UPS and len(node.input) == 2 and _is_stored(node.input[0], makers):
            name = node.input[1]
        elif operator in (*_KEEPS_ORDER, "Cast", "ai.onnx.ml.LabelEncoder") and node.input:
            name = node.input[0]
        else:
            # A classifier's second output holds its scores.
            return [*way[:-1], NodeProto()] if name in node.output[1:] and "Classifier" in operator else way
    return way


def _is_stored(name: str, makers: Mapping[str, NodeProto]) -> bool:
    return name not in makers or makers[name].op_type == "Constant"


def _traced(model: ModelProto, name: str) -> LabelOutput:
    *way, maker = _way_back(name, graphs.producers(model.graph))
    read = {source for node in (*way, maker) for source in node.input}
    stored = {key: numpy_helper.to_array(tensor) for key, tensor in graphs.all_tensors(model) if key in read}
    scores, rule, classes = _rule(maker, way[-1].input if way else [name], stored)
    for node in reversed(way):
        operator, attributes = graphs.operator_name(node), graphs.attributes(node)
        if rule is None:
            break
        if operator in _LOOK_UPS:
            table = stored.get(node.input[0], np.zeros((0, 0)))
            rule = rule if classes is None and table.ndim == 1 else None
            classes = table.tolist()
        elif operator == "Cast":
            # A cast to a narrow type or to text might merge or respell labels.
            target = graphs.type_name(attributes["to"])
            wide = target in ("int32", "int64", "float32", "float64")
            is_binary = classes is not None and set(classes) <= {0, 1} and target != "string"
            whole = classes is None or all(isinstance(each, int) and abs(each) < 2**24 for each in classes)
            rule = rule if is_binary or (wide and whole) else None
        elif operator not in _KEEPS_ORDER:
            rule = None
    if rule is None or (classes is not None and len(set(classes)) < len(classes)):
        return LabelOutput(name)
    return LabelOutput(name, scores, rule, None if classes is None else tuple(classes))


def _rule(
    node: NodeProto, used: Sequence[str], stored: Mapping[str, Array]
) -> tuple[str | None, str | None, list[Any] | None]:
    """Return how a node computes a label: (scores tensor, rule such as "argmax", classes), or Nones if unknown.

    `used` names the tensors that later nodes read, and `stored` has the graph's constants.
    """
    operator, attributes = graphs.operator_name(node), graphs.attributes(node)
    if operator in ("ArgMax", "ArgMin") and not attributes.get("select_last_index"):
        return node.input[0], operator.lower(), None
    if operator == "TopK" and node.output[1] in used and np.array_equal(stored.get(node.input[-1], 0), [1]):
        return node.input[0], "argmax" if attributes.get("largest", 1) else "argmin", None
    if operator == "ai.onnx.ml.LinearClassifier":
        texts = [text.decode(errors="replace") for text in attributes.get("classlabels_strings", ())]
        classes = texts or list(attributes.get("classlabels_ints", ()))
        in_order = attributes.get("post_transform", "NONE") in ("NONE", "LOGISTIC", "SOFTMAX")
        if in_order and len(attributes.get("intercepts", ())) == len(classes) > 1 and all(node.output[1:2]):
            return node.output[1], "argmax", classes
    if (
        operator == "ai.onnx.ml.TreeEnsembleClassifier"
        and label_is_argmax(attributes)
        and all(node.output[1:2])
    ):
        return node.output[1], "argmax", class_labels(attributes)
    if operator in _COMPARISONS:
        scores, bound = node.input
        if scores in stored:
            scores, bound, operator = bound, scores, _COMPARISONS[operator]
        if threshold := _threshold(stored.get(bound), reached=operator in ("GreaterOrEqual", "Less")):
            return scores, f"threshold:{threshold}", [0, 1] if operator.startswith("Greater") else [1, 0]
    return None, None, None


def _threshold(bound: Array | None, *, reached: bool) -> str | None:
    """Return a decimal t such that x > t is equivalent to x > bound for all floats x, or None if none is found.

    With `reached`, x > t is equivalent to x >= bound instead.
    """
    if bound is None or bound.size != 1 or bound.dtype.kind != "f" or not np.isfinite(bound).all():
        return None
    if not reached:
        digits = f"{Decimal(bound.item()):f}"
        return digits if len(digits) <= _MOST_DIGITS else None
    below = np.nextafter(bound, np.array(-np.inf, bound.dtype)).item()
    between = (f"{(below + bound.item()) / 2:.{count}g}" for count in range(1, 18))
    return next((text for text in between if below < float(text) < bound.item()), None)
