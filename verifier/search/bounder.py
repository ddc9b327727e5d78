"""The bounder for branch and bound on inputs. A compiled kernel bounds the boxes that it can, and NumPy the rest."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from enum import Enum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from domains.interval import Interval
from domains.rounding import Array
from domains.zonotope import Zonotope
from frontends.ir import Affine, Graph, Product, Scale
from frontends.ir.rectify import relu_count, with_relus, with_windows
from frontends.ir.softmax import without_softmax
from verifier.costs import priced
from verifier.engine.branch_and_bound import Bound, Branch, BranchAndBound, Frontier
from verifier.engine.clock import Clock
from verifier.engine.crown.fields import Fields
from verifier.engine.kernels.lowering import fits_kernel
from verifier.engine.workers import Workers
from verifier.engine.zonotopes import Twin, propagate
from verifier.search.question import Question
from verifier.search.witness import Candidate

BOX_SECONDS = 2.0
"""The most estimated seconds that the NumPy bounder spends on one box."""

_MOST_ELEMENTS = 1 << 22  # in the generators of one zonotope: 32 MB
_WORTH_A_CALL = 30_000  # entries in an array, which has about a row for each neuron of a layer in each box
_SHORTEST_TASK, _LONGEST_TASK = 0.004, 0.05  # estimated seconds


class Finding(Enum):
    """The outcome of an exact analysis of a box."""

    SAFE = "proved free of violations"
    UNSAFE = "not free of them: what was found has been offered as a counterexample"
    UNKNOWN = "over budget"


class BoxBounds(NamedTuple):
    """What the bounder has found out about each box of a batch."""

    safe: Array
    unstable: Array
    """The number of neurons that are not linear on the box. It is 0 only if splitting the box cannot help."""
    influence: Array
    """The branching score of each input: how much its width does to loosen the bounds."""
    suspect: Interval
    """A box inside each box. Any violating pair in the outer box has a point of its segment x to x' in this one."""
    candidates: list[Candidate]
    seconds: float
    """The estimated seconds spent on the whole batch."""
    slope: Array | None = None
    """A Lipschitz bound on the box, for pairs that differ only in the inputs that may be perturbed."""
    urgency: Array | None = None
    """A priority for each box, which is larger where a violation seems likelier."""
    share: Interval | None = None
    """Bounds on the probability of a violation, given that the pair is in the box."""

    def summary(self, parts: Array) -> "Summary":
        """Return the batch's candidate counterexamples, size and cost. `parts[i]` is box i's data row or region."""
        candidates = [each._replace(place=int(parts[each.place])) for each in self.candidates]
        return Summary(candidates, len(parts), self.seconds)


class Summary(NamedTuple):
    """A worker's report on a batch of boxes: candidate counterexamples, the box count and the estimated seconds."""

    candidates: list[Candidate]
    boxes: int
    seconds: float


