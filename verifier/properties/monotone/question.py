"""The property of monotonicity, as a share of inputs."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from frontends.ir import Affine, Array, Gather, Graph, Smooth
from verifier.probability.distributions.points import Opaque, RowPoints
from verifier.properties import last_layer
from verifier.properties.monotone.checks import FileMonotoneCheck, MonotoneCheck
from verifier.properties.monotone.methods import start
from verifier.properties.monotone.witnesses import MonotoneWitnesses
from verifier.properties.single_inputs import OfSingleInputs
from verifier.search.violation_check import ViolationCheck

_LADDER = 4.0 ** np.arange(-8, 11)  # multiples of a step, up to the whole range
_IN_FILE = 4.0**6  # the file's rounding would hide the effect of a shorter step

_NOISE, _HUGE = 2.0**-44, 1e100  # the first is a share of an output that float64's rounding hardly reaches
_MOST_NUMBERS = 1 << 22


class Trend(NamedTuple):
    """An input with which the outputs must rise (`sign` 1) or fall (-1), and the larger values to compare with."""

    input: int
    sign: int
    step: float = 0.0
    """If the input and the model are continuous, the tiny step to take. It ends at `top`."""
    top: float = np.inf
    values: Array = np.zeros(0)
    """Otherwise, the values to raise the input to, in rising order."""
    is_discrete: bool = False
    """Whether the input has no values but those."""


class Rises(NamedTuple):
    """Inputs that each differ from the point number `owner` only in being larger in one input, that of a `trend`.

    Those of one owner and trend are in rising order.
    """

    owner: Array
    points: Array
    trend: Array

    def take(self, places: Array) -> "Rises":
        return Rises(*(each[places] for each in self))

    def best(self, scores: Array) -> Array:
        """Return the place of each owner's rise with the highest score."""
        order = np.lexsort((-scores, self.owner))
        return order[np.flatnonzero(np.diff(self.owner[order], prepend=-1))]


