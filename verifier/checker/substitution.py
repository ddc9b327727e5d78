"""The checker's bounds on a model with many inputs: back-substitution of sparse linear forms, on one set of inputs.

A neuron of a convolution reads few inputs, so the forms that bound it stay sparse. A bound that is NaN proves nothing.
"""

from collections.abc import Callable, Mapping
from functools import cached_property
from math import prod
from typing import Any, Protocol, get_args
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from frontends.ir import (
    INPUT,
    Affine,
    Array,
    Convolution,
    Dense,
    Diagonal,
    Forest,
    Gather,
    Graph,
    Hinge,
    Linear,
    Maximum,
    Node,
    Product,
    Scale,
    Smooth,
    Staircase,
    Step,
)
from frontends.ir.graph import EVALUATION
from frontends.ir.windows import window_places
from frontends.stopping import checkpoint
from verifier.checker import intervals, pools
from verifier.checker.graphs import as_affine
from verifier.checker.lines import Forms, Lines, Planes, curve_lines, hinge_lines
from verifier.checker.outcomes import UndecidedError
from verifier.checker.points import Ends, centred
from verifier.checker.rounding import TINY, above, gamma

_MOST_OPERATIONS, _BLOCK_NUMBERS = 1 << 27, 1 << 22
_SPARSE = 1 / 8  # forms with more of their entries set are quicker as dense arrays
_HIDDEN, _OUTPUTS = 0.55, 0.43  # the shares of a set's probability. The rest is for its box.
_PROBES = 32  # windows, which show how far a bound on a lead is from its mean
_USUAL_REACH = 0.7  # deviations. The line below a maximum matters at typical inputs, and not at extreme ones.
_MATRICES: WeakKeyDictionary[Linear, Forms] = WeakKeyDictionary()

