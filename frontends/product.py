"""The product network: several networks, or several copies of one, side by side on a joint input."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np

from frontends.classes import renumbering
from frontends.ir import INPUT, Affine, Array, Builder, Gather, Graph, Rounding
from frontends.network import Network, Port, Runtime

_PRECISIONS = ("float16", "float32", "float64")


@dataclass(frozen=True, eq=False)
class Copy:
    """One network of a product. Its input i is entry `reads[i]` of the joint input or, for -1, `constants[i]`."""

    network: Network
    reads: Array
    constants: Array
    slack: Array | None = None
    """If given, the graph stands for every value within this distance of each constant, as a `Rounding` node does."""

    @classmethod
    def of(cls, network: Network, reads: Array | None = None) -> "Copy":
        size = network.input_size
        return cls(network, np.arange(size) if reads is None else reads, np.zeros(size))

    def inputs(self, joint: Array) -> Array:
        return np.where(self.reads < 0, self.constants, joint[:, self.reads])


def product_of(copies: Sequence[Copy], inputs: Sequence[Port] | None = None) -> Network:
    """Return a network whose outputs are those of each copy in turn. Its `inputs` are by default the first copy's."""
    first, networks = copies[0].network, list(dict.fromkeys(copy.network for copy in copies))
    ports = first.inputs if inputs is None else tuple(inputs)
    unsupported = tuple(dict.fromkeys(reason for each in networks for reason in each._unsupported))
    graphs = [graph for copy in copies if (graph := copy.network._graph) is not None]
    shape = graphs[0].input_shape if graphs and inputs is None else (sum(port.size for port in ports),)
    return replace(
        first,
        inputs=ports,
        outputs=tuple(port for copy in copies for port in copy.network.outputs),
        _graph=None if unsupported else side_by_side(shape, copies, graphs),
        _runtime=ProductRuntime(copies, ports),
        _unsupported=unsupported,
        _layering=None,
        _deployment=None,
        _decision=None,
        _for_decision=None,
        _fills={},
        _copies=tuple(copies),
    )


def side_by_side(shape: tuple[int, ...], copies: Sequence[Copy], graphs: Sequence[Graph]) -> Graph:
    """Return the graph that applies each of `graphs` to its copy's input, and joins the results."""
    builder, ends = Builder(shape), []
    for copy, graph in zip(copies, graphs, strict=True):
        values = [_fed(builder, copy, graph)]
        for step in graph.steps:
            value = builder.add(step.node, *(values[source] for source in step.sources), shape=step.shape)
            values.append(builder.limited(value, *step.limits))
        ends.append(values[-1])
    while len(ends) > 1:  # joined in pairs, since one node for all would take work quadratic in their number
        ends = [_joined(builder, *ends[at : at + 2]) for at in range(0, len(ends), 2)]
    return builder.graph(ends[0])


def _fed(builder: Builder, copy: Copy, graph: Graph) -> int:
    """Add the steps that make a copy's input, and return the number of their result."""
    if builder.input_shape == graph.input_shape and np.array_equal(copy.reads, range(graph.input_size)):
        return INPUT
    node = Affine((Gather.of(copy.reads),), np.where(copy.reads < 0, copy.constants, 0.0))
    value = builder.add(node, INPUT, shape=graph.input_shape)
    if copy.slack is None:
        return value
    return builder.add(Rounding((None,), 0.0, copy.slack, np.zeros(node.size), 1e300), value, value)


def _joined(builder: Builder, first: int, second: int | None = None) -> int:
    if second is None:
        return first
    sizes = builder.size(first), builder.size(second)
    places = np.arange(sum(sizes))
    picks = Gather.of(np.where(places < sizes[0], places, -1)), Gather.of(places - sizes[0])
    return builder.add(Affine(picks, np.zeros(len(places))), first, second)


class ProductRuntime:
    """Runs each copy's own file. A run has all the outputs, and then a column for each copy that outputs a label."""

    def __init__(self, copies: Sequence[Copy], inputs: Sequence[Port]) -> None:
        self._copies = copies
        self._runtimes: list[Runtime] = [copy.network._runtime for copy in copies]
        ends = accumulate((copy.network.output_size for copy in copies), initial=0)
        self._spans = [slice(*pair) for pair in pairwise(ends)]
        self.precision = min((each.precision for each in self._runtimes), key=_PRECISIONS.index)
        self.is_exact_copy = all(each.is_exact_copy for each in self._runtimes)
        self.is_quantized = any(each.is_quantized for each in self._runtimes)
        self.work_alone = dict(sum((Counter(each.work_alone) for each in self._runtimes), Counter()))
        self.work_in_batch = dict(sum((Counter(each.work_in_batch) for each in self._runtimes), Counter()))
        networks = [copy.network for copy in copies]
        self._renumbering = renumbering(*networks) if len(networks) == len(set(networks)) == 2 else None
        # An entry is rounded as the first copy to read it does. Any other copy rounds again as it runs.
        unread, self._rounders = np.ones(sum(port.size for port in inputs), bool), []
        for copy in copies:
            if len(own := np.flatnonzero((copy.reads >= 0) & unread[copy.reads])):
                self._rounders.append((copy, own))
                unread[copy.reads[own]] = False

    @property
    def takes_batches(self) -> bool:
        return any(each.takes_batches for each in self._runtimes)

    def run(self, rows: Array, *, together: bool = False) -> Array:
        runs = [copy.network._runtime.run(copy.inputs(rows), together=together) for copy in self._copies]
        parts = [
            np.hsplit(run, [span.stop - span.start]) for run, span in zip(runs, self._spans, strict=True)
        ]
        if self._renumbering is not None:  # a label that the other model lacks becomes -1
            place, numbers = self._renumbering
            labels = parts[place][1][:, 0]
            labels[:] = [each if np.isnan(each) else numbers.get(int(each), -1) for each in labels]
        return np.hstack([outputs for outputs, _ in parts] + [label for _, label in parts])

    def rounded(self, rows: Array, within: tuple[Array, Array] | None = None) -> Array:
        found = np.array(rows, np.float64)
        for copy, own in self._rounders:
            low, high = (copy.inputs(np.broadcast_to(end, rows.shape)) for end in within or (rows, rows))
            near = copy.network._runtime.rounded(copy.inputs(rows), within and (low, high))
            found[:, copy.reads[own]] = near[:, own]
        return found

    def rounded_at(self, rows: Array, columns: Array) -> Array:
        return self.rounded(rows)[:, columns]

    def misreading(self, rows: Array, read: Array, run: Array) -> str | None:
        for copy, runtime, span in zip(self._copies, self._runtimes, self._spans, strict=True):
            if fault := runtime.misreading(runtime.rounded(copy.inputs(rows)), read[:, span], run[:, span]):
                return f"in {copy.network.name}, {fault}"
        return None
