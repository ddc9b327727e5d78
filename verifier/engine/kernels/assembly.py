"""Translates a graph into a compiled `Program`. It merges no layers, so the graph's rounding error bounds hold."""

from collections import Counter
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from domains.interval import Interval
from domains.rounding import Array
from frontends.ir import (
    INPUT,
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
    Product,
    Scale,
    Smooth,
    Step,
)
from frontends.ir.graph import EVALUATION
from frontends.ir.linear import LARGE_MATRIX
from frontends.ir.windows import window_places
from verifier.engine.ibp import VALUES
from verifier.engine.running_errors import RunningErrors

if TYPE_CHECKING:
    from verifier.engine.kernels.program import Program

_MOST_ENTRIES = 1 << 18  # a thread's memory is 128 bytes for each
_MOST_PLACES = 1 << 23
_MOST_WEIGHTS = 1 << 24  # a program copies them: 128 MB
_SQUASHES = {"sigmoid": (1.0, 0.0), "tanh": (2.0, -1.0)}  # the stretch and offset of `Program.squash`
_VAGUE = 0.8  # once IBP leaves this share of a layer in doubt, it will rule out nothing in later ones


def assembled_steps(graph: Graph) -> int:
    """Count the leading steps that can be compiled. 0 if too large, or if the rest branch or have a linear layer."""
    steps = graph.steps
    count = next((i for i, step in enumerate(steps) if not _compiles(step.node)), len(steps))
    operators = [op for step in steps[:count] if isinstance(step.node, Affine) for op in step.node.operators]
    places = sum(
        op.size * op.fan_in // len(op.weights) if _shares_weights(op) else op.weights.size for op in operators
    )
    places += sum(2 * s.node.size * s.node.inner for s in steps[:count] if isinstance(s.node, Product))
    weights = sum(op.weights.size for op in operators if _shares_weights(op))
    small = graph.input_size + graph.entries <= _MOST_ENTRIES and places <= _MOST_PLACES
    later = enumerate(steps[count:], count)
    chain = all(step.sources == (i,) and not isinstance(step.node, Affine) for i, step in later)
    return count if small and chain and weights <= _MOST_WEIGHTS else 0


def is_mostly_large_matrices(graph: Graph) -> bool:
    large = (op for op in graph.operators if isinstance(op, Dense) and op.weights.size > LARGE_MATRIX)
    return 2 * sum(op.size * op.fan_in for op in large) > graph.operations


def assembled(graph: Graph, errors: RunningErrors | None = None) -> "Program":
    """Compile the first `assembled_steps(graph)` steps of the graph, which must be some, into a program.

    With `errors`, it also returns the weight of each output, and cannot skip neurons.
    """
    from verifier.engine.kernels.program import Program

    count, program = assembled_steps(graph), Program(graph.input_size)
    steps, slots = graph.steps[:count], [np.arange(1, 1 + graph.input_size)]
    floored, weights = _fused_sums(graph), []
    if errors is not None:
        weights, ones = [program.fresh(graph.input_size)], np.ones(graph.input_size)
        program.bend(weights[0], slots[0], 0 * ones, -ones, ones)
    for value, step in enumerate(steps, 1):
        sources = [slots[source] for source in step.sources]
        if step.sources[0] in floored:
            slots.append(sources[0])
        elif value not in floored and _is_copy(step.node):  # the slots that it would copy serve in its place
            slots.append(_copied(step.node, sources))
        else:
            slots.append(program.fresh(step.node.size))
            _emit(program, step.node, slots[-1], sources, 0.0 if value in floored else -np.inf)
        if errors is not None:
            weights.append(_weights(program, errors, step, slots, weights))
    program.finish(slots[-1] if errors is None else program.recycle(np.append(slots[-1], weights[-1])))
    program(np.zeros((0, graph.input_size)))  # compiles, or loads from the cache
    return program


def needed_slots(graph: Graph, boxes: Interval) -> Array:
    """For each box of inputs, mark the slots of the graph's program that may affect the outputs, found by IBP.

    Any other holds a ReLU that is off throughout the box, or that never wins its max pool, so 0 can stand in for it.
    """
    steps, fused = graph.steps[: assembled_steps(graph)], _fused_sums(graph)
    masks = [np.ones((len(boxes), 1 + graph.input_size), bool)]
    ranges, is_vague = islice(graph.values(boxes, VALUES), 1, None), False
    for value, step in enumerate(steps, 1):
        known = None if is_vague else next(ranges)
        if step.sources[0] in fused or (
            value not in fused and _is_copy(step.node)
        ):  # it has no slots of its own
            continue
        masks.append(np.ones((len(boxes), step.node.size), bool))
        if known is not None and value in fused and _is_filters(step.node):
            masks[-1] = known.upper > 0
            after_relu = _only_reader(graph, _only_reader(graph, value))
            if after_relu and isinstance(pool := graph.steps[after_relu - 1].node, Maximum):
                masks[-1] &= _may_win(pool, known)
            is_vague = masks[-1].mean() > _VAGUE
    return np.hstack(masks)


