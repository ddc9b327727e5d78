"""Restates a condition on the outputs as one on the values before a final Softmax, sigmoid or tanh.

These functions preserve order. Before them the network is often piecewise linear, and its values do not saturate.
"""

from collections.abc import Sequence
from fractions import Fraction

import gmpy2
import numpy as np

from frontends.ir import Builder, Graph, Rounding, Smooth, Softmax
from verifier.search.targets.clauses import Clause, Row

_BITS = 256


def keeps_order(graph: Graph) -> bool:
    """Whether the last node leaves every comparison of two outputs as it is, as Softmax, sigmoid and tanh do."""
    node = graph.steps[-1].node if graph.steps else None
    if isinstance(node, Softmax):
        return node.width == node.size
    return isinstance(node, Smooth) and node.function in ("sigmoid", "tanh")


def before_last(graph: Graph) -> Graph:
    return graph.up_to(graph.steps[-1].sources[0])


def before_rounded_softmax(graph: Graph) -> Graph | None:
    """Replace a final Softmax and its rounding by an error in the logits that allows the same argmax, or return None.

    Let each of n probabilities err by at most e. One that comes out largest is at least max - 2 e, where max >= 1 / n.
    So its logit is within -log(1 - 2 n e) < 4 n e of the largest, if 2 n e <= 1 / 2. Errors of 2 n e cover that.
    A LogSoftmax only shifts the logits, to results of magnitude at most 2 max |logit| + log n.
    """
    if len(graph.steps) < 3:
        return None
    last, rounded, guard = graph.steps[-3:]
    softmax, error, value = last.node, rounded.node, len(graph.steps) - 2
    if not (
        isinstance(softmax, Softmax) and isinstance(error, Rounding) and isinstance(guard.node, Rounding)
    ):
        return None
    in_turn = (rounded.sources[0], guard.sources[0]) == (value, value + 1)
    factor = 1 if softmax.log else 2 * softmax.size
    if not in_turn or softmax.width != softmax.size or factor * error.floor.max() > 1 / 2:
        return None
    builder, (logits,) = Builder(graph.input_shape, graph.steps[:-3]), last.sources
    floor = factor * error.floor + error.spill * np.log(softmax.size + 1)
    moved = builder.add(Rounding((None,), 0.0, floor, 2 * error.spill, error.limit / 4), logits, logits)
    return builder.graph(
        builder.add(guard.node, *(moved if each > value else each for each in guard.sources))
    )


def beyond_range(graph: Graph, value: Fraction) -> int:
    """Return 1 if a final sigmoid or tanh always stays below `value`, -1 if always above, and otherwise 0."""
    node = graph.steps[-1].node
    if not isinstance(node, Smooth):
        return 0
    return (value >= 1) - (value <= (0 if node.function == "sigmoid" else -1))


def inverse(graph: Graph, value: Fraction) -> tuple[Fraction, Fraction] | None:
    """Bound the input at which the graph's final sigmoid or tanh gives `value`. None if there is no such input."""
    node = graph.steps[-1].node
    if not isinstance(node, Smooth) or beyond_range(graph, value):
        return None
    share, factor = (value, 1) if node.function == "sigmoid" else ((1 + value) / 2, Fraction(1, 2))
    if 2 * share == 1:
        return Fraction(0), Fraction(0)
    odds = share / (1 - share)
    with gmpy2.context(precision=_BITS):
        logarithm = gmpy2.log(gmpy2.mpfr(gmpy2.mpq(odds)))
    near = Fraction(*map(int, logarithm.as_integer_ratio()))
    error = (1 + abs(near)) / 2 ** (_BITS - 4)
    return factor * (near - error), factor * (near + error)


def moved_back(graph: Graph, clauses: Sequence[Clause]) -> tuple[Graph, Sequence[Clause]]:
    """Drop a final Softmax, sigmoid or tanh, and restate the clauses on its input. If that fails, change neither."""
    if not keeps_order(graph):
        return graph, clauses
    moved = []
    for box, rows in clauses:
        earlier = tuple(filter(None, (_row_before(graph, row) for row in rows)))
        if len(earlier) < len(rows):
            return graph, clauses
        moved.append(Clause(box, earlier))
    return before_last(graph), moved


def _row_before(graph: Graph, row: Row) -> Row | None:
    on_outputs = [value for place, value in row.coefficients.items() if place < graph.output_size]
    if not on_outputs:
        return row
    if len(on_outputs) < len(row.coefficients):
        return None
    if len(on_outputs) == 2 and sum(on_outputs) == 0 and row.most == 0:
        return row
    if len(on_outputs) == 1 and (side := beyond_range(graph, row.most / on_outputs[0])):
        truth = Fraction(1 if side * on_outputs[0] > 0 else -1)
        return Row({}, truth, truth, strict=False)
    if len(on_outputs) > 1 or (ends := inverse(graph, row.most / on_outputs[0])) is None:
        return None
    least, most = sorted(on_outputs[0] * end for end in ends)
    return Row(row.coefficients, least, most, row.strict)
