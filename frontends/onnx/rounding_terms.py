"""Adds `Rounding` nodes to a graph whose steps are still the file's own operations, one by one.

Runtimes fuse linear operators: they fold a BatchNormalization into a Conv's weights, or start one sum from another.
So a whole *chain* of linear steps gets one error term. Multiplied out, its result is a sum of terms, each a product of
constants and at most one entry of an *operand*, a tensor that the chain reads. However the runtime groups them, a term
passes at most n roundings, so the error is at most ((1 + u)^n - 1) times the sum of the terms' magnitudes (Higham,
"Accuracy and Stability of Numerical Algorithms", section 3.1). A chain ends at a nonlinear step, at an output, and at a
tensor that is read twice. A product of two tensors starts one, with terms that have an entry of each.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from frontends.ir import (
    INPUT,
    Affine,
    Array,
    Builder,
    Diagonal,
    Graph,
    Hinge,
    Linear,
    Maximum,
    Product,
    Rounding,
    Scale,
    Smooth,
    Softmax,
    Staircase,
    Step,
)
from frontends.ir.rounding import ProductTerm
from frontends.onnx.limits import UnsupportedError
from frontends.onnx.runtime_errors import (
    GELU_ERROR,
    GELU_PARTS,
    POWER_ERRORS,
    SMOOTH_ERRORS,
    Format,
    softmax_roundings,
)

_FLUSHES = 5  # in one step, of a term: its input, its weight, a folded weight, their product and a sum
_ROOM = 4  # below overflow. It also rules out a subnormal divisor, which may be flushed to zero.


class _Factors(NamedTuple):
    """The operand of a chain that starts at a product. Its magnitudes are those of the terms, summed."""

    node: Product
    left: int
    right: int


_Path = tuple[int | _Factors, tuple[Linear, ...]]


class _Chain(NamedTuple):
    """The linear steps that lead to value number `value` of the new graph, whose error is still to be added."""

    value: int
    paths: tuple[_Path, ...]
    """Each operand, with the magnitudes of the maps that it has passed."""
    constants: Array
    """The sum of the magnitudes of the terms that have no operand."""
    reach: Array
    """Sums of the terms' products of max(1, |constant factor|): row 0 for those with an operand, row 1 for the rest.

    So reach[0] (1 + the largest operand) + reach[1] bounds every partial product and sum. It thereby rules out
    overflow, and bounds what the other factors of a term make of a number that is flushed to zero.
    """
    roundings: float
    flushes: int


def with_roundings(graph: Graph, precision: str, *, may_hold_gelu: bool) -> Graph:
    """Return a graph that holds every execution of `graph` in floats of this precision or better.

    Its outputs are unbounded wherever any step may overflow. A step with no model of rounding raises UnsupportedError.
    `Rounding` nodes that the graph already has are kept.
    """
    with np.errstate(all="ignore"):
        return _Rewriter(graph, precision, may_hold_gelu).graph()


class _Rewriter:
    def __init__(self, graph: Graph, precision: str, may_hold_gelu: bool) -> None:
        self._graph, self._precision, self._format = graph, precision, Format.of(precision)
        self._builder = Builder(graph.input_shape)
        self._may_hold_gelu = may_hold_gelu
        self._rounded: list[int] = []

    def graph(self) -> Graph:
        readers = Counter(source for step in self._graph.steps for source in step.sources)
        chains = {INPUT: self._operand(INPUT, rounds=True)}
        for number, step in enumerate(self._graph.steps, 1):
            chain = self._after(step, [chains[source] for source in step.sources])
            # A runtime may keep a tensor in a wider type for one reader, and round it for another.
            chains[number] = self._operand(self._ended(chain), rounds=True) if readers[number] > 1 else chain
        output = self._ended(chains[len(self._graph.steps)])
        # A Clip or Tanh would bound an overflow again, so the last node is unbounded if any rounded value is.
        watched, zero = self._rounded or [INPUT], np.zeros(self._builder.size(output))
        guard = Rounding((None,) * len(watched), 0.0, zero, zero, float(np.finfo(float).max))
        return self._builder.graph(self._builder.add(guard, output, *watched))

    def _after(self, step: Step, sources: list[_Chain]) -> _Chain:
        node = step.node
        read = [each.value if isinstance(node, Affine | Scale) else self._ended(each) for each in sources]
        value = self._builder.add(node, *read, shape=step.shape, name=step.name)
        if isinstance(node, Affine):
            return _through_affine(node, value, sources)
        if isinstance(node, Scale):
            return self._through_scale(node, value, sources[0])
        if isinstance(node, Product):
            return self._from_product(step, _Factors(node, *read), value)
        if isinstance(node, Rounding):
            self._rounded.append(value)
        if isinstance(node, Maximum | Rounding):
            return self._operand(value, rounds=False)
        if isinstance(node, Staircase):  # it is exact, but a Cast may round a large whole number
            return self._operand(value, rounds=node.function != "step")
        if isinstance(node, Hinge) and np.isin([node.below, node.above], (-1, 0, 1)).all():
            fits = np.array_equal(node.knot.astype(self._precision), node.knot)
            is_normal = ((node.knot == 0) | (np.abs(node.knot) >= self._format.tiny)).all()
            return self._operand(value, rounds=not (fits and is_normal and self._precision != "float64"))
        return self._operand(self._with_own_error(step, value, read), rounds=False)

    def _operand(self, value: int, *, rounds: bool) -> _Chain:
        """Start a chain. If it `rounds`, the operand is rounded as it is read, as an input is.

        Others need no such term: rounding commutes with a maximum or a ReLU, so the error before it covers that.
        """
        size = self._builder.size(value)
        return _Chain(
            value,
            ((value, ()),),
            np.zeros(size),
            np.outer([1.0, 0.0], np.ones(size)),
            int(rounds),
            int(rounds),
        )

    def _from_product(self, step: Step, factors: _Factors, value: int) -> _Chain:
        """A term passes one product and inner - 1 sums, and a rounding for each scalar that is moved off a factor."""
        size, inner = factors.node.size, factors.node.inner
        moved = self._movable(step.sources[0]) * self._movable(step.sources[1])
        reach = np.outer([inner * moved, 0.0], np.ones(size))
        return _Chain(value, ((factors, ()),), np.zeros(size), reach, inner + 2, 2 * _FLUSHES)

    def _movable(self, value: int) -> float:
        """Bound how much larger or smaller a value of the old graph is without the scalar factors that end it.

        onnxruntime computes (s A) B as s (A B), whose partial sums may overflow or be flushed where the file's do not.
        """
        ratio = 1.0
        while value != INPUT and len((step := self._graph.steps[value - 1]).sources) == 1:
            if isinstance(step.node, Affine) and step.node.is_entrywise:
                weights = step.node.operators[0].weights
            elif isinstance(step.node, Scale):
                weights = step.node.factor
            else:
                break
            if (sizes := np.abs(weights[weights != 0])).size and sizes.min() == sizes.max():
                ratio *= max(sizes[0], 1 / sizes[0])
            value = step.sources[0]
        return ratio

    def _ended(self, chain: _Chain) -> int:
        """Add a chain's error, and return the number of the result."""
        if not chain.roundings:
            return chain.value
        # The one more is for a constant that is rounded itself, such as a float32 attribute in a float16 model.
        share = self._format.growth(chain.roundings + (chain.flushes > 1))
        reach = chain.reach * (1 + share)
        flushed = self._format.tiny * chain.flushes * reach
        operands: list[int] = []
        paths: list[tuple[Linear, ...] | None] = []
        products = []
        for operand, path in chain.paths:
            if isinstance(operand, _Factors):
                products.append(ProductTerm(operand.node, len(operands), len(operands) + 1, path))
                operands += [operand.left, operand.right]
                paths += [None, None]
            else:
                operands.append(operand)
                paths.append(path)
        node = Rounding(
            tuple(paths),
            share,
            share * chain.constants + flushed.sum(axis=0),
            flushed[0],
            self._limit(*reach.max(axis=1)),
            tuple(products),
        )
        return self._added(node, chain.value, *operands)

    def _through_scale(self, node: Scale, value: int, source: _Chain) -> _Chain:
        """A division may multiply by a rounded reciprocal. BatchNormalization also rounds a sum and its root."""
        roundings, divisor = 2.0, np.abs(node.denominator)
        if node.variance is not None:
            spread, (unit, tiny, largest) = node.variance + node.epsilon, self._format
            is_plain = (node.variance >= 0) & (spread >= 8 * tiny) & (spread <= largest / _ROOM)
            if node.epsilon < 0 or not is_plain.all():
                raise UnsupportedError("BatchNormalization (a variance that its type cannot hold)")
            # Flushing both of its terms changes the sum by at most a quarter, and the factor by less than that share.
            roundings, divisor = 12 + 2 * tiny / unit / spread.min(), divisor * np.sqrt(spread)
        factor = Diagonal(np.abs(node.factor))
        return _Chain(
            value,
            tuple((operand, (*path, factor)) for operand, path in source.paths),
            source.constants * factor.weights,
            source.reach * np.maximum(np.abs(node.numerator), 1) * np.maximum(1 / divisor, 1),
            source.roundings + roundings,
            source.flushes + 2 * _FLUSHES,
        )

    def _with_own_error(self, step: Step, value: int, arguments: list[int]) -> int:
        """Add the error of a nonlinear step, whose result and arguments have these numbers."""
        node, growth, ones = step.node, self._format.growth, np.ones(step.node.size)
        absolute, of_argument, of_largest, reach = 0.0, 0.0, 0.0, 1.0
        match node:
            case Hinge():  # Selu has two constants, which are rounded, and two products
                of_result, reach = growth(4), float(np.abs([node.below, node.above]).max(initial=1))
            case Smooth("power", exponent=float(exponent)) if exponent in POWER_ERRORS:
                of_result = growth(POWER_ERRORS[exponent])
            case Smooth(function) if function in SMOOTH_ERRORS:
                absolute, of_result, of_argument = map(growth, SMOOTH_ERRORS[function])
                absolute += GELU_ERROR * (self._may_hold_gelu and function in GELU_PARTS)
            case Softmax():
                absolute, of_result = growth(softmax_roundings(node.width)), 0.0
                # A logarithm is x - max(x) - log(sum), in any order.
                of_largest = (growth(8) + absolute * np.log(node.width + 1)) * node.log
                absolute += of_largest
            case _:
                raise UnsupportedError(f"the step that computes '{step.name}'")
        first = (Diagonal(of_argument * ones),) if of_argument else None
        paths = (Diagonal(of_result * ones),), first
        flushed = self._format.tiny * _FLUSHES * reach * ones
        # A factor that is flushed to zero takes its product with it.
        spill = of_largest + flushed * (not isinstance(node, Softmax))
        error = Rounding(paths, 1.0, absolute + flushed, spill, self._limit(reach))
        return self._added(error, value, value, *arguments)

    def _limit(self, reach: float, offset: float = 0.0) -> float:
        """Return the largest operand for which `reach` * (1 + operand) + `offset` is well below overflow."""
        return float((self._format.largest / _ROOM - offset) / reach - 1)

    def _added(self, node: Rounding, *sources: int) -> int:
        self._rounded.append(self._builder.add(node, *sources))
        return self._rounded[-1]


