"""Shortens a graph by composing adjacent affine steps, wherever that needs no rounding of a weight."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from frontends.ir import (
    INPUT,
    Affine,
    Array,
    Builder,
    Convolution,
    Dense,
    Diagonal,
    Gather,
    Graph,
    Linear,
    Step,
)
from frontends.onnx.exact import exact_product, exact_sum


def fuse(graph: Graph, kept: Collection[str] = ()) -> Graph:
    """Return an equivalent graph in which consecutive affine steps are merged. Steps named in `kept` stay separate."""
    readers = Counter(source for step in graph.steps for source in step.sources)
    builder = Builder(graph.input_shape)
    for step in graph.steps:
        for position in reversed(range(len(step.sources))):
            source = step.sources[position]
            if source != INPUT and readers[source] == 1 and graph.steps[source - 1].name not in kept:
                step = _absorb(step, position, builder) or step
        builder.steps.append(step)
    return builder.graph(len(graph.steps))


def _absorb(step: Step, position: int, builder: Builder) -> Step | None:
    earlier = builder.steps[step.sources[position] - 1]
    outer, inner = step.node, earlier.node
    if not (isinstance(outer, Affine) and isinstance(inner, Affine)):
        return None
    operator, merged = outer.operators[position], []
    for first, source in zip(inner.operators, earlier.sources, strict=True):
        if (composed := _compose(operator, first, builder.size(source))) is None:
            return None
        merged.append(composed)
    offset = _exact_image(operator, inner.bias)
    bias = None if offset is None else exact_sum(outer.bias, offset)
    if bias is None:
        return None
    operators = (*outer.operators[:position], *merged, *outer.operators[position + 1 :])
    sources = (*step.sources[:position], *earlier.sources, *step.sources[position + 1 :])
    return Step(Affine(operators, bias), sources, step.shape, step.name or earlier.name)


def _exact_image(operator: Linear, vector: Array) -> Array | None:
    if not vector.any():
        return np.zeros(operator.size)
    if isinstance(operator, Diagonal):
        return exact_product(operator.weights, vector)
    if isinstance(operator, Gather) and operator.fan_in == 1:
        return exact_product(operator.weights[:, 0], vector[operator.indices[:, 0]])
    return None


def _compose(second: Linear, first: Linear, inputs: int) -> Linear | None:
    """Return one operator that applies `first` and then `second`, or None if it would need rounding or be large."""
    match second, first:
        case Diagonal(factors), _:
            return _scale_outputs(first, factors)
        case Gather(factors, picks), Dense(matrix, blocks=1) if (
            second.fan_in == 1 and second.size <= first.size
        ):
            return _scale_outputs(Dense(matrix[picks[:, 0]]), factors[:, 0])
        case Gather(factors, picks), Diagonal(weights):
            product = exact_product(factors, weights[picks])
            return None if product is None else Gather(product, picks)
        case Dense(matrix, blocks=1), Gather(factors, picks) if _is_shuffle(factors, picks, inputs):
            columns = np.zeros((len(matrix), inputs))
            columns[:, picks[:, 0]] = matrix
            return Dense(columns)
    return None


def _is_shuffle(factors: Array, picks: Array, inputs: int) -> bool:
    """Whether a Gather copies at least half of its inputs, and none of them twice."""
    copies = picks.shape[1] == 1 and bool(np.all(factors == 1))
    return copies and inputs <= 2 * len(picks) and int(np.bincount(picks[:, 0]).max()) == 1


def _scale_outputs(operator: Linear, factors: Array) -> Linear | None:
    if np.all(factors == 1):
        return operator
    # Outputs that share weights (the blocks of a matrix, the positions of a filter) must have the same factor.
    rows = len(operator.weights)
    table = factors.reshape(rows, -1).T if isinstance(operator, Convolution) else factors.reshape(-1, rows)
    if np.any(table != table[0]):
        return None
    weights = exact_product(operator.weights, table[0].reshape(-1, *[1] * (operator.weights.ndim - 1)))
    return None if weights is None else replace(operator, weights=weights)