class Bounder(ABC):
    def __init__(self, question: Question, graph: Graph, workers: Workers, clock: Clock) -> None:
        self._question, self._graph, self.workers, self._clock = question, graph, workers, clock
        self.boxes = 0
        self.spent = 0.0
        """The work done so far, in estimated seconds."""
        self._rectified = rectified = self._relu_graph()
        self._compiles = rectified is not None and fits_kernel(rectified)
        bends = [step.node for step in graph.steps if not isinstance(step.node, Affine | Scale)]
        neurons = relu_count(rectified) if rectified else 3 * sum(node.size for node in bends)
        self._useful_symbols = graph.input_size + neurons
        typical = (graph.input_size + graph.entries) / (1 + len(graph.steps))
        self.full_batch = 1 if self._compiles else int(np.clip(_WORTH_A_CALL / typical**2, 1, 512))
        """The fewest boxes in a batch for which NumPy's work outweighs the Python around it."""
        self._cap = self._affordable_symbols(BOX_SECONDS)
        self.box_seconds = self.zonotope_seconds(self._cap) + priced(calls=100 * len(graph.steps))
        """A first guess at the cost of bounding one box, in estimated seconds."""
        if self._compiles:  # as if every ReLU were unstable
            symbols, relus = self._useful_symbols, self._useful_symbols - graph.input_size
            work = symbols * (relus * symbols + graph.operations) / 2
            self.box_seconds = priced(boxes=1, bound_multiply_adds=work)

    @abstractmethod
    def __call__(self, boxes: Interval, parts: Array) -> BoxBounds:
        """Bound the network on each box, perhaps on a remote worker. `parts[i]` is box i's data row or region."""

    def prepare(self) -> None:
        """Compile or load the kernel, if the graph is small and dense enough for it."""
        if self._compiles:
            self._load()

    def without_kernel(self) -> None:
        """Bound every box in NumPy, for a search that is too short to repay loading the compiler."""
        self._compiles, self.box_seconds = False, self.zonotope_seconds(self._cap)

    def arguments(self, graph: Graph, box: Interval) -> Mapping[object, Interval]:
        """Bound the pre-activations of each nonlinear node on a box. `graph` may be a rewritten form of the network."""
        ranges: dict[object, Interval] = {}
        start = self._start(box[None], self._cap, 0)
        propagate(graph, start, lambda node, argument, _: ranges.update({node: argument.bounds[0]}))
        return ranges

    def _relu_graph(self) -> Graph | None:
        """Return the form of a piecewise-linear network that is bounded, or None for any other network."""
        return self._question.rectified

    @abstractmethod
    def _load(self) -> None:
        """Compile the kernel or load it from the cache. A second call does nothing."""

    @cached_property
    def with_relus(self) -> Graph:
        return self._rectified or with_relus(self._written_out)

    @cached_property
    def with_windows(self) -> Graph:
        return with_windows(self._written_out)

    @cached_property
    def _written_out(self) -> Graph:
        """The graph with the softmaxes of its attention layers written out. A final one is better bounded whole."""
        if not any(isinstance(step.node, Product) for step in self._graph.steps):
            return self._graph
        return without_softmax(self._graph, self._question.law.support.centred()[0])

    @cached_property
    def fields(self) -> Fields | None:
        """The receptive fields of the neurons of `with_windows`, if some are small."""
        return Fields.of(self.with_windows)

    def _batches(self, boxes: Interval) -> list[tuple[Array, bool]]:
        """Group the boxes' indices into batches, each with a flag that says if the compiled kernel takes it."""
        compiled = np.asarray(np.isfinite(boxes.magnitude).all(axis=1) & self._compiles)
        size = max(1, _MOST_ELEMENTS // 8 // (self._graph.width * (self._cap + 8)))
        size = min(max(size, 2 * self.full_batch), 8 * size)
        rest = np.flatnonzero(~compiled)
        groups = [(rest[at : at + size], False) for at in range(0, len(rest), size)]
        return [(np.flatnonzero(compiled), True), *groups] if compiled.any() else groups

    def _start(self, boxes: Interval, value_cap: int, difference_cap: int) -> Twin:
        step = Zonotope.of_ball(self._question.step_scales, self._question.norm, len(boxes), difference_cap)
        return Twin(Zonotope.of_box(boxes, value_cap), step)

    def _affordable_symbols(self, seconds: float) -> int:
        by_time = int(seconds / (self.zonotope_seconds(1) - self.zonotope_seconds(0)))
        return min(self._useful_symbols, by_time, _MOST_ELEMENTS // self._graph.width)

    def zonotope_seconds(self, symbols: int) -> float:
        """Estimate the seconds to bound one box by a zonotope. The centre and bounds cost as much as 20 `symbols`."""
        per_symbol = priced(
            multiply_adds=2 * self._graph.operations, generator_entries=self._graph.entries + 1
        )
        return (symbols + 20) * per_symbol


class InputSearch:
    """Runs branch and bound on inputs on all cores, and keeps account of its cost."""

    def __init__(self, bounder: Bounder, frontier: Frontier, branch: Branch, bound: Bound[Summary]) -> None:
        self._bounder, self._loop = bounder, BranchAndBound(frontier, branch, bound, self._spread)
        self.box_seconds = bounder.box_seconds
        """The recent estimated seconds per box. It differs from search to search, with the size of the boxes."""

    def step(self, count: int) -> tuple[Array, list[Candidate]]:
        """Bisect and bound `count` boxes. Return the halves not proved safe, and candidate counterexamples."""
        bounder = self._bounder
        bounder.prepare()
        children, summaries = self._loop.step(count)
        boxes, seconds = sum(each.boxes for each in summaries), sum(each.seconds for each in summaries)
        bounder.boxes += boxes
        bounder.spent += seconds + priced(calls=100 * len(summaries))
        self.box_seconds = seconds / boxes if boxes else self.box_seconds
        return children, [candidate for each in summaries for candidate in each.candidates]

    def _spread(self, work: Bound[Summary], parents: Array) -> list[tuple[Array, Summary]]:
        # Tasks are long enough to outweigh the interpreter, and many enough that no core waits long at the end.
        seconds = 2 * len(parents) * self.box_seconds
        most = min(
            seconds / _SHORTEST_TASK, 8 + seconds / _LONGEST_TASK, 2 * len(parents) / self._bounder.full_batch
        )
        count = int(np.clip(most, 1, len(parents)))
        tasks = np.array_split(parents, count + (count % 2 and 1 < count < len(parents)))
        return list(self._bounder.workers.spread("cells", work, tasks, seconds))
