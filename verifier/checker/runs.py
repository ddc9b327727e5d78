"""The properties as they apply to the ONNX file itself: run in onnxruntime, in its own types, one example at a time."""

from abc import abstractmethod
from contextlib import suppress
from fractions import Fraction
from functools import cached_property

import numpy as np
from numpy.random import Generator

from frontends.ir import Affine, Array, Gather, Graph
from frontends.network import Network
from frontends.vnnlib.points import points_in
from verifier.checker.clauses import Clauses
from verifier.checker.laws import Law
from verifier.checker.outcomes import UndecidedError
from verifier.checker.properties import Bounded, Property
from verifier.checker.rounding import float_below, length, rational

ALLOWANCE = 1e-3
"""A Lipschitz violation must exceed this times k delta, as rounding makes any float model violate on tiny steps."""
_REGIONS = 16


def blank(network: Network) -> Graph:
    """Returns a dummy graph with as many inputs and outputs as the model."""
    node = Affine((Gather.of(np.full(network.output_size, -1)),), np.zeros(network.output_size))
    return Graph((network.input_size,)).then(node)


class InFile(Property):
    """A property of the ONNX file run in onnxruntime. A non-finite output violates it, and no box is provably safe."""

    has_cases = has_tails = False

    def __init__(self, network: Network, law: Law) -> None:
        super().__init__(blank(network), law)
        self.network = network

    @abstractmethod
    def breaks(self, x: Array, x_prime: Array, y: Array, y_prime: Array) -> Array:
        """Returns which pairs violate, given the outputs y and y' that `run` gave for them."""

    @abstractmethod
    def excess(self, x: Array, x_prime: Array, y: Array, y_prime: Array) -> Array:
        """Estimates by how much each pair with finite outputs violates. It only guides the search for a violation."""

    def pair_between(self, points: Array, outputs: Array) -> tuple[Array, Array] | None:
        """Searches between two `points` whose outputs suggest a violation, and returns a close pair there, or None."""
        return None

    def undrawn_inputs(self, count: int, rng: Generator) -> Array:
        """Returns some inputs that the property covers but that sampling the distribution is likely to miss."""
        return np.zeros((0, len(self.law.moving)))

    def run(self, points: Array) -> Array:
        """Runs the ONNX file on each point. If all the points are equal, it runs the file only once."""
        if (points == points[:1]).all():
            return self.network._runtime.run(points[:1]).repeat(len(points), axis=0)
        return self.network._runtime.run(points)

    def outputs(self, x: Array, x_prime: Array) -> tuple[Array, Array]:
        """Runs both inputs of each pair. Where x does not matter or equals x', the outputs of x' stand for its own."""
        y_prime = self.run(x_prime)
        return self.run(x) if self.law.moving.any() and not self.of_inputs else y_prime, y_prime

    def classify(self, x: Array, x_prime: Array) -> tuple[Array, Array]:
        found = self.breaks(x, x_prime, *self.outputs(x, x_prime))
        return found, found.copy()

    def violates(self, x: Array, x_prime: Array) -> bool:
        return bool(self.classify(x.astype(float)[None], x_prime.astype(float)[None])[0][0])

    def bound(self, lower: Array, upper: Array, roots: Array) -> Bounded:
        return Bounded.none(lower)


