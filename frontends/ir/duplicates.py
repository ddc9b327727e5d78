"""Rewrites a ReLU-only graph, exactly, so that ReLUs with equal or opposite arguments become one.

A relaxation treats relu(t) and relu(-t) as independent, so it allows both to be on and misses that their difference is
t. Writing relu(-t) as relu(t) - t leaves one ReLU, or none if only that difference is ever used. Networks that compute
minima and maxima with ReLUs are full of such pairs.
"""

from dataclasses import replace

import numpy as np

from frontends.ir import INPUT, Affine, Array, Builder, Dense, Gather, Graph, Hinge, Linear, Scale, Step

_SPARSE = 64  # a matrix is quicker as a Gather if no row has more than one nonzero weight in so many


def without_twins(graph: Graph) -> Graph:
    builder = Builder(graph.input_shape)
    keep, values = builder.copying(graph), {step.node: value for value, step in enumerate(graph.steps, 1)}

    def relu(node: Hinge, source: int) -> int:
        match builder.steps[source - 1] if source != INPUT else None:
            case Step(Affine((Dense(weights, 1),), bias)):
                kept, twin, opposite = _twins(np.column_stack([weights, bias]))
                if len(kept) < node.size:
                    arguments = builder.add(Affine((Gather.of(kept),), np.zeros(len(kept))), source)
                    less = Gather(-opposite[:, None].astype(float), twin[:, None])
                    if not len(used := np.flatnonzero(~_cancelling(graph, values[node], kept, twin))):
                        return builder.add(Affine((less,), np.zeros(node.size)), arguments)
                    places = np.full(len(kept), -1)
                    places[used] = np.arange(len(used))
                    bent = builder.add(Affine((Gather.of(kept[used]),), np.zeros(len(used))), source)
                    cases = builder.add(Hinge.relu(len(used)), bent)
                    return builder.add(
                        Affine((Gather.of(places[twin]), less), np.zeros(node.size)), cases, arguments
                    )
        return keep(node, source)

    return builder.graph(graph.forward(INPUT, {Affine: keep, Scale: keep, Hinge: relu}))


def sparsified(graph: Graph) -> Graph:
    """Return the same graph with each matrix that is nearly all zeros written as a Gather."""

    def sparse(operator: Linear) -> Linear:
        if not (isinstance(operator, Dense) and operator.blocks == 1):
            return operator
        terms = max(1, int(np.count_nonzero(operator.weights, axis=1).max()))
        if _SPARSE * terms > operator.fan_in:
            return operator
        places = np.ascontiguousarray(np.argsort(operator.weights == 0, axis=1, kind="stable")[:, :terms])
        return Gather(np.take_along_axis(operator.weights, places, axis=1), places)

    def rewritten(step: Step) -> Step:
        if not isinstance(step.node, Affine):
            return step
        return replace(step, node=replace(step.node, operators=tuple(map(sparse, step.node.operators))))

    return replace(graph, steps=tuple(map(rewritten, graph.steps)))


def _cancelling(graph: Graph, value: int, kept: Array, twin: Array) -> Array:
    """Mark the pairs of twin ReLUs, in step number `value`, that every later layer reads with opposite weights."""
    last = np.zeros(len(kept), int)
    np.maximum.at(last, twin, np.arange(len(twin)))
    cancels: Array = (np.bincount(twin) == 2) & (value < len(graph.steps))
    for step in graph.steps:
        for position in np.flatnonzero(np.equal(step.sources, value)):
            match step.node.operators[position] if isinstance(step.node, Affine) else None:
                case Dense(weights, 1):
                    cancels &= (weights[:, kept] == -weights[:, last]).all(axis=0)
                case _:
                    cancels[:] = False
    return cancels


def _twins(rows: Array) -> tuple[Array, Array, Array]:
    """Group rows equal up to sign. Return each group's first row, each row's group, and a mask of the negated rows."""
    signs = np.where(rows[np.arange(len(rows)), (rows != 0).argmax(axis=1)] < 0, -1.0, 1.0)
    kinds: dict[bytes, int] = {}
    twin = np.array([kinds.setdefault(row.tobytes(), len(kinds)) for row in rows * signs[:, None] + 0.0])
    kept = np.unique(twin, return_index=True)[1]
    return kept, twin, signs != signs[kept[twin]]