Rule = Callable[[Forms], tuple[list[Forms], Array]]
"""Bounds forms of a nonlinear node's result from above, by forms of each of its sources and by constants."""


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
        self.graph, self._inputs = graph, inputs
        fan_in = max((op.size * op.fan_in for op in graph.operators if isinstance(op, Gather)), default=0)
        self.slack = gamma(graph.width + fan_in + 8 * len(graph.steps) + 4 * len(graph.operators))
        """Rounding takes less than this share of the summed magnitudes of a back-substitution's terms."""
        self.ranges: list[Ends] = [(inputs.lower, inputs.upper)]
        """The lower and upper bounds on each value of the graph."""
        self._sizes = [self.magnitude(INPUT)]
        """For each value, a bound on the terms that replace it in back-substitution, which scale rounding errors."""
        self.lines: dict[Node, Lines] = {}
        self._rules: dict[Node, Rule] = {}
        bends = [step for step in graph.steps if not isinstance(step.node, Affine | Scale)]
        share = _HIDDEN / max(len(bends), 1)
        for step in graph.steps:
            if isinstance(node := step.node, Affine | Scale):
                sizes = self._affine(as_affine(node) if isinstance(node, Scale) else node, step.sources)
            elif isinstance(node, Maximum):
                sizes = self._pool(node, step.sources[0], share)
            elif isinstance(node, Product):
                sizes = self._product(node, step.sources, share)
            elif isinstance(node, Forest):
                sizes = self._forest(step, share)
            else:
                sizes = self._bend(step, self._activation(step, share))
            self.ranges.append(self._image(step))
            self._sizes.append(sizes)

    def outputs(self, *, both_ends: bool) -> tuple[Array, Array]:
        """Returns lower bounds on the outputs, and upper bounds, which are rough unless `both_ends`. Call it once."""
        every = np.arange(self.graph.output_size)
        self._narrow(len(self.graph.steps), every, every if both_ends else every[:0], _OUTPUTS)
        return self.ranges[-1]

    def magnitude(self, value: int) -> Array:
        return np.asarray(np.maximum(-self.ranges[value][0], self.ranges[value][1]))

    def _image(self, step: Step) -> Ends:
        lower, upper = intervals.image(step, *(_row(self.ranges[source]) for source in step.sources))
        return lower[0], upper[0]

    def _affine(self, node: Affine, sources: tuple[int, ...]) -> Array:
        """This and the methods for the other nodes return the sizes of the terms that replace the node's result."""
        terms = (
            op.absolute(self.magnitude(v)[None])[0] for op, v in zip(node.operators, sources, strict=True)
        )
        return above(np.abs(node.bias) + sum(terms))

    def _activation(self, step: Step, share: float) -> Lines:
        """Narrows the range of each argument on which the node's neuron may not be linear, and returns its lines."""
        node, (value,) = step.node, step.sources
        if isinstance(node, Hinge):
            # Most neurons turn out to be off, and those need no lower bound.
            for side in (1, 0):
                lower, upper = self.ranges[value]
                bent = np.flatnonzero((lower < node.knot) & (upper > node.knot))
                self._narrow(value, bent[:0] if side else bent, bent if side else bent[:0], share / 2)
            return hinge_lines(node, *self.ranges[value])
        self._narrow_all(value, share)
        if isinstance(node, Smooth | Staircase):
            return curve_lines(node, self.ranges[value], self._image(step))
        low, high = self._image(step)
        return Lines(np.zeros(node.size), low, np.zeros(node.size), high)

    def _bend(self, step: Step, lines: Lines) -> Array:
        self.lines[step.node], self._rules[step.node] = lines, lines.substituted
        steepest = np.abs(lines.low_slope) + np.abs(lines.high_slope)
        return np.asarray(steepest * self.magnitude(step.sources[0]) + np.abs(lines.low) + np.abs(lines.high))

    def _product(self, node: Product, sources: tuple[int, ...], share: float) -> Array:
        for value in sources:
            self._narrow_all(value, share / 2)
        self._rules[node] = Planes(node, *(centred(*_row(self.ranges[v])) for v in sources)).substituted
        # At any tilt and on any narrower ranges, the planes have at most eight terms of this size.
        return np.asarray(8 * node(*(above(self.magnitude(value))[None] for value in sources))[0])

    def _forest(self, step: Step, share: float) -> Array:
        """Bounds each tree by two constants."""
        self._narrow_all(step.sources[0], share)
        (low, high), size = self._image(step), len(self.ranges[step.sources[0]][0])

        def rule(forms: Forms) -> tuple[list[Forms], Array]:
            rising, zeros = (forms + abs(forms)) / 2, sparse.csr_array if sparse.issparse(forms) else np.zeros
            return [zeros((forms.shape[0], size))], rising @ high + (forms - rising) @ low

        self._rules[step.node] = rule
        return np.asarray(np.abs(low) + np.abs(high))

    def _pool(self, node: Maximum, value: int, share: float) -> Array:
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
        least, most = pools.mixes(node, below), pools.mixes(node, over)

        def rule(forms: Forms) -> tuple[list[Forms], Array]:
            rising = (forms + abs(forms)) / 2
            return [rising @ most + (forms - rising) @ least], rising @ offsets

        self._rules[node] = rule
        return np.asarray(2 * self.magnitude(value)[node.groups].max(axis=1) + np.abs(offsets))

    def _offsets(self, node: Maximum, leads: Forms, value: int, share: float) -> Array:
        """Bounds the largest lead in each window."""
        return np.asarray(self._most(leads, value, share).reshape(node.groups.shape).max(axis=1))

    def _expected(self, node: Maximum, leads: Forms, value: int, share: float) -> Array:
        """Guesses what each lead would add to later bounds."""
        return self._most(leads, value, share)

    @cached_property
    def _typical(self) -> list[Array]:
        return [np.nan_to_num(each) for each in self.graph.values(self._inputs.typical(), EVALUATION)]

    def _narrow_all(self, value: int, share: float) -> None:
        """Narrows every entry of a value, unless it only rearranges curves, whose intervals are as good as exact."""
        source = value
        while source != INPUT and isinstance(node := (step := self.graph.steps[source - 1]).node, Affine):
            if not (node.is_entrywise and len(step.sources) == 1):
                break
            source = step.sources[0]
        if source == INPUT or not isinstance(node, Smooth | Staircase):
            varying = np.flatnonzero(~(self.ranges[value][0] >= self.ranges[value][1]))
            self._narrow(value, varying, varying, share)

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
        blocks = np.array_split(np.arange(count), min(count, 1 + count * self.graph.width // _BLOCK_NUMBERS))
        return np.concatenate(
            [self.total(*self.substituted({value: forms[some]})[:2], share) for some in blocks]
        )

    def total(self, linear: Forms, constant: Array, share: float) -> Array:
        """Bounds forms of the inputs, plus constants, from above."""
        most = self._inputs.most(linear, share)
        total = constant + most + above(self.slack * (np.abs(constant) + np.abs(most)))
        return np.where(np.isfinite(total), total, np.inf)

    def substituted(
        self, seeds: Mapping[int, Forms], rules: Mapping[Node, Rule] | None = None
    ) -> tuple[Forms, Array, dict[Node, Forms]]:
        """Rewrites a sum of forms of several values, step by step, as forms of the inputs plus constants, no lower.

        `rules` take the place of the nodes' own. Also returns the forms with which each nonlinear node was reached.
        """
        constant, sizes = np.zeros((2, seeds[max(seeds)].shape[0]))
        weights: dict[Node, Forms] = {}
        chosen = {**self._rules, **(rules or {})}

        def affine(node: Affine, forms: Forms, *sources: tuple[int, ...]) -> list[Forms]:
            constant[:] += forms @ node.bias
            return [_through(forms, *each) for each in zip(node.operators, map(prod, sources), strict=True)]

        def bend(node: Node, forms: Forms, *_: object) -> list[Forms]:
            weights[node], (parts, offsets) = forms, chosen[node](forms)
            constant[:] += offsets
            return parts

        def scale(node: Scale, forms: Forms, source: tuple[int, ...]) -> list[Forms]:
            return affine(as_affine(node), forms, source)

        table: dict[type, Any] = dict.fromkeys(get_args(Node), bend) | {Affine: affine, Scale: scale}
        for number, forms in self.graph.backward(seeds, table, self.graph.shapes):
            checkpoint()
            # The last term is for underflow. It also keeps a guard's NaN, even where the guard's coefficient is 0.
            sizes += abs(forms) @ self._sizes[number] + TINY / self.slack * self._sizes[number].sum()
        return forms, constant + above(self.slack * (sizes + np.abs(constant))), weights


def _row(ends: Ends) -> Ends:
    return ends[0][None], ends[1][None]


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