@dataclass(frozen=True, eq=False)
class Monotone(OfSingleInputs):
    """An input violates this if one of its rises moves one of the `watched` outputs against its trend."""

    trends: tuple[Trend, ...]
    watched: tuple[int, ...]

    easier: ClassVar[str] = "a smaller region"
    clear_of_ties: ClassVar[str] = (
        "The outputs hardly move at those inputs, too little for any arithmetic at hand."
    )
    start = start

    @cached_property
    def graph(self) -> Graph | None:
        """The watched outputs, before any final sigmoid or tanh."""
        if (graph := self.whole_graph) is None:
            return None
        if last_layer.keeps_order(graph) and isinstance(graph.steps[-1].node, Smooth):
            graph = last_layer.before_last(graph)
        if len(self.watched) == graph.output_size:
            return graph
        return graph.then(Affine((Gather.of(np.array(self.watched)),), np.zeros(len(self.watched))))

    def checks(self) -> tuple[ViolationCheck, MonotoneWitnesses]:
        check = FileMonotoneCheck(self) if self.graph is None else MonotoneCheck(self)
        return check, MonotoneWitnesses(self, check)

    @property
    def covers_region(self) -> bool:
        """Whether no rise at all may go wrong anywhere in the support, which is a box. Steps then have any length."""
        return self.exhaustive and not (self.law.around_rows or isinstance(self.law, RowPoints | Opaque))

    @cached_property
    def directions(self) -> Array:
        """For each trend, the change of the inputs along which no output may fall."""
        found = np.zeros((len(self.trends), len(self.units)))
        for row, trend in zip(found, self.trends, strict=True):
            row[trend.input] = trend.sign
        return found

    def rises(self, points: Array, *, every_step: bool = False) -> Rises:
        """Return the inputs to compare the points with."""
        multiples = (
            _LADDER if every_step or self.covers_region else np.array([_IN_FILE if self.graph is None else 1])
        )
        if isinstance(self.law, Opaque):  # its inputs may end anywhere
            multiples = multiples[multiples <= _IN_FILE]
        found = []
        for number, trend in enumerate(self.trends):
            own = points[:, [trend.input]]
            values = np.minimum(own + trend.step * multiples, trend.top) if trend.step else trend.values
            owner, places = np.nonzero(values > own)
            raised = points[owner]
            raised[:, trend.input] = np.broadcast_to(values, (len(points), values.shape[-1]))[owner, places]
            found.append((owner, raised, np.full(len(owner), number)))
        return Rises(*map(np.concatenate, zip(*found, strict=True)))

    def explained(self, points: Array, rises: Rises, falls: Array) -> Array:
        """Return the `falls` in the file, corrected by the real function for the file's longer steps.

        A fall becomes 0 if the real function falls about as far, though its slope at the point is right. It becomes
        huge if that slope is wrong and the file does not go the right way, however little it moves.
        """
        graph, has_step = self.network._graph, np.array([bool(each.step) for each in self.trends])
        if graph is None or self.covers_region or not has_step.any():
            return falls
        starts, y = points[rises.owner], graph(points)[:, self.watched]
        ends = rises.points, starts + (rises.points - starts) / _IN_FILE
        far, near = (self.falls(y, graph(each)[:, self.watched], rises) for each in ends)
        is_wrong = near > _NOISE * np.abs(y[rises.owner])
        corrected = np.where(
            is_wrong & (falls >= 0), _HUGE, np.where(~is_wrong & (far > falls / 2), 0.0, falls)
        )
        return np.where(has_step[rises.trend, None], corrected, falls)

    def blocks(self, count: int) -> list[slice]:
        """Divide some points into blocks whose rises fit in memory."""
        size = 1 + int(_MOST_NUMBERS / (1 + self.rises_each) / len(self.units))
        return [slice(start, start + size) for start in range(0, count, size)]

    @property
    def rises_each(self) -> float:
        """About how many rises a point has."""
        return sum(
            len(each.values) / 2 + bool(each.step) * (len(_LADDER) if self.covers_region else 1)
            for each in self.trends
        )

    def falls(self, y: Array, y_raised: Array, rises: Rises) -> Array:
        """Return how far each output has moved the wrong way in each rise."""
        return np.asarray(self.directions.sum(axis=1)[rises.trend, None] * (y[rises.owner] - y_raised))

    def evaluate(self, inputs: Array) -> Array:
        return self.graph(inputs) if self.graph else self.outputs(inputs)[:, self.watched]

    def steepest(self, points: Array) -> tuple[Rises, Array]:
        """Return the rise of each point that moves an output farthest the wrong way, and how far it moves each.

        A point that cannot rise is its own.
        """
        rises, own = (
            self.rises(points, every_step=True),
            Rises(np.arange(len(points)), points, np.zeros(len(points), int)),
        )
        rises = Rises(*map(np.concatenate, zip(rises, own, strict=True)))
        falls = self.falls(self.evaluate(points), self.evaluate(rises.points), rises)
        best = rises.best(np.nan_to_num(falls, nan=np.inf).max(axis=1))
        return rises.take(best), falls[best]

    def arrays(self, x: Array, x_prime: Array) -> dict[str, Array]:
        raised = self.steepest(x_prime)[0].points if len(x) else x_prime
        return {"x": x_prime, "x_prime": raised, "y": self.outputs(x_prime), "y_prime": self.outputs(raised)}

    def violation_weights(self, x: Array, x_prime: Array) -> Array:
        falls = self.steepest(x_prime)[1]
        return np.asarray(1.0 * (falls == falls.max(axis=1, keepdims=True)))

    def drivers(self, x: Array, x_prime: Array) -> tuple[Array, Array]:
        outputs = np.zeros(self.network.output_size)
        outputs[list(self.watched)] = self.violation_weights(x, x_prime).sum(axis=0)
        return outputs, np.abs(self.directions[self.steepest(x_prime)[0].trend]).sum(axis=0)
