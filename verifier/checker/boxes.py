"""The checker's own linear bounds on the model's values and slopes, by back-substitution on a batch of boxes.

Each value is an affine form in *symbols*: the number 1, the inputs less the box's centre, and the output of each neuron
that is not linear on the box. Such a neuron lies between two lines in its argument, which is a form in earlier symbols.
Substituting those lines for the symbols, last to first, turns any form into a bound that is linear in the inputs.

The same forms hold for *changes*, the difference quotients between two points of the box. A neuron's change is the
change in its argument times one of its slopes on the box, so it lies between two lines too. A product
is linear but for a remainder, which is one more symbol.

Arrays have the shape (box, symbol, neuron). A bound that is NaN proves nothing.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from frontends.ir import (
    Affine,
    Array,
    Diagonal,
    Forest,
    Graph,
    Hinge,
    Node,
    Product,
    Scale,
    Smooth,
    Softmax,
    Staircase,
)
from frontends.stopping import checkpoint
from verifier.checker import forests, intervals, points
from verifier.checker.graphs import as_affine
from verifier.checker.lines import Lines, curve_lines, hinge_lines, hinge_slopes
from verifier.checker.points import Ends, Near, centred
from verifier.checker.rounding import TINY, above, gamma, length
from verifier.checker.shares import Floors
from verifier.checker.twins import Twins

VALUE, CHANGE = 0, 1
_DUAL = {"inf": "1", "2": "2", "1": "inf"}
_MOST_NUMBERS = 1 << 26
_PRODUCTS = 1 << 31  # multiply-adds between checkpoints
_THIN = 2.0**-30  # of its magnitude. A side this short is a slab around a threshold, and no cut of it helps.
_PIECES = 4  # of a curve's range. Most boxes are small, so more would gain little.


class Forms(NamedTuple):
    coefficients: Array
    errors: Array
    """Bounds on how far the true value may be from the form, with shape (box, VALUE or CHANGE, neuron)."""
    sizes: Array
    """Bounds on the summed magnitudes of a form's terms, which scale its rounding error. Shaped like `errors`."""

    def take(self, neurons: Array) -> "Forms":
        boxes = np.arange(len(self.errors))[:, None]
        return Forms(*(part.swapaxes(1, 2)[boxes, neurons].swapaxes(1, 2) for part in self))


class _Argument(NamedTuple):
    """What a nonlinear node reads: its forms, their range, and how much each input adds to that."""

    forms: Forms
    lower: Array
    upper: Array
    spans: Array


class Layer(NamedTuple):
    """Linear bounds on one layer's neurons z, which are the variables from index `first` on in back-substitution.

    For any weights w, w z <= w `middle` + |w| `spread`. Both are affine forms in the inputs and earlier neurons.
    """

    first: int
    middle: tuple[Array, Array]
    """Two affine forms: one for the neurons' values, and one for their changes between two points."""
    spread: tuple[Array, Array]


