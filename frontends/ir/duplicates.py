"""Rewrites a rectified graph, exactly, so that ReLUs of the same hyperplane become one.

Bounds treat relu(t) and relu(-t) as strangers: both may be on, and their difference is not seen to be t. Writing
relu(-t) as relu(t) - t leaves one case.
"""

import numpy as np

from frontends.ir import INPUT, Affine, Builder, Dense, Gather, Graph, Hinge, Scale, Step
from frontends.ir.linear import Array


def without_twins(graph: Graph) -> Graph:
    builder = Builder(graph.input_size)

    def relu(node: Hinge, source: int) -> int:
        match builder.steps[source - 1] if source != INPUT else None:
            case Step(Affine((Dense(weights, 1),), bias)):
                kept, twin, opposite = _twins(np.column_stack([weights, bias]))
                if len(kept) < node.size:
                    arguments = builder.add(Affine((Gather.of(kept),), np.zeros(len(kept))), source)
                    cases = builder.add(Hinge.relu(len(kept)), arguments)
                    less = Gather(-opposite[:, None].astype(float), twin[:, None])
                    return builder.add(Affine((Gather.of(twin), less), np.zeros(node.size)), cases, arguments)
        return builder.add(node, source)

    return builder.graph(graph.interpret(INPUT, {Affine: builder.add, Scale: builder.add, Hinge: relu}))


def _twins(rows: Array) -> tuple[Array, Array, Array]:
    """One row of each kind; and for each row, which of those it equals, and whether with the opposite sign."""
    signs = np.where(rows[np.arange(len(rows)), (rows != 0).argmax(axis=1)] < 0, -1.0, 1.0)
    kinds: dict[bytes, int] = {}
    twin = np.array([kinds.setdefault(row.tobytes(), len(kinds)) for row in rows * signs[:, None] + 0.0])
    kept = np.unique(twin, return_index=True)[1]
    return kept, twin, signs != signs[kept[twin]]
