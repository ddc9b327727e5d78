"""A network as a graph of nodes, and the one traversal that every interpreter uses."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from frontends.ir.linear import Array
from frontends.ir.nodes import Affine, Maximum, Node, Smooth, Softmax
from frontends.stopping import checkpoint

Value = TypeVar("Value")

INPUT = 0
"""The number of the graph's input. Step i defines value i + 1."""

_BLOCK_NUMBERS = 1 << 21  # in one value of a batch: 16 MB


@dataclass(frozen=True, eq=False)
class Step:
    """A node applied to earlier values. `name` is the model's name for the result, where it has one."""

    node: Node
    sources: tuple[int, ...]
    name: str = ""


@dataclass(frozen=True, eq=False)
class Graph:
    """A function of one flat vector. The last value is its output."""

    input_size: int
    steps: tuple[Step, ...]

    @property
    def output_size(self) -> int:
        return self.steps[-1].node.size if self.steps else self.input_size

    @cached_property
    def width(self) -> int:
        """The size of the largest value."""
        return max([self.input_size, *(step.node.size for step in self.steps)])

    @cached_property
    def entries(self) -> int:
        """The sizes of all the steps' values together."""
        return sum(step.node.size for step in self.steps)

    @cached_property
    def operations(self) -> int:
        """About how many multiply-adds and comparisons one evaluation takes."""
        return self.input_size + sum(step.node.size * _reads(step.node) for step in self.steps)

    @property
    def is_piecewise_linear(self) -> bool:
        return not any(isinstance(step.node, Smooth | Softmax) for step in self.steps)

    def blocks(self, rows: int) -> list[slice]:
        """Cuts a batch so that no step takes long or needs much memory. There is always one block."""
        size = max(1, _BLOCK_NUMBERS // self.width)
        return [slice(start, start + size) for start in range(0, max(rows, 1), size)]

    def up_to(self, value: int) -> "Graph":
        """The graph whose output is this value, without the steps that it does not need."""
        builder = Builder(self.input_size)
        builder.steps = list(self.steps)
        return builder.graph(value)

    def then(self, node: Node) -> "Graph":
        """The composition of this graph with one more node."""
        return Graph(self.input_size, (*self.steps, Step(node, (len(self.steps),))))

    def interpret(self, start: Value, rules: Mapping[type, Callable[..., Value]]) -> Value:
        """Run the graph on any kind of value. The rule for a node's type gets the node, then its sources."""
        return self._walk(start, lambda node, *sources: rules[type(node)](node, *sources))

    def __call__(self, batch: Array) -> Array:
        """Evaluate a (rows, input_size) array in float64. Overflow gives infinities or NaN, in silence."""
        rows = np.asarray(batch, dtype=np.float64)
        with np.errstate(all="ignore"):
            parts = [self._walk(rows[some], lambda node, *xs: node(*xs)) for some in self.blocks(len(rows))]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _walk(self, start: Value, apply: Callable[..., Value]) -> Value:
        values: list[Any] = [start]
        for number, step in enumerate(self.steps):
            checkpoint()
            values.append(apply(step.node, *(values[source] for source in step.sources)))
            for source in step.sources:
                if self._last_use[source] == number:
                    values[source] = None
        output: Value = values[-1]
        return output

    @cached_property
    def _last_use(self) -> dict[int, int]:
        return {source: number for number, step in enumerate(self.steps) for source in step.sources}


class Builder:
    """Grows a graph a step at a time."""

    def __init__(self, input_size: int) -> None:
        self.input_size = input_size
        self.steps: list[Step] = []

    def add(self, node: Node, *sources: int, name: str = "") -> int:
        """Append a step, and return the number of its value."""
        self.steps.append(Step(node, sources, name))
        return len(self.steps)

    def size(self, value: int) -> int:
        return self.input_size if value == INPUT else self.steps[value - 1].node.size

    def graph(self, output: int) -> Graph:
        """The graph that computes `output`, without the steps that it does not need."""
        needed = {output}
        for value in range(output, INPUT, -1):
            if value in needed:
                needed.update(self.steps[value - 1].sources)
        kept = sorted(needed - {INPUT})
        renumbered = {INPUT: INPUT} | {old: new for new, old in enumerate(kept, start=1)}
        steps = (self.steps[value - 1] for value in kept)
        return Graph(
            self.input_size,
            tuple(Step(s.node, tuple(renumbered[v] for v in s.sources), s.name) for s in steps),
        )


def _reads(node: Node) -> int:
    if isinstance(node, Affine):
        return node.fan_in
    return int(node.groups.shape[1]) if isinstance(node, Maximum) else 1
