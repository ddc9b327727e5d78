"""Checks a proof by LipSDP (Fazlyab and others, 2019) that the model's slope is at most k on the whole support.

The model's derivative along a step is a product of its weights and its neurons' slopes, each within its sector. In the
max norm, each input's step is one more such slope, in [-1, 1], times a common *source*, and each output is a *case* to
be bounded alone. In the 1-norm each input is a case, and the outputs are summed, each times a slope in [-1, 1]. In the
2-norm there is one case, with a source for each input. Each case maps sources d to outputs y, and needs |y| <= k |d|.

A neuron with the argument z and the sector c +- r changes by c z + r e, where |e| <= |z|. Given a multiplier m > 0 for
each, some matrix S maps (k d, m e) to (m z, y). If its spectral norm is at most 1, then |y|^2 + |m z|^2 is at most
k^2 |d|^2 + |m e|^2, and so |y| <= k |d|.

The norm of the derivative is convex in each slope. So a proof may split a case in two, with one slope fixed at either
end of its sector.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from frontends.ir import Affine, Array, Gather, Hinge, Node, Scale, Smooth, Softmax, Staircase
from frontends.stopping import checkpoint
from verifier.checker.document import Record, unpacked
from verifier.checker.graphs import as_affine
from verifier.checker.outcomes import RefusedError, UndecidedError
from verifier.checker.properties import Lipschitz, Property
from verifier.checker.rounding import TINY, above, gamma, length
from verifier.checker.sectors import Sectors, pairs_of, sectors_on

LEAF = -1
_MOST_NEURONS = 4096
_MARGIN = 2.0**-24  # kept below a norm of 1, for the rounding of the factorisation


def check_slope(prop: Property, proof: Record) -> int:
    """Raises RefusedError unless `proof` shows that no pair violates. Returns its number of leaves."""
    if not (isinstance(prop, Lipschitz) and prop.k > 0 and prop.law.moving.any()):
        raise RefusedError("it has a semidefinite bound on the slope, which does not apply to its question")
    cases, leaves = Cases(prop), 0
    splits = iter(np.frombuffer(unpacked(proof["splits"]), "<i4"))
    multipliers = np.frombuffer(unpacked(proof["multipliers"]), "<f8")
    for case in range(cases.count):
        for sectors in _leaves(cases.sectors, splits):
            own, multipliers = np.split(multipliers, [np.count_nonzero(sectors.low < sectors.high)])
            if not cases.is_proved(case, sectors, own):
                raise RefusedError(f"its multipliers do not bound the slope by k, in case {case}")
            leaves += 1
    if next(splits, None) is not None or len(multipliers):
        raise RefusedError("its proof of the slope has more splits or multipliers than its cases use")
    return leaves


def _leaves(whole: Sectors, splits: Iterator[int]) -> Iterator[Sectors]:
    """Reads one tree in preorder, and yields the sectors at its leaves. A node is LEAF or the neuron to split."""
    pending = [whole]
    while pending:
        (low, high), neuron = pending.pop(), next(splits, None)
        if neuron == LEAF:
            yield Sectors(low, high)
        elif neuron is not None and 0 <= neuron < len(low) and low[neuron] < high[neuron]:
            chosen = np.arange(len(low)) == neuron
            pending += [Sectors(np.where(chosen, high, low), high), Sectors(low, np.where(chosen, low, high))]
        else:
            raise RefusedError("its proof of the slope is cut short, or splits a slope that does not vary")


class Cases:
    """The cases of a Lipschitz bound on the whole support, and the sectors that they share."""

    def __init__(self, prop: Lipschitz) -> None:
        self._prop, graph, self._norm = prop, prop.graph, prop.law.closeness.norm
        nodes = [step.node for step in graph.steps if not isinstance(step.node, Affine | Scale)]
        neurons = sum(node.size * (node.width if isinstance(node, Softmax) else 1) for node in nodes)
        if max(graph.input_size + neurons + graph.output_size, graph.width) > _MOST_NEURONS:
            raise UndecidedError("The model is too large for the checker's semidefinite bound.")
        moving = int(prop.law.moving.sum())
        self.count = {"inf": graph.output_size, "2": 1, "1": moving}[self._norm]
        self.by_node: Mapping[Node, Sectors] = sectors_on(graph, prop.law)
        before, after = (
            np.ones(moving * (self._norm == "inf")),
            np.ones(graph.output_size * (self._norm == "1")),
        )
        parts = [Sectors(-before, before), *self.by_node.values(), Sectors(-after, after)]
        self.sectors = Sectors(*map(np.concatenate, zip(*parts, strict=True)))
        """Those of all the neurons in order, with the inputs' slopes first and the outputs' last."""

    def is_proved(self, case: int, sectors: Sectors, multipliers: Array) -> bool:
        """Whether the multipliers, one for each slope that varies, show that |y| <= k |d|."""
        is_complete = len(multipliers) == np.count_nonzero(sectors.low < sectors.high)
        if not (is_complete and (multipliers > 0).all() and (sectors.low <= sectors.high).all()):
            return False
        graph, law = self._prop.graph, self._prop.law
        each = np.eye(int(law.moving.sum()))
        sources = (
            np.ones((1, len(each))) if self._norm == "inf" else each if self._norm == "2" else each[[case]]
        )
        walk = _Walk(sectors, multipliers, len(sources))
        change = walk.start(sources / self._prop.k)
        if self._norm == "inf":
            change = walk.neurons(change)
        # So far there is an entry for each input that may move. Any other input has a scale of 0.
        steps = Gather(law.scales[:, None], (np.cumsum(law.moving) - 1).clip(min=0)[:, None])
        change, outputs = graph.forward(walk.linear(steps, change), walk.rules), np.arange(graph.output_size)
        if self._norm == "inf":
            change = walk.linear(Gather.of(outputs[[case]]), change)
        elif self._norm == "1":
            change = walk.linear(Gather.of(outputs[None]), walk.neurons(change))
        return _is_contraction(*walk.matrix(change))


class _Change(NamedTuple):
    """A tensor's change, as a linear function of the entries of (k d, m e)."""

    coefficients: Array
    """Of shape (entry of (k d, m e), entry of the tensor)."""
    sizes: Array
    """For each entry of the tensor, the summed magnitudes of all the terms of its coefficients."""


