"""Translates a graph into a compiled `Program`. It merges no layers, so the graph's rounding error bounds hold."""

from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from domains.rounding import Array
from frontends.ir import (
    Affine,
    Convolution,
    Dense,
    Diagonal,
    Gather,
    Graph,
    Hinge,
    Linear,
    Maximum,
    Node,
    Scale,
    Step,
)
from frontends.ir.linear import LARGE_MATRIX
from frontends.ir.windows import window_places

if TYPE_CHECKING:
    from verifier.engine.kernels.program import Program

_MOST_ENTRIES = 1 << 18  # a thread's memory is 128 bytes for each
_MOST_PLACES = 1 << 23
_MOST_WEIGHTS = 1 << 24  # a program copies them: 128 MB


def assembled_steps(graph: Graph) -> int:
    """Count the leading steps that can be compiled. 0 if too large, or if the rest branch or have a linear layer."""
    steps = graph.steps
    compilable = Affine | Scale | Hinge | Maximum
    count = next((i for i, step in enumerate(steps) if not isinstance(step.node, compilable)), len(steps))
    operators = [op for step in steps[:count] if isinstance(step.node, Affine) for op in step.node.operators]
    places = sum(
        op.size * op.fan_in // len(op.weights) if _shares_weights(op) else op.weights.size for op in operators
    )
    weights = sum(op.weights.size for op in operators if _shares_weights(op))
    small = graph.input_size + graph.entries <= _MOST_ENTRIES and places <= _MOST_PLACES
    later = enumerate(steps[count:], count)
    chain = all(step.sources == (i,) and not isinstance(step.node, Affine) for i, step in later)
    return count if small and chain and weights <= _MOST_WEIGHTS else 0


def is_mostly_large_matrices(graph: Graph) -> bool:
    large = (op for op in graph.operators if isinstance(op, Dense) and op.weights.size > LARGE_MATRIX)
    return 2 * sum(op.size * op.fan_in for op in large) > graph.operations


def assembled(graph: Graph) -> Callable[[Array], Array]:
    """Compile the graph into a function on batches. `assembled_steps(graph)` must not be 0."""
    from verifier.engine.kernels.program import Program

    count, program = assembled_steps(graph), Program(graph.input_size)
    steps, slots = graph.steps[:count], [np.arange(1, 1 + graph.input_size)]
    readers = Counter(source for step in graph.steps for source in step.sources)
    # A ReLU that is the only reader of a sum is fused into it, by clamping the sum at 0.
    floored = {step.sources[0] for step in steps if _is_relu(step) and readers[step.sources[0]] == 1}
    floored = {value for value in floored if value and isinstance(steps[value - 1].node, Affine)}
    for value, step in enumerate(steps, 1):
        sources = [slots[source] for source in step.sources]
        if step.sources[0] in floored:
            slots.append(sources[0])
        else:
            slots.append(program.fresh(step.node.size))
            _emit(program, step.node, slots[-1], sources, 0.0 if value in floored else -np.inf)
    program.finish(slots[-1])
    rest = graph.after(count)
    program(np.zeros((0, graph.input_size)))  # compiles, or loads from the cache
    return lambda rows: rest(program(rows))


def _is_relu(step: Step) -> bool:
    return isinstance(step.node, Hinge) and step.node.is_relu


def _shares_weights(operator: Linear) -> bool:
    return isinstance(operator, Dense | Convolution)


def _emit(program: "Program", node: Node, targets: Array, sources: list[Array], floor: float) -> None:
    match node:
        case Affine():
            for i, (operator, source) in enumerate(zip(node.operators, sources, strict=True)):
                bias, last = node.bias if i == 0 else None, i == len(sources) - 1
                _sum(program, operator, targets, source, bias, floor if last else -np.inf)
        case Scale():
            program.rows(targets, sources[0][:, None], node.factor, np.zeros(node.size), floor)
        case Hinge():
            program.bend(targets, sources[0], node.knot, node.below, node.above)
        case Maximum():
            program.largest(targets, sources[0][node.groups])
        case _:
            raise TypeError(f"no program is known for {type(node).__name__}")


def _sum(
    program: "Program", operator: Linear, targets: Array, source: Array, bias: Array | None, floor: float
) -> None:
    def filters(entries: Array, sources: Array, weights: Array) -> None:
        program.filters(targets[entries], sources, weights, None if bias is None else bias[entries], floor)

    entries = np.arange(operator.size)
    match operator:
        case Dense():
            blocks = operator.blocks
            filters(entries.reshape(blocks, -1), source.reshape(blocks, -1), operator.weights)
        case Convolution():
            groups, windows = operator.groups, window_places(operator.axes)
            positions = windows.shape[1]
            # Padding has index -1, which reads the added column: slot 0, which always holds zero.
            channels = np.pad(source.reshape(operator.channels, -1), ((0, 0), (0, 1)))
            patches = channels[:, windows].reshape(groups, operator.fan_in, positions)
            weights = operator.weights.reshape(groups, -1, operator.fan_in)
            for group, own in enumerate(entries.reshape(groups, -1, positions)):
                filters(own.T, patches[group].T, weights[group])
        case Gather():
            program.rows(targets, source[operator.indices], operator.weights, bias, floor)
        case Diagonal():
            program.rows(targets, source[:, None], operator.weights, bias, floor)
        case _:
            raise TypeError(f"no program is known for {type(operator).__name__}")