def unskipped_share(graph: Graph, points: Array) -> float:
    """Estimate the share of the multiply-adds that a program does near `points`, if it skips ReLUs that are off."""
    values, fused, work = list(graph.values(points, EVALUATION)), _fused_sums(graph), 0.0
    for value, step in enumerate(graph.steps, 1):
        if isinstance(node := step.node, Affine):
            on = 1.5 * (values[value] > 0).mean() if value in fused else 1  # IBP is in doubt about some more
            live = 1 if step.sources[0] == INPUT else (values[step.sources[0]] != 0).mean()
            work += node.size * node.fan_in * min(on, 1) * live
        elif isinstance(node, Product):
            work += node.size * node.inner
    return min(1.0, float(work + graph.entries) / graph.operations)


def _may_win(pool: Maximum, known: Interval) -> Array:
    """Mark the entries that may be the largest in some window of a max pool, given bounds on all entries."""
    boxes, windows, places = np.nonzero(known.upper[:, pool.groups] >= pool(known.lower)[:, :, None])
    wins = np.zeros(known.upper.shape, bool)
    wins[boxes, pool.groups[windows, places]] = True
    return wins


def _only_reader(graph: Graph, value: int) -> int:
    """Return the number of the only step that reads a value, or 0 if there are none or several."""
    readers = [
        number for number, step in enumerate(graph.steps, 1) for source in step.sources if source == value
    ]
    return readers[0] if len(readers) == 1 else 0


def _compiles(node: Node) -> bool:
    if isinstance(node, Smooth):
        return node.function in _SQUASHES
    return isinstance(node, Affine | Scale | Hinge | Maximum | Product)


def _is_copy(node: Node) -> bool:
    if not (isinstance(node, Affine) and node.is_entrywise) or node.bias.any():
        return False
    return all(((operator.weights == 0) | (operator.weights == 1)).all() for operator in node.operators)


def _is_filters(node: Node) -> bool:
    return isinstance(node, Affine) and all(map(_shares_weights, node.operators))


def _fused_sums(graph: Graph) -> set[int]:
    """Return the numbers of the Affine steps whose only reader is a ReLU, which a program applies as it sums."""
    readers = Counter(source for step in graph.steps for source in step.sources)
    read = {step.sources[0] for step in graph.steps[: assembled_steps(graph)] if _is_relu(step)}
    return {v for v in read if v and readers[v] == 1 and isinstance(graph.steps[v - 1].node, Affine)}


def _is_relu(step: Step) -> bool:
    return isinstance(step.node, Hinge) and step.node.is_relu


def _shares_weights(operator: Linear) -> bool:
    return isinstance(operator, Dense | Convolution)


def _emit(program: "Program", node: Node, targets: Array, sources: list[Array], floor: float) -> None:
    match node:
        case Affine(operators) if all(isinstance(each, Dense) and each.blocks == 1 for each in operators):
            joined = Dense(np.hstack([operator.weights for operator in operators]))
            _sum(program, joined, targets, np.concatenate(sources), node.bias, floor)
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
        case Smooth():
            program.squash(targets, sources[0], *_SQUASHES[node.function])
        case Product():
            program.products(targets, *_terms(node, *sources))
        case _:
            raise TypeError(f"no program is known for {type(node).__name__}")


def _weights(
    program: "Program", errors: RunningErrors, step: Step, slots: list[Array], weights: list[Array]
) -> Array:
    """Append what computes the weights of the step that was emitted last, and return their slots."""
    node, sources = step.node, [weights[source] for source in step.sources]
    if _is_copy(node):
        return _copied(node, sources)
    targets = program.fresh(node.size)
    if isinstance(node, Smooth):
        program.squash_weights(targets, slots[-1], sources[0], errors.squash(node))
    elif isinstance(node, Product):
        factors = _terms(node, *(slots[source] for source in step.sources))
        program.product_weights(targets, [*factors, *_terms(node, *sources)], errors.unit)
    else:
        _emit(program, errors.linear[node], targets, sources, -np.inf)
    return targets


def _copied(node: Node, sources: list[Array]) -> Array:
    return np.asarray(node(*(1.0 * each[None] for each in sources))[0], int)


def _terms(node: Product, left: Array, right: Array) -> list[Array]:
    """Arrange the slots of two factors with a row for each entry of their product, and a column for each term."""
    rows, columns = (
        left.reshape(node.blocks, -1, 1, node.inner),
        right.reshape(node.blocks, 1, node.inner, -1).mT,
    )
    return [each.reshape(-1, node.inner) for each in np.broadcast_arrays(rows, columns)]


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
        case Gather() if (
            bias is None and floor == -np.inf
        ):  # one of several parts that are joined fills few rows
            rows = np.flatnonzero(operator.weights.any(axis=1))
            program.rows(targets[rows], source[operator.indices[rows]], operator.weights[rows], None, floor)
        case Gather():
            program.rows(targets, source[operator.indices], operator.weights, bias, floor)
        case Diagonal():
            program.rows(targets, source[:, None], operator.weights, bias, floor)
        case _:
            raise TypeError(f"no program is known for {type(operator).__name__}")
