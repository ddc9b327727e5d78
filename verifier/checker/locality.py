"""Back-substitution that treats the gaps under its upper lines as random, by the bounds of `gaps.py`."""

from collections.abc import Iterator
from functools import reduce
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from frontends.ir import (
    Affine,
    Array,
    Forest,
    Graph,
    Hinge,
    Maximum,
    Node,
    Product,
    Scale,
    Smooth,
    Softmax,
    Staircase,
    Step,
)
from verifier.checker.gaps import SURPRISES, Gaps, Sums
from verifier.checker.graphs import with_plain_relus, without_softmax
from verifier.checker.lines import Forms, Lines, dense, hinge_lines
from verifier.checker.rounding import above, gamma
from verifier.checker.substitution import Inputs, Substitution
from verifier.checker.tails import MARGIN, Likely

_MOST_NUMBERS, _AT_ONCE = 1 << 24, 96
_WIDEST = 0.5  # of the pixels. Wider fields overlap too much for their gaps to average out.
_CROWDING = 2.2  # the worst case puts about this many times its even share of the surprise on a field
_SLOPES = np.linspace(0, 1, 17)


def analyses(graph: Graph, inputs: Inputs) -> Iterator[Substitution]:
    """Yields bounds on the graph, each slower and tighter than the last. A proof may rest on any one of them."""
    yield Substitution(graph, inputs)
    if (written_out := without_softmax(graph, inputs.typical().mean(axis=0))) is not graph:
        yield Substitution(written_out, inputs)
    if isinstance(inputs, Likely) and inputs.variances is not None:
        graph = with_plain_relus(graph)
        if fields := _fields(graph):
            yield _Local(graph, inputs, fields)


def _pixels(graph: Graph) -> Array:
    """Returns a number for each input, which the channels of one pixel share."""
    count = prod(graph.input_shape[2:]) if len(graph.input_shape) > 3 else graph.input_size
    return np.arange(graph.input_size) % count


def _fields(graph: Graph) -> dict[Node, tuple[Array, Array]]:
    """For each ReLU or max layer whose neurons read few pixels, returns the distinct *fields*, and each neuron's."""
    pixels = _pixels(graph)
    if (pixels.max() + 1) * graph.width > _MOST_NUMBERS:
        return {}

    def affine(node: Affine, *sources: Array) -> Array:
        reached = (op.absolute(1.0 * each) > 0 for op, each in zip(node.operators, sources, strict=True))
        return reduce(np.logical_or, reached)

    def product(node: Product, left: Array, right: Array) -> Array:
        return node(1.0 * left, np.ones(right.shape)) + node(np.ones(left.shape), 1.0 * right) > 0

    rules: dict[type, Any] = dict.fromkeys((Scale, Hinge, Smooth, Staircase), lambda _, source: source)
    rules |= {Product: product, Forest: lambda node, source: node.spread(source) > 0}
    rules |= {Affine: affine, Maximum: Maximum.__call__, Softmax: lambda _, source: np.ones_like(source)}
    _, *values = graph.values(pixels == np.unique(pixels)[:, None], rules)
    found = {}
    for step, reads in zip(graph.steps, values, strict=True):
        is_relu = isinstance(step.node, Hinge) and step.node.is_relu
        if (is_relu or isinstance(step.node, Maximum)) and reads.mean() < _WIDEST:
            _, first, own = np.unique(np.packbits(reads.T, axis=1), True, True, axis=0)
            found[step.node] = 1.0 * reads.T[first], own
    return found


