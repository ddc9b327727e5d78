"""The checker's bounds on a model with many inputs: back-substitution of sparse linear forms, on one set of inputs.

A neuron of a convolution reads few inputs, so the forms that bound it stay sparse. A bound that is NaN proves nothing.
"""

from functools import cached_property
from math import prod
from typing import Any, Protocol
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from frontends.ir import (
    Affine,
    Array,
    Convolution,
    Dense,
    Diagonal,
    Gather,
    Graph,
    Hinge,
    Linear,
    Maximum,
    Node,
    Scale,
    Smooth,
    Softmax,
)
from frontends.ir.graph import EVALUATION
from frontends.ir.windows import window_places
from frontends.stopping import checkpoint
from verifier.checker import points, pools
from verifier.checker.graphs import as_affine
from verifier.checker.lines import Forms, Lines, curve_gaps, curve_lines, hinge_lines, softmax_range
from verifier.checker.outcomes import UndecidedError
from verifier.checker.points import Near
from verifier.checker.rounding import TINY, above, gamma

_MOST_OPERATIONS, _BLOCK_NUMBERS = 1 << 27, 1 << 22
_SPARSE = 1 / 8  # forms with more of their entries set are quicker as dense arrays
_HIDDEN, _OUTPUTS = 0.55, 0.43  # the shares of a set's probability. The rest is for its box.
_PROBES = 32  # windows, which show how far a bound on a lead is from its mean
_USUAL_REACH = 0.7  # deviations. The line below a maximum matters at typical inputs, and not at extreme ones.
_MATRICES: WeakKeyDictionary[Linear, Forms] = WeakKeyDictionary()


class Inputs(Protocol):
    """A set of inputs inside the box from `lower` to `upper`, or a random input that is likely to be in that box."""

    lower: Array
    upper: Array

    def typical(self) -> Array:
        """Returns a few inputs, which guide the choice of lines. No bound rests on them."""

    def most(self, forms: Forms, share: float) -> Array:
        """Bounds each form from above. For a random input, each bound may fail with this share of its probability."""