class _Walk:
    """Computes the matrix S by one pass through the model. Each nonlinear node takes the next sectors in turn."""

    def __init__(self, sectors: Sectors, multipliers: Array, sources: int) -> None:
        self._sectors, self._multipliers, self._known = sectors, multipliers, sources
        self._symbols, self._roundings = sources + len(multipliers), 1
        self._arguments: list[_Change] = []
        self.rules: dict[type, Callable[..., _Change]] = {
            Affine: self._affine,
            Scale: lambda node, source: self._affine(as_affine(node), source),
            **dict.fromkeys((Hinge, Smooth, Staircase), lambda _, source: self.neurons(source)),
            Softmax: self._softmax,
        }

    def start(self, coefficients: Array) -> _Change:
        rest = np.zeros((self._symbols - len(coefficients), coefficients.shape[1]))
        return _Change(np.vstack([coefficients, rest]), np.abs(coefficients).sum(axis=0) + TINY)

    def linear(self, operator: Gather, source: _Change) -> _Change:
        return self._affine(Affine((operator,), np.zeros(operator.size)), source)

    def neurons(self, source: _Change) -> _Change:
        (low, later_low), (high, later_high) = (np.split(end, [len(source.sizes)]) for end in self._sectors)
        varying = np.flatnonzero(low < high)
        own, self._multipliers = np.split(self._multipliers, [len(varying)])
        self._arguments.append(_Change(source.coefficients[:, varying] * own, source.sizes[varying] * own))
        centre = np.where(low < high, low / 2 + high / 2, low)
        # A sector that is too wide is sound.
        reach = above(above(np.maximum(high - centre, centre - low)[varying]) / own)
        coefficients, sizes = source.coefficients * centre, source.sizes * np.abs(centre) + TINY
        coefficients[self._known + np.arange(len(own)), varying] = reach
        sizes[varying] += reach
        self._sectors, self._known = Sectors(later_low, later_high), self._known + len(own)
        self._roundings += 2
        return _Change(coefficients, sizes)

    def matrix(self, outputs: _Change) -> tuple[Array, float]:
        """Returns S, and a bound on the spectral norm of its rounding error."""
        coefficients, sizes = map(np.hstack, zip(*self._arguments, outputs, strict=True))
        # The errors of a row sum to at most gamma times its size, which bounds their Frobenius norm.
        return coefficients.T, float(gamma(self._roundings) * above(length(sizes, "2"), len(sizes)))

    def _affine(self, node: Affine, *sources: _Change) -> _Change:
        self._roundings += node.fan_in + 4
        terms = list(zip(node.operators, sources, strict=True))
        coefficients = np.sum([operator(source.coefficients) for operator, source in terms], axis=0)
        sizes = np.sum([operator.absolute(source.sizes[None])[0] for operator, source in terms], axis=0)
        return _Change(coefficients, sizes + TINY)

    def _softmax(self, node: Softmax, source: _Change) -> _Change:
        pairs = pairs_of(node)
        gaps = self.linear(Gather(np.ones(pairs.shape) * [1, -1], pairs), source)
        return self.linear(
            Gather.of(np.arange(len(pairs)).reshape(node.size, node.width)), self.neurons(gaps)
        )


def _is_contraction(matrix: Array, error: float) -> bool:
    """Whether every matrix within `error` of S, in the spectral norm, has a spectral norm of at most 1.

    For any R, |S|^2 <= |S'S + R'R|. A Cholesky factor R makes that sum nearly a multiple of I, which is then checked.
    """
    level, identity = (1 - error) ** 2 - _MARGIN, np.eye(matrix.shape[1])
    if not (error < 1 and np.isfinite(matrix).all()):
        return False
    checkpoint()
    try:
        both = np.vstack([matrix, np.linalg.cholesky(level * identity - matrix.T @ matrix).T])
    except np.linalg.LinAlgError:
        return False
    checkpoint()
    residual = np.linalg.norm(both.T @ both - level * identity) + gamma(len(both)) * np.square(both).sum()
    return bool(residual <= _MARGIN / 2)