def _through_affine(node: Affine, value: int, sources: list[_Chain]) -> _Chain:
    has_bias = bool(node.bias.any())
    paths: list[_Path] = []
    constants, reach = np.abs(node.bias), np.outer([0, has_bias], np.maximum(np.abs(node.bias), 1))
    for operator, source in zip(node.operators, sources, strict=True):
        is_identity = isinstance(operator, Diagonal) and (operator.absolute.weights == 1).all()
        paths += [(each, path if is_identity else (*path, operator.absolute)) for each, path in source.paths]
        constants = constants + operator.absolute(source.constants[None])[0]
        reach = reach + operator.absolute.map(lambda w: np.maximum(w, 1))(source.reach)
    multiplies = not all(np.isin(operator.weights, (-1, 0, 1)).all() for operator in node.operators)
    if node.is_entrywise:
        roundings = max(source.roundings for source in sources) + has_bias + 2 * multiplies
    else:
        # The sources' sums may share one accumulator. Then n terms take n - 1 additions, after one product each.
        terms = sum(operator.fan_in for operator in node.operators) + has_bias
        roundings = sum(source.roundings for source in sources) + terms - 1 + multiplies
    is_copy = node.is_entrywise and not (has_bias or multiplies)
    flushes = max(source.flushes for source in sources) + _FLUSHES * (not is_copy)
    return _Chain(value, tuple(paths), constants, reach, roundings, flushes)