class Boxes:
    """Bounds a graph's outputs on a batch of boxes and, given `scales`, their slopes in those input units."""

    def __init__(self, lower: Array, upper: Array, scales: Array | None = None, norm: str = "inf") -> None:
        self._centre = centres(lower, upper)
        self._radius = above(np.maximum(upper - self._centre, self._centre - lower))
        self._scales, self._norm = scales, norm
        self._sizes = np.zeros((len(lower), 2, 1 + lower.shape[1]))
        """For each symbol, a bound on its magnitude and on those of the terms that back-substitution replaces it by."""
        self._sizes[:, VALUE, 0], self._sizes[:, VALUE, 1:] = 1, self._radius
        self._sizes[:, CHANGE, 1:] = 0 if scales is None else scales
        self._layers: list[Layer] = []
        self._box = lower, upper
        self._twins: Twins = {}
        self._relus: dict[Node, tuple[_Argument, Forms]] = {}
        self.arguments: dict[Node, list[Ends]] = {}
        """For each nonlinear node that was run, the range of each of its sources."""
        self.unstable = np.zeros(len(lower), int)
        self.influence = np.zeros(lower.shape)
        """How much each input adds to the ranges of the unstable ReLUs and smooth neurons. It only guides splitting."""

    def run(self, graph: Graph, known: Sequence[Ends] = (), twins: Twins | None = None) -> Forms:
        """Returns the outputs' forms. With `known` ranges of the graph's values, only inputs that keep them count."""
        self._twins = twins if twins and self._scales is None else {}  # they bound no changes
        identity = np.broadcast_to(np.eye(graph.input_size), (*self._centre.shape, graph.input_size))
        start = np.concatenate([self._centre[:, None], identity], axis=1)
        rules: dict[type, Callable[..., Forms]] = {
            Affine: self.affine,
            Scale: lambda node, source: self.affine(as_affine(node), source),
            Hinge: self._hinge,
            Smooth: self._curve,
            Staircase: self._curve,
            Product: self._product,
            Softmax: self._softmax,
            Forest: self._forest,
        }
        steps, nothing = {step.node: step for step in graph.steps}, (np.array(-np.inf), np.array(np.inf))
        # Intervals keep a variance positive where lines do not. On piecewise-linear models they seldom gain.
        with_intervals = not graph.is_piecewise_linear

        def apply(node: Node, *sources: tuple[Forms, Ends]) -> tuple[Forms, Ends]:
            arguments, ends = [], [each for _, each in sources]
            for i, value in enumerate(() if isinstance(node, Affine | Scale) else steps[node].sources):
                lower, upper, spans = self.range(sources[i][0])
                ends[i] = intervals.meet(
                    intervals.meet((lower, upper), ends[i]), known[value] if known else nothing
                )
                arguments.append(_Argument(sources[i][0], *ends[i], spans))
            forms = rules[type(node)](node, *(arguments or (each for each, _ in sources)))
            self.arguments[node] = [each[1:3] for each in arguments]
            if any(node is twin for twin, _ in self._twins.values()):
                self._relus[node] = arguments[0], forms
            return forms, intervals.image(steps[node], *ends) if with_intervals else nothing

        inputs = self._sized(start, np.zeros_like(self._sizes[:, :, 1:]))
        return graph.forward((inputs, self._box if with_intervals else nothing), dict.fromkeys(rules, apply))[
            0
        ]

    def range(self, forms: Forms) -> tuple[Array, Array, Array]:
        """Returns lower and upper bounds on affine forms over each box, and how much each input adds to their gap."""
        checkpoint()
        both = np.concatenate([-forms.coefficients, forms.coefficients], axis=2)
        linear = self._substituted(both, VALUE)
        spans = np.abs(linear[:, 1:]) * self._radius[:, :, None]
        most = linear[:, 0] + spans.sum(axis=1) + np.tile(self._slack(forms, VALUE), 2)
        most[~np.isfinite(most)] = np.inf
        half = most.shape[1] // 2
        return -most[:, :half], most[:, half:], spans[:, :, :half] + spans[:, :, half:]

    def floors(self, forms: Forms) -> Floors:
        """Returns a linear lower bound on each form, on each box."""
        linear, (lower, upper) = self._substituted(-forms.coefficients, VALUE), self._box
        slopes, constant = -linear[:, 1:].swapaxes(1, 2), -linear[:, 0] - self._slack(forms, VALUE)
        # The centre and the radius are rounded, so an input may be this far from where its u puts it.
        drift = np.vecdot(np.abs(slopes), above(gamma(8) * (np.abs(lower) + np.abs(upper)))[:, None])
        constant -= above(drift + gamma(0) * np.abs(constant), lower.shape[1])
        return Floors(np.where(np.isfinite(constant), constant, np.nan), slopes * self._radius[:, None])

    def changes(self, forms: Forms) -> tuple[Array, Array]:
        """Returns slopes A and slack r: an input step d * scales with |d| <= 1 changes `forms` by d A, to within r."""
        assert self._scales is not None
        linear = forms.coefficients.copy()
        linear[:, 0] = 0
        linear = self._substituted(linear, CHANGE)
        return linear[:, 1:] * self._scales[:, None], linear[:, 0] + self._slack(forms, CHANGE)

    def _change_bound(self, forms: Forms) -> Array:
        """Bounds how much each affine form can change when the inputs move by d * scales with |d| <= 1."""
        if self._scales is None:
            return np.zeros_like(forms.errors[:, CHANGE])
        matrix, rest = self.changes(forms)
        return above(length(matrix, _DUAL[self._norm], axis=1) + rest, len(self._scales))

    def _substituted(self, linear: Array, kind: int) -> Array:
        """Turns affine forms into upper bounds that depend on the inputs alone, in place, ignoring rounding."""
        for layer in reversed(self._layers):
            first, middle, spread = layer.first, layer.middle[kind], layer.spread[kind]
            if first < linear.shape[1]:
                linear, weights = linear[:, :first], linear[:, first:]
                size = max(1, _PRODUCTS // max(middle.size, 1))
                for some in (slice(start, start + size) for start in range(0, linear.shape[2], size)):
                    checkpoint()
                    linear[:, : middle.shape[1], some] += middle @ weights[:, :, some]
                    linear[:, : spread.shape[1], some] += spread @ np.abs(weights[:, :, some])
        return linear

    def _slack(self, forms: Forms, kind: int) -> Array:
        """Returns the margin that makes a back-substituted bound sound, despite rounding and the errors of `forms`."""
        return above(forms.errors[:, kind] + gamma(8 * self._sizes.shape[2]) * forms.sizes[:, kind])

    def _sized(self, coefficients: Array, errors: Array) -> Forms:
        checkpoint()
        symbols = coefficients.shape[1]
        sizes = self._sizes[:, :, :symbols] @ (np.abs(coefficients) + TINY)
        return Forms(coefficients, errors, above(sizes, symbols))

    def affine(self, node: Affine, *sources: Forms) -> Forms:
        count, symbols, share = len(self._sizes), self._sizes.shape[2], gamma(node.fan_in)
        coefficients, errors = np.zeros((count, symbols, node.size)), np.zeros((count, 2, node.size))
        coefficients[:, 0], errors[:, VALUE] = node.bias, share * np.abs(node.bias)
        for operator, source in zip(node.operators, sources, strict=True):
            coefficients[:, : source.coefficients.shape[1]] += _applied(operator, source.coefficients)
            errors += _applied(operator.absolute, source.errors + share * source.sizes)
        return self._sized(coefficients, above(errors, node.fan_in))

    def _hinge(self, node: Hinge, argument: _Argument) -> Forms:
        source, lower, upper, spans = argument
        unstable = (lower < node.knot) & (upper > node.knot) & (node.below != node.above)
        self._count(unstable, spans)
        left, right = hinge_slopes(node, lower, upper)
        slopes = Near(
            (left + right) / 2, np.abs(right - left) / 2 + gamma(0) * (np.abs(left) + np.abs(right))
        )
        # Every box gets as many new symbols as the worst one needs. It does no harm to give one to a linear neuron.
        chosen = np.argsort(~unstable, axis=1, kind="stable")[:, : unstable.sum(axis=1).max()]
        kept, factor = np.ones(unstable.shape), left[:, None]
        np.put_along_axis(kept, chosen, 0, axis=1)
        coefficients = source.coefficients * (factor * kept[:, None])
        coefficients[:, 0] += kept * (intercept := node.knot * (1 - left))
        errors = np.abs(factor) * (source.errors + gamma(0) * source.sizes)
        errors[:, VALUE] += gamma(0) * np.abs(intercept)
        errors = above(np.where(kept[:, None], errors, 0))
        lines = hinge_lines(node, lower, upper)
        if node in self._twins and unstable.any():
            is_twin, twin, source, lines = self._as_twin(node, argument, lines)
            both = (_widened(each, self._sizes.shape[2]) for each in (twin.coefficients, coefficients))
            coefficients = np.where(is_twin[:, None], *both)
            errors = np.where(is_twin[:, None], twin.errors, errors)
        return self._with_symbols(coefficients, errors, source, chosen, lines, slopes)

    def _as_twin(self, node: Hinge, own: _Argument, lines: Lines) -> tuple[Array, Forms, Forms, Lines]:
        """Writes relu(b) as relu(a) + r, where a is its twin's argument. With d = b - a, min(d, 0) <= r <= max(d, 0).

        Returns a mask of the unstable neurons for which that is tighter, and the twins' results. It also returns the
        arguments and lines of the new symbols: those of r under the mask, and elsewhere the neuron's own.
        """
        twin, neurons = self._twins[node]
        (theirs, result), places = self._relus[twin], np.broadcast_to(neurons, own.lower.shape)
        zeros, ones = np.zeros(node.size), np.ones(node.size)
        gap = self.affine(
            Affine((Diagonal(ones), Diagonal(-ones)), zeros), own.forms, theirs.forms.take(places)
        )
        least, most, _ = self.range(gap)
        is_twin = (theirs.lower < 0)[:, neurons] & (theirs.upper > 0)[:, neurons]
        is_twin &= np.maximum(-least, most) < np.minimum(-own.lower, own.upper)
        between = (
            *hinge_lines(Hinge(zeros, ones, zeros), least, most)[:2],
            *hinge_lines(node, least, most)[2:],
        )
        plain = own.forms._replace(coefficients=_widened(own.forms.coefficients, gap.coefficients.shape[1]))
        source = Forms(*(np.where(is_twin[:, None], *parts) for parts in zip(gap, plain, strict=True)))
        return is_twin, result.take(places), source, Lines(*np.where(is_twin, between, lines))

    def _forest(self, node: Forest, argument: _Argument) -> Forms:
        """Bounds each tree by a constant with an error. Unless that is exact it may jump, and has no slope."""
        least, most, (box, tree, test, share) = forests.reached(node, argument.lower, argument.upper)
        gaps = (most - least).reshape(len(least), node.trees, -1).sum(axis=2)
        counts, weights = (gaps > 0).sum(axis=1), np.zeros(argument.lower.shape)
        np.add.at(weights, (box, node.features[test]), share * gaps[box, tree])
        spans = argument.spans * (self._radius > _THIN * np.abs(self._centre))[:, :, None]
        weights *= (counts / gaps.sum(axis=1))[:, None] / spans.sum(axis=1)
        self.unstable += counts
        self.influence += np.nansum(spans * weights[:, None], axis=2)
        middle, error = centred(least, most)
        errors = np.stack([error, np.where(least < most, np.inf, 0.0)], axis=1)
        return self._sized(_widened(middle[:, None], self._sizes.shape[2]), errors)

    def _curve(self, node: Smooth | Staircase, argument: _Argument) -> Forms:
        source, lower, upper, spans = argument
        result = points.value_range(node, lower, upper)
        self._count(~(result[1] - result[0] == 0), spans)
        lines = curve_lines(node, (lower, upper), result, pieces=_PIECES)
        slopes = centred(*points.slope_range(node, lower, upper))
        chosen = np.broadcast_to(np.arange(node.size), lower.shape)
        nothing = np.zeros_like(source.coefficients), np.zeros_like(source.errors)
        return self._with_symbols(*nothing, source, chosen, lines, slopes)

    def _product(self, node: Product, left: _Argument, right: _Argument) -> Forms:
        """With a = p + s and b = q + t, a b is a q + p b - p q + s t, where |s| <= r and |t| <= u.

        The remainder s t is at most r u in size. Between two points, it changes by at most r |change of t| +
        |change of s| u.
        """
        (p, r), (q, u), a, b = centred(*left[1:3]), centred(*right[1:3]), left.forms, right.forms
        for each in (left, right):
            self._count(np.ones(each.lower.shape, bool), each.spans)
        known, share = self._sizes.shape[2], gamma(node.inner)
        change = node(r, self._change_bound(b)) + node(self._change_bound(a), u)
        rests = above(np.stack([node(r, u), change], axis=1), node.inner)
        no_slopes = np.zeros((len(p), 1, node.size))
        self._layers.append(Layer(known, (no_slopes, no_slopes), (rests[:, [VALUE]], rests[:, [CHANGE]])))
        self._sizes = np.concatenate([self._sizes, rests], axis=2)
        coefficients = _widened(_applied(lambda rows: node(rows, q), a.coefficients), known + node.size)
        coefficients[:, : b.coefficients.shape[1]] += _applied(lambda rows: node(p, rows), b.coefficients)
        coefficients[:, 0] -= node(p, q)
        coefficients[:, known:] = np.eye(node.size)
        errors = _applied(lambda rows: node(rows, np.abs(q)), a.errors + share * a.sizes)
        errors += _applied(lambda rows: node(np.abs(p), rows), b.errors + share * b.sizes)
        errors[:, VALUE] += share * node(np.abs(p), np.abs(q))
        return self._sized(coefficients, above(errors, node.inner))

    def _softmax(self, node: Softmax, argument: _Argument) -> Forms:
        """Bounds a softmax on each box by a constant with an error, and bounds its slope through its Jacobian."""
        source, lower, upper, spans = argument
        self._count(np.ones(lower.shape, bool), spans)
        shares = points.softmax(node, centred(lower, upper))
        # For an output p, the Jacobian's row has 1-norm 2 p (1 - p). For log p it has at most 2.
        gain = 2 if node.log else np.fmin(2 * shares.upper * (1 - shares.lower.clip(min=0)), 0.5)
        change = above(gain * points.group_maxima(node, self._change_bound(source)))
        error = np.where(np.isfinite(shares.value), shares.error, np.inf)
        constant = _widened(np.nan_to_num(shares.value)[:, None], self._sizes.shape[2])
        return self._sized(constant, np.stack([error, change], axis=1))

    def _with_symbols(
        self, coefficients: Array, errors: Array, source: Forms, chosen: Array, lines: Lines, slopes: Near
    ) -> Forms:
        """Adds a variable to the affine forms for each `chosen` neuron, and keeps its `lines` to back-substitute."""
        checkpoint()
        arguments, known = source.take(chosen), self._sizes.shape[2]
        low_slope, low, high_slope, high, slope, spread = (
            np.take_along_axis(part, chosen, axis=1) for part in (*lines, *slopes)
        )
        # The lines hold for the true argument, which differs from its form by up to the error.
        steepest = np.stack([np.maximum(np.abs(low_slope), np.abs(high_slope)), np.abs(slope)], axis=1)
        off = steepest * arguments.errors
        off[:, VALUE] += gamma(0) * (np.abs(low) + np.abs(high))
        off[:, CHANGE] += spread * self._change_bound(arguments)
        off = above(off)
        forms = _widened(arguments.coefficients, known)
        under, over, changed = (forms * factor[:, None] for factor in (low_slope, high_slope, slope))
        under[:, 0] += low - off[:, VALUE]
        over[:, 0] += high + off[:, VALUE]
        changed[:, 0] = 0
        layer = Layer(known, ((over + under) / 2, changed), ((over - under) / 2, off[:, [CHANGE]]))
        self._layers.append(layer)
        sizes = steepest * arguments.sizes + off
        sizes[:, VALUE] += np.abs(low) + np.abs(high)
        self._sizes = np.concatenate([self._sizes, above(sizes)], axis=2)
        coefficients = _widened(coefficients, self._sizes.shape[2])
        np.put_along_axis(coefficients[:, known:], chosen[:, :, None], 1, axis=2)
        return self._sized(coefficients, errors)

    def _count(self, unstable: Array, spans: Array) -> None:
        checkpoint()
        self.unstable += unstable.sum(axis=1)
        self.influence += np.nansum(spans / spans.sum(axis=1, keepdims=True) * unstable[:, None], axis=2)


def can_bound(graph: Graph) -> bool:
    """Whether the checker's linear bounds fit in a few GB of memory, even if every ReLU is unstable."""
    neurons = sum(
        step.node.size for step in graph.steps if not isinstance(step.node, Affine | Scale | Softmax | Forest)
    )
    return (graph.input_size + neurons) * graph.width <= _MOST_NUMBERS


def centres(lower: Array, upper: Array) -> Array:
    """Returns a finite point of each box: its centre, or on an unbounded side the point nearest to 0."""
    return np.nan_to_num(lower / 2 + upper / 2, posinf=0, neginf=0).clip(lower, upper)


def _applied(operator: Callable[[Array], Array], rows: Array) -> Array:
    return operator(rows.reshape(-1, rows.shape[2])).reshape(*rows.shape[:2], -1)


def _widened(coefficients: Array, symbols: int) -> Array:
    checkpoint()
    wider = np.zeros((len(coefficients), symbols, coefficients.shape[2]))
    wider[:, : coefficients.shape[1]] = coefficients
    return wider
