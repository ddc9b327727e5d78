"""Assesses boxes on all cores: by a compiled kernel where one applies, and else by `forward`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from domains.interval import Interval
from domains.rounding import Array
from domains.zonotope import Zonotope
from frontends.ir import Graph
from frontends.ir.rectify import relu_count
from verifier.engine.clock import Clock
from verifier.engine.kernels.lowering import fits_kernel
from verifier.engine.workers import Workers
from verifier.engine.zonotopes import Twin, forward
from verifier.search.question import Question
from verifier.search.witness import Candidate

_MOST_ELEMENTS = 1 << 22  # in the generators of one zonotope: 32 MB
_MOST_SECONDS = 2.0  # for one box, in NumPy
_TASK_SECONDS = (0.004, 0.05)  # the least and the most

Found = TypeVar("Found")


class Finding(Enum):
    """Of an exact analysis."""

    SAFE = "proved free of violations"
    UNSAFE = "not free of them: what was found has been offered as a counterexample"
    UNKNOWN = "over budget"


class Assessment(NamedTuple):
    """For each box."""

    safe: Array
    undecided: Array
    """How many neurons are not linear on it. It is 0 only if cutting the box cannot help."""
    blame: Array
    """For each input, how much its width does to keep the box open."""
    suspect: Interval
    """The segment of any violating pair in the box meets this part of it."""
    candidates: list[Candidate]
    slope: Array | None = None
    """No two points of the box that differ only in moving inputs have a larger ratio."""
    urgency: Array | None = None
    """Larger where a violation seems likelier."""
    share: Interval | None = None
    """Of the box's mass, the part that violates."""

    def candidates_in(self, places: Array) -> list[Candidate]:
        """The leads, with another place for each box."""
        return [each._replace(place=int(places[each.place])) for each in self.candidates]


Assess = Callable[[Interval, Array], Assessment]
"""Takes boxes, and the part of the law that each belongs to."""


@dataclass
class Pace:
    """What one box has cost an activity of late. Each keeps its own, since a hull costs far more than a small box."""

    box_seconds: float


class Bounder(ABC):
    def __init__(self, question: Question, graph: Graph, workers: Workers, clock: Clock) -> None:
        self._question, self._graph, self._workers, self._clock = question, graph, workers, clock
        self.boxes = 0
        self.spent = 0.0
        """Nominal seconds so far."""
        self._compiles = question.rectified is not None and fits_kernel(question.rectified)
        self._cap = self._affordable_symbols(_MOST_SECONDS)
        self.box_seconds = self._numpy_seconds(self._cap)
        """A first guess at what one box costs."""
        if self._compiles and question.rectified is not None:  # as if every ReLU were undecided
            relus = relu_count(question.rectified)
            self.box_seconds = 2e-6 + 1e-10 * (graph.input_size + relus) * (
                relus * (graph.input_size + relus) + graph.operations
            )

    def map(self, work: Callable[[Array, Assess], Found], items: Array, pace: Pace) -> list[Found]:
        """Give stretches of the items to `work`, on all cores, with the means to assess about two boxes an item."""
        self.prepare()
        # Tasks are long enough to outweigh the interpreter, and many enough that no core waits long at the end.
        seconds = 2 * len(items) * pace.box_seconds
        count = int(np.clip(min(seconds / _TASK_SECONDS[0], 8 + seconds / _TASK_SECONDS[1]), 1, len(items)))
        stretches = np.array_split(items, count + (count % 2 and 1 < count < len(items)))
        done = list(self._workers.spread("cells", partial(self._task, work), stretches, seconds))
        boxes, seconds = sum(part[1] for part in done), sum(part[2] for part in done)
        self.boxes += boxes
        self.spent += seconds + _TASK_SECONDS[0] / 4 * count
        pace.box_seconds = seconds / boxes if boxes else pace.box_seconds
        return [part[0] for part in done]

    def prepare(self) -> None:
        """Load the kernel, if one applies."""
        if self._compiles:
            self._load()

    def _task(self, work: Callable[[Array, Assess], Found], stretch: Array) -> tuple[Found, int, float]:
        """With the number of boxes that it assessed, and their nominal cost."""
        costs = []

        def assess(boxes: Interval, parts: Array) -> Assessment:
            assessment, seconds = self._assess(boxes, parts)
            costs.append((len(boxes), seconds))
            return assessment

        return work(stretch, assess), sum(boxes for boxes, _ in costs), sum(cost for _, cost in costs)

    def arguments(self, graph: Graph, box: Interval) -> Mapping[object, Interval]:
        """The range, on one box, of the argument of each nonlinear node of an equivalent graph."""
        ranges: dict[object, Interval] = {}
        start = self._start(box[None], self._cap, 0)
        forward(graph, start, lambda node, argument, _: ranges.update({node: argument.bounds[0]}))
        return ranges

    @abstractmethod
    def _load(self) -> None:
        """Compile the kernel, or load it from the cache, unless that is done."""

    @abstractmethod
    def _assess(self, boxes: Interval, parts: Array) -> tuple[Assessment, float]:
        """With the nominal cost. It runs on any thread."""

    def _batches(self, boxes: Interval) -> list[tuple[Array, bool]]:
        """The places of the boxes, in groups, and for each whether the kernel takes it."""
        compiled = np.asarray(np.isfinite(boxes.magnitude).all(axis=1) & self._compiles)
        size = max(1, _MOST_ELEMENTS // 8 // (self._graph.width * (self._cap + 8)))
        rest = np.flatnonzero(~compiled)
        groups = [(rest[at : at + size], False) for at in range(0, len(rest), size)]
        return [(np.flatnonzero(compiled), True), *groups] if compiled.any() else groups

    def _forward(
        self, graph: Graph, boxes: Interval, cap: int, step_cap: int
    ) -> tuple[Twin, Array, Array, float]:
        """The outputs, how many neurons are undecided, the inputs' blame for that, and the nominal cost."""
        inputs = graph.input_size
        undecided, blame = np.zeros(len(boxes), dtype=int), np.zeros((len(boxes), inputs))

        def observe(_: object, argument: Zonotope, nonlinear: Array) -> None:
            self._clock.check()
            undecided[:] += nonlinear.sum(axis=1)
            if inputs <= cap:
                pull = np.abs(argument.generators[:, :inputs]) * nonlinear[:, None]
                blame[:] += np.nan_to_num(pull / pull.sum(axis=1, keepdims=True)).sum(axis=2)

        outputs = forward(graph, self._start(boxes, cap, step_cap), observe)
        return outputs, undecided, blame, 1e-3 * len(graph.steps) + len(boxes) * self._numpy_seconds(cap)

    def _start(self, boxes: Interval, value_cap: int, difference_cap: int) -> Twin:
        step = Zonotope.of_ball(self._question.step_scales, self._question.norm, len(boxes), difference_cap)
        return Twin(Zonotope.of_box(boxes, value_cap), step)

    def _affordable_symbols(self, seconds: float) -> int:
        graph = self._question.rectified
        useful = self._graph.input_size + (relu_count(graph) if graph else 2 * self._graph.entries)
        by_time = int(seconds / (self._numpy_seconds(1) - self._numpy_seconds(0)))
        return min(useful, by_time, _MOST_ELEMENTS // self._graph.width)

    def _numpy_seconds(self, symbols: int) -> float:
        return (symbols + 20) * (1.2e-10 * self._graph.operations + 2e-8 * (self._graph.entries + 1))