class _Local(Substitution):
    _inputs: Likely

    def __init__(self, graph: Graph, inputs: Likely, fields: dict[Node, tuple[Array, Array]]) -> None:
        self._fields, self._tables = fields, dict[Node, Forms]()
        self._variances = sparse.csr_array((inputs.variances, (np.arange(graph.input_size), _pixels(graph))))
        super().__init__(graph, inputs)

    def _activation(self, step: Step, share: float) -> Lines:
        node, (value,) = step.node, step.sources
        if not (isinstance(node, Hinge) and node.is_relu):
            return super()._activation(step, share)
        self.ranges[value] = lower, upper = self.ranges[value][0].copy(), self.ranges[value][1].copy()
        neurons = np.flatnonzero((lower < 0) & (upper > 0))
        if not len(neurons):
            return hinge_lines(node, lower, upper)
        own, share = sparse.eye_array(node.size, format="csr")[neurons], share / 2 / len(neurons)
        sides = [self._gaps(sign * own, value, share, node, neurons) for sign in (1, -1)]
        heights, loads = np.stack(sides, axis=-1)
        heights[-1] = np.fmin(heights[-1], np.column_stack([upper, -lower])[neurons])
        upper[neurons], lower[neurons] = heights[-1, :, 0], -heights[-1, :, 1]
        lines, is_bent = hinge_lines(node, lower, upper), (heights[-1] > 0).all(axis=1)
        neurons, heights, loads = neurons[is_bent], heights[:, is_bent], loads[:, is_bent]
        draws = self._typical[value][:, neurons]
        means, slopes = draws.mean(axis=0), lines.high_slope[neurons]
        # relu(z) >= s z for any s from 0 to 1. This s is high where z is usually positive.
        lines.low_slope[neurons] = np.nan_to_num(0.5 + 1.25 * means / draws.std(axis=0)).clip(0, 1)
        lines.low[neurons] = 0

        def under(slopes: Array) -> Gaps:
            """relu(z) - s z is the larger of (1 - s) z and s (-z)."""
            factors = np.column_stack([1 - slopes, slopes])
            return Gaps(heights * factors, loads * factors).largest()

        if node in self._fields:
            options, planned = np.vstack([slopes, _SLOPES[:, None] + 0 * slopes]), self._planned(node, share)
            best = np.argmin([under(each).at(planned) + each * means for each in options], axis=0)
            gaps = under(slopes := options[best, np.arange(len(neurons))])
            lines.high_slope[neurons], lines.high[neurons] = slopes, above(gaps.heights[-1])
            self._note(node, neurons, gaps)
        return lines

    def _offsets(self, node: Maximum, leads: Forms, value: int, share: float) -> Array:
        windows = np.arange(node.size).repeat(node.groups.shape[1])
        lines = self._gaps(leads, value, share, node, windows)
        gaps = Gaps(*(each.reshape(-1, *node.groups.shape) for each in lines))
        if node in self._fields:
            self._note(node, np.arange(node.size), gaps.largest())
        return np.asarray(gaps.heights[-1].max(axis=1))

    def _expected(self, node: Maximum, leads: Forms, value: int, share: float) -> Array:
        gaps = self._gaps(leads, value, share, node, np.zeros(leads.shape[0], int))
        return gaps.at(1 + self._planned(node, share))

    def _most(self, forms: Forms, value: int, share: float) -> Array:
        return np.asarray(self._gaps(forms, value, share, None, np.zeros(forms.shape[0], int)).heights[-1])

    def _planned(self, node: Node, share: float) -> float:
        """Guesses the surprise at which later bounds will use a neuron's lines."""
        covered = self._fields[node][0].mean() if node in self._fields else 1.0
        return self._inputs.level(share) * min(1.0, _CROWDING * covered)

    def _note(self, node: Node, neurons: Array, gaps: Gaps) -> None:
        """Keeps the lines of these neurons' gaps, less their plain bounds, in columns for each line and field."""
        (fields, own), heights = self._fields[node], gaps.heights[:-1] - gaps.heights[-1] * (1 - MARGIN)
        entries = np.where(heights < 0, [heights, gaps.loads[:-1]], 0.0).reshape(-1, len(neurons))
        columns = own[neurons] + len(fields) * np.arange(len(entries))[:, None]
        places, shape = (
            (np.tile(neurons, len(entries)), columns.ravel()),
            (node.size, len(entries) * len(fields)),
        )
        self._tables[node] = sparse.csr_array((entries.ravel(), places), shape)

    def _gaps(self, forms: Forms, value: int, share: float, node: Node | None, neurons: Array) -> Gaps:
        """Returns lines for forms that belong to these neurons of `node`. Each plain bound may fail with `share`."""
        level, is_local = self._inputs.level(share), node in self._fields
        # Forms with one field share most of their terms.
        order = np.argsort(self._fields[node][1][neurons] if node in self._fields else neurons, kind="stable")
        found = np.zeros((2, 1 + len(SURPRISES) * is_local, len(order)))
        for some in np.array_split(order, -(-len(order) // _AT_ONCE)):
            linear, constant, weights = self.substituted({value: forms[some]})
            sums, plain = self._sums(linear, constant, weights), self.total(linear, constant, share)
            surprises = np.append(SURPRISES, level) if is_local else np.array([level])
            heights, loads = sums.lines(surprises, 3 if is_local else 12)
            tail = heights[-1] + loads[-1] * level
            heights[-1], loads[-1] = np.fmin(plain, tail + MARGIN * (np.abs(tail) + loads[-1] * level)), 0
            found[:, :, some] = np.where(
                np.isfinite(heights + loads), [heights, loads], [heights[-1:], loads[-1:]]
            )
        return Gaps(*found)

    def _sums(self, linear: Forms, constant: Array, weights: dict[Node, Forms]) -> Sums:
        count, variances = len(constant), dense((linear * linear) @ self._variances)
        terms, fields = [np.zeros((count, 2 * len(SURPRISES), 0))], [np.zeros((0, variances.shape[1]))]
        for node in (node for node in self._tables if node in weights):
            rising = (weights[node] + abs(weights[node])) / 2  # these weights take the upper lines
            by_field = dense(rising @ self._tables[node]).reshape(count, 2 * len(SURPRISES), -1)
            terms.append(by_field[:, :, (is_used := by_field.any(axis=(0, 1)))])
            fields.append(self._fields[node][0][is_used])
        is_first = np.arange(variances.shape[1]) == 0  # kept, so that no array is empty
        is_read = (covers := np.vstack(fields)).any(axis=0) | variances.any(axis=0) | is_first
        gaps = Gaps(*np.split(np.concatenate(terms, axis=2).swapaxes(0, 1), 2))
        mean = self._inputs.mean(linear)
        constant = constant + mean + gamma(0) * (np.abs(constant) + np.abs(mean))
        return Sums(constant, above(variances[:, is_read], linear.shape[1]), gaps, covers[:, is_read])