class Substitution:
    """Bounds every neuron of a graph from `with_pools` or `without_maxima`, by intervals and back-substitution."""

    def __init__(self, graph: Graph, inputs: Inputs) -> None:
        if graph.operations > _MOST_OPERATIONS:
            raise UndecidedError("The model is too large for the checker's bounds.")
        self._graph, self._inputs = graph, inputs
        fan_in = max((op.size * op.fan_in for op in graph.operators if isinstance(op, Gather)), default=0)
        self._slack = gamma(graph.width + fan_in + 8 * len(graph.steps) + 4 * len(graph.operators))
        self.ranges = [(inputs.lower, inputs.upper)]
        """The lower and upper bounds on each value of the graph."""
        self._sizes = [np.maximum(-inputs.lower, inputs.upper)]
        """For each value, a bound on the terms that replace it in back-substitution, which scale rounding errors."""
        self._lines: dict[Node, Lines] = {}
        self._pools: dict[Node, tuple[Forms, Forms, Array]] = {}
        """For each maximum, forms of its members below and above it, and what those above must add."""
        bends = [step for step in graph.steps if not isinstance(step.node, Affine | Scale)]
        share = _HIDDEN / max(len(bends), 1)
        for step in graph.steps:
            if isinstance(node := step.node, Affine | Scale):
                self._affine(as_affine(node) if isinstance(node, Scale) else node, step.sources)
            elif isinstance(node, Maximum):
                self._pool(node, step.sources[0], share)
            else:
                self._bend(
                    node, self._activation(node, step.sources[0], share), *self.ranges[step.sources[0]]
                )

    def outputs(self, *, both_ends: bool) -> tuple[Array, Array]:
        """Returns lower bounds on the outputs, and upper bounds, which are rough unless `both_ends`. Call it once."""
        every = np.arange(self._graph.output_size)
        self._narrow(len(self._graph.steps), every, every if both_ends else every[:0], _OUTPUTS)
        return self.ranges[-1]

    def _affine(self, node: Affine, sources: tuple[int, ...]) -> None:
        boxes = [_centred(*self.ranges[source]) for source in sources]
        image = points.affine(node, *boxes)
        terms = (op.absolute(np.abs(b.value) + b.error) for op, b in zip(node.operators, boxes, strict=True))
        self.ranges.append((image.lower[0], image.upper[0]))
        self._sizes.append((np.abs(node.bias) + sum(terms))[0])

    def _activation(self, node: Node, value: int, share: float) -> Lines:
        """Narrows the range of each argument on which the node's neuron may not be linear, and returns its lines."""
        lower, upper = self.ranges[value]
        is_bent = (lower < node.knot) & (upper > node.knot) if isinstance(node, Hinge) else lower < upper
        self._narrow(value, np.flatnonzero(is_bent), np.flatnonzero(is_bent), share)
        if isinstance(node, Softmax):
            low, high = softmax_range(node, *self.ranges[value])
            return Lines(np.zeros(node.size), low, np.zeros(node.size), high)
        if isinstance(node, Hinge):
            return hinge_lines(node, *self.ranges[value])
        assert isinstance(node, Smooth)
        return curve_lines(node, *self.ranges[value])

    def _bend(self, node: Node, lines: Lines, lower: Array, upper: Array) -> None:
        ends = lines.low, lines.high
        if isinstance(node, Hinge):
            heights = node(np.array([lower, node.knot.clip(lower, upper), upper]))
            margin = 0 if node.is_relu else gamma(0) * np.abs(heights) + TINY
            ends = (heights - margin).min(axis=0), (heights + margin).max(axis=0)
        elif isinstance(node, Smooth):
            ends = curve_gaps(node, np.linspace(lower, upper, 17).clip(lower, upper), np.zeros(node.size))
        self._lines[node] = lines
        self.ranges.append(ends)
        steepest = np.abs(lines.low_slope) + np.abs(lines.high_slope)
        self._sizes.append(steepest * np.maximum(-lower, upper) + np.abs(lines.low) + np.abs(lines.high))

    def _pool(self, node: Maximum, value: int, share: float) -> None:
        typical, share = self._typical[value], share / node.groups.size
        probes = pools.leads(node, np.full(node.groups.shape, 1 / node.groups.shape[1]))
        probes = probes[
            np.random.default_rng(0).permutation(node.groups.size)[: _PROBES * node.groups.shape[1]]
        ]
        seen = probes @ typical.T
        reach = (self._expected(node, probes, value, share) - seen.mean(axis=1)).sum() / seen.std(
            axis=1
        ).sum()
        draws = typical.T[node.groups]
        below, over = (
            pools.balanced(draws, each) for each in (_USUAL_REACH, np.nan_to_num(reach).clip(1, 1e6))
        )
        offsets = self._offsets(node, pools.leads(node, over), value, share)
        self._pools[node] = pools.mixes(node, below), pools.mixes(node, over), offsets
        lower, upper = (end[node.groups] for end in self.ranges[value])
        self.ranges.append((lower.max(axis=1), upper.max(axis=1)))
        self._sizes.append(2 * np.maximum(-lower, upper).max(axis=1) + np.abs(offsets))

    def _offsets(self, node: Maximum, leads: Forms, value: int, share: float) -> Array:
        """Bounds the largest lead in each window."""
        return np.asarray(self._most(leads, value, share).reshape(node.groups.shape).max(axis=1))

    def _expected(self, node: Maximum, leads: Forms, value: int, share: float) -> Array:
        """Guesses what each lead would add to later bounds."""
        return self._most(leads, value, share)

    @cached_property
    def _typical(self) -> list[Array]:
        return [np.nan_to_num(each) for each in self._graph.values(self._inputs.typical(), EVALUATION)]

    def _narrow(self, value: int, from_below: Array, from_above: Array, share: float) -> None:
        """Bounds these entries of a value by back-substitution. All the bounds together may fail with `share`."""
        lower, upper = self.ranges[value]
        most, count = np.concatenate([-lower, upper]), len(from_below) + len(from_above)
        identity = sparse.eye_array(len(lower), format="csr")
        both, wanted = (
            sparse.vstack([-identity, identity], "csr"),
            np.append(from_below, len(lower) + from_above),
        )
        if count:
            most[wanted] = np.fmin(most[wanted], self._most(both[wanted], value, share / count))
        self.ranges[value] = -most[: len(lower)], most[len(lower) :]

    def _most(self, forms: Forms, value: int, share: float) -> Array:
        """Bounds linear forms of a value from above. Each bound may fail with `share`."""
        count = forms.shape[0]
        blocks = np.array_split(np.arange(count), min(count, 1 + count * self._graph.width // _BLOCK_NUMBERS))
        return np.concatenate(
            [self._total(*self._substituted(forms[some], value)[:2], share) for some in blocks]
        )

    def _total(self, linear: Forms, constant: Array, share: float) -> Array:
        most = self._inputs.most(linear, share)
        total = constant + most + above(self._slack * (np.abs(constant) + np.abs(most)))
        return np.where(np.isfinite(total), total, np.inf)

    def _substituted(self, start: Forms, value: int) -> tuple[Forms, Array, dict[Node, Forms]]:
        """Rewrites forms of a value, step by step, as forms of the inputs plus constants that are no lower.

        Also returns the coefficients with which each nonlinear node's upper lines were used.
        """
        constant, sizes = np.zeros((2, start.shape[0]))
        weights: dict[Node, Forms] = {}

        def by_sign(node: Node, forms: Forms) -> tuple[Forms, Forms]:
            weights[node] = (forms + abs(forms)) / 2
            return forms - weights[node], weights[node]

        def affine(node: Affine, forms: Forms, *sources: tuple[int, ...]) -> list[Forms]:
            constant[:] += forms @ node.bias
            return [_through(forms, *each) for each in zip(node.operators, map(prod, sources), strict=True)]

        def bend(node: Node, forms: Forms, _: object) -> list[Forms]:
            lines, (falling, rising) = self._lines[node], by_sign(node, forms)
            constant[:] += rising @ lines.high + falling @ lines.low
            return [rising * lines.high_slope + falling * lines.low_slope]

        def pool(node: Maximum, forms: Forms, _: object) -> list[Forms]:
            (below, over, offsets), (falling, rising) = self._pools[node], by_sign(node, forms)
            constant[:] += rising @ offsets
            return [rising @ over + falling @ below]

        def scale(node: Scale, forms: Forms, source: tuple[int, ...]) -> list[Forms]:
            return affine(as_affine(node), forms, source)

        rules: dict[type, Any] = {Affine: affine, Scale: scale, Maximum: pool}
        rules |= dict.fromkeys((Hinge, Smooth, Softmax), bend)
        for number, forms in self._graph.backward({value: start}, rules, self._graph.shapes):
            checkpoint()
            sizes += abs(forms) @ self._sizes[number] + TINY / self._slack * self._sizes[number].sum()
        return forms, constant + above(self._slack * (sizes + np.abs(constant))), weights


def _centred(lower: Array, upper: Array) -> Near:
    middle = lower / 2 + upper / 2
    return Near(middle[None], above(np.maximum(upper - middle, middle - lower))[None])


def _through(forms: Forms, operator: Linear, inputs: int) -> Forms:
    """Rewrites forms of an operator's output as forms of its input."""
    if sparse.issparse(forms) and (isinstance(operator, Dense) or forms.nnz > _SPARSE * prod(forms.shape)):
        forms = forms.toarray()
    if not sparse.issparse(forms):
        return operator.transposed(forms, inputs)
    if (matrix := _MATRICES.get(operator)) is None or matrix.shape[1] != inputs:
        _MATRICES[operator] = matrix = _matrix(operator, inputs)
    return forms @ matrix


def _matrix(operator: Linear, inputs: int) -> Forms:
    """Returns the operator as a sparse matrix, with a row for each output."""
    if isinstance(operator, Diagonal):
        return sparse.diags_array(operator.weights, format="csr")
    if isinstance(operator, Gather):
        weights, read = operator.weights, operator.indices
    else:
        assert isinstance(operator, Convolution)
        places, (filters, channels) = window_places(operator.axes).T, operator.weights.shape[:2]
        first = np.arange(filters) // (filters // operator.groups) * channels
        planes = (first[:, None] + np.arange(channels)) * (inputs // operator.channels)
        # The axes are (filter, position, channel, window entry). A place of -1 is padding.
        read = (planes[:, None, :, None] + places[:, None].clip(min=0)).reshape(operator.size, -1)
        weights = operator.weights.reshape(filters, 1, channels, -1) * (places[:, None] >= 0)
    rows = np.arange(operator.size).repeat(read.shape[1])
    return sparse.csr_array((weights.ravel(), (rows, read.ravel())), shape=(operator.size, inputs))