class LipschitzInFile(InFile):
    """The Lipschitz property of the ONNX file. x and x' are first rounded to its input type, unless that overflows."""

    def __init__(self, network: Network, law: Law, k: float, output_units: Array) -> None:
        super().__init__(network, law)
        self._k, self._output_units = k, output_units

    def breaks(self, x: Array, x_prime: Array, y: Array, y_prime: Array) -> Array:
        return np.asarray(is_broken(y) | is_broken(y_prime) | (self.excess(x, x_prime, y, y_prime) > 0))

    def excess(self, x: Array, x_prime: Array, y: Array, y_prime: Array) -> Array:
        closeness, rounded = self.law.closeness, self.network._runtime.rounded
        steps = rounded(x_prime) - rounded(x)
        steps = length(np.where(np.isfinite(steps), steps, x_prime - x) / closeness.units, closeness.norm)
        jumps = length((y_prime - y) / self._output_units, closeness.norm)
        return np.asarray(jumps - self._k * (steps + self._allowance))

    @cached_property
    def _allowance(self) -> float:
        """The length that is added to |x' - x| in the Lipschitz test, so that rounding alone is no violation."""
        closeness, longest = self.law.closeness, 0.0
        with suppress(UndecidedError):
            roots = np.arange(len(self.law.lower))
            x, x_prime = self.law.draw(roots, 64, np.random.default_rng(0), lambda: None)
            longest = float(length((x_prime - x) / closeness.units, closeness.norm).max())
        # A narrow distribution keeps all pairs far closer than delta, and then their own distances set the scale.
        return ALLOWANCE * min(closeness.delta, 4 * longest or np.inf)


class LabelsInFile(InFile):
    def __init__(self, network: Network, law: Law, decision: str | Fraction) -> None:
        super().__init__(network, law)
        self._decision = decision

    def breaks(self, x: Array, x_prime: Array, y: Array, y_prime: Array) -> Array:
        return np.asarray(is_broken(y) | is_broken(y_prime) | (self.labels(y) != self.labels(y_prime)))

    def excess(self, x: Array, x_prime: Array, y: Array, y_prime: Array) -> Array:
        """Returns how near x' is to a change of label, as its second-best score minus its best score."""
        scores = y_prime[:, : self.network.output_size]
        if isinstance(self._decision, Fraction):
            return np.asarray(-np.abs(scores[:, 0] - float(self._decision)))
        ranked = np.sort(-scores if self._decision == "argmin" else scores, axis=1)
        return np.asarray(ranked[:, -2:][:, 0] - ranked[:, -1])

    def pair_between(self, points: Array, outputs: Array) -> tuple[Array, Array] | None:
        """Bisects a segment between two points with different labels, until its ends are close."""
        labels = self.labels(outputs)
        start, end = points[0], np.where(self.law.moving, points[np.argmax(labels != labels[0])], points[0])
        for _ in range(400):
            if self.law.is_close(rational(start), rational(end)):
                break
            middle = (start + end) / 2
            same = self.labels(self.run(middle[None]))[0] == labels[0]
            start, end = (middle, end) if same else (start, middle)
        return start, end

    def labels(self, run: Array) -> Array:
        if self.network._decision is not None:
            return run[:, -1]
        if isinstance(self._decision, Fraction):
            return np.asarray(run[:, 0] > float_below(self._decision))
        return np.asarray(run.argmax(axis=1) if self._decision == "argmax" else run.argmin(axis=1))


class UnsafeInFile(InFile):
    def __init__(self, network: Network, law: Law, clauses: Clauses) -> None:
        super().__init__(network, law)
        self.clauses = clauses

    def breaks(self, x: Array, x_prime: Array, y: Array, y_prime: Array) -> Array:
        broken = is_broken(y)
        inside = self.clauses.contains(x, np.where(broken[:, None], 0, y))
        return np.where(broken, self.clauses.allows(x), inside)

    def excess(self, x: Array, x_prime: Array, y: Array, y_prime: Array) -> Array:
        return self.clauses.depth(x, y)

    def undrawn_inputs(self, count: int, rng: Generator) -> Array:
        regions, law, found = self.clauses.regions, self.law, [super().undrawn_inputs(count, rng)]
        for number in rng.permutation(len(regions))[:_REGIONS]:
            low, high, matrix, bounds = regions[number]
            low, high = np.maximum(low, law.lower.min(axis=0)), np.minimum(high, law.upper.max(axis=0))
            if (low <= high).all():
                share = count // min(len(regions), _REGIONS)
                found.append(points_in(low, high, (matrix, bounds), share, rng))
        return np.concatenate(found)


def is_broken(outputs: Array) -> Array:
    return np.asarray(~np.isfinite(outputs).all(axis=1))
